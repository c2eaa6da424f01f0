import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.Array;
import java.sql.Connection;
import java.sql.Date;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Timestamp;
import java.time.Instant;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.Collections;
import java.util.List;
import java.util.TimeZone;
import java.util.UUID;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyManager;

/** Writes rows 11 to 220 of targets.py, and reads all of them back. */
public class Rows extends Support {
    static final int LAST = 220;

    static List<Object> row(int n) {
        if (n % 5 == 0) {
            return Arrays.asList((long) n, null, null, null, null, null, null, null, null, null, null);
        }
        Instant ts = Instant.parse("2026-01-02T12:00:00.123456Z").plusSeconds(3600L * n);
        return List.of((long) n, Timestamp.from(ts), "it's \u00e9, \"" + n + "\"\t\\",
                new BigDecimal(n + ".25"), n / 8.0, n % 2 == 0,
                Date.valueOf(LocalDate.of(2026, 1, 1).plusDays(n)),
                new byte[] {0, (byte) n, -1, 92}, new UUID(n, 0),
                new String[] {"a b", "q\"\\", "NULL", "" + n}, new Integer[] {n, -n});
    }

    static void expectRow(int n, ResultSet found) throws SQLException {
        expect(true, found.next());
        Object[] values = new Object[row(n).size()];
        for (int i = 0; i < values.length; i++) {
            Object value = found.getObject(i + 1);
            values[i] = value instanceof Array ? ((Array) value).getArray() : value;
        }
        expect(Arrays.deepToString(row(n).toArray()), Arrays.deepToString(values));
    }

    static void insert(String options, int first, int last) throws SQLException {
        String marks = String.join(", ", Collections.nCopies(row(1).size(), "?"));
        try (Connection db = connect(options)) {
            PreparedStatement insert = db.prepareStatement("INSERT INTO events VALUES (" + marks + ")");
            for (int n = first; n <= last; n++) {
                int column = 1;
                for (Object value : row(n)) {
                    insert.setObject(column++, value);
                }
                insert.addBatch();
            }
            expect(last - first + 1, insert.executeBatch().length);
        }
    }

    static void aFailedBatchStoresNothing(Connection db) throws Exception {
        PreparedStatement insert = db.prepareStatement("INSERT INTO events (id) VALUES (?)");
        for (Long id : Arrays.asList(1000L, null, 1001L)) {
            insert.setObject(1, id);
            insert.addBatch();
        }
        expectFailure("23502", insert::executeBatch);
    }

    static void copy(Connection db) throws Exception {
        CopyManager copy = db.unwrap(PGConnection.class).getCopyAPI();
        String given = "215,\n220,\n";
        expect(2L, copy.copyIn("COPY events (id, s) FROM STDIN (FORMAT csv)", new StringReader(given)));
        StringWriter back = new StringWriter();
        copy.copyOut("COPY (SELECT id, s FROM events WHERE id IN (215, 220) ORDER BY id) TO STDOUT CSV",
                back);
        expect(given, back.toString());
    }

    /** After five executions the driver prepares on the server and asks for binary results. */
    static void selectRepeatedly(Connection db) throws SQLException {
        PreparedStatement select = db.prepareStatement("SELECT * FROM events WHERE id = ?");
        for (int n = 1; n <= 12; n++) {
            select.setInt(1, n);
            expectRow(n, select.executeQuery());
        }
    }

    static void fetchInPieces(Connection db) throws Exception {
        db.setAutoCommit(false);
        db.setReadOnly(true);
        PreparedStatement select = db.prepareStatement("SELECT * FROM events ORDER BY id");
        select.setFetchSize(7);
        ResultSet found = select.executeQuery();
        expectRow(1, found);
        Savepoint before = db.setSavepoint();
        expectFailure("25006", () -> db.createStatement().execute("DELETE FROM events"));
        db.rollback(before);
        for (int n = 2; n <= LAST; n++) {
            expectRow(n, found);
        }
        expect(false, found.next());
        db.commit();
    }

    /** The session is in the JVM's zone, which must decide where a day begins. */
    static void zones(Connection db) throws SQLException {
        expectRows(TimeZone.getDefault().getID(), db.createStatement().executeQuery("SHOW TimeZone"),
                "TimeZone");
        PreparedStatement select = db.prepareStatement(
                "SELECT date_trunc('day', ts) AS midnight, ts::date AS day FROM events WHERE ts = ?");
        select.setTimestamp(1, (Timestamp) row(8).get(1));
        expectRows("2026-01-03 00:00:00+05:30 2026-01-03", select.executeQuery(), "midnight", "day");
    }

    public static void main(String[] arguments) throws Exception {
        TimeZone.setDefault(TimeZone.getTimeZone("Asia/Kolkata"));
        insert("", 11, 110);
        insert("reWriteBatchedInserts=true", 111, 214);
        insert("preferQueryMode=simple", 216, 219);
        try (Connection db = connect("")) {
            aFailedBatchStoresNothing(db);
            copy(db);
            selectRepeatedly(db);
            zones(db);
            fetchInPieces(db);
        }
    }
}
