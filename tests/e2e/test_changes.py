"""UPDATE, DELETE, TRUNCATE, MERGE and RETURNING on streams."""

from decimal import Decimal

import psycopg
import pytest
from psycopg import errors

from random_tables import SCALARS, assert_same, columns_sql, every_type, random_table

ROWS = "FROM t ORDER BY ALL"


@pytest.fixture
def db(server, catalog):
    with server.connect(catalog) as connection:
        connection.notices = []
        connection.add_notice_handler(lambda n: connection.notices.append(n.message_primary))
        yield connection


def rows(db, query=ROWS, parameters=None):
    return db.execute(query, parameters).fetchall()


def tag(db, query, parameters=None):
    return db.execute(query, parameters).statusmessage


def test_published_and_hot_rows_change(server, catalog, db):
    db.execute(
        "CREATE TABLE t (id INT, s VARCHAR DEFAULT 'none'); CREATE TABLE fixes (id INT, s TEXT)"
    )
    db.execute("INSERT INTO t SELECT range, 'old' FROM range(3); FLUSH")
    db.execute("INSERT INTO t SELECT range, 'hot' FROM range(3, 6)")
    assert tag(db, "UPDATE t SET s = upper(s) WHERE id IN (2, 3)") == "UPDATE 2"
    with server.lake(catalog) as lake:
        hidden = lake.sql("SELECT id, _weir_offset, _weir_time FROM t ORDER BY id").fetchall()

    # A row that matches twice changes once.
    db.execute("INSERT INTO fixes VALUES (0, 'a'), (0, 'a'), (5, 'b'), (5, 'b'), (9, 'c')")
    changed = (
        "UPDATE t AS x SET s = f.s || %s FROM fixes f WHERE f.id = x.id RETURNING *, x.id + %s"
    )
    assert sorted(rows(db, changed, ["!", 10])) == [(0, "a!", 10), (5, "b!", 15)]
    assert (
        tag(db, "DELETE FROM t USING fixes WHERE fixes.id = t.id AND t.id > %s", [0]) == "DELETE 1"
    )
    by_name = (
        f"UPDATE main.t SET (s) = ROW(DEFAULT) WHERE {catalog}.main.t.id IS NOT DISTINCT FROM 1"
    )
    assert rows(db, f"{by_name} RETURNING main.t.s") == [("none",)]
    last = "WITH m AS (SELECT max(id) FROM t) DELETE FROM t WHERE id = (FROM m) RETURNING t.*"
    assert rows(db, last) == [(4, "hot")]
    assert rows(db, "DELETE FROM t WHERE id = 99 RETURNING id") == []
    assert rows(db) == [(0, "a!"), (1, "none"), (2, "OLD"), (3, "HOT")]
    assert rows(db, "SELECT count(*), min(id), max(id), max(s) FROM t") == [(4, 0, 3, "none")]

    with server.lake(catalog) as lake:
        assert (
            lake.sql("SELECT id, _weir_offset, _weir_time FROM t ORDER BY id").fetchall()
            == hidden[:4]
        )
        inlined = "SELECT DISTINCT filename FROM t WHERE filename NOT LIKE '%.parquet'"
        assert lake.sql(inlined).fetchall() == []
    assert tag(db, "TRUNCATE TABLE t, fixes RESTART IDENTITY CASCADE") == "TRUNCATE TABLE"
    db.execute("INSERT INTO t VALUES (7, 'new')")
    assert rows(db, "FROM t UNION ALL FROM fixes") == [(7, "new")]
    counts = (
        f"SELECT acked_rows, published_rows FROM weir_streams() WHERE catalog_name = '{catalog}'"
    )
    assert rows(db, f"{counts} AND table_name = 't'") == [(7, 6)]
    assert db.notices == []


