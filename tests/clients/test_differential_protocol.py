"""The same statements and messages get the same tags, SQLSTATEs and sequence of answers from Weir
as from a real PostgreSQL. Where they may not, docs/postgres.md says so."""

import struct

import pytest

from pair import compare, copy_in, lines, open_pair_with_table
from raw_postgres import (
    FLUSH,
    SYNC,
    bind,
    describe,
    execute,
    message,
    parse,
    query,
    run,
    string,
)

IDS = "SELECT id FROM t ORDER BY id"


@pytest.fixture
def pair(server, catalog, postgres):
    with open_pair_with_table(server, catalog, postgres) as opened:
        yield opened


def close(kind, name=""):
    return message("C", kind.encode() + string(name))


def insert(number):
    return f"INSERT INTO t (id) VALUES ({number})"


def outcome(heard):
    """Weir may find a fault a message later or sooner, and describe the rows first."""
    return [each for each in heard if each[0] in "CENZ"]


FAILING = """
    SELEC 1
    SELECT 1 +
    SELECT 'open
    SELECT 1 UNION SELECT 1, 2
    SELECT (SELECT id, s FROM t)
    SELECT * FROM missing
    SELECT * FROM missing.t
    SELECT missing FROM t
    SELECT t.missing FROM t
    SELECT missing.id FROM t
    SELECT * FROM t JOIN t AS other USING (missing)
    SELECT missing(1)
    SHOW missing
    SELECT abs(s) FROM t
    SELECT 1::missing
    SELECT id FROM t, t AS other
    SELECT x.id FROM t AS x, t AS x
    WITH w AS (SELECT 1), w AS (SELECT 2) SELECT 1
    SELECT date_trunc('day', '2026-01-01')
    SELECT s, count(*) FROM t
    SELECT 1 FROM t WHERE count(*) > 1
    SELECT sum(sum(id)) FROM t
    SELECT 1 FROM t WHERE row_number() OVER () > 1
    SELECT sum(id) OVER w FROM t
    SELECT lower(s) OVER () FROM t
    SELECT id FROM t ORDER BY 9
    SELECT (SELECT id FROM t)
    SELECT CASE WHEN b THEN id ELSE ts END FROM t
    SELECT 1 FROM t WHERE id > ts
    SELECT current_date::integer
    SELECT 1 LIMIT -1
    SELECT regexp_replace(s, '(', '') FROM t
    SELECT 'x'::integer
    SELECT '99999999999'::integer
    SELECT '1234.5'::numeric(3,1)
    SELECT 1234.5::numeric(3,1)
    SELECT 2147483647 + 1
    SELECT 'x'::boolean
    SELECT 'x'::uuid
    SELECT '{'::json
    SELECT 'x'::date
    SELECT 'x'::time
    SELECT 'x'::interval
    SELECT 'x'::timestamptz
    SELECT '2026-13-01'::date
    SELECT make_date(2026, 13, 1)
    SELECT now() AT TIME ZONE 'No/Where'
    INSERT INTO missing VALUES (1)
    INSERT INTO t (missing) VALUES (1)
    INSERT INTO t (id, id) VALUES (1, 1)
    INSERT INTO t (id) VALUES (1, 2)
    INSERT INTO t (id, s) VALUES (1)
    INSERT INTO t (id) VALUES (NULL)
    INSERT INTO t (id) VALUES ('x')
    INSERT INTO t (id) VALUES (1e30)
    INSERT INTO t (id) VALUES (now())
    INSERT INTO t (id, day) VALUES (1, 'x')
    INSERT INTO t (id, day) VALUES (1, '2026-02-30')
    INSERT INTO t (id, ts) VALUES (1, '2026-02-01 25:00')
    INSERT INTO t (id, a) VALUES (1, '{1')
    UPDATE t SET missing = 1
    UPDATE t SET id = NULL
    DELETE FROM missing
    COPY missing FROM STDIN
    COPY t (missing) TO STDOUT
    CREATE TABLE t (id INTEGER)
    CREATE TABLE other (id INTEGER, id INTEGER)
    CREATE TABLE other (id missing)
    CREATE TABLE missing.other (id INTEGER)
    CREATE VIEW t AS SELECT 1
    ALTER TABLE t ADD COLUMN id INTEGER
    ALTER TABLE t DROP COLUMN missing
    ALTER TABLE t RENAME COLUMN n TO s
    ALTER TABLE missing ADD COLUMN id INTEGER
    DROP TABLE missing
    DROP VIEW t
    DROP SCHEMA missing
    DROP DATABASE missing
    SET missing = 1
    SET TIME ZONE 'No/Where'
    SET server_version = '1'
    SET statement_timeout = 'soon'
    SAVEPOINT outside
    DECLARE outside CURSOR FOR SELECT 1
    FETCH missing
    CLOSE missing
    EXECUTE missing
    DEALLOCATE missing
"""


