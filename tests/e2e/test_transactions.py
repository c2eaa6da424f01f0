"""What transactions see of each other, and what savepoints can and cannot undo."""

import random
import select

import pytest
from psycopg import errors

from harness import Server
from raw_postgres import SYNC, RawClient, bind, execute, parse, query


def ids(db, table="t"):
    return [n for (n,) in db.execute(f"SELECT id FROM {table} ORDER BY id")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("transactions")) as running:
        running.create_catalog("plain")
        yield running


@pytest.fixture
def db(server):
    """With the streams `t` and `u` and the table `plain.t`, each holding the id 1."""
    tables = "t", "u", "plain.t"
    with server.connect() as connection:
        for table in tables:
            connection.execute(f"CREATE TABLE {table} (id BIGINT NOT NULL, s TEXT)")
            connection.execute(f"INSERT INTO {table} VALUES (1, 'x')")
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection
        connection.execute("ROLLBACK")
        for table in tables:
            connection.execute(f"DROP TABLE {table}")


@pytest.fixture
def other(server, db):
    with server.connect() as connection:
        yield connection


class TestIsolation:
    def test_read_committed_sees_its_own_rows_and_each_commit_whole(self, db, other):
        db.execute("BEGIN; INSERT INTO t VALUES (2); INSERT INTO u VALUES (2)")
        other.execute("INSERT INTO t VALUES (3)")
        assert (ids(db), ids(db, "u")) == ([1, 2, 3], [1, 2])
        assert (ids(other), ids(other, "u")) == ([1, 3], [1])
        db.execute("COMMIT")
        assert (ids(other), ids(other, "u")) == ([1, 2, 3], [1, 2])

    def test_repeatable_read_outlasts_appends_publication_and_corrections(self, db, other):
        db.execute("FLUSH; INSERT INTO t VALUES (2)")
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert (ids(db), ids(db, "plain.t")) == ([1, 2], [1])
        db.execute("INSERT INTO t VALUES (9)")
        for change in [
            "INSERT INTO t VALUES (3); INSERT INTO u VALUES (3)",
            "INSERT INTO plain.t (id) VALUES (3)",
            "FLUSH",
            "DELETE FROM t WHERE id < 3",
        ]:
            other.execute(change)
            assert (ids(db), ids(db, "u"), ids(db, "plain.t")) == ([1, 2, 9], [1], [1]), change
        db.execute("COMMIT")
        assert (ids(db), ids(db, "u"), ids(db, "plain.t")) == ([3, 9], [1, 3], [1, 3])

    @pytest.mark.parametrize("look", ["SHOW ALL TABLES", "FROM pg_class", "DESCRIBE t"])
    def test_a_look_at_the_catalog_takes_no_snapshot_ahead_of_the_rows(self, db, other, look):
        db.execute(f"BEGIN ISOLATION LEVEL REPEATABLE READ; {look}")
        other.execute("FLUSH")
        assert ids(db) == [1]

    def test_repeatable_read_keeps_its_snapshot_when_a_column_is_added(self, db, other):
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        assert ids(db) == [1]
        other.execute("ALTER TABLE t ADD COLUMN more INT; INSERT INTO t VALUES (2, 'y', 2)")
        assert db.execute("FROM t").fetchall() == [(1, "x")]
        db.execute("COMMIT")
        assert db.execute("FROM t ORDER BY id").fetchall() == [(1, "x", None), (2, "y", 2)]

    @pytest.mark.parametrize("change", ["INSERT INTO t VALUES (2)", "UPDATE t SET s = 'theirs'"])
    def test_repeatable_read_corrects_only_what_it_has_seen(self, db, other, change):
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
        other.execute(change)
        with pytest.raises(errors.SerializationFailure):
            db.execute("UPDATE t SET s = 'mine'")
        db.execute("ROLLBACK AND CHAIN; FROM t; UPDATE t SET s = 'mine'")
        assert db.execute("SELECT DISTINCT s FROM t").fetchall() == [("mine",)]
        db.execute("COMMIT")
        assert other.execute("SELECT DISTINCT s FROM t").fetchall() == [("mine",)]

    def test_repeatable_read_sees_its_own_new_table(self, db):
        db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t; CREATE TABLE new (id INT)")
        assert "new snapshot" in db.notices[-1]
        db.execute("INSERT INTO new VALUES (5)")
        assert ids(db, "new") == [5]
        db.execute("COMMIT; DROP TABLE new")

    @pytest.mark.parametrize(("level", "kept"), [("READ COMMITTED", [1]), ("REPEATABLE READ", [])])
    def test_a_temporary_table_says_when_it_is_not_rolled_back(self, db, level, kept):
        db.execute("CREATE TEMP TABLE scratch (id INT)")
        db.execute(f"BEGIN ISOLATION LEVEL {level}; INSERT INTO scratch VALUES (1); ROLLBACK")
        assert ids(db, "scratch") == kept
        assert any("will not undo" in notice for notice in db.notices) == bool(kept)

    def test_serializable_reads_or_writes(self, db):
        db.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; INSERT INTO t VALUES (2); COMMIT AND CHAIN")
        assert ids(db) == [1, 2]
        with pytest.raises(errors.FeatureNotSupported, match="not both"):
            db.execute("INSERT INTO t VALUES (3)")

    @pytest.mark.parametrize("table", ["t", "plain.t"])
    def test_lock_timeout(self, db, other, table):
        other.execute(f"BEGIN; DELETE FROM {table}")
        with pytest.raises(errors.LockNotAvailable, match="lock timeout"):
            db.execute(f"SET lock_timeout = 20; UPDATE {table} SET s = 'y'")
        other.execute("ROLLBACK")
        assert ids(db, table) == [1]

    def test_a_snapshot_cannot_hold_the_log_for_ever(self, make_server):
        server = make_server("--hold-timeout", "50ms")
        server.sql("CREATE TABLE t (id INT)")
        with RawClient(server) as raw:
            raw.sign_in().send(query("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t"))
            assert raw.until(".").endswith("E25P04 .")


