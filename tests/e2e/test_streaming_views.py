"""CREATE STREAMING VIEW, and how any derived view is operated."""

import json
import threading

import psycopg
import pyarrow as pa
import pytest
from psycopg import errors

from harness import wait_until
from view_fixtures import Pipeline, db, own_db  # noqa: F401

# ruff: noqa: F811

EVENTS = "CREATE TABLE events (id BIGINT, kind TEXT, body TEXT, tags TEXT[])"
FILL = """INSERT INTO events SELECT i, ['a', 'b', 'c'][i % 3 + 1], '{"n": ' || i || '}',
          ['x', 'y', 'z'][:i % 4] FROM range(START, STOP) t(i)"""
KINDS = (
    "CREATE TABLE kinds AS FROM (VALUES ('a', 'Alpha'), ('b', 'Beta'), ('b', 'B')) v(kind, label)"
)


def fill(db, start, stop):
    db(FILL.replace("START", str(start)).replace("STOP", str(stop)))


def ids(start, stop):
    return [(n,) for n in range(start, stop)]


# ---- What it can run. ----

ROW_BY_ROW = [
    "SELECT * FROM events WHERE id % 2 = 0",
    "FROM events",
    "SELECT id, CASE WHEN kind = 'a' THEN 1.5e0 ELSE 0 END AS w, body ->> 'n' AS n FROM events e",
    "SELECT id, unnest(tags) AS tag FROM main.events",
    "SELECT id, tag FROM events, unnest(tags) u(tag)",
    "SELECT e.id, k.label FROM events e LEFT JOIN kinds k USING (kind)",
    "SELECT * FROM events NATURAL JOIN kinds",
    "SELECT id, (SELECT max(label) FROM kinds k WHERE k.kind = events.kind) AS label FROM events",
    "SELECT id FROM events WHERE kind IN (SELECT kind FROM kinds GROUP BY 1 HAVING count(*) > 1)",
    "WITH events AS (FROM events WHERE id > 5), k AS (FROM kinds) FROM events JOIN k USING (kind)",
    "SELECT * EXCLUDE (tags) FROM (SELECT *, id * 2 AS twice FROM events) WHERE twice > 10",
    "SELECT id FROM events WHERE kind = 'a' UNION ALL SELECT -id FROM events WHERE kind <> 'b'",
    "UNPIVOT (SELECT id, kind, body FROM events) ON kind, body",
    "SELECT #1, len(COLUMNS('body')) FROM events SEMI JOIN kinds USING (kind)",
    "SELECT e AS whole, list_sum([id, 1])::BIGINT n FROM events e ANTI JOIN kinds USING (kind)",
    "(SELECT id, label /* it's a note */ FROM events JOIN kinds USING (kind) WHERE kind <> $$'$$)",
    "SELECT main.events.id, label FROM main.events JOIN kinds ON main.events.kind = kinds.kind",
    "SELECT a, key FROM events e(a), json_each(body)",
]


@pytest.mark.long
@pytest.mark.sanitized
def test_a_view_equals_its_query_run_afresh(db):
    db(f"{EVENTS}; {KINDS}")
    fill(db, 0, 3000)
    db("FLUSH")
    fill(db, 3000, 4000)
    for number, query in enumerate(ROW_BY_ROW):
        db(f"CREATE STREAMING VIEW v{number} AS {query} WITH (backfill = true)")
    fill(db, 4000, 9000)
    db.settle()
    for number, query in enumerate(ROW_BY_ROW):
        assert db(f"SELECT count(*) > 1000 FROM v{number}") == [(True,)], query
        assert db.differences(f"FROM v{number}", query) == [], query


