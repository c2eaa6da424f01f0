"""The same statements about a session get the same messages from Weir as from PostgreSQL."""

import pytest

from pair import compare, lines, open_pair_with_table
from raw_postgres import SYNC, bind, describe, execute, message, parse, query, run, string


@pytest.fixture
def pair(server, catalog, postgres):
    with open_pair_with_table(server, catalog, postgres) as both:
        for client in (both.weir, both.postgres):
            client.ask(query("SET TimeZone = 'UTC'"))
        yield both


def without_unused_descriptions(heard):
    """Weir describes the rows only once it has the first."""
    return [a for a, b in zip(heard, [*heard[1:], "Z"], strict=True) if (a[0], b[0]) != ("T", "E")]


def agree(pair, script):
    compare(pair, [[query(line)] for line in lines(script)], without_unused_descriptions)


def test_values_are_read_and_shown_alike(pair):
    agree(
        pair,
        """
        SET application_name = 'Some tool'; SHOW application_name
        SET application_name TO Bare; SHOW "application_name"
        SET statement_timeout = 90000; SHOW statement_timeout
        SET statement_timeout = '1.5 h'; SHOW statement_timeout
        SELECT setting, unit, vartype, source FROM pg_settings WHERE name = 'statement_timeout'
        SET statement_timeout = -1
        SET statement_timeout = '3 parsecs'
        SET statement_timeout TO DEFAULT; SHOW statement_timeout
        SET work_mem = '2048kB'; SHOW work_mem
        SET enable_seqscan = fal; SHOW enable_seqscan
        SET enable_seqscan = maybe
        SET DateStyle = ISO, DMY; SHOW datestyle
        SET DateStyle = 'ISO, MDY'
        SET NAMES 'utf-8'; SHOW client_encoding
        SET extra_float_digits = 3; SHOW extra_float_digits
        SET search_path = a, "B c", '$user', public; SHOW search_path
        SET search_path = ''; SHOW search_path
        SET SCHEMA 'public'; SHOW search_path
        SET no_such_thing = 1
        SHOW no_such_thing
        SET server_version = '9'
        SHOW app.tenant
        SELECT current_setting('app.tenant')
        SELECT current_setting('app.tenant', true)
        SET app.tenant = 7; SHOW app.tenant; SELECT current_setting('app.tenant')
        RESET app.tenant; SHOW app.tenant
        SELECT set_config('application_name', 'by function', false)
        SELECT set_config('no_such_thing', '1', false)
        SELECT set_config('app.' || s, s, false) FROM t ORDER BY id
        SHOW app.c
        SET SESSION AUTHORIZATION DEFAULT; SET ROLE NONE; RESET ROLE
        SET client_min_messages = error; COMMIT
        RESET client_min_messages; COMMIT
        """,
    )


def test_variables_follow_their_transaction(pair):
    agree(
        pair,
        """
        BEGIN; SET application_name = 'undone'
        ROLLBACK; SHOW application_name
        BEGIN; SET application_name = 'kept'; SET LOCAL application_name = 'local'
        SHOW application_name
        COMMIT; SHOW application_name
        SET application_name = 'failed'; SELECT * FROM absent
        SHOW application_name
        BEGIN; SET application_name = 'aborted'
        SELECT * FROM absent
        SHOW application_name
        COMMIT; SHOW application_name
        BEGIN; SELECT set_config('application_name', 'local too', true)
        SAVEPOINT a; SET application_name = 'after'
        ROLLBACK TO a; SELECT current_setting('application_name')
        COMMIT
        SET LOCAL application_name = 'this query'; SHOW application_name
        SHOW application_name
        """,
    )


def test_time_zones(pair):
    values = (
        "SELECT TIMESTAMPTZ '2026-07-01 12:00:00+00', TIMESTAMPTZ '2026-01-01 12:00',"
        " date_trunc('day', TIMESTAMPTZ '2026-07-01 01:00:00+00'),"
        " TIMESTAMPTZ '2026-07-01 23:30:00+00'::date, current_setting('TimeZone')"
    )
    zones = ["'europe/berlin'", "'America/St_Johns'", "-7", "5.5", "'UTC+3'", "'Nowhere'"]
    zones.append("INTERVAL '+05:30' HOUR TO MINUTE")
    for number, zone in enumerate(zones, 10):
        insert = "INSERT INTO t (id, ts) VALUES ({}, {})".format
        agree(pair, f"SET TIME ZONE {zone}\n{values}")
        agree(pair, insert(number, "'2026-03-01 08:00'"))
        agree(pair, insert(number, "TIMESTAMP '2026-03-02 08:00'"))
        agree(pair, insert(number, "DATE '2026-03-03'"))
        agree(pair, f"INSERT INTO t (id, ts) SELECT {number}, TIMESTAMP '2026-03-04 08:00'")
        agree(pair, f"INSERT INTO t (id, ts) SELECT {number}, '2026-03-05 08:00'")
        pair.succeed(parse(insert(number, "$1")), bind(b"2026-03-06 08:00"), execute(), SYNC)
        copy = query("COPY t (id, ts) FROM STDIN")
        pair.succeed(copy, message("d", b"%d\t2026-03-07 08:00\n" % number), message("c"))
        agree(pair, f"SELECT ts FROM t WHERE id = {number} ORDER BY 1")
    agree(pair, "UPDATE t SET ts = '2026-03-08 08:00' WHERE id = 1; SELECT ts FROM t WHERE id = 1")


