import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.math.BigDecimal;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.Date;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.SQLFeatureNotSupportedException;
import java.sql.Statement;
import java.sql.Time;
import java.sql.Timestamp;
import java.sql.Types;
import java.time.Instant;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Properties;

/** Uses the Flight SQL JDBC driver on a database of flight_sites.py, named by FLIGHT_*. */
class Main extends Support {
    static final String DATABASE = System.getenv("FLIGHT_DATABASE");

    static Connection open(String options, String password) throws SQLException {
        String ca = System.getenv("FLIGHT_CA");
        Properties login = new Properties();
        login.put("user", System.getenv("FLIGHT_USER"));
        login.put("password", password);
        return DriverManager.getConnection(
                String.format("jdbc:arrow-flight-sql://%s/?%s&%s", System.getenv("FLIGHT_ADDRESS"),
                        options, ca.isEmpty() ? "useEncryption=false" : "tlsRootCerts=" + ca),
                login);
    }

    static Connection open(String options) throws SQLException {
        return open(options, System.getenv("FLIGHT_PASSWORD"));
    }

    /** The driver sets no SQLSTATE, and lets some of Flight's own exceptions through. */
    static void expectRefusal(String words, Action action) {
        try {
            action.run();
        } catch (Exception failure) {
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                if (String.valueOf(cause.getMessage()).contains(words)) {
                    return;
                }
            }
            throw new AssertionError("expected " + words, failure);
        }
        throw new AssertionError("expected " + words);
    }

    static List<String> column(ResultSet rows, String name) throws SQLException {
        List<String> values = new ArrayList<>();
        while (rows.next()) {
            values.add(rows.getString(name));
        }
        rows.close();
        return values;
    }

    /** What DBeaver's generic driver asks as it connects and its tree is opened. */
    static void browse(Connection db) throws Exception {
        DatabaseMetaData about = db.getMetaData();
        expect("Weir", about.getDatabaseProductName());
        expect("\"", about.getIdentifierQuoteString());
        // The driver fails on any of these for which the server has left out a value.
        for (Method getter : DatabaseMetaData.class.getMethods()) {
            try {
                if (getter.getParameterCount() == 0
                        && getter.invoke(about) instanceof ResultSet rows) {
                    rows.close();
                }
            } catch (InvocationTargetException failure) {
                if (!(failure.getCause() instanceof SQLFeatureNotSupportedException)) {
                    throw new AssertionError(getter.getName(), failure.getCause());
                }
            }
        }
        expect(true, about.supportsResultSetType(ResultSet.TYPE_FORWARD_ONLY));
        expect(true,
                about.supportsTransactionIsolationLevel(Connection.TRANSACTION_READ_COMMITTED));
        expect(true, about.supportsConvert(Types.INTEGER, Types.VARCHAR));

        expect(true, column(about.getCatalogs(), "TABLE_CAT").contains(DATABASE));
        expect(true, column(about.getTableTypes(), "TABLE_TYPE").contains("VIEW"));
        expectRows(DATABASE + " main", about.getSchemas(DATABASE, "m%"),
                "TABLE_CATALOG", "TABLE_SCHEM");
        expectRows("events TABLE; recent VIEW", about.getTables(DATABASE, "main", "%ent%", null),
                "TABLE_NAME", "TABLE_TYPE");
        expectRows("recent", about.getTables(DATABASE, null, "%", new String[] {"VIEW"}),
                "TABLE_NAME");
        expectRows("id BIGINT -5 NO 1", about.getColumns(DATABASE, "main", "events", "id"),
                "COLUMN_NAME", "TYPE_NAME", "DATA_TYPE", "IS_NULLABLE", "ORDINAL_POSITION");
        expectRows("9 2 YES", about.getColumns(DATABASE, "main", "events", "price"),
                "COLUMN_SIZE", "DECIMAL_DIGITS", "IS_NULLABLE");
        try (Statement statement = db.createStatement()) {
            expect(column(statement.executeQuery("DESCRIBE every"), "column_name"),
                    column(about.getColumns(DATABASE, "main", "every", "%"), "COLUMN_NAME"));
        }
        expectRows("", about.getPrimaryKeys(DATABASE, "main", "events"), "COLUMN_NAME");
        expectRows("", about.getImportedKeys(DATABASE, "main", "events"), "FK_NAME");
        expectRows("", about.getExportedKeys(DATABASE, "main", "events"), "FK_NAME");
        expectRows("", about.getCrossReference(DATABASE, "main", "events", null, null, "pairs"),
                "FK_NAME");
    }

    /** This driver's getObject fails on a TIMESTAMPTZ. */
    static Object value(ResultSet rows, int i) throws SQLException {
        boolean zoned = rows.getMetaData().getColumnType(i) == Types.TIMESTAMP_WITH_TIMEZONE;
        return zoned ? rows.getTimestamp(i) : rows.getObject(i);
    }

    static void read(Statement statement) throws SQLException {
        try (ResultSet rows = statement.executeQuery("FROM events WHERE id >= 9 ORDER BY id")) {
            ResultSetMetaData columns = rows.getMetaData();
            expect("price 3 9 2", String.format("%s %d %d %d", columns.getColumnName(4),
                    columns.getColumnType(4), columns.getPrecision(4), columns.getScale(4)));
            rows.next();
            expect(9L, rows.getObject("id"));
            expect(Instant.parse("2026-01-02T21:00:00.123456Z"),
                    rows.getTimestamp("ts").toInstant());
            expect("it's é, \"9\"\t\\", rows.getString("s"));
            expect(new BigDecimal("9.25"), rows.getObject("price"));
            expect(1.125, rows.getObject("ratio"));
            expect(false, rows.getObject("ok"));
            expect(Date.valueOf("2026-01-10"), rows.getDate("day"));
            expect("[0, 9, -1, 92]", Arrays.toString(rows.getBytes("raw")));
            expect((byte) 9, rows.getBytes("uid")[7]);
            expect("[9, -9]", Arrays.toString((Object[]) rows.getArray("counts").getArray()));
            rows.next();
            for (int i = 2; i <= columns.getColumnCount(); i++) {
                expect(null, value(rows, i));
            }
        }
        // As a grid does. Python compares where the NULLs are.
        try (ResultSet rows = statement.executeQuery("FROM every ORDER BY id")) {
            while (rows.next()) {
                StringBuilder line = new StringBuilder();
                for (int i = 1; i <= rows.getMetaData().getColumnCount(); i++) {
                    line.append(value(rows, i) == null ? '-' : 'x');
                }
                System.out.println(line);
            }
        }
    }

    /** Leaves 1 to 5 in `pairs`, and row 9 of `events` in `copied`. */
    static void write(Connection db, Statement statement) throws SQLException {
        expect(1, statement.executeUpdate("INSERT INTO pairs VALUES (1, 'é1')"));
        expect(false, statement.execute("INSERT INTO pairs VALUES (2, 'wrong'), (9, NULL)"));
        expect(2, statement.getUpdateCount());
        try (PreparedStatement insert = db.prepareStatement("INSERT INTO pairs VALUES (?, ?)")) {
            for (long id = 3; id <= 5; id++) {
                insert.setLong(1, id);
                insert.setString(2, "é" + id);
                if (id == 3) {
                    insert.execute(); // which goes as a query
                } else {
                    insert.addBatch();
                }
            }
            expect(2, Arrays.stream(insert.executeBatch()).sum());
        }
        try (PreparedStatement update =
                db.prepareStatement("UPDATE pairs SET s = ? WHERE id = ?")) {
            update.setString(1, "é2");
            update.setLong(2, 2);
            expect(1, update.executeUpdate());
        }
        expect(1, statement.executeUpdate("DELETE FROM pairs WHERE s IS NULL"));
        try (PreparedStatement find = db.prepareStatement("SELECT s FROM pairs WHERE id = ?")) {
            for (long id : new long[] {2, 5}) {
                find.setLong(1, id);
                expectRows("é" + id, find.executeQuery(), "s");
            }
        }

        statement.execute("CREATE OR REPLACE TABLE copied AS "
                + "SELECT * EXCLUDE (uid, tags, counts) FROM events LIMIT 0");
        try (PreparedStatement insert =
                db.prepareStatement("INSERT INTO copied VALUES (?, ?, ?, ?, ?, ?, ?, ?)")) {
            Object[] values = {9L, Timestamp.from(Instant.parse("2026-01-02T21:00:00.123Z")), null,
                new BigDecimal("9.25"), 1.125, false, Date.valueOf("2026-01-10"),
                new byte[] {0, 9, -1, 92}};
            for (int i = 0; i < values.length; i++) {
                insert.setObject(i + 1, values[i]);
            }
            expect(1, insert.executeUpdate());
        }
    }

    /** The driver writes milliseconds, whatever the unit of the parameter. */
    static void bindTimes(Connection db, Statement statement) throws SQLException {
        statement.execute("CREATE OR REPLACE TABLE clocks "
                + "(s TIMESTAMP_S, ms TIMESTAMP_MS, us TIMESTAMP, ns TIMESTAMP_NS, clock TIME)");
        Timestamp moment = Timestamp.valueOf("2026-01-02 03:04:05");
        try (PreparedStatement insert =
                db.prepareStatement("INSERT INTO clocks VALUES (?, ?, ?, ?, ?)")) {
            for (int i = 1; i <= 4; i++) {
                insert.setTimestamp(i, moment);
            }
            insert.setTime(5, Time.valueOf("03:04:05"));
            insert.executeUpdate();
        }
        try (PreparedStatement find = db.prepareStatement(
                "SELECT concat_ws(' ', s, ms, us, ns, clock) AS found FROM clocks WHERE us = ?")) {
            find.setTimestamp(1, moment);
            expectRows("2026-01-02 03:04:05 ".repeat(4) + "03:04:05", find.executeQuery(), "found");
        }
        try (PreparedStatement exact =
                db.prepareStatement("SELECT microsecond(?::VARCHAR::TIMESTAMP) AS n")) {
            exact.setString(1, "2026-01-02 03:04:05.123456");
            expectRows("5123456", exact.executeQuery(), "n");
        }
    }

    /** In SQL, since the driver's commit() and rollback() send nothing. Adds 6 to `pairs`. */
    static void transact(Statement statement, Statement other) throws SQLException {
        for (String end : List.of("ROLLBACK", "COMMIT")) {
            statement.execute("BEGIN");
            statement.executeUpdate("INSERT INTO pairs VALUES (6, 'é6')");
            expectRows("6", statement.executeQuery("FROM pairs WHERE id = 6"), "id");
            expectRows("", other.executeQuery("FROM pairs WHERE id = 6"), "id");
            statement.execute(end);
        }
    }

    static void stopAndFail(Connection db) throws SQLException {
        try (Statement statement = db.createStatement()) {
            ResultSet rows = statement.executeQuery("FROM range(1000000000000000)");
            expect(true, rows.next());
            statement.cancel();
            expectRefusal("cancel", rows::next);
        }
        try (Statement statement = db.createStatement()) {
            statement.setQueryTimeout(1);
            expectRefusal("timed out",
                    () -> statement.executeQuery(System.getenv("FLIGHT_ENDLESS")));
        }
        try (Statement statement = db.createStatement()) {
            expectRefusal("syntax", () -> statement.executeQuery("SELEC 1"));
            expectRefusal("absenté", () -> statement.executeQuery("FROM \"absenté\""));
            expectRows("1", statement.executeQuery("SELECT 1 AS n"), "n");
        }
        expectRefusal("UNAUTHENTICATED", () -> open("database=" + DATABASE, "wrong"));
    }

    public static void main(String[] arguments) throws Exception {
        if (arguments.length > 0) {
            expectRefusal(arguments[0], () -> open("database=" + DATABASE));
            return;
        }
        // Or the threads of an open connection would keep a failed run waiting.
        Thread.currentThread().setUncaughtExceptionHandler((thread, failure) -> {
            failure.printStackTrace();
            System.exit(1);
        });
        Connection other = open("catalog=" + DATABASE);
        try (Connection db = open("database=" + DATABASE);
                Statement statement = db.createStatement()) {
            browse(db);
            read(statement);
            write(db, statement);
            bindTimes(db, statement);
            transact(statement, other.createStatement());
            stopAndFail(db);
        }
        // Two faults of the driver's, which the manual lists. The first also leaks its memory.
        PreparedStatement price = other.prepareStatement("SELECT ?::DECIMAL(9, 2)");
        price.setBigDecimal(1, new BigDecimal("9.5"));
        expectRefusal("scale", price::executeQuery);
        expectRefusal("Channel shutdown", other::close);
    }
}
