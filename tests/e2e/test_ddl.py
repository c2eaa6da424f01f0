"""A table's life in a streaming catalog, as one session and stock DuckDB see it."""

import datetime

import psycopg
import pyarrow as pa
import pytest
from psycopg import errors


class Session:
    """A connection that keeps its notices, in a catalog of its own."""

    def __init__(self, server, catalog):
        self.server, self.catalog, self.notices = server, catalog, []
        self.connection = server.connect(catalog, prepare_threshold=None)
        self.connection.add_notice_handler(
            lambda n: self.notices.append(f"{n.severity} {n.sqlstate}: {n.message_primary}")
        )

    def __call__(self, sql, parameters=None):
        self.notices.clear()
        self.cursor = self.connection.execute(sql, parameters)
        return self.cursor.fetchall() if self.cursor.description else None

    def names(self, relation):
        self(f"FROM {relation} LIMIT 0")
        return [column.name for column in self.cursor.description]

    def refuses(self, sql, sqlstate, words=""):
        with pytest.raises(psycopg.Error, match=words or None) as caught:
            self(sql)
        assert caught.value.sqlstate == sqlstate, (sql, caught.value)

    def agrees(self, answers):
        """Each query has its answer with hot rows, without, and in stock DuckDB."""
        assert {sql: self(sql) for sql in answers} == answers
        self("FLUSH")
        assert {sql: self(sql) for sql in answers} == answers
        with self.server.lake(self.catalog) as lake:
            assert {sql: lake.sql(sql).fetchall() for sql in answers} == answers


@pytest.fixture
def db(server, catalog):
    session = Session(server, catalog)
    with session.connection:
        yield session


def test_schemas_hold_streams_and_views(db):
    db('CREATE SCHEMA sales; CREATE SCHEMA "Odd ""one""/.."; CREATE TABLE t (a INT)')
    db('CREATE TABLE sales.t (b TEXT); CREATE TABLE "Odd ""one""/..".t AS SELECT 7 AS c')
    db("INSERT INTO t VALUES (1); INSERT INTO sales.t VALUES ('x')")
    db.server.ingest(db.catalog, "sales.t", pa.table({"b": ["y"]}))
    db("TRUNCATE TABLE ONLY t")
    db.server.ingest(db.catalog, "public.t", pa.table({"a": [1]}))
    db("CREATE VIEW sales.v AS SELECT a FROM t")  # the session's t, and not its neighbour
    db.agrees(
        {
            "SELECT b FROM sales.t ORDER BY b": [("x",), ("y",)],
            'SELECT c FROM "Odd ""one""/..".t': [(7,)],
            "FROM sales.v": [(1,)],
        }
    )
    for name in ("sales", "main", "public"):
        db.refuses(f"CREATE SCHEMA {name}", "42P06")
        db(f"CREATE SCHEMA IF NOT EXISTS {name}")
        assert db.notices == [f'NOTICE 42P06: schema "{name}" already exists, skipping']
    for name in ("_weir_x", "pg_x", "information_schema", "memory", db.catalog):
        with pytest.raises(psycopg.Error, match="reserved|ambiguous"):
            db(f"CREATE SCHEMA {name}")
    db.refuses("CREATE SCHEMA nowhere.s", "3D000")
    db.refuses("CREATE TABLE nowhere.t (a INT)", "3F000")
    db.refuses("DROP SCHEMA sales", "2BP01", "CASCADE")
    db.refuses("DROP SCHEMA public CASCADE", "2BP01")
    db.refuses("DROP SCHEMA nowhere", "3F000")
    db("CREATE VIEW outer_view AS FROM sales.t")
    db(f"DROP SCHEMA IF EXISTS nowhere, {db.catalog}.sales CASCADE")
    for gone in ("sales.t", "sales.v", "outer_view"):
        with pytest.raises((errors.UndefinedTable, errors.InvalidSchemaName)):
            db(f"FROM {gone}")
    db("CREATE SCHEMA sales; CREATE TABLE sales.t (z INT)")
    db.agrees({"SELECT count(z) FROM sales.t": [(0,)]})


