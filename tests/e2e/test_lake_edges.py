"""Values, names and outside changes that DuckLake's metadata could get wrong."""

import contextlib
import re

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pytest

from harness import wait_until

PLACEHOLDERS = ["{DATA_PATH}", "{SNAPSHOT_ID}", "a{METADATA_CATALOG}", "{{AUTHOR}z"]


@pytest.mark.parametrize("kind", ["VARCHAR", "BLOB"])
def test_values_that_spell_ducklakes_placeholders_are_published_and_found(server, catalog, kind):
    server.sql(f"CREATE TABLE t (v {kind})", catalog)
    for text in PLACEHOLDERS:  # each is both bounds of a file
        server.ingest(catalog, "t", pa.table({"v": [text if kind == "VARCHAR" else text.encode()]}))
        server.sql("FLUSH", catalog)
    with server.connect(catalog) as connection:
        for text in PLACEHOLDERS:
            query = f"SELECT v::VARCHAR FROM t WHERE v > '{text[:-2]}' AND v < '{text[:-2]}~'"
            assert connection.execute(query).fetchall() == [(text,)]
            query = f"SELECT count(*) FROM t WHERE contains(v::VARCHAR, '{text}')"
            assert connection.execute(query).fetchall() == [(1,)]


@pytest.mark.parametrize(
    "definition",
    [
        '"{SNAPSHOT_ID}" (a INT)',
        't ("{DATA_PATH}" INT)',
        't (a STRUCT("{METADATA_CATALOG}" INT)[])',
        "t (a VARCHAR DEFAULT 'of {AUTHOR}')",
    ],
)
def test_a_definition_that_ducklake_would_rewrite_is_refused(server, catalog, definition):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="for a placeholder"):
        server.sql(f"CREATE TABLE {definition}", catalog)
    assert server.sql("FROM weir_streams()", catalog) == []


def test_a_table_named_too_long_for_a_folder_is_published(server, catalog):
    name = "x" * 300
    server.sql(f"CREATE TABLE {name} (a INT); INSERT INTO {name} VALUES (1)", catalog)
    server.sql("FLUSH", catalog)
    with server.lake(catalog) as lake:
        assert lake.sql(f"SELECT a FROM {name}").fetchall() == [(1,)]


def test_a_restart_fits_unpublished_rows_to_types_changed_outside(make_server):
    server = make_server()
    catalog = server.create_catalog()
    columns = "n INT, s STRUCT(x INT, y INT, z INT), m MAP(INT, INT[])"
    server.sql(f"CREATE TABLE t ({columns}); CREATE TABLE u (s STRUCT(x INT, y INT))", catalog)
    server.sql("INSERT INTO u VALUES ({x: 1, y: 2})", catalog)
    for n in (1, 2):  # two small writes, which are read as one
        server.sql(f"INSERT INTO t VALUES ({n}, {{x: 3, y: 4, z: 5}}, MAP {{6: [7]}})", catalog)
    with server.lake(catalog, read_only=False) as lake:
        for change in (
            "ALTER n TYPE BIGINT",
            "RENAME COLUMN s.x TO renamed",
            "DROP COLUMN s.y",
            "ADD COLUMN s.y INT",
        ):
            lake.execute(f"ALTER TABLE t {change}")
        lake.execute("ALTER TABLE u DROP COLUMN s.y; ALTER TABLE u ADD COLUMN s.y INT")
    server.restart()
    assert server.sql("SELECT s.x, s.y FROM u", catalog) == [(1, None)]

    query = "SELECT n, typeof(n), s.renamed, s.y, s.z, m[6][1] FROM t ORDER BY n"
    expected = [(n, "BIGINT", 3, None, 5, 7) for n in (1, 2)]
    assert server.sql(query, catalog) == expected
    server.sql("FLUSH", catalog)
    with server.lake(catalog) as lake:
        assert lake.sql(query).fetchall() == expected


