"""What clients have tripped over on other servers that imitate PostgreSQL, on one small table."""

import struct
from datetime import UTC, datetime

import pytest
import sqlalchemy as sa

from raw_postgres import COPY_DONE, RawClient, message, query

NOON = datetime(2026, 1, 2, 12, tzinfo=UTC)
ROW = (7, NOON, "é")


@pytest.fixture
def t(target):
    """Five like rows, three of them published, and one other."""
    target.sql("CREATE TABLE t(id BIGINT, ts TIMESTAMPTZ, s VARCHAR)")
    with target.connect() as db:
        db.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", [ROW] * 3)
        target.publish()
        db.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s)", [ROW, ROW, (8, None, None)])
    return target


def test_psql_describes_the_table_and_nothing_else(t):
    def psql(command):
        return [line.split("|") for line in t.run("psql", "-XAtc", command).splitlines()]

    varchar = "character varying" if t.kind == "postgres" else "text"
    columns = [["id", "bigint"], ["ts", "timestamp with time zone"], ["s", varchar]]
    assert [line[:2] for line in psql(r"\d t")] == columns
    assert [line[:2] for line in psql(r"\d+ t")] == columns
    assert psql(r"\dt") == psql(r"\d") == [["main", "t", "table", t.server.user]]
    t.sql("CREATE VIEW v AS SELECT id FROM t")
    assert psql(r"\dv") == [["main", "v", "view", t.server.user]]
    assert [line[0] for line in psql(r"\dn")] == ["main"]
    assert t.database in [line[0] for line in psql(r"\l")]


def test_regclass_and_set_config(t):
    [(oid,)] = t.sql("SELECT 't'::regclass::oid")
    joined = f"""SELECT relname, nspname, attname FROM pg_class c
        JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
        WHERE c.oid = {oid} AND attnum > 0 ORDER BY attnum"""
    assert t.sql(joined) == [("t", "main", name) for name in ("id", "ts", "s")]
    with t.connect() as db:
        assert db.execute("SELECT set_config('application_name','x',false)").fetchone() == ("x",)
        assert db.execute("SHOW application_name").fetchone() == ("x",)
        assert db.execute("SELECT 't'::regclass::oid").fetchone() == (oid,)


def test_text_is_known_by_its_receive_function_and_a_pooled_session_is_reset(t):
    received = """SELECT a.oid, proname FROM pg_type a JOIN pg_proc ON pg_proc.oid = a.typreceive
        WHERE typname IN ('text', '_text') ORDER BY 1"""
    with t.connect(prepare_threshold=None) as db:
        assert db.execute(received).fetchall() == [(25, "textrecv"), (1009, "array_recv")]
        for _ in range(2):
            assert db.execute("SHOW statement_timeout").fetchone() == ("0",)
            assert db.execute("SELECT max(s) FROM t", binary=True).fetchone() == ("é",)
            db.execute("SET statement_timeout = '1min'; CREATE TEMP TABLE t (other INT)")
            db.execute("DISCARD ALL")


def test_pgjdbc_gets_the_same_rows_each_time(t, java):
    printed = t.run(*java, "Repeated", env={"LC_ALL": "C.UTF-8"})
    assert printed.splitlines() == ["7 2026-01-02T12:00:00Z é"] * 5 * 11


def test_a_binary_cursor_gets_the_same_rows_each_time(t):
    with t.connect() as db:
        for _ in range(10):
            cursor = db.cursor(binary=True)
            assert cursor.execute("SELECT * FROM t WHERE id=%b", [7]).fetchall() == [ROW] * 5
        with db.transaction(), db.cursor("c", binary=True) as cursor:
            cursor.itersize = 2
            assert list(cursor.execute("SELECT * FROM t WHERE id=%b", [7])) == [ROW] * 5


def test_sqlalchemy_reflects_it(t):
    engine, metadata = sa.create_engine(t.url("postgresql+psycopg")), sa.MetaData()
    metadata.reflect(engine)
    engine.dispose()
    assert list(metadata.tables) == ["t"]
    types = {column.name: column.type.python_type for column in metadata.tables["t"].c}
    assert types == {"id": int, "ts": datetime, "s": str}


def test_duckdb_inserts_and_scans_every_row_once(t):
    with t.attach() as duck:
        duck.execute("INSERT INTO weir.main.t SELECT range, now(), 'x' FROM range(100, 20_000)")
        duck.execute("CALL pg_clear_cache(); SET pg_pages_per_task = 1")
        ids = [n for (n,) in duck.sql("SELECT id FROM weir.main.t").fetchall()]
    assert sorted(ids) == [*[7] * 5, 8, *range(100, 20_000)]


def test_the_binary_header_shares_a_message_with_the_first_row(server, catalog):
    header, trailer = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"
    row = struct.pack("!hiqii", 3, 8, 7, -1, 1) + b"x"
    server.sql("CREATE TABLE t(id BIGINT, ts TIMESTAMPTZ, s VARCHAR)", catalog)
    with RawClient(server).sign_in(catalog) as raw:
        raw.send(query("COPY t FROM STDIN (FORMAT BINARY)")).until("G")
        sent = (message("d", header + row), message("d", trailer), COPY_DONE)
        assert raw.ask(*sent) == "C(COPY 1) ZI"
        raw.ask(query("COPY t TO STDOUT (FORMAT BINARY)"))
        assert raw.bodies("d") == [header + row, trailer]
