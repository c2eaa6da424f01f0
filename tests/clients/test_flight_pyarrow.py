"""pyarrow.flight, which is Arrow's C++ client."""

import json

import pyarrow as pa
import pytest
from pyarrow import flight

from flight import client as connect
from flight_sites import ENDLESS, EVERY, EVERY_COLUMNS, PAIRS, pairs
from random_tables import assert_same

GZIP = [("grpc.default_compression_algorithm", 2)]


class Client:
    def __init__(self, site, **options):
        roots = {"tls_root_certs": site.ca.read_bytes()} if site.ca else {}
        self.site, self.flight = site, connect(site.server, **roots, **options)
        login = self.flight.authenticate_basic_token(site.server.user, site.server.password)
        self.headers = [login, (b"database", site.database.encode())]

    def options(self, **others):
        return flight.FlightCallOptions(headers=self.headers, **others)

    def path(self, table):
        return flight.FlightDescriptor.for_path(self.site.database, table)

    def put(self, table, schema, **options):
        return self.flight.do_put(self.path(table), schema, self.options(**options))

    def get(self, descriptor, **options):
        [endpoint] = self.flight.get_flight_info(descriptor, self.options()).endpoints
        assert endpoint.locations == []
        return self.flight.do_get(endpoint.ticket, self.options(**options))

    def query(self, sql, **options):
        return self.get(flight.FlightDescriptor.for_command(sql), **options)


@pytest.fixture
def client(site):
    made = Client(site)
    with made.flight:
        yield made


def rows_in(acknowledgement):
    return json.loads(acknowledgement.to_pybytes())["rows"]


def test_each_acknowledged_batch_is_there_for_a_query(site, client):
    writer, acknowledgements = client.put("pairs", PAIRS)
    with writer:
        for n in (1, 2, 3):
            writer.write_table(pairs(n))
            assert rows_in(acknowledgements.read()) == n
            assert client.query("FROM pairs ORDER BY id").read_all() == pairs(*range(1, n + 1))
    assert site.sql("SELECT published_rows FROM weir_streams() WHERE table_name = 'pairs'") == [
        (0,)
    ]


def test_a_script_that_only_writes_and_closes(site, client):
    writer, _ = client.put("pairs", PAIRS)
    with writer:
        writer.write_table(pairs(*range(2000)), max_chunksize=10)
    site.expect_pairs(*range(2000))


def test_an_exchange_with_an_ingest_token(site, client):
    [(token, *_)] = site.sql("CREATE TOKEN FOR INGEST ON pairs")
    options = flight.FlightCallOptions(headers=[(b"authorization", f"Bearer {token}".encode())])
    writer, reader = client.flight.do_exchange(client.path("pairs"), options)
    with writer:
        writer.begin(PAIRS)
        for n in (1, 2):
            writer.write_table(pairs(n))
            assert rows_in(reader.read_chunk().app_metadata) == n
    site.expect_pairs(1, 2)
    with pytest.raises(flight.FlightUnauthorizedError):
        client.flight.do_get(flight.Ticket("FROM events"), options).read_all()


def test_a_producer_that_starts_again_from_the_top(site, client):
    for ids in ([1, 2], [1, 2, 3]):
        writer, _ = client.put("pairs", PAIRS)
        with writer:
            for sequence, batch in enumerate(pairs(*ids).to_batches(1)):
                stamp = json.dumps({"producer": "script", "sequence": sequence})
                writer.write_with_metadata(batch, stamp.encode())
    site.expect_pairs(1, 2, 3)


def test_every_type_both_ways_with_gzip_around_lz4(site):
    site.provide_every()
    client = Client(site, generic_options=GZIP)
    site.renew("copied", EVERY_COLUMNS)
    with client.flight:
        every = client.query("FROM every ORDER BY id").read_all()
        assert_same(every, EVERY)
        lz4 = pa.ipc.IpcWriteOptions(compression="lz4")
        writer, _ = client.put("copied", every.schema, write_options=lz4)
        with writer:
            writer.write_table(every)
        assert_same(client.get(client.path("copied")).read_all().sort_by("id"), EVERY)


def test_browsing(site, client):
    listed = {
        tuple(i.descriptor.path): i for i in client.flight.list_flights(b"", client.options())
    }
    events = listed[site.database.encode(), b"main", b"events"]
    assert events.schema == client.flight.get_schema(client.path("events"), client.options()).schema
    frame = client.flight.do_get(events.endpoints[0].ticket, client.options()).read_pandas()
    assert sorted(frame.id) == list(range(1, 11))
    assert "CancelFlightInfo" in [a.type for a in client.flight.list_actions(client.options())]


def test_a_cancelled_query_and_a_deadline_leave_the_client_usable(site, client):
    reader = client.query("FROM range(1000000000000000)")
    assert reader.read_chunk().data.num_rows > 0
    reader.cancel()
    with pytest.raises(pa.ArrowCancelled):
        list(reader)  # read_all would turn this into a KeyboardInterrupt
    with pytest.raises(flight.FlightTimedOutError):
        client.query(ENDLESS, timeout=0.1).read_all()
    site.expect_no_query_running()
    assert client.query("SELECT 1 AS n").read_all().to_pylist() == [{"n": 1}]


def test_errors_say_what_is_wrong(site, client):
    with pytest.raises(flight.FlightUnauthenticatedError):
        client.flight.authenticate_basic_token(site.server.user, "wrong")
    with pytest.raises(KeyError, match="absenté"):
        client.get(client.path("absenté"))
    with pytest.raises(pa.ArrowInvalid, match="SELEC"):
        client.query("SELEC 1")
    writer, _ = client.put("pairs", pa.schema({"id": pa.string(), "s": pa.string()}))
    with pytest.raises(pa.ArrowInvalid, match='column "id".*two'), writer:
        for word in ("1", "two", "3"):
            writer.write_table(pa.table({"id": [word], "s": [f"é{word}"]}))
    site.expect_pairs(1)


def test_the_certificate_is_checked(impostor):
    with (
        connect(impostor.server, tls_root_certs=impostor.ca.read_bytes()) as doubter,
        pytest.raises(flight.FlightUnavailableError, match="certificate verify failed"),
    ):
        doubter.get_flight_info(flight.FlightDescriptor.for_path("events"))
