import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.sql.Statement;
import java.sql.Types;
import java.time.OffsetDateTime;
import java.util.Arrays;
import java.util.Objects;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyManager;

/** Writes rows 1 to 103 with pgjdbc's defaults, and reads them back. Takes libpq's variables. */
public class Smoke {
    static final OffsetDateTime NOON = OffsetDateTime.parse("2026-01-02T12:00:00.123456Z");
    static final BigDecimal PRICE = new BigDecimal("12.50");

    static void expect(Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }

    static Connection connect(String password) throws SQLException {
        String url = String.format("jdbc:postgresql://%s:%s/%s", System.getenv("PGHOST"),
                System.getenv("PGPORT"), System.getenv("PGDATABASE"));
        return DriverManager.getConnection(url, System.getenv("PGUSER"), password);
    }

    static void wrongPasswordIsRefused() {
        try (Connection unexpected = connect("wrong")) {
            throw new AssertionError("a wrong password was accepted");
        } catch (SQLException refusal) {
            expect("28P01", refusal.getSQLState());
        }
    }

    static void insert(Connection connection) throws SQLException {
        try (PreparedStatement insert =
                connection.prepareStatement("INSERT INTO t VALUES (?, ?, ?, ?)")) {
            insert.setLong(1, 1);
            insert.setObject(2, NOON);
            insert.setNull(3, Types.VARCHAR);
            insert.setBigDecimal(4, PRICE);
            expect(1, insert.executeUpdate());
            for (int id = 2; id <= 101; id++) {
                insert.setInt(1, id);
                insert.setString(3, "it's \u00e9 " + id);
                insert.addBatch();
            }
            expect(100, Arrays.stream(insert.executeBatch()).sum());
        }
    }

    static void copy(Connection connection) throws Exception {
        CopyManager copy = connection.unwrap(PGConnection.class).getCopyAPI();
        String rows = "102,\"a,b\"\n103,\n";
        expect(2L, copy.copyIn("COPY t (id, s) FROM STDIN (FORMAT csv)", new StringReader(rows)));
        StringWriter back = new StringWriter();
        copy.copyOut("COPY (SELECT id, s FROM t WHERE id > 101 ORDER BY id) TO STDOUT (FORMAT csv)",
                back);
        expect(rows, back.toString());
    }

    /** After five executions the driver prepares on the server and asks for binary results. */
    static void select(Connection connection) throws SQLException {
        try (PreparedStatement select = connection.prepareStatement("SELECT * FROM t WHERE id = ?")) {
            for (int id = 1; id <= 10; id++) {
                select.setInt(1, id);
                try (ResultSet row = select.executeQuery()) {
                    expect(true, row.next());
                    expect((long) id, row.getObject("id"));
                    expect(NOON, row.getObject("ts", OffsetDateTime.class));
                    expect(id == 1 ? null : "it's \u00e9 " + id, row.getString("s"));
                    expect(PRICE, row.getBigDecimal("price"));
                    expect(false, row.next());
                }
            }
        }
    }

    public static void main(String[] arguments) throws Exception {
        wrongPasswordIsRefused();
        try (Connection connection = connect(System.getenv("PGPASSWORD"));
                Statement statement = connection.createStatement()) {
            statement.execute(
                    "CREATE TABLE t (id BIGINT, ts TIMESTAMPTZ, s VARCHAR, price DECIMAL(9, 2))");
            insert(connection);
            copy(connection);
            select(connection);
        }
    }
}