def test_failures_have_the_same_sqlstate(pair):
    for send in (lambda sql: [query(sql)], lambda sql: [run(sql), SYNC]):
        compare(pair, map(send, lines(FAILING)), outcome)
    assert all(outcome(pair.answers(query(sql))[1])[0][0] == "E" for sql in lines(FAILING))


SCRIPT = """
    SELECT id FROM t WHERE false
    VALUES (1), (2)
    TABLE t
    WITH w AS (SELECT 1) SELECT * FROM w
    INSERT INTO t (id) VALUES (4), (5)
    INSERT INTO t (id) SELECT id + 10 FROM t
    INSERT INTO t (id) VALUES (6) RETURNING id
    UPDATE t SET s = 'x' WHERE id > 10
    DELETE FROM t WHERE id > 12
    MERGE INTO t USING (SELECT 1 AS k) AS w ON id = k WHEN MATCHED THEN UPDATE SET s = 'y'
    COPY t TO STDOUT
    CREATE SCHEMA side
    CREATE SCHEMA side
    CREATE SCHEMA IF NOT EXISTS side
    CREATE TABLE side.kept AS SELECT id FROM t
    CREATE TABLE IF NOT EXISTS t (id INTEGER)
    CREATE VIEW v AS SELECT id FROM t
    DROP TABLE v
    DROP VIEW v
    COMMENT ON TABLE t IS 'x'
    ALTER TABLE t ADD COLUMN extra INTEGER
    ALTER TABLE t DROP COLUMN extra
    TRUNCATE side.kept
    DROP SCHEMA side
    DROP TABLE side.kept
    DROP SCHEMA side
    DROP TABLE IF EXISTS missing
    CREATE TEMP TABLE scratch (id INTEGER PRIMARY KEY CHECK (id > 0))
    INSERT INTO scratch VALUES (1)
    INSERT INTO scratch VALUES (1)
    INSERT INTO scratch VALUES (0)
    DROP TABLE scratch
    SET application_name = 'x'
    SHOW application_name
    RESET application_name
    RESET ALL
    PREPARE p AS SELECT 1
    PREPARE p AS SELECT 1
    EXECUTE p
    DEALLOCATE p
    DEALLOCATE ALL
    DISCARD ALL
    COMMIT
    ROLLBACK
    START TRANSACTION
    BEGIN
    SAVEPOINT a
    DECLARE c CURSOR FOR SELECT id FROM t
    FETCH 2 FROM c
    MOVE 1 IN c
    CLOSE c
    DISCARD ALL
    SELECT 1
    ROLLBACK TO a
    RELEASE missing
    ROLLBACK TO a
    RELEASE a
    END
    BEGIN READ ONLY
    INSERT INTO t (id) VALUES (7)
    COMMIT
    BEGIN
    ABORT
    TRUNCATE t
"""


@pytest.mark.parametrize(
    "send", [lambda sql: [query(sql)], lambda sql: [run(sql), SYNC]], ids=["simple", "extended"]
)
def test_commands_have_the_same_tags_and_notices(pair, send):
    compare(pair, map(send, lines(SCRIPT)), outcome)


