"""What parameters are taken to be. tests/clients compares many more cases with PostgreSQL."""

import struct

import pytest

from raw_postgres import SYNC, RawClient, bind, describe, execute, parse, query
from test_docs import check_examples

BOOL, INT8, INT4, TEXT, FLOAT8 = 16, 20, 23, 25, 701
TIMESTAMPTZ, INTERVAL, NUMERIC, INT8_ARRAY, NUMERIC_ARRAY = 1184, 1186, 1700, 1016, 1231


@pytest.fixture
def raw(server, catalog):
    with RawClient(server) as client:
        create = query("CREATE TABLE t (id BIGINT, n INTEGER, ts TIMESTAMPTZ, d DECIMAL(12,8))")
        assert client.sign_in(catalog).ask(create) == "C(CREATE TABLE) ZI"
        yield client


def inferred(raw, sql):
    assert raw.ask(parse(sql), describe("S"), SYNC).startswith("1 t"), raw.messages
    [body] = raw.bodies("t")
    return [oid for (oid,) in struct.iter_unpack("!I", body[2:])]


def answer(raw, *values):
    assert raw.ask(bind(*values), execute(), SYNC).endswith(") ZI"), raw.messages
    return raw.rows()


def test_a_parameter_takes_the_type_of_its_place(raw):
    for sql, expected in [
        (
            "SELECT $1, n + $2, sqrt($3), lower($4) FROM t WHERE $5",
            [TEXT, INT4, FLOAT8, TEXT, BOOL],
        ),
        ("FROM t WHERE id = ANY($1) AND (ts > $2 OR $2 IS NULL)", [INT8_ARRAY, TIMESTAMPTZ]),
        ("FROM t WHERE ts > now() + $2 LIMIT $1", [INT8, INTERVAL]),
        ("INSERT INTO t (ts, id) SELECT $1, $2", [TIMESTAMPTZ, INT8]),
        ("UPDATE t SET d = $1 WHERE n = $2", [NUMERIC, INT4]),
    ]:
        assert inferred(raw, sql) == expected, sql


def test_past_the_limits_of_inference_a_parameter_is_text_and_still_works(raw):
    sql = "SELECT " + ", ".join(f"range + ${n}" for n in range(1, 66)) + " FROM range(1)"
    assert inferred(raw, sql) == [INT8] * 64 + [TEXT]
    long = f"SELECT count(*) FROM range(3) WHERE $1 IS NULL /*{' ' * 256 * 1024}*/ OR range < $2"
    assert inferred(raw, long)[0] == TEXT
    assert answer(raw, b"x", b"2") == [[b"2"]]


def test_only_a_bare_numeric_follows_its_value(raw):
    sql = "SELECT $1::numeric, CAST($2 AS DECIMAL[]), $1::numeric(3,1), $1::numeric::text"
    sql += ", '$1::numeric'"
    assert inferred(raw, sql) == [NUMERIC, NUMERIC_ARRAY]
    value = b"1.23456789"
    assert answer(raw, value, b"{1e-9}") == [
        [value, b"{0.000000001}", b"1.2", value, b"$1::numeric"]
    ]
    assert inferred(raw, "INSERT INTO t (d) SELECT unnest($1::numeric[]) RETURNING d")
    assert answer(raw, b"{%s}" % value) == [[value]]
    assert raw.ask(bind(b"{1e-9}"), execute(), SYNC) == "2 E22003 ZI"


def test_a_time_is_in_the_zone_of_the_session(raw):
    assert raw.ask(query("SET TIME ZONE 'Europe/Berlin'")) == "C(SET) S ZI"
    for source in (
        "VALUES ($1)",
        "VALUES ($1::timestamp)",
        "SELECT $1::timestamp",
        "SELECT $1::text",
    ):
        inferred(raw, f"INSERT INTO t (ts) {source} RETURNING ts")
        assert answer(raw, b"2026-07-01 12:00:00") == [[b"2026-07-01 12:00:00+02"]], source
    assert raw.ask(bind(b"soon"), execute(), SYNC) == "2 E22007 ZI"


@pytest.mark.parametrize("page", ["docs/postgres.md", "docs/types.md"])
def test_the_examples_in_the_manual(server, catalog, tmp_path, page):
    check_examples(page, tmp_path, server.pg_environment(catalog))
