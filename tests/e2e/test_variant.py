"""Why no stream has a VARIANT column. When one of these fails, stock DuckLake has changed."""

import duckdb
import psycopg
import pytest


@pytest.fixture
def lake(server, catalog):
    with server.lake(catalog, read_only=False) as lake:
        lake.execute("CREATE TABLE t (v VARIANT)")
        yield lake
        lake.execute("DROP TABLE t")


def test_ducklake_does_not_register_even_its_own_file(lake):
    lake.execute("INSERT INTO t SELECT range::VARIANT FROM range(100)")
    [(path,)] = lake.sql("SELECT DISTINCT filename FROM t").fetchall()
    with pytest.raises(duckdb.InvalidInputException, match="Expected VARIANT, found type STRUCT"):
        lake.execute(f"CALL ducklake_add_data_files(current_database(), 't', '{path}')")


def test_ducklake_changes_or_refuses_some_values(lake):
    lake.execute("INSERT INTO t SELECT 1::UTINYINT::VARIANT FROM range(100)")
    assert lake.sql("SELECT DISTINCT variant_typeof(v) FROM t").fetchall() == [("INT16",)]
    for value in ("INTERVAL 1 DAY", "18446744073709551615::UBIGINT"):
        with pytest.raises(duckdb.InvalidInputException, match="INTERVAL|out of range"):
            lake.execute(f"INSERT INTO t SELECT ({value})::VARIANT FROM range(100)")


def test_a_stream_refuses_the_type(server, catalog):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="VARIANT"):
        server.sql("CREATE TABLE t (v VARIANT)", catalog)
