"""What DBeaver asks as it connects, and as its navigator is opened. It binds OIDs as bigint."""

from psycopg.types.numeric import Int8

from replay import COLUMNS


def oid(tool, name, kind="regclass"):
    return Int8(tool.value(f"SELECT '{name}'::{kind}::oid"))


def test_connecting(tool, shop):
    tool.execute("SET extra_float_digits = 3")
    tool.execute("SET application_name = 'DBeaver - Main'")
    context = "SELECT current_schema(), session_user"
    assert tool.pick("current_schema session_user", context) == [("main", "admin")]
    assert tool.value("SHOW search_path") == "main"
    assert tool.value("SELECT version()").startswith("PostgreSQL 1")
    databases = """SELECT d.oid, d.* FROM pg_catalog.pg_database d
        WHERE datallowconn AND NOT datistemplate AND datname = %s"""
    assert tool.pick("datname datdba encoding", databases, shop.database) == [
        (shop.database, 10, 6)
    ]
    setting = "SELECT * FROM pg_catalog.pg_settings WHERE name = %s"
    assert tool.pick("setting vartype", setting, "standard_conforming_strings") == [("on", "bool")]
    keywords = """SELECT string_agg(word, ',') FROM pg_catalog.pg_get_keywords()
        WHERE word <> ALL ('{select,from}'::text[])"""
    words = set(tool.value(keywords).split(","))
    assert "ilike" in words and not words & {"select", "from"}
    assert tool.rows("SELECT reltype FROM pg_catalog.pg_class WHERE 1<>1 LIMIT 1") == []


def test_types(tool):
    types = """SELECT t.oid, t.*, rel.relkind,
            format_type(nullif(t.typbasetype, 0), t.typtypmod) base
        FROM pg_catalog.pg_type t
        LEFT OUTER JOIN pg_catalog.pg_type el ON el.oid = t.typelem
        LEFT OUTER JOIN pg_catalog.pg_class rel ON rel.oid = t.typrelid
        WHERE (rel.relkind IS NULL OR rel.relkind = 'c')
            AND (el.typcategory IS NULL OR el.typcategory <> 'C')"""
    found = {row[0]: row[1:] for row in tool.pick("typname oid typelem typinput base", types)}
    assert found["numeric"] == (1700, 0, "numeric_in", None)
    assert found["_text"] == (1009, 25, "array_in", None)
    assert "orders" not in found
    by_path = """SELECT typinput = 'pg_catalog.array_in'::regproc AS is_array, typname, path.place
        FROM pg_catalog.pg_type LEFT JOIN (
            SELECT n.oid AS id, listed.place FROM pg_namespace n JOIN (
                SELECT s.place, (current_schemas(false))[s.place] AS nspname
                FROM generate_series(1, array_upper(current_schemas(false), 1)) AS s(place)
            ) AS listed USING (nspname)) AS path ON path.id = typnamespace
        WHERE typname IN ('_int4', 'orders') ORDER BY path.place"""
    assert tool.rows(by_path) == [(False, "orders", 1), (True, "_int4", None)]


