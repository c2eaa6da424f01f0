"""ADBC's Flight SQL driver, alone and under pandas and Polars."""

from concurrent.futures import ThreadPoolExecutor, wait
from datetime import UTC, date, datetime
from decimal import Decimal

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from adbc_driver_flightsql import ConnectionOptions, DatabaseOptions, dbapi
from polars.testing import assert_frame_equal

from flight_sites import ENDLESS, EVERY, EVERY_COLUMNS, pairs
from random_tables import assert_same
from targets import COLUMNS, ROWS, SELECT

INSERT = "INSERT INTO pairs VALUES (?, ?)"
FRAME = {
    "id": [1, 2],
    "x": [0.5, None],
    "s": ["é", None],
    "day": [date(1969, 12, 31), None],
    "moment": [datetime(2026, 1, 2, 3, 4, 5, 678, UTC), None],
    "price": [Decimal("1.25"), None],
    "counts": [[1, 2], None],
}


def connect(site, login=None, **others):
    options = login or {"username": site.server.user, "password": site.server.password}
    options[DatabaseOptions.RPC_CALL_HEADER_PREFIX.value + "database"] = site.database
    if site.ca:
        options[DatabaseOptions.TLS_ROOT_CERTS.value] = site.ca.read_text()
    return dbapi.connect(site.uri, db_kwargs=options, **others)


@pytest.fixture
def db(site):
    """At the driver's defaults, so always in a transaction."""
    with connect(site) as connection:
        yield connection


def fetch(db, query, *parameters):
    with db.cursor() as cursor:
        cursor.execute(query, parameters or None)
        return cursor.fetch_arrow_table()


def test_every_type_is_read_bound_and_ingested(site, db):
    site.provide_every()
    every = fetch(db, "FROM every ORDER BY id")
    assert_same(every, EVERY)
    site.renew("copied", EVERY_COLUMNS)
    with db.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO copied VALUES ({', '.join('?' * len(every.schema))})", every[:20]
        )
        assert cursor.adbc_ingest("copied", every[20:], "append") == 20
        db.commit()
        cursor.execute(SELECT)
        assert cursor.fetchall() == ROWS
    assert_same(site.server.arrow("FROM copied ORDER BY id", site.database), EVERY)


def test_parameters_and_transactions(site, db):
    with db.cursor() as cursor:
        cursor.execute(INSERT, (9, "undone"))
        assert fetch(db, "SELECT s FROM pairs WHERE id = ?", 9)["s"].to_pylist() == ["undone"]
        site.expect_pairs()
        db.rollback()
        cursor.execute(INSERT, (1, "é1"))  # prepared in the transaction before
        db.commit()
        site.expect_pairs(1)
        cursor.executemany(INSERT, [(2, "é2"), (3, "wrong"), (4, None)])
        assert cursor.rowcount == 3
        db.commit()
        cursor.execute("UPDATE pairs SET s = $2 WHERE id = $1", (3, "é3"))
        cursor.execute("DELETE FROM pairs WHERE s IS NULL")
        assert cursor.rowcount == 1
        db.commit()
    site.expect_pairs(1, 2, 3)


def test_a_login_token_and_statements_whose_results_nobody_reads(site):
    [(token, *_)] = site.sql("CREATE TOKEN FOR LOGIN")
    login = {DatabaseOptions.AUTHORIZATION_HEADER.value: f"Bearer {token}"}
    with connect(site, login, autocommit=True) as db, db.cursor() as cursor:
        cursor.execute("DROP TABLE pairs")
        cursor.execute("CREATE TABLE pairs (id BIGINT, s VARCHAR)")
        for n in (1, 2):
            cursor.execute(f"INSERT INTO pairs VALUES ({n}, 'é{n}')")
    site.expect_pairs(1, 2)


def test_two_long_results_are_read_in_turns(db):
    with db.cursor() as first, db.cursor() as second:
        for cursor in (first, second):
            cursor.execute("FROM range(3000000)")
        readers = first.fetch_record_batch(), second.fetch_record_batch()
        counts = [reader.read_next_batch().num_rows for reader in readers]
        assert fetch(db, "SELECT count(*) AS n FROM events").to_pylist() == [{"n": 10}]
        for count, reader in zip(counts, readers, strict=True):
            assert count + reader.read_all().num_rows == 3_000_000