def sequences():
    for nothing in ["", ";", " ; ;", "-- ping", "/* a /* nested */ comment */"]:
        yield [query(nothing)]
        yield parse(nothing), describe("S"), bind(), describe("P"), execute(), execute(), SYNC
    yield (query(f"{insert(4)};; {IDS}; -- end"),)
    yield query(f"{insert(5)}; SELECT missing; {insert(6)}"), query(IDS)
    yield query(f"{insert(7)}; COMMIT; {insert(8)}; SELECT missing"), query(IDS)
    yield query(f"{insert(9)}; BEGIN; {insert(10)}"), query("ROLLBACK"), query(IDS)
    yield parse("SELECT 1; SELECT 2"), SYNC
    yield parse("SELECT 1;; -- only one"), SYNC
    yield [query(b"SELECT '\xff'")]

    # Pipelines.
    each = parse(insert("$1"), "each"), bind(b"20", statement="each"), execute()
    yield *each, bind(None, statement="each"), execute(), run(insert(21)), SYNC, query(IDS)
    yield run(insert(22)), SYNC, run("SELECT missing"), run(insert(23)), SYNC, query(IDS)
    yield run(insert(24)), FLUSH, run(IDS), bind(b"x", statement="each"), SYNC, query(IDS)
    yield run("BEGIN"), run(insert(25)), SYNC, run("SELECT missing"), SYNC
    yield run(IDS), SYNC, run("COMMIT"), SYNC, query(IDS)
    yield SYNC, SYNC

    # Portals and row limits.
    few = parse("SELECT id FROM t WHERE id <= 3 ORDER BY id", "few")
    a, b = bind(portal="a", statement="few"), bind(portal="b", statement="few", results=[1])
    yield few, a, execute("a", 2), execute("a", 2), execute("a", 2), SYNC
    yield a, execute("a", 3), execute("a", 3), SYNC
    yield a, execute("a", 1), SYNC, execute("a", 1), SYNC
    yield query("BEGIN"), a, b, execute("a", 1), SYNC, execute("b", 2), describe("P", "b"), SYNC
    yield query(insert(26)), execute("a", 1), close("P", "b"), close("S", "none"), SYNC
    yield query("SAVEPOINT s"), query("SELECT missing"), execute("a"), SYNC
    yield query("ROLLBACK TO s"), execute("a"), SYNC, execute("b"), SYNC, query("ROLLBACK")
    yield query("BEGIN"), a, SYNC, query("COMMIT"), execute("a"), SYNC
    yield a, a, SYNC
    yield parse(insert(27)), bind(), execute(), execute(), SYNC, query(IDS)
    yield parse(insert("28), (29") + " RETURNING id"), bind(), execute("", 1), execute(), SYNC

    # SQL's names for statements and cursors are the protocol's.
    yield query("BEGIN"), a, SYNC, query("MOVE FORWARD 2 a"), execute("a"), SYNC
    yield query("CLOSE a"), execute("a"), SYNC, query("ROLLBACK")
    yield query("BEGIN"), query(f"DECLARE c CURSOR FOR {IDS}"), describe("P", "c"), SYNC
    yield query("FETCH 1 c"), close("P", "c"), SYNC
    yield query("FETCH 1 c"), query("ROLLBACK")
    yield query("BEGIN"), query(f"DECLARE c BINARY CURSOR FOR {IDS}"), query("FETCH 1 c; COMMIT")
    yield query("EXECUTE few"), query("PREPARE few AS SELECT 1")
    yield query("PREPARE p (BIGINT) AS SELECT s FROM t WHERE id = $1"), describe("S", "p"), SYNC
    yield (
        bind(b"2", statement="p"),
        execute(),
        SYNC,
        query("DEALLOCATE p"),
        describe("S", "p"),
        SYNC,
    )

    # Describe, Close and misuse.
    yield describe("S", "each"), describe("S", "few"), SYNC
    yield parse("SHOW TimeZone"), describe("S"), parse("BEGIN"), describe("S"), SYNC
    yield parse("COPY t TO STDOUT"), describe("S"), bind(), describe("P"), SYNC
    yield parse("UPDATE t SET s = $1 RETURNING id, s"), describe("S"), SYNC
    yield few, SYNC
    yield close("S", "few"), a, SYNC
    for missing in describe("S", "none"), describe("P", "none"), execute("none"):
        yield missing, SYNC
    yield parse(IDS), SYNC, query(";"), bind(), SYNC
    yield bind(statement="each"), SYNC
    yield bind(b"1", b"2", statement="each"), SYNC
    yield bind(b"1", statement="each", formats=[0, 0]), SYNC
    yield bind(b"1", statement="each", formats=[2]), SYNC
    yield bind(b"123456789", statement="each", formats=[1]), SYNC
    yield parse("SELECT $1", oids=[25]), bind(b"\xff"), SYNC
    yield describe("X"), SYNC

    # Formats, column by column, as pgjdbc asks for them from a statement's sixth run on.
    by_id = parse("SELECT id, s, id FROM t WHERE id = $1", "by_id", [23])
    yield by_id, SYNC
    for results in [], [1], [1, 0, 0], [0, 1, 1]:
        given = bind(struct.pack("!i", 2), statement="by_id", formats=[1], results=results)
        yield given, describe("P"), execute(), SYNC

    # COPY.
    yield *copy_in("COPY t (id, s) FROM STDIN", b"30\ta\n31\t\\N\n"), query(IDS)
    for bad in b"x\ta\n", b"32\n", b"32\ta\tb\n", b"\\N\ta\n", b"32\t\xff\n":
        yield copy_in("COPY t (id, s) FROM STDIN", b"33\ta\n" + bad)
    yield query("COPY t (id) FROM STDIN"), message("d", b"34\n"), message("f", b"no\0"), query(IDS)

    # A cursor is a portal, and either ends with the savepoint that it came after.
    yield query("BEGIN"), query(f"DECLARE c CURSOR FOR {IDS}"), query("SAVEPOINT a")
    yield describe("P", "c"), execute("c", 1), execute("c", 1), SYNC, query("FETCH c")
    yield execute("c"), execute("c"), SYNC
    yield parse(IDS), bind(portal="early"), execute("early", 1), SYNC, query("SAVEPOINT b")
    yield query(insert(40)), parse(IDS), bind(portal="late"), execute("late", 1), SYNC
    yield query("ROLLBACK TO b"), execute("early", 1), execute("late"), SYNC, query("ROLLBACK")

    # Reported variables.
    yield query("SET application_name = 'x'; SET TIME ZONE 'asia/tokyo'"), query("RESET TimeZone")
    yield query("BEGIN"), query("SET LOCAL application_name = 'y'"), query("ROLLBACK")
    yield run("SELECT set_config('application_name', 'z', false)"), SYNC


