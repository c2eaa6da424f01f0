"""What Tableau asks, itself and through its JDBC and ODBC drivers."""

from datetime import date, datetime

import psycopg
import pytest


def test_probing_what_the_server_can_do(tool):
    assert tool.value('show "lc_collate"') == "C"
    assert tool.rows("select oid, typbasetype from pg_type where typname = 'lo'") == []
    made = tool.execute(
        """-- no rows come back
        SELECT * INTO TEMPORARY TABLE "#Probe_1" FROM (SELECT 1 AS "COL") AS PROBE LIMIT 1"""
    )
    assert made.statusmessage == "SELECT 1"
    assert tool.pick("COL", 'SELECT * FROM "#Probe_1"') == [(1,)]
    tool.execute('DROP TABLE "#Probe_1"')
    assert tool.rows('SELECT "A" AS "B" FROM (SELECT 1 AS "A") "INNER" GROUP BY 1') == [(1,)]
    with pytest.raises(psycopg.errors.SyntaxError):
        tool.execute('SELECT TOP 1 "COL" FROM (SELECT 1 AS "COL") AS "PROBE"')


def test_a_filter_in_a_temporary_table(tool):
    tool.execute('CREATE LOCAL TEMPORARY TABLE "#Filter" ("X" TEXT) ON COMMIT PRESERVE ROWS')
    tool.execute('INSERT INTO "#Filter" ("X") VALUES (%s), (%s)', ("adam", "bo 42"))
    tool.execute('CREATE INDEX "_index_#Filter" ON "#Filter" ("X")')
    filtered = """SELECT SUM("o"."total") AS "sum:total:ok" FROM "main"."orders" "o"
        INNER JOIN "#Filter" "f" ON ("o"."customer" IS NOT DISTINCT FROM "f"."X")
        HAVING (COUNT(1) > 0)"""
    assert tool.value(filtered) == 50.25
    tool.execute('DROP TABLE "#Filter"')


def test_browsing(tool):
    tables = """SELECT NULL AS TABLE_CAT, c.relname AS TABLE_NAME,
            CASE n.nspname ~ '^pg_' OR n.nspname = 'information_schema' WHEN true THEN 'SYSTEM'
            WHEN false THEN CASE c.relkind WHEN 'r' THEN 'TABLE' WHEN 'v' THEN 'VIEW' END
            END AS TABLE_TYPE
        FROM pg_catalog.pg_namespace n, pg_catalog.pg_class c
        WHERE c.relnamespace = n.oid AND (n.nspname LIKE 'm_in' OR c.relname LIKE E'pg\\\\_a_')
        ORDER BY TABLE_TYPE, TABLE_NAME"""
    assert tool.pick("table_cat table_name table_type", tables) == [
        (None, "pg_am", "SYSTEM"),
        (None, "orders", "TABLE"),
        (None, "large", "VIEW"),
    ]
    columns = """select a.attname, t.typname, a.attlen,
            case t.typtype when 'd' then t.typbasetype else 0 end, pg_get_expr(d.adbin, d.adrelid)
        from ((pg_catalog.pg_class c inner join pg_catalog.pg_attribute a
                on (not a.attisdropped) and a.attnum > 0 and a.attrelid = c.oid
                and relname = 'large')
            inner join pg_catalog.pg_type t on t.oid = a.atttypid)
        left outer join pg_attrdef d
            on a.atthasdef and d.adrelid = a.attrelid and d.adnum = a.attnum
        order by attnum"""
    assert tool.pick("attname typname attlen case pg_get_expr", columns) == [
        ("id", "int8", 8, 0, None),
        ("total", "numeric", -1, 0, None),
    ]
    for keys in [
        """select a.attname from pg_catalog.pg_attribute a, pg_catalog.pg_index i
        where i.indrelid = 'orders'::regclass and i.indisprimary = 't'
            and a.attnum = i.indkey[a.attnum - 1]""",
        """select 'x'::name as CAT, i::int2 as SEQ from ((select conrelid, conkey,
            generate_series(array_lower(conkey, 1), array_upper(conkey, 1)) as i
            from pg_catalog.pg_constraint where contype = 'f') ref
        inner join pg_catalog.pg_attribute a on a.attrelid = conrelid and a.attnum = conkey[i])""",
    ]:
        assert tool.rows(keys) == []


def test_calculations(tool):
    def calculated(formula):
        return tool.value(f'SELECT {formula} AS "calc" FROM "orders" WHERE "id" = 3')

    moment = 'CAST("placed" AS TIMESTAMP)'
    assert calculated(f"DATE_TRUNC('QUARTER', {moment})") == datetime(2021, 1, 1)
    assert calculated(f"CAST(TRUNC(EXTRACT(DOW FROM {moment})) AS INTEGER)") == 1
    assert calculated(f"TO_CHAR({moment}, 'FMDay, FMDD FMMonth')") == "Monday, 1 February"
    assert calculated("""(SELECT (REGEXP_MATCHES("customer", E'(b.) (\\\\d+)'))[2])""") == "42"

    # These are valid in DuckDB, with another meaning.
    tool.execute("SET weir.dialect = postgres")
    assert calculated('("id" / 2)') == 1
    assert calculated("""("customer" ~ 'o 4')""") is True
    week = f"(CAST((EXTRACT(WEEK FROM {moment}) - 1) AS BIGINT) / 13 * 13 + 1)"
    assert calculated(f"TO_DATE(TO_CHAR({moment}, 'IYYY-') || {week}, 'IYYY-IW')") == date(
        2021, 1, 4
    )
