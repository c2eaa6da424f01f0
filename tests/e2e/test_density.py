"""Many users on one server: engines that come and go, budgets, and catalogs that lie idle."""

import itertools
import os
import re
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import psycopg
import pyarrow as pa
import pytest
from psycopg import errors

from harness import Server, open_lake, wait_until

MIB = 1 << 20
_numbers = itertools.count(1)


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """Closes each engine as soon as it may."""
    flags = ["--idle-engines", 0, "--total-query-memory", "256MiB", "--temp-disk", "64MiB"]
    with Server(tmp_path_factory.mktemp("tight"), *flags, "--query-threads", 1) as server:
        yield server


def new_tenant(server, users, max_memory=None):
    name = f"tenant{next(_numbers)}"
    server.sql(
        f"CREATE TENANT {name}" + (f" WITH (max_memory = '{max_memory}')" * bool(max_memory))
    )
    return [server.add_user(f"{name}_user{n}", tenant=name) for n in range(users)]


def metric(server, name):
    with server.http() as client:
        return int(re.search(rf"^{name} (\d+)$", client.get("/metrics").text, re.M)[1])


def await_engines(server, count):
    wait_until(lambda: metric(server, "weir_engines") == count, f"{count} engines")


def one(connection, query, params=None, **options):
    [(value,)] = connection.execute(query, params, **options).fetchall()
    return value


def memory_limit(connection):
    size, unit = one(connection, "SELECT current_setting('memory_limit')").split()
    return float(size) * {"MiB": MIB, "GiB": 1024 * MIB}[unit]


def occupy(stack, user):
    """A connection whose transaction keeps its engine in use."""
    connection = stack.enter_context(user.connect())
    connection.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
    assert one(connection, "SELECT count(*) FROM range(3)") == 3
    return connection


# Engines


def test_an_idle_session_holds_no_engine_and_notices_nothing(tight):
    [ada] = new_tenant(tight, 1)
    hour = "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00+00') + sum(n) + %s FROM t"
    with ada.connect() as c:
        c.execute("CREATE SCHEMA s; SET search_path = s; SET TimeZone = 'Asia/Tokyo'")
        c.execute(
            "CREATE TABLE t (n INT, who TEXT DEFAULT upper('x')); INSERT INTO t (n) VALUES (1)"
        )
        c.execute("PREPARE named AS SELECT max(who) || current_user || $1 FROM t")
        c.execute("DECLARE kept CURSOR WITH HOLD FOR FROM range(5000)")
        for turn in range(2):
            assert one(c, hour, [100], prepare=True) == 110 + turn
            assert one(c, "EXECUTE named('!')") == f"X{ada.user}!"
            assert one(c, "FETCH kept") == turn
            c.execute("INSERT INTO t (n) VALUES (1)")
            await_engines(tight, 0)
        c.execute("DEALLOCATE ALL")
        c.execute("BEGIN; SELECT * FROM t")  # read committed: it has nothing in DuckDB
        await_engines(tight, 0)
    assert metric(tight, "weir_query_memory_granted_bytes") == 0


@pytest.mark.parametrize(
    ("make", "use", "end"),
    [
        ("CREATE TEMP TABLE kept AS SELECT 7", "FROM kept", "DISCARD TEMP"),
        ("SET VARIABLE kept = 7", "SELECT getvariable('kept')", "DISCARD ALL"),
        ("BEGIN; DECLARE kept CURSOR FOR FROM range(7, 10000000)", "FETCH kept", "ROLLBACK"),
    ],
)
def test_what_would_be_lost_holds_an_engine(tight, make, use, end):
    [ada] = new_tenant(tight, 1)
    with ada.connect() as c:
        c.execute(make)
        assert tight.sql("FROM range(1)") == [(0,)]  # an engine that is idle for less long
        await_engines(tight, 1)
        assert one(c, use) == 7
        c.execute(end)
        await_engines(tight, 0)


