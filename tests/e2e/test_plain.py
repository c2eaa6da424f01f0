"""Databases without `__stream`: DuckLake's SQL, COPY, and existing Parquet files."""

import math
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from psycopg import errors

ROWS = "FROM t ORDER BY ALL"


@pytest.fixture
def db(server):
    with server.connect(server.create_catalog("plain")) as connection:
        yield connection
    server.sql("DROP DATABASE plain")


def rows(db, query=ROWS, parameters=None):
    return db.execute(query, parameters).fetchall()


def test_ducklakes_sql_and_its_tags(db):
    merge = (
        "MERGE INTO t USING (VALUES (1), (500)) v(id) USING (id)"
        " WHEN MATCHED THEN UPDATE SET k = 9 WHEN NOT MATCHED THEN INSERT VALUES (v.id, 9)"
    )
    for statement, tag in [
        ("CREATE TABLE t (id INT, k INT)", "CREATE TABLE"),
        ("ALTER TABLE t SET PARTITIONED BY (k)", "ALTER TABLE"),
        ("INSERT INTO t SELECT range, range % 2 FROM range(100)", "INSERT 0 100"),
        ("UPDATE t SET id = id + 100 WHERE id >= 80", "UPDATE 20"),
        ("DELETE FROM t WHERE id BETWEEN 20 AND 79", "DELETE 60"),
        (merge, "MERGE 2"),
        ("ALTER TABLE t ADD COLUMN s TEXT DEFAULT 'x'", "ALTER TABLE"),
        ("COMMENT ON TABLE t IS 'things'", "COMMENT"),
        ("CREATE SCHEMA s", "CREATE SCHEMA"),
        ("CREATE TABLE s.u AS FROM t WHERE k = 9", "SELECT 2"),
        ("CREATE VIEW v AS SELECT count(*) FROM s.u", "CREATE VIEW"),
        ("CREATE MACRO twice(x) AS 2 * x", "CREATE MACRO"),
        ("TRUNCATE s.u", "TRUNCATE TABLE"),
        ("CALL plain.set_option('parquet_compression', 'zstd')", "CALL"),
    ]:
        assert db.execute(statement).statusmessage == tag
    assert rows(db, "SELECT twice(21), * FROM v") == [(42, 0)]
    assert rows(db, "SELECT count(*) FROM t AT (VERSION => 3)") == [(100,)]
    feed = "SELECT change_type, count(*) FROM table_changes('t', 4, 5) GROUP BY 1 ORDER BY 1"
    assert rows(db, feed) == [("delete", 60), ("update_postimage", 20), ("update_preimage", 20)]

    before, files = rows(db), "FROM ducklake_list_files('plain', 't')"
    deletes = f"SELECT count(delete_file) {files}"
    assert len(before) == 41 and rows(db, deletes) != [(0,)]
    db.execute("CALL ducklake_flush_inlined_data('plain')")
    assert rows(db, "CALL ducklake_rewrite_data_files('plain', delete_threshold => 0.01)")
    assert rows(db, deletes) == [(0,)]
    db.execute("CALL set_option('expire_older_than', '1 millisecond')")
    assert db.execute("CHECKPOINT").statusmessage == "CHECKPOINT"
    assert rows(db, "SELECT count(*) < 5 FROM snapshots()") == [(True,)]
    db.execute("CALL ducklake_cleanup_old_files('plain', cleanup_all => true)")
    db.execute("CALL ducklake_delete_orphaned_files('plain', cleanup_all => true)")
    assert rows(db) == before
    with pytest.raises(errors.ActiveSqlTransaction):
        db.execute("BEGIN; CHECKPOINT plain")


