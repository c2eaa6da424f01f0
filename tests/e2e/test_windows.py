"""CREATE MATERIALIZED VIEW: windows, the watermark, idleness, late rows and REFRESH."""

import time
from datetime import UTC, date, datetime, timedelta

import psycopg
import pyarrow.parquet as pq
import pytest
from psycopg import errors

from harness import FLIGHTS, wait_until
from view_fixtures import Pipeline, at, db, own_db, utc  # noqa: F401

# ruff: noqa: F811

TABLE = "CREATE TABLE t (ts TIMESTAMP, k TEXT, v INT)"
COUNTS = "SELECT window_start, n FROM w ORDER BY 1"


def window(db, query="SELECT count(*) AS n FROM t", name="w", **options):
    options = {"window_size": "1 minute", "timestamp_column": "ts"} | options
    options.setdefault("window_type", "sliding" if "slide_interval" in options else "tumbling")
    listed = ", ".join(f"{key} = '{value}'" for key, value in options.items() if value)
    db(f"CREATE MATERIALIZED VIEW {name} AS {query} WITH ({listed})")


def send(db, *times, k="a", v=1):
    """In one write. A number is seconds from noon."""
    moments = [t if isinstance(t, datetime) else at(t) for t in times]
    db("INSERT INTO t (ts, k, v) VALUES " + ", ".join(f"('{m}', '{k}', {v})" for m in moments))
    db.settle()


def now():
    return datetime.now(UTC).replace(tzinfo=None)


def stays(db, query, expected, seconds=0.6):
    time.sleep(seconds)
    assert db(query) == expected


# ---- The watermark. ----


def test_a_window_closes_when_the_watermark_passes_its_end(db):
    db(TABLE)
    window(db, "SELECT k, count(*) AS n, sum(v) AS total FROM t")
    send(db, 0, 59.999999, 30)
    send(db, 64.999999, 10, k="b")
    assert db("FROM w") == []
    assert db.view("w")["watermark"] == utc(59.999999)
    send(db, 65)
    assert db("FROM w ORDER BY k") == [("a", 3, 3, at(0), at(60)), ("b", 1, 1, at(0), at(60))]
    shown = db.view("w")
    assert (shown["kind"], shown["closed_until"], shown["late_rows"]) == (
        "materialized",
        utc(60),
        0,
    )


def test_the_watermark_moves_row_by_row_within_a_write(db):
    db(TABLE)
    window(db)
    send(db, 10, 70, 20, 130)
    assert db(COUNTS) == [(at(0), 1), (at(60), 1)]
    assert db.view("w")["late_rows"] == 1


def test_an_implausible_time_is_kept_but_moves_no_watermark(db):
    db(TABLE)
    window(
        db,
        window_size="1 second",
        max_future="1 second",
        allowed_lateness="0 seconds",
        idle_timeout="100 ms",
    )
    soon = now().replace(microsecond=0) + timedelta(seconds=3)
    send(db, 0, datetime(9999, 1, 1), soon, 0.5)
    assert (db.view("w")["watermark"], db.view("w")["late_rows"]) == (utc(0.5), 0)
    db.wait_for(COUNTS, [(at(0), 2), (soon, 1)])
    assert now() >= soon + timedelta(seconds=1)


def test_gaps_cost_nothing_and_many_windows_take_few_queries(own_db):
    db = own_db
    db(TABLE)
    window(db, window_size="1 second", allowed_lateness="0 seconds")
    with db.server.http() as client:

        def statements():
            text = client.get("/metrics").text
            return int(text.split("\nweir_sql_statements_total ")[1].split()[0])

        before = statements()
        db(
            "INSERT INTO t SELECT TIMESTAMP '1800-01-01' + INTERVAL (i) DAY, 'a', 1"
            " FROM range(50001) r(i)"
        )
        db("FLUSH")
        assert statements() - before < 10
    assert db("SELECT count(*), min(window_start) FROM w") == [(50_000, datetime(1800, 1, 1))]