class TestSavepoints:
    @pytest.mark.slow
    def test_random_ones_keep_exactly_the_right_rows_through_a_crash(self, make_server):
        """Segments are small, so that the larger inserts go to a side file."""
        server = make_server("--log-segment-size", "1MiB")
        dice = random.Random(7)
        rows, marks, start = [], [], 0
        with server.connect() as db:
            db.execute("CREATE TABLE t (id BIGINT, s TEXT); BEGIN")
            for step in range(1, 151):
                roll = dice.random()
                if roll < 0.55:
                    count = dice.choice([1, 1, 1, 30, 6000])
                    source = f"range({start}, {start + count})"
                    db.execute(f"INSERT INTO t SELECT range, sha256(range::TEXT) FROM {source}")
                    rows += range(start, start := start + count)
                elif roll < 0.8 or not marks:
                    db.execute(f"SAVEPOINT s{len(marks)}")
                    marks.append(len(rows))
                else:
                    del marks[dice.randrange(len(marks)) + 1 :], rows[marks[-1] :]
                    db.execute(f"ROLLBACK TO s{len(marks) - 1}")
                    assert db.execute("SELECT count(*) FROM t").fetchone() == (len(rows),)
                if step % 50 == 0:
                    db.execute("COMMIT AND CHAIN")
                    marks = []
        with server.restart(kill=True).connect() as db:
            assert ids(db) == rows and len(rows) > 6000
            assert ids(db, "t WHERE s <> sha256(id::TEXT)") == []

    def test_a_failed_copy_goes_back_to_one(self, db):
        db.execute("BEGIN; INSERT INTO t VALUES (2)")
        load = db.cursor().copy("COPY t (id) FROM STDIN")
        with pytest.raises(errors.NotNullViolation), db.transaction(), load as copy:
            copy.write("7\n" * 600_000 + "\\N\n")
        db.execute("INSERT INTO t VALUES (3); COMMIT")
        assert ids(db) == [1, 2, 3]

    def test_a_plain_table_goes_back_to_before_its_first_write(self, db):
        db.execute("BEGIN; SAVEPOINT a; INSERT INTO plain.t (id) VALUES (2); ROLLBACK TO a")
        db.execute("INSERT INTO plain.t (id) VALUES (3); SAVEPOINT b")
        with pytest.raises(errors.UndefinedColumn):
            db.execute("UPDATE plain.t SET absent = 1")
        db.execute("ROLLBACK TO b; INSERT INTO plain.t (id) VALUES (4); COMMIT")
        assert ids(db, "plain.t") == [1, 3, 4]

    @pytest.mark.parametrize(
        ("before", "after"),
        [
            ("INSERT INTO plain.t (id) VALUES (2)", "INSERT INTO plain.t (id) VALUES (3)"),
            ("INSERT INTO plain.t (id) VALUES (2)", "SELECT s::INT FROM plain.t"),
            ("INSERT INTO t VALUES (2)", "DELETE FROM t WHERE id = 1"),
            ("UPDATE t SET id = 2", "UPDATE t SET id = 3"),
        ],
    )
    def test_what_cannot_be_undone_alone_fails_the_transaction(self, server, db, before, after):
        with RawClient(server) as raw:
            assert raw.sign_in().ask(query(f"BEGIN; {before}; SAVEPOINT a")).endswith("ZT")
            raw.ask(query(after))
            assert raw.ask(query("ROLLBACK TO a")) == "E0A000 ZE"
            assert raw.ask(query("COMMIT")) == "C(ROLLBACK) ZI"
        assert ids(db) == ids(db, "plain.t") == [1]


