"""gRPC beneath Flight: credentials, statuses, deadlines, compression, memory and stopping."""

import gzip
import os
import signal
import socket
import zlib
from contextlib import ExitStack

import grpc
import h2.connection
import h2.events
import httpx
import pyarrow as pa
import pytest
from pyarrow.flight import FlightDescriptor, FlightUnauthenticatedError, Ticket

import flight
import raw_grpc as raw
from harness import NO_TLS, PATIENCE, wait_until
from raw_grpc import FLIGHT, HEALTH, Grpc, field, flight_data, frame
from raw_http import metric

SLOW_QUERY = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
SERVING, NOT_SERVING, UNKNOWN_SERVICE = field(1, 1), field(1, 2), field(1, 3)


def ticket(sql):
    return frame(field(1, sql))


def who(server, token):
    with flight.client(server) as client:
        reader = client.do_get(Ticket("SELECT current_user"), flight.options(server, token=token))
        return reader.read_all()[0][0].as_py()


def channel(server, **options):
    return grpc.insecure_channel(flight.address(server), [("grpc.enable_http_proxy", 0)], **options)


def settle(server):
    wait_until(lambda: metric(server, "weir_flight_calls") == 0, "every call to end")
    assert metric(server, "weir_flight_buffered_bytes") == 0


def running(server):
    query = "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query = %s"
    return server.sql(query, params=[SLOW_QUERY])[0][0]


def blobs(count, size):
    return pa.concat_tables(pa.table({"b": [os.urandom(size)]}) for _ in range(count))


# Credentials


def test_a_handshakes_token_lasts_until_the_credentials_change(make_server):
    server = make_server()
    ada = server.add_user("ada")
    [(login, login_id, _)] = ada.sql("CREATE TOKEN FOR LOGIN")
    by_password, by_token = flight.handshake(ada), flight.handshake(server.acting_as("ada", login))
    server.restart()
    assert who(server, by_password) == who(server, by_token) == who(server, login) == "ada"

    def refused(token):
        with pytest.raises(FlightUnauthenticatedError, match="sign in again"):
            who(server, token)

    for at in range(3, len(by_password) - 4, 5):
        refused(by_password[:at] + "AB"[by_password[at] == "A"] + by_password[at + 1 :])
    server.sql(f"DROP TOKEN '{login_id}'")
    refused(by_token)
    server.sql("ALTER USER ada DISABLE")
    refused(by_password)
    server.sql("ALTER USER ada ENABLE; ALTER USER ada PASSWORD 'another'")
    refused(by_password)
    assert by_password not in server.log()

    server.flags += ["--flight-login-life", "2s"]
    server.restart()
    first = f"Bearer {flight.handshake(server)}"
    with Grpc(server) as client:

        def use(token):
            return client.call(FLIGHT + "ListActions", frame(b""), authorization=token)

        renewed = wait_until(lambda: use(first).headers.get("authorization"), "a new token")
        assert renewed != first and use(renewed).code == raw.OK
        wait_until(lambda: use(first).code == raw.UNAUTHENTICATED, "the token to expire")


@pytest.mark.parametrize(
    ("credentials", "complaint"),
    [
        ("", "Basic authentication, or a Bearer token"),
        ("Basic !", "not user:password"),
        ("Basic bm9ib2R5Ondyb25n", 'failed for user "nobody"'),
        ("Bearer " + "0" * 64, "unknown, expired or dropped"),
        ("Bearer p1.", "sign in again"),
    ],
)
def test_no_method_is_open_without_credentials(server, credentials, complaint):
    methods = "Handshake ListFlights GetFlightInfo PollFlightInfo GetSchema DoGet DoPut DoExchange"
    with Grpc(server) as client:
        for method in [*methods.split(), "DoAction", "ListActions"]:
            outcome = client.call(FLIGHT + method, frame(b""), authorization=credentials)
            assert "authorization" not in outcome.headers and not outcome.frames
            if "too many failed logins" not in outcome.message:
                assert outcome.code == raw.UNAUTHENTICATED and complaint in outcome.message


