"""Flight SQL's statements: what runs when, tickets, parameters, and cancelling."""

import datetime
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow.flight import (
    FlightCancelledError,
    FlightDescriptor,
    FlightError,
    FlightTimedOutError,
    FlightUnavailableError,
)

from flight_commands import adbc, command
from flight_sql import ENDLESS, LARGE, MANY, Client, rows
from harness import wait_until
from raw_http import metric

NOT_FOUND = pa.ArrowKeyError


@pytest.fixture
def catalog(server):
    """One for all these tests, since making one takes longer than most of them."""
    server.sql("CREATE DATABASE IF NOT EXISTS flight_statements__stream")
    return "flight_statements__stream"


@pytest.fixture
def client(server, catalog):
    server.sql("CREATE OR REPLACE TABLE t (id BIGINT, name VARCHAR)", catalog)
    with Client(server, catalog) as signed_in:
        yield signed_in


@pytest.fixture
def cursor(server, catalog, client):
    with adbc(server, catalog) as connection, connection.cursor() as opened:
        yield opened


def stored(server, catalog):
    return [id for (id,) in server.sql("SELECT id FROM t ORDER BY id", catalog)]


def running(server, sql):
    query = "SELECT count(*) FROM pg_stat_activity WHERE query = %s AND state = 'active'"
    return server.sql(query, params=[sql])[0][0]


# Statements