def test_a_commit_that_is_cancelled_says_what_became_of_it(server, db):
    committed = [1]
    with RawClient(server) as client:
        client.sign_in()
        for n in range(2, 8):
            assert client.ask(query(f"BEGIN; INSERT INTO plain.t VALUES ({n}, '')")).endswith("ZT")
            client.send(query("COMMIT"))
            while not select.select([client.socket], [], [], 0.001 * n)[0]:
                client.cancel()
            committed += [n] if client.until() == "C(COMMIT) ZI" else []
    assert ids(db, "plain.t") == committed


class TestPlansThatOutliveTheirTables:
    def test_a_prepared_write_after_ducklake_has_emptied_its_cache(self, server, db, other):
        with RawClient(server) as client:
            client.sign_in()
            for n in range(2):
                other.execute(f"ALTER TABLE plain.t ADD COLUMN c{n} INT")
                client.ask(parse(f"INSERT INTO plain.t (id) VALUES ({n + 2})"), SYNC)
                assert client.ask(bind(), execute(), SYNC) == "2 C(INSERT 0 1) ZI"
                other.execute("CHECKPOINT plain; FROM plain.t")
                assert client.ask(bind(), execute(), SYNC) == "2 C(INSERT 0 1) ZI"
        assert ids(db, "plain.t") == [1, 2, 2, 3, 3]

    def test_a_prepared_look_at_a_dropped_table(self, db):
        db.execute("CREATE TEMP TABLE gone (a INT); PREPARE p AS FROM pragma_table_info('gone')")
        db.execute("EXECUTE p; DROP TABLE gone")
        with pytest.raises(errors.UndefinedTable):
            db.execute("EXECUTE p")

    def test_ddl_commits_after_another_session_has_run_out_of_memory(self, make_server):
        def run_out_of_memory():
            with pytest.raises(errors.OutOfMemory):
                small.sql("SELECT len(list(n::VARCHAR)) FROM range(30000000) r(n)")

        small = make_server("--query-memory", "32MiB")
        small.create_catalog("plain")
        with small.connect("plain") as db:
            for ddl in "CREATE TABLE t AS SELECT 1 AS id", "ALTER TABLE t ADD COLUMN n INT":
                db.execute(f"BEGIN; {ddl}")
                run_out_of_memory()
                db.execute("COMMIT")
            assert db.execute("FROM t").fetchall() == [(1, None)]

            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ; FROM t")
            small.sql("DROP TABLE t", "plain")
            db.execute("CREATE TABLE late AS SELECT 1 AS id")
            run_out_of_memory()
            with pytest.raises(errors.SerializationFailure, match="locked"):
                db.execute("COMMIT")


def test_what_ducklake_lacks_is_unsupported_and_spoils_nothing(db):
    db.execute("BEGIN; INSERT INTO plain.t (id) VALUES (2); SAVEPOINT a")
    with pytest.raises(errors.FeatureNotSupported):
        db.execute("DELETE FROM plain.t RETURNING id")
    db.execute("ROLLBACK TO a; COMMIT")
    assert ids(db, "plain.t") == [1, 2]
