"""Weir and a real PostgreSQL say the same of a statement: its parameters, and where it is wrong."""

import struct

import pytest

from pair import compare, lines, open_pair_with_table
from raw_postgres import SYNC, bind, describe, execute, parse, query, report_fields


@pytest.fixture
def pair(server, catalog, postgres):
    with open_pair_with_table(server, catalog, postgres) as opened:
        yield opened


def test_errors_point_at_the_same_character(pair):
    def position(client):
        return report_fields(client.bodies("E")[0]).get("P")

    for sql in [
        "SELEC 1",
        "SELECT 1 +",
        "SELECT 'é', id\n  FROM t WHERE WHERE id = 1",
        "SELECT " + "id, " * 60 + "id FROM t FROM t",
        "SELECT s ~ 'a', '\\x00'::bytea, missing FROM t",
        "SELECT * FROM missing",
        "INSERT INTO t VALUE (1)",
    ]:
        for messages in [query(sql)], [query(f"/* é */ {sql}")], [parse(f"  {sql}"), SYNC]:
            pair.answers(*messages)
            assert position(pair.weir) == position(pair.postgres) is not None, messages
    pair.answers(query("SELECT 'é'; SELECT missing FROM t"))
    assert position(pair.weir) == position(pair.postgres) == "20"


INFERRED = """
    SELECT $1
    SELECT $1, $2::integer, $3::date, $4::uuid[], CAST($5 AS bytea), $6::oid[]
    SELECT $1, id FROM t WHERE id = $2 AND s <> $3 AND $4 < ts AND u = $5 AND d >= $6 AND $7
    SELECT id FROM t LIMIT $1 OFFSET $2
    SELECT id FROM t WHERE n IN ($1, $2) AND day BETWEEN $3 AND $4 AND s LIKE $5
    SELECT id FROM t WHERE id = ANY($1) AND u <> ALL($2) AND s = ANY($3) AND $4 = ANY(a)
    SELECT id FROM t WHERE id = ANY($1) OR ts = ANY($2) OR d = ANY($3) LIMIT $4
    SELECT id FROM t WHERE id = $1 OR $1 IS NULL
    SELECT id FROM t WHERE (n = $1 OR $1 IS NULL) AND (ts > $2 OR $2 IS NULL) AND id = $3
    SELECT id FROM t WHERE $1 IN (SELECT n FROM t) AND n IS DISTINCT FROM $2
    SELECT id + $1, $2 * f, t.n - $3, f * n + $4, n + $5 * f, 1 + $6, (id + 1) % $7 FROM t
    SELECT id FROM t WHERE ts > now() + $1 AND ts < now() - $2 * INTERVAL '1 day' AND n = $3
    SELECT lower($1), s || $2, abs($3), length($4), sqrt($5), replace(s, $6, $7) FROM t
    SELECT coalesce($1, n), nullif(f, $2), greatest(ts, $3), CASE WHEN $4 THEN $5 ELSE id END FROM t
    SELECT id FROM t JOIN (SELECT n + $1 AS k FROM t) w ON k = $2 GROUP BY id HAVING count(*) > $3
    SELECT oid FROM pg_catalog.pg_class WHERE relname = $1 AND relkind = $2 AND oid = ANY($3)
    INSERT INTO t VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
    INSERT INTO t (ts, id) VALUES ($2, $1), ($4, $3)
    INSERT INTO t (id, ts, n) SELECT $1, $2, n FROM t WHERE u = $3
    INSERT INTO t (id) SELECT * FROM unnest($1::bigint[])
    UPDATE t SET n = $1, ts = $2, f = f + $3, a = $4 WHERE id = $5
    DELETE FROM t WHERE id = ANY($1) OR day < $2
"""


def test_parameters_are_inferred_alike(pair):
    def described(heard):
        return [each for each in heard if each[0] in "tE"]

    requests = [(parse(sql), describe("S"), SYNC) for sql in lines(INFERRED)]
    compare(pair, requests, described)