def test_the_navigator(tool):
    schemas = """SELECT n.oid, n.*, note.description FROM pg_catalog.pg_namespace n
        LEFT OUTER JOIN pg_catalog.pg_description note ON note.objoid = n.oid AND note.objsubid = 0
            AND note.classoid = 'pg_namespace'::regclass
        WHERE nspname !~ '^pg_t' ORDER BY nspname"""
    names = [name for (name,) in tool.pick("nspname", schemas)]
    assert names == ["Back office", "information_schema", "main", "pg_catalog"]

    main, orders = oid(tool, "main", "regnamespace"), oid(tool, "orders")
    tables = """SELECT c.oid, c.*, note.description, pg_catalog.pg_get_partkeydef(c.oid) AS key,
            pg_catalog.pg_get_expr(c.relpartbound, c.oid) AS bound
        FROM pg_catalog.pg_class c
        LEFT OUTER JOIN pg_catalog.pg_description note ON note.objoid = c.oid AND note.objsubid = 0
            AND note.classoid = 'pg_class'::regclass
        WHERE c.relnamespace = %s AND c.relkind NOT IN ('i', 'I', 'c') ORDER BY relname"""
    assert tool.pick("relname relkind description key bound", tables, main) == [
        ("large", "v", None, None, None),
        ("orders", "r", "What was sold", None, None),
    ]

    columns = """SELECT a.*, pg_catalog.pg_get_expr(d.adbin, d.adrelid, true) AS fallback,
            note.description, dep.objid
        FROM pg_catalog.pg_attribute a
        LEFT OUTER JOIN pg_catalog.pg_attrdef d ON (a.attrelid = d.adrelid AND a.attnum = d.adnum)
        LEFT OUTER JOIN pg_catalog.pg_description note
            ON (a.attrelid = note.objoid AND a.attnum = note.objsubid)
        LEFT JOIN pg_depend dep ON a.attnum = refobjsubid AND a.attrelid = refobjid
            AND deptype = 'i'
        WHERE NOT a.attisdropped AND a.attnum > 0 AND a.attrelid = %s ORDER BY a.attnum"""
    wanted = "attname atttypid atttypmod attnotnull fallback description objid"
    assert tool.pick(wanted, columns, orders) == [
        ("id", 20, -1, True, None, None, None),
        ("placed", 1184, -1, False, None, None, None),
        ("customer", 25, -1, False, "'nobody'::text", None, None),
        ("total", 1700, (9 << 16) + 2 + 4, False, None, "With tax", None),
        ("tags", 1009, -1, False, None, None, None),
        ("details", 114, -1, False, None, None, None),
    ]

    sizes = "SELECT pg_catalog.pg_total_relation_size(%s), pg_catalog.pg_relation_size(%s)"
    [(total, own)] = tool.rows(sizes, orders, orders)
    assert total >= own >= 0
    definition = tool.value("SELECT pg_get_viewdef(%s, true)", oid(tool, "large"))
    assert [row[0] for row in sorted(tool.rows(definition))] == [2, 3]
    search = """SELECT relname FROM pg_catalog.pg_class c WHERE c.relnamespace IN (%s) AND
        (obj_description(c.oid, 'pg_class') ILIKE %s OR pg_get_viewdef(c."oid") ILIKE %s)"""
    assert sorted(tool.column(search, main, "%SOLD", "%ORDERS%")) == ["large", "orders"]
    data = "SELECT x.* FROM main.orders x ORDER BY x.id LIMIT 200"
    assert [row[0] for row in tool.pick(" ".join(COLUMNS), data)] == [1, 2, 3]


def test_the_folders_of_what_a_table_lacks(tool):
    orders = oid(tool, "orders")
    for query in [
        """SELECT k.oid, k.*, CASE WHEN k.contype = 'c'
            THEN "substring"(pg_get_constraintdef(k.oid), 7) ELSE NULL END source
        FROM pg_catalog.pg_constraint k WHERE k.conrelid = %s""",
        """SELECT i.*, i.indkey AS keys, pg_catalog.pg_get_expr(i.indpred, i.indrelid) AS predicate,
            pg_catalog.pg_stat_get_numscans(i.indexrelid) AS scans
        FROM pg_catalog.pg_index i WHERE i.indrelid = %s""",
        "SELECT i.* FROM pg_catalog.pg_inherits i WHERE i.inhrelid = %s ORDER BY i.inhseqno",
        "SELECT t.oid, t.* FROM pg_catalog.pg_trigger t WHERE tgrelid = %s AND NOT tgisinternal",
        """SELECT r.*, pg_get_ruledef(r.oid) FROM pg_rewrite r
        WHERE r.ev_class = %s AND r.rulename <> '_RETURN'::name""",
        """SELECT * FROM (SELECT DISTINCT relname, (aclexplode(relacl)).grantee AS who FROM pg_class
        WHERE relacl IS NOT NULL AND oid = %s) AS granted WHERE granted.who = 10""",
    ]:
        assert tool.rows(query, orders) == [], query


def test_roles_and_sessions(tool, shop):
    roles = "SELECT r.oid, r.* FROM pg_catalog.pg_roles r WHERE rolcanlogin"
    assert tool.pick("oid rolname rolsuper", roles) == [(10, "admin", True)]
    granted = """SELECT * FROM information_schema.table_privileges
        WHERE table_catalog = %s AND grantee = %s AND table_name = 'orders'"""
    assert ("SELECT",) in tool.pick("privilege_type", granted, shop.database, "admin")
    owners = "SELECT (aclexplode(acldefault('n', nspowner))).privilege_type FROM pg_namespace"
    assert sorted(tool.column(f"{owners} WHERE nspname = 'Back office'")) == ["CREATE", "USAGE"]
    sessions = "SELECT s.* FROM pg_catalog.pg_stat_activity s WHERE pid = pg_backend_pid()"
    assert tool.pick("datname usename state", sessions) == [(shop.database, "admin", "active")]
