import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.ResultSet;
import java.sql.SQLException;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;

/** What the scenarios share. They take libpq's variables, and find the table of targets.py. */
class Support {
    interface Action {
        void run() throws Exception;
    }

    static void expect(Object expected, Object actual) {
        if (!Objects.equals(expected, actual)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }

    static void expectFailure(String state, Action action) throws Exception {
        try {
            action.run();
        } catch (SQLException failure) {
            expect(state, failure.getSQLState());
            return;
        }
        throw new AssertionError("expected SQLSTATE " + state);
    }

    /** Expects the named columns of all rows, with spaces between columns and "; " between rows. */
    static void expectRows(String expected, ResultSet rows, String... columns) throws SQLException {
        List<String> found = new ArrayList<>();
        while (rows.next()) {
            List<String> values = new ArrayList<>();
            for (String column : columns) {
                values.add(rows.getString(column));
            }
            found.add(String.join(" ", values));
        }
        rows.close();
        expect(expected, String.join("; ", found));
    }

    static Connection connect(String options, String password) throws SQLException {
        String url = String.format("jdbc:postgresql://%s:%s/%s?%s", System.getenv("PGHOST"),
                System.getenv("PGPORT"), System.getenv("PGDATABASE"), options);
        return DriverManager.getConnection(url, System.getenv("PGUSER"), password);
    }

    static Connection connect(String options) throws SQLException {
        return connect(options, System.getenv("PGPASSWORD"));
    }
}
