"""DuckDB's postgres extension."""

import duckdb
import pytest

from targets import COLUMNS, ROWS

COUNT = 300_000


@pytest.fixture
def duck(events):
    with events.attach() as db:
        yield db


def test_listing_and_reading(duck):
    listed = duck.sql(
        "SELECT schema, name FROM (SHOW ALL TABLES) WHERE schema = 'main' ORDER BY ALL"
    )
    assert listed.fetchall() == [("main", "events"), ("main", "recent")]
    described = duck.sql("DESCRIBE weir.main.events").fetchall()
    assert [column[0] for column in described] == list(COLUMNS)
    assert [column[1:3] for column in described[::3]] == [
        ("BIGINT", "NO"),
        ("DECIMAL(9,2)", "YES"),
        ("DATE", "YES"),
        ("VARCHAR[]", "YES"),
    ]
    assert duck.sql("FROM weir.main.events ORDER BY id").fetchall() == ROWS
    assert duck.sql("SELECT count(*) FROM weir.main.recent").fetchall() == [(2,)]
    passed_on = "FROM postgres_query('weir', 'SELECT max(id) FROM events')"
    assert duck.sql(passed_on).fetchall() == [(10,)]
    for name, wanted in zip(COLUMNS, ROWS[6], strict=True):  # each is pushed down as a literal
        found = duck.execute(
            f"SELECT id FROM weir.main.events WHERE {name} = ? AND id > 6", [wanted]
        )
        assert (7,) in found.fetchall(), name


def test_writing_and_scanning_gives_every_row_once(events, duck):
    duck.execute("CREATE TABLE weir.main.twin AS FROM weir.main.events")
    assert events.sql("SELECT * FROM twin ORDER BY id") == ROWS
    duck.execute("CREATE TABLE weir.main.floats AS SELECT 0.1::DOUBLE a, 0.5::FLOAT b, [a] c")
    assert events.sql("SELECT * FROM floats") == [(0.1, 0.5, [0.1])]

    source = "SELECT range AS id, 'row ' || range AS s FROM range"
    duck.execute(f"CREATE TABLE weir.main.t AS {source}({COUNT // 2})")
    events.publish()
    assert duck.execute(f"INSERT INTO weir.main.t {source}({COUNT // 2}, {COUNT})").fetchone() == (
        COUNT // 2,
    )
    duck.execute("CALL pg_clear_cache(); SET pg_pages_per_task = 1")  # as many tasks as can be
    summary = "SELECT count(*), count(DISTINCT s), sum(id) FROM weir.main.t"
    assert duck.sql(summary).fetchone() == (COUNT, COUNT, sum(range(COUNT)))
    middle = range(1000, COUNT - 1000)
    filtered = f"{summary} WHERE id >= {middle.start} AND id < {middle.stop} AND s IS NOT NULL"
    assert duck.sql(filtered).fetchone() == (len(middle), len(middle), sum(middle))
    assert duck.sql("SELECT count(*) FROM weir.main.t").fetchone() == (COUNT,)

    duck.execute("BEGIN; INSERT INTO weir.main.t VALUES (-1, 'undone'); ROLLBACK")
    assert events.sql("SELECT min(id) FROM t") == [(0,)]
    duck.execute("DROP TABLE weir.main.t")
    assert events.sql("SELECT to_regclass('t') IS NULL") == [(True,)]


def test_changes_by_address_are_refused_and_statements_pass_through(events, duck):
    if events.kind != "postgres":
        for change in ("UPDATE weir.main.events SET s = 'x'", "DELETE FROM weir.main.events"):
            with pytest.raises(duckdb.Error, match="ctid"):
                duck.execute(f"{change} WHERE id = 1")
    duck.execute("CALL postgres_execute('weir', 'DELETE FROM events WHERE id > 3')")
    assert duck.sql("FROM weir.main.events ORDER BY id").fetchall() == ROWS[:3]