@pytest.mark.parametrize("kind", ["TABLE", "TEMP TABLE"])
def test_copy_stores_all_rows_or_none(db, kind):
    db.execute(f"CREATE {kind} t (id BIGINT NOT NULL, s TEXT DEFAULT 'x', l INT[])")
    cursor, many = db.cursor(), "".join(f"{i}\n" for i in range(200_000))
    with cursor.copy("COPY t (id) FROM STDIN") as copy:
        copy.write(many)
    assert cursor.statusmessage == "COPY 200000"
    with cursor.copy("COPY t FROM STDIN (FORMAT binary)") as copy:
        copy.set_types(["int8", "text", "int4[]"])
        copy.write_row((-1, None, [1, 2]))
    for last, error in [("x", errors.DataError), ("\\N", errors.NotNullViolation)]:
        with pytest.raises(error), cursor.copy("COPY t (id) FROM STDIN") as copy:
            copy.write(f"{many}{last}\n")
    with pytest.raises(errors.UndefinedColumn), cursor.copy("COPY t (nothing) FROM STDIN"):
        pass
    assert rows(db, "SELECT count(*), count(s), max(id) FROM t") == [(200_001, 200_000, 199_999)]
    assert rows(db, "FROM t WHERE id < 1 ORDER BY id") == [(-1, None, [1, 2]), (0, "x", None)]


def test_copy_is_part_of_its_transaction_and_exact(db):
    db.execute("BEGIN; CREATE TABLE t (i INTERVAL)")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("1 day\n")
    assert len(rows(db)) == 1
    refused = pytest.raises(errors.DataError, match="milliseconds")
    with refused, db.cursor().copy("COPY t FROM STDIN") as copy:
        copy.write("00:00:00.000001\n")
    db.execute("ROLLBACK")
    with pytest.raises(errors.UndefinedTable):
        rows(db)


def test_insert_returns_the_rows_as_stored(db):
    db.execute('CREATE TABLE t (n INT NOT NULL, "i""d" UUID DEFAULT uuid(), s TEXT DEFAULT \'x\')')
    with db.transaction():
        cursor = db.execute("INSERT INTO t (n) VALUES (%s), (2) RETURNING *", [1])
        assert cursor.statusmessage == "INSERT 0 2"
        returned = cursor.fetchall()
        many = (
            "WITH r AS (FROM range(%s) r(n)) INSERT INTO main.t BY NAME FROM r RETURNING main.t.*"
        )
        returned += rows(db, many, [3000])
    assert len(returned) == 3002 and set(returned) == set(rows(db))
    for failing in ("DEFAULT VALUES RETURNING n", "(n) VALUES (1) RETURNING error('late')"):
        with pytest.raises(errors.Error, match=r"NOT NULL|late"):
            db.execute(f"INSERT INTO t {failing}")
    assert rows(
        db, "SELECT count(*), (SELECT count(*) FROM duckdb_tables() WHERE temporary) FROM t"
    ) == [(3002, 0)]
    db.pgconn.prepare(b"", b"INSERT INTO t AS x (n) VALUES ($1) RETURNING x.s")
    described = db.pgconn.describe_prepared(b"")
    assert (described.param_type(0), described.fname(0)) == (23, b"s")


def test_rows_move_between_streams_and_plain_tables(db, catalog):
    db.execute(f"CREATE TABLE {catalog}.s (id INT); INSERT INTO {catalog}.s VALUES (1), (2)")
    db.execute(f"CREATE TABLE t AS FROM {catalog}.s")
    db.execute(f"INSERT INTO {catalog}.s SELECT id + 1 FROM t")
    db.execute(f"INSERT INTO t SELECT max(id) FROM {catalog}.s")
    joined = f"SELECT id, count(*) FROM t JOIN {catalog}.s USING (id) GROUP BY 1 ORDER BY 1"
    assert rows(db, joined) == [(1, 1), (2, 2), (3, 1)]
    assert db.execute(f"DELETE FROM {catalog}.s USING t WHERE s.id = t.id + 1").rowcount == 3
    assert db.execute(f"DELETE FROM t WHERE id IN (FROM {catalog}.s)").rowcount == 1
    with pytest.raises(errors.FeatureNotSupported, match="only one database"):
        db.execute(f"DELETE FROM t; DELETE FROM {catalog}.s")
    assert rows(db) == [(2,), (3,)]


def test_writers_take_turns(server, db):
    db.execute("CREATE TABLE t (n INT); CREATE TABLE counter AS SELECT 0 AS n")

    def write(statement):
        with server.connect("plain") as own:
            for _ in range(3):
                own.execute(statement)

    writes = ["INSERT INTO t FROM range(20)", "BEGIN; UPDATE counter SET n = n + 1; COMMIT"] * 2
    with ThreadPoolExecutor() as pool:
        list(pool.map(write, writes))
    assert rows(db, "SELECT count(*), (FROM counter) FROM t") == [(120, 6)]


