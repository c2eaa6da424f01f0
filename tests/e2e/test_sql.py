"""Statements on catalogs and streams, whichever protocol carries them."""

import datetime as dt
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors


@pytest.fixture
def catalog(server):
    """One for all of these tests, since making a catalog costs more than most of them do."""
    server.sql("CREATE DATABASE IF NOT EXISTS sql__stream")
    return "sql__stream"


@pytest.fixture
def db(server, catalog):
    with server.connect(catalog) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS t (id BIGINT, ts TIMESTAMPTZ, s VARCHAR)")
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection
    used = "SELECT table_name FROM weir_streams() WHERE table_name <> 't' OR acked_rows > 0"
    for (table,) in server.sql(used, catalog):
        server.sql(f'DROP TABLE "{table}"', catalog)


def rows(db, query, params=None):
    return db.execute(query, params).fetchall()


def ids(db, table="t"):
    return [row[0] for row in rows(db, f"SELECT id FROM {table} ORDER BY id")]


class TestDatabases:
    def test_a_dropped_database_leaves_nothing_and_frees_its_name(self, make_server):
        server = make_server()
        name = "Odd \"name'/..__stream"
        quoted = '"' + name.replace('"', '""') + '"'
        server.sql(f"CREATE DATABASE {quoted}")
        server.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1); FLUSH", name)
        assert server.sql(f"FROM {quoted}.t") == [(1,)]
        [(uuid,)] = server.sql(
            "SELECT catalog_id FROM weir_ducklakes() WHERE catalog_name = %s", params=[name]
        )
        assert list(server.data_dir.rglob(uuid))

        server.sql(f"DROP DATABASE {quoted}")
        assert not list(server.data_dir.rglob(uuid))
        with pytest.raises(psycopg.OperationalError, match="does not exist"):
            server.connect(name)
        server.sql(f"CREATE DATABASE {quoted}")
        server.restart(kill=True)
        assert server.sql("FROM weir_streams()", name) == []

    @pytest.mark.parametrize("name", ["admin", "postgres", "weir", "ADMIN__stream"])
    def test_the_usual_names_lead_to_the_personal_catalog(self, server, name):
        assert server.sql("SELECT current_database()", name) == [("admin__stream",)]

    @pytest.mark.parametrize(
        ("statement", "message"),
        [
            ("CREATE DATABASE {}", "already exists"),
            ("CREATE DATABASE temp", "reserved"),
            ("CREATE DATABASE __weir_1", "reserved"),
            ("CREATE DATABASE " + "x" * 64, "63 bytes"),
            ("DROP DATABASE {}", "currently open"),
            ("DROP DATABASE admin__stream", "personal"),
            ("DROP DATABASE nowhere", "does not exist"),
        ],
    )
    def test_refusals(self, db, catalog, statement, message):
        with pytest.raises(psycopg.Error, match=message):
            db.execute(statement.format(catalog))

    def test_a_plain_catalog_is_an_ordinary_ducklake(self, server, db, catalog):
        db.execute("INSERT INTO t (id) VALUES (1), (2)")
        db.execute("CREATE DATABASE plain; USE plain")
        db.execute(f"CREATE TABLE p AS SELECT id FROM {catalog}.t")
        assert db.execute("UPDATE p SET id = id * 10").rowcount == 2
        with db.transaction(force_rollback=True):
            db.execute("DELETE FROM p")
            assert ids(db, "p") == []
        with pytest.raises(errors.FeatureNotSupported, match="one database"), db.transaction():
            db.execute("DELETE FROM p")
            db.execute(f"INSERT INTO {catalog}.t (id) VALUES (3)")
        with server.lake("plain") as lake:
            assert lake.execute("SELECT id FROM p ORDER BY id").fetchall() == [(10,), (20,)]
        db.execute(f"USE {catalog}; DROP DATABASE plain")
        assert ids(db) == [1, 2]

    def test_a_prepared_write_follows_use_and_cannot_commit_after_a_drop(self, server, db, catalog):
        for number, name in enumerate(("first_plain", "second_plain")):
            db.execute(f"CREATE DATABASE {name}; USE {name}; CREATE TABLE p (id INT)")
            db.execute("INSERT INTO p VALUES (%s)", [number], prepare=True)
        assert (ids(db, "first_plain.p"), ids(db, "second_plain.p")) == ([0], [1])

        db.execute(f"USE {catalog}; DROP DATABASE first_plain")
        with pytest.raises(errors.InvalidCatalogName, match="dropped"), db.transaction():
            db.execute("INSERT INTO second_plain.p VALUES (2)")
            server.sql("DROP DATABASE second_plain")
        assert ids(db) == []

    @pytest.mark.parametrize(
        "statement",
        [
            "CREATE TABLE memory.lost (id INT)",
            "CREATE SCHEMA memory.lost",
            "PRAGMA search_path = '{}.main'",
            "PRAGMA schema = 'memory.main'",
            "SET \"schema\" = '{}.main'",
            "PRAGMA copy_database('{0}_plain', '{0}')",
        ],
    )
    def test_nothing_leads_a_write_into_memory(self, db, catalog, statement):
        db.execute(f"CREATE DATABASE {catalog}_plain; USE {catalog}_plain")
        with pytest.raises(psycopg.Error, match="not supported|does not exist|unrecognized"):
            db.execute(statement.format(catalog))
        db.execute("RESET LOCAL search_path; RESET SESSION search_path; CREATE TABLE kept (id INT)")
        assert ids(db, f"{catalog}_plain.kept") == []
        db.execute(f"USE {catalog}; DROP DATABASE {catalog}_plain")