def test_a_view_keeps_the_order_of_its_source(db):
    """Or rows would be late for windows over it."""
    queries = [
        "SELECT id, label FROM events LEFT JOIN kinds USING (kind)",
        "(SELECT id, label FROM events LEFT JOIN kinds USING (kind))",
        "WITH e AS (FROM events WHERE id > 5) SELECT id, label FROM e LEFT JOIN kinds USING (kind)",
        "SELECT e.id, key FROM (FROM events) e, json_each(body)",
        "SELECT id FROM events WHERE kind = 'a' UNION ALL SELECT id FROM events WHERE kind <> 'a'",
    ]
    db(f"{EVENTS}; {KINDS}")
    for number, query in enumerate(queries):
        db(f"CREATE STREAMING VIEW v{number} AS {query}")
    fill(db, 0, 20_000)
    db("FLUSH")
    with db.server.lake(db.catalog) as lake:
        for number, query in enumerate(queries):
            found = lake.execute(f"SELECT id FROM v{number} ORDER BY _weir_offset").fetchall()
            assert len(found) >= 20_000 and found == sorted(found), query
    assert not any("may reorder" in notice for notice in db.notices)
    db("CREATE STREAMING VIEW v AS FROM (FROM events) ANTI JOIN kinds USING (kind)")
    assert any("may reorder" in notice for notice in db.notices)


def test_a_lookup_sees_its_table_as_it_is_when_the_row_passes(db):
    db(f"{EVENTS}; CREATE TABLE names (kind TEXT, name TEXT)")
    db("CREATE STREAMING VIEW v AS SELECT id, name FROM events LEFT JOIN names USING (kind)")
    changes = ["SELECT 1", "INSERT INTO names VALUES ('a', 'old')", "UPDATE names SET name = 'new'"]
    for number, change in enumerate(changes):
        db(change)
        db(f"INSERT INTO events (id, kind) VALUES ({number}, 'a')")
        db.settle()
    assert db("FROM v ORDER BY id") == [(0, None), (1, "old"), (2, "new")]


def test_a_view_starts_at_the_present_and_is_a_stream_like_any_other(db):
    db(EVENTS)
    fill(db, 0, 10)
    db("CREATE STREAMING VIEW a (n) AS SELECT id FROM events")
    db("CREATE STREAMING VIEW b AS SELECT n + 100 AS n FROM a")
    db("CREATE STREAMING VIEW c AS SELECT n FROM b WHERE n < 115")
    fill(db, 10, 20)
    db("FLUSH")
    with db.server.lake(db.catalog) as lake:
        assert lake.execute("SELECT n FROM c ORDER BY n").fetchall() == ids(110, 115)
    assert db("SELECT published_rows FROM weir_streams() WHERE table_name = 'b'") == [(10,)]
    db("DELETE FROM c WHERE n < 113")
    assert db("FROM c ORDER BY n") == ids(113, 115)
    with pytest.raises(errors.WrongObjectType, match="only its query fills"):
        db("INSERT INTO c VALUES (1)")
    assert db.server.ingest(db.catalog, "c", pa.table({"n": [1]}), check=False).status_code == 400
    shown = db.view("c")
    assert (shown["kind"], shown["source_table"], shown["owner"]) == ("streaming", "b", "admin")
    assert (shown["state"], shown["lag_rows"], shown["last_error"]) == ("running", 0, None)
    assert shown["definition"] == "CREATE STREAMING VIEW c AS SELECT n FROM b WHERE n < 115"


def test_a_backfill_hands_over_with_no_gap_while_rows_arrive_and_are_published(db):
    db(EVENTS)
    fill(db, 0, 100_000)
    db("BEGIN; DELETE FROM events WHERE id < 10; INSERT INTO events (id) VALUES (-1); COMMIT")
    stop, sent = threading.Event(), [100_000]

    def produce():
        writer = Pipeline(db.server, db.catalog)
        while not stop.is_set():
            fill(writer, sent[0], sent[0] + 50)
            sent[0] += 50
            if sent[0] % 1000 == 0:
                writer("FLUSH")
        writer.connection.close()

    producer = threading.Thread(target=produce)
    producer.start()
    try:
        db("CREATE STREAMING VIEW v WITH (backfill) AS SELECT id FROM events")
        enough = sent[0] + 2000
        wait_until(lambda: sent[0] > enough)
    finally:
        stop.set()
        producer.join()
    db("FLUSH")
    assert db("SELECT count(*) FROM v") == [(sent[0] - 9,)]
    assert db.differences("FROM v", "SELECT id FROM events") == []


