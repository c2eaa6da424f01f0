"""Corrections beside writers, readers, publication, other corrections and crashes."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from psycopg import errors

from harness import wait_until
from power_cut import cuts_around_commits, spied

SUMMARY = "SELECT count(*), sum(a)::BIGINT FROM t"


@pytest.mark.long
@pytest.mark.sanitized
def test_no_count_is_wrong_while_rows_arrive_are_published_and_corrected(make_server):
    """Writes are pairs that sum to 0, and so are the changes. Each commit keeps the sum."""
    server = make_server("--publish-interval", "50ms")
    server.sql("CREATE TABLE t (id INT, a INT); INSERT INTO t VALUES (-1, 0), (-2, 0)")
    done, acknowledged = threading.Event(), [0]

    def write():
        with server.connect() as db:
            while not done.wait(0.002):
                db.execute("INSERT INTO t VALUES (%s, 1), (%s, -1)", [acknowledged[0]] * 2)
                acknowledged[0] += 1

    def read():
        pairs = "count(*) FILTER (id >= 0), coalesce(max(id), -1) + 1"
        with server.connect() as db:
            while not done.is_set():
                least = acknowledged[0]
                count, writes, total = db.execute(f"SELECT {pairs}, sum(a) FROM t").fetchone()
                assert total == 0 and count == 2 * writes and writes >= least

    def correct():
        with server.connect() as db:
            for _ in range(3):
                least = acknowledged[0]
                with db.transaction():
                    assert db.execute("UPDATE t SET a = -a WHERE id >= 0").rowcount >= 2 * least
                    db.execute("UPDATE t SET a = a + 1 WHERE id = -1")
                    (old,) = db.execute("DELETE FROM t WHERE id = -2 RETURNING a").fetchone()
                    db.execute("INSERT INTO t VALUES (-2, %s)", [old - 1])

    with ThreadPoolExecutor() as pool:
        others = [pool.submit(write), pool.submit(read)]
        try:
            for correcting in [pool.submit(correct), pool.submit(correct)]:
                correcting.result()
        finally:
            done.set()
        for other in others:
            other.result()
    server.restart(kill=True)
    assert server.sql(SUMMARY) == [(2 + 2 * acknowledged[0], 0)]
    assert server.sql("FROM t WHERE id < 0 ORDER BY id") == [(-2, -6), (-1, 6)]


def test_a_snapshot_that_missed_a_correction_cannot_overwrite_it(server, catalog):
    server.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1); FLUSH", catalog)
    with server.connect(catalog) as db:
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
        server.sql("UPDATE t SET a = a + 10", catalog)
        with pytest.raises(errors.SerializationFailure):
            db.execute("UPDATE t SET a = a + 100")
        db.execute("ROLLBACK")
        db.execute("BEGIN; SAVEPOINT s; DELETE FROM t; ROLLBACK TO s; UPDATE t SET a = -a; COMMIT")
    assert server.sql("FROM t", catalog) == [(-11,)]


def test_an_idle_transaction_loses_its_lock_and_cannot_commit(make_server):
    server = make_server("--correction-timeout", "1500ms")
    server.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)")
    with server.connect() as idle:
        idle.execute("BEGIN; DELETE FROM t")
        server.sql("INSERT INTO t VALUES (2); FLUSH")
        with pytest.raises(errors.SerializationFailure, match="--correction-timeout"):
            idle.execute("COMMIT")
        assert idle.execute(SUMMARY).fetchall() == [(2, 3)]


def test_waiting_for_the_lock_can_be_cancelled_and_leaves_workers_free(make_server):
    server = make_server("--query-workers", "2")
    server.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1)")
    with server.connect() as holder, server.connect() as one, server.connect() as two:
        holder.execute("BEGIN; UPDATE t SET a = 2")
        with ThreadPoolExecutor() as pool:
            waits = {pool.submit(db.execute, "DELETE FROM t"): db for db in (one, two)}
            (refused,) = wait_until(lambda: [wait for wait in waits if wait.done()])
            assert isinstance(refused.exception(), errors.SerializationFailure)
            del waits[refused]
            ((waiting, db),) = waits.items()
            db.cancel_safe()
            assert isinstance(waiting.exception(), errors.QueryCanceled)
        holder.close()  # which lets go of the lock
        assert one.execute("UPDATE t SET a = a + 10 RETURNING a").fetchall() == [(11,)]


def test_a_kill_undoes_an_open_correction_and_keeps_a_committed_one(make_server):
    server = make_server()
    server.sql("CREATE TABLE t (a INT); INSERT INTO t FROM range(100)")
    with closing(server.connect()) as db:
        db.execute("DELETE FROM t WHERE a >= 10")
        db.execute("BEGIN; UPDATE t SET a = 0; INSERT INTO t VALUES (7); DELETE FROM t WHERE a = 0")
        server.sql("INSERT INTO t VALUES (1000)")
        server.restart(kill=True)
    assert server.sql(SUMMARY) == [(11, 1045)]


WRITES = [
    "INSERT INTO t FROM range(100)",
    "UPDATE t SET a = a + 1 WHERE a >= 50",
    "INSERT INTO t FROM range(10)",
    "BEGIN; DELETE FROM t WHERE a < 5; INSERT INTO t VALUES (1000); COMMIT",
    "BEGIN; TRUNCATE t; INSERT INTO t VALUES (3), (4); COMMIT",
]


@pytest.mark.long
def test_a_power_cut_leaves_each_correction_whole_or_unacknowledged(make_server, tmp_path):
    trace = tmp_path / "trace"
    server = spied(make_server(start=False), trace=trace)
    with server.connect() as db:
        db.execute("CREATE TABLE t (a INT)")
        states = []
        for write in ["SELECT 1", *WRITES]:
            db.execute(write)
            db.execute("SELECT 'acknowledged'")
            states.append(db.execute(SUMMARY).fetchall())
    server.kill()
    server.env["LD_PRELOAD"] = None
    assert all(before != after for before, after in itertools.pairwise(states))

    for possible in cuts_around_commits(server, trace, states):
        server.start()
        assert server.sql(SUMMARY) in possible
        server.kill()


def test_a_correction_whose_file_cannot_be_synced_is_refused(make_server, tmp_path):
    switch = tmp_path / "fail"
    server = spied(make_server(start=False), fail_sync=switch)
    server.sql("CREATE TABLE t (a INT); INSERT INTO t VALUES (1), (2); FLUSH")
    switch.write_text(".parquet")
    with pytest.raises(errors.Error, match="Input/output error"):
        server.sql("DELETE FROM t WHERE a = 1")
    switch.unlink()
    server.sql("INSERT INTO t VALUES (3); FLUSH")
    assert server.sql(SUMMARY) == [(3, 6)]
