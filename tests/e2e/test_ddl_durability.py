"""DDL while producers write and readers read, and crashes in the middle of it."""

import itertools
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pyarrow as pa
import pytest

from harness import open_lake, wait_until
from power_cut import Disk, Event, read_trace, spied

CATALOG = "admin__stream"
SEED = int(os.environ.get("WEIR_TEST_SEED", "1"))
EVERY_CUT = bool(os.environ.get("WEIR_EVERY_CUT"))


@contextmanager
def repeating(server, catalog, steps):
    """Repeats each step on a connection of its own. Yields a wait for all to have run again."""
    stop, counts = threading.Event(), [0] * len(steps)

    def repeat(index):
        with server.connect(catalog, prepare_threshold=None) as connection:
            while not stop.is_set():
                steps[index](connection)
                counts[index] += 1

    def wait_for_all():
        before = list(counts)
        wait_until(lambda: any(r.done() for r in runs) or all(map(int.__gt__, counts, before)))

    with ThreadPoolExecutor(len(steps)) as pool:
        runs = [pool.submit(repeat, index) for index in range(len(steps))]
        try:
            yield wait_for_all
        finally:
            stop.set()
    for run in runs:
        run.result()


@pytest.mark.long
@pytest.mark.sanitized
def test_producers_and_readers_do_not_notice_alter_table(server, catalog):
    server.sql("CREATE TABLE t (id INT, v SMALLINT, w TEXT); CREATE VIEW seen AS FROM t", catalog)
    ids, acknowledged = itertools.count(), set()

    def producer(write):
        def step(connection):
            rows = [(i, i % 999, f"w{i}") for i in itertools.islice(ids, 3)]
            write(connection, rows)
            acknowledged.update(rows)

        return step

    def post(_, rows):
        columns = zip(("id", "v", "w"), zip(*rows, strict=True), strict=True)
        server.ingest(catalog, "t", pa.table(dict(columns)))

    def insert(connection, rows):
        connection.execute(f"INSERT INTO t (id, v, w) VALUES {str(rows)[1:-1]}")

    def transact(connection, rows):
        with connection.transaction():
            for row in rows:
                connection.execute(
                    "INSERT INTO t (id, v, w) VALUES (%s, %s, %s)", row, prepare=True
                )

    def copy(connection, rows):
        with connection.cursor().copy("COPY t (id, v, w) FROM STDIN") as stream:
            for row in rows:
                stream.write_row(row)

    def read(connection):
        least = len(acknowledged)
        count, distinct, right = connection.execute(
            "SELECT count(*), count(DISTINCT id), count(*) FILTER (v = id % 999 AND w = 'w' || id)"
            " FROM seen"
        ).fetchone()
        assert count == distinct == right >= least

    steps = [*map(producer, (post, insert, transact, copy)), read]
    with repeating(server, catalog, steps) as wait_for_all, server.connect(catalog) as connection:
        for action in (
            "ADD a TEXT DEFAULT 'first'",
            "ALTER v TYPE INT, ALTER id TYPE BIGINT",
            "RENAME a TO b, ADD a INT NOT NULL DEFAULT 7",
            "ALTER w SET NOT NULL",
            "DROP b, ADD b TEXT",
            "ALTER v TYPE BIGINT",
        ):
            wait_for_all()
            connection.execute(f"ALTER TABLE t {action}")
        wait_for_all()

    query, expected = "SELECT id, v, w, a, b FROM t ORDER BY id", sorted(acknowledged)
    expected = [(*row, 7, None) for row in expected]
    assert server.sql(query, catalog) == expected
    server.sql("FLUSH", catalog)
    with server.lake(catalog) as lake:
        assert lake.sql(query).fetchall() == expected


def test_a_null_and_set_not_null_never_both_succeed(server, catalog):
    def succeeds(connection, sql, delay=0):
        time.sleep(delay)  # picks the moment; any is a fair one
        try:
            return bool(connection.execute(sql))
        except psycopg.errors.NotNullViolation:
            return False

    chance, columns = random.Random(SEED), [f"c{i}" for i in range(6)]
    server.sql(f"CREATE TABLE t ({', '.join(f'{c} INT DEFAULT 0' for c in columns)})", catalog)
    with server.connect(catalog) as a, server.connect(catalog) as b, ThreadPoolExecutor(1) as pool:
        for column in columns:
            insert = f"INSERT INTO t ({column}) VALUES (NULL)"
            written = pool.submit(succeeds, a, insert, chance.uniform(0, 0.15))
            assert succeeds(b, f"ALTER TABLE t ALTER {column} SET NOT NULL") != written.result()