def test_a_view_keeps_the_time_zone_and_search_path_of_its_making(db):
    db("CREATE SCHEMA s; CREATE TABLE s.t (ts TIMESTAMPTZ); CREATE TABLE s.k AS SELECT 7 AS n")
    db("SET TimeZone = 'Asia/Tokyo'; SET search_path = s")
    db("CREATE STREAMING VIEW v AS SELECT hour(ts) AS h, n FROM t, k")
    db("RESET ALL; INSERT INTO s.t VALUES ('2024-01-01 00:00:00+00'); FLUSH")
    assert db("FROM s.v") == [(9, 7)]


# ---- What it refuses. ----


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("SELECT count(*) FROM events", "count().*CREATE MATERIALIZED VIEW"),
        ("SELECT 1 + sum(id) FROM (FROM events)", "sum().*CREATE MATERIALIZED VIEW"),
        ("SELECT geomean(id) FROM events", "aggregate.*CREATE MATERIALIZED VIEW"),
        ("SELECT kind FROM events GROUP BY kind", "GROUP BY.*CREATE MATERIALIZED VIEW"),
        ("WITH d AS (SELECT DISTINCT kind FROM events) FROM d", "DISTINCT"),
        ("SELECT row_number() OVER () FROM events", "OVER"),
        ("FROM events ORDER BY id", "ORDER BY"),
        ("FROM events LIMIT 1", "LIMIT"),
        ("FROM events USING SAMPLE 1", "a sample"),
        ("FROM events FULL JOIN other USING (id)", "FULL"),
        ("SELECT id FROM events UNION SELECT id FROM events", "UNION without ALL"),
        ("SELECT id FROM events UNION ALL FROM other", "follows one stream"),
        ("WITH e AS (FROM events) SELECT (SELECT max(id) FROM e) FROM e", "cannot also be looked"),
        ("FROM v", "cycle"),
        ("FROM range(3)", "must be a stream"),
        ("SELECT 1", "must be a stream"),
        ("FROM plain", "plain view"),
        ("FROM absent", '"absent" does not exist'),
        ("SELECT absent FROM events", "absent"),
        ("SELECT id, id FROM events", 'two columns called "id"'),
        ("SELECT _weir_offset FROM events", "reserved"),
        ("FROM events, system.main.__weir_feed(0)", "reserved|not allowed|does not exist"),
        ("FROM scratch", "own database"),
        ("FROM events, scratch", "temporary"),
        ("FROM events WITH (window_size = '1 minute')", "option of CREATE MATERIALIZED VIEW"),
    ],
)
def test_what_is_not_row_by_row_is_refused_with_advice(refuser, query, advice):
    with pytest.raises(psycopg.DatabaseError, match=advice):
        refuser(f"CREATE STREAMING VIEW v AS {query}")
    assert refuser("FROM weir_views()") == []


@pytest.fixture(scope="module")
def refuser(_shared_server):
    db = Pipeline(_shared_server, _shared_server.create_catalog("refuser__stream"))
    db(f"{EVENTS}; CREATE TABLE other (id BIGINT); CREATE VIEW plain AS FROM events")
    db("CREATE TEMP TABLE scratch (n INT)")
    yield db
    db.connection.close()
    _shared_server.sql("DROP DATABASE refuser__stream")