@pytest.mark.parametrize("kind", ["FLOAT", "DOUBLE"])
@pytest.mark.slow
def test_a_float_that_is_a_files_bound_is_found(server, catalog, kind):
    """DuckLake compares bounds with the constant's text, read as a DECIMAL or a DOUBLE."""
    rng = np.random.default_rng(1)
    ordinary = rng.uniform(-1, 1, 60) * 10.0 ** rng.integers(-3, 6, 60)
    values = np.array([*ordinary, 1e-10, -1e-10, 1e20, 3.4028235e38, 1e-45, 0, np.inf])
    values = values.astype(np.float32 if kind == "FLOAT" else np.float64)
    row = {f"c{i}": values[i : i + 1] for i in range(len(values))}
    server.sql(f"CREATE TABLE t ({', '.join(f'{name} {kind}' for name in row)})", catalog)
    server.ingest(catalog, "t", pa.table(row))
    server.sql("FLUSH", catalog)
    with server.connect(catalog) as connection:
        missed = [
            value
            for name, (value,) in row.items()
            if not connection.execute(f"FROM t WHERE {name} = '{value}'::{kind}").fetchall()
        ]
    assert missed == []


OUTSIDE_DROPS = ["DROP TABLE t", "CREATE OR REPLACE TABLE t AS SELECT 1 AS a"]


def drop_outside(server, statement):
    """Of two streams, `t` goes with one row published and three not. Returns the catalog."""
    catalog = server.create_catalog()
    server.sql("CREATE TABLE t (a INT); CREATE TABLE u (a INT); INSERT INTO t VALUES (0)", catalog)
    server.sql("FLUSH", catalog)
    server.sql("INSERT INTO t VALUES (1), (2), (3); INSERT INTO u VALUES (1)", catalog)
    with server.lake(catalog, read_only=False) as lake:

        def drop():
            try:
                return lake.execute(statement)
            except duckdb.TransactionException:  # DuckLake gives up on a locked SQLite file
                return None

        wait_until(drop, "the outside writer's turn")
    return catalog


def discards(server):
    return re.findall(r"(?i)error.*stream_dropped_outside.* (\d+) acknowledged rows", server.log())


@pytest.mark.parametrize("statement", OUTSIDE_DROPS)
def test_a_stream_dropped_outside_takes_no_more_rows(make_server, statement):
    server = make_server()
    catalog = drop_outside(server, statement)
    with server.connect(catalog) as begun:
        begun.execute("BEGIN; INSERT INTO t VALUES (4)")
        with pytest.raises(psycopg.errors.UndefinedTable, match="dropped outside Weir"):
            server.sql("FLUSH", catalog)
        with pytest.raises(psycopg.errors.UndefinedTable):
            begun.execute("COMMIT")
    assert server.ingest(catalog, "t", pa.table({"a": [5]}), check=False).status_code == 404
    assert discards(server) == ["3"]
    assert server.sql("SELECT table_name, published_rows FROM weir_streams()", catalog) == [
        ("u", 1)
    ]
    server.sql("FLUSH", catalog)
    wait_until(lambda: not list(server.data_dir.rglob("t/weir-*-1-*.parquet")), "its file to go")
    server.restart(kill=True)
    assert server.sql("FROM u", catalog) == [(1,)]


@pytest.mark.parametrize("statement", ["FROM t", "CREATE TABLE t (b INT)"])
def test_an_outside_drop_is_noticed_by_a_statement_that_meets_it(make_server, statement):
    server = make_server()
    catalog = drop_outside(server, "DROP TABLE t")
    with contextlib.suppress(psycopg.errors.UndefinedTable):
        server.sql(statement, catalog)
    assert wait_until(lambda: discards(server)) == ["3"]


def test_a_start_reports_rows_dropped_outside_but_not_those_dropped_inside(make_server):
    server = make_server()
    server.sql("CREATE TABLE own (a INT); INSERT INTO own VALUES (1); DROP TABLE own")
    drop_outside(server, "DROP TABLE t")
    server.restart(kill=True)
    assert discards(server) == ["3"]


def test_columns_are_listed_from_whichever_thread_duckdb_binds_on(server, catalog):
    columns = """n DECIMAL(9, 2), "it's" STRUCT("a b" JSON[], m MAP(UUID, TIMESTAMPTZ))"""
    with server.connect(catalog) as connection:
        connection.execute(f"CREATE TABLE t ({columns}); CREATE TEMP TABLE same ({columns})")
        connection.execute("CREATE TEMP VIEW v AS SELECT t.* FROM t, weir_streams()")
        listing = "SELECT name, type FROM pragma_table_info('{}')".format
        expected = connection.execute(listing("same")).fetchall()
        query = " UNION ALL ".join(map(listing, "tv" * 8))
        for _ in range(20):
            assert connection.execute(query).fetchall() == expected * 16