def test_ingest_in_each_mode(site, db):
    site.sql("DROP TABLE pairs")
    with db.cursor() as cursor:
        for mode, sent, held in (
            ("create", [1], [1]),
            ("append", [2], [1, 2]),
            ("create_append", [3, 4], [1, 2, 3, 4]),
            ("replace", [5], [5]),
        ):
            assert cursor.adbc_ingest("pairs", pairs(*sent), mode) == len(sent)
            db.commit()
            site.expect_pairs(*held)
        cursor.adbc_ingest("scratch", pairs(6, 7), temporary=True)
        cursor.execute("INSERT INTO pairs FROM scratch")
        db.commit()
        cursor.adbc_ingest("pairs", pairs(8), "append")
        db.rollback()
        with pytest.raises(dbapi.Error, match="already exists"):
            cursor.adbc_ingest("pairs", pairs(9), "create")
    site.expect_pairs(5, 6, 7)


def test_browsing(site, db):
    assert db.adbc_get_info()["vendor_name"] == "Weir"
    assert {"TABLE", "VIEW"} <= set(db.adbc_get_table_types())
    assert (db.adbc_current_catalog, db.adbc_current_db_schema) == (site.database, "main")
    found = db.adbc_get_objects(catalog_filter=site.database, table_name_filter="%ent%")
    [catalog] = found.read_all().to_pylist()
    [main] = [s for s in catalog["catalog_db_schemas"] if s["db_schema_name"] == "main"]
    events, recent = main["db_schema_tables"]
    assert (events["table_name"], recent["table_type"]) == ("events", "VIEW")
    assert [column["column_name"] for column in events["table_columns"]] == list(COLUMNS)
    schema = db.adbc_get_table_schema("events", catalog_filter=site.database)
    assert schema.field("price").type == pa.decimal128(9, 2)
    with db.cursor() as cursor:
        assert cursor.adbc_execute_schema(SELECT).types == schema.types


def test_session_options(site):
    with connect(site, autocommit=True) as db:
        zone = ConnectionOptions.OPTION_SESSION_OPTION_PREFIX.value + "TimeZone"
        db.adbc_connection.set_options(**{zone: "Asia/Tokyo"})
        assert fetch(db, "SELECT hour(ts) AS h FROM events WHERE id = 1").to_pylist() == [{"h": 22}]
        db.adbc_current_catalog = "admin__stream"
        assert fetch(db, "SELECT current_database()")[0].to_pylist() == ["admin__stream"]


def test_cancellation_and_errors(site, db):
    with pytest.raises(dbapi.Error, match="(?i)unauthenticated"):
        connect(site, {"username": site.server.user, "password": "wrong"}, autocommit=True)
    with db.cursor() as cursor, ThreadPoolExecutor(1) as pool:
        running = pool.submit(lambda: cursor.execute(ENDLESS).fetchall())
        while not wait([running], 0.1).done:  # one that comes before the call is lost
            cursor.adbc_cancel()
        with pytest.raises(dbapi.Error, match="(?i)cancel"):
            running.result()
        site.expect_no_query_running()
    db.rollback()
    for query, words in ("SELEC 1", "syntax"), ('FROM "absenté"', "absenté"):
        with pytest.raises(dbapi.ProgrammingError, match=words):
            fetch(db, query)
        db.rollback()
    assert fetch(db, "SELECT 1 AS n").to_pylist() == [{"n": 1}]


def test_pandas(site, db):
    frame = pa.table(FRAME).to_pandas(types_mapper=pd.ArrowDtype)
    site.sql("DROP TABLE IF EXISTS frames")
    for if_exists, copies in ("fail", 1), ("append", 2), ("replace", 1):
        assert frame.to_sql("frames", db, if_exists=if_exists, index=False) == 2
        assert site.sql("SELECT count(*) FROM frames") == [(2 * copies,)]
    found = pd.read_sql("SELECT * FROM frames ORDER BY id", db, dtype_backend="pyarrow")
    pd.testing.assert_frame_equal(found, frame)
    assert sorted(pd.read_sql_table("events", db).id) == list(range(1, 11))


def test_polars(site, db):
    frame = pl.DataFrame(FRAME).with_columns(kind=pl.col.s.cast(pl.Categorical))
    site.sql("DROP TABLE IF EXISTS frames")
    for if_exists, copies in ("fail", 1), ("append", 2), ("replace", 1):
        assert frame.write_database("frames", db, if_table_exists=if_exists, engine="adbc") == 2
        assert site.sql("SELECT count(*) FROM frames") == [(2 * copies,)]
    bound = {"parameters": [0]}
    found = pl.read_database("FROM frames WHERE id > ? ORDER BY id", db, execute_options=bound)
    assert_frame_equal(found, frame.cast({"kind": pl.String}))


def test_the_certificate_is_checked(impostor):
    with pytest.raises(dbapi.Error, match="unknown authority"):
        connect(impostor)