def test_replacing_a_view_cannot_make_a_cycle_or_orphan_another(db):
    db(f"{EVENTS}; CREATE STREAMING VIEW a AS FROM events; CREATE STREAMING VIEW b AS FROM a")
    with pytest.raises(psycopg.DatabaseError, match="cycle"):
        db("CREATE OR REPLACE STREAMING VIEW a AS FROM b")
    with pytest.raises(errors.DependentObjectsStillExist, match=r"main\.b"):
        db("CREATE OR REPLACE STREAMING VIEW a AS SELECT id FROM events")
    db("CREATE STREAMING VIEW IF NOT EXISTS b AS SELECT 1 AS one FROM a")
    db("CREATE OR REPLACE STREAMING VIEW b AS SELECT id + 1 AS next FROM a")
    fill(db, 0, 1)
    db("FLUSH")
    assert db("SELECT next FROM b") == [(1,)]


def test_each_kind_is_dropped_by_its_own_name(db):
    db(f"{EVENTS}; CREATE STREAMING VIEW v AS FROM events")
    for kind in ("TABLE", "VIEW", "MATERIALIZED VIEW"):
        with pytest.raises(errors.WrongObjectType, match="but a streaming view"):
            db(f"DROP {kind} v")
    with pytest.raises(errors.WrongObjectType):
        db("ALTER TABLE v ADD COLUMN more INT")
    with pytest.raises(errors.WrongObjectType, match="not a streaming view"):
        db("DROP STREAMING VIEW events")
    db("COMMENT ON STREAMING VIEW v IS 'all of them'; ALTER STREAMING VIEW v RENAME TO w")
    db("DROP STREAMING VIEW IF EXISTS v; DROP STREAMING VIEW w")
    assert db("FROM weir_views()") == []


def test_a_plain_database_has_no_such_views(server):
    server.sql("CREATE DATABASE no_views; CREATE TABLE no_views.t (n INT)")
    with pytest.raises(errors.FeatureNotSupported, match="needs a streaming database"):
        server.sql("CREATE STREAMING VIEW v AS FROM t", "no_views")
    server.sql("DROP DATABASE no_views")


# ---- Changes to what it reads. ----


@pytest.mark.long
@pytest.mark.sanitized
@pytest.mark.parametrize(
    "change",
    [
        "DROP TABLE events",
        "DROP TABLE kinds",
        "DROP VIEW labels",
        "DROP STREAMING VIEW base",
        "ALTER TABLE events DROP COLUMN body",
        "ALTER TABLE events RENAME COLUMN kind TO sort",
        "ALTER TABLE events ALTER COLUMN n TYPE BIGINT",
        "ALTER TABLE kinds DROP COLUMN label",
        "ALTER TABLE kinds RENAME TO sorts",
    ],
)
def test_a_change_that_would_break_a_view_names_it_or_cascades(db, change):
    db(f"CREATE TABLE events (n INT, kind TEXT, body TEXT); {KINDS}")
    db("CREATE VIEW labels AS SELECT kind, label FROM kinds")
    db("CREATE STREAMING VIEW base AS SELECT n, body, label FROM events JOIN labels USING (kind)")
    db("CREATE STREAMING VIEW top AS FROM base")
    with pytest.raises(errors.DependentObjectsStillExist, match=r'view "main\.(base|top)"'):
        db(change)
    db("INSERT INTO events VALUES (1, 'a', 'b'); FLUSH")
    assert db("FROM top") == [(1, "b", "Alpha")]
    db(f"{change} CASCADE")
    assert db("FROM weir_views()") == []
    assert 'drop cascades to view "main.top"' in " ".join(db.notices)


def test_a_view_in_postgresqls_spelling_is_protected_too(db):
    db("CREATE TABLE t (ts TIMESTAMP, body TEXT, unused INT)")
    db("CREATE STREAMING VIEW v AS SELECT to_char(ts, 'YYYY'), body::jsonb ->> 'a' FROM t")
    with pytest.raises(errors.DependentObjectsStillExist, match=r"main\.v"):
        db("ALTER TABLE t DROP COLUMN body")
    db("ALTER TABLE t DROP COLUMN unused; INSERT INTO t VALUES ('2024-01-01', '{}'); FLUSH")
    assert db("FROM v") == [("2024", None)]