def test_a_seed_outlasts_idleness(tight):
    with tight.connect() as c:
        expected = c.execute("SELECT setseed(0.5); SELECT random()")
        expected.nextset()
        c.execute("SELECT setseed(0.5)")
        await_engines(tight, 1)
        assert [(one(c, "SELECT random()"),)] == expected.fetchall()


@pytest.mark.concurrent
def test_engines_are_closed_while_their_sessions_come_back(tight):
    def work(user):
        with user.connect() as c:
            for n in range(12):
                assert one(c, "SELECT count(*) FROM range(%s)", [n], prepare=True) == n
                if n % 4 == 3:
                    wait_until(lambda: metric(tight, "weir_engines") < 3)
                    c.execute("DEALLOCATE ALL")

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(work, (new_tenant(tight, 3) * 2)[:5]))
    await_engines(tight, 0)


def test_an_engine_is_made_anew_for_a_new_prefix(make_server, tmp_path_factory):
    server = make_server()
    ada = server.add_user("ada", "acme")
    folder = tmp_path_factory.mktemp("allowed")
    (folder / "a.csv").write_text("n\n7\n")
    read = f"FROM read_csv('{folder}/a.csv')"
    with ada.connect() as c:
        for _ in range(2):
            with pytest.raises(errors.InsufficientPrivilege):
                c.execute(read)
            server.sql(f"ALTER TENANT acme ALLOW '{folder}'")
            assert one(c, read, prepare=True) == 7
            server.sql(f"ALTER TENANT acme DISALLOW '{folder}'")
        with pytest.raises(errors.InsufficientPrivilege):
            c.execute(read, prepare=True)


# Memory and disk


def test_runaway_queries_leave_another_tenants_queries_and_ingest_working(tight):
    greedy = new_tenant(tight, 2, max_memory="1GiB")
    [neighbour] = new_tenant(tight, 1)
    neighbour.sql("CREATE TABLE t (n BIGINT, arrived TIMESTAMPTZ DEFAULT now())")
    failures, stop = Counter(), threading.Event()

    def run_away(user):
        with user.connect() as c:
            while not stop.is_set():
                with pytest.raises(errors.OutOfMemory):  # a list cannot spill
                    c.execute("SELECT len(list(range)) FROM range(1_000_000_000)")
                failures[user.user] += 1

    with ThreadPoolExecutor() as pool, neighbour.connect() as c:
        running = [pool.submit(run_away, user) for user in greedy]
        try:
            for turn in itertools.count(1):
                neighbour.ingest(f"{neighbour.user}__stream", "t", pa.table({"n": [turn]}))
                assert one(c, "SELECT count(DISTINCT (n, range)) FROM t, range(999)") == turn * 999
                assert metric(tight, "weir_query_memory_granted_bytes") <= 256 * MIB
                enough = turn >= 5 and all(failures[user.user] >= 2 for user in greedy)
                if enough or any(r.done() for r in running):
                    break
        finally:
            stop.set()
        for runaway in running:
            runaway.result()


@pytest.mark.concurrent
def test_a_tenants_users_divide_its_memory_and_leave_others_theirs(tight):
    *users, late = new_tenant(tight, 4, max_memory="96MiB")
    [neighbour] = new_tenant(tight, 1)
    with ExitStack() as stack:
        first = occupy(stack, users[0])
        assert memory_limit(first) == 96 * MIB
        busy = [first, *(occupy(stack, user) for user in users[1:])]
        assert [memory_limit(c) for c in busy] == [32 * MIB] * 3
        assert metric(tight, "weir_query_memory_granted_bytes") == 96 * MIB

        waiting = stack.enter_context(late.connect())
        waiting.execute("SET statement_timeout = '200ms'")
        with pytest.raises(errors.QueryCanceled, match="statement timeout"):
            waiting.execute("FROM range(1)")
        with neighbour.connect() as c:
            assert memory_limit(c) == 128 * MIB

        waiting.execute("RESET statement_timeout")
        answer = stack.enter_context(ThreadPoolExecutor(1)).submit(memory_limit, waiting)
        first.execute("COMMIT")
        assert answer.result() == 32 * MIB


