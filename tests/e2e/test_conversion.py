"""Input is matched to the table and converted exactly, or refused, whichever way it comes."""

from datetime import UTC, date, datetime
from decimal import Decimal

import psycopg
import pyarrow as pa
import pytest

from harness import arrow_stream
from test_arrow import refusal


def copy_in(server, catalog, column, *lines):
    with server.connect(catalog) as db, db.cursor().copy(f"COPY t ({column}) FROM STDIN") as copy:
        for line in lines:
            copy.write_row([line])


def test_columns_match_by_name_and_missing_ones_take_their_default(server, catalog):
    server.sql(
        "CREATE TABLE t (id BIGINT NOT NULL, kind VARCHAR DEFAULT 'new', note VARCHAR,"
        " price DECIMAL(5, 2) NOT NULL DEFAULT 1.5)",
        catalog,
    )
    server.ingest(catalog, "t", pa.table({"NOTE": ["a", None], "Id": pa.array([1, 2], pa.int8())}))
    server.ingest(catalog, "t", pa.table({"id": [3], "kind": [None], "price": [19.99]}))
    assert server.sql("FROM t ORDER BY id", catalog) == [
        (1, "new", "a", Decimal("1.50")),
        (2, "new", None, Decimal("1.50")),
        (3, None, None, Decimal("19.99")),
    ]
    assert 'no column "colour"' in refusal(server, catalog, pa.table({"id": [4], "colour": [1]}))
    assert '"ID" is given twice' in refusal(server, catalog, pa.table({"id": [4], "ID": [5]}))
    assert 'row 1, column "id"' in refusal(server, catalog, pa.table({"note": ["b"]}))
    message = refusal(server, catalog, pa.table({"id": [4, 5], "price": [1, None]}))
    assert 'row 2, column "price"' in message and "NOT NULL" in message


def test_a_column_of_nulls_enters_any_type(server, catalog):
    server.sql("CREATE TABLE t (id BIGINT, ts TIMESTAMPTZ, tags VARCHAR[])", catalog)
    nothing = pa.array([None], pa.float64())  # what pandas makes of an empty column
    server.ingest(catalog, "t", pa.table({"id": [1], "ts": nothing, "tags": pa.nulls(1)}))
    server.sql("INSERT INTO t SELECT 2, NULL, NULL", catalog)
    assert server.sql("FROM t ORDER BY id", catalog) == [(1, None, None), (2, None, None)]


def test_javascript_numbers_enter_a_bigint_only_when_whole(server, catalog):
    """Arrow JS's tableFromArrays sends numbers as doubles and strings as a dictionary."""
    server.sql("CREATE TABLE t (id BIGINT, s VARCHAR)", catalog)
    words = pa.array(["a", "b"]).dictionary_encode()
    server.ingest(catalog, "t", pa.table({"id": [1.0, 2.0**53], "s": words}))
    assert server.sql("FROM t ORDER BY id", catalog) == [(1, "a"), (2**53, "b")]
    late = arrow_stream(pa.table({"id": [1.0] * 24 + [2.5]}), max_chunksize=10)
    assert 'row 25, column "id": 2.5 cannot be held exactly by BIGINT' in refusal(
        server, catalog, late
    )
    assert server.sql("SELECT count(*) FROM t", catalog) == [(2,)]