def test_other_changes_leave_a_view_running(db):
    db("CREATE TABLE t (a INT, unused INT, small INT)")
    db("CREATE STREAMING VIEW v AS SELECT a, small::BIGINT AS wide FROM t")
    db("INSERT INTO t VALUES (1, 0, 1); ALTER TABLE t DROP COLUMN unused")
    db("CREATE STREAMING VIEW star AS FROM v")
    db("ALTER TABLE t ALTER COLUMN small TYPE BIGINT; ALTER TABLE t RENAME TO u")
    db("FLUSH; CREATE STREAMING VIEW whole AS SELECT *, 5 AS five FROM u")
    db("ALTER TABLE u ADD COLUMN later TEXT; INSERT INTO u VALUES (2, 2 ** 40, 'x'); FLUSH")
    assert db("FROM v ORDER BY a") == [(1, 1), (2, 2**40)]
    assert db("FROM whole") == [(2, 2**40, 5)]


def test_a_source_dropped_outside_weir_pauses_its_view(db):
    db(f"{EVENTS}; CREATE STREAMING VIEW v AS FROM events")
    with db.server.lake(db.catalog, read_only=False) as lake:
        lake.execute("DROP TABLE events")
    db("CREATE TABLE nudge (n INT)")
    assert "source has been dropped" in db.paused("v")
    db("DROP STREAMING VIEW v")


# ---- Rows that fail. ----


def test_a_catalog_has_dead_letters_before_anything_is_set_aside(db):
    assert (
        db("SELECT table_name, source, reason, payload, received_at FROM weir_dead_letters") == []
    )


def test_dead_letters_keep_the_columns_that_views_write(db):
    db("CREATE TABLE t (n INT); CREATE STREAMING VIEW v AS FROM t")
    with pytest.raises(errors.WrongObjectType, match="Weir writes"):
        db("ALTER TABLE weir_dead_letters DROP COLUMN payload")


def test_a_row_that_fails_is_set_aside_and_the_rest_flow_on(own_db):
    db = own_db
    db("CREATE TABLE t (id BIGINT, text TEXT)")
    db("CREATE STREAMING VIEW v AS SELECT id, text::INT AS n FROM t")
    db("INSERT INTO t SELECT i, if(i % 2500 = 7, 'x' || i, i::TEXT) FROM range(10000) r(i)")
    db.settle()
    for _ in range(2):
        assert db("SELECT count(*), count(DISTINCT n) FROM v") == [(9996, 9996)]
        letters = db("FROM weir_dead_letters ORDER BY payload")
        assert [json.loads(letter[3])["id"] for letter in letters] == [2507, 5007, 7, 7507]
        assert letters[2][:2] == ("v", "view main.v, reading main.t at offset 7")
        assert "x7" in letters[2][2]
        assert (db.view("v")["dead_letters"], db.view("v")["state"]) == (4, "running")
        db.restart(kill=True)
        db("FLUSH")


def test_a_value_that_duckdb_calls_bad_syntax_is_set_aside(db):
    db("CREATE TABLE t (s TEXT); CREATE STREAMING VIEW v AS FROM t WHERE 'a' LIKE 'a' ESCAPE s")
    db("INSERT INTO t VALUES ('too long'), ('!'); FLUSH")
    assert (db("FROM v"), db.view("v")["dead_letters"]) == ([("!",)], 1)


def test_a_result_that_its_column_cannot_hold_is_set_aside(db):
    db("CREATE TABLE t (n BIGINT)")
    db("CREATE STREAMING VIEW v AS SELECT n::HUGEINT * n * 2 AS big FROM t")
    db("INSERT INTO t VALUES (2), (9000000000000000000), (3); FLUSH")
    assert db("SELECT big::INT FROM v ORDER BY 1") == [(8,), (18,)]
    assert db("SELECT count(*) FROM weir_dead_letters") == [(1,)]