def test_an_idle_writer_is_passed_and_told_to_retry(make_server):
    server = make_server("--correction-timeout", "200ms")
    with server.connect(server.create_catalog("plain")) as idle:
        idle.execute("CREATE TABLE t (n INT)")
        idle.execute("BEGIN; INSERT INTO t VALUES (1)")
        server.sql("INSERT INTO t VALUES (2)", "plain")
        with pytest.raises(errors.SerializationFailure):
            idle.execute("COMMIT")
        assert rows(idle) == [(2,)]


def test_a_prepared_call_of_ducklakes_functions_stays_current(db, catalog):
    for name in ("plain", catalog):
        db.execute(f"USE {name}; CREATE TABLE t (n INT)")
        counts = f"SELECT count(*), (SELECT count(*) FROM ducklake_list_files('{name}', 't'))"
        seen = []
        for _ in range(2):
            seen += db.execute(f"{counts} FROM snapshots()", prepare=True).fetchall()
            db.execute("INSERT INTO t FROM range(20); FLUSH")
        assert seen[1] == (seen[0][0] + 1, 1)


def test_existing_files_are_registered_once_and_read_rightly(make_server, tmp_path):
    folder = tmp_path / "files"
    folder.mkdir()

    def write(name, statistics=True, **columns):
        pq.write_table(pa.table(columns), folder / f"{name}.parquet", write_statistics=statistics)

    write("good", s=["x", "y"], n=[1, 2], f=[1.0, 2.0])
    write("bare", statistics=False, s=["a"], n=[10], f=[3.0])
    write("nan", s=["k", "l"], n=[3, 4], f=[-7.0, math.nan])
    write("narrow", s=["m"])
    (folder / "link.parquet").symlink_to(folder / "good.parquet")
    server = make_server("--import-dir", folder)
    with server.connect(server.create_catalog("plain")) as db:
        notices = []
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))

        def add(path, options="", table="t"):
            db.execute(
                f"CALL ducklake_add_data_files('plain', %s, %s{options})", [table, str(path)]
            )

        db.execute("CREATE TABLE t (s TEXT, n BIGINT, f DOUBLE)")
        with db.transaction():
            add(f"{folder}/good.parquet")
            add(f"{folder}/./good.parquet")
        with pytest.raises(errors.Error, match="allow_missing"):
            add(folder / "*.parquet")
        for _ in range(2):
            add(folder / "*.parquet", ", allow_missing => true, schema := 'main'")
        assert "copied into the database" in notices[1] and notices[1].endswith(": 3")
        assert notices[2] == "files skipped, since the table has them: 4"
        db.execute("INSERT INTO t SELECT 'q', 5, 5 FROM range(20)")

        def found(condition):
            return "".join(s for (s,) in rows(db, f"SELECT s FROM t WHERE {condition} ORDER BY s"))

        conditions = ["s = 'a'", "s > 'q'", "n IS NULL", "n > 5", "f > 100", "f < 0"]
        assert [found(c) for c in conditions] == ["a", "xy", "m", "a", "l", "k"]
        assert rows(db, "SELECT count(*), count(n), min(s), max(n) FROM t") == [(26, 25, "a", 10)]

        for statistics, value in [(False, "語" * 100), (True, "a\0"), (True, "{AUTHOR}")]:
            write("odd", statistics, s=[value], n=[1], f=[1.0])
            with pytest.raises(errors.FeatureNotSupported, match='column "s"'):
                add(folder / "odd.parquet")
            (folder / "odd.parquet").unlink()

        pq.write_table(pa.table({"s": ["z"]}), tmp_path / "outside.parquet")
        with pytest.raises(errors.InsufficientPrivilege):
            add(tmp_path / "outside.parquet")
        with pytest.raises(errors.Error, match="no file matches"):
            add(folder / "none*.parquet")
        with pytest.raises(errors.FeatureNotSupported, match="by itself"):
            db.execute("SELECT 1 FROM ducklake_add_data_files('plain', 't', 'x')")

        # DuckLake's clean-up deletes a dropped table's files, whoever else has them.
        db.execute("CREATE TABLE u (s TEXT, n BIGINT, f DOUBLE)")
        server.sql("CREATE TABLE s (s TEXT); INSERT INTO s VALUES ('streamed'); FLUSH")
        ((published,),) = server.sql(
            "SELECT data_file FROM ducklake_list_files('admin__stream', 's')"
        )
        add(published, ", allow_missing => true, ignore_extra_columns => true")
        add(folder / "good.parquet", table="u")
        assert (folder / "good.parquet").stat().st_nlink == 3
        db.execute("DROP TABLE t")
        db.execute("CALL ducklake_expire_snapshots('plain', older_than => now())")
        db.execute("CALL ducklake_cleanup_old_files('plain', cleanup_all => true)")
        db.execute("CALL ducklake_delete_orphaned_files('plain', cleanup_all => true)")
        assert (folder / "good.parquet").stat().st_nlink == 2
        assert rows(db, "SELECT s FROM u ORDER BY s") == [("x",), ("y",)]
        assert server.sql("FROM s") == [("streamed",)]

        db.execute("CREATE TABLE m (n BIGINT)")
        for n in (1, 2):
            pq.write_table(pa.table({"n": [n, 10 * n]}), folder / f"{n}.part")
        for change in ("CHECKPOINT", "DELETE FROM m WHERE n IN (2, 20)", "TRUNCATE m", "SELECT 1"):
            add(folder / "*.part", table="m")
            assert rows(db, "FROM m ORDER BY n") == [(1,), (2,), (10,), (20,)]
            db.execute(change)
            if change == "CHECKPOINT":
                assert len(rows(db, "FROM ducklake_list_files('plain', 'm')")) == 1

        pq.write_table(pa.table({"n": range(2000)}), folder / "large.part")
        for _ in range(2):
            with db.transaction():
                db.execute("TRUNCATE m")
                add(folder / "large.part", table="m")
        assert rows(db, "SELECT count(*) FROM m") == [(2000,)]

        db.execute("CREATE TABLE p (s TEXT, k INT); ALTER TABLE p SET PARTITIONED BY (k)")
        for k in (1, 2):
            (folder / f"k={k}").mkdir()
            write(f"k={k}/part", statistics=k == 1, s=[f"in {k}"])
        add(folder / "k=*/*.parquet", table="p")
        assert rows(db, "FROM p ORDER BY k") == [("in 1", 1), ("in 2", 2)]
        assert rows(db, "SELECT s FROM p WHERE k = 2") == [("in 2",)]
    server.sql("DROP DATABASE plain")
    assert len(list(folder.rglob("*.parquet"))) == 7