def test_a_replaced_table_is_never_missing_or_partial(server, catalog):
    server.sql("CREATE TABLE t AS SELECT 0 AS n FROM range(3000)", catalog)

    def read(connection):
        assert connection.execute("SELECT count(*), count(DISTINCT n) FROM t").fetchone() == (
            3000,
            1,
        )

    with repeating(server, catalog, [read, read]) as wait_for_all:
        for _ in range(3):
            wait_for_all()
            server.sql("CREATE OR REPLACE TABLE t AS SELECT n + 1 AS n FROM t", catalog)
    assert server.sql("SELECT min(n) FROM t", catalog) == [(3,)]


LIFE = [
    "CREATE SCHEMA s",
    "CREATE TABLE s.t (a INT, b TEXT)",
    "INSERT INTO s.t VALUES (1, 'x')",
    "ALTER TABLE s.t ADD c INT NOT NULL DEFAULT 5, ALTER a TYPE BIGINT, RENAME b TO d",
    "INSERT INTO s.t VALUES (2, 'y', 6)",
    "CREATE VIEW v AS SELECT a, d FROM s.t",
    "CREATE TABLE u AS FROM s.t",
    "COMMENT ON TABLE u IS 'a copy'",
    "INSERT INTO u VALUES (3, 'z', 7)",
    "ALTER TABLE u RENAME TO w",
    "CREATE OR REPLACE TABLE w AS SELECT a + 10 AS e FROM w",
    "ALTER TABLE s.t DROP d CASCADE",
    "INSERT INTO s.t VALUES (4, 8)",
    "DROP SCHEMA s CASCADE",
]


def state_in_weir(connection):
    run = lambda sql: connection.execute(sql).fetchall()  # noqa: E731
    names = run(
        "SELECT nspname, relname, obj_description(c.oid) FROM pg_namespace n"
        " LEFT JOIN pg_class c ON relnamespace = n.oid WHERE nspname IN ('main', 's') ORDER BY 1, 2"
    )
    state = {"schemas": sorted({schema for schema, *_ in names})}
    for schema, name, comment in names:
        if name:
            cursor = connection.execute(f"FROM {schema}.{name} ORDER BY ALL")
            state[f"{schema}.{name}"] = [c.name for c in cursor.description], cursor.fetchall()
            state[f"{schema}.{name}"] += (comment,)
    return state


def state_in_stock_duckdb(metadata_path):
    with open_lake(metadata_path) as lake:
        ours = "database_name = 'lake' AND schema_name <> '_weir'"
        schemas = lake.sql(f"SELECT schema_name FROM duckdb_schemas() WHERE {ours}").fetchall()
        state = {"schemas": sorted(name for (name,) in schemas)}
        for kind in ("table", "view"):
            listing = f"SELECT schema_name || '.' || {kind}_name, comment FROM duckdb_{kind}s()"
            for name, comment in lake.sql(f"{listing} WHERE {ours}").fetchall():
                rows = lake.sql(f"SELECT * NOT LIKE '_weir%' FROM {name} ORDER BY ALL")
                state[name] = rows.columns, rows.fetchall(), comment
        return state


@pytest.mark.long
@pytest.mark.timeout(1800)
def test_a_power_cut_leaves_each_kind_of_ddl_done_or_not_done(make_server, tmp_path):
    trace = tmp_path / "trace"
    server = spied(make_server(start=False), trace=trace)
    metadata_path = server.metadata_path(CATALOG)
    with server.connect() as connection:
        states = [state_in_weir(connection)]
        connection.execute("SELECT 'acknowledged'")
        for statement in LIFE:
            connection.execute(statement)
            connection.execute("SELECT 'acknowledged'")
            states.append(state_in_weir(connection))
    server.kill()
    server.env["LD_PRELOAD"] = None
    assert all(a != b for a, b in itertools.pairwise(states))

    disk, chance, done, steps = Disk(server.data_dir), random.Random(SEED), -1, 0
    for event, inode, number, data in read_trace(trace):
        done += event == Event.SEND and b"acknowledged" in bytes(data)
        if done >= 0 and event == Event.SYNC_END and disk.would_change(inode, number):
            steps += 1
            # Each costs a start, so unless asked for all this takes a sample that the seed moves.
            if EVERY_CUT or (steps + SEED) % 12 == 0:
                disk.restore(chance if chance.random() < 0.5 else None)
                with server, server.connect() as connection:
                    state = state_in_weir(connection)
                assert state in states[done : done + 2], LIFE[done]
                assert state_in_stock_duckdb(metadata_path) == state, LIFE[done]
        disk.apply(event, inode, number, data)
    assert done == len(LIFE) and steps > 2 * len(LIFE)