def test_a_write_may_close_more_windows_than_the_log_can_hold(make_server):
    db = Pipeline(make_server("--log-disk", "16MiB"), "admin__stream")
    db(TABLE)
    window(db, "SELECT sha256(k) AS k, count(*) AS n FROM t", slide_interval="1 second")
    db(
        f"INSERT INTO t SELECT TIMESTAMP '{at(0)}' + to_seconds(if(i < 5000, i, 9999)), i::TEXT, 1"
        " FROM range(5001) r(i); FLUSH"
    )
    assert db("SELECT count(*), sum(n), count(DISTINCT k) FROM w") == [(300_000, 300_000, 5000)]
    db.connection.close()


# ---- Idleness. ----


def test_an_idle_source_closes_its_last_window(db):
    db(TABLE)
    window(db, idle_timeout="300 ms")
    send(db, 1, 2, 3)
    db.wait_for(COUNTS, [(at(0), 3)])
    send(db, 61)  # later data is not made late by that
    db.wait_for(COUNTS, [(at(0), 3), (at(60), 1)])
    assert db.view("w")["late_rows"] == 0


def test_a_load_of_one_old_timestamp_outlasts_the_idle_timeout(db):
    db(TABLE)
    window(db, idle_timeout="2 seconds")
    sent, end = 0, time.monotonic() + 3
    while time.monotonic() < end:
        db(f"INSERT INTO t VALUES ('{at(0)}', 'a', 1)")
        sent += 1
    db.wait_for(COUNTS, [(at(0), sent)])


def test_idleness_never_closes_a_window_whose_end_is_ahead(db):
    db(TABLE)
    window(db, window_size="3650 days", idle_timeout="50 ms")
    send(db, now())
    stays(db, COUNTS, [])


def test_neither_downtime_nor_a_pause_counts_as_idleness(own_db):
    db = own_db
    db(TABLE)
    window(db, idle_timeout="3 seconds")
    window(db, name="paused", idle_timeout="3 seconds")
    db("ALTER MATERIALIZED VIEW paused PAUSE")
    db(f"INSERT INTO t VALUES ('{at(1)}', 'a', 1); FLUSH")
    db.connection.close()
    db.server.kill()
    time.sleep(3.1)
    db.server.start()
    db.connect()
    db("ALTER MATERIALIZED VIEW paused RESUME")
    send(db, 2)
    db.wait_for("SELECT n FROM w UNION ALL SELECT n FROM paused", [(2,), (2,)])


def test_a_rollup_is_not_idle_while_the_view_above_it_has_rows_to_give(db):
    db(TABLE)
    window(db, name="minutes", idle_timeout="1 day")
    window(
        db,
        "SELECT sum(n) AS n FROM minutes",
        window_size="1 hour",
        timestamp_column="window_start",
        idle_timeout="50 ms",
    )
    send(db, 0, 70)
    stays(db, COUNTS, [])
    send(db, 3700)
    db.wait_for(COUNTS, [(at(0), 2)])


def test_without_a_column_windows_are_of_arrival_time(db):
    db(TABLE)
    window(db, window_size="1 second", timestamp_column=None, idle_timeout="100 ms")
    before = datetime.now(UTC)
    send(db, 0, 1000, 2000)
    [(n, start, end)] = wait_until(lambda: db("FROM w"))
    assert (n, end - start, start.microsecond) == (3, timedelta(seconds=1), 0)
    assert before < end <= datetime.now(UTC)
    db("REFRESH MATERIALIZED VIEW w")
    assert db("FROM w") == [(n, start, end)]


# ---- Late rows. ----


def test_a_late_row_is_kept_counted_and_taken_in_by_refresh(own_db):
    db = own_db
    db(TABLE)
    window(db)
    send(db, 10, 70, 130, 190)
    send(db, 30, 150)
    db("FLUSH")
    db.restart(kill=True)
    db.settle()
    assert db("SELECT count(*) FROM t") == [(6,)]
    assert db(COUNTS) == [(at(0), 1), (at(60), 1), (at(120), 1)]
    late = "SELECT late_rows, late_from, late_to FROM weir_views()"
    assert db(late) == [(2, utc(0), utc(180))]

    db(f"REFRESH MATERIALIZED VIEW w FROM '{at(30)}' TO '{at(60)}'")
    assert db(COUNTS) == [(at(0), 2), (at(60), 1), (at(120), 1)]
    assert db(late)[0][1:] == (utc(60), utc(180))
    db("REFRESH MATERIALIZED VIEW w")
    db.restart(kill=True)
    assert db(late) == [(0, None, None)]
    send(db, 250)
    assert db(COUNTS) == [(at(0), 2), (at(60), 1), (at(120), 2), (at(180), 1)]


