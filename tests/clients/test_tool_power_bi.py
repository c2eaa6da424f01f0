"""What Power BI asks, and Npgsql 4.0 beneath it, which reads every result in binary."""

from replay import COLUMNS

# Npgsql knows an array by the function that receives it, and needs its element's type first.
TYPES = """/*** types ***/ SELECT t.oid, t.typname, coalesce(rngsubtype, t.typelem) AS element,
        CASE receiver.proname WHEN 'array_recv' THEN 'a' ELSE t.typtype END AS type
    FROM pg_proc AS receiver JOIN pg_type AS t ON t.typreceive = receiver.oid
        LEFT JOIN pg_range ON t.oid = rngtypid
    WHERE t.typrelid NOT IN (SELECT oid FROM pg_class WHERE relkind <> 'c')
        AND t.typnamespace IN (SELECT oid FROM pg_namespace)
    ORDER BY receiver.proname IN ('array_recv', 'oidvectorrecv') /* false first */"""


def test_every_columns_type_is_loaded_before_its_array(tool):
    loaded = {}
    for name, oid, kind, element in tool.pick("typname oid type element", TYPES):
        loaded[oid] = (name, kind, loaded.get(element, (None,))[0])
    described = tool.execute("SELECT * FROM orders", binary=True).description
    assert [loaded[column.type_code] for column in described] == [
        ("int8", "b", None),
        ("timestamptz", "b", None),
        ("text", "b", None),
        ("numeric", "b", None),
        ("_text", "a", "text"),
        ("json", "b", None),
    ]
    assert {loaded[oid][0] for oid in (18, 19, 26, 1043)} == {"char", "name", "oid", "varchar"}


def test_a_pooled_connection_is_reset(tool):
    """By the second way if it has prepared statements."""
    for reset in [
        "DISCARD ALL",
        """SET SESSION AUTHORIZATION DEFAULT; RESET ALL; CLOSE ALL; UNLISTEN *;
        SELECT pg_advisory_unlock_all(); DISCARD SEQUENCES; DISCARD TEMP""",
    ]:
        tool.execute("SET TimeZone = 'Asia/Tokyo'; CREATE TEMP TABLE leftover (a integer)")
        tool.execute(reset)
        assert tool.rows("SELECT current_setting('TimeZone'), to_regclass('leftover')") == [
            ("UTC", None)
        ]
        assert tool.rows("SELECT customer FROM orders WHERE id = 3", binary=True) == [("bo 42",)]


def test_the_navigator(tool):
    assert tool.value("select character_set_name from INFORMATION_SCHEMA.character_sets") == "UTF8"
    tables = """select TABLE_SCHEMA, TABLE_NAME, TABLE_TYPE from INFORMATION_SCHEMA.tables
        where TABLE_SCHEMA not in ('information_schema', 'pg_catalog') order by 1, TABLE_NAME"""
    assert tool.pick("table_schema table_name table_type", tables, binary=True) == [
        ("Back office", "Odd table", "BASE TABLE"),
        ("main", "large", "VIEW"),
        ("main", "orders", "BASE TABLE"),
    ]
    columns = """select COLUMN_NAME, ORDINAL_POSITION, IS_NULLABLE,
            case when (data_type like '%zone') then DATA_TYPE || '!' else DATA_TYPE end as DATA_TYPE
        from INFORMATION_SCHEMA.columns where TABLE_SCHEMA = 'main' and TABLE_NAME = 'orders'
        order by ORDINAL_POSITION"""
    assert tool.pick(
        "column_name ordinal_position is_nullable data_type", columns, binary=True
    ) == [
        ("id", 1, "NO", "bigint"),
        ("placed", 2, "YES", "timestamp with time zone!"),
        ("customer", 3, "YES", "text"),
        ("total", 4, "YES", "numeric"),
        ("tags", 5, "YES", "ARRAY"),
        ("details", 6, "YES", "json"),
    ]
    keys = """select k.COLUMN_NAME, r.CONSTRAINT_SCHEMA || '_' || r.CONSTRAINT_NAME as FK_NAME
        from (select distinct constraint_schema, constraint_name
              from INFORMATION_SCHEMA.REFERENTIAL_CONSTRAINTS) r
        inner join INFORMATION_SCHEMA.KEY_COLUMN_USAGE k on r.CONSTRAINT_NAME = k.CONSTRAINT_NAME
        where k.TABLE_SCHEMA = 'main' order by FK_NAME, k.ORDINAL_POSITION"""
    assert tool.pick("column_name fk_name", keys, binary=True) == []
    preview = ", ".join(f'"$Table"."{name}" as "{name}"' for name in COLUMNS)
    preview = f'select {preview} from "main"."orders" "$Table" order by "$Table"."id" limit 4096'
    assert tool.pick("id tags", preview, binary=True) == [(1, ["a"]), (2, None), (3, None)]


def test_get_schema(tool, shop):
    databases = """SELECT d.datname AS name, u.usename AS owner,
            pg_catalog.pg_encoding_to_char(d.encoding) AS encoding
        FROM pg_catalog.pg_database d LEFT JOIN pg_catalog.pg_user u ON d.datdba = u.usesysid
        WHERE datname = %s"""
    assert tool.rows(databases, shop.database, binary=True) == [(shop.database, "admin", "UTF8")]
    views = "SELECT table_name, check_option FROM information_schema.views WHERE table_schema = %s"
    assert tool.rows(views, "main", binary=True) == [("large", "NONE")]
    columns = """SELECT attname, attidentity != '' AS isidentity,
            CASE WHEN atthasdef THEN (SELECT pg_get_expr(adbin, attrelid) FROM pg_attrdef
                WHERE adrelid = attrelid AND adnum = attnum) END AS default,
            EXISTS (SELECT * FROM pg_index WHERE indrelid = attrelid AND attnum = ANY (indkey)
                AND attnum = pg_index.indkey[0]) AS iskey
        FROM pg_attribute WHERE attrelid = 'orders'::regclass AND attnum = 3"""
    assert tool.pick("attname isidentity default iskey", columns, binary=True) == [
        ("customer", False, "'nobody'::text", False)
    ]