def test_modes(pair):
    agree(
        pair,
        """
        BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY; SHOW transaction_isolation
        SELECT count(*) FROM t
        COMMIT AND CHAIN; SHOW transaction_isolation; SHOW transaction_read_only
        INSERT INTO t (id) VALUES (4)
        ROLLBACK AND CHAIN
        SELECT 1; SET TRANSACTION ISOLATION LEVEL READ COMMITTED
        ROLLBACK; SHOW TRANSACTION ISOLATION LEVEL
        COMMIT AND CHAIN
        BEGIN; BEGIN; SET TRANSACTION READ ONLY; CREATE TABLE u (a INT)
        SELECT 1
        END
        ROLLBACK
        SET SESSION CHARACTERISTICS AS TRANSACTION READ ONLY, ISOLATION LEVEL READ UNCOMMITTED
        DELETE FROM t
        START TRANSACTION READ WRITE; INSERT INTO t (id) VALUES (4); SHOW transaction_isolation
        COMMIT
        RESET default_transaction_read_only
        BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY DEFERRABLE; SELECT count(*) FROM t; COMMIT
        INSERT INTO t (id) VALUES (5); COMMIT; INSERT INTO t (id) VALUES (6); SELECT * FROM absent
        INSERT INTO t (id) VALUES (7); BEGIN; INSERT INTO t (id) VALUES (8); ROLLBACK
        SELECT id FROM t ORDER BY id
        """,
    )


def test_savepoints(pair):
    agree(
        pair,
        """
        SAVEPOINT a
        RELEASE a
        ROLLBACK TO a
        BEGIN; SAVEPOINT a; INSERT INTO t (id) VALUES (4); ROLLBACK TO SAVEPOINT a
        INSERT INTO t (id) VALUES (5); SAVEPOINT b; INSERT INTO t (id) VALUES (6)
        SAVEPOINT b; INSERT INTO t (id) VALUES (7), (NULL)
        SELECT 1
        RELEASE b
        ROLLBACK TO c
        ROLLBACK TO b; SELECT id FROM t ORDER BY id
        RELEASE b; ROLLBACK TO "b"; SELECT id FROM t ORDER BY id
        SELECT s::int FROM t
        ROLLBACK TO B; INSERT INTO t (id) VALUES (8); RELEASE SAVEPOINT a
        COMMIT; SELECT id FROM t ORDER BY id
        BEGIN; SAVEPOINT a; DELETE FROM t WHERE id < 3; ROLLBACK TO a
        UPDATE t SET n = 1 WHERE id = 1; SAVEPOINT b; SELECT * FROM absent
        ROLLBACK TO b; COMMIT; SELECT id, n FROM t ORDER BY id
        BEGIN; INSERT INTO t (id) VALUES (9); SAVEPOINT a; SELECT * FROM absent
        COMMIT; SELECT count(*) FROM t
        """,
    )


def test_cursors(pair):
    agree(
        pair,
        """
        DECLARE c CURSOR FOR SELECT 1
        FETCH c
        CLOSE c
        BEGIN; DECLARE c NO SCROLL CURSOR FOR SELECT id FROM t ORDER BY id
        DECLARE h CURSOR WITH HOLD FOR SELECT id, s FROM t ORDER BY id
        DECLARE b BINARY CURSOR FOR SELECT id FROM t ORDER BY id
        INSERT INTO t (id) VALUES (4)
        FETCH c; FETCH 2 FROM b; FETCH NEXT IN h; MOVE 1 c; FETCH ALL c; FETCH c
        SELECT name, is_holdable, is_binary FROM pg_cursors ORDER BY name
        SAVEPOINT a; DECLARE gone CURSOR FOR SELECT 1; FETCH PRIOR c
        ROLLBACK TO a; FETCH b; FETCH gone
        ROLLBACK TO a; DECLARE c CURSOR FOR SELECT 1
        ROLLBACK TO a; COMMIT
        FETCH c
        FETCH h
        BEGIN; DECLARE undone CURSOR WITH HOLD FOR SELECT 1; ROLLBACK
        FETCH undone
        FETCH FORWARD ALL h; CLOSE h
        DECLARE h CURSOR WITH HOLD FOR SELECT 1; CLOSE ALL; FETCH h
        """,
    )


