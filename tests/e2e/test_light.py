"""Small statements skip the engine and the workers, and no client can tell."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import wait_until
from raw_http import metric
from raw_postgres import SYNC, RawClient, bind, describe, execute, parse, query, run

pytest_plugins = ["postgres_fixtures"]

LITERALS = r"""
    1 | 0 | -1 | - 7 | -0 | 007 | 2147483647 | 2147483648 | -2147483647 | -2147483648
    | 999999999999999999 | -9223372036854775808 | 9223372036854775808 | 1_000 | 1e3 | --1
    1 | 1.50 | 0.5 | -0.5 | 0.0 | -0.0 | .5 | 10. | 01.5 | 0.0000000000000000000000000000000000001
    | 9999999999999999999.9999999999999999999 | 9999999999999999999.99999999999999999999
    | '' | 'it''s' | 'a\b' | 'é "q"' | $$d'r$$ | $t$x$t$ | E'a\n' | '{1,2}' | 'a'
    'b' | true | FALSE | null | -true | -'1' | -NULL | 1 AS one | 1 AS Select | 1 "a""b" | 1 two
    | 1 ISNULL | 1 AS "" | 1 AS é | 1 AS 'text' | 1 AS | 1 /* c */ AS c | 1, 1, 'x' AS "1" | 1, | $1
"""

PARAMETERS = [
    (16, b"t"),
    (21, b"-32768"),
    (23, b"7"),
    (20, b"9223372036854775807"),
    (700, b"1.1"),
    (701, b"NaN"),
    (701, b"-0"),
    (1082, b"-infinity"),
    (1114, b"2024-02-29 01:02:03.456"),
    (2950, b"a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"),
    (25, "é".encode()),
    (1043, b"v"),
    (17, rb"\x00ff"),
    (1700, b"1.50"),
    (26, b"5"),
    (0, b"open"),
]


SCRIPT = """
    CREATE TABLE t (id INTEGER NOT NULL, ts TIMESTAMPTZ, s VARCHAR)
    SET TimeZone = 'America/St_Johns'; SHOW TimeZone
    INSERT INTO t VALUES (1, '2024-07-01 12:00', 'in the zone')
    BEGIN; SET LOCAL TimeZone = 'Asia/Tokyo'; INSERT INTO t VALUES (2, '2024-07-01 12:00'); COMMIT
    SHOW TimeZone; SHOW no_such_setting
    SET TimeZone = 'Nowhere/Land'
    INSERT INTO t VALUES (3); INSERT INTO t VALUES (NULL)
    INSERT INTO t VALUES (4, 'never')
    INSERT INTO t (nothing) VALUES (5)
    INSERT INTO nowhere VALUES (6)
    BEGIN; INSERT INTO t VALUES (7); SAVEPOINT a; INSERT INTO t VALUES (8), ('x')
    SELECT 1
    ROLLBACK TO a; INSERT INTO t VALUES (9); COMMIT AND CHAIN
    INSERT INTO t VALUES (10); ROLLBACK
    BEGIN READ ONLY; SELECT 1; INSERT INTO t VALUES (11)
    COMMIT
    BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1; SET TRANSACTION ISOLATION LEVEL READ COMMITTED
    ROLLBACK
    BEGIN ISOLATION LEVEL REPEATABLE READ; INSERT INTO t VALUES (12); FROM t ORDER BY id; COMMIT
    BEGIN; DECLARE c CURSOR WITH HOLD FOR FROM range(9); INSERT INTO t VALUES (13); COMMIT
    SELECT 1; FETCH 2 FROM c; CLOSE c
    SET search_path = nowhere, public; INSERT INTO t VALUES (14)
    SET statement_timeout = '1min'; SELECT 1; RESET ALL; COMMIT
    CREATE TEMP TABLE t (id INTEGER); INSERT INTO t VALUES (15); FROM t; DROP TABLE temp.t
    FROM t ORDER BY id