def test_columns_come_and_go_over_published_and_hot_rows(db):
    db("CREATE TABLE t (id INT, a TEXT, b TEXT); INSERT INTO t VALUES (1, 'a1', 'b1'); FLUSH")
    db("INSERT INTO t VALUES (2, 'a2', 'b2')")
    db("ALTER TABLE t RENAME a TO x, RENAME b TO a, RENAME COLUMN x TO b, ADD c INT")
    db("INSERT INTO t (id, a, b, c) VALUES (3, 'b3', 'a3', 3)")
    db("ALTER TABLE ONLY t DROP COLUMN b, ADD COLUMN b TEXT, ADD n INT NOT NULL DEFAULT -5")
    db("INSERT INTO t (id, b, n) VALUES (4, 'new', 9)")
    assert db.names("t") == ["id", "a", "c", "b", "n"]
    rows = [(1, "b1", None, None, -5), (2, "b2", None, None, -5), (3, "b3", 3, None, -5)]
    db.agrees(
        {
            "SELECT id, a, c, b, n FROM t ORDER BY id": [*rows, (4, None, None, "new", 9)],
            "SELECT count(*) FROM t WHERE c IS NULL": [(3,)],
            "SELECT count(*) FROM t WHERE b IS NULL": [(3,)],
            "SELECT count(*) FROM t WHERE n = -5": [(3,)],
            "SELECT count(c), count(b), min(n), max(n) FROM t": [(1, 1, -5, 9)],
            "SELECT min(n) FROM t": [(-5,)],
            "SELECT n FROM t ORDER BY n LIMIT 1": [(-5,)],
        }
    )
    with db.server.lake(db.catalog) as lake:
        assert lake.sql("FROM t").columns == [*db.names("t"), "_weir_offset", "_weir_time"]


DEFAULTS = {
    "BOOLEAN": ("true", True),
    "TEXT": ("'NULL'", "NULL"),
    "VARCHAR(9)": ("'it''s'::character varying", "it's"),
    "VARCHAR": ("''", ""),
    "BYTEA": (r"'\x005c41'::bytea", b"\0\\A"),
    "DATE": ("DATE '2020-02-28' + 1", datetime.date(2020, 2, 29)),
    "INTERVAL": ("'26 hours'", datetime.timedelta(hours=26)),
    "DOUBLE PRECISION": ("0.1", 0.1),
    "BIGINT": ("NULL::BIGINT", None),
}