class TestTables:
    def test_a_recreated_table_starts_empty(self, db):
        db.execute("INSERT INTO t (id) VALUES (1); FLUSH; INSERT INTO t (id) VALUES (2)")
        db.execute("DROP TABLE t; CREATE TABLE t (id VARCHAR); INSERT INTO t VALUES ('new')")
        assert rows(db, "FROM t") == [("new",)]
        db.execute("FLUSH")
        assert rows(db, "FROM t") == [("new",)]

    def test_if_exists_turns_the_error_into_a_notice(self, db):
        db.execute("CREATE TABLE IF NOT EXISTS T (other INT); DROP TABLE IF EXISTS absent")
        assert [notice.endswith("skipping") for notice in db.notices] == [True, True]
        with pytest.raises(psycopg.Error, match="exists"):
            db.execute("CREATE TABLE T (other INT)")
        with pytest.raises(errors.UndefinedTable):
            db.execute("DROP TABLE absent")

    def test_types_that_ducklake_lacks_are_replaced_with_a_notice(self, db):
        db.execute("CREATE TABLE u (h HUGEINT, e ENUM('a', 'b'), a INT[2], s STRUCT(bit HUGEINT))")
        assert [row[1] for row in rows(db, "DESCRIBE u")] == [
            "DECIMAL(38,0)",
            "VARCHAR",
            "INTEGER[]",
            'STRUCT("bit" DECIMAL(38,0))',
        ]
        assert db.notices[0].count("is stored as") == 4
        big = 10**37 + 1
        db.execute(f"INSERT INTO u (h) SELECT {big}::HUGEINT; FLUSH")
        assert rows(db, "SELECT h FROM u") == [(Decimal(big),)]

    @pytest.mark.parametrize(
        ("statement", "message"),
        [
            ("CREATE TABLE u (id INT PRIMARY KEY)", "PRIMARY"),
            ("CREATE TABLE u (id INT CHECK (id > 0))", "CHECK"),
            ("CREATE TABLE u (id INT, twice AS (id * 2))", "generated"),
            ("CREATE TABLE u (v UNION(a INT)[])", '"v".*UNION'),
            ("CREATE TABLE u (_weir_offset INT)", "_weir"),
            ("CREATE TABLE u (a INT, A INT)", "already exists"),
            ("CREATE TABLE nowhere.u (a INT)", "nowhere"),
            ("CREATE TABLE u (" + ", ".join(f"c{i} INT" for i in range(4097)) + ")", "4096"),
            # These would otherwise land in memory, and be lost at the next start.
            ("CREATE MACRO u() AS 1", "CREATE MACRO"),
            ("CREATE SEQUENCE u", "CREATE SEQUENCE"),
            ("DROP VIEW t", "not a view"),
            ("ALTER VIEW t RENAME TO u", "not a view"),
        ],
        ids=lambda value: value[:40],
    )
    def test_what_a_stream_cannot_honour_is_refused(self, db, statement, message):
        with pytest.raises(psycopg.Error, match=message):
            db.execute(statement)
        assert rows(db, "SHOW TABLES") == [("t",)]

    def test_a_temporary_table_hides_a_stream_and_can_feed_one(self, db, catalog):
        db.execute("CREATE TEMP TABLE t (id INT); INSERT INTO t VALUES (7)")
        assert ids(db, f"{catalog}.t") == []
        db.execute(f"INSERT INTO {catalog}.t (id) FROM t; DROP TABLE t")
        db.execute("INSERT INTO t (id) VALUES (8)")
        assert ids(db) == [7, 8]

    def test_temporary_objects_of_every_kind_can_be_dropped(self, db):
        db.execute("CREATE TEMP MACRO twice(x) AS 2 * x; CREATE TEMP SEQUENCE counter")
        db.execute("CREATE TEMP TABLE scratch (id INT); CREATE INDEX by_id ON scratch (id)")
        db.execute("DROP INDEX by_id; DROP SEQUENCE counter; DROP MACRO twice")
        with pytest.raises(errors.UndefinedFunction):
            db.execute("SELECT twice(1)")

    def test_sql_reaches_no_file_outside_the_data_folder(self, server, db, tmp_path):
        (tmp_path / "private.csv").write_text("1\n")
        with pytest.raises(errors.InsufficientPrivilege):
            db.execute(f"FROM read_csv('{tmp_path}/private.csv')")
        mine = server.data_dir / "users/1/mine.csv"
        db.execute(f"COPY (SELECT 5 AS id) TO '{mine}'; INSERT INTO t (id) FROM '{mine}'")
        assert ids(db) == [5]


