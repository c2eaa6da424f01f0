"""The PostgreSQL protocol, through real drivers and through exact messages."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal
from functools import partial

import psycopg
import pytest
from psycopg import errors
from psycopg.types.json import Json, Jsonb

from harness import wait_until
from postgres_values import ASYNCPG_NAMES, ROWS, SELECT, TYPES, for_asyncpg, rows_with_json
from raw_http import metric
from raw_postgres import (
    FLUSH,
    SYNC,
    RawClient,
    bind,
    describe,
    execute,
    message,
    packet,
    parse,
    query,
    run,
    startup,
)

pytest_plugins = ["postgres_fixtures"]

ENDLESS = "SELECT max(hash(range)) FROM range(1000000000000)"


def ids(db):
    return [row[0] for row in db.execute("SELECT id FROM t ORDER BY id")]


def start_endless_query(server, client):
    before = metric(server, "weir_pgwire_statements_total")
    client.send(query(ENDLESS))
    wait_until(lambda: metric(server, "weir_pgwire_statements_total") > before, "the query")


# Signing in


def test_a_wrong_password_and_an_unknown_user_fail_alike(server):
    for user in (server.user, "nobody"):
        with pytest.raises(psycopg.OperationalError, match=f'failed for user "{user}"'):
            server.connect(user=user, password="wrong")


def test_an_unknown_database_is_refused_after_the_password(server):
    with RawClient(server) as client:
        client.send(startup(user=server.user, database="nowhere")).until("R")
        assert client.authenticate() == "R R E3D000 ."


def test_encryption_and_newer_versions_are_declined(server):
    with RawClient(server) as client:
        for request in (80877104, 80877103):
            assert client.send(packet(request)).stream.read(1) == b"N"
        client.send(startup(3 << 16 | 2, user=server.user, **{"_pq_.new": "on"}))
        assert client.until("R") == "v R"
        assert client.bodies("v") == [struct.pack("!II", 3 << 16, 1) + b"_pq_.new\0"]
        assert client.authenticate().endswith("K ZI")


@pytest.mark.parametrize(
    ("sent", "heard"),
    [
        (b"GET / HTTP/1.1\r\n\r\n", "E08P01 ."),
        (struct.pack("!I", 10001), "E08P01 ."),
        (packet(3 << 16, b"user\0admin"), "E08P01 ."),
        (startup(2 << 16, user="admin"), "E0A000 ."),
        (startup(database="weir"), "E28000 ."),
        (startup(user="admin", replication="database"), "E0A000 ."),
        (startup(user="admin") + query("SELECT 1"), "R E08P01 ."),
        (startup(user="admin") + b"p" + struct.pack("!I", 1 << 20), "R E08P01 ."),
    ],
    ids=range(8),
)
def test_a_bad_start_ends_the_connection(server, sent, heard):
    with RawClient(server) as client:
        assert client.ask(sent) == heard


def test_parameters_are_reported_as_they_change(server):
    with server.connect(options=r"-c application_name=two\ words") as db:
        assert db.info.parameter_status("application_name") == "two words"
        assert db.info.parameter_status("standard_conforming_strings") == "on"
        db.execute("SET application_name = 'other'")
        assert db.info.parameter_status("application_name") == "other"
    with pytest.raises(psycopg.OperationalError, match="no_such"):
        server.connect(options="--no-such=1")


# Simple queries


def test_psql_runs_a_script(server, db):
    script = "INSERT INTO t VALUES (1), (2); SELECT sum(id), 'é' FROM t"
    assert server.psql("-c", script).stdout == "INSERT 0 2\n3|é\n"


def test_a_script_commits_or_fails_as_one(raw, db):
    failing = "INSERT INTO t VALUES (1); SELECT * FROM absent; INSERT INTO t VALUES (2)"
    assert raw.ask(query(failing)) == "C(INSERT 0 1) E42P01 ZI"
    assert raw.ask(query("INSERT INTO t VALUES (3);; FROM t;")) == (
        "C(INSERT 0 1) T D C(SELECT 1) ZI"
    )
    assert ids(db) == [3]


def test_ready_for_query_shows_the_transaction(raw, db):
    assert raw.ask(query("BEGIN; INSERT INTO t VALUES (1)")) == "C(BEGIN) C(INSERT 0 1) ZT"
    assert raw.ask(query("SELEC")) == "E42601 ZE"
    assert raw.ask(run("SELECT 1"), SYNC) == "E25P02 ZE"
    assert raw.ask(query("COMMIT")) == "C(ROLLBACK) ZI"
    assert ids(db) == []


def test_queries_without_a_statement_are_empty(raw):
    for sql in ("", ";", "-- ping", "/* a */ ; "):
        assert raw.ask(query(sql)) == "I ZI"
        assert raw.ask(parse(sql), bind(), describe("P"), execute(), SYNC) == "1 2 n I ZI"
        assert raw.ask(describe("S"), SYNC) == "t n ZI"


def test_errors_carry_their_sqlstate(raw, db):
    for sql, sqlstate in [
        ("SELECT nothing FROM t", "42703"),
        ("SELECT nothing(1)", "42883"),
        ("CREATE TABLE t (id INT)", "42P07"),
        ("INSERT INTO t VALUES ('x')", "22P02"),
        ("INSERT INTO t VALUES (1e30)", "22003"),
        ("INSERT INTO t VALUES (NULL)", "23502"),
        ("DEALLOCATE nothing", "26000"),
        (b"SELECT '\xff'", "22021"),
    ]:
        assert raw.ask(query(sql)) == f"E{sqlstate} ZI", sql


def test_a_notice_reaches_the_client(home):
    notices = []
    home.add_notice_handler(lambda notice: notices.append(notice.message_primary))
    home.execute("CREATE TABLE wide (n HUGEINT); DROP TABLE wide")
    [(moment,)] = home.execute("SELECT '2026-01-01 00:00:00.000001999'::TIMESTAMP_NS AS ns")
    assert moment.microsecond == 1
    assert "DECIMAL" in notices[0]
    assert '"ns" is cut to microseconds' in notices[1]


# Extended queries


def test_a_statement_is_described_and_each_column_has_its_format(raw, db):
    raw.ask(query("INSERT INTO t VALUES (7, 'seven')"))
    sql = "SELECT id, id, 1.5::DECIMAL(9,2) AS d FROM t WHERE id = $1 AND s = $2"
    assert raw.ask(parse(sql, "q", oids=[23]), describe("S", "q"), SYNC) == "1 t T ZI"
    assert raw.bodies("t") == [struct.pack("!HII", 2, 23, 25)]
    assert raw.bodies("T")[0].endswith(struct.pack("!IhiH", 1700, -1, (9 << 16 | 2) + 4, 0))
    bound = bind(b"\0\0\0\7", b"seven", statement="q", formats=[1, 0], results=[0, 1, 0])
    assert raw.ask(bound, describe("P"), execute(), SYNC) == "2 T D C(SELECT 1) ZI"
    assert raw.rows() == [[b"7", struct.pack("!q", 7), b"1.50"]]
    assert raw.ask(message("C", b"Sq\0"), bound, SYNC) == "3 E26000 ZI"


def test_describing_a_portal_does_not_run_it(raw, db):
    assert raw.ask(parse("INSERT INTO t VALUES (1)"), bind(), describe("P"), SYNC) == "1 2 n ZI"
    assert ids(db) == []


def test_portals_take_turns_and_outlive_sync_in_a_transaction(raw):
    raw.ask(query("BEGIN"))
    raw.ask(parse("FROM range(5000)"), bind(portal="a"), bind(portal="b"), SYNC)
    seen = {"a": [], "b": []}
    for ending in ("s ZT", "s ZT", "C(SELECT 1000) ZT"):
        for name, values in seen.items():
            assert raw.ask(execute(name, 2000), SYNC).endswith("D " + ending)
            values += [int(value) for [value] in raw.rows()]
    assert seen["a"] == seen["b"] == list(range(5000))
    assert raw.ask(run("COMMIT"), execute("a"), SYNC) == "1 2 C(COMMIT) E34000 ZI"


def test_flush_shows_a_write_that_an_error_then_undoes(raw, db):
    assert raw.send(run("INSERT INTO t VALUES (1)"), FLUSH).until("C") == "1 2 C(INSERT 0 1)"
    assert raw.ask(run("SELEC"), run("INSERT INTO t VALUES (2)"), SYNC) == "E42601 ZI"
    assert ids(db) == []


def test_misuse_is_an_error_that_leaves_the_session_usable(raw, db):
    one = parse("SELECT $1::INTEGER")
    for messages, heard in [
        (parse("SELECT 1; SELECT 2"), "E42601"),
        (parse("SELECT 1", "x") + parse("SELECT 1", "x"), "1 E42P05"),
        (one + bind(b"1", portal="p") + bind(b"1", portal="p"), "1 2 E42P03"),
        (one + bind(), "1 E08P01"),
        (one + bind(b"1", b"2"), "1 E08P01"),
        (one + bind(b"one"), "1 E22P02"),
        (one + bind(b"\0\1", formats=[1]), "1 E22P03"),
        (one + bind(b"1", formats=[2]), "1 E22023"),
        (one + bind(b"1", results=[0, 0]) + execute(), "1 2 E08P01"),
        (run("INSERT INTO t VALUES (1)") + execute(), "1 2 C(INSERT 0 1) E55000"),
        (message("B", b"\0"), "E08P01"),
    ]:
        assert raw.ask(messages, SYNC) == f"{heard} ZI"
    assert raw.ask(message("F", bytes(10))) == "E0A000 ZI"
    assert raw.ask(query("FROM t")) == "T C(SELECT 0) ZI"


def test_sql_drops_prepared_statements(raw):
    for sql in ("DEALLOCATE q", "DEALLOCATE ALL", "DISCARD ALL"):
        assert raw.ask(parse("SELECT 1", "q"), SYNC) == "1 ZI"
        assert raw.ask(query(sql)) == f"C({sql.removesuffix(' q')}) ZI"
        assert raw.ask(bind(statement="q"), SYNC) == "E26000 ZI"


def test_a_pipeline_commits_or_fails_as_one(db):
    with db.pipeline():
        db.cursor().executemany("INSERT INTO t VALUES (%s)", [(n,) for n in range(500)])
    with pytest.raises(errors.NotNullViolation), db.pipeline():
        for value in (500, None, 501):
            db.execute("INSERT INTO t VALUES (%s)", (value,))
    assert ids(db) == list(range(500))


def test_bytes_that_are_no_message_end_only_their_connection(server, raw):
    for sent in (message("?"), b"Q\0\0\0\3", b"Q\x7f\xff\xff\xff"):
        with RawClient(server) as client:
            assert client.sign_in().ask(sent) == "E08P01 ."
    assert raw.ask(query("SELECT 1")) == "T D C(SELECT 1) ZI"


# Values


@pytest.mark.parametrize("placeholder", ["%t", "%b"])
def test_every_type_passes_through_psycopg(every, placeholder):
    insert = f"INSERT INTO every VALUES ({', '.join([placeholder] * len(TYPES))})"
    for row in rows_with_json(Json if placeholder == "%t" else Jsonb):
        every.execute(insert, row)
    for binary in (False, True):
        cursor = every.execute(SELECT, binary=binary)
        assert cursor.fetchall() == ROWS
        oids = [every.adapters.types.get_oid(name) for name in TYPES]
        assert [column.type_code for column in cursor.description] == oids


def test_types_pass_through_asyncpg(with_asyncpg, every):
    names = ", ".join(ASYNCPG_NAMES)
    rows = for_asyncpg(rows_with_json(partial(json.dumps, separators=",:", ensure_ascii=False)))

    async def use(connection):
        placeholders = ", ".join(f"${i + 1}" for i in range(len(ASYNCPG_NAMES)))
        await connection.executemany(f"INSERT INTO every ({names}) VALUES ({placeholders})", rows)
        async with connection.transaction():
            cursor = connection.cursor(f"SELECT {names} FROM every ORDER BY id", prefetch=2)
            return [tuple(row) async for row in cursor]

    assert with_asyncpg(use) == rows


def test_values_that_only_results_have(home):
    sql = "SELECT sum(x), NULL, '01:02:03+05:30'::TIMETZ, INTERVAL '-1 day 1 us' FROM range(3) r(x)"
    text, binary = (home.execute(sql, binary=binary).fetchone() for binary in (False, True))
    assert text == binary
    assert list(map(str, text)) == ["3", "None", "01:02:03+05:30", "-1 day, 0:00:00.000001"]


def test_parameters_keep_their_own_precision(home):
    values = (Decimal("1.50"), "open", Decimal("9" * 38), [Decimal("0.125"), Decimal(10)])
    for placeholder in ("%t", "%b"):
        found = home.execute(f"SELECT {', '.join([placeholder] * 4)}", values).fetchone()
        assert found == values
        assert str(found[0]) == "1.50"
    assert home.execute("SELECT 1.25::DECIMAL(3,2) > %s", ("1.249",)).fetchone() == (True,)
    assert home.execute("SELECT 2 = ANY(%s), %s", ([1, 2], "text")).fetchone() == (True, "text")


def test_an_inexact_parameter_stores_nothing(db):
    with pytest.raises(errors.NumericValueOutOfRange, match='column "id"'):
        db.execute("INSERT INTO t VALUES (1), (%s)", (Decimal("1.5"),))
    assert ids(db) == []


# Neighbours, cancelling and stopping


@pytest.mark.concurrent
def test_only_the_right_key_cancels(server, raw):
    raw.cancel()  # with nothing running, this must not linger
    assert raw.ask(query("SELECT 1")) == "T D C(SELECT 1) ZI"
    start_endless_query(server, raw)
    cancels = metric(server, "weir_pgwire_cancels_total")
    raw.cancel(raw.key[:-1] + bytes([raw.key[-1] ^ 1]))
    assert metric(server, "weir_pgwire_cancels_total") == cancels
    raw.cancel()
    assert raw.until().endswith("E57014 ZI")
    assert raw.ask(query("SELECT 1")) == "T D C(SELECT 1) ZI"


@pytest.mark.concurrent
def test_asyncpg_times_out_and_carries_on(with_asyncpg):
    async def use(connection):
        with pytest.raises(TimeoutError):
            await connection.fetchval(ENDLESS, timeout=0.05)
        return await connection.fetchval("SELECT $1::INTEGER + 1", 41)

    assert with_asyncpg(use) == 42


@pytest.mark.concurrent
def test_concurrent_writers_each_see_their_own_rows(server, db):
    def write(writer):
        with server.connect() as connection:
            for n in range(20):
                connection.execute("INSERT INTO t VALUES (%s, %s)", (writer * 20 + n, str(writer)))
            count = "SELECT count(*) FROM t WHERE s = %s"
            return connection.execute(count, (str(writer),)).fetchone()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write, range(8))) == [(20,)] * 8
    assert ids(db) == list(range(160))


@pytest.mark.concurrent
def test_one_query_worker_is_enough_for_awkward_clients(make_server):
    server = make_server("--query-workers", 1, "--pg-max-message-size", "1MiB")
    server.sql("CREATE TABLE t (id BIGINT)")
    with ExitStack() as stack:
        idle, slow, leaving = (stack.enter_context(RawClient(server)).sign_in() for _ in range(3))

        # A client that does not read holds no worker, and its rows are not made ahead of it.
        assert slow.send(query("FROM range(1000000000000)")).until("D") == "T D"
        sent = []

        def has_stalled():
            assert idle.ask(query("SELECT 1")) == "T D C(SELECT 1) ZI"
            sent.append(metric(server, "weir_pgwire_rows_sent_total") - len(sent))
            return len(sent) > 1 and sent[-1] == sent[-2]

        wait_until(has_stalled, "the result to stall")
        assert sent[-1] < 5_000_000

        # While the worker is taken, logins and COPY go on; it is freed when its client leaves.
        start_endless_query(server, leaving)
        assert server.psql("-c", "COPY t FROM STDIN", input="1\n2\n").stdout == "COPY 2\n"
        leaving.close()
        assert idle.ask(query("FROM t")) == "T D D C(SELECT 2) ZI"

        # An oversized message is refused by its header alone.
        oversized = query(" " * (1 << 20))
        assert idle.ask(oversized[:5]) == "E54000 ZI"
        assert idle.ask(oversized[5:], query("SELECT 1")) == "T D C(SELECT 1) ZI"


@pytest.mark.concurrent
def test_a_stop_tells_every_client_and_keeps_only_what_was_acknowledged(make_server):
    server = make_server()
    server.sql("CREATE TABLE t (id BIGINT)")
    with ExitStack() as stack:
        clients = [stack.enter_context(RawClient(server)).sign_in() for _ in range(4)]
        idle, in_transaction, copying, running = clients
        idle.ask(query("INSERT INTO t VALUES (1)"))
        in_transaction.ask(query("BEGIN; INSERT INTO t VALUES (2)"))
        copying.send(query("COPY t FROM STDIN"), message("d", b"3\n")).until("G")
        start_endless_query(server, running)
        server.stop()
        assert [client.until() for client in clients] == ["E57P01 ."] * 4
    assert server.start().sql("FROM t") == [(1,)]


def test_a_login_has_a_time_limit(make_server):
    server = make_server("--pg-login-timeout", "200ms")
    with RawClient(server) as silent, RawClient(server) as slow:
        assert slow.ask(startup(user=server.user)) == "R E57014 ."
        assert silent.until() == "E57014 ."
