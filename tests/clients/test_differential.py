"""The same values, sent to Weir and to a real PostgreSQL, come back as the same bytes."""

import json
import os
import random
import zoneinfo

import pytest

from pair import compare, converse, copy_in, lines, open_pair
from raw_postgres import SYNC, bind, describe, execute, parse, query
from shared_types import TYPES, ZONES, clock, on_calendar, readings_around_changes

SEED = int(os.environ.get("WEIR_TEST_SEED", "1"))
DRAWS = 150
TEXT, BINARY = 0, 1
COPY_FORMATS = ["text", "csv", "binary"]
SELECT = "SELECT id, v, a FROM t ORDER BY id"
TIMESTAMPTZ = next(shared for shared in TYPES if shared.sql == "TIMESTAMPTZ")


@pytest.fixture
def pair(server, catalog, postgres):
    with open_pair(server, catalog, postgres) as opened:
        yield opened


def array_of(elements):
    def spell(element):
        return '"' + element.replace("\\", "\\\\").replace('"', '\\"') + '"'

    return "{" + ",".join("NULL" if each is None else spell(each) for each in elements) + "}"


def make_rows(values):
    """Each value, beside an array of some."""
    r = random.Random(SEED)
    arrays = [[], [None], values]
    arrays += [r.choices([*values, None, None], k=r.randrange(5)) for _ in values]
    pairs = [*zip(values, map(array_of, arrays), strict=False), (None, None)]
    return [[v if v is None else v.encode() for v in (str(i), *row)] for i, row in enumerate(pairs)]


def draw_values(shared):
    r = random.Random(SEED)
    return [*shared.edges, *(shared.draw(r) for _ in range(DRAWS))]


def executions(sql, rows, oids=(), given=TEXT, wanted=TEXT):
    """In pipelines small enough that neither side waits for the other to read."""
    for start in range(0, len(rows), 20):
        messages = [parse(sql, oids=oids)]
        for row in rows[start : start + 20]:
            messages += [bind(*row, formats=[given], results=[wanted]), execute()]
        yield *messages, SYNC


def rows_in(heard):
    return [each[1] for each in heard if each[0] == "D"]


def select(sql, wanted):
    return parse(sql), bind(results=[wanted]), describe("P"), execute(), SYNC


def literal(value):
    return b"NULL" if value is None else b"'" + value.replace(b"'", b"''") + b"'"


def fill_every_way(pair, shared, rows):
    insert, oids = "INSERT INTO t VALUES ($1, $2, $3)", [23, shared.oid, shared.array_oid]
    for messages in executions(insert, rows):
        pair.succeed(*messages)
    binary_rows = rows_in(converse(pair.postgres, *select(SELECT, BINARY)))
    copies = {}
    for form in COPY_FORMATS:
        converse(pair.postgres, query(f"COPY t TO STDOUT (FORMAT {form})"))
        copies[form] = b"".join(pair.postgres.bodies("d"))

    for messages in [
        *executions(insert, rows, oids),
        *executions(insert, binary_rows, given=BINARY),
        *executions(insert, binary_rows, oids, given=BINARY),
        *(copy_in(f"COPY t FROM STDIN (FORMAT {form})", data) for form, data in copies.items()),
    ]:
        pair.succeed(*messages)
    tuples = (b"(" + b",".join(map(literal, row)) + b")" for row in rows)
    pair.succeed(query(b"INSERT INTO t VALUES " + b",".join(tuples)))
    return 8 * len(rows)


def read_every_way(pair, count):
    for wanted in (TEXT, BINARY):
        assert len(rows_in(pair.succeed(*select(SELECT, wanted)))) == count
    for form in COPY_FORMATS:
        pair.succeed(query(f"COPY ({SELECT}) TO STDOUT (FORMAT {form})"))


def store_and_read(pair, shared, values):
    for client, sql in (pair.weir, shared.sql), (pair.postgres, shared.in_postgres or shared.sql):
        create = f"CREATE TABLE t (id INTEGER, v {sql}, a {sql}[])"
        assert client.ask(query(create)) == "C(CREATE TABLE) ZI"
    count = fill_every_way(pair, shared, make_rows(values))
    read_every_way(pair, count)
    assert pair.weir.ask(query("FLUSH")) == "C(FLUSH) ZI"
    read_every_way(pair, count)


@pytest.mark.parametrize("shared", [t for t in TYPES if t.storable], ids=lambda t: t.sql)
def test_stored_values_are_the_same_hot_and_published(pair, shared):
    store_and_read(pair, shared, draw_values(shared))


