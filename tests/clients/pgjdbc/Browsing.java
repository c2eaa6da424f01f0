import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Types;
import java.util.HashMap;
import java.util.Map;

/** DatabaseMetaData, and the metadata of results and parameters. */
public class Browsing extends Support {
    static Map<String, String> pairs(ResultSet rows, String key, String value) throws SQLException {
        Map<String, String> found = new HashMap<>();
        while (rows.next()) {
            found.put(rows.getString(key), rows.getString(value));
        }
        return found;
    }

    static void server(Connection db, DatabaseMetaData meta) throws SQLException {
        expect("PostgreSQL", meta.getDatabaseProductName());
        expect(true, db.isValid(60));
        expect("main", db.getSchema());
        expect(Connection.TRANSACTION_READ_COMMITTED, db.getTransactionIsolation());
        expect(Connection.TRANSACTION_READ_COMMITTED, meta.getDefaultTransactionIsolation());
        expect(true, meta.getMaxTableNameLength() >= 63);
        expect(32, meta.getMaxColumnsInIndex());
        expect(true, meta.getSQLKeywords().contains("vacuum"));
        expect(true, pairs(meta.getCatalogs(), "TABLE_CAT", "TABLE_CAT").containsKey(db.getCatalog()));
        expectRows("information_schema; main; pg_catalog", meta.getSchemas(), "TABLE_SCHEM");
        Map<String, String> types = pairs(meta.getTypeInfo(), "TYPE_NAME", "DATA_TYPE");
        expect("" + Types.BIGINT, types.get("int8"));
        expect("" + Types.ARRAY, types.get("_text"));
    }

    static void tables(DatabaseMetaData meta) throws SQLException {
        expectRows("main events TABLE What happened; main recent VIEW null",
                meta.getTables(null, null, "%", new String[] {"TABLE", "VIEW"}), "TABLE_SCHEM",
                "TABLE_NAME", "TABLE_TYPE", "REMARKS");
        expectRows("id int8 NO 1; ts timestamptz YES 2; s text YES 3; price numeric YES 4; "
                        + "ratio float8 YES 5; ok bool YES 6; day date YES 7; raw bytea YES 8; "
                        + "uid uuid YES 9; tags _text YES 10; counts _int4 YES 11",
                meta.getColumns(null, "main", "events", "%"), "COLUMN_NAME", "TYPE_NAME",
                "IS_NULLABLE", "ORDINAL_POSITION");
        expectRows("9 2 NO", meta.getColumns(null, null, "ev_nts", "price"), "COLUMN_SIZE",
                "DECIMAL_DIGITS", "IS_AUTOINCREMENT");
        expectRows("events In words; recent null", meta.getColumns(null, "main", "%", "s"),
                "TABLE_NAME", "REMARKS");
        expectRows("", meta.getTables(null, "main", "ev\\_nts", null), "TABLE_NAME");
        expect(meta.getUserName(),
                pairs(meta.getTablePrivileges(null, "main", "events"), "PRIVILEGE", "GRANTEE")
                        .get("SELECT"));
        expect(meta.getUserName(),
                pairs(meta.getColumnPrivileges(null, "main", "events", "id"), "PRIVILEGE", "GRANTEE")
                        .get("INSERT"));
    }

    static void whatThereIsNoneOf(DatabaseMetaData meta) throws SQLException {
        for (ResultSet rows : new ResultSet[] {
                     meta.getPrimaryKeys(null, "main", "events"),
                     meta.getImportedKeys(null, "main", "events"),
                     meta.getExportedKeys(null, "main", "events"),
                     meta.getCrossReference(null, "main", "events", null, "main", "recent"),
                     meta.getIndexInfo(null, "main", "events", false, true),
                     meta.getBestRowIdentifier(null, "main", "events", 0, true),
                     meta.getProcedures(null, "main", "%"),
                     meta.getProcedureColumns(null, "main", "%", "%"),
                     meta.getFunctions(null, "main", "%"),
                     meta.getFunctionColumns(null, "main", "%", "%"),
                     meta.getUDTs(null, "main", "%", new int[] {Types.DISTINCT}),
             }) {
            expect(false, rows.next());
        }
    }

    static void statements(Connection db, boolean plain) throws SQLException {
        PreparedStatement select = db.prepareStatement(
                "SELECT id, price AS cost, tags, uid FROM events WHERE ts > ? AND s = ?");
        expect("timestamptz", select.getParameterMetaData().getParameterTypeName(1));
        expect(Types.VARCHAR, select.getParameterMetaData().getParameterType(2));
        ResultSetMetaData columns = select.getMetaData();
        expect(4, columns.getColumnCount());
        expect("int8", columns.getColumnTypeName(1));
        expect(false, columns.isAutoIncrement(1));
        // A plain database does not say where a column comes from.
        expect(plain ? "" : "events", columns.getTableName(2));
        expect(plain ? "" : "price",
                ((org.postgresql.PGResultSetMetaData) columns).getBaseColumnName(2));
        expect("cost 9 2", columns.getColumnLabel(2) + " " + columns.getPrecision(2) + " "
                + columns.getScale(2));
        expect(Types.ARRAY, columns.getColumnType(3));
        expect("java.util.UUID", columns.getColumnClassName(4));
    }

    public static void main(String[] arguments) throws Exception {
        expectFailure("28P01", () -> connect("", "wrong"));
        try (Connection db = connect("")) {
            DatabaseMetaData meta = db.getMetaData();
            server(db, meta);
            tables(meta);
            whatThereIsNoneOf(meta);
            statements(db, arguments[0].equals("plain"));
        }
    }
}