@pytest.mark.parametrize("value", ["repeat('語', 100)", "'z' || chr(0)"])
def test_a_file_without_bounds_hides_no_rows(server, db, value):
    db.execute("CREATE TABLE t (s TEXT)")
    for text in (value, "'m'", "'n'"):
        db.execute(f"INSERT INTO t SELECT {text} FROM range(20)")
    query = "SELECT count(*) FROM t WHERE s > 'x'"
    with server.lake("plain") as lake:
        assert rows(db, query) == rows(lake, query) == [(20,)]


def test_a_widened_column_can_be_filtered_at_once(db):
    db.execute("CREATE TABLE t AS SELECT range::INT AS a FROM range(30)")
    for change in ("TYPE BIGINT", "TYPE DECIMAL(20)", "DROP DEFAULT"):
        assert rows(db, "SELECT count(*), max(a) FROM t WHERE a > 9") == [(20, 29)]
        db.execute(f"ALTER TABLE t ALTER a {change}")


def test_inlining_is_set_for_each_table_once_there_is_a_view(db):
    option = "set_option('data_inlining_row_limit', 5"
    db.execute(f"CREATE TABLE t (a INT); CALL {option}); CREATE VIEW v AS FROM t")
    for call, parameters in [
        (f"CALL {option})", None),
        (f"CALL plain.{option}, schema => 'main', table_name => NULL)", None),
        ("FROM ducklake_set_option(%s, %s, 5)", ["plain", "data_inlining_row_limit"]),
    ]:
        with pytest.raises(errors.FeatureNotSupported, match="has views"):
            db.execute(call, parameters)
    db.execute(f"CALL {option}, table_name => 't'); CALL set_option('data_inlining_row_limit', 0)")
    db.execute("CALL set_option('parquet_version', 2)")