def test_scrolling_over_several_batches(pair):
    moves = (
        "FETCH 0, FETCH PRIOR, FETCH 2, FETCH 0, FETCH RELATIVE 0, MOVE 2044, FETCH 4,"
        " FETCH BACKWARD 5, FETCH ABSOLUTE 4097, FETCH RELATIVE -2050, FETCH -2, FETCH LAST,"
        " FETCH NEXT, FETCH NEXT, FETCH PRIOR, FETCH ABSOLUTE -3, MOVE BACKWARD ALL, FETCH FIRST,"
        " MOVE ALL, FETCH BACKWARD 2, FETCH ABSOLUTE 9999, FETCH RELATIVE -1, FETCH ABSOLUTE 0,"
        " MOVE ABSOLUTE 7, MOVE 0, FETCH ABSOLUTE -9999, FETCH 1"
    )
    rows = "SELECT n::bigint, n::text FROM generate_series(1, 5000) g(n)"
    agree(pair, f"DECLARE c SCROLL CURSOR WITH HOLD FOR {rows}")
    agree(pair, "\n".join(f"{move} FROM c" for move in moves.split(",")))


def test_prepared_statements(pair):
    agree(
        pair,
        """
        PREPARE one (bigint) AS SELECT s FROM t WHERE id = $1
        PREPARE two AS INSERT INTO t (id, s, day) VALUES ($1, $2, $3)
        PREPARE one AS SELECT 1
        PREPARE bad AS SELECT * FROM absent
        EXECUTE one (1 + 1)
        EXECUTE two (4, 'it''s', '2026-01-02'); EXECUTE two (5, NULL, NULL); EXECUTE one ('4')
        EXECUTE one
        EXECUTE one (1, 2)
        EXECUTE three
        SELECT name, from_sql, parameter_types::oid[] FROM pg_prepared_statements ORDER BY name
        DEALLOCATE one; EXECUTE one (1)
        DEALLOCATE one
        DEALLOCATE ALL; EXECUTE two (6, NULL, NULL)
        """,
    )


def test_sql_and_the_protocol_share_names(pair):
    ids = "SELECT id FROM t WHERE id > $1 ORDER BY id"
    compare(
        pair,
        [
            [parse(ids, "parsed"), SYNC, query("EXECUTE parsed (1)")],
            [query(f"PREPARE named AS {ids}"), bind(b"2", statement="named"), execute(), SYNC],
            [query("BEGIN"), bind(b"0", portal="p", statement="parsed"), execute("p", 1), SYNC],
            [query("MOVE FORWARD 1 p"), execute("p"), SYNC, query("CLOSE p")],
            [parse(f"DECLARE c CURSOR FOR {ids}"), describe("S"), bind(b"1"), execute(), SYNC],
            [describe("P", "c"), SYNC],
            [parse("FETCH 1 c"), describe("S"), bind(results=[1]), describe("P"), execute(), SYNC],
            [message("C", b"P" + string("c")), run("FETCH c"), SYNC, query("ROLLBACK")],
            [run("SET application_name = 'x'"), run("INSERT INTO t (id) VALUES (NULL)"), SYNC],
            [query("SHOW application_name")],
        ],
    )


def test_discarding(pair):
    pair.answers(query("RESET TimeZone"))
    agree(
        pair,
        """
        SET application_name = 'used'; PREPARE p AS SELECT 1; CREATE TEMP TABLE scratch (a INT)
        DECLARE c CURSOR WITH HOLD FOR SELECT 1
        BEGIN; DISCARD ALL
        ROLLBACK
        DISCARD ALL
        EXECUTE p
        FETCH c
        SELECT * FROM scratch
        CREATE TEMP TABLE scratch (a INT); SET application_name = 'used'
        CLOSE ALL; UNLISTEN *; SELECT pg_advisory_unlock_all(); DISCARD SEQUENCES; DISCARD PLANS
        DISCARD TEMP; RESET ALL
        SELECT * FROM scratch
        """,
    )