def echo(pair, shared, values):
    rows, oids = make_rows(values), [23, shared.oid, shared.array_oid]
    sql = "SELECT $1, $2, $3"
    if shared.sql.startswith("NUMERIC"):  # an array of DuckDB's has one scale
        sql = f"SELECT $1, $2::{shared.sql}, $3::{shared.sql}[]"
    pair.succeed(parse(sql, oids=oids), describe("S"), SYNC)
    binary_rows = []
    for wanted in (TEXT, BINARY):
        for messages in executions(sql, rows, oids, TEXT, wanted):
            heard = pair.succeed(*messages)
            binary_rows += rows_in(heard) if wanted == BINARY else []
    assert len(binary_rows) == len(rows)
    for wanted in (TEXT, BINARY):
        for messages in executions(sql, binary_rows, oids, BINARY, wanted):
            pair.succeed(*messages)


def test_parameters_come_back_the_same(pair):
    for shared in TYPES:
        if not shared.in_postgres:
            echo(pair, shared, [*shared.unstorable, *draw_values(shared)])


def test_a_numeric_parameter_keeps_its_own_scale(pair):
    values = [b"0", b"0.00", b"1.50", b"-1e3", b"1e-20", b"100000000.0001", b"9" * 38, b"-.5"]
    for wanted in (TEXT, BINARY):
        for messages in executions("SELECT $1", [[v] for v in values], [1700], TEXT, wanted):
            assert len(rows_in(pair.succeed(*messages))) == len(values)


@pytest.mark.parametrize("declared", [[], [1700, 1700, 1231]], ids=["open", "declared"])
def test_a_cast_to_a_bare_numeric_rounds_no_parameter(pair, declared):
    sql = "SELECT $1::numeric, $1::NUMERIC * CAST($2 AS decimal), unnest($3::numeric[])"
    ours, theirs = pair.answers(parse(sql, "s", declared), describe("S", "s"), SYNC)
    assert ours[1] == theirs[1] == ("t", [1700, 1700, 1231])
    assert [column[0] for column in ours[2][1]] == [1700] * 3
    for row in [b"1.23456789", b"150.0", b"{0.00001}"], [b"1" * 25, b"-3", b"{1,NULL}"]:
        for wanted in (TEXT, BINARY):
            pair.succeed(bind(*row, statement="s", results=[wanted]), execute(), SYNC)
    pair.succeed(query("CREATE TABLE t (v NUMERIC(12,8))"))
    insert = parse("INSERT INTO t VALUES ($1::numeric)", oids=declared[:1])
    pair.succeed(insert, bind(b"1.23456789"), execute(), SYNC, query("SELECT * FROM t"))


def test_literals_with_a_type_have_the_same_values(pair):
    """As drivers write them that put values into the text. DuckDB reads these, once respelled."""
    spelled = """
        '0044-03-15 BC'::date, DATE '0001-02-29 bc', CAST('0044-03-15 12:00:00.5 BC' AS timestamp)
        '0044-03-15 12:00+02 BC'::timestamptz, TIMESTAMP WITH TIME ZONE '0044-03-15 01:00:00+00 BC'
        '2026-01-01T00:00Z'::timestamptz, TIMESTAMPTZ '2026-01-01 00:00+05:30', '1:02-03'::timetz
        '2026-01-01 01:02'::timestamp, '01:02'::time, 'infinity'::date, 'on'::bool, 'OFF'::boolean
        'P1Y2M3DT4H5M6.5S'::interval, INTERVAL '-1 days +02:00:00', INTERVAL '1 year 2 mons'
        '2026-01-01 01:02:03.456'::timestamptz(3), '01:02:03.4'::time(3), '01:02+01'::timetz(0)
        '2026-01-01 01:02:03'::timestamp(6) with time zone, '01:02'::time(6) without time zone
        '1.23456'::numeric, -0.0000001::decimal, CAST(12345678901234567890.5 AS numeric)
        '1e20'::numeric, 1.2345::numeric(3,2), '\\x00ff'::bytea, '{"a b",NULL}'::text[]
    """
    queries = ([query(f"SELECT {line}")] for line in lines(spelled))
    compare(pair, queries, lambda heard: rows_in(heard)[0])
    create = "CREATE TABLE t (a timestamptz(3), b time(3), c timestamp(6) with time zone)"
    pair.succeed(query(create), query("INSERT INTO t VALUES ('2026-01-01', '1:02', 'epoch')"))
    compare(pair, [[query("SELECT * FROM t")]], rows_in)
    assert pair.weir.ask(query("SELECT '1e-39'::numeric")) == "E22003 ZI"


def test_times_are_read_and_shown_in_the_zone_of_the_session(pair):
    r = random.Random(SEED)
    values = [*TIMESTAMPTZ.edges, *(on_calendar(294246, clock)(r) for _ in range(DRAWS))]
    known = zoneinfo.available_timezones()
    for zone in ZONES:
        pair.succeed(query(f"SET TIME ZONE '{zone}'"))
        readings = readings_around_changes(zoneinfo.ZoneInfo(zone)) if zone in known else []
        row = [array_of([*values, *readings]).encode()]
        for wanted in (TEXT, BINARY):
            pair.succeed(*next(executions("SELECT unnest($1)", [row], [1185], TEXT, wanted)))
    pair.succeed(query(f"SET TIME ZONE '{ZONES[0]}'"))
    store_and_read(pair, TIMESTAMPTZ, values)