def test_a_ticket_works_only_for_its_user_and_as_it_was_given(server, catalog):
    server.sql("CREATE TABLE t AS SELECT 1 AS n", catalog)
    other = server.add_user("ticket_thief", role="superuser")
    with flight.client(server) as client, Grpc(server) as own, Grpc(other) as theirs:
        for wanted in (
            FlightDescriptor.for_path(catalog, "t"),
            FlightDescriptor.for_command("FROM t"),
        ):
            [endpoint] = client.get_flight_info(wanted, flight.options(server, catalog)).endpoints
            given = endpoint.ticket.ticket
            assert not endpoint.locations
            assert theirs.call(FLIGHT + "DoGet", ticket(given)).code == raw.DENIED
            assert own.call(FLIGHT + "DoGet", ticket(given[:-1] + b"!")).code == raw.DENIED
            assert own.call(FLIGHT + "DoGet", ticket(given[35:])).code == raw.INVALID
            assert own.call(FLIGHT + "DoGet", ticket(given), database=catalog).code == raw.OK
    server.sql("DROP USER ticket_thief CASCADE")


# Statuses

BOMB = gzip.compress(bytes(65 << 20), 1)
GZIP = {"grpc_encoding": "gzip"}
SUBSTRAIT = field(1, "type.googleapis.com/arrow.flight.protocol.sql.CommandStatementSubstraitPlan")
BAD_CALLS = [
    ("Nothing", frame(b""), {}, raw.UNIMPLEMENTED, "there is no method"),
    ("DoGet", b"", {}, raw.INVALID, "has no message"),
    ("DoGet", b"\0\0", {}, raw.INVALID, "ends inside a message"),
    ("DoGet", ticket("SELECT 1")[:-1], {}, raw.INVALID, "ends inside a message"),
    ("DoGet", b"\2\0\0\0\0", {}, raw.INVALID, "first byte is 2"),
    ("DoGet", b"\0\4\0\0\1", {}, raw.EXHAUSTED, "limit of 67108864 bytes"),
    ("DoGet", frame(b"\x0a\x05a"), {}, raw.INVALID, "Ticket is not valid protobuf"),
    ("DoGet", frame(b"\x10\0" * 200_000), {}, raw.EXHAUSTED, "too many fields"),
    ("DoGet", frame(b"abc", True), {}, raw.INVALID, "no grpc-encoding"),
    ("DoGet", frame(b"abc", True), GZIP, raw.INVALID, "not valid gzip"),
    ("DoGet", frame(BOMB[:100], True), GZIP, raw.INVALID, "cut short"),
    ("DoGet", frame(BOMB, True), GZIP, raw.EXHAUSTED, "decompressing: a message is larger"),
    ("DoGet", ticket("SELECT 1"), {"grpc_encoding": "br"}, raw.UNIMPLEMENTED, "gzip or deflate"),
    ("DoGet", ticket("SELECT 1"), {"grpc_timeout": "1x"}, raw.INVALID, "grpc-timeout"),
    ("DoGet", ticket("SELECT 1"), {"grpc_timeout": "0n"}, raw.DEADLINE, "deadline"),
    ("DoGet", ticket(b"\0w9" + bytes(40)), {}, raw.INVALID, "not a ticket that Weir gave"),
    ("DoGet", ticket("FROM absent"), {}, raw.NOT_FOUND, "absent does not exist"),
    ("DoAction", frame(field(1, "%41 é\r\nx: y")), {}, raw.UNIMPLEMENTED, "%41 é\r\nx: y"),
    ("DoGet", ticket("SELEC"), {}, raw.INVALID, "syntax error"),
    ("DoPut", frame(b""), {}, raw.INVALID, "must have a descriptor"),
    ("DoPut", frame(field(1000, b"a") * 2), {}, raw.INVALID, "body is repeated"),
    ("DoPut", frame(field(1000, b"abc")[:-1]), {}, raw.INVALID, "longer than its message"),
    ("DoPut", frame(b"\x0b"), {}, raw.INVALID, "unknown wire type"),
    ("Handshake", frame(bytes(40_000)), {}, raw.EXHAUSTED, "limit of 32768 bytes"),
    ("GetSchema", frame(b""), {}, raw.INVALID, "a path or a command"),
    ("GetSchema", frame(field(1, 2) + field(2, SUBSTRAIT)), {}, raw.UNIMPLEMENTED, "Substrait"),
    ("DoAction", frame(field(1, "dance")), {}, raw.UNIMPLEMENTED, 'no action "dance"'),
]