def test_a_view_of_dead_letters_does_not_feed_itself(db):
    db("CREATE TABLE t (s TEXT); CREATE STREAMING VIEW v AS SELECT s::INT AS n FROM t")
    db("CREATE STREAMING VIEW again AS SELECT reason::INT AS n FROM weir_dead_letters")
    db("INSERT INTO t VALUES ('x')")
    assert "cannot be set aside again" in db.paused("again")
    assert db("SELECT count(*) FROM weir_dead_letters") == [(1,)]


# ---- Pausing. ----


def test_a_paused_view_holds_nothing_back_and_catches_up_from_the_lake(make_server):
    flags = ("--log-disk", "16MiB", "--backpressure-timeout", "20s")
    db = Pipeline(make_server(*flags), "admin__stream")
    db("CREATE TABLE t (n BIGINT, s TEXT); CREATE STREAMING VIEW v AS SELECT n FROM t")
    db("ALTER STREAMING VIEW v PAUSE")
    for start in range(0, 600_000, 20_000):  # twice the log's budget
        db(f"INSERT INTO t SELECT i, sha256(i::TEXT) FROM range({start}, {start + 20_000}) r(i)")
    db.restart()
    db("FLUSH")
    assert any('paused views "main.v"' in notice for notice in db.notices)
    assert (db.view("v")["state"], db.view("v")["lag_rows"]) == ("paused", 600_000)
    db("ALTER STREAMING VIEW v RESUME; FLUSH")
    assert db("SELECT count(*), count(DISTINCT n) FROM v") == [(600_000, 600_000)]
    db.connection.close()


def test_a_view_runs_with_its_owners_rights_and_pauses_without_them(own_db):
    db = own_db
    ada = db.server.add_user("ada")
    db("CREATE TABLE t (n INT); CREATE DATABASE secrets; CREATE TABLE secrets.k AS SELECT 7 AS k")
    db("GRANT ADMIN ON DATABASE admin__stream TO ada")
    create = "CREATE STREAMING VIEW v AS SELECT n, k, current_user AS who FROM t, secrets.k"
    with pytest.raises(errors.UndefinedTable):
        ada.sql(create, db.catalog)
    db("GRANT READ ON DATABASE secrets TO ada")
    ada.sql(create, db.catalog)
    db("INSERT INTO t VALUES (1); FLUSH")
    assert db("FROM v") == [(1, 7, "ada")]

    breaks = [
        (
            "REVOKE READ ON DATABASE secrets FROM ada",
            "GRANT READ ON DATABASE secrets TO ada",
            "secrets",
        ),
        ("ALTER USER ada DISABLE", "ALTER USER ada ENABLE", "disabled"),
        (
            "REVOKE ADMIN ON DATABASE admin__stream FROM ada",
            "GRANT WRITE ON DATABASE admin__stream TO ada",
            "may no longer write",
        ),
    ]
    for count, (spoil, mend, reason) in enumerate(breaks, 1):
        db(spoil)
        with pytest.raises(psycopg.DatabaseError, match=r'view "main\.v" cannot take its rows'):
            db("INSERT INTO t VALUES (2); FLUSH")
        assert reason in db.paused("v")
        assert db("SELECT count(*) FROM v") == [(count,)]
        db(f"{mend}; ALTER STREAMING VIEW v RESUME; FLUSH")
        assert db("SELECT count(*) FROM v") == [(count + 1,)]
    assert db("FROM weir_dead_letters") == []


