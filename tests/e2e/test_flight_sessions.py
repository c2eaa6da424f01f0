"""Flight SQL's sessions and transactions: which one a call finds, and how each ends."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from adbc_driver_flightsql import dbapi
from pyarrow.flight import FlightError

import flight
from flight_commands import adbc
from flight_sql import COMMIT, ENDLESS, LARGE, MANY, RELEASE, ROLLBACK, Client
from harness import PATIENCE, wait_until
from raw_http import metric

NOT_FOUND = pa.ArrowKeyError
INVALID_NAME, INVALID_VALUE, CANNOT_BE_SET = 1, 2, 3


@pytest.fixture
def catalog(server):
    """One for all these tests, since making one takes longer than most of them."""
    server.sql("CREATE DATABASE IF NOT EXISTS flight_sessions__stream")
    return "flight_sessions__stream"


@pytest.fixture
def client(server, catalog):
    server.sql("CREATE OR REPLACE TABLE t (id BIGINT)", catalog)
    with Client(server, catalog) as signed_in:
        yield signed_in
        signed_in.close_session()


@pytest.fixture
def plain(server, catalog):
    name = server.create_catalog(catalog.removesuffix("__stream"))
    server.sql("CREATE TABLE t (id BIGINT)", name)
    yield name
    server.sql(f"DROP DATABASE {name}")


def stored(server, catalog):
    return [id for (id,) in server.sql("SELECT id FROM t ORDER BY id", catalog)]


def sessions(server, catalog):
    return server.sql(
        "SELECT pid, state FROM pg_stat_activity WHERE datname = %s", params=[catalog]
    )


# Sessions


def test_a_login_keeps_its_settings_without_holding_a_session(server, catalog, client):
    client.update("CREATE SCHEMA s; CREATE TABLE s.u AS SELECT 1; USE s; SET app.tag = 'mine'")
    assert client.query("SELECT *, current_setting('app.tag') FROM u") == [(1, "mine")]
    with pytest.raises(pa.ArrowInvalid, match="boom"):
        client.update("SET app.tag = 'undone'; SELECT error('boom')")
    assert client.settings() == {
        "catalog": catalog,
        "schema": "s",
        "search_path": "s",
        "app.tag": "mine",
    }
    assert sessions(server, catalog) == []
    with Client(server, catalog) as other:
        assert other.settings() == {"catalog": catalog, "schema": "main"}
    client.database = "weir"
    assert client.query("SELECT current_database(), current_schema()") == [
        ("admin__stream", "main")
    ]


def test_temporary_objects_last_until_the_session_is_closed(server, catalog, client):
    client.update("CREATE TEMP TABLE t AS SELECT 5 AS id")
    prepared = client.prepare("FROM t")
    assert prepared.query() == [(5,)]
    assert [state for _, state in sessions(server, catalog)] == ["idle"]
    assert client.close_session() == 1
    assert sessions(server, catalog) == client.query("FROM t") == []
    with pytest.raises(NOT_FOUND, match="no such prepared statement"):
        prepared.query()


def test_a_call_without_a_session_cannot_leave_anything_in_one(server, catalog, client):
    with Client(server, catalog, handshake=False) as bare:
        for sql in [
            "SET TimeZone = 'Asia/Tokyo'",
            "USE weir",
            "SET VARIABLE x = 1",
            "CREATE TEMP TABLE u (id INT)",
            "BEGIN; INSERT INTO t VALUES (1)",
            f"BEGIN; {LARGE}",
        ]:
            with pytest.raises(pa.ArrowInvalid, match="would end with this call.*Handshake"):
                bare.query(sql)
        assert bare.query("SET app.n = 2; SELECT current_setting('app.n')") == [("2",)]
        bare.update("BEGIN; INSERT INTO t VALUES (2); COMMIT")
        with pytest.raises(NOT_FOUND, match="no session to close"):
            bare.close_session()
    assert (stored(server, catalog), sessions(server, catalog)) == ([2], [])


def test_options_begin_a_session_that_a_cookie_names(server, catalog, client):
    server.sql('CREATE SCHEMA "My s"', catalog)
    with Client(server, handshake=False) as bare:
        wanted = {"schema": "My s", "catalog": catalog, "statement_timeout": 60_000}
        wanted |= {"integer_division": True, "app.ratio": 0.25, "app.list": ["a", "B,c"]}
        assert bare.set(wanted) == {}
        assert bare.query("SELECT current_database(), current_schema(), 7 / 2") == [
            (catalog, "My s", 3)
        ]
        refused = {"nonsense": "1", "TimeZone": "Mars", "catalog": "none", "schema": "'; --"}
        refused |= {"server_version": "1", "transaction_read_only": True, "app.zero": "a\0b"}
        assert bare.set(refused | {"integer_division": None}) == {
            "nonsense": INVALID_NAME,
            **dict.fromkeys(["TimeZone", "catalog", "schema", "app.zero"], INVALID_VALUE),
            **dict.fromkeys(["server_version", "transaction_read_only"], CANNOT_BE_SET),
        }
        bare.update("SET statement_timeout = 0; RESET ALL")
        assert bare.settings() == {
            "catalog": catalog,
            "schema": "My s",
            "search_path": '"My s"',
            "statement_timeout": "1min",
            "app.ratio": "0.25",
            "app.list": 'a, "B,c"',
        }
        bare.database = catalog
        with pytest.raises(pa.ArrowInvalid, match="the session began with none"):
            bare.query("SELECT 1")
        bare.database, cookie = None, bare.jar.cookie

        with Client(server.add_user(f"guest_{catalog}")) as other:
            other.jar.cookie = cookie
            with pytest.raises(NOT_FOUND, match="no such session"):
                other.settings()
        assert bare.close_session() == 1 and bare.jar.cookie is None
        for bare.jar.cookie in (cookie, "arrow_flight_session_id=junk"):
            with pytest.raises(NOT_FOUND, match="no such session"):
                bare.query("SELECT 1")
            assert bare.query("SELECT current_database()") == [("admin__stream",)]


def test_a_rollback_undoes_set_but_no_option(client):
    transaction = client.begin()
    client.update("SET app.a = 'set'", transaction)
    assert client.set({"app.b": "option"}) == {}
    assert client.query("SELECT current_setting('app.b')", transaction) == [("option",)]
    client.end(transaction, ROLLBACK)
    assert {name for name in client.settings() if "." in name} == {"app.b"}


# Transactions


@pytest.mark.parametrize("handshake", [True, False])
def test_transactions_are_apart_from_each_other_and_from_calls_that_name_none(
    server, catalog, client, handshake
):
    with Client(server, catalog, handshake) as c:
        first, second = c.begin(), c.begin()
        c.update("INSERT INTO t VALUES (1)", first)
        c.update("INSERT INTO t VALUES (2)", second)
        c.update("INSERT INTO t VALUES (3)")
        assert c.query("FROM t ORDER BY id", first) == [(1,), (3,)]
        c.end(first, ROLLBACK)
        assert stored(server, catalog) == [3]
        with pytest.raises(pa.ArrowInvalid, match="must be commit"):
            c.end(second, 0)
        with pytest.raises(pa.ArrowInvalid, match="only by EndTransaction"):
            c.update("COMMIT", second)
        c.end(second, COMMIT)
        for ended in (first, second, b"short", bytes(16)):
            with pytest.raises(NOT_FOUND, match="no such transaction"):
                c.update("INSERT INTO t VALUES (4)", ended)
        with pytest.raises(NOT_FOUND, match="no such transaction"):
            c.end(second, ROLLBACK)
    assert (stored(server, catalog), sessions(server, catalog)) == ([2, 3], [])


def test_begin_as_sql_holds_over_a_logins_calls(server, catalog, client):
    for sql in ("BEGIN", "INSERT INTO t VALUES (1)", "ROLLBACK", "BEGIN"):
        client.prepare(sql).update()
    client.query("INSERT INTO t VALUES (2)")
    with pytest.raises(pa.ArrowInvalid, match="transaction that BEGIN began"):
        client.begin()
    assert (client.query("FROM t"), stored(server, catalog)) == ([(2,)], [])
    client.query("COMMIT")
    assert stored(server, catalog) == [2]


def test_a_failed_transaction_never_seems_to_commit(server, catalog, client):
    for begin, commit in [
        (client.begin, lambda transaction: client.end(transaction, COMMIT)),
        (lambda: client.update("BEGIN") or None, lambda _: client.update("COMMIT")),
    ]:
        transaction = begin()
        client.update("INSERT INTO t VALUES (1)", transaction)
        with pytest.raises(NOT_FOUND):
            client.query("FROM nowhere", transaction)
        with pytest.raises(pa.ArrowInvalid, match="transaction is aborted"):
            client.query("SELECT 1", transaction)
        assert client.settings()["catalog"] == catalog
        with pytest.raises(pa.ArrowInvalid, match="was rolled back"):
            commit(transaction)
        assert client.query("FROM t") == sessions(server, catalog) == []


def test_savepoints(server, catalog, client):
    transaction = client.begin()
    client.update("INSERT INTO t VALUES (1)", transaction)
    outer = client.savepoint(transaction)
    client.update("INSERT INTO t VALUES (2)", transaction)
    inner = client.savepoint(transaction)
    with pytest.raises(NOT_FOUND):
        client.query("FROM nowhere", transaction)
    client.end_savepoint(outer, ROLLBACK)
    with pytest.raises(NOT_FOUND, match="savepoint"):
        client.end_savepoint(inner, RELEASE)
    client.end_savepoint(outer, ROLLBACK)
    client.update("INSERT INTO t VALUES (3)", transaction)
    client.end_savepoint(outer, RELEASE)
    client.end(transaction, COMMIT)
    assert stored(server, catalog) == [1, 3]


def test_no_call_slips_past_a_temporary_table_that_hides_a_stream(server, catalog, client):
    client.update("CREATE TEMP TABLE t (id BIGINT)")
    transaction = client.begin()
    with pytest.raises(pa.ArrowInvalid, match="every statement must name it"):
        client.update("INSERT INTO t VALUES (1)")
    client.end(transaction, COMMIT)
    client.update("INSERT INTO t VALUES (2)")
    assert (client.query("FROM t"), stored(server, catalog)) == ([(2,)], [])


@pytest.mark.parametrize("credentials", ["password", "token"])
def test_adbc_reuses_a_prepared_statement_in_its_next_transaction(
    server, catalog, client, credentials
):
    options = {"username": server.user, "password": server.password}
    if credentials == "token":
        token = server.sql("CREATE TOKEN FOR LOGIN")[0][0]
        options = {"adbc.flight.sql.authorization_header": f"Bearer {token}"}
    with dbapi.connect(f"grpc://{flight.address(server)}", options) as connection:
        connection.adbc_current_catalog = catalog
        with connection.cursor() as cursor:
            for id, end in enumerate([connection.commit, connection.rollback] * 2):
                cursor.execute("INSERT INTO t VALUES (?)", [id])
                end()
            cursor.execute("INSERT INTO t VALUES (?)", [9])
        assert connection.adbc_current_catalog == catalog
    assert (stored(server, catalog), sessions(server, catalog)) == ([0, 2], [])


def test_a_statement_outlives_its_transaction_only_in_a_session(server, catalog, client):
    with Client(server, catalog, handshake=False) as bare:
        transaction = bare.begin()
        insert = bare.prepare("INSERT INTO t VALUES (1)", transaction)
        insert.update()
        bare.end(transaction, ROLLBACK)
        with pytest.raises(NOT_FOUND, match="prepare it again"):
            insert.update()
    assert stored(server, catalog) == []


# Several results at one session


def test_open_results_outlast_other_statements_and_a_commit(server, catalog, client):
    before = metric(server, "weir_flight_sql_results_set_aside_total")
    transaction = client.begin()
    begun = client.open(client.info(LARGE, transaction))
    head = begun.read_chunk().data
    waiting = client.info(LARGE, transaction)
    client.update("INSERT INTO t VALUES (1)", transaction)
    last = client.info(LARGE, transaction)
    client.end(transaction, COMMIT)
    assert sessions(server, catalog) == []
    assert metric(server, "weir_flight_sql_results_set_aside_total") >= before + 2
    for table in (
        pa.concat_tables([pa.table(head), begun.read_all()]),
        client.read(waiting),
        client.read(last),
    ):
        assert table["i"].combine_chunks() == pa.array(range(MANY))


def test_a_result_that_nobody_wants_is_dropped_instead(server, plain):
    infinite = "SELECT i FROM range(1000000000000) r(i)"
    with Client(server, plain) as client:
        transaction = client.begin()
        client.update("INSERT INTO t VALUES (1)", transaction)
        prepared = client.prepare(infinite, transaction)
        first, second = prepared.info(), prepared.info()
        prepared.close()
        reader = client.open(client.info(infinite, transaction))
        reader.read_chunk()
        reader.cancel()
        client.end(transaction, COMMIT)
        assert stored(server, plain) == [1]

        transaction = client.begin()
        third = client.info(infinite, transaction)
        client.end(transaction, ROLLBACK)
        transaction = client.begin()
        client.info(ENDLESS, transaction)
        client.end(transaction, ROLLBACK)
        for info in (first, second, third):
            with pytest.raises(pa.ArrowInvalid, match="dropped unread"):
                client.read(info)


def test_interrupting_a_query_fails_only_a_transaction_that_duckdb_holds(
    server, catalog, client, plain
):
    with Client(server, plain) as in_plain:
        clients = (client, in_plain)
        transactions = [c.begin() for c in clients]

        def interrupt(c, transaction):
            c.update("INSERT INTO t VALUES (1)", transaction)
            c.cancel(c.info(ENDLESS, transaction))

        with ThreadPoolExecutor() as pool:
            list(pool.map(interrupt, clients, transactions))
        client.end(transactions[0], COMMIT)
        with pytest.raises(pa.ArrowInvalid, match="was rolled back"):
            in_plain.end(transactions[1], COMMIT)
    assert (stored(server, catalog), stored(server, plain)) == ([1], [])


def test_adbc_pages_through_one_cursor_while_it_writes_with_another(server, catalog, client):
    with adbc(server, catalog, autocommit=False) as connection:
        with connection.cursor() as reading, connection.cursor() as writing:
            batches = reading.execute(LARGE).fetch_record_batch()
            for batch in batches:
                writing.execute("INSERT INTO t VALUES (?)", [batch.num_rows])
            for _ in range(3):
                reading.execute("SELECT i FROM range(1000000000000) r(i)")
        connection.commit()
    assert sum(stored(server, catalog)) == MANY


@pytest.mark.concurrent
def test_threads_share_one_login(server, catalog, client):
    transaction = client.begin()
    medium = "SELECT i FROM range(200000) r(i)"

    def work(number):
        within = transaction if number % 2 else None
        for _ in range(4):
            client.update(f"INSERT INTO t VALUES ({number})", within)
            assert client.read(client.info(medium, within)).num_rows == 200_000
            client.open(client.info(medium, within)).cancel()
            client.cancel(client.info(medium, within))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert stored(server, catalog) == [0] * 4 + [2] * 4
    client.end(transaction, COMMIT)
    assert stored(server, catalog) == sorted([*range(4)] * 4)


# Sessions that the server ends


def test_a_terminated_transaction_is_refused_until_it_is_rolled_back(server, catalog, client):
    client.update("SET app.tag = 'kept'")
    client.update("BEGIN; INSERT INTO t VALUES (1)")
    [(pid, state)] = sessions(server, catalog)
    assert state == "idle in transaction"
    server.sql(f"SELECT pg_terminate_backend({pid})")
    for _ in range(2):
        with pytest.raises(pa.ArrowInvalid, match="administrator command.*roll back"):
            client.update("INSERT INTO t VALUES (2)")
    client.update("ROLLBACK")
    client.update("INSERT INTO t VALUES (3)")
    assert (stored(server, catalog), client.settings()["app.tag"]) == ([3], "kept")


def test_a_driver_can_prepare_the_rollback_of_a_terminated_transaction(server, catalog, client):
    with adbc(server, catalog) as connection, connection.cursor() as cursor:
        cursor.execute("BEGIN; INSERT INTO t VALUES (1)")
        [(pid, _)] = sessions(server, catalog)
        server.sql(f"SELECT pg_terminate_backend({pid})")
        with pytest.raises(dbapi.Error, match="roll back"):
            cursor.execute("INSERT INTO t VALUES (2)")
        cursor.execute("ROLLBACK")
        cursor.execute("INSERT INTO t VALUES (3)")
    assert stored(server, catalog) == [3]


@pytest.mark.parametrize("ingests", [True, False])
def test_a_rollback_ends_an_upload_that_adbc_left_open(server, catalog, client, ingests):
    batch = pa.record_batch({"id": [1]})

    def source():
        yield batch
        wait_until(has_begun)
        raise ValueError("the source broke")

    def has_begun():
        query = "SELECT count(*) FROM pg_stat_activity WHERE datname = %s AND state = 'active'"
        return server.sql(query, params=[catalog]) == [(1,)]

    reader = pa.RecordBatchReader.from_batches(batch.schema, source())
    with adbc(server, catalog, autocommit=False) as connection, connection.cursor() as cursor:
        with pytest.raises(dbapi.Error, match="the source broke"):
            if ingests:
                cursor.adbc_ingest("t", reader, "append")
            else:
                cursor.executemany("INSERT INTO t VALUES (?)", reader)
        timeout = {"adbc.flight.sql.rpc.timeout_seconds.update": PATIENCE}  # not the upload's
        connection.adbc_connection.set_options(**timeout)
        connection.rollback()
        cursor.execute("INSERT INTO t VALUES (2)")
        connection.commit()
    assert stored(server, catalog) == [2]


def test_nothing_of_adbcs_commits_by_itself_after_a_failed_commit(server, catalog, client):
    with adbc(server, catalog, autocommit=False) as connection, connection.cursor() as cursor:
        cursor.execute("INSERT INTO t VALUES (?)", [1])
        with connection.cursor() as other:
            with pytest.raises(dbapi.Error, match="nope"):
                other.execute("SELECT nope")
            with pytest.raises(dbapi.Error, match="rolled back"):
                connection.commit()
            with pytest.raises(dbapi.Error, match="connect again"):
                other.adbc_ingest("t", pa.table({"id": [2]}), "append")
        with pytest.raises(dbapi.Error, match="connect again"):
            cursor.execute("INSERT INTO t VALUES (?)", [3])

    first = client.begin()
    insert = client.prepare("INSERT INTO t VALUES (4)", first)
    client.end(first, ROLLBACK)
    with pytest.raises(NOT_FOUND):
        client.end(first, ROLLBACK)
    second = client.begin()
    insert.update()
    client.end(second, COMMIT)
    insert.update()
    assert stored(server, catalog) == [4, 4]


def test_idle_and_revoked_sessions_end_and_give_back_their_seats(make_server):
    server = make_server("--flight-idle-timeout", "1s", "--tenant-max-connections", "4")
    user = server.add_user("ann", tenant="acme")

    def seats():
        return server.sql("SELECT count(*) FROM weir_sessions() WHERE user_name = 'ann'")[0][0]

    with Client(user) as temporary, Client(user) as named, Client(user, handshake=False) as bare:
        temporary.update("CREATE TEMP TABLE t (id INT)")
        first, second, unread = named.begin(), bare.begin(), bare.info(LARGE)
        with pytest.raises(pa.ArrowException, match="connections"):
            for _ in range(100):  # since those above may have expired already
                bare.begin()
        wait_until(lambda: seats() == 0)

        with pytest.raises(pa.ArrowInvalid, match="temporary objects are gone.*idle"):
            temporary.query("SELECT 1")
        assert temporary.query("SELECT 1") == [(1,)]
        with pytest.raises(pa.ArrowInvalid, match="rolled back.*idle"):
            named.end(first, COMMIT)
        bare.end(second, ROLLBACK)
        with pytest.raises(NOT_FOUND, match="has expired"):
            bare.read(unread)

        transaction = named.begin()
        server.sql("ALTER USER ann DISABLE")
        with pytest.raises(FlightError):
            named.end(transaction, COMMIT)
        wait_until(lambda: seats() == 0)


def test_a_full_disk_costs_a_result_and_a_restart_a_session_and_both_are_told(make_server):
    server = make_server("--temp-disk", "16MiB")
    with Client(server) as client:
        client.update("CREATE TABLE t (id BIGINT); BEGIN; INSERT INTO t VALUES (0)")
        too_large = client.info(LARGE)
        client.update("COMMIT")
        with pytest.raises(pa.ArrowException, match="temp"):
            client.read(too_large)
        client.update("BEGIN; INSERT INTO t VALUES (1)")
        client.info(LARGE)
    server.restart()
    with Client(server) as later:
        later.update("SET app.fresh = 1")
        later.token = client.token
        assert later.query("FROM t") == [(0,)]
        with pytest.raises(pa.ArrowInvalid, match="server has restarted"):
            later.update("INSERT INTO t VALUES (2)")
        later.update("INSERT INTO t VALUES (3)")
        assert later.query("FROM t ORDER BY id") == [(0,), (3,)]