def test_each_bad_call_gets_its_status_and_leaves_the_connection_usable(server):
    with Grpc(server) as client:
        for method, data, headers, code, complaint in BAD_CALLS:
            outcome = client.call(FLIGHT + method, data, **headers)
            assert (outcome.code, complaint in outcome.message) == (code, True), outcome
        assert client.call(FLIGHT + "DoGet", ticket("SELECT 1")).code == raw.OK
    settle(server)


@pytest.mark.parametrize("http2", [False, True])
def test_an_http_client_is_told_which_port_this_is(server, http2):
    with httpx.Client(http1=not http2, http2=http2, trust_env=False, verify=NO_TLS) as client:
        response = client.get(f"http://{flight.address(server)}/healthz")
    assert response.status_code == 415 and "--http-port" in response.text


def test_a_call_may_arrive_a_byte_at_a_time_and_with_its_fields_in_any_order(server, catalog):
    server.sql("CREATE TABLE t (n BIGINT)", catalog)
    schema, batch = flight_data(pa.table({"n": [1, 2, 3]}), catalog, "t")
    at = batch.index(b"\xc2\x3e")
    unknown = field(7, 300) + b"\x41" + bytes(8) + b"\x4d" + bytes(4)
    with Grpc(server) as client:
        stream = client.start(FLIGHT + "DoPut")
        for byte in frame(schema) + frame(batch[at:] + unknown + batch[:at]):
            client.send(stream, bytes([byte]))
        client.send(stream, b"", end=True)
        assert client.outcome(stream).frames == [(0, field(1, '{"rows": 3}'))]
    assert server.sql("SELECT sum(n) FROM t", catalog) == [(6,)]


@pytest.mark.concurrent
@pytest.mark.parametrize("how", ["deadline", "reset", "hang up"])
def test_a_query_stops_when_nobody_wants_it(server, how):
    with Grpc(server) as client:
        timeout = {"grpc_timeout": "300m"} if how == "deadline" else {}
        stream = client.start(FLIGHT + "DoGet", **timeout)
        client.send(stream, ticket(SLOW_QUERY), end=True)
        if how == "deadline":
            assert client.outcome(stream).code == raw.DEADLINE
        else:
            wait_until(lambda: running(server), "the query to start")
            client.abandon(stream) if how == "reset" else client.socket.shutdown(socket.SHUT_RDWR)
        settle(server)
        assert not running(server)


# Sizes and compression


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_real_client_may_compress(server, catalog, compression):
    server.sql("CREATE TABLE t (s VARCHAR)", catalog)
    rows = pa.concat_tables(pa.table({"s": ["text " * size] * 100}) for size in (1, 10_000, 10))
    with channel(server, compression=compression) as connection:
        sent = {"metadata": [("authorization", flight.basic(server)), ("database", catalog)]}
        put = connection.stream_stream(FLIGHT + "DoPut")
        assert len(list(put(iter(flight_data(rows, catalog, "t")), **sent))) == 3
        get = connection.unary_stream(FLIGHT + "DoGet")
        assert sum(map(len, get(field(1, "FROM t"), **sent))) > rows.nbytes
    assert server.arrow("FROM t", catalog) == rows
    settle(server)