def test_values_are_stored_exactly_or_refused(db):
    db.execute(
        "CREATE TABLE t (id INT NOT NULL, d DECIMAL(30,2), f DOUBLE, i INTERVAL, b BLOB, l INT[]);"
        "INSERT INTO t (id, d, f) VALUES (1, 1.25, 1), (2, 3, 2); CREATE VIEW v AS FROM t"
    )
    before = rows(db)
    for statement, error, reason in [
        ("UPDATE t SET d = 1.005", errors.DataError, 'column "d"'),
        ("UPDATE t SET d = d * 1.5", errors.DataError, 'column "d"'),
        ("UPDATE t SET id = f + 0.5", errors.DataError, 'column "id"'),
        ("UPDATE t SET i = INTERVAL '1 microsecond'", errors.DataError, "milliseconds"),
        ("UPDATE t SET id = nullif(id, 2)", errors.NotNullViolation, 'column "id"'),
        ("UPDATE t SET _weir_offset = 0", errors.UndefinedColumn, "_weir_offset"),
        ("DELETE FROM t WHERE _weir_time < now()", errors.UndefinedColumn, "_weir_time"),
        ("UPDATE t SET f = 1, F = 2", errors.SyntaxError, "multiple assignments"),
        ("UPDATE t SET f = *", psycopg.Error, "one value"),
        ("UPDATE t SET f = unnest([1, 2])", psycopg.Error, "several values"),
        ("DELETE FROM t RETURNING error('late')", psycopg.Error, "late"),
        ("DELETE FROM t WHERE", errors.SyntaxError, "expression"),
        ("DELETE FROM nothing", errors.UndefinedTable, "nothing"),
        ("DELETE FROM v", psycopg.Error, "view"),
        (
            "INSERT INTO t (id) VALUES (1) ON CONFLICT DO NOTHING",
            errors.FeatureNotSupported,
            "keys",
        ),
    ]:
        with pytest.raises(error, match=reason):
            db.execute(statement)
    assert rows(db) == before

    exact = "1234567890123456789012345678.91"
    db.execute(f"UPDATE t SET d = {exact}, f = 'NaN', b = '\\x00ff', l = %s WHERE id = 1", [[1, 2]])
    found = rows(db, "SELECT d, b, l FROM t WHERE f > 100")
    assert found == [(Decimal(exact), b"\x00\xff", [1, 2])]


def test_every_type_survives_an_update(server, catalog, db):
    schema = every_type(SCALARS)
    data = random_table(schema, 3000, seed=5)
    db.execute(f"CREATE TABLE t ({columns_sql(schema)})")
    server.ingest(catalog, "t", data)
    itself = ", ".join(f'"{name}" = "{name}"' for name in data.column_names)
    assert tag(db, f"UPDATE t SET {itself} WHERE id >= 100") == "UPDATE 2900"
    assert_same(server.arrow("FROM t ORDER BY id", catalog), data)


@pytest.mark.parametrize(
    "value",
    ["a\0b", "{DATA_PATH}", "語" * 100, "z" * 300, "語" * 85 + "z" + "語"],
    ids=lambda v: ascii(v[:3]),
)
def test_no_value_spoils_the_lakes_statistics(server, catalog, db, value):
    """After a file without bounds, DuckLake takes the next file's for the whole table's."""
    db.execute("CREATE TABLE t (id INT, s TEXT, b BLOB, f DOUBLE)")
    db.execute("INSERT INTO t VALUES (1, 'm', 'm', 5), (2, 'n', 'n', 6)")
    data = value.encode()
    with db.transaction():
        db.execute("UPDATE t SET s = decode(%s), b = %s, f = 'inf' WHERE id = 2", [data, data])
        db.execute("INSERT INTO t VALUES (3, decode(%s), %s, '-inf')", [data, data])
        db.execute("UPDATE t SET id = id + 10, f = if(id = 3, 'nan', f) WHERE id > 1")
    db.execute("INSERT INTO t VALUES (4, 'q', 'q', 1); FLUSH")
    with server.lake(catalog) as lake:
        for condition, expected in [
            ("s = 'm'", [1]),
            ("b = 'm'", [1]),
            ("f = 5", [1]),
            ("f > 100", [12, 13]),
            ("s < 'm' OR s > 'q'", [12, 13]),
            ("s < 'm'" if value < "m" else "s > 'q'", [12, 13]),
            ("b < 'm'" if value < "m" else "b > 'q'", [12, 13]),
        ]:
            query = f"SELECT list(id ORDER BY id) FROM t WHERE {condition}"
            assert lake.sql(query).fetchall() == [(expected,)], condition
        stored = "SELECT s, _weir_offset, _weir_time IS NULL FROM t WHERE id > 10 ORDER BY id"
        assert lake.sql(stored).fetchall() == [(value, 1, False), (value, -1, False)]


