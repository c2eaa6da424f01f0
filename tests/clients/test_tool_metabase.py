"""What Metabase asks to sync a database, and what its query builder writes."""

from datetime import date

from replay import COLUMNS


def test_connecting(tool):
    tool.execute("SET application_name = 'Metabase v0 [a-b]'")
    assert tool.value("SHOW TRANSACTION ISOLATION LEVEL") == "read committed"
    for level in ("UNCOMMITTED", "COMMITTED"):
        tool.execute(f"SET SESSION CHARACTERISTICS AS TRANSACTION ISOLATION LEVEL READ {level}")
    assert tool.value("show timezone;") == "UTC"
    assert tool.rows('SELECT TRUE AS "_" FROM "main"."orders" WHERE 1 <> 1 LIMIT 0') == []


def test_syncing_tables(tool):
    tool.execute("BEGIN READ ONLY")
    schemas = """SELECT nspname AS "TABLE_SCHEM" FROM pg_catalog.pg_namespace
        WHERE nspname !~ '^pg_t' OR nspname = (pg_catalog.current_schemas(true))[1]
        ORDER BY "TABLE_SCHEM\""""
    assert tool.column(schemas) == ["Back office", "information_schema", "main", "pg_catalog"]

    name = """'"' || replace(t.schemaname, '"', '""') || '"."' || t.name || '"'"""
    privileges = f"""with allowed as (
        select NULL as role, t.schemaname as schema, t.name as table,
            pg_catalog.has_any_column_privilege(current_user, {name}, 'select') as select,
            pg_catalog.has_table_privilege(current_user, {name}, 'delete') as delete
        from (select schemaname, tablename as name from pg_catalog.pg_tables
              union select schemaname, viewname from pg_catalog.pg_views
              union select schemaname, matviewname from pg_catalog.pg_matviews) t
        where t.schemaname !~ '^(pg_|information)'
            and pg_catalog.has_schema_privilege(current_user, t.schemaname, 'usage'))
        select a.* from allowed a"""
    assert sorted(tool.pick("schema table select delete role", privileges)) == [
        ("Back office", "Odd table", True, True, None),
        ("main", "large", True, True, None),
        ("main", "orders", True, True, None),
    ]

    tables = """SELECT "c"."relname" AS "name", "note"."description" AS "description",
            CASE "c"."relkind" WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' ELSE NULL END AS "type",
            "s"."n_live_tup" IS NOT NULL AS "counted"
        FROM "pg_catalog"."pg_class" AS "c"
        INNER JOIN "pg_catalog"."pg_namespace" AS "n" ON "c"."relnamespace" = "n"."oid"
        LEFT JOIN "pg_catalog"."pg_description" AS "note" ON ("c"."oid" = "note"."objoid")
            AND ("note"."objsubid" = %s) AND ("note"."classoid" = 'pg_class'::regclass)
        LEFT JOIN "pg_stat_user_tables" AS "s"
            ON ("n"."nspname" = "s"."schemaname") AND ("c"."relname" = "s"."relname")
        WHERE ("n"."nspname" !~ %s) AND ("n"."nspname" IN (%s)) ORDER BY "type" ASC"""
    assert tool.rows(tables, 0, "^pg_", "main") == [
        ("orders", "What was sold", "TABLE", True),
        ("large", None, "VIEW", False),
    ]