def test_a_value_that_would_change_is_refused_by_name(server, catalog):
    record = pa.list_(pa.struct({"qty": pa.float64()}))
    pairs = pa.map_(pa.string(), pa.int64())
    cases = [  # a column's type, a value that it holds and one that it does not, and the complaint
        ("INTEGER", pa.array([1, 2**31]), "2147483648"),
        ("DOUBLE", pa.array([2**53, 2**53 + 1]), "9007199254740993"),
        ("FLOAT", pa.array([0.1, 0.123456789]), "0.123456789"),
        ("DECIMAL(9, 2)", pa.array([0.3, 0.1 + 0.2]), "0.30000000000000004"),
        ("TIMESTAMP", pa.array([1000, 1001], pa.timestamp("ns")), "00:00:00.000001001"),
        ("DATE", pa.array([0, 1], pa.timestamp("s")), "1970-01-01 00:00:01"),
        ("DATE", pa.array(["2024-02-29", "2023-02-29"]), '"2023-02-29" is not a valid DATE'),
        ("JSON", pa.array(["[1]", "[1,]"]), "not a valid JSON"),
        ("VARCHAR", pa.array([b"a", b"\xff"]), "not valid UTF-8"),
        ("INTERVAL", pa.array([1000, 1001], pa.duration("us")), "whole milliseconds"),
        ("INTERVAL", pa.array([2**32 - 1, 2**32], pa.duration("ms")), "at most"),
        ("INTERVAL", pa.array(["1 day", "-1 day"]), "negative"),
        ("TIME", pa.array([1000, 1001], pa.time64("ns")), "00:00:00.000001001"),
        ("MAP(VARCHAR, BIGINT)", pa.array([[], [("k", 1), ("k", 2)]], pairs), '"k" is repeated'),
        (
            "STRUCT(qty INTEGER)[]",
            pa.array([[], [{"qty": 1}, {"qty": 2.5}]], record),
            'element 2: member "qty": 2.5',
        ),
    ]
    columns = ", ".join(f"c{i} {case[0]}" for i, case in enumerate(cases))
    server.sql(f"CREATE TABLE t ({columns})", catalog)
    for i, (_, array, complaint) in enumerate(cases):
        message = refusal(server, catalog, pa.table({f"c{i}": array}))
        assert f'row 2, column "c{i}"' in message and complaint in message
    assert server.sql("SELECT count(*) FROM t", catalog) == [(0,)]


def test_the_extremes_that_are_accepted_come_back_from_the_lake(server, catalog):
    timestamps = ["290309-12-22 00:00:00 BC", "294247-01-10 04:00:54", "-infinity", "infinity"]
    extremes = {
        "DATE": ["5877642-06-25 BC", "5881580-07-10", "-infinity", "infinity"],
        "TIMESTAMP_S": timestamps,
        "TIMESTAMP_MS": timestamps,
        "TIMESTAMP": timestamps,
        "TIMESTAMPTZ": [
            text.replace(":00 B", ":00+00 B").replace(":54", ":54+00") for text in timestamps
        ],
        "TIMESTAMP_NS": ["1677-09-22 00:00:00", "2262-04-11 23:47:16.854775", *timestamps[2:]],
        "TIME": ["00:00:00", "24:00:00", "23:59:59.999999", None],
        "INTERVAL": ["178956970 years 7 mons", "2147483647 days", "1193:02:47.295", "00:00:00"],
    }
    server.sql(f"CREATE TABLE t ({', '.join(f'c_{type} {type}' for type in extremes)})", catalog)
    server.ingest(catalog, "t", pa.table({f"c_{type}": extremes[type] for type in extremes}))
    for _ in ("hot", "published"):
        printed = server.psql("-c", "FROM t", database=catalog).stdout.splitlines()
        rows = zip(*extremes.values(), strict=True)
        assert printed == ["|".join(text or "" for text in row) for row in rows]
        server.sql("FLUSH", catalog)


def test_every_protocol_reads_an_offset_alike_and_guesses_no_epoch(server, catalog):
    server.sql("CREATE TABLE t (ts TIMESTAMPTZ, d DATE)", catalog)
    text = "2026-01-01T09:00:00+09:00"
    server.ingest(catalog, "t", pa.table({"ts": [text]}))
    server.ingest(catalog, "t", pa.table({"ts": [date(2026, 1, 1)]}))
    server.sql(f"INSERT INTO t (ts) VALUES ('{text}')", catalog)
    server.sql("INSERT INTO t (ts) VALUES (%s)", catalog, [text])
    copy_in(server, catalog, "ts", text)
    assert server.sql("SELECT ts FROM t", catalog) == [(datetime(2026, 1, 1, tzinfo=UTC),)] * 5

    assert 'column "ts"' in refusal(server, catalog, pa.table({"ts": [1767225600]}))
    with pytest.raises(psycopg.Error, match='column "ts"'):
        server.sql("INSERT INTO t (ts) VALUES (1767225600)", catalog)
    with pytest.raises(psycopg.Error, match='column "ts".*1767225600'):
        copy_in(server, catalog, "ts", "1767225600")
