"""The ways into the server, for test_access_matrix.py.

To add one, write a function of an actor and a request that returns an Answer, and list it in
INTERFACES with the form of request that it takes. Every operation with that form then runs on it.
"""

import functools
import operator
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

import pyarrow as pa
from pyarrow import flight as arrow_flight

import flight
import raw_kafka
import raw_postgres as pg
from harness import ARROW_STREAM, arrow_stream
from kafka_reading import fetch
from raw_grpc import field

ALLOWED, FORBIDDEN, HIDDEN, UNKNOWN_USER, IMPOSSIBLE = "YFHUX"

SQLSTATES = {"42501": FORBIDDEN, "28P01": UNKNOWN_USER, "22023": IMPOSSIBLE}
SQLSTATES |= dict.fromkeys(("42P01", "3D000", "3F000", "42704"), HIDDEN)
STATUSES = {200: ALLOWED, 201: ALLOWED, 400: IMPOSSIBLE}
STATUSES |= {401: UNKNOWN_USER, 403: FORBIDDEN, 404: HIDDEN}
KAFKA_CODES = {0: ALLOWED, 3: HIDDEN, 29: FORBIDDEN}
FLIGHT_ERRORS = {pa.ArrowKeyError: HIDDEN, pa.ArrowInvalid: IMPOSSIBLE}
FLIGHT_ERRORS[pa.ArrowNotImplementedError] = IMPOSSIBLE
FLIGHT_ERRORS[arrow_flight.FlightUnauthorizedError] = FORBIDDEN
FLIGHT_ERRORS[arrow_flight.FlightUnauthenticatedError] = UNKNOWN_USER


@dataclass
class Answer:
    verdict: str  # one of the letters above, or else the code that has none
    text: str


class Actor:
    """One role's credentials and connections. `server` is a view that signs in with them."""

    def __init__(self, server, bearer=False, anonymous=False):
        self.server = server
        self.url_token = None  # what it puts in /ingest/{token}
        self.resources = ExitStack()
        options = {"auth": None} if bearer or anonymous else {}
        if bearer:
            options["headers"] = {"Authorization": f"Bearer {server.password}"}
        self.http = self.resources.enter_context(server.http(**options))
        self.flight = self.resources.enter_context(flight.client(server))
        self._flight_token = None
        self._connections = {}
        self._kafka = None

    def postgres(self, database):
        """A connection, or else the Answer that refused it. Either is kept, so that connections
        outlive changes as a pool's do, and no failed login is repeated until it is throttled."""
        if database not in self._connections:
            client = self.resources.enter_context(pg.RawClient(self.server))
            client.send(pg.startup(user=self.server.user, database=database)).until("R")
            client.authenticate()
            self._connections[database] = _pg_answer(client) if client.bodies("E") else client
        return self._connections[database]

    def flight_options(self, database):
        self._flight_token = self._flight_token or flight.handshake(self.server)
        return flight.options(self.server, database, self._flight_token)

    def kafka(self):
        """Likewise."""
        if not self._kafka:
            self._kafka = self.resources.enter_context(raw_kafka.Connection(self.server))
            port = self._kafka.socket.getsockname()[1]
            try:
                answer = self._kafka.plain(self.server.user, self.server.password)
            except raw_kafka.Closed:  # how repeated failures are throttled here
                throttled = f":{port}: too many failed logins"
                assert throttled in self.server.log()
                answer = {"ErrorCode": -1, "ErrorMessage": throttled}
            if answer["ErrorCode"]:
                self._kafka = Answer(UNKNOWN_USER, answer["ErrorMessage"])
        return self._kafka


def _pg_answer(client):
    for body in client.bodies("E"):
        fields = pg.report_fields(body)
        return Answer(SQLSTATES.get(fields["C"], fields["C"]), fields["M"])
    assert client.messages[-1][0] == "Z", "the connection ended"
    return Answer(ALLOWED, str(client.rows() + client.bodies("d")))


def _over_postgres(actor, database, *messages):
    client = actor.postgres(database)
    if isinstance(client, Answer):
        return client
    client.ask(*messages)
    return _pg_answer(client)


def _http_answer(response):
    # Repeated failures are throttled, which is as much a refusal of the credentials.
    throttled = response.status_code == 429 and "failed logins" in response.text
    status = 401 if throttled else response.status_code
    return Answer(STATUSES.get(status, str(status)), response.text)


def _query(sql):
    return pg.message("Q", pg.string(sql))


def pg_simple(actor, sql, database="weir"):
    return _over_postgres(actor, database, _query(sql))


def pg_extended(actor, sql, database="weir"):
    steps = (pg.parse(sql), pg.describe("S"), pg.bind(), pg.execute(), pg.SYNC)
    return _over_postgres(actor, database, *steps)


def pg_copy_out(actor, catalog, table):
    return pg_simple(actor, f"COPY {catalog}.{table} TO STDOUT")


def pg_copy_in(actor, catalog, table, value):
    # After a refusal the server discards the data, as the protocol requires.
    data = pg.message("d", f"{value}\n".encode())
    copy = _query(f"COPY {catalog}.{table} (v) FROM STDIN")
    return _over_postgres(actor, "weir", copy, data, pg.COPY_DONE)