def test_syncing_fields(tool):
    fields = """SELECT "c"."column_name" AS "name", FORMAT('%s', "c"."udt_name") AS "database-type",
            "c"."ordinal_position" - 1 AS "database-position",
            "k"."column_name" IS NOT NULL AS "pk?",
            COL_DESCRIPTION(CAST(CAST(FORMAT('%I.%I', CAST("c"."table_schema" AS TEXT),
                CAST("c"."table_name" AS TEXT)) AS REGCLASS) AS OID),
                "c"."ordinal_position") AS "note",
            ("column_default" IS NULL) AND ("is_nullable" = 'NO')
                AND ("is_identity" = 'NO') AS "needed"
        FROM "information_schema"."columns" AS "c"
        LEFT JOIN (SELECT "u"."table_name", "u"."column_name"
            FROM "information_schema"."table_constraints" AS "t"
            INNER JOIN "information_schema"."key_column_usage" AS "u" USING ("constraint_name")
            WHERE "t"."constraint_type" = 'PRIMARY KEY') AS "k"
            ON ("c"."table_name" = "k"."table_name") AND ("c"."column_name" = "k"."column_name")
        WHERE c.table_schema !~ '^information_schema|pg_' AND "c"."table_name" <> 'large'
        UNION ALL SELECT "a"."attname", FORMAT('"%s"', "a"."atttypid"), "a"."attnum" - 1,
            FALSE, NULL, FALSE
        FROM "pg_catalog"."pg_class" AS "m" INNER JOIN "pg_catalog"."pg_attribute" AS "a"
            ON "a"."attrelid" = "m"."oid" WHERE "m"."relkind" = 'm'
        ORDER BY "database-position" ASC, "name" ASC"""
    assert tool.pick("name database-type database-position pk? note needed", fields) == [
        ("Order", "int4", 0, False, None, False),
        ("id", "int8", 0, False, None, True),
        ("placed", "timestamptz", 1, False, None, False),
        ("customer", "text", 2, False, None, False),
        ("total", "numeric", 3, False, "With tax", False),
        ("tags", "_text", 4, False, None, False),
        ("details", "json", 5, False, None, False),
    ]
    for query in [
        "SELECT typname FROM pg_type t WHERE t.oid IN (SELECT DISTINCT enumtypid FROM pg_enum e)",
        """SELECT "a"."attname" FROM "pg_constraint" AS "k" INNER JOIN "pg_attribute" AS "a"
            ON "k"."conrelid" = "a"."attrelid"
        WHERE ("k"."contype" = 'f'::char) AND ("a"."attnum" = ANY(k.conkey))""",
        """SELECT TRIM(BOTH '"' FROM PG_CATALOG.PG_GET_INDEXDEF("x"."id", "x"."pos", FALSE))
        FROM (SELECT "indexrelid" AS "id",
                  (INFORMATION_SCHEMA._PG_EXPANDARRAY("indkey"))."n" AS "pos"
              FROM "pg_catalog"."pg_index" WHERE "indrelid" = 'orders'::regclass) AS "x\"""",
    ]:
        assert tool.rows(query) == [], query


def test_sampling(tool):
    fields = ", ".join(f'"main"."orders"."{name}" AS "{name}"' for name in COLUMNS)
    sample = f"""SELECT {fields}, SUBSTRING("main"."orders"."customer", 1, 3) AS "substring1"
        FROM "main"."orders" TABLESAMPLE SYSTEM (100) LIMIT 10000"""
    assert sorted(tool.pick("id substring1", sample)) == [(1, "ada"), (2, "ada"), (3, "bo ")]


def test_questions(tool):
    tool.execute("SET SESSION TIMEZONE TO 'Asia/Tokyo'")
    by_day = """SELECT CAST(DATE_TRUNC('day', "main"."orders"."placed") AS date) AS "placed",
            COUNT(*) AS "count", PERCENTILE_CONT(0.5) within group (ORDER BY "total") AS "median"
        FROM "main"."orders" GROUP BY 1 ORDER BY 1 ASC"""
    assert tool.rows(by_day) == [(date(2021, 1, 3), 2, 15.25), (date(2021, 2, 2), 1, 30.25)]
    unfolded = """SELECT ("details"#>> (array[%s, %s]::text[]))::bigint,
            substring("customer" FROM '\\d+')
        FROM "main"."orders" ORDER BY "id\""""
    assert tool.rows(unfolded, "ship", "days") == [(3, None), (None, None), (None, "42")]


def test_what_needs_postgresqls_meaning(tool):
    tool.execute("SET weir.dialect = postgres")
    assert tool.column('SELECT "id" FROM "orders" WHERE LOWER("customer") LIKE %s', r"%\_%") == [1]
    weeks = "SELECT (CAST(placed AS DATE) - DATE '2021-01-01') / 7 FROM orders ORDER BY id"
    assert tool.column(weeks) == [0, 0, 4]
    extract = 'SELECT substring("customer" FROM %s) FROM "orders" WHERE "id" = 3'
    for pattern, found in (
        (r"\d+", "42"),
        (r"o (\d)", "4"),
        (r"\(?b", "b"),
        ("x", None),
        (4, "42"),
    ):
        assert tool.value(extract, pattern) == found
