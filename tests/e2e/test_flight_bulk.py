"""Flight SQL's bulk ingest: each mode, into each kind of table, all or nothing."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import adbc_driver_manager
import pyarrow as pa
import pytest

from flight_commands import adbc, command, message
from flight_sql import ROLLBACK, Client
from harness import wait_until
from raw_grpc import DENIED, FLIGHT, NOT_FOUND, OK, UNAVAILABLE, Grpc, flight_data, frame

CREATE, MUST_EXIST = 1, 2
REFUSE, APPEND, REPLACE = 1, 2, 3
DATABASES = ["bulk__stream", "bulk"]
# Fits the schema, but no lake can store it: so a load fails after its first batch.
SPANS = pa.schema({"id": pa.int64(), "span": pa.month_day_nano_interval()})
FAILING = pa.Table.from_batches(
    [pa.record_batch([[7], [span]], schema=SPANS) for span in ((0, 1, 0), (0, -1, 0))]
)


def ids(*values):
    return pa.table({"id": pa.array(values, pa.int64())})


@pytest.fixture(scope="module")
def bea(_shared_server):
    user = _shared_server.add_user("bea", "bea_co")
    for name in DATABASES:
        user.create_catalog(name)
    yield user
    _shared_server.sql("DROP TENANT bea_co CASCADE")


@contextmanager
def loading(user, kind, table, autocommit=True):
    with (
        adbc(user, None if kind == "temp" else kind, autocommit) as connection,
        connection.cursor() as cursor,
    ):

        def load(data, mode="create", **options):
            return cursor.adbc_ingest(table, data, mode, temporary=kind == "temp", **options)

        def read():
            cursor.execute(f"FROM {table} ORDER BY 1")
            return cursor.fetch_arrow_table()

        def others_read():
            return [row[0] for row in user.sql(f"FROM {table} ORDER BY 1", kind)]

        yield SimpleNamespace(**locals())


@pytest.fixture
def table(request):
    return request.node.originalname


@pytest.fixture(params=[*DATABASES, "temp"])
def any_kind(request, bea, table):
    with loading(bea, request.param, table) as t:
        yield t


@pytest.fixture(params=DATABASES)
def database(request):
    return request.param


@contextmanager
def refused(complaint):
    with pytest.raises(adbc_driver_manager.Error, match=complaint):
        yield


@contextmanager
def upload(user, database, table, missing, existing, data=None, headers=None, **more):
    """Sends `data`. To leave without `finish` is to hang up, which pyarrow and ADBC cannot do."""
    ingest = command("CommandStatementIngest", {1: missing, 2: existing}, table, **more)
    schema, *batches = flight_data(ids(2) if data is None else data)
    # Of a field that comes twice, the parts are merged and the later values win.
    schema += message({1: {1: 2, 2: ingest.command}})
    with Grpc(user) as client:
        stream = client.start(FLIGHT + "DoPut", database=database, **headers or {})
        client.send(stream, b"".join(map(frame, [schema, *batches])))

        def finish():
            client.send(stream, b"", end=True)
            return client.outcome(stream)

        yield finish


def attempt(*arguments, **options):
    with upload(*arguments, **options) as finish:
        return finish()


def drafts(server, database):
    with server.lake(database) as lake:
        listed = "SELECT count(*) FROM duckdb_tables() WHERE table_name LIKE '_weir draft%'"
        return lake.execute(listed).fetchone()[0]


def test_modes(any_kind):
    t = any_kind
    with refused("NOT_FOUND.*does not exist"):
        t.load(ids(0), "append")
    assert t.load(ids(1, 2)) == 2
    with refused("ALREADY_EXISTS"):
        t.load(ids(0))
    assert t.load(pa.table({"ID": pa.array([3], pa.int8())}), "append") == 1
    assert t.load(ids(4), "create_append") == 1
    assert t.read() == ids(1, 2, 3, 4)
    assert t.load(other := pa.table({"name": ["x"]}), "replace") == 1
    assert t.read() == other
    for mode in ("create_append", "replace"):
        t.cursor.execute(f"DROP TABLE {t.table}")
        assert t.load(ids(5), mode) == 1 and t.read() == ids(5)


def test_a_failure_changes_nothing(any_kind):
    t = any_kind
    with refused('row 2, column "span"'):
        t.load(FAILING)
    assert t.load(FAILING.slice(0, 1)) == 1
    for mode in ("append", "replace"):
        with refused('row 2, column "span"'):
            t.load(FAILING, mode)
    with refused("other"):
        t.load(pa.table({"other": [1]}), "append")
    with refused("1.5"):
        t.load(pa.table({"id": [1.0, 1.5]}), "append")
    assert t.read() == FAILING.slice(0, 1)


def test_types_and_awkward_names(any_kind):
    t = any_kind
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    data = {
        'a "b"; --': pa.array(["x", None]).dictionary_encode(),
        "select": pa.array(["é" * 20, ""], pa.string_view()),
        "at": pa.array([moment, None], pa.timestamp("ms", "Asia/Tokyo")),
        "nested": [{"$1": [1, None]}, None],
        "nothing": pa.nulls(2),
    }
    assert t.load(pa.table(data)) == 2
    found = t.read()
    assert found.to_pydict() == pa.table(data).to_pydict()
    assert found.schema.types[2::2] == [pa.timestamp("us", "UTC"), pa.string()]
    with refused("given twice"):
        t.load(pa.table([[1], [2]], names=["n", "N"]), "replace")
    with refused("column 1 has no name"):
        t.load(pa.table({"": [1]}), "replace")


def test_many_batches_and_none(any_kind):
    t = any_kind
    rows = pa.table({"id": range(24_000), "text": [f"{i:1000}" for i in range(24_000)]})
    assert t.load(pa.Table.from_batches(rows.to_batches(1000))) == len(rows)
    assert t.read() == rows
    assert t.load(pa.record_batch({"id": pa.array([], pa.int64())}), "replace") == 0
    assert t.read() == ids()


def test_missing_columns_take_their_defaults(any_kind):
    t = any_kind
    temporary = "TEMP" if t.kind == "temp" else ""
    t.cursor.execute(f"CREATE {temporary} TABLE {t.table} (n INT DEFAULT 7, id BIGINT NOT NULL)")
    t.load(ids(1), "append")
    with refused("(?i)null"):
        t.load(ids(2, None), "append")
    assert t.read().to_pydict() == {"n": [7], "id": [1]}


def test_rows_keep_their_numbers_when_a_wide_stream_takes_them_in_slices(bea, table):
    wide = ", ".join(f"c{i} DECIMAL(38,0)" for i in range(40))
    bea.sql(f"CREATE TABLE {table} (id BIGINT NOT NULL, {wide})", DATABASES[0])
    with loading(bea, DATABASES[0], table) as t, refused("row 100001, "):
        t.load(ids(*range(100_000), None), "append")


def test_names(bea, database):
    name = 'odd "t".$1.csv'
    with adbc(bea) as connection:

        def run(sql):
            with connection.cursor() as cursor:
                cursor.execute(sql)

        def load(*arguments, **options):
            with connection.cursor() as cursor:  # which would remember the options
                cursor.adbc_ingest(*arguments, **options)

        run(f"CREATE SCHEMA {database}.side")
        load(name, ids(1), "create_append", catalog_name=database, db_schema_name="side")
        load(name, ids(2), catalog_name=database, db_schema_name="public")
        run(f"USE {database}")
        load(name, ids(3), temporary=True)
        load(name, ids(4), "append")  # which the temporary one must not take
        run("SET search_path = side")
        load(name, ids(5), "append")
        assert connection.adbc_get_table_schema(name, catalog_filter=database).names == ["id"]
        for options, complaint in [
            ({"catalog_name": "nowhere"}, '"nowhere" does not exist'),
            ({"db_schema_name": "nowhere"}, "nowhere"),
            ({"db_schema_name": "side", "temporary": True}, "always in temp.main"),
        ]:
            with refused(complaint):
                load("t", ids(0), **options)
        for temporary in (False, True):
            with refused("reserved"):
                load("__weir_input", ids(0), temporary=temporary)
        run("CREATE VIEW side.seen AS SELECT 1 AS id")
        for mode in ("create", "append", "create_append", "replace"):
            with refused("(?i)seen|view|table"):
                load("seen", ids(0), mode)
    for schema, expected in (("side", [(1,), (5,)]), ("main", [(2,), (4,)])):
        assert bea.sql(f'FROM {schema}."odd ""t"".$1.csv" ORDER BY 1', database) == expected


def test_in_a_transaction(bea, database, table):
    with loading(bea, database, table, autocommit=False) as t:
        t.load(ids(1))
        assert t.read() == ids(1)
        t.connection.rollback()
        if database == "bulk":
            with refused("does not exist"):
                t.read()
            t.connection.rollback()
        else:  # a stream's DDL stays
            assert t.others_read() == []
        t.load(ids(2), "create_append")
        t.connection.commit()

        t.load(ids(3), "append")
        assert t.read() == ids(2, 3) and t.others_read() == [2]
        with refused("row 2"):
            t.load(FAILING, "replace")
        t.connection.rollback()
        assert t.read() == ids(2)

        t.load(ids(4), "replace")
        assert t.read() == ids(4)
        t.connection.rollback()
        assert t.others_read() == ([2] if database == "bulk" else [4])

        t.cursor.execute("SET TRANSACTION READ ONLY")
        with refused("read-only transaction"):
            t.load(ids(5), "replace")


def test_a_transaction_commits_a_new_table_with_its_other_rows(bea, database, table):
    with loading(bea, database, table, autocommit=False) as t:
        t.load(ids(1))
        t.cursor.adbc_ingest(f"{table}_2", ids(2))
        t.cursor.adbc_ingest("scratch", ids(3), temporary=True)
        t.cursor.execute(f"INSERT INTO {table} FROM scratch")
        t.connection.commit()
        assert t.others_read() == [1, 3]
    assert bea.sql(f"FROM {table}_2", database) == [(2,)]


def test_nothing_shows_until_the_end_and_a_client_that_leaves_leaves_nothing(
    server, bea, database, table
):
    bea.sql(f"CREATE TABLE {table} AS SELECT 1::BIGINT AS id", database)
    for name, existing in ((table, APPEND), (table, REPLACE), (f"{table}_2", REFUSE)):
        with upload(bea, database, name, CREATE, existing):
            if existing != APPEND and database != "bulk":
                wait_until(lambda: drafts(server, database) == 1)
            assert bea.sql(f"FROM {table}", database) == [(1,)]
        if database != "bulk":
            wait_until(lambda: drafts(server, database) == 0)
    outcome = attempt(bea, database, f"{table}_2", CREATE, REFUSE, ids(3, 4))
    assert (outcome.code, outcome.frames) == (OK, [(False, message({1: {1: 2}}))])
    assert bea.sql(f"FROM {table}", database) == [(1,)]


def test_the_modes_that_adbc_lacks(bea, database, table):
    for existing in (REFUSE, REPLACE):
        assert attempt(bea, database, table, MUST_EXIST, existing).code == NOT_FOUND
    bea.sql(f"CREATE TABLE {table} AS SELECT 1 AS old", database)
    assert "already exists" in attempt(bea, database, table, MUST_EXIST, REFUSE).message
    assert attempt(bea, database, table, MUST_EXIST, REPLACE).code == OK
    assert bea.arrow(f"FROM {table}", database) == ids(2)


def test_other_clients_are_in_a_transaction_only_if_they_name_it(bea, table):
    database = DATABASES[0]
    with Client(bea, database) as client:
        [transaction] = client.act_sql("BeginTransaction")[1]
        same = {"authorization": f"Bearer {client.token}"}
        for row, named in ((1, None), (2, transaction)):
            assert (
                attempt(bea, database, table, CREATE, APPEND, ids(row), same, f6=named).code == OK
            )
        assert client.query(f"FROM {table} ORDER BY 1", transaction) == [(1,), (2,)]
        client.act_sql("EndTransaction", transaction, ROLLBACK)
    assert bea.sql(f"FROM {table}", database) == [(1,)]


def test_bad_commands(bea):
    for arguments, more, complaint in [
        (("t", 0, APPEND), {}, "must set both"),
        (("t", CREATE, 4), {}, "must set both"),
        (("", CREATE, APPEND), {}, "names no table"),
        (("t" * 1025, CREATE, APPEND), {}, "over 1024 bytes"),
        (("t", CREATE, APPEND), {"f1000": {1: "speed", 2: "high"}}, 'no options, such as "speed"'),
        (("t", CREATE, APPEND), {"f5": True}, "would end with this call"),
        (("t", CREATE, APPEND), {"f4": "temp"}, "would end with this call"),
        (("t", CREATE, APPEND), {"f6": b"nonsense"}, "transaction"),
        (("t", CREATE, APPEND, pa.table({})), {}, "no columns"),
    ]:
        assert complaint in attempt(bea, "weir", *arguments, **more).message
    assert bea.sql("SELECT count(*) FROM weir_streams()") == [(0,)]


def test_rights(server, bea, database, table):
    guest = server.add_user(f"guest_{database}", "bea_co")
    bea.sql(f"CREATE TABLE {table} (id BIGINT)", database)
    bea.sql(f"GRANT READ ON DATABASE {database} TO {guest.user}")
    with loading(guest, database, table) as t:
        with refused("UNAUTHORIZED"):
            t.load(ids(0), "append")
        bea.sql(f"GRANT WRITE ON DATABASE {database} TO {guest.user}")
        t.load(ids(1), "append")
        t.load(ids(2), "create_append")
        with refused("UNAUTHORIZED"):
            t.load(ids(0), "replace")
        with refused("UNAUTHORIZED"):
            t.cursor.adbc_ingest("mine", ids(0), "create_append")

    bea.sql(f"GRANT ADMIN ON DATABASE {database} TO {guest.user}")
    with upload(guest, database, table, CREATE, REPLACE, ids(0)) as finish:
        if database != "bulk":
            wait_until(lambda: drafts(server, database) == 1)
        bea.sql(f"REVOKE ADMIN ON DATABASE {database} FROM {guest.user}")
        assert finish().code == DENIED
    assert bea.sql(f"FROM {table} ORDER BY 1", database) == [(1,), (2,)]


def test_what_happens_to_the_target_meanwhile(server, bea):
    database = bea.create_catalog("brief__stream")
    with upload(bea, database, "t", CREATE, REFUSE) as finish:
        wait_until(lambda: drafts(server, database) == 1)
        bea.sql(
            "CREATE TABLE t AS SELECT 1::BIGINT AS id; CREATE STREAMING VIEW v AS FROM t", database
        )
        assert "already exists" in finish().message
    assert drafts(server, database) == 0
    for existing in (APPEND, REPLACE):
        assert '"v"' in attempt(bea, database, "v", CREATE, existing).message
    assert "break" in attempt(bea, database, "t", CREATE, REPLACE, pa.table({"x": [1]})).message
    assert bea.sql("FROM t", database) == [(1,)]
    with upload(bea, database, "u", CREATE, REFUSE) as finish:
        wait_until(lambda: drafts(server, database) == 1)
        bea.sql(f"DROP DATABASE {database}")
        assert finish().code in (NOT_FOUND, UNAVAILABLE)


@pytest.mark.concurrent
def test_producers_that_start_together_share_one_new_table(bea, database, table):
    together = threading.Barrier(4)

    def produce(number):
        with loading(bea, database, table) as t:
            together.wait()
            t.load(ids(number), "create_append")

    threads = [threading.Thread(target=produce, args=[number]) for number in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert bea.sql(f"FROM {table} ORDER BY 1", database) == [(0,), (1,), (2,), (3,)]


def test_a_crash_keeps_what_was_answered_and_nothing_of_the_rest(make_server):
    server = make_server()
    server.create_catalog("plain")
    for database in ("admin__stream", "plain"):
        with loading(server, database, "t") as t:
            t.load(ids(1))
            t.load(ids(2), "append")
    with (
        upload(server, "plain", "t", CREATE, REPLACE),
        upload(server, "admin__stream", "t", CREATE, REPLACE),
    ):
        wait_until(lambda: drafts(server, "admin__stream") == 1)
        server.restart(kill=True)
    for database in ("admin__stream", "plain"):
        assert server.sql("FROM t ORDER BY 1", database) == [(1,), (2,)]
    wait_until(lambda: drafts(server, "admin__stream") == 0)