class TestInsert:
    def test_each_value_keeps_its_own_type(self, db):
        # As one DuckDB column these would all pass through DOUBLE.
        db.execute("INSERT INTO t (id) VALUES (9007199254740993), (2e0), (sqrt(9)), ('4'), (-5)")
        assert ids(db) == [-5, 2, 3, 4, 9007199254740993]

    @pytest.mark.parametrize(
        "source",
        [
            "VALUES (1), (2.5)",
            "VALUES (1), (5 / 2)",
            "VALUES (1), ('two')",
            "VALUES (1), (9223372036854775808)",
            "SELECT * FROM (VALUES (1.0), (2.5))",
        ],
    )
    def test_an_inexact_value_names_its_place_and_stores_nothing(self, db, source):
        with pytest.raises(psycopg.DataError) as refusal:
            db.execute(f"INSERT INTO t (id) {source}")
        assert "row 2" in str(refusal.value) and '"id"' in str(refusal.value)
        assert ids(db) == []

    @pytest.mark.parametrize(
        ("statement", "error"),
        [
            ("INSERT INTO t VALUES (1, NULL, 'a', 4)", errors.SyntaxError),
            ("INSERT INTO t (id, s) VALUES (1)", errors.SyntaxError),
            ("INSERT INTO t VALUES (1), (1, NULL)", errors.SyntaxError),
            ("INSERT INTO t (id) SELECT 1, 2", errors.SyntaxError),
            ("INSERT INTO t (id) VALUES (unnest([1, 2]))", psycopg.Error),
            ("INSERT INTO t (nope) VALUES (1)", errors.UndefinedColumn),
            ("INSERT INTO t BY NAME SELECT 1 AS nope WHERE false", errors.UndefinedColumn),
            ("INSERT INTO t (id, ID) VALUES (1, 2)", psycopg.Error),
            ("INSERT INTO nope VALUES (1)", errors.UndefinedTable),
        ],
    )
    def test_a_wrong_shape_stores_nothing(self, db, statement, error):
        with pytest.raises(error):
            db.execute(statement)
        assert ids(db) == []

    def test_defaults_fill_what_is_missing(self, db):
        db.execute(
            "CREATE TABLE d (id INT, n INT NOT NULL DEFAULT -7, s VARCHAR DEFAULT 'it''s',"
            " b BOOLEAN DEFAULT true, at_time TIMESTAMPTZ DEFAULT now(), u UUID DEFAULT uuid())"
        )
        db.execute("INSERT INTO d DEFAULT VALUES")
        db.execute("INSERT INTO d VALUES (1, DEFAULT), (DEFAULT, DEFAULT)")
        db.execute("INSERT INTO d BY NAME SELECT range AS ID FROM range(3000)")
        summary = "SELECT n, s, b, count(at_time), count(DISTINCT u) FROM d GROUP BY ALL"
        assert rows(db, summary) == [(-7, "it's", True, 3003, 3003)]
        with pytest.raises(errors.NotNullViolation):
            db.execute("INSERT INTO d (n) VALUES (NULL)")

    def test_parameters_stand_alone_or_in_expressions(self, db):
        noon = dt.datetime(2026, 1, 1, 12, tzinfo=dt.UTC)
        db.execute(
            "INSERT INTO t VALUES (%s, %s, upper(%s)), (%s + 1, %s, %s)",
            [1, noon, "a'b", 1, "2026-01-01T21:00:00+09:00", None],
        )
        assert rows(db, "FROM t ORDER BY id") == [(1, noon, "A'B"), (2, noon, None)]

    def test_long_values_lists_keep_their_order(self, db):
        count = 30_000
        cells = (
            f"({i}, NULL, {f'{i}::VARCHAR' if i % 9 == 0 else repr(str(i))})" for i in range(count)
        )
        assert db.execute("INSERT INTO t VALUES " + ",".join(cells)).rowcount == count
        db.execute("INSERT INTO t (id) VALUES " + ",".join(["(%s)"] * count), range(count))
        assert rows(db, "SELECT count(*), count(*) FILTER (id::VARCHAR = s) FROM t") == [
            (2 * count, count)
        ]

    def test_both_spellings_of_a_blob(self, db):
        db.execute("CREATE TABLE b (v BLOB)")
        db.execute(r"INSERT INTO b VALUES ('\x00ff'), ('\x00ff'::bytea), ('\x00\xFF')")
        assert rows(db, "SELECT DISTINCT v FROM b") == [(b"\x00\xff",)]

    @pytest.mark.parametrize("value", [b"", b"\x00", b"\x00\xff'\\"])
    def test_bytes_that_a_driver_spells_mean_the_same_everywhere(self, db, value):
        cursor = psycopg.ClientCursor(db)
        cursor.execute("CREATE TABLE b (v BLOB DEFAULT %s, vs BLOB[])", [value])
        cursor.execute("INSERT INTO b (vs) VALUES ([%s])", [value])
        cursor.execute("INSERT INTO b VALUES (%s, [%s])", [value] * 2)
        cursor.execute("INSERT INTO b SELECT %s, [%s]", [value] * 2)
        assert cursor.execute("FROM b WHERE v = %s", [value]).fetchall() == [(value, [value])] * 3

    def test_a_row_may_end_in_a_comma(self, db):
        db.execute("INSERT INTO t (id) VALUES (1,), (2,),")
        assert ids(db) == [1, 2]

    def test_a_narrow_column_of_a_wide_table_takes_any_number_of_rows(self, db):
        db.execute(f"CREATE TABLE w (id TINYINT, pad VARCHAR DEFAULT '{'x' * 9000}')")
        count = 62_000  # filled in, more than one batch may hold
        with db.transaction(force_rollback=True):
            with db.cursor().copy("COPY w (id) FROM STDIN") as copy:
                copy.write("1\n" * count)
            assert rows(db, "SELECT count(*) FROM w") == [(count,)]