def test_an_update_keeps_the_sign_of_zero_and_a_rollback_leaves_no_file(server, db):
    db.execute("CREATE TABLE t (id INT, f DOUBLE)")
    db.execute("INSERT INTO t SELECT range, ['0', '-0'][range % 2 + 1] FROM range(5000); FLUSH")
    files = set(server.data_dir.rglob("*.parquet"))
    db.execute("BEGIN; UPDATE t SET id = -id; ROLLBACK")
    assert set(server.data_dir.rglob("*.parquet")) <= files
    assert tag(db, "UPDATE t SET id = -id") == "UPDATE 5000"
    assert rows(db, "SELECT count(*) FILTER (signbit(f)), min(id) FROM t") == [(2500, -4999)]


def test_merge(db):
    db.execute(
        "CREATE TABLE t (id INT, n INT, s TEXT DEFAULT 'new'); CREATE TABLE s (id INT, n INT)"
    )
    db.execute("INSERT INTO t SELECT range, 10, 'old' FROM range(1, 6)")
    db.execute("INSERT INTO s VALUES (1, 5), (2, 0), (3, -1), (8, 8), (9, NULL)")
    merge = """
        MERGE INTO t USING s AS x ON t.id = x.id
        WHEN MATCHED AND x.n = 0 THEN DELETE
        WHEN MATCHED AND CASE WHEN x.n < 0 THEN true END THEN DO NOTHING
        WHEN MATCHED THEN UPDATE SET n = t.n + x.n, s = %s
        WHEN NOT MATCHED AND x.n IS NULL THEN INSERT VALUES (x.id, 0, 'null')
        WHEN NOT MATCHED THEN INSERT (n, id) VALUES (x.n, x.id)
        WHEN NOT MATCHED BY SOURCE AND t.id = %s THEN UPDATE SET s = 'alone'"""
    assert tag(db, merge, ["merged", 5]) == "MERGE 5"
    merged = [(1, 15, "merged"), (3, 10, "old"), (4, 10, "old"), (5, 10, "alone")]
    assert rows(db) == [*merged, (8, 8, "new"), (9, 0, "null")]
    with pytest.raises(psycopg.Error, match="a second time"):
        db.execute("MERGE INTO t USING (VALUES (1), (1)) v(id) USING (id) WHEN MATCHED THEN DELETE")


def test_merges_short_forms(db):
    db.execute("CREATE TABLE t (id INT, n INT); INSERT INTO t VALUES (1, 0)")
    for source, update, insert, expected in [
        ("(VALUES (1, %s), (2, 2)) v(id, x)", "", "", [(1, 7), (2, 2)]),
        (
            "(SELECT %s + id AS n, id FROM range(2, 4) r(id))",
            "BY NAME",
            "BY NAME",
            [(2, 9), (3, 10)],
        ),
        ("(VALUES (3, 0), (4, %s)) AS s(id, n)", "SET *", "VALUES (id, n)", [(3, 0), (4, 7)]),
    ]:
        actions = f"WHEN MATCHED THEN UPDATE {update} WHEN NOT MATCHED THEN INSERT {insert}"
        assert tag(db, f"MERGE INTO t USING {source} USING (id) {actions}", [7]) == "MERGE 2"
        assert rows(db)[-2:] == expected
    with pytest.raises(errors.SyntaxError, match="fewer columns"):
        db.execute("MERGE INTO t USING (SELECT 1 AS id) USING (id) WHEN MATCHED THEN UPDATE")