@pytest.mark.parametrize("kind", ["TABLE", "TEMP TABLE"])
def test_every_write_converts_times_in_the_zone_of_the_session(pair, kind):
    pair.succeed(query("SET TIME ZONE 'America/New_York'"))
    pair.succeed(query(f"CREATE {kind} t (id INT, z TIMESTAMPTZ, l TIMESTAMP, a TIMESTAMPTZ[])"))
    local, instant = "TIMESTAMP '2026-07-01 12:00'", "TIMESTAMPTZ '2026-01-01 02:00:00+00'"
    for sql in [
        f"INSERT INTO t VALUES (1, {local}, {instant}, ARRAY[{local}])",
        f"INSERT INTO t SELECT 2, {local}, {instant}, ARRAY[DATE '2026-07-01']",
        "INSERT INTO t (id, z) SELECT 3, '2026-07-01 12:00:00'",
        "UPDATE t SET z = l, l = z WHERE id = 1",
        "UPDATE t SET z = '2026-03-08 02:30:00' WHERE z = '2026-07-01 12:00:00' AND id = 2",
        f"""MERGE INTO t USING (VALUES (3), (4)) AS w (k) ON id = k
            WHEN MATCHED THEN UPDATE SET l = {instant}
            WHEN NOT MATCHED THEN INSERT (id, z) VALUES (k, {local})""",
    ]:
        assert not [each for heard in pair.answers(query(sql)) for each in heard if each[0] == "E"]
        pair.succeed(query("SELECT * FROM t ORDER BY id"))
    for oid, value in (1114, b"2026-07-01 12:00"), (1082, b"2026-07-01"), (0, b"2026-07-01"):
        for sql in "INSERT INTO t (id, z) VALUES (5, $1)", "UPDATE t SET z = $1 WHERE id = 1":
            pair.succeed(*next(executions(sql, [[value]], [oid])))
            pair.succeed(query("SELECT * FROM t ORDER BY id, z"))


def test_the_types_of_the_catalog_are_the_same(pair):
    """Their names differ, since a query's casts are respelled and these are not."""
    for ours, theirs, value in [
        ("__weir_oid", "oid", "4294967295"),
        ("__weir_oid[]", "oid[]", "ARRAY[1, NULL]"),
        ("__weir_xid", "xid", "'7'"),
        ("__weir_regclass", "regclass", "4000000000"),
        ("__weir_name", "name", "'a b'"),
        ("__weir_name[]", "name[]", "ARRAY['a b', '']"),
        ("__weir_char", '"char"', "'r'"),
        ("__weir_char", '"char"', "''"),
        ("__weir_char[]", '"char"[]', "ARRAY['i', 'o']"),
        ("__weir_varchar", "varchar", "'a'"),
    ]:
        for wanted in (TEXT, BINARY):
            heard = converse(pair.weir, *select(f"SELECT {value}::{ours}", wanted))
            assert heard == converse(pair.postgres, *select(f"SELECT {value}::{theirs}", wanted))
    for oid, value in [(22, b"1 -2 3"), (30, b"23 4294967295"), (26, b"7"), (1028, b"{1,2}")]:
        for wanted in (TEXT, BINARY):
            run = bind(value, results=[wanted]), describe("P"), execute(), SYNC
            [[echoed]] = rows_in(pair.succeed(parse("SELECT $1", oids=[oid]), *run))
        pair.succeed(bind(echoed, formats=[BINARY]), execute(), SYNC)


def test_an_array_of_several_dimensions_fills_a_list_of_lists(pair):
    """It comes back as JSON, because a list's lists may differ in length."""
    pair.succeed(query("CREATE TABLE t (id INTEGER, v INTEGER[][], a TEXT[][][])"))
    row = [b"1", b"{{1,2},{NULL,4}}", b'{{{a,"b,"}},{{NULL,"NULL"}}}']
    insert, oids = "INSERT INTO t VALUES ($1, $2, $3)", [23, 1007, 1009]
    [messages] = executions(insert, [row, [b"2", b"{}", b"{}"]], oids)
    pair.succeed(*messages)
    binary_rows = rows_in(converse(pair.postgres, *select(SELECT, BINARY)))
    [messages] = executions(insert, binary_rows, oids, BINARY)
    pair.succeed(*messages)
    ours = rows_in(converse(pair.weir, query(SELECT)))
    as_json = query("SELECT id, to_json(v), to_json(a) FROM t ORDER BY id")
    assert ours == rows_in(converse(pair.postgres, as_json))
    assert json.loads(ours[0][1]) == [[1, 2], [None, 4]]