class TestTransactions:
    def test_rows_show_to_their_transaction_and_to_others_at_commit(self, server, catalog, db):
        db.execute("CREATE TABLE u (id INT)")
        with db.transaction():
            db.execute("INSERT INTO t (id) FROM range(5000)")
            db.execute(
                "INSERT INTO t (id) SELECT id + 5000 FROM t UNION ALL SELECT -1 FROM t LIMIT 5000"
            )
            db.execute("INSERT INTO u SELECT count(*) FROM t")
            assert server.sql("SELECT count(*) FROM t", catalog) == [(0,)]
        assert server.sql("SELECT count(*), (FROM u) FROM t", catalog) == [(10_000, 10_000)]

    def test_a_failure_undoes_the_transaction(self, db):
        with pytest.raises(psycopg.Error):
            db.execute("INSERT INTO t (id) VALUES (1); SELECT error('stop')")
        db.execute("BEGIN; INSERT INTO t (id) VALUES (2)")
        with pytest.raises(errors.UndefinedTable):
            db.execute("FROM nope")
        with pytest.raises(errors.InFailedSqlTransaction):
            db.execute("SELECT 1")
        assert db.execute("COMMIT").statusmessage == "ROLLBACK"
        assert ids(db) == []

    def test_ddl_in_a_transaction_says_that_it_stays(self, db):
        db.execute("BEGIN; CREATE TABLE u (id INT); INSERT INTO u VALUES (1); ROLLBACK")
        assert "ROLLBACK will not undo it" in db.notices[0]
        assert ids(db, "u") == []

    def test_a_read_only_transaction_refuses_writes(self, db):
        with pytest.raises(psycopg.Error, match="read-only"):
            db.execute("BEGIN READ ONLY; INSERT INTO t (id) VALUES (1)")