def test_answers_are_compressed_only_for_a_client_that_compresses(server):
    query = field(1, "SELECT repeat('a', 100000)")
    with Grpc(server) as client:
        plain = client.call(FLIGHT + "DoGet", frame(query), grpc_accept_encoding="gzip")
        packed = client.call(FLIGHT + "DoGet", frame(gzip.compress(query), True), **GZIP)
    assert [flag for flag, _ in plain.frames] == [0, 0] and "grpc-encoding" not in plain.headers
    assert [flag for flag, _ in packed.frames] == [0, 1]
    assert zlib.decompress(packed.frames[1][1], 31) == plain.frames[1][1]


def test_results_come_in_aligned_messages_under_4_mib(server):
    query = """SELECT range AS n, repeat('x', CASE WHEN n BETWEEN 5000 AND 5009 THEN 1500000
        WHEN n < 3000 THEN 3000 ELSE n % 7 END) AS s, n % 3 = 0 AS b FROM range(100000)"""
    limit = [("grpc.max_receive_message_length", 4 << 20)]
    with flight.client(server, generic_options=limit) as client:
        result = client.do_get(Ticket(query), flight.options(server)).read_all()
    assert result == server.arrow(query)
    with Grpc(server) as client:
        for _, message in client.call(FLIGHT + "DoGet", ticket("FROM range(5)")).frames[1:]:
            assert message.index(b"".join(n.to_bytes(8, "little") for n in range(5))) % 8 == 0


# Memory


@pytest.mark.concurrent
def test_calls_take_turns_with_memory_and_a_stalled_one_loses_it(make_server):
    server = make_server("--flight-buffer-size", "8MiB", "--max-batch-size", "8MiB")
    server.sql("CREATE TABLE t (b BLOB)")
    large = b"".join(map(frame, flight_data(blobs(1, 6 << 20), "admin__stream", "t")))
    rest = b"".join(map(frame, flight_data(blobs(3, 1 << 20), "admin__stream", "t")))
    with Grpc(server) as stalling, Grpc(server) as client:
        stalled = stalling.start(FLIGHT + "DoPut")
        stalling.send(stalled, large[:-1])
        streams = [client.start(FLIGHT + "DoPut") for _ in range(3)]
        for stream in streams:
            client.send(stream, rest[:100_000])
        wait_until(lambda: metric(server, "weir_flight_calls_waiting") == 3, "the calls to wait")
        assert client.call(FLIGHT + "DoGet", ticket("SELECT 1")).code == raw.OK
        client.abandon(streams.pop())
        outcome = stalling.outcome(stalled)
        assert outcome.code == raw.UNAVAILABLE and "stalled inside a message" in outcome.message
        for stream in streams:
            client.send(stream, rest[100_000:], end=True)
        assert [len(client.outcome(stream).frames) for stream in streams] == [3, 3]
        assert client.call(FLIGHT + "DoPut", large).code == raw.OK
    assert server.sql("SELECT count(*) FROM t") == [(7,)]
    settle(server)


def test_a_request_pays_for_what_it_is_decoded_into(make_server):
    server = make_server("--flight-buffer-size", "8MiB")
    server.sql("CREATE TABLE t (b BLOB)")
    schema, batch = flight_data(blobs(1, 1), "admin__stream", "t")
    swelling = frame(schema + field(7, 0) * 40_000) + frame(batch)
    with Grpc(server) as client:
        first = client.start(FLIGHT + "DoPut")
        client.send(first, swelling)
        client.wait_for_output(first)
        assert metric(server, "weir_flight_buffered_bytes") > 2 << 20
        assert client.call(FLIGHT + "DoPut", swelling).code == raw.UNAVAILABLE
        assert client.call(FLIGHT + "DoPut", frame(schema) + frame(batch)).code == raw.OK
    settle(server)