def test_a_write_runs_once_whether_or_not_its_ticket_is_used(server, catalog, client):
    info = client.info("INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    assert (info.total_records, info.schema.names) == (2, [])
    assert stored(server, catalog) == [1, 2]
    for _ in range(2):
        assert client.read(info).shape == (0, 0)

    info = client.info("INSERT INTO t SELECT i, 'c' FROM range(3, 100003) r(i) RETURNING id")
    assert len(stored(server, catalog)) == 100_002
    assert client.read(info)["id"].to_pylist() == list(range(3, 100_003))
    with pytest.raises(NOT_FOUND, match="ticket has been used"):
        client.read(info)
    assert len(stored(server, catalog)) == 100_002


def test_a_query_sees_what_was_acknowledged_before_its_info_and_no_more(server, catalog, client):
    server.ingest(catalog, "t", pa.table({"id": range(MANY)}))
    small, large = client.info("SELECT count(*) FROM t"), client.info("SELECT id FROM t")
    assert client.update("INSERT INTO t VALUES (-1, 'late')") == 1
    assert (small.total_records, large.total_records) == (1, -1)
    assert rows(client.read(small)) == [(MANY,)]
    assert client.read(large).num_rows == MANY


def test_a_script_is_one_transaction_and_answers_as_its_last_statement(server, catalog, client):
    with pytest.raises(pa.ArrowInvalid, match="boom"):
        client.info("INSERT INTO t VALUES (1, 'a'); SELECT error('boom')")
    assert stored(server, catalog) == []
    info = client.info(f"INSERT INTO t VALUES (2, 'b'); SELECT 1; {LARGE};")
    assert stored(server, catalog) == [2]
    assert client.read(info)["i"].to_pylist() == list(range(MANY))
    assert client.update("INSERT INTO t VALUES (3, 'c'); FLUSH; UPDATE t SET name = 'z'") == 2
    assert client.query(" -- nothing\n") == []


def test_plain_sql_serves_as_a_ticket_or_a_descriptor(server, catalog, client):
    assert client.get("INSERT INTO t VALUES (1, 'a')").read_all().num_columns == 0
    assert rows(client.get("FROM t").read_all()) == [(1, "a")]
    assert client.get("FROM t WHERE false").read_all().schema.names == ["id", "name"]
    info = client.flight.get_flight_info(FlightDescriptor.for_command("FROM t"), client.options())
    assert client.read(info).schema == info.schema


def test_get_schema_runs_nothing(server, catalog, client):
    def schema(sql):
        descriptor = command("CommandStatementQuery", sql)
        return client.flight.get_schema(descriptor, client.options()).schema

    assert schema("INSERT INTO t VALUES (1, 'a') RETURNING id") == pa.schema({"id": pa.int64()})
    assert schema("DROP TABLE t").names == []
    assert len(schema(ENDLESS)) == 1
    with pytest.raises(NotImplementedError, match="one statement"):
        schema("DROP TABLE t; SELECT 1")
    assert stored(server, catalog) == []


def test_refusals_name_their_cause(client):
    for sql, kind, words in [
        ("SELEC 1", pa.ArrowInvalid, "SELEC"),
        ("FROM nowhere", NOT_FOUND, "nowhere"),
        ("SELECT $1", pa.ArrowInvalid, r"no value for parameter \$1"),
        ("COPY t FROM STDIN", NotImplementedError, "use DoPut"),
        ("DEALLOCATE p", NotImplementedError, "PostgreSQL connection"),
        (b"SELECT '\xff'", pa.ArrowInvalid, "UTF-8"),
        ("FROM read_csv('/etc/passwd')", FlightError, "cannot read"),
    ]:
        for send in (client.query, client.update):
            with pytest.raises(kind, match=words):
                send(sql)


def test_a_late_failure_comes_after_the_rows_before_it(client):
    reader = client.get("SELECT if(i < 3000000, i, error('late')) FROM range(4000000) r(i)")
    assert reader.read_chunk().data.num_rows > 0
    with pytest.raises(pa.ArrowInvalid, match="late"):
        reader.read_all()


def test_handles_are_their_users_and_rows_follow_grants(server, catalog, client):
    guest = server.add_user(f"guest_{catalog}")
    server.sql(f"GRANT READ ON DATABASE {catalog} TO {guest.user}")
    info, prepared, transaction = client.info("FROM t"), client.prepare("FROM t"), client.begin()
    with Client(guest) as other:
        for attempt in (other.read, other.cancel):
            with pytest.raises(FlightError, match="ticket"):
                attempt(info)
        with pytest.raises(NOT_FOUND, match="no such transaction"):
            other.query("SELECT 1", transaction)
        prepared.client = other
        with pytest.raises(NOT_FOUND, match="no such prepared statement"):
            prepared.query()
        prepared.close()

        waiting = other.info(f"FROM {catalog}.t")
        server.sql(f"REVOKE ALL ON DATABASE {catalog} FROM {guest.user}")
        with pytest.raises(FlightError, match="revoked"):
            other.read(waiting)
    prepared.client = client
    assert prepared.query() == rows(client.read(info)) == []
    client.close_session()


# Prepared statements


def test_preparing_describes_parameters_and_columns(client):
    query = client.prepare("SELECT name, '?' AS \"$x?\", ? AS open FROM t WHERE id=?/* ? */")
    assert query.parameters == pa.schema({"$1": pa.string(), "$2": pa.int64()})
    assert (query.columns.names, query.is_update) == (["name", "$x?", "open"], False)
    insert = client.prepare("INSERT INTO t VALUES ($id, $name)")
    assert insert.parameters == pa.schema({"id": pa.int64(), "name": pa.string()})
    assert (insert.columns.names, insert.is_update) == ([], True)
    script = client.prepare("CREATE TABLE seven AS SELECT 7 AS n; FROM seven")
    assert (script.columns, script.is_update, script.query()) == (None, False, [(7,)])

    for sql, words in [
        ("SELECT ?, $1", "cannot mix"),
        ("SELECT ?; SELECT 1", "single statement"),
        ("SELECT $65536", "numbered from"),
        ("SELECT " + ",".join(f"$p{n}" for n in range(1025)), "at most 1024 named"),
        ("SELECT missing FROM t WHERE id = ?", "missing"),
    ]:
        with pytest.raises(pa.ArrowException, match=words):
            client.prepare(sql)


def test_java_is_asked_for_milliseconds_and_told_a_decimals_width(server, catalog):
    server.sql("CREATE TABLE m (a TIMESTAMP, b TIMESTAMPTZ, c TIME[], d DECIMAL(9, 2))", catalog)
    agent = [("grpc.primary_user_agent", "grpc-java-netty/1.71.0")]
    with Client(server, catalog, generic_options=agent) as java:
        insert = java.prepare("INSERT INTO m VALUES (?, ?, ?, ?)")
        assert insert.parameters.types == [
            pa.timestamp("ms"),
            pa.timestamp("ms", "UTC"),
            pa.list_(pa.time32("ms")),
            pa.decimal128(9, 2),
        ]
        insert.update(pa.table([[1500], [2500], [[3500]], [1]], schema=insert.parameters))
        assert java.query("SELECT epoch_ms(a), epoch_ms(b), c[1]::TEXT FROM m") == [
            (1500, 2500, "00:00:03.5")
        ]
        for schema in (java.prepare("FROM m").columns, java.info("FROM m").schema):
            assert schema.field("d").metadata == {
                b"ARROW:FLIGHT:SQL:PRECISION": b"9",
                b"ARROW:FLIGHT:SQL:SCALE": b"2",
            }


def test_a_query_runs_for_each_row_that_is_bound(client):
    prepared = client.prepare("SELECT ? AS tag, i FROM range(?) r(i)")
    with pytest.raises(pa.ArrowInvalid, match="2 parameters, but 0 were bound"):
        prepared.query()
    with pytest.raises(pa.ArrowInvalid, match="2 parameters, but 1 was bound"):
        prepared.bind(pa.table({"a": [1]}))
    bound = pa.table({"tag": [None, 1.5, 2.5], "count": [1, 0, 2]})
    prepared.bind(bound)
    assert prepared.query() == prepared.query() == [(None, 0), (2.5, 0), (2.5, 1)]
    schema = client.flight.get_schema(prepared.descriptor(), client.options()).schema
    assert schema.types == [pa.float64(), pa.int64()]
    prepared.bind(bound.slice(0, 0))
    assert client.read(prepared.info()) == schema.empty_table()
    prepared.close()
    with pytest.raises(NOT_FOUND, match="no such prepared statement"):
        prepared.query()


def test_bound_parameters_are_limited(client):
    prepared = client.prepare("SELECT length(?)")
    prepared.bind(pa.table({"text": ["abc"]}))
    with pytest.raises(pa.ArrowException, match="at most 64 MiB"):
        prepared.bind(pa.concat_tables([pa.table({"text": ["x" * 2**20]})] * 70))
    assert prepared.query() == [(3,)]


def test_a_short_request_cannot_take_much_memory_by_naming_a_large_statement(server, client):
    prepared = client.prepare("SELECT i FROM range(1000000000000) r(i) WHERE ? <> ''")
    prepared.bind(pa.table({"text": ["x" * 2**16] * 900}))
    readers = []
    with pytest.raises(FlightUnavailableError, match="SQL text and parameters is all in use"):
        for _ in range(6):
            readers.append(client.open(prepared.info()))
    for reader in readers:
        reader.cancel()
    prepared.close()
    wait_until(lambda: metric(server, "weir_flight_sql_request_bytes") == 0)


def test_an_update_that_breaks_off_stores_nothing(server, catalog, client):
    insert = client.prepare("INSERT INTO t VALUES (?, 'x')")
    batch = pa.record_batch({"id": range(100)})
    sql = "INSERT INTO t VALUES ( $1 , 'x')"
    with pytest.raises(FlightTimedOutError):
        writer, reader = client.flight.do_put(
            insert.descriptor("Update"), batch.schema, client.options(0.3)
        )
        with writer:
            writer.write_batch(batch)
            reader.read()
    wait_until(lambda: running(server, sql) == 0)
    assert stored(server, catalog) == []


def test_an_update_of_many_rows_is_all_or_nothing(server, catalog, client):
    insert = client.prepare("INSERT INTO t VALUES (?, 'x')")
    good = pa.table({"id": [str(n) for n in range(1000)]})
    with pytest.raises(pa.ArrowInvalid, match="oops"):
        insert.update(pa.concat_tables([good, pa.table({"id": ["oops"]})]))
    assert insert.update(good.slice(0, 0)) == 0
    with pytest.raises(pa.ArrowInvalid, match="0 were bound"):
        insert.update()
    assert stored(server, catalog) == []
    assert insert.update(pa.concat_tables([good, good])) == 2000
    assert client.prepare("DELETE FROM t WHERE id > ?").update(pa.table({"n": [500, 0]})) == 1998
    assert stored(server, catalog) == [0, 0]


VALUES = [
    True,
    -(2**63),
    0.1,
    Decimal("12345678901234567890.123456789"),
    "it's ? $1 \N{SNOWMAN}",
    b"\x00\xff",
    datetime.date(2026, 2, 28),
    datetime.time(1, 2, 3, 4),
    datetime.datetime(2026, 1, 2, 3, 4, 5, 6),
    datetime.datetime(2026, 1, 2, 3, 4, 5, 6, datetime.UTC),
    uuid.UUID(int=7),
    [1, None, 3],
    {"a": 1, "b c": ["x"], "none": None},
    [],
    None,
]


def test_adbc_binds_values_of_every_kind(cursor):
    for value in VALUES:
        for sql in ("SELECT ?", "SELECT ? FROM range(1)"):
            assert cursor.execute(sql, [value]).fetchall() == [(value,)]
        twice = pa.table({"value": [value] * 2})
        assert cursor.execute("SELECT ? FROM range(1)", twice).fetchall() == [(value,)] * 2
    instant = pa.array([10**9], pa.timestamp("ns", "Asia/Tokyo"))
    cursor.execute("SET TimeZone = 'Europe/Berlin'")
    cursor.execute("SELECT ? = TIMESTAMPTZ '1970-01-01 00:00:01Z'", pa.table([instant], ["at"]))
    assert cursor.fetchall() == [(True,)]
    for sql, values, answer in [
        ("SELECT ? + ?", [1, 2], 3),
        ("SELECT $2 - $1", [1, 5], 4),
        ("SELECT abs(?)", [-2], 2),
        ("SELECT year(?)", [datetime.date(2026, 1, 1)], 2026),
        ("SELECT unnest(?)", [[7]], 7),
        ("SELECT (?).a", [{"a": 8}], 8),
        ("SELECT 2 IN (SELECT unnest(?))", [[1, 2]], True),
        ("SELECT DATE '2026-01-02' > ?", ["2026-01-01"], True),
        ("SELECT $b - $a * $b", pa.table({"a": [2], "b": [5]}), -5),
    ]:
        assert cursor.execute(sql, values).fetchall() == [(answer,)], sql
    with pytest.raises(dbapi.Error, match=r"no parameter \$c"):
        cursor.execute("SELECT $a, $b", pa.table({"a": [1], "c": [2]}))


def test_adbc_writes_without_fetching(server, catalog, cursor):
    cursor.execute("CREATE TABLE u (id BIGINT)")
    assert cursor.execute("INSERT INTO t VALUES (?, ?)", [1, "a"]).rowcount == 1
    cursor.executemany("INSERT INTO t VALUES (?, ?)", [(2, None), (3, "c")])
    assert cursor.rowcount == 2
    cursor.execute("INSERT INTO t VALUES (4, 'd') RETURNING id")
    cursor.executescript("INSERT INTO u VALUES (5); INSERT INTO t SELECT id, 'e' FROM u")
    assert stored(server, catalog) == [1, 2, 3, 4, 5]


def test_a_batch_of_no_rows_does_not_repeat_the_last_parameters(server, catalog, cursor):
    sql = "INSERT INTO t VALUES (?, 'x')"
    cursor.execute(sql, [1])
    with pytest.raises(dbapi.Error, match="0 were bound"):
        cursor.executemany(sql, pa.record_batch({"id": [2]})[:0])
    cursor.execute(sql, [3])
    with pytest.raises(dbapi.Error, match="0 were bound"):
        cursor.execute(sql, pa.record_batch({"id": [4]})[:0])
    assert stored(server, catalog) == [1, 3]


def test_a_list_is_bound_after_in(cursor):
    cursor.execute("SELECT i FROM range(5) t(i) WHERE i IN ? ORDER BY i", [[1, 3]])
    assert cursor.fetchall() == [(1,), (3,)]


def test_adbc_polls(cursor):
    cursor.adbc_statement.set_options(**{"adbc.statement.exec.incremental": "true"})
    partitions, schema = cursor.adbc_execute_partitions("SELECT 7 AS n")
    assert (len(partitions), schema.names) == (1, ["n"])
    cursor.adbc_read_partition(partitions[0])
    assert cursor.fetchall() == [(7,)]


def test_a_slow_query_with_parameters_gives_its_columns_with_its_rows(cursor):
    cursor.execute("SELECT ? AS tag, sleep_ms(1600) IS NULL AS slept", ["slow"])
    assert rows(cursor.fetch_arrow_table()) == [("slow", True)]


# Cancelling


def test_a_slow_query_gets_a_ticket_by_which_it_is_cancelled(server, client):
    info = client.info(ENDLESS)
    assert len(info.schema) == 1 and running(server, ENDLESS) == 1
    assert client.cancel(info) == 1
    with pytest.raises(NOT_FOUND, match="cancelled"):
        client.read(info)
    wait_until(lambda: running(server, ENDLESS) == 0)
    assert client.cancel(client.info("INSERT INTO t VALUES (1, 'a')")) == 3


def test_a_result_is_cancelled_while_it_is_read(server, client):
    sql = "SELECT i FROM range(1000000000000) r(i)"
    info = client.info(sql)
    reader = client.open(info)
    reader.read_chunk()
    assert client.act_sql("CancelQuery", info.serialize()) == {1: [1]}
    wait_until(lambda: running(server, sql) == 0)
    with pytest.raises(FlightCancelledError, match="cancelled"):
        while True:  # read_all would raise KeyboardInterrupt
            reader.read_chunk()
    with pytest.raises(NOT_FOUND, match="no such result"):
        client.cancel(info)


def test_a_deadline_stops_a_statement_and_undoes_it(server, catalog, client):
    write = f"INSERT INTO t ({ENDLESS.replace('sum(hash(i))', 'count(hash(i)), max(i)')})"
    for sql in (ENDLESS, f"INSERT INTO t VALUES (1, 'a'); {write}"):
        with pytest.raises(FlightTimedOutError):
            client.info(sql, timeout=0.2)
    wait_until(lambda: running(server, ENDLESS) + running(server, write) == 0)
    assert stored(server, catalog) == []


def test_statement_timeout_reaches_a_result_that_nobody_reads(server, client):
    client.update("SET statement_timeout = '300ms'")
    with pytest.raises(FlightTimedOutError, match="statement timeout"):
        info = client.info(LARGE)
        wait_until(lambda: running(server, LARGE) == 0)
        client.read(info)


@pytest.mark.slow
def test_the_oldest_of_too_many_unread_results_go(make_server):
    server = make_server()
    wide = "SELECT repeat('x', 20000) FROM range(2048)"  # 40 MB
    with Client(server) as greedy, Client(server.add_user("modest")) as modest:
        kept = modest.info("SELECT 1")
        infos = [greedy.info(wide) for _ in range(8)]
        with pytest.raises(NOT_FOUND, match="no such result"):
            greedy.read(infos[0])
        assert greedy.read(infos[-1]).num_rows == 2048
        assert rows(modest.read(kept)) == [(1,)]
        assert wait_until(lambda: metric(server, "weir_flight_sql_results")) < 8
        greedy.info(ENDLESS)
    server.stop()  # with results that wait, and one that still runs
