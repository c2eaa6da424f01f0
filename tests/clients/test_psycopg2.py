"""psycopg2, which writes its parameters into the SQL."""

import io
from contextlib import closing

import psycopg2
import psycopg2.extras
import pytest

from targets import INSERT, ROWS, SELECT, row, rows

psycopg2.extras.register_uuid()


@pytest.fixture
def cursor(events):
    with closing(psycopg2.connect(**events.keywords())) as db:
        yield db.cursor()


def plain(found):
    return [tuple(bytes(v) if isinstance(v, memoryview) else v for v in r) for r in found]


def test_inserts_and_arrays(events, cursor):
    cursor.execute(INSERT, row(11))
    psycopg2.extras.execute_values(
        cursor, "INSERT INTO events VALUES %s", rows(12, 30), page_size=8
    )
    psycopg2.extras.execute_batch(cursor, INSERT, rows(31, 40))
    cursor.connection.commit()
    assert events.sql(SELECT) == rows(1, 40)
    cursor.execute(SELECT)
    assert plain(cursor) == rows(1, 40)

    cursor.execute("INSERT INTO events (id, tags, counts) VALUES (41, %s, %s)", ([], [1, None]))
    cursor.execute("SELECT tags, counts FROM events WHERE id = ANY(%s)", ([41, 42],))
    assert cursor.fetchall() == [([], [1, None])]
    cursor.execute("SELECT count(*) FROM events WHERE id = ANY(%s) OR id IN %s", ([], (1, 2)))
    assert cursor.fetchone() == (2,)
    cursor.connection.rollback()
    assert events.sql(SELECT) == rows(1, 40)


def test_copy_both_ways(events, cursor):
    dumped = io.StringIO()
    cursor.copy_expert(f"COPY ({SELECT}) TO STDOUT WITH CSV HEADER", dumped)
    dumped.seek(0)
    cursor.copy_expert("COPY events FROM STDIN WITH CSV HEADER", dumped)
    assert cursor.rowcount == 10
    cursor.copy_from(io.StringIO("15\t\\N\n"), "events", columns=("id", "s"))
    cursor.connection.commit()
    assert events.sql(SELECT) == [*sorted(ROWS * 2, key=lambda r: r[0]), row(15)]


def test_named_cursors_in_a_read_only_snapshot(events, cursor):
    db = cursor.connection
    db.set_session(isolation_level="REPEATABLE READ", readonly=True)
    with db.cursor("c") as named:
        named.itersize = 4
        named.execute(SELECT)
        assert plain([named.fetchone()]) == ROWS[:1]
        events.sql("INSERT INTO events (id) VALUES (15)")
        assert plain(named) == ROWS[1:]
    cursor.execute("SELECT count(*) FROM events")
    assert cursor.fetchone() == (10,)
    with pytest.raises(psycopg2.errors.ReadOnlySqlTransaction):
        cursor.execute(INSERT, row(11))
    db.reset()
    cursor.execute("SELECT count(*) FROM events")
    assert cursor.fetchone() == (11,)