DESCRIBED = """
    SELECT $1::numeric * 2, d + $2, round($3::numeric, 2), -$4::numeric FROM t
    SELECT a || $1::int[], array_append($2::text[], 'x'), ($3::date[])[1], unnest($4::uuid[]) FROM t
    SELECT $1::int + 1, $2::text || 'x', $3::timestamptz + INTERVAL '1 day', abs($4::float8)
    SELECT date_trunc('day', $1::timestamptz), coalesce($2, id), $3 = n, lower($4) FROM t
    SELECT * FROM unnest($1::bigint[]) AS u (id)
    SELECT * FROM generate_series($1::bigint, $2::bigint)
    SELECT * FROM (VALUES ($1::int, $2::bytea)) AS v (a, b)
    SELECT min(ts), count(*), array_agg(u), $1::json FROM t WHERE id > $2
"""


def test_columns_that_depend_on_parameters_have_the_same_types(pair):
    def types(heard):
        [columns] = [each[1] for each in heard if each[0] in "TE"]
        return [column[0] for column in columns]

    compare(pair, [(parse(sql), describe("S"), SYNC) for sql in lines(DESCRIBED)], types)


def test_declared_parameters_need_not_be_used(pair):
    for sql, oids, values in [
        ("SELECT s FROM t WHERE id = $3", [25, 16, 0], [b"x", b"t", b"2"]),
        (
            "SELECT $10, id FROM t WHERE id < $2 ORDER BY id",
            [23] * 11,
            [b"%d" % n for n in range(1, 12)],
        ),
        ("SELECT 1", [23], [None]),
        (
            "INSERT INTO t (id, s) VALUES ($4, $2) RETURNING id, s",
            [23, 0, 23],
            [b"1", b"x", None, b"9"],
        ),
        ("UPDATE t SET s = $3 WHERE id = $2 RETURNING id, s", [16], [b"t", b"9", b"y"]),
    ]:
        pair.succeed(parse(sql, oids=oids), describe("S"), bind(*values), execute(), SYNC)


TRACED = """
    SELECT * FROM t
    SELECT DISTINCT s AS label, id + 1, t.n, "f" x, s IS DISTINCT FROM 'a', day FROM public.t
    SELECT count(*), s FROM t WHERE id > 0 GROUP BY s ORDER BY 1 LIMIT 5
    SELECT o.*, t.id, note FROM t LEFT JOIN other AS o ON left(t.s, 1) = o.note
    SELECT t.id, other.id, * FROM other t, t other
    SELECT ts AT TIME ZONE 'UTC', id::text AS id, -n AS n, b ISNULL, ts FROM t
    SELECT id FROM t UNION ALL SELECT id FROM other
    SELECT id FROM t FULL JOIN other USING (id)
    WITH t AS (SELECT 1 AS id) SELECT id FROM t
"""


def origins(client, *messages):
    """The table's name and the column's for each column, from the server's own catalog."""
    client.ask(*messages)
    [body] = client.bodies("T")
    numbers, at = [], 2
    while at < len(body):
        at = body.index(0, at) + 19
        numbers.append(body[at - 18 : at - 12])
    names = """SELECT attrelid, attnum, relname, attname FROM pg_attribute
        JOIN pg_class c ON c.oid = attrelid WHERE relname IN ('t', 'other') AND attnum > 0"""
    client.ask(query(names))
    known = {struct.pack("!IH", int(row[0]), int(row[1])): row[2:] for row in client.rows()}
    return [known[each] if any(each) else None for each in numbers]


def test_columns_come_from_the_same_tables(pair):
    pair.succeed(query("CREATE TABLE other (gone INT, note TEXT, id BIGINT)"))
    pair.succeed(query("ALTER TABLE other DROP COLUMN gone"))
    for number, sql in enumerate(lines(TRACED)):
        messages = [query(sql)] if number % 2 else [parse(sql), describe("S"), SYNC]
        assert origins(pair.weir, *messages) == origins(pair.postgres, *messages), sql