def test_rows_of_other_programs_and_columns_named_as_ducklakes_own(server, catalog, db):
    db.execute("CREATE TABLE t (id INT); CREATE TABLE r (rowid TEXT, filename TEXT)")
    db.execute("INSERT INTO t VALUES (1); INSERT INTO r VALUES ('a', 'x'), ('a', 'y'); FLUSH")
    with server.lake(catalog, read_only=False) as lake:
        lake.execute("INSERT INTO t (id) VALUES (2), (3); INSERT INTO t SELECT 4, 0, now()")
    assert tag(db, "UPDATE t SET id = id * 10 WHERE id IN (2, 4)") == "UPDATE 2"
    assert tag(db, "DELETE FROM t WHERE id = 3") == "DELETE 1"
    assert rows(db) == [(1,), (20,), (40,)]
    db.execute("UPDATE r SET rowid = 'b' WHERE filename = 'y'")
    assert rows(db, "FROM r ORDER BY ALL") == [("a", "x"), ("b", "y")]


def test_a_transaction_sees_its_corrections_and_commits_them_together(server, catalog, db):
    db.execute("CREATE TABLE t (id INT); CREATE TABLE u (id INT); CREATE VIEW v AS FROM t")
    db.execute("INSERT INTO t VALUES (1), (2); INSERT INTO u VALUES (1)")
    both = "FROM v UNION ALL FROM u ORDER BY ALL"
    with server.connect(catalog) as other:
        db.execute("BEGIN; DELETE FROM t; TRUNCATE u")
        assert rows(db, both) == [] and rows(other, both) == [(1,), (1,), (2,)]
        db.execute("ROLLBACK")

        db.execute("BEGIN; UPDATE t SET id = id + 10")
        other.execute("INSERT INTO t VALUES (3); INSERT INTO u VALUES (12)")
        assert tag(db, "DELETE FROM t WHERE id IN (FROM u)") == "DELETE 1"
        assert tag(db, "UPDATE t SET id = id + 10") == "UPDATE 1"
        assert rows(db) == [(21,)] and rows(other) == [(1,), (2,), (3,)]
        db.execute("COMMIT")
        assert rows(db) == rows(other) == [(3,), (21,)]


def test_a_transaction_inserts_into_the_streams_that_it_corrects(server, catalog, db):
    db.execute("CREATE TABLE t (id INT, s TEXT); CREATE TABLE u (id INT)")
    db.execute("INSERT INTO t VALUES (0, 'first')")
    for base in (10, 20):  # twice, since DuckLake gives such rows the same ids each time
        with db.transaction():
            db.execute("INSERT INTO t VALUES (%s, 'a'), (%s, 'b')", [base, base + 1])
            assert tag(db, "UPDATE t SET s = 'c' WHERE id = %s", [base]) == "UPDATE 1"
            db.execute("INSERT INTO t VALUES (%s, 'd')", [base + 2])
            assert rows(db, "SELECT s FROM t WHERE id >= %s ORDER BY id", [base]) == [
                ("c",),
                ("b",),
                ("d",),
            ]
    assert len(db.notices) == 2 and "part of its correction" in db.notices[0]
    assert tag(db, "DELETE FROM t WHERE id IN (10, 22)") == "DELETE 2"
    kept = [(0, "first"), (11, "b"), (12, "d"), (20, "c"), (21, "b")]
    assert rows(db) == kept

    for end, expected in [("ROLLBACK", kept), ("COMMIT", [(5, "copied")])]:
        db.execute("BEGIN; TRUNCATE t")
        with db.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write_row((5, "copied"))
        assert server.sql(ROWS, catalog) == kept
        db.execute(end)
        assert server.sql(ROWS, catalog) == expected

    for mixed in (
        "DELETE FROM t; INSERT INTO u VALUES (1)",
        "INSERT INTO u VALUES (1); DELETE FROM t",
    ):
        with pytest.raises(errors.FeatureNotSupported, match='"u" is not one'):
            db.execute(mixed)
    assert rows(db, "SELECT id FROM t UNION ALL FROM u") == [(5,)]