def test_sequences_of_messages_get_the_same_answers(pair):
    compare(pair, sequences())


def test_a_function_call_is_refused_and_the_session_goes_on(pair):
    call = message("F", struct.pack("!IHHH", 0, 0, 0, 0))
    ours, theirs = pair.answers(call, query(IDS))
    assert ours[0] == ("E", "ERROR", "0A000")
    assert ours[1:] == theirs[1:]


def test_the_differences_that_the_manual_lists(pair):
    """What Weir answers, and what PostgreSQL does: a SQLSTATE, or the first value and its type."""

    def gist(heard):
        errors = [each[2] for each in heard if each[0] == "E"]
        types = [each[1][0][0] for each in heard if each[0] == "T"]
        return errors[0] if errors else (types[-1], [e[1][0] for e in heard if e[0] == "D"][0])

    def echo(oid, text):
        return parse("SELECT $1", oids=[oid]), bind(text), describe("P"), execute(), SYNC

    def ask(sql):
        return [query(sql)]

    for messages, ours, theirs in [
        (ask("SELECT 'ab'::varchar(1)"), (25, b"ab"), (1043, b"a")),
        (ask("SELECT 'a'::char(2)"), (25, b"a"), (1042, b"a ")),
        (ask("SELECT '[1,2]'::jsonb"), (114, b"[1,2]"), (3802, b"[1, 2]")),
        (ask("SELECT 0.5::float"), (700, b"0.5"), (701, b"0.5")),
        (ask("SELECT (1 + 0.0001)::numeric"), (1700, b"1.000"), (1700, b"1.0001")),
        (ask("SELECT sum(1)"), (1700, b"1"), (20, b"1")),
        (ask("SELECT NULL"), (23, None), (25, None)),
        (ask("SELECT ARRAY[[1]]"), (114, b"[[1]]"), (1007, b"{{1}}")),
        (ask("SELECT ROW(1)"), (114, b'{"f1":1}'), (2249, b"(1)")),
        (ask("SELECT ARRAY[1, 2]::text"), (25, b"[1, 2]"), (25, b"{1,2}")),
        (echo(700, b"0.123456789"), "22003", (700, b"0.12345679")),
        (echo(1082, b"2026-01-02 03:04"), "22003", (1082, b"2026-01-02")),
        (echo(1082, b"January 2, 2026"), "22007", (1082, b"2026-01-02")),
        (
            echo(1114, b"2026-01-02 03:00+02"),
            (1114, b"2026-01-02 01:00:00"),
            (1114, b"2026-01-02 03:00:00"),
        ),
        (echo(1700, b"NaN"), (701, b"NaN"), (1700, b"NaN")),
        (echo(1007, b"[0:0]={7}"), (1007, b"{7}"), (1007, b"[0:0]={7}")),
        (echo(25, b"a\0"), (25, b"a\0"), "22021"),
        (echo(869, b"10.0.0.1"), (25, b"10.0.0.1"), (869, b"10.0.0.1")),
        (
            (parse("SELECT 'int4'::regtype"), bind(results=[1]), describe("P"), execute(), SYNC),
            "22003",
            (2206, struct.pack("!I", 23)),
        ),
        ((parse("SELECT 1"), bind(portal="p"), query("FETCH p")), "34000", (23, b"1")),
    ]:
        assert tuple(map(gist, pair.answers(*messages))) == (ours, theirs), messages