def test_a_late_row_still_counts_in_its_open_sliding_windows(db):
    db(TABLE)
    window(db, slide_interval="30 seconds", allowed_lateness="0 seconds")
    send(db, 40, 60, 50, 200)
    assert db(COUNTS) == [(at(0), 1), (at(30), 3), (at(60), 1)]
    assert db("SELECT late_rows, late_from, late_to FROM weir_views()") == [(1, utc(0), utc(60))]


def test_refresh_reaches_a_rollup_and_follows_corrections(db):
    db(TABLE)
    window(db, name="minutes")
    window(
        db, "SELECT sum(n) AS n FROM minutes", window_size="1 hour", timestamp_column="window_start"
    )
    send(db, 0, 3600, 3700, 3800, 1, 3601)
    db("REFRESH MATERIALIZED VIEW minutes")
    assert "refresh the materialized ones next" in db.notices[-1]
    send(db, 7300, 7400)
    db("FLUSH")
    assert db(COUNTS) == [(at(0), 1), (at(3600), 4)]  # the second was still open
    db(f"DELETE FROM t WHERE ts = '{at(3700)}'")
    db("REFRESH MATERIALIZED VIEW minutes; REFRESH MATERIALIZED VIEW w")
    assert db(COUNTS) == [(at(0), 2), (at(3600), 3)]


@pytest.mark.parametrize("options", [{}, {"slide_interval": "30 seconds"}])
def test_an_open_window_follows_corrections_to_its_source(db, options):
    db(TABLE)
    window(db, **options)
    for k in "abc":
        send(db, 10, k=k)
    db(f"UPDATE t SET ts = '{at(190)}' WHERE k = 'b'; DELETE FROM t WHERE k = 'c'")
    send(db, 100)
    db(f"BEGIN; DELETE FROM t WHERE ts = '{at(100)}'; INSERT INTO t VALUES ('{at(310)}', 'd', 1)")
    db("COMMIT; FLUSH")
    send(db, 1000)
    assert [row for row in db(COUNTS) if row[0].second == 0] == [(at(s), 1) for s in (0, 180, 300)]


def test_refresh_refuses_what_it_cannot_do(db):
    db(f"{TABLE}; CREATE STREAMING VIEW s AS FROM t")
    window(db)
    db("CREATE STREAMING VIEW reader AS FROM w; ALTER STREAMING VIEW reader PAUSE")
    db(f"INSERT INTO t (ts) VALUES ('{at(0)}'), ('{at(70)}')")
    for statement, reason in [
        ("REFRESH MATERIALIZED VIEW s", "not a materialized view"),
        ("REFRESH MATERIALIZED VIEW w FROM 'soon'", "not a timestamp"),
        ("REFRESH MATERIALIZED VIEW w FROM '2024-01-02' TO '2024-01-01'", "earlier than TO"),
        ("REFRESH MATERIALIZED VIEW w", r'"main\.reader".*resume or drop it'),
        ("BEGIN; REFRESH MATERIALIZED VIEW w", "inside a transaction"),
    ]:
        with pytest.raises(psycopg.DatabaseError, match=reason):
            db(statement)
    db("ROLLBACK")
    assert db(COUNTS) == [(at(0), 1)]


def test_a_long_refresh_can_be_cancelled_and_changes_nothing(db):
    db(TABLE)
    slow = "(SELECT count(*) FROM range(v * 1000000000000) WHERE hash(range) = 0)"
    window(db, f"SELECT count(*) AS n, max({slow}) AS m FROM t")
    send(db, 0, 70, v=0)
    send(db, 1)
    db("SET statement_timeout = '300ms'")
    with pytest.raises(errors.QueryCanceled):
        db("REFRESH MATERIALIZED VIEW w")
    db("RESET statement_timeout")
    send(db, 130, v=0)
    assert db(COUNTS) == [(at(0), 1), (at(60), 1)]


# ---- Queries and types. ----