def test_what_would_wait_for_its_own_lock_is_refused(catalog, db):
    db.execute("CREATE TABLE t (id INT); INSERT INTO t VALUES (1)")
    for statement in (
        "FLUSH",
        "CREATE TABLE u (a INT)",
        "DROP TABLE t",
        f"DROP DATABASE {catalog}",
    ):
        db.execute("BEGIN; DELETE FROM t")
        with pytest.raises(errors.ActiveSqlTransaction):
            db.execute(statement)
        db.execute("ROLLBACK")
    db.execute("UPDATE t SET id = 2; FLUSH; UPDATE t SET id = id + 1; ALTER TABLE t ADD s TEXT")
    assert rows(db, "UPDATE t SET s = 'added' RETURNING *") == [(3, "added")]


def test_rows_from_before_a_change_of_columns_are_corrected(server, catalog, db):
    db.execute("CREATE SCHEMA s; CREATE TABLE s.t (id INT, gone INT, f DOUBLE)")
    db.execute("INSERT INTO s.t VALUES (1, 0, 1), (2, 0, 2), (3, 0, 3)")
    for change in ("DROP gone", "ADD n INT DEFAULT 7", "ALTER id TYPE BIGINT", "RENAME TO u"):
        db.execute(f"ALTER TABLE s.t {change}")
    db.execute("UPDATE s.u SET f = '-0' WHERE id = 1; UPDATE s.u SET n = n + 1 WHERE id < 3")
    expected = [(1, 0, 8), (2, 2, 8), (3, 3, 7)]
    assert rows(db, "FROM s.u ORDER BY id") == expected
    with server.lake(catalog) as lake:
        assert lake.sql("SELECT id, f, n FROM s.u ORDER BY id").fetchall() == expected


def test_insert_returns_the_rows_as_stored(db):
    db.execute("CREATE TABLE t (id UUID DEFAULT uuid(), n BIGINT, s TEXT DEFAULT 'x')")
    cursor = db.execute("INSERT INTO t (n) VALUES (%s), (2) RETURNING *", [1])
    assert cursor.statusmessage == "INSERT 0 2"
    returned = cursor.fetchall()
    returned += rows(db, "INSERT INTO t DEFAULT VALUES RETURNING t.id, main.t.n, s")
    many = "INSERT INTO t AS x (n) FROM range(%s) RETURNING x.id, n, s || %s"
    returned += db.execute(many, [5000, ""], prepare=True, binary=True).fetchall()
    assert len(returned) == 5003 and set(returned) == set(rows(db))
    with pytest.raises(errors.UndefinedColumn):
        db.execute("INSERT INTO t (n) VALUES (1) RETURNING _weir_offset")
    assert rows(db, "SELECT count(*) FROM t") == [(5003,)]


def test_parameters_and_returned_columns_are_described(db):
    db.execute("CREATE TABLE t (id INT, day DATE, n BIGINT)")
    for sql, parameters, columns in [
        ("UPDATE t SET day = $2, n = n + $3 WHERE id = $1", ["int4", "date", "int8"], []),
        ("DELETE FROM t WHERE day < $1 RETURNING n, id + $2", ["date", "int4"], ["int8", "int4"]),
        ("INSERT INTO t VALUES ($1, $2) RETURNING day", ["int4", "date"], ["date"]),
    ]:
        assert db.pgconn.prepare(b"", sql.encode()).error_message == b""
        described = db.pgconn.describe_prepared(b"")
        oids = [described.param_type(i) for i in range(described.nparams)]
        oids += [described.ftype(i) for i in range(described.nfields)]
        assert [psycopg.postgres.types[oid].name for oid in oids] == parameters + columns