def http_query(actor, sql, database="weir"):
    return _http_answer(actor.http.post("/v1/query", params={"database": database}, content=sql))


def _post_rows(actor, path, value, **options):
    body, headers = arrow_stream(pa.table({"v": [value]})), {"Content-Type": ARROW_STREAM}
    return _http_answer(actor.http.post(path, content=body, headers=headers, **options))


def http_ingest(actor, catalog, table, value):
    return _post_rows(actor, f"/v1/ingest/{catalog}/{table}", value)


def token_ingest(actor, value):
    return _post_rows(actor, f"/ingest/{actor.url_token}", value, auth=None)


def http_subscribe(actor, catalog, table):
    path, text = f"/v1/stream/{catalog}/{table}?from=snapshot&format=json", ""
    with actor.http.stream("GET", path) as response:
        if response.status_code != 200:
            response.read()
            return _http_answer(response)
        for line in response.iter_lines():
            if (text := text + line).endswith("snapshot-complete"):
                break
    return Answer(ALLOWED, text)


def admin_api(actor, method, path, body=None):
    return _http_answer(actor.http.request(method, f"/v1/admin/{path}", json=body))


def registry(actor, method, path, body=None):
    return _http_answer(actor.http.request(method, f"/schema-registry/{path}", json=body))


def _over_kafka(actor, ask):
    """`ask` returns the part of a response that has the error code, if any has."""
    if isinstance(kafka := actor.kafka(), Answer):
        return kafka
    answer = ask(kafka)
    code = answer.get("ErrorCode", 0)
    return Answer(KAFKA_CODES.get(code, str(code)), str(answer))


def kafka_produce(actor, topic, value):
    return _over_kafka(actor, lambda kafka: kafka.produce(topic, raw_kafka.batch([{"v": value}])))


def kafka_fetch(actor, topic):
    return _over_kafka(actor, lambda kafka: fetch(kafka, topic, 0))


def kafka_call(actor, api, version, fields, *path):
    def ask(kafka):
        return functools.reduce(operator.getitem, path, kafka.call(api, version, **fields))

    return _over_kafka(actor, ask)


def _over_flight(actor, ask, database=None):
    try:
        answer = ask(actor.flight, actor.flight_options(database))
    except (pa.ArrowException, arrow_flight.FlightError) as error:
        throttled = "failed logins" in str(error)
        verdict = FLIGHT_ERRORS.get(type(error), type(error).__name__)
        return Answer(UNKNOWN_USER if throttled else verdict, str(error))
    return Answer(ALLOWED, str(answer))


def _get_flight(descriptor, client, options):
    endpoints = client.get_flight_info(descriptor, options).endpoints
    return [client.do_get(e.ticket, options).read_all().to_pylist() for e in endpoints]


def _put_flight(descriptor, value, client, options):
    rows = pa.table({"v": [value]})
    writer, _ = client.do_put(descriptor, rows.schema, options)
    with writer:
        writer.write_table(rows)


def flight_query(actor, sql, database=None):
    descriptor = arrow_flight.FlightDescriptor.for_command(sql)
    return _over_flight(actor, functools.partial(_get_flight, descriptor), database)


def flight_get(actor, catalog, table):
    descriptor = arrow_flight.FlightDescriptor.for_path(catalog, table)
    return _over_flight(actor, functools.partial(_get_flight, descriptor))


def flight_put(actor, catalog, table, value):
    descriptor = arrow_flight.FlightDescriptor.for_path(catalog, table)
    return _over_flight(actor, functools.partial(_put_flight, descriptor, value))


def flight_ingest(actor, catalog, table, value):
    append = field(1, field(1, 2) + field(2, 2)) + field(2, table) + field(4, catalog)
    url = "type.googleapis.com/arrow.flight.protocol.sql.CommandStatementIngest"
    descriptor = arrow_flight.FlightDescriptor.for_command(field(1, url) + field(2, append))
    return _over_flight(actor, functools.partial(_put_flight, descriptor, value))


@dataclass
class Interface:
    form: str
    send: Callable
    strangers: tuple = ()  # roles whose credentials mean nothing here


SCOPED_TOKENS = ("ingest_token", "stream_token")
INTERFACES = [
    Interface("sql", pg_simple, SCOPED_TOKENS),
    Interface("sql", pg_extended, SCOPED_TOKENS),
    Interface("sql", http_query),
    Interface("export", pg_copy_out, SCOPED_TOKENS),
    Interface("load", pg_copy_in, SCOPED_TOKENS),
    Interface("ingest", http_ingest),
    Interface("url_token", token_ingest),
    Interface("subscribe", http_subscribe),
    Interface("api", admin_api),
    Interface("registry", registry),
    Interface("produce", kafka_produce),
    Interface("fetch", kafka_fetch),
    Interface("kafka", kafka_call),
    Interface("sql", flight_query),
    Interface("get", flight_get),
    Interface("ingest", flight_put),
    Interface("load", flight_ingest),
]