@pytest.mark.slow
def test_kill_9_during_alter_table_and_create_table_as(make_server):
    server, chance, acknowledged, ids = make_server(), random.Random(SEED), set(), itertools.count()
    server.sql("CREATE TABLE t (id INT, v0 INT DEFAULT 0)")
    metadata_path = server.metadata_path(CATALOG)

    def insert(connection):
        connection.execute(f"INSERT INTO t (id) VALUES ({(row := next(ids))})")
        acknowledged.add(row)

    def alter(connection):
        n = int(connection.execute("FROM t LIMIT 0").description[1].name[1:])
        connection.execute(f"ALTER TABLE t DROP v{n}, ADD v{n + 1} INT NOT NULL DEFAULT {n + 1}")

    def fill_for_ever(connection):
        slow = "SELECT range AS a FROM range(1e15::BIGINT) WHERE hash(range) % 1000 = 0"
        connection.execute(f"CREATE TABLE never AS {slow}")

    def has_draft():
        with open_lake(metadata_path) as lake:
            return any(name != "t" for (name,) in lake.sql("SHOW TABLES").fetchall())

    for extra in ([], [fill_for_ever]):
        with (
            pytest.raises(psycopg.OperationalError),
            repeating(server, CATALOG, [insert, alter, *extra]) as wait_for_all,
        ):
            wait_until(has_draft) if extra else wait_for_all()
            time.sleep(chance.uniform(0, 0.3))  # picks the moment; any is a fair one
            server.kill()
        with server.start().connect() as connection:
            state = state_in_weir(connection)
            connection.execute("FLUSH")
        (_, column), rows, _ = state["main.t"]
        stored = [row for row, _ in rows]
        assert len(stored) == len(set(stored)) and set(stored) >= acknowledged
        assert all(value == int(column[1:]) for _, value in rows)
        assert state_in_stock_duckdb(metadata_path) == state


@pytest.mark.long
@pytest.mark.sanitized
def test_expiry_of_snapshots_spares_what_was_renamed_or_altered(make_server):
    server = make_server("--snapshot-limit", "4")
    with server.connect() as connection:
        connection.execute("CREATE TABLE t AS SELECT 1 AS a, 2 AS b; CREATE VIEW v AS SELECT 1")
        connection.execute("ALTER TABLE t ADD c INT DEFAULT 3; INSERT INTO t VALUES (4, 5, 6)")
        connection.execute("ALTER TABLE t RENAME TO u; ALTER TABLE u DROP c, RENAME a TO z")
        connection.execute("ALTER VIEW v RENAME TO w; COMMENT ON TABLE u IS 'kept'")
        for _ in range(22):
            connection.execute("COMMENT ON VIEW w IS 'again'")
        connection.execute("INSERT INTO u VALUES (7, 8); FLUSH")
        count = f"SELECT count(*) FROM ducklake_snapshots('{CATALOG}')"
        wait_until(lambda: connection.execute(count).fetchone()[0] < 10, "expiry")
        connection.execute("ALTER TABLE u ADD c INT")  # whose id must be a new one
        state = state_in_weir(connection)
    assert state["main.u"] == (["z", "b", "c"], [(1, 2, None), (4, 5, None), (7, 8, None)], "kept")
    assert state["main.w"][1:] == ([(1,)], "again")
    assert state_in_stock_duckdb(server.metadata_path(CATALOG)) == state


def test_a_view_of_postgresqls_functions_works_after_a_restart(make_server):
    server = make_server()
    server.sql("CREATE TABLE t AS SELECT 1 AS a; CREATE VIEW v AS SELECT current_user, a FROM t")
    assert server.restart(kill=True).sql("FROM v") == [("admin", 1)]
