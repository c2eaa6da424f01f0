"""What Grafana's data source asks: its health check, its query builder and its macros."""

from datetime import UTC, datetime

from psycopg.pq import ExecStatus

# The query builder takes the search path apart in SQL, to leave its schemas' tables unqualified.
STEPS = "string_to_array(current_setting('search_path'), ',')"
PATH = f"""SELECT CASE trim(steps[n]) WHEN '"$user"' THEN user ELSE trim(steps[n]) END
    FROM {STEPS} steps, generate_series(array_lower({STEPS}, 1), array_upper({STEPS}, 1)) AS n"""


def test_saving_the_data_source(tool):
    assert tool.execute("-- ping").pgresult.status == ExecStatus.EMPTY_QUERY
    version = tool.value("SELECT current_setting('server_version_num')::int / 100 AS version")
    assert version >= 1300
    assert tool.rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []


def test_the_query_builder_lists_tables_by_the_search_path(tool):
    listing = f"""SELECT quote_ident(table_name) AS "table" FROM information_schema.tables
        WHERE table_schema !~ '^(pg_|inf)'
        ORDER BY CASE WHEN quote_ident(table_schema) IN ({PATH}) THEN 'near' END, 1"""
    assert tool.column(listing) == ["large", "orders", '"Odd table"']
    tool.execute('SET search_path = "$user", "Back office"')
    assert tool.column(listing) == ['"Odd table"', "large", "orders"]


def test_the_query_builder_lists_columns(tool):
    for table, parts in (("large", 1), ("main.large", 2)):
        split = f"parse_ident('{table}')"
        columns = f"""SELECT column_name AS "column", data_type AS "type"
            FROM information_schema.columns WHERE table_name = ({split})[{parts}]
                AND CASE array_length({split}, 1) WHEN 1 THEN table_schema IN ({PATH})
                    ELSE table_schema = ({split})[1] END"""
        assert sorted(tool.pick("column type", columns)) == [("id", "bigint"), ("total", "numeric")]


def test_a_time_series(tool):
    series = """SELECT floor(extract(epoch from placed)/300)*300 AS "time", sum(total) AS "sold"
        FROM orders WHERE placed BETWEEN '2021-01-03T10:00:00.5Z' AND '2021-02-01T23:30:00Z'
        GROUP BY 1 ORDER BY 1"""
    assert tool.pick("time sold", series) == [
        (datetime(2021, 1, 3, 10, 0, tzinfo=UTC).timestamp(), 30.5),
        (datetime(2021, 2, 1, 23, 30, tzinfo=UTC).timestamp(), 30.25),
    ]