AGGREGATES = [
    "SELECT count(*), sum(v), min(v), max(k), avg(v), count(v) FILTER (v > 3) FROM t",
    "SELECT k, upper(k) AS big, sum(v) - min(v) AS spread FROM t WHERE v % 5 > 0",
    "SELECT k, avg(v::DECIMAL(9, 2)) AS mean FROM t x GROUP BY x.k HAVING count(*) > 2",
    "SELECT k, median(v), count(DISTINCT v), list(v ORDER BY ts), arg_max(v, ts) FROM t GROUP BY 1",
    "SELECT k, sum(v), geomean(v + 1)::FLOAT FROM t GROUP BY ROLLUP (k)",
    "SELECT label, sum(v) FROM t JOIN labels USING (k)",
    "SELECT DISTINCT v % 2 AS odd FROM t",
]


@pytest.mark.long
@pytest.mark.sanitized
@pytest.mark.parametrize("slide", [60, 20, 25])
def test_each_window_is_its_query_over_that_windows_rows(db, slide):
    db(f"{TABLE}; CREATE TABLE labels AS SELECT 'k1' AS k, 'One' AS label")
    for number, query in enumerate(AGGREGATES):
        window(db, query, f"w{number}", **({"slide_interval": f"{slide} s"} if slide < 60 else {}))
    for start in range(0, 60, 20):
        db(f"""INSERT INTO t SELECT TIMESTAMP '{at(0)}' + INTERVAL (i * 2) SECOND, 'k' || i % 3,
               i * 7 % 11 FROM range({start}, {start + 20}) r(i)""")
        db("FLUSH") if start == 20 else db.settle()
    send(db, 1000)
    starts = [at(s) for s in range(-59, 119) if utc(s).timestamp() % slide == 0]
    for number, query in enumerate(AGGREGATES):
        query += "" if "GROUP BY" in query else " GROUP BY ALL"
        afresh = " UNION ALL ".join(
            f"(WITH t AS (FROM main.t WHERE ts >= '{start}'"
            f" AND ts < '{start + timedelta(minutes=1)}')"
            f" SELECT *, TIMESTAMP '{start}' FROM ({query}) WHERE EXISTS (FROM t))"
            for start in starts
        )
        assert db(f"SELECT count(*) > 1 FROM w{number}") == [(True,)]
        assert db.differences(f"SELECT * EXCLUDE (window_end) FROM w{number}", afresh) == [], query


def test_the_bounds_can_be_used_as_columns(db):
    db(f"{TABLE}; CREATE TABLE other AS SELECT 'a' AS k, 1 AS window_start, 2 AS window_end")
    queries = [
        "SELECT count(*) AS n FROM t JOIN other USING (k)",
        "SELECT count(*) AS n FROM (x: t JOIN other USING (k)) GROUP BY k",
        "SELECT window_start AS window_start, window_end window_end, count(*) AS n FROM t",
        "SELECT 60 * count(*) / epoch(window_end - window_start) AS n FROM t GROUP BY window_start",
        f"SELECT count({db.catalog}.main.t.k) AS n FROM main.t GROUP BY main.t.k",
    ]
    options = "window_size = INTERVAL 1 MINUTE, slide_interval = INTERVAL '30' SECOND"
    for number, query in enumerate(queries):
        db(f"CREATE MATERIALIZED VIEW w{number} AS {query} WITH ({options}, timestamp_column = ts)")
    send(db, 1, 2, 200)
    for number, query in enumerate(queries):
        assert db(COUNTS.replace("w ", f"w{number} ")) == [(at(-30), 2), (at(0), 2)], query