def test_replacing_what_a_view_looks_up_does_not_borrow_its_owners_rights(own_db):
    db = own_db
    ada = db.server.add_user("ada")
    db("CREATE TABLE t (n INT); CREATE VIEW names AS SELECT initcap('plain') AS name")
    db("CREATE STREAMING VIEW v AS SELECT name FROM t, names")
    db("GRANT ADMIN ON DATABASE admin__stream TO ada; INSERT INTO t VALUES (1); FLUSH")
    db("ALTER STREAMING VIEW v PAUSE; INSERT INTO t VALUES (2)")
    for listing in [
        "SELECT metadata_path FROM weir_ducklakes()",
        "SELECT table_name FROM duckdb_tables",
        "SELECT datname::TEXT FROM pg_database",
        "SELECT catalog_name::TEXT FROM information_schema.schemata",
        "SELECT database FROM (SHOW ALL TABLES)",
        "SELECT database FROM (DESC)",
        "FROM query('SELECT metadata_path FROM weir_ducklakes()')",
    ]:
        ada.sql(f"CREATE OR REPLACE VIEW names (name) AS {listing}", db.catalog)
        db("ALTER STREAMING VIEW v RESUME")
        assert "only its own database's rows" in db.paused("v"), listing
    assert db("FROM v") == [("Plain",)]

    db("CREATE DATABASE other; CREATE TABLE other.k (n INT); CREATE VIEW far AS FROM other.k")
    with pytest.raises(errors.InsufficientPrivilege, match="in that view's own query"):
        db("CREATE STREAMING VIEW w AS FROM t JOIN far USING (n)")


def test_a_grant_on_a_view_shows_nothing_behind_it(own_db):
    db = own_db
    bob = db.server.add_user("bob")
    db(
        "CREATE TABLE t (n INT); CREATE STREAMING VIEW v AS FROM t;"
        " CREATE STREAMING VIEW w AS FROM t"
    )
    db("GRANT READ ON TABLE v TO bob; INSERT INTO t VALUES (1); FLUSH")
    assert bob.sql("FROM v", db.catalog) == [(1,)]
    listed = "SELECT view_name, state, source_table, definition FROM weir_views()"
    assert bob.sql(listed, db.catalog) == [("v", "running", None, None)]


@pytest.mark.long
@pytest.mark.sanitized
@pytest.mark.concurrent
def test_slow_views_starve_no_fast_one_and_can_be_paused_dropped_and_stopped(own_db):
    db = own_db
    db("CREATE TABLE t (n BIGINT); CREATE STREAMING VIEW fast AS FROM t")
    slow = "SELECT (SELECT count(*) FROM range(n * 1000000000000) WHERE hash(range) = 0) FROM t"
    for number in range(20):
        db(f"CREATE STREAMING VIEW slow{number} (n) AS {slow}")
    for n in range(1, 4):
        db(f"INSERT INTO t VALUES ({n})")
        db.wait_for("SELECT count(*) FROM fast", [(n,)])
    assert db.view("slow0")["lag_rows"] == 3
    with pytest.raises(errors.QueryCanceled, match="statement timeout"):
        db("SET statement_timeout = 100; FLUSH")
    db("RESET statement_timeout")
    db("ALTER STREAMING VIEW slow0 PAUSE; DROP STREAMING VIEW slow1")
    assert (db.view("slow0")["state"], db.view("slow0")["last_error"]) == ("paused", None)


def test_dropping_a_database_stops_its_views(server):
    db = Pipeline(server, server.create_catalog("doomed__stream"))
    db(f"{EVENTS}; CREATE STREAMING VIEW v AS SELECT sha256(repeat(body, 100)) AS h FROM events")
    fill(db, 0, 50_000)
    db.connection.close()
    server.sql("DROP DATABASE doomed__stream")
    assert server.sql("FROM pg_stat_activity WHERE application_name = 'weir view'") == []


def test_a_server_can_start_with_its_views_paused(own_db):
    db = own_db
    db("CREATE TABLE t (n INT); CREATE STREAMING VIEW old AS FROM t")
    db.server.flags += ["--pause-views"]
    db.restart()
    db("CREATE STREAMING VIEW new AS FROM t; INSERT INTO t VALUES (1); FLUSH")
    assert "--pause-views" in db.paused("old")
    assert (db("FROM old"), db("FROM new")) == ([], [(1,)])
    db("ALTER STREAMING VIEW old RESUME; FLUSH")
    assert db("FROM old") == [(1,)]