class TestSession:
    def test_variables_belong_to_their_session(self, server, catalog, db):
        db.execute("SET application_name = 'mine'; SET TIME ZONE 'Etc/UTC'")
        assert rows(db, "SHOW APPLICATION_NAME") == [("mine",)]
        assert server.sql("SHOW application_name", catalog) == [("",)]
        db.execute("CREATE TEMP TABLE scratch (id INT)")
        db.execute("DISCARD ALL")
        assert rows(db, "SHOW application_name") == [("",)]
        assert rows(db, "SHOW TABLES") == [("t",)]

    def test_a_value_that_would_be_ignored_is_refused(self, db):
        with pytest.raises(errors.FeatureNotSupported, match="DateStyle"):
            db.execute("SET DateStyle = 'German'")

    def test_a_declared_parameter_type_decides_the_result(self, db):
        assert rows(db, "SELECT %s + 1, %s, %s", [1.5, "text", Decimal("1.25")]) == [
            (2.5, "text", Decimal("1.25"))
        ]

    def test_any_takes_a_list_of_strings_or_numbers(self, db):
        db.execute("INSERT INTO t (id, s) VALUES (1, 'a,b'), (2, 'NULL'), (3, 'c')")
        wanted = ["a,b", "NULL", None]
        assert rows(db, "SELECT id FROM t WHERE s = ANY(%s) ORDER BY id", [wanted]) == [(1,), (2,)]
        assert rows(db, "SELECT %s FROM t WHERE s <> ALL(%s)", ["x", wanted[:2]]) == [("x",)]
        assert rows(db, "SELECT s FROM t WHERE id = ANY(%s)", [[3, 4]]) == [("c",)]
        assert rows(db, "SELECT s FROM t WHERE id = ANY(%s)", [None]) == []

    def test_a_prepared_query_sees_fresh_rows(self, db):
        for count in range(1, 4):
            db.execute("INSERT INTO t (id) VALUES (%s)", [count], prepare=True)
            found = db.execute("SELECT count(*) FROM t WHERE id > %s", [0], prepare=True)
            assert found.fetchall() == [(count,)]
            db.execute("FLUSH")