def test_an_added_columns_default_fills_older_rows_and_open_writes(db):
    db("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    adds = [f"ADD c{i} {kind} DEFAULT {sql}" for i, (kind, (sql, _)) in enumerate(DEFAULTS.items())]
    with db.server.connect(db.catalog) as other, other.transaction():
        other.execute("INSERT INTO t VALUES (2)")
        db(f"ALTER TABLE t {', '.join(adds)}, ADD seen TIMESTAMPTZ NOT NULL DEFAULT now()")
        other.execute("INSERT INTO t (id) VALUES (3)")
    db("ALTER TABLE t ALTER c0 SET DEFAULT false")  # which older rows must not notice
    columns = ", ".join(f"c{i}" for i in range(len(DEFAULTS)))
    db.agrees(
        {
            f"SELECT {columns} FROM t": [tuple(value for _, value in DEFAULTS.values())] * 3,
            "SELECT count(seen), count(DISTINCT seen) FROM t": [(3, 2)],
        }
    )
    db("INSERT INTO t (id) VALUES (4); ALTER TABLE t ALTER COLUMN c0 DROP DEFAULT")
    db("INSERT INTO t (id) VALUES (5)")
    assert db("SELECT c0 FROM t WHERE id > 3 ORDER BY id") == [(False,), (None,)]
    db.refuses("ALTER TABLE t ADD u UUID DEFAULT gen_random_uuid()", "0A000", "each row")
    db("ALTER TABLE t ADD u UUID, ALTER u SET DEFAULT gen_random_uuid()")
    db("INSERT INTO t (id) VALUES (6), (7)")
    db.agrees({"SELECT count(DISTINCT u) FROM t": [(2,)]})


def test_widening_keeps_every_value_and_the_lakes_statistics(db):
    db("CREATE TABLE t (i INT, f REAL, d DECIMAL(4,1), s STRUCT(x SMALLINT), l INT[], u UINTEGER)")
    db("ALTER TABLE t ALTER f SET DATA TYPE double precision, ADD n INT DEFAULT 3, ADD r REAL")
    db("INSERT INTO t VALUES (2147483647, 0.1, 1.5, {x: 1}, [1], 4000000000); FLUSH")
    assert db("SELECT max(i), max(d) > 1 FROM t") == [(2**31 - 1, True)]  # caches statistics
    with db.server.connect(db.catalog) as other, other.transaction():
        other.execute("INSERT INTO t VALUES (-1, 0, -2.5, {x: 2}, [2], 0)")
        db(
            'ALTER TABLE t ALTER COLUMN i TYPE bigint USING "i"::bigint,'
            " ALTER d TYPE numeric(20,1),"
            " ALTER s TYPE STRUCT(x BIGINT, y TEXT), ALTER l TYPE BIGINT[],"
            " ALTER n TYPE DECIMAL(30),"
            " ALTER u TYPE BIGINT USING CAST(u AS BIGINT), ADD m MAP(TEXT, INT[])"
        )
        assert db("SELECT max(i), max(d) > 1 FROM t") == [(2**31 - 1, True)]
    big = 9 * 10**9
    db(
        f"INSERT INTO t VALUES ({big}, 0, {big}, {{x: {big}, y: 'y'}}, [{big}], -1, 4, 0,"
        " MAP {'k': [1]})"
    )
    db.agrees(
        {
            "SELECT i, f, d, s.x, s.y, l, u, n, m['k'] FROM t ORDER BY i": [
                (-1, 0, -2.5, 2, None, [2], 0, 3, None),
                (2**31 - 1, 0.1, 1.5, 1, None, [1], 4 * 10**9, 3, None),
                (big, 0, big, big, "y", [big], -1, 4, [1]),
            ],
            f"SELECT count(*) FROM t WHERE i < {big} AND d < {big} AND u > -1 AND n < {big}": [
                (2,)
            ],
            "SELECT count(*) FROM t WHERE s.y IS NULL": [(2,)],
        }
    )
    for finer in ("r TYPE DOUBLE", "d TYPE DECIMAL(30,2)", "i TYPE DECIMAL(30,1)"):
        db.refuses(f"ALTER TABLE t ALTER {finer}", "0A000", "while its table is empty")
    for narrower in (
        "i TYPE INT",
        "i TYPE DOUBLE",
        "i TYPE UBIGINT",
        "i TYPE DECIMAL(18,0)",
        "i TYPE TEXT",
        "f TYPE REAL",
        "d TYPE DECIMAL(19,1)",
        "s TYPE STRUCT(x BIGINT)",
        "s TYPE STRUCT(y BIGINT, x TEXT)",
        "l TYPE INT[]",
        "i TYPE BIGINT USING i + 1",
    ):
        db.refuses(f"ALTER TABLE t ALTER {narrower}", "0A000", "add a column")


def test_not_null_covers_published_hot_and_staged_rows(db):
    db("CREATE TABLE t (a INT, b INT, c INT); ALTER TABLE t ADD z INT NOT NULL, DROP z")
    db("INSERT INTO t VALUES (NULL, 1, 1); FLUSH; INSERT INTO t VALUES (1, NULL, 1)")
    for action in ("ALTER a SET NOT NULL", "ALTER b SET NOT NULL", "ADD d INT NOT NULL"):
        db.refuses(f"ALTER TABLE t {action}", "23502", "contains null values")
    db("INSERT INTO t VALUES (NULL, NULL, 1)")  # a refusal leaves no fence
    with db.server.connect(db.catalog) as good, db.server.connect(db.catalog) as bad:
        good.execute("BEGIN; INSERT INTO t VALUES (2, 2, 2)")
        bad.execute("BEGIN; INSERT INTO t VALUES (3, 3, NULL)")
        db("ALTER TABLE t ALTER c SET NOT NULL")
        good.execute("COMMIT")
        with pytest.raises(errors.NotNullViolation, match="became NOT NULL"):
            bad.execute("COMMIT")
    db.refuses("INSERT INTO t VALUES (4, 4, NULL)", "23502")
    db("ALTER TABLE t ALTER c DROP NOT NULL; INSERT INTO t VALUES (5, 5, NULL)")
    db.agrees({"SELECT count(*), count(c), sum(c) FROM t": [(5, 4, 5)]})


def test_a_refused_alter_changes_nothing(db):
    db("CREATE TABLE t (a INT, b INT); CREATE VIEW v AS SELECT 1 AS x")
    for action, sqlstate in {
        "ADD a INT": "42701",
        "RENAME a TO B": "42701",
        "DROP z": "42703",
        "ALTER z SET NOT NULL": "42703",
        "ADD k INT PRIMARY KEY": "0A000",
        "ADD CONSTRAINT k UNIQUE (a)": "0A000",
        "ADD k INT[] DEFAULT [1]": "0A000",
        "OWNER TO admin": "0A000",
        "ADD k": "42601",
        "ADD k INT), (": "42601",
        "ALTER a SET DEFAULT 'x'": "22P02",
    }.items():
        db.refuses(f"ALTER TABLE t ADD fine INT, {action}", sqlstate)
    for action, words in {
        "ADD _weir_x INT": "reserved",
        "RENAME a TO _weir_time": "reserved",
        "RENAME TO _weir_t": "reserved",
        "DROP a, DROP b": "needs a column",
        "ADD k TEXT DEFAULT '{DATA' || '_PATH}'": "placeholder",
        "DROP a, " * 1024 + "DROP b": "at most 1024",
    }.items():
        with pytest.raises(psycopg.Error, match=words):
            db(f"ALTER TABLE t {action}")
    db.refuses("ALTER TABLE nope ADD a INT", "42P01")
    db.refuses("ALTER TABLE v ADD a INT", "42809")
    db("ALTER TABLE IF EXISTS nope ADD a INT")
    db("ALTER TABLE t ADD COLUMN IF NOT EXISTS a TEXT, DROP COLUMN IF EXISTS z")
    assert db.notices[0].count("skipping") == 2
    assert db.names("t") == ["a", "b"]


def test_a_renamed_table_keeps_its_rows_comments_and_open_writes(db):
    db("CREATE TABLE t (a INT); CREATE TABLE taken (a INT); INSERT INTO t VALUES (1)")
    db("COMMENT ON TABLE t IS 'old'; COMMENT ON TABLE t IS E'it''s\\n{DATA_PATH}'")
    db(f"COMMENT ON COLUMN {db.catalog}.main.t.a IS 'first'; COMMENT ON TABLE taken IS 'x'")
    db.refuses("ALTER TABLE t RENAME TO Taken", "42P07")
    with db.server.connect(db.catalog) as other, other.transaction():
        other.execute("INSERT INTO t VALUES (2)")
        db("ALTER TABLE t RENAME TO u; ALTER TABLE u RENAME a TO b; CREATE TABLE t (a INT)")
    db("INSERT INTO u VALUES (3); COMMENT ON TABLE taken IS NULL")
    db.agrees({"SELECT sum(b) FROM u": [(6,)], "SELECT count(*) FROM t": [(0,)]})
    described = (
        "SELECT obj_description('u'::regclass), col_description('u'::regclass, 1),"
        " obj_description('taken'::regclass)"
    )
    assert db(described) == [("it's\n{DATA_PATH}", "first", None)]
    db.refuses("COMMENT ON COLUMN u.a IS 'x'", "42703")
    db.refuses("COMMENT ON VIEW u IS 'x'", "42809")
    with db.server.lake(db.catalog) as lake:
        comment = "SELECT comment FROM duckdb_columns() WHERE column_name = 'b'"
        assert lake.sql(comment).fetchall() == [("first",)]


def test_create_table_as_is_whole_or_absent(db):
    db("CREATE TABLE s (a INT); INSERT INTO s VALUES (1); FLUSH; INSERT INTO s VALUES (2)")
    db("CREATE TABLE t (x) AS SELECT a, sum(a) OVER () AS total FROM s WHERE a < %s", [9])
    assert db.cursor.statusmessage == "SELECT 2" and "DECIMAL(38,0)" in db.notices[0]
    db("INSERT INTO t VALUES (3, 0); CREATE TABLE IF NOT EXISTS t AS SELECT 1")
    db("CREATE UNLOGGED TABLE empty AS TABLE s WITH NO DATA")
    failing = "SELECT if(range < 300000, range, error('late')) AS a FROM range(400000)"
    for create in ("CREATE TABLE never", "CREATE OR REPLACE TABLE t"):
        with pytest.raises(psycopg.Error, match="late"):
            db(f"{create} AS {failing}")
    db.refuses("CREATE TABLE t AS SELECT 1", "42P07")
    db.refuses("CREATE TABLE never (a, b) AS SELECT 1", "42601")
    db("CREATE OR REPLACE TABLE s AS SELECT a * 10 AS b FROM s")
    db("CREATE OR REPLACE TABLE empty (z TEXT); CREATE OR REPLACE TABLE fresh (z TEXT)")
    db.agrees(
        {
            "SELECT x, total::INT FROM t ORDER BY x": [(1, 3), (2, 3), (3, 0)],
            "SELECT sum(b)::INT FROM s": [(30,)],
            "SELECT count(z) FROM empty": [(0,)],
            "SHOW TABLES": [("empty",), ("fresh",), ("s",), ("t",)],
        }
    )


def test_views_see_hot_rows_and_mean_the_same_everywhere(db):
    db("CREATE TABLE t (a INT, b TEXT); INSERT INTO t VALUES (1, 'x'); FLUSH")
    db("CREATE VIEW every AS SELECT DISTINCT * FROM t UNION ALL SELECT 0, 'é' -- the end")
    db("CREATE VIEW named (n) AS WITH t AS (FROM every x WHERE x.a > 0) SELECT a, b FROM t")
    db(f"CREATE VIEW long AS SELECT main.t.a FROM {db.catalog}.main.t")
    db("CREATE VIEW starred AS SELECT main.t.a, (SELECT * FROM (SELECT 1)) AS one FROM main.t")
    db("INSERT INTO t VALUES (1, 'x'), (2, 'y'); COMMENT ON VIEW named IS 'kept'")
    db.agrees(
        {
            "FROM every ORDER BY a": [(0, "é"), (1, "x"), (2, "y")],
            "SELECT n, b FROM named ORDER BY n": [(1, "x"), (2, "y")],
            "SELECT count(*) FROM long": [(3,)],
            "SELECT count(*) FROM starred": [(3,)],
        }
    )
    db("CREATE TEMP TABLE t AS SELECT 9 AS a, 'z' AS b")
    assert db("SELECT max(a) FROM every") == [(2,)]
    with pytest.raises(psycopg.Error, match="temporary"):
        db("CREATE VIEW fleeting AS FROM t")
    db("DROP TABLE t; CREATE OR REPLACE VIEW named AS SELECT 5 AS n")
    db("ALTER VIEW named RENAME TO five; ALTER TABLE five RENAME TO v5")
    db("CREATE VIEW listing AS SELECT relname FROM pg_class WHERE relname = 'v5'")
    assert db("SELECT n, obj_description('v5'::regclass) FROM v5, listing") == [(5, "kept")]
    db.refuses("CREATE VIEW v5 AS SELECT 1", "42P07")
    db.refuses("CREATE OR REPLACE VIEW t AS SELECT 1", "42809")
    db.refuses("CREATE OR REPLACE TABLE v5 (a INT)", "42809")
    db.refuses("CREATE VIEW bad AS SELECT nope FROM t", "42703")
    db.refuses("CREATE VIEW bad AS WITH w AS (SELECT 1) DELETE FROM t", "42601")
    with pytest.raises(psycopg.Error, match="recursion"):
        db("CREATE OR REPLACE VIEW v5 AS FROM v5")
    with pytest.raises(psycopg.Error, match="is a view"):
        db("INSERT INTO v5 VALUES (1)")


def test_a_views_text_may_have_stray_quotes_and_ctes_named_as_tables(db):
    db("CREATE TABLE t (a INT); INSERT INTO t VALUES (1); CREATE TABLE u AS SELECT 5 AS a")
    views = {
        "SELECT a -- it's\n /* \" */ FROM t": [(1,)],
        "SELECT $$it's$$, E'\\'', 'a'\n'b' FROM t": [("it's", "'", "ab")],
        "TABLE t": [(1,)],
        "WITH t AS (SELECT *, 2 AS b FROM t) FROM t": [(1, 2)],
        "WITH x AS (FROM u), u AS (SELECT a + 1 AS a FROM x), y AS (FROM u) FROM y": [(6,)],
        "SELECT (WITH t AS (FROM u) SELECT a FROM t) AS b, * FROM t": [(5, 1)],
        "WITH t AS (FROM u) FROM t UNION ALL FROM t": [(5,), (5,)],
        "WITH RECURSIVE u AS (FROM t UNION ALL SELECT 2 FROM u WHERE a < 2) FROM u": [(1,), (2,)],
    }
    for number, query in enumerate(views):
        db(f"CREATE VIEW v{number} AS {query}")
    db("CREATE TEMP TABLE t AS SELECT 9 AS a; CREATE TEMP TABLE u AS SELECT 9 AS a")
    db.agrees({f"FROM v{n} ORDER BY ALL": rows for n, rows in enumerate(views.values())})


def test_views_hold_on_to_what_they_need(db):
    db("CREATE TABLE t (a INT, b INT, c INT); CREATE TABLE u (a INT)")
    db("INSERT INTO t VALUES (1, 2, 3)")
    db("CREATE VIEW v AS SELECT a, b FROM t; CREATE VIEW w AS FROM v; CREATE VIEW every AS FROM t")
    for sql in ("DROP TABLE u, t", "DROP VIEW v RESTRICT", "ALTER TABLE t DROP b"):
        db.refuses(sql, "2BP01")
    db.refuses("DROP TABLE v", "42809")
    db.refuses("DROP VIEW t", "42809")
    db.refuses("DROP TABLE u, nope", "42P01")
    db("ALTER TABLE t DROP c; ALTER TABLE t RENAME TO aside")
    assert db.notices[0].count("will fail") == 3
    db.refuses("FROM w", "42P01")
    assert db("FROM u") == []  # a broken view spoils nothing else
    db("ALTER TABLE aside RENAME TO t")
    assert db("FROM w") == db("FROM every") == [(1, 2)]
    db("ALTER TABLE t DROP b CASCADE")
    assert db.notices[0].count("drop cascades") == 2
    db.agrees({"SHOW TABLES": [("every",), ("t",), ("u",)], "FROM every": [(1,)]})
    db("DROP TABLE IF EXISTS u, nope, t, u CASCADE")
    db.agrees({"SHOW TABLES": []})


def test_ddl_in_a_transaction_takes_effect_at_once_and_says_so(db):
    db("CREATE TABLE t (a INT); BEGIN; INSERT INTO t VALUES (1)")
    for sql in ("ALTER TABLE t ADD b INT DEFAULT 2", "CREATE TABLE u AS FROM t", "CREATE SCHEMA s"):
        db(sql)
        assert db.notices[0].startswith("WARNING") and "ROLLBACK will not undo it" in db.notices[0]
    db("INSERT INTO t VALUES (3, 4)")
    assert db("FROM t ORDER BY a") == [(1, 2), (3, 4)]
    db("ROLLBACK")
    assert (db.names("t"), db("FROM t"), db("FROM u")) == (["a", "b"], [], [(1, 2)])


@pytest.mark.parametrize("rows", [1, 600_000])  # the second fills a side file
def test_a_transaction_drops_the_table_that_it_staged_rows_in(db, rows):
    db("CREATE TABLE t (n BIGINT); BEGIN; CREATE TABLE stage (s TEXT)")
    db(f"INSERT INTO stage SELECT sha256(range::TEXT) FROM range({rows})")
    db("INSERT INTO t SELECT count(*) FROM stage; SAVEPOINT p")
    for _ in range(12):
        db("INSERT INTO stage VALUES ('x'); INSERT INTO t VALUES (-1)")
    db("DROP TABLE stage; ROLLBACK TO p; INSERT INTO t VALUES (0); COMMIT")
    db.agrees({"SELECT n FROM t ORDER BY n": [(0,), (rows,)]})


def test_a_correction_does_not_carry_staged_rows_past_ddl(db):
    db("CREATE TABLE t (a INT)")
    for ddl, sqlstate in [
        ("ALTER TABLE t ALTER a SET NOT NULL", "23502"),
        ("CREATE OR REPLACE TABLE t (a INT)", "42P01"),
    ]:
        db("ALTER TABLE t ALTER a DROP NOT NULL")
        db("BEGIN; INSERT INTO t VALUES (NULL)")
        db.server.sql(ddl, db.catalog)
        db.refuses("DELETE FROM t WHERE a = 1", sqlstate, "during this write")
        db("COMMIT")
        assert db("FROM t") == []


def test_other_sessions_statements_and_results_across_ddl(db):
    db("CREATE TABLE t AS SELECT range::INT AS a, 1 AS b FROM range(50000)")
    db("INSERT INTO t SELECT range, 1 FROM range(50000, 100000)")
    insert, total, every = "INSERT INTO t (a) VALUES (%s)", "SELECT sum(a) FROM t", "FROM t LIMIT 1"
    with db.server.connect(db.catalog, prepare_threshold=0) as other:
        other.execute(insert, [0])
        before = other.execute(total).fetchone()[0]
        other.execute(every)
        other.pgconn.prepare(b"described", every.encode())
        assert other.pgconn.describe_prepared(b"described").nfields == 2
        with db.server.connect(db.catalog) as reader:
            rows = reader.cursor().stream("FROM t")
            first = next(rows)
            db("ALTER TABLE t DROP b, ADD c TEXT DEFAULT '7', ALTER a TYPE BIGINT")
            assert sum(b or 0 for _, b in [first, *rows]) == 100000
        other.execute(insert, [5])
        assert other.execute(total).fetchone()[0] == before + 5
        assert [column.name for column in other.execute(every).description] == ["a", "c"]
        refusal = other.pgconn.exec_prepared(b"described", []).error_message
        assert b"must not change result type" in refusal
        db("CREATE OR REPLACE TABLE t (a BIGINT)")
        other.execute(insert, [6])
        assert other.execute(total).fetchone()[0] == 6
        other.execute("BEGIN")
        other.execute(insert, [7])
        db("DROP TABLE t")
        with pytest.raises(errors.UndefinedTable):
            other.execute("COMMIT")


def test_outside_writers_carry_on_after_our_changes(db):
    db("CREATE TABLE t (a INT); ALTER TABLE t ADD b INT DEFAULT 1")
    with db.server.lake(db.catalog, read_only=False) as lake:
        lake.execute("INSERT INTO t (a) VALUES (1); CREATE VIEW theirs AS SELECT a FROM t")
    db("ALTER TABLE t ADD c INT DEFAULT 2, DROP b")
    with db.server.lake(db.catalog, read_only=False) as lake:
        lake.execute("INSERT INTO t (a) VALUES (2); CREATE TABLE beside (x INT)")
    db("INSERT INTO t VALUES (3, 3); CREATE VIEW ours AS SELECT 1")
    db.agrees(
        {
            "SELECT a, c FROM t ORDER BY a": [(1, 2), (2, 2), (3, 3)],
            "SELECT count(*) FROM theirs": [(3,)],
        }
    )
    with db.server.lake(db.catalog, read_only=False) as lake:
        lake.execute("INSERT INTO t (a) VALUES (4)")
        lake.execute("CALL ducklake_flush_inlined_data('lake', table_name => 't')")
        lake.execute("CALL ducklake_merge_adjacent_files('lake', 't')")
    assert db("SELECT sum(a), sum(c) FROM t") == [(10, 9)]


def test_a_snapshot_keeps_its_columns_and_ddl_waits_only_for_corrections(db):
    db("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2); FLUSH")
    db("INSERT INTO t VALUES (3, 4)")
    with db.server.connect(db.catalog) as other:
        other.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        before = other.execute("FROM t ORDER BY 1").fetchall()
        db("ALTER TABLE t RENAME a TO x, RENAME b TO a, DROP x, ADD b INT DEFAULT 9")
        assert other.execute("SELECT a, b FROM t ORDER BY 1").fetchall() == before
        other.execute("COMMIT; BEGIN; DELETE FROM t WHERE a = 2 AND b = 9")
        db("SET lock_timeout = 1")
        db.refuses("ALTER TABLE t DROP b", "55P03")
        other.execute("COMMIT")
    db("RESET lock_timeout; ALTER TABLE t ALTER a TYPE BIGINT; UPDATE t SET a = a + 4000000000")
    db.agrees({"SELECT a, b FROM t": [(4000000004, 9)]})


def test_tables_as_orms_spell_them_and_their_history(db):
    db(
        'CREATE TABLE public."t" ("serial" integer NOT NULL, s character varying(9) NULL'
        " DEFAULT 'x'::character varying, made timestamp with time zone DEFAULT CURRENT_TIMESTAMP)"
    )
    db("CREATE TABLE bare (LIKE t); CREATE TABLE full_copy (LIKE public.t INCLUDING ALL)")
    db("INSERT INTO bare VALUES (1); INSERT INTO full_copy VALUES (1)")
    assert db("SELECT bare.s, full_copy.s FROM bare, full_copy") == [(None, "x")]
    db.refuses("INSERT INTO bare VALUES (NULL)", "23502")
    db.refuses("CREATE TABLE k (a INT, id SERIAL NOT NULL)", "0A000", "no sequences")
    db("FLUSH")
    [(version,)] = db(f"SELECT max(snapshot_id) FROM ducklake_snapshots('{db.catalog}')")
    db('ALTER TABLE "public"."bare" ALTER COLUMN "serial" TYPE BIGINT, DROP COLUMN "made" CASCADE')
    db("INSERT INTO bare VALUES (9000000000, 'y'); FLUSH")
    assert db(f"FROM bare AT (VERSION => {version})") == [(1, None, None)]
    feed = f"ducklake_table_changes('{db.catalog}', 'main', 'bare', {version}, {version + 2})"
    assert db(f"SELECT serial FROM {feed} ORDER BY 1") == [(1,), (9000000000,)]