def test_input_that_will_not_be_read_is_dropped_and_not_kept(server):
    with Grpc(server) as client:
        stream = client.start(FLIGHT + "DoGet")
        client.send(stream, ticket(SLOW_QUERY))
        wait_until(lambda: running(server), "the query to start")
        client.send(stream, frame(bytes(2 << 20)))  # far more than the window
        assert running(server)
    settle(server)


def test_a_step_that_has_had_its_fill_of_empty_messages_goes_on_later(server, catalog):
    server.sql("CREATE TABLE t (b BLOB)", catalog)
    schema, batch = map(frame, flight_data(blobs(1, 1), catalog, "t"))
    padding = frame(gzip.compress(field(7, bytes(9 << 20)), 1), True)
    with Grpc(server) as client:
        outcome = client.call(FLIGHT + "DoPut", schema + batch + padding * 3 + batch, **GZIP)
    assert (outcome.code, len(outcome.frames)) == (raw.OK, 2)


def test_idle_calls_and_readers_that_stop_are_let_go(make_server):
    server = make_server("--flight-idle-timeout", "1s")
    server.sql("CREATE TABLE t (b BLOB)")
    with Grpc(server) as client:
        put, get = client.start(FLIGHT + "DoPut"), client.start(FLIGHT + "DoGet")
        client.send(put, b"".join(map(frame, flight_data(blobs(1, 1), "admin__stream", "t"))))
        client.send(get, ticket("FROM range(1000000000000)"), end=True)
        outcome = client.outcome(put)
        assert outcome.code == raw.UNAVAILABLE and len(outcome.frames) == 1
        client.wait_for(h2.events.StreamReset, get)
        settle(server)
    assert metric(server, "weir_network_sent_bytes_total") < 1 << 20


# Health


@pytest.mark.concurrent
def test_health_needs_no_credentials_and_tells_of_a_stop(make_server):
    server = make_server()
    with channel(server) as connection:
        check = connection.unary_unary(HEALTH + "Check")
        watch = connection.unary_stream(HEALTH + "Watch")
        assert check(b"") == check(field(1, FLIGHT.strip("/"))) == SERVING
        for name, code in ("other", "NOT_FOUND"), ("n" * 2000, "RESOURCE_EXHAUSTED"):
            with pytest.raises(grpc.RpcError) as refusal:
                check(field(1, name))
            assert refusal.value.code().name == code
        assert next(watch(field(1, "other"))) == UNKNOWN_SERVICE
        watching = watch(b"", timeout=PATIENCE)
        assert next(watching) == SERVING
        os.kill(server.pid, signal.SIGTERM)
        assert next(watching) == NOT_SERVING
        assert watching.code().name == "UNAVAILABLE"
    assert server.wait() == 0


def test_strangers_cannot_keep_a_health_check_out(server):
    with Grpc(server) as probe, ExitStack() as stack:
        for client in [stack.enter_context(Grpc(server)) for _ in range(8)]:
            for _ in range(128):
                client.send(stream := client.start(HEALTH + "Watch"), frame(b""), end=True)
            client.wait_for_output(stream)
        assert "already watching" in probe.call(HEALTH + "Watch", frame(b"")).message
        assert probe.call(HEALTH + "Check", frame(b"")).frames == [(0, SERVING)]
        assert "too long to arrive" in probe.outcome(probe.start(HEALTH + "Check")).message
    settle(server)
    with channel(server) as connection:
        assert next(connection.unary_stream(HEALTH + "Watch")(b"")) == SERVING


def test_a_client_over_the_connection_limit_is_told_so(make_server):
    server = make_server("--max-connections", "1")
    with Grpc(server), socket.create_connection((server.host, server.flight_port)) as second:
        connection = h2.connection.H2Connection()
        connection.initiate_connection()
        _, goodbye = connection.receive_data(b"".join(iter(lambda: second.recv(1000), b"")))
    assert goodbye.additional_data == b"the server has too many connections"
