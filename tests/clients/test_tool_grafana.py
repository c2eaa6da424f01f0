"""What Grafana's data source asks: its health check, its query builder and its macros."""

from datetime import UTC, datetime

from psycopg.pq import ExecStatus

ON_PATH = """quote_ident(table_schema) IN (
    SELECT CASE WHEN trim(path[n]) = '"$user"' THEN user ELSE trim(path[n]) END
    FROM string_to_array(current_setting('search_path'), ',') path,
        generate_series(
            array_lower(string_to_array(current_setting('search_path'), ','), 1),
            array_upper(string_to_array(current_setting('search_path'), ','), 1)) AS n)"""

TABLES = f"""SELECT CASE WHEN {ON_PATH} THEN quote_ident(table_name)
        ELSE quote_ident(table_schema) || '.' || quote_ident(table_name) END AS "table"
    FROM information_schema.tables
    WHERE quote_ident(table_schema) NOT IN ('pg_catalog', 'information_schema')
    ORDER BY CASE WHEN {ON_PATH} THEN 0 ELSE 1 END, 1"""


def test_saving_the_data_source(tool):
    assert tool.execute("-- ping").pgresult.status == ExecStatus.EMPTY_QUERY
    version = tool.value("SELECT current_setting('server_version_num')::int / 100 AS version")
    assert version >= 1300
    assert tool.rows("SELECT extversion FROM pg_extension WHERE extname = 'timescaledb'") == []


def test_the_query_builder_lists_tables_by_the_search_path(tool):
    assert tool.column(TABLES) == ["large", "orders", '"Back office"."Odd table"']
    tool.execute('SET search_path = "$user", "Back office"')
    assert tool.column(TABLES) == ['"Odd table"', "main.large", "main.orders"]


def test_the_query_builder_lists_columns(tool):
    for table in ("'large'", "'main.large'"):
        columns = f"""SELECT quote_ident(column_name) AS "column", data_type AS "type"
            FROM information_schema.columns
            WHERE CASE WHEN array_length(parse_ident({table}), 1) = 2
                THEN quote_ident(table_schema) = (parse_ident({table}))[1]
                    AND quote_ident(table_name) = (parse_ident({table}))[2]
                ELSE quote_ident(table_name) = {table} AND {ON_PATH} END"""
        assert sorted(tool.pick("column type", columns)) == [("id", "bigint"), ("total", "numeric")]


def test_a_time_series(tool):
    series = """SELECT floor(extract(epoch from placed)/300)*300 AS "time", sum(total) AS "sold"
        FROM orders WHERE placed BETWEEN '2021-01-03T10:00:00.5Z' AND '2021-02-01T23:30:00Z'
        GROUP BY 1 ORDER BY 1"""
    assert tool.pick("time sold", series) == [
        (datetime(2021, 1, 3, 10, 0, tzinfo=UTC).timestamp(), 30.5),
        (datetime(2021, 2, 1, 23, 30, tzinfo=UTC).timestamp(), 30.25),
    ]