"""


def statements(server):
    return metric(server, "weir_pgwire_statements_total")


def answer(raw, *messages):
    summary = raw.ask(*messages)
    return summary, raw.bodies("t"), raw.bodies("T"), raw.rows()


def test_literals_get_the_names_types_and_values_that_the_engine_gives(raw):
    wide = [", ".join(map(str, range(count))) for count in (64, 65)]
    for items in LITERALS.split("|") + wide:
        own = answer(raw, query(f"SELECT {items}"))
        assert own == answer(raw, query(f"SELECT {items} WHERE true")), items


def test_parameters_get_the_names_types_and_values_that_the_engine_gives(raw):
    def both(items, oids, values):
        # Until it has been described, DuckDB takes a NULL of text for an INTEGER.
        for described in [describe("S")] + ([] if None in values else [b""]):
            own, engines = (
                answer(
                    raw,
                    parse(f"SELECT {items}{where}", oids=oids),
                    described,
                    bind(*values),
                    describe("P"),
                    execute(),
                    SYNC,
                )
                for where in ("", " WHERE true")
            )
            assert own == engines, (items, oids, values)

    for oid, value in PARAMETERS:
        both("$1, 2, $1 AS again", [oid], [value])
        both("$1 AS named", [oid], [value])
        both("$1 AS nothing", [oid], [None])
    both("$2, $1", [23, 25], [b"1", b"two"])
    both("$2", [23, 23], [b"1", b"2"])
    both("1", [23], [b"1"])


@pytest.mark.parametrize("extended", [False, True])
def test_a_session_hears_the_same_from_a_loop_as_from_a_worker(server, catalog, extended):
    def converse(padding):
        heard = []
        with RawClient(server) as raw:
            raw.sign_in(catalog)
            for line in SCRIPT.strip().splitlines():
                if extended:
                    raw.ask(*(run(sql + padding) for sql in line.split(";")), SYNC)
                else:
                    raw.ask(query(line + padding))
                heard.append((line, raw.messages))
            rows = raw.rows()
            raw.ask(query("DROP TABLE t"))
        return heard, rows

    heard, rows = converse("")
    assert (heard, rows) == converse(" " * 9000)  # too long for a loop
    assert [int(row[0]) for row in rows] == [1, 2, 7, 9, 12, 13, 14]
    assert [row[1] for row in rows[:2]] == [b"2024-07-01 14:30:00+00", b"2024-07-01 03:00:00+00"]


def test_constants_start_no_engine(make_server):
    server = make_server()
    with server.connect() as connection:
        answer = connection.execute("SELECT 1, 'a' AS b, -2.50, true, NULL, %s", [7]).fetchone()
        assert answer == (1, "a", -2.5, True, None, 7)
        assert not list(server.data_dir.glob("users/*"))  # a user's folder comes with the engine
        connection.execute("SELECT 1 + 1")
        assert list(server.data_dir.glob("users/*"))


def test_small_statements_go_on_while_every_query_worker_is_busy(make_server):
    server = make_server("--query-workers", 1)
    server.sql("CREATE TABLE t (id BIGINT, s VARCHAR)")
    with RawClient(server) as busy, RawClient(server) as raw:
        busy.sign_in().send(
            query("SELECT 1 + 1"), query("SELECT max(hash(range)) FROM range(1000000000000)")
        )
        busy.until()
        raw.sign_in()
        wait_until(lambda: statements(server) == 3, "the endless query")
        assert raw.ask(query("")) == "I ZI"
        assert raw.ask(query("SELECT 1")) == "T D C(SELECT 1) ZI"
        assert raw.ask(run("SELECT 1"), SYNC) == "1 2 D C(SELECT 1) ZI"
        assert raw.ask(query("SET application_name = 'a'")) == "C(SET) S ZI"
        assert raw.ask(query("SHOW application_name")) == "T D C(SHOW) ZI"
        assert raw.ask(query("INSERT INTO t VALUES (1, 'a'), (2, NULL)")) == "C(INSERT 0 2) ZI"
        assert raw.ask(query("BEGIN; INSERT INTO t VALUES (3)")) == "C(BEGIN) C(INSERT 0 1) ZT"
        assert raw.ask(query("INSERT INTO t VALUES ('x')")) == "E22P02 ZE"
        assert raw.ask(query("ROLLBACK")) == "C(ROLLBACK) ZI"
        insert = parse("INSERT INTO t VALUES ($1::BIGINT, $2)") + bind(b"4", b"d") + execute()
        assert raw.ask(run("BEGIN"), insert, run("COMMIT"), SYNC).endswith("C(COMMIT) ZI")
        busy.cancel()
        assert busy.until().endswith("E57014 ZI")
    assert server.sql("FROM t ORDER BY id") == [(1, "a"), (2, None), (4, "d")]
    assert statements(server) == 16


def test_what_a_loop_leaves_to_a_worker_runs_once_and_in_order(raw):
    raw.ask(query("CREATE TABLE handed (id BIGINT, s VARCHAR DEFAULT upper('d'))"))
    many = ", ".join(f"({n}, 'many')" for n in range(100, 1100))
    steps = [
        "INSERT INTO handed VALUES (1, 'literal')",
        "INSERT INTO handed VALUES (1 + 1, 'expression')",
        "INSERT INTO handed (id) VALUES (3)",
        "INSERT INTO handed VALUES (4, DEFAULT)",
        f"INSERT INTO handed VALUES {many}",
    ]
    for sql in steps:
        assert raw.ask(query(f"SELECT 1; {sql}; SELECT 2")).count("INSERT") == 1
        assert raw.ask(run("SELECT 1"), run(sql), SYNC).count("INSERT") == 1
    named = parse("INSERT INTO handed VALUES (5 * $1, 'bound')", "s")
    bound = bind(b"1", portal="p", statement="s") + describe("P", "p") + execute("p")
    assert raw.ask(named, bound, SYNC) == "1 2 n C(INSERT 0 1) ZI"
    for cast, oid, value in [("BIGINT", 701, b"6.6"), ("BIGINT + 1", 21, b"7"), ("INT8", 21, b"9")]:
        statement = parse(f"INSERT INTO handed VALUES ($1::{cast}, 'cast')", oids=[oid])
        assert raw.ask(statement, bind(value), execute(), SYNC) == "1 2 C(INSERT 0 1) ZI"
    # A pipeline too long for one turn of the loop, and a transaction that outgrows it.
    pipeline = run("INSERT INTO handed VALUES (6, '" + "x" * 500 + "')") * 300
    assert raw.ask(pipeline, run("SELECT error('undo')"), SYNC).count("INSERT") == 300
    assert raw.ask(pipeline, SYNC).count("INSERT") == 300
    raw.ask(query("SELECT least(id, 100), min(s[:10]), count(*) FROM handed GROUP BY 1 ORDER BY 1"))
    assert [b" ".join(row).decode() for row in raw.rows()] == [
        "1 literal 2",
        "2 expression 2",
        "3 D 2",
        "4 D 2",
        "5 bound 1",
        "6 xxxxxxxxxx 300",
        "7 cast 1",
        "8 cast 1",
        "9 cast 1",
        "100 many 2000",
    ]
    raw.ask(query("DROP TABLE handed"))


def test_inserts_that_are_large_or_need_the_engine_leave_the_loop(make_server):
    server = make_server("--query-workers", 1)
    server.sql("CREATE DATABASE plain")
    server.sql("CREATE TABLE plain.t (id BIGINT)")
    server.sql("CREATE TABLE wide (s VARCHAR)")
    with ExitStack() as stack:
        busy, plain, temporary, large = (
            stack.enter_context(RawClient(server)).sign_in() for _ in range(4)
        )
        temporary.ask(query("CREATE TEMP TABLE t (id BIGINT)"))
        before = statements(server)
        busy.send(query("SELECT max(hash(range)) FROM range(1000000000000)"))
        wait_until(lambda: statements(server) == before + 1, "the endless query")
        plain.send(query("SELECT 1; INSERT INTO plain.t VALUES (1)"))
        temporary.send(query("SELECT 1; INSERT INTO t VALUES (2)"))
        repeated = parse("INSERT INTO wide VALUES " + ", ".join(["($1)"] * 100))
        large.send(run("SELECT 1"), repeated, bind(b"x" * 4000), execute(), SYNC)
        wait_until(lambda: statements(server) >= before + 4, "the constants")
        assert statements(server) == before + 4
        busy.cancel()
        assert large.until().endswith("C(INSERT 0 100) ZI")
        for client in (plain, temporary):
            assert client.until() == "T D C(SELECT 1) C(INSERT 0 1) ZI"
        temporary.ask(query("FROM plain.t UNION ALL FROM t ORDER BY id"))
        assert temporary.rows() == [[b"1"], [b"2"]]


@pytest.mark.concurrent
def test_inserts_from_many_clients_are_each_visible_once_acknowledged(server, catalog):
    server.sql("CREATE TABLE t (client INTEGER, n INTEGER)", catalog)

    def write(client):
        with server.connect(catalog) as connection:
            for n in range(60):
                connection.execute("INSERT INTO t VALUES (%s, %s)", [client, n])
            mine = "SELECT list(n) FROM t WHERE client = %s"
            return sorted(connection.execute(mine, [client]).fetchone()[0])

    with ThreadPoolExecutor(8) as clients:
        assert list(clients.map(write, range(8))) == [list(range(60))] * 8
