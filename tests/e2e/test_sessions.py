"""What a session keeps to itself, and what its timeouts and others can do to it."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from psycopg import errors

from harness import wait_until
from raw_postgres import RawClient, query

ENDLESS = "SELECT count(*) FROM range(1000000000000) a(n) WHERE n % 7 = 9"


def one(db, sql, *params):
    return db.execute(sql, params or None).fetchone()[0]


@pytest.fixture
def db(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture
def other(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture
def raw(server):
    with RawClient(server) as client:
        yield client.sign_in()


class TestVariables:
    def test_each_session_has_its_own(self, db, other):
        db.execute("SET TimeZone = 'Asia/Tokyo'; SET integer_division = true; SET app.x = 1")
        db.execute("CREATE TEMP TABLE mine (a INT); SET VARIABLE v = 5")
        probe = (
            "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00Z'), (7 / 2)::DOUBLE,"
            " current_setting('app.x', true), getvariable('v')::INT"
        )
        assert db.execute(probe).fetchone() == (9, 3, "1", 5)
        assert other.execute(probe).fetchone() == (0, 3.5, None, None)
        with pytest.raises(errors.UndefinedTable):
            other.execute("FROM mine")
        db.execute("DISCARD ALL")
        assert db.execute(probe).fetchone() == (0, 3.5, None, None)

    def test_a_prepared_statement_follows_them(self, db):
        hour = "SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00Z'), current_setting('TimeZone')"
        for zone, expected in ("UTC", 0), ("Asia/Tokyo", 9), ("UTC", 0):
            db.execute("SELECT set_config('TimeZone', %s, false)", [zone])
            assert db.execute(hour, prepare=True).fetchone() == (expected, zone)

    def test_reset_goes_back_to_the_start_up_values(self, server):
        options = r"-c statement_timeout=1min --app.note=a\ b"
        with server.connect(options=options, application_name="tool") as db:
            db.execute("SET statement_timeout = 0; SET application_name = x; SET app.note = x")
            db.execute("RESET ALL")
            shown = [one(db, f"SHOW {name}") for name in ("statement_timeout", "app.note")]
            assert shown == ["1min", "a b"]
            assert db.info.parameter_status("application_name") == "tool"
        with pytest.raises(psycopg.OperationalError, match="unrecognized.*nonsense"):
            server.connect(options="-c nonsense=1")

    def test_show_all_and_pg_settings_agree(self, db):
        shown = [name for name, _, _ in db.execute("SHOW ALL")]
        assert shown == [name for (name,) in db.execute("SELECT name FROM pg_settings")]
        assert shown == sorted(shown, key=str.lower)  # they are found by bisection

    @pytest.mark.parametrize(
        ("statement", "error"),
        [
            ("SET DateStyle = German", errors.FeatureNotSupported),
            ("SET client_encoding = LATIN1", errors.FeatureNotSupported),
            ("SET standard_conforming_strings = off", errors.FeatureNotSupported),
            ("SET ROLE somebody", errors.InsufficientPrivilege),
            ("SET GLOBAL TimeZone = 'UTC'", errors.InsufficientPrivilege),
            ("SET memory_limit = '1TB'", errors.UndefinedObject),
            ("SELECT set_config('a.b', repeat('x', 16385), false)", errors.ProgramLimitExceeded),
            (
                "SELECT set_config('a.b' || range, repeat('x', 9999), false) FROM range(7)",
                errors.ProgramLimitExceeded,
            ),
            ("SET search_path = a" + ", a" * 32, errors.ProgramLimitExceeded),
            ("LOCK t", errors.FeatureNotSupported),
        ],
    )
    def test_what_would_not_be_honoured_is_refused(self, db, statement, error):
        with pytest.raises(error):
            db.execute(statement)

    def test_http_has_them_too(self, server):
        sql = "SET TIME ZONE 'Asia/Tokyo'; SELECT hour(TIMESTAMPTZ '2026-01-01 00:00:00Z') AS h"
        assert server.arrow(sql).to_pydict() == {"h": [9]}
        assert server.arrow("SHOW TimeZone").to_pydict() == {"TimeZone": ["UTC"]}
        with server.http() as client:
            answer = client.post("/v1/query", content=f"SET statement_timeout = 20; {ENDLESS}")
        assert "statement timeout" in answer.json()["error"]


@pytest.mark.parametrize("name", ["paths__stream", "paths"])
def test_the_search_path_leads_reads_and_writes_alike(server, name):
    with server.connect(server.create_catalog(name)) as db:
        db.execute("CREATE TABLE public.t (a TEXT); INSERT INTO public.t VALUES ('main')")
        db.execute("""SET search_path = "it's, ""odd"\"", absent, public""")
        assert one(db, "SELECT current_schemas(false)") == ["main"]
        assert db.execute("FROM t", prepare=True).fetchall() == [("main",)]

        db.execute("""CREATE SCHEMA "it's, ""odd"\""; CREATE TABLE t (a TEXT)""")
        db.execute("INSERT INTO t VALUES ('odd')")
        assert one(db, "SELECT current_schema()") == 'it\'s, "odd"'
        assert db.execute("FROM t", prepare=True).fetchall() == [("odd",)]
        assert db.execute("FROM public.t").fetchall() == [("main",)]

        db.execute("DROP TABLE t; INSERT INTO t VALUES ('main again')")
        assert one(db, "SELECT count(*) FROM main.t") == 2
        db.execute("SET search_path = ''")
        with pytest.raises(errors.InvalidSchemaName):
            db.execute("CREATE TABLE nowhere (a INT)")

        with pytest.raises(errors.DuplicateSchema):
            db.execute("CREATE SCHEMA public")
        db.execute("CREATE SCHEMA IF NOT EXISTS public; CREATE SCHEMA s; USE s")
        db.execute("CREATE TABLE t (a TEXT)")
        assert db.execute("FROM t").fetchall() == []
        assert one(db, "SELECT count(*) FROM public.t") == 2
        db.execute("USE weir; DISCARD ALL")
        assert db.execute("SELECT current_database(), count(*) FROM t").fetchone() == (name, 2)
    server.sql(f"DROP DATABASE {name}")


class TestStopping:
    @pytest.mark.parametrize("slow", [ENDLESS, "SELECT repeat('x', 999) FROM range(1000000000000)"])
    def test_a_statement_timeout_ends_only_that_statement(self, raw, slow):
        assert raw.ask(query(f"SET LOCAL statement_timeout = 30; {slow}")).endswith("E57014 ZI")
        assert b"statement timeout" in raw.bodies("E")[0]
        assert raw.ask(query("SELECT count(*) FROM range(3)")) == "T D C(SELECT 1) ZI"

    def test_an_idle_session_is_told_why_it_ends(self, raw):
        assert raw.ask(query("SET idle_session_timeout = 20")).endswith("ZI")
        assert raw.until() == "E57P05 ."

    def test_an_idle_transaction_is_rolled_back(self, db, raw):
        db.execute("CREATE TABLE idle (a INT)")
        script = "SET idle_in_transaction_session_timeout = 20; BEGIN; INSERT INTO idle VALUES (1)"
        assert raw.ask(query(script)).endswith("ZT")
        assert raw.until() == "E25P03 ."
        assert one(db, "SELECT count(*) FROM idle") == 0
        db.execute("DROP TABLE idle")

    def test_one_session_sees_cancels_and_ends_another(self, db, other):
        pid = other.info.backend_pid
        assert one(other, "SELECT pg_backend_pid()") == pid != db.info.backend_pid

        def activity():
            sql = "SELECT state, application_name, query FROM pg_stat_activity WHERE pid = %s"
            return db.execute(sql, [pid]).fetchone()

        other.execute("SET application_name = watched; BEGIN")
        assert activity() == ("idle in transaction", "watched", "BEGIN")
        other.execute("COMMIT")
        with ThreadPoolExecutor() as pool:
            running = pool.submit(other.execute, ENDLESS)
            try:
                wait_until(lambda: activity() == ("active", "watched", ENDLESS))
            finally:
                assert one(db, "SELECT pg_cancel_backend(%s)", pid)
            assert isinstance(running.exception(), errors.QueryCanceled)
        assert one(other, "SELECT count(*) FROM range(3)") == 3

        assert one(db, "SELECT pg_terminate_backend(%s)", pid)
        wait_until(lambda: activity() is None)
        with pytest.raises(errors.AdminShutdown):
            other.execute("SELECT 1")
        assert not one(db, "SELECT pg_terminate_backend(%s)", pid)


class TestCursors:
    def test_one_over_an_endless_query_is_read_only_as_far_as_it_is_fetched(self, db):
        with db.transaction(), db.cursor("endless") as cursor:
            cursor.execute("FROM range(%s)", [10**15])
            cursor.scroll(100_000)
            assert cursor.fetchmany(2) == [(100_000,), (100_001,)]

    def test_a_held_one_keeps_its_rows_on_disk_and_their_table_may_go(self, db):
        db.execute("CREATE TABLE held (n BIGINT); INSERT INTO held FROM range(50000)")
        with db.cursor("held", withhold=True) as cursor:
            cursor.execute("FROM held ORDER BY n")
            db.execute("DROP TABLE held; DISCARD TEMP")
            assert [n for (n,) in cursor.fetchall()] == list(range(50000))

    def test_their_number_is_limited(self, db):
        db.execute("BEGIN;" + "".join(f"DECLARE c{n} CURSOR FOR SELECT 1;" for n in range(1000)))
        with pytest.raises(errors.ProgramLimitExceeded, match="1000 cursors"):
            db.execute("DECLARE more CURSOR FOR SELECT 1")


def test_a_default_is_the_same_whether_it_is_named_or_omitted(server, catalog):
    with server.connect(catalog) as db:
        db.execute("""CREATE TABLE t (id INT, fixed TIMESTAMPTZ DEFAULT '2026-01-01 00:00',
            wall TIMESTAMP DEFAULT to_timestamp(0))""")
        db.execute("SET TIME ZONE 'Asia/Tokyo'; INSERT INTO t VALUES (1, DEFAULT, DEFAULT)")
        db.execute("INSERT INTO t (id) VALUES (2); INSERT INTO t (id) SELECT 3")
        db.execute("RESET TimeZone; INSERT INTO t (id) VALUES (4)")
        found = db.execute("SELECT fixed::TEXT, wall::TEXT FROM t ORDER BY id").fetchall()
    tokyo = "2025-12-31 15:00:00+00", "1970-01-01 09:00:00"
    assert found == [tokyo] * 3 + [("2026-01-01 00:00:00+00", "1970-01-01 00:00:00")]


def test_no_session_writes_to_the_servers_output(db):
    for sql in "CALL enable_logging(storage = 'stdout')", "PRAGMA enable_profiling":
        with pytest.raises(errors.FeatureNotSupported):
            db.execute(sql)
    assert one(db, "SELECT enable_logging FROM (SELECT 1 AS enable_logging)") == 1


def test_constants_are_named_by_the_dialect_with_or_without_duckdb(db):
    db.execute("SET weir.dialect = postgres")
    for tail in "", " WHERE true":
        cursor = db.execute(f"SELECT 1, 'a', NULL, true, 2 AS Two, 3 AS \"Three\"{tail}")
        assert [c.name for c in cursor.description] == ["?column?"] * 4 + ["two", "Three"]
