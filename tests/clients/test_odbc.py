"""psqlODBC, through unixODBC and pyodbc."""

from contextlib import closing
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pyodbc
import pytest

from targets import COLUMNS, ROWS


def connect(target, **options):
    driver = next(Path("/usr/lib").glob("*/odbc/psqlodbcw.so"))
    k = target.keywords()
    login = {"uid": k["user"], "pwd": k["password"], "database": k["dbname"]}
    return closing(
        pyodbc.connect(driver=str(driver), server=k["host"], port=k["port"], **login, **options)
    )


def test_browsing(events):
    with connect(events) as db:
        cursor = db.cursor()
        assert db.getinfo(pyodbc.SQL_DBMS_NAME) == "PostgreSQL"
        tables = [(t.table_cat, t.table_schem, t.table_name, t.table_type) for t in cursor.tables()]
        where = (events.database, "main")
        assert tables == [(*where, "events", "TABLE"), (*where, "recent", "VIEW")]
        columns = cursor.columns("events").fetchall()
        assert [(c.column_name, c.type_name) for c in columns] == [
            (name, type_name) for name, (_, type_name) in COLUMNS.items()
        ]
        assert [c.nullable for c in columns[:2]] == [0, 1]
        assert (columns[3].column_size, columns[3].decimal_digits) == (9, 2)
        assert cursor.getTypeInfo(pyodbc.SQL_BIGINT).fetchone().type_name == "int8"
        assert cursor.primaryKeys("events").fetchall() == []
        assert cursor.foreignKeys("events").fetchall() == []
        assert cursor.statistics("events").fetchall() == []
        assert cursor.procedures(schema="main").fetchall() == []


def test_parameters_and_transactions(target):
    given = (
        1,
        "it's é",
        Decimal("12.50"),
        0.125,
        date(2026, 1, 2),
        datetime(2026, 1, 2, 3),
        b"\0\xff",
    )
    insert = "INSERT INTO t VALUES (?, ?, ?, ?, ?, ?, ?)"
    with connect(target) as db:
        cursor = db.cursor()
        cursor.execute(
            "CREATE TABLE t (id INT, s TEXT, p NUMERIC(9, 2), x FLOAT8,"
            " d DATE, ts TIMESTAMP, b BYTEA)"
        )
        db.commit()
        assert cursor.execute(insert, given).rowcount == 1
        cursor.executemany(insert, [(n, *[None] * 6) for n in (2, 3)])
        with pytest.raises(pyodbc.Error, match="42P01"):  # the driver returns to its savepoint
            cursor.execute("SELECT * FROM absent")
        assert target.sql("SELECT count(*) FROM t") == [(0,)]
        db.commit()
        cursor.execute(insert, given)
        db.rollback()
        assert tuple(cursor.execute("SELECT * FROM t WHERE s = ?", given[1]).fetchone()) == given
        escapes = "SELECT {fn ucase(s)} FROM t WHERE d = {d '2026-01-02'}"
        assert cursor.execute(escapes).fetchval() == "IT'S " + target.sql("SELECT upper('é')")[0][0]
        assert cursor.execute("UPDATE t SET s = ? WHERE id > ?", "x", 1).rowcount == 2
        db.commit()
    assert target.sql("SELECT id, s FROM t ORDER BY id") == [given[:2], (2, "x"), (3, "x")]


@pytest.mark.parametrize("autocommit", [False, True])
def test_declare_and_fetch(events, autocommit):
    with connect(events, UseDeclareFetch=1, Fetch=3, autocommit=autocommit) as db:
        first = db.execute("SELECT id, s FROM events WHERE id > ? ORDER BY id", 0)
        found = first.fetchmany(4)
        assert db.execute("SELECT count(*) FROM events").fetchval() == 10
        found += first.fetchall()
        assert [tuple(r) for r in found] == [(r[0], r[2]) for r in ROWS]
