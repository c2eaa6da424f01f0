"""psycopg 3."""

from datetime import timedelta

import psycopg
import pytest
from psycopg.types import TypeInfo
from psycopg.types.json import Jsonb

from targets import COLUMNS, INSERT, ROWS, SELECT, row, rows

TYPES = [name if name[0] != "_" else f"{name[1:]}[]" for _, name in COLUMNS.values()]


def test_values_in_text_and_binary(events):
    with events.connect(autocommit=False) as db:
        db.execute(INSERT.replace("%s", "%t"), row(11))
        db.execute(INSERT.replace("%s", "%b"), row(12))
        cursor = db.cursor()
        cursor.executemany(INSERT, rows(13, 40))
        assert cursor.rowcount == 28
        for binary in (False, True):
            for n in range(1, 13):  # prepared from the fifth on
                found = db.execute("SELECT * FROM events WHERE id = %s", [n], binary=binary)
                assert found.fetchall() == [row(n)]
        price = db.execute(SELECT).description[3]
        assert (price.name, price.precision, price.scale) == ("price", 9, 2)
        among = db.execute("SELECT count(*) FROM events WHERE id = ANY(%s)", [[1, 40, 41]])
        assert among.fetchone() == (2,)
        echo = db.execute("SELECT %s, %s, %s", [Jsonb({"a": [1]}), timedelta(1, 2, 3), None])
        assert echo.fetchone() == ({"a": [1]}, timedelta(1, 2, 3), None)
    assert events.sql(SELECT) == rows(1, 40)


def test_a_pipeline_commits_or_fails_as_one(events):
    with events.connect() as db:
        with db.pipeline():
            for values in rows(11, 20):
                db.execute(INSERT, values)
            count = db.execute("SELECT count(*) FROM events")
        assert count.fetchone() == (20,)
        with pytest.raises(psycopg.errors.NotNullViolation), db.pipeline():
            db.execute(INSERT, row(21))
            db.execute("INSERT INTO events (id) VALUES (%s)", [None])
        assert db.execute(SELECT).fetchall() == rows(1, 20)


def test_copy_both_ways(events):
    with events.connect(autocommit=False) as db:
        for form, given in (("text", rows(11, 20)), ("binary", rows(21, 30))):
            with db.cursor().copy(f"COPY events FROM STDIN (FORMAT {form})") as copy:
                copy.set_types(TYPES)
                for values in given:
                    copy.write_row(values)
            with db.cursor().copy(f"COPY ({SELECT}) TO STDOUT (FORMAT {form})") as copy:
                copy.set_types(TYPES)
                assert list(copy.rows()) == rows(1, given[-1][0])
    assert events.sql(SELECT) == rows(1, 30)


def test_named_cursors(events):
    with events.connect(autocommit=False) as db:
        for binary in (False, True):
            with db.cursor("c", binary=binary) as cursor:
                cursor.itersize = 3
                cursor.execute("SELECT * FROM events WHERE id > %s ORDER BY id", [1])
                assert cursor.fetchmany(2) == ROWS[1:3]
                cursor.scroll(2)
                assert db.execute("SELECT count(*) FROM events").fetchone() == (10,)
                assert list(cursor) == ROWS[5:]
        with db.cursor("held", withhold=True) as cursor:
            assert cursor.execute(SELECT).fetchone() == ROWS[0]
            db.commit()
            assert cursor.fetchall() == ROWS[1:]
        assert list(db.cursor().stream(SELECT)) == ROWS


def test_nested_transactions(events):
    with events.connect() as db, db.transaction():
        db.execute(INSERT, row(11))
        with db.transaction():
            db.execute(INSERT, row(12))
        with pytest.raises(psycopg.errors.UndefinedTable), db.transaction():
            db.execute("SELECT * FROM absent")
        if events.kind != "plain":  # DuckDB cannot undo part of a transaction
            with db.transaction():
                db.execute(INSERT, row(13))
                raise psycopg.Rollback
        assert events.sql(SELECT) == ROWS
    assert events.sql(SELECT) == rows(1, 12)


def test_type_info(target):
    with target.connect(autocommit=False) as db:
        info = TypeInfo.fetch(db, "bigint")
        assert (info.name, info.oid, info.array_oid, info.regtype) == ("int8", 20, 1016, "bigint")
        assert TypeInfo.fetch(db, "hstore") is None