@pytest.mark.parametrize(
    "kind", ["TIMESTAMPTZ", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS", "DATE"]
)
def test_windows_are_aligned_to_the_epoch_and_typed_like_their_column(db, kind):
    db(f"CREATE TABLE t (ts {kind}); SET TimeZone = 'Asia/Kolkata'")
    window(
        db, "SELECT window_end, count(*) AS n, window_start AS since FROM t", window_size="7 days"
    )
    db("SET TimeZone = 'UTC'")
    db("INSERT INTO t VALUES ('-infinity'), ('infinity')")
    db("INSERT INTO t VALUES ('1969-12-25'), ('1969-12-31'), ('1970-01-01'), ('1970-02-01'); FLUSH")
    assert db("SELECT typeof(window_start), typeof(window_end) FROM w LIMIT 1") == db(
        "SELECT typeof(ts), typeof(ts) FROM t LIMIT 1"
    )
    for _ in range(2):
        found = db("SELECT since::DATE, window_end::DATE, n FROM w ORDER BY 1")
        assert found == [
            (date(1969, 12, 25), date(1970, 1, 1), 2),
            (date(1970, 1, 1), date(1970, 1, 8), 1),
        ]
        db("REFRESH MATERIALIZED VIEW w FROM '1969-01-01'; REFRESH MATERIALIZED VIEW w")


@pytest.mark.parametrize("options", [{}, {"slide_interval": "30 seconds"}])
def test_rows_that_fail_or_have_no_time_are_set_aside_once(db, options):
    db(TABLE)
    window(db, "SELECT sum(k::INT) AS n FROM t", **options)
    send(db, 1, 2, k="5")
    send(db, 3, k="x")
    db("INSERT INTO t VALUES (NULL, '1', 1), ('infinity', '1', 1); FLUSH")
    send(db, 40, k="1")
    send(db, 41, k="y")
    for later in (70, 100, 200):
        send(db, later, k="0")
    assert db(f"SELECT n FROM w WHERE window_start = '{at(0)}'") == [(11,)]
    reasons = [reason for (reason,) in db("SELECT reason FROM weir_dead_letters")]
    assert [sum(word in r for r in reasons) for word in ("'x'", "'y'", "in no window")] == [1, 1, 2]
    before = db(COUNTS)
    db("REFRESH MATERIALIZED VIEW w")
    assert "2 rows make the query fail" in db.notices[-1]
    assert db(COUNTS) == before


@pytest.mark.long
@pytest.mark.sanitized
@pytest.mark.parametrize("options", [{}, {"slide_interval": "30 seconds"}])
@pytest.mark.parametrize(
    "query",
    [
        "SELECT k, (count(*) / sum(v))::INT AS n FROM t",
        "SELECT DISTINCT k, (count(*) / sum(v))::INT AS n, FROM t GROUP BY 1 HAVING n > 0",
        "SELECT k, 4 AS n FROM t GROUP BY k HAVING ln(sum(v)) = 0",
        "SELECT k, 4 AS n, (count(*) FILTER (k = 'bad') * 100)::TINYINT FROM t",
        "SELECT k, 4 AS n, to_days(sum(v)::INT - 1) FROM t",  # which no stream can hold
    ],
)
def test_a_group_whose_result_fails_takes_no_other_with_it(db, query, options):
    db(TABLE)
    window(db, query, **options)
    for k, v in [("bad", 0), ("good", 0), ("bad", 0), ("good", 0), ("good", 0), ("good", 1)]:
        send(db, 1, k=k, v=v)
    send(db, 200)
    expected = [("good", 4)] * (2 if options else 1)
    assert db("SELECT k, n FROM w") == expected
    letters = db("SELECT decode(payload) ->> 'k', reason FROM weir_dead_letters ORDER BY 2 DESC")
    assert [k for k, _ in letters] == ["bad"] * len(expected)
    assert f"no result in the window that ends at {at(60)}" in letters[0][1]
    db("FLUSH; REFRESH MATERIALIZED VIEW w")
    assert f"results of {len(expected)} groups fail" in db.notices[-1]
    assert db("SELECT k, n FROM w") == expected


@pytest.mark.parametrize(
    ("definition", "reason"),
    [
        ("SELECT count(*) FROM t", "needs windows"),
        ("SELECT count(*) FROM t WITH (window_size = '1 month')", "months or years"),
        ("SELECT count(*) FROM t WITH (window_size = '0 s')", "at least 1 millisecond"),
        ("SELECT count(*) FROM t WITH (window_size = 'long')", "a duration such as"),
        ("SELECT count(*) FROM t WITH (window_size = '1 s', window_type = 'hop')", "'tumbling' or"),
        (
            "SELECT count(*) FROM t WITH (window_size = '1 s', window_type = 'sliding')",
            "need a slide",
        ),
        ("SELECT count(*) FROM t WITH (window_size = '1 s', slide_interval = '2 s')", "exceed"),
        (
            "SELECT count(*) FROM t WITH (window_size = '2 d', slide_interval = '1 s')",
            "86400 times",
        ),
        ("SELECT count(*) FROM t WITH (window_size = '1 s', size = 1)", 'no option "size"'),
        (
            "SELECT count(*) FROM t WITH (window_size = '1 s', timestamp_column = 'x')",
            'no column "x"',
        ),
        (
            "SELECT count(*) FROM t WITH (window_size = '1 s', timestamp_column = 'k')",
            "not a timestamp",
        ),
        ("SELECT * FROM t WITH (window_size = '1 s')", r"without \*"),
        (
            "SELECT count(*) FROM (FROM t) WITH (window_size = '1 s')",
            "put a subquery in a streaming",
        ),
        ("SELECT sum(v) OVER () FROM t WITH (window_size = '1 s')", "OVER"),
        ("SELECT k FROM t LIMIT 3 WITH (window_size = '1 s')", "LIMIT"),
        ("SELECT k, v FROM t GROUP BY k WITH (window_size = '1 s')", "GROUP BY"),
        ("SELECT count(*) / v FROM t WITH (window_size = '1 s')", "needs a GROUP BY"),
        ("SELECT sum(absent) FROM t WITH (window_size = '1 s')", "absent"),
    ],
)
def test_a_wrong_definition_is_refused(server, definition, reason):
    server.sql("CREATE TABLE IF NOT EXISTS t (ts TIMESTAMP, k TEXT, v INT)")
    with pytest.raises(psycopg.DatabaseError, match=reason):
        server.sql(f"CREATE MATERIALIZED VIEW w AS {definition}")
    server.sql("DROP TABLE t")


def test_the_time_column_cannot_be_changed_from_under_a_view(db):
    db(TABLE)
    window(db)
    for change in ("DROP COLUMN ts", "RENAME COLUMN ts TO at"):
        with pytest.raises(errors.DependentObjectsStillExist, match=r"main\.w"):
            db(f"ALTER TABLE t {change}")


# ---- History. ----


def test_a_backfill_gives_what_a_live_view_gave(db):
    db(TABLE)
    window(db, name="live")
    send(db, 10, 70, 20, 61)
    db("FLUSH")
    send(db, 130, 119, 200)
    window(db, backfill="true")
    window(db, name="new")
    send(db, 201, 300)
    assert db(COUNTS) == db(COUNTS.replace("FROM w", "FROM live"))
    assert db("SELECT late_rows FROM weir_views()") == [(2,), (2,), (0,)]
    assert db("SELECT window_start, n FROM new") == [(at(180), 1)]


@pytest.mark.long
def test_a_daily_window_over_the_flights(db):
    db(
        "CREATE TABLE flights"
        " (date TIMESTAMP, delay BIGINT, distance BIGINT, origin TEXT, destination TEXT)"
    )
    query = "SELECT origin, count(*) AS n, avg(delay) AS delay,"
    query += " max(distance) AS far, median(delay) AS usual"
    window(
        db,
        f"{query} FROM flights",
        window_size="1 day",
        timestamp_column="date",
        idle_timeout="1 day",
    )
    flights = pq.read_table(FLIGHTS).sort_by("date")
    for start in range(0, len(flights), 500_000):
        db.server.ingest(db.catalog, "flights", flights.slice(start, 500_000))
    db("FLUSH")
    afresh = f"""{query}, date::DATE::TIMESTAMP AS day, day + INTERVAL 1 DAY FROM flights
                 WHERE date < (SELECT closed_until::TIMESTAMP FROM weir_views()) GROUP BY ALL"""
    assert db("SELECT count(DISTINCT window_start) > 175 FROM w") == [(True,)]
    assert db.view("w")["late_rows"] == 0
    assert db.differences("FROM w", afresh) == []

    db.server.ingest(db.catalog, "flights", flights.take(list(range(0, len(flights), 1000))))
    db("FLUSH")
    assert db.view("w")["late_rows"] > 2900 and db.differences("FROM w", afresh) != []
    db("REFRESH MATERIALIZED VIEW w")
    assert db.differences("FROM w", afresh) == []