def test_tenants_divide_the_servers_memory(tight):
    greedy = [new_tenant(tight, 1, max_memory="1GiB")[0] for _ in range(3)]
    with ExitStack() as stack:
        busy = [occupy(stack, greedy[0])]
        assert memory_limit(busy[0]) == 192 * MIB
        busy += [occupy(stack, user) for user in greedy[1:]]
        assert all(memory_limit(c) > 85 * MIB for c in busy)
        assert metric(tight, "weir_query_memory_granted_bytes") <= 256 * MIB


def test_idle_temporary_tables_make_room_and_a_query_stays_within_the_share(tight):
    ada, bob = new_tenant(tight, 2, max_memory="48MiB")
    with ada.connect() as idle, bob.connect() as c:
        idle.execute("CREATE TEMP TABLE t AS FROM range(2000000)")
        assert memory_limit(c) == 46 * MIB
        wait_until(lambda: metric(tight, "weir_temp_disk_bytes") > 0, "the table to spill")
        with pytest.raises(errors.OutOfMemory):
            c.execute("SELECT len(list(range)) FROM range(20000000)")
        assert one(idle, "SELECT sum(range) FROM t") == sum(range(2000000))


def test_users_cannot_raise_their_limit(tight):
    [ada] = new_tenant(tight, 1, max_memory="64MiB")
    with ada.connect() as c:
        c.execute("CREATE TEMP TABLE keeps_the_engine (n INT)")
        for attempt in [
            "SET memory_limit = '1GiB'",
            "SET GLOBAL memory_limit = '1GiB'",
            "RESET memory_limit",
            "PRAGMA memory_limit = '1GiB'",
            "PRAGMA max_memory = '1GiB'",
            "EXPLAIN ANALYZE SET memory_limit = '1GiB'",
            "EXPLAIN ANALYZE RESET memory_limit",
            "EXPLAIN ANALYZE PRAGMA memory_limit = '1GiB'",
        ]:
            with pytest.raises(psycopg.Error):
                c.execute(attempt)
            assert memory_limit(c) == 64 * MIB, attempt


def test_a_tenant_cannot_take_all_the_temporary_disk(tight):
    ada, bob = new_tenant(tight, 2, max_memory="64MiB")
    [neighbour] = new_tenant(tight, 1)

    def park(connection, name, mebibytes):
        rows = mebibytes * MIB // 8
        connection.execute(f"DECLARE {name} CURSOR WITH HOLD FOR FROM range({rows})")
        return connection.execute(f"MOVE ALL IN {name}")

    with ada.connect() as a, bob.connect() as b, neighbour.connect() as n:
        park(a, "fits", 40)
        with pytest.raises(errors.DiskFull, match="share of --temp-disk"):
            park(b, "too_much", 16)
        # It spills 24 MiB or so, which DuckDB alone would allow, and then never ends.
        with pytest.raises(errors.QueryCanceled, match="share of --temp-disk"):
            b.execute(
                "CREATE TEMP TABLE big AS SELECT hash(range) FROM range(1000000000000)"
                " WHERE range < 10000000 OR hash(range) = 0"
            )
        park(n, "fits", 8)
    wait_until(lambda: metric(tight, "weir_temp_disk_bytes") == 0, "the disk to be given back")


def test_short_statements_cannot_fill_the_temporary_disk(tight):
    [ada] = new_tenant(tight, 1, max_memory="32MiB")
    with ada.connect() as c:
        c.execute("CREATE TEMP TABLE t (n UBIGINT)")
        with pytest.raises(errors.DiskFull, match="share of --temp-disk"):
            for _ in range(1000):
                with suppress(errors.QueryCanceled, errors.OutOfMemory):
                    c.execute("INSERT INTO t SELECT hash(range) FROM range(250_000)")
        c.execute("DROP TABLE t")
    wait_until(lambda: metric(tight, "weir_temp_disk_bytes") == 0, "the disk to be given back")


def test_a_runaway_write_leaves_the_disk_to_streams(make_server, tmp_path):
    server = make_server("--disk-headroom", "1000TiB")
    ada = server.add_user("ada", "acme")
    ada.sql("CREATE DATABASE plain")
    server.sql("CREATE TABLE plain.t (n UBIGINT)")
    endless = "SELECT hash(range) AS n FROM range(1000000000000)"
    writes = [
        f"COPY ({endless}) TO 'a.parquet'",
        f"EXPLAIN ANALYZE COPY ({endless}) TO 'a.csv'",
        f"INSERT INTO plain.t {endless}",
        f"CREATE TABLE plain.u AS {endless}",
    ]
    for write in writes:
        with pytest.raises(errors.DiskFull, match="--disk-headroom"):
            ada.sql(write)
    ada.sql("DELETE FROM plain.t")
    ada.sql("CREATE TABLE s AS SELECT 1")
    assert ada.sql("FROM s") == [(1,)]

    # Other tests use the disk too, so a write may find it short from the start.
    server.flags = ["--disk-headroom", shutil.disk_usage(tmp_path).free - 16 * MIB]
    server.restart()
    for write in writes:
        with pytest.raises((errors.QueryCanceled, errors.DiskFull), match="--disk-headroom"):
            ada.sql(write)
        ada.sql("CALL ducklake_delete_orphaned_files('plain', cleanup_all => true)")
        files = [f for top in ("users", "lake") for f in (server.data_dir / top).rglob("*")]
        assert sum(f.stat().st_size for f in files if f.is_file()) < MIB


# Catalogs


@pytest.mark.long
@pytest.mark.sanitized
def test_idle_catalogs_cost_nothing_and_lose_nothing(make_server):
    server = make_server("--idle-engines", 0)
    rows = pa.table({"n": pa.array([1], pa.int32())})

    def open_files():
        links = (f"/proc/{server.pid}/fd/{fd}" for fd in os.listdir(f"/proc/{server.pid}/fd"))
        return [path for path in map(os.path.realpath, links) if "/catalogs/" in path]

    with server.connect() as c:
        names = [f"c{n}__stream" for n in range(36)]
        for name in names:
            c.execute(f"CREATE DATABASE {name}")
        await_engines(server, 0)
        assert open_files() == []
        c.execute("CREATE TABLE c0__stream.t (n INT); CREATE TABLE c1__stream.t (n INT)")
        for name in names[2:]:
            c.execute(f"CREATE SCHEMA {name}.s")
        assert metric(server, "weir_publish_attached_catalogs") == 32
    paths = [server.metadata_path(name) for name in names[:2]]
    for name in names[:2]:  # which have been detached
        server.ingest(name, "t", rows, key="once")
        server.sql("FLUSH", name)
        server.ingest(name, "t", rows, key="unpublished")
    server.kill()

    schemas = set()
    for path in paths:
        with open_lake(path) as db:
            assert db.execute("SELECT n FROM t").fetchall() == [(1,)]
            query = "SELECT schema_uuid FROM __ducklake_metadata_lake.ducklake_schema"
            schemas.update(db.execute(query).fetchall())
    assert len(schemas) == 4
    # With Weir's own rows in files, only DuckLake can read this one.
    with open_lake(paths[1], read_only=False) as db:
        db.execute("CALL ducklake_flush_inlined_data('lake')")

    server.start()
    assert metric(server, "weir_publish_attached_catalogs") == 1
    for name in names[:2]:
        for key in ("once", "unpublished"):
            server.ingest(name, "t", rows, key=key)
        assert server.sql("SELECT count(*) FROM t", name) == [(2,)]
