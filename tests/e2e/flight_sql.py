"""A Flight SQL client over pyarrow's Flight, for the calls and orders that no driver makes."""

import struct

import pyarrow as pa
from pyarrow.flight import Action, ClientMiddleware, ClientMiddlewareFactory, Ticket

import flight
from flight_commands import command, message
from harness import PATIENCE

COMMIT = RELEASE = 1
ROLLBACK = 2

MANY = 300_000  # rows of LARGE: more than a result reads ahead, or than the sockets hold
LARGE = f"SELECT i, repeat('x', 100) AS filler FROM range({MANY}) t(i)"
ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000000) t(i)"


def fields(data):
    """A protobuf message's values by number, in lists."""
    found, stream = {}, iter(data)

    def varint(byte):
        return byte if byte < 128 else byte & 127 | varint(next(stream)) << 7

    for first in stream:
        tag = varint(first)
        value = varint(next(stream))
        if tag & 7 == 2:
            value = bytes(next(stream) for _ in range(value))
        found.setdefault(tag >> 3, []).append(value)
    return found


def rows(table):
    return [tuple(row.values()) for row in table.to_pylist()]


def _option(value):
    if isinstance(value, bool):
        return {2: value}
    if isinstance(value, int):
        return b"\x19" + struct.pack("<q", value)
    if isinstance(value, float):
        return b"\x21" + struct.pack("<d", value)
    return {5: {1: value}} if isinstance(value, list) else {1: value}


class _Jar(ClientMiddlewareFactory):
    cookie = None

    def start_call(self, info):
        return _Cookies(self)


class _Cookies(ClientMiddleware):
    def __init__(self, jar):
        self.jar = jar

    def sending_headers(self):
        return {"cookie": f"other=1; {self.jar.cookie}"} if self.jar.cookie else {}

    def received_headers(self, headers):
        for cookie in headers.get("set-cookie", []):
            self.jar.cookie = None if "Max-Age=0" in cookie else cookie


class Client:
    """It signs in by a Handshake, unless `handshake` is false, and keeps cookies."""

    def __init__(self, server, database=None, handshake=True, **options):
        self.server, self.database, self.jar = server, database, _Jar()
        self.token = flight.handshake(server) if handshake else None
        self.flight = flight.client(server, middleware=[self.jar], **options)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.flight.close()

    def options(self, timeout=PATIENCE):
        return flight.options(self.server, self.database, self.token, timeout)

    def act(self, name, body=b""):
        results = list(self.flight.do_action(Action(name, body), self.options()))
        return fields(results[0].body.to_pybytes()) if results else None

    def act_sql(self, name, *values):
        result = self.act(name, command(f"Action{name}Request", *values).command)
        return result and fields(result[2][0])

    # Statements

    def info(self, sql, transaction=None, timeout=PATIENCE):
        descriptor = command("CommandStatementQuery", sql, transaction)
        return self.flight.get_flight_info(descriptor, self.options(timeout))

    def open(self, info):
        return self.flight.do_get(info.endpoints[0].ticket, self.options())

    def read(self, info):
        return self.open(info).read_all()

    def query(self, sql, transaction=None):
        return rows(self.read(self.info(sql, transaction)))

    def get(self, sql):
        return self.flight.do_get(Ticket(sql), self.options())

    def put(self, descriptor, table=None):
        table = pa.table({}) if table is None else table
        writer, reader = self.flight.do_put(descriptor, table.schema, self.options())
        with writer:
            if table.num_columns:
                writer.write_table(table)
            writer.done_writing()
            answer = reader.read()
        return fields(answer.to_pybytes())[1][0]

    def update(self, sql, transaction=None):
        return self.put(command("CommandStatementUpdate", sql, transaction))

    def cancel(self, info):
        return self.act("CancelFlightInfo", message({1: info.serialize()}))[1][0]

    # Prepared statements

    def prepare(self, sql, transaction=None):
        return Prepared(self, self.act_sql("CreatePreparedStatement", sql, transaction))

    # Transactions

    def begin(self):
        return self.act_sql("BeginTransaction")[1][0]

    def end(self, transaction, action):
        self.act_sql("EndTransaction", transaction, action)

    def savepoint(self, transaction, name="same"):
        return self.act_sql("BeginSavepoint", transaction, name)[1][0]

    def end_savepoint(self, savepoint, action):
        self.act_sql("EndSavepoint", savepoint, action)

    # The session

    def set(self, options):
        """Returns the codes of those that were refused."""
        entries = [{1: name, 2: _option(value)} for name, value in options.items()]
        errors = map(fields, self.act("SetSessionOptions", message({1: entries})).get(1, []))
        return {error[1][0].decode(): fields(error[2][0])[1][0] for error in errors}

    def settings(self):
        entries = map(fields, self.act("GetSessionOptions")[1])
        return {entry[1][0].decode(): fields(entry[2][0])[1][0].decode() for entry in entries}

    def close_session(self):
        return self.act("CloseSession")[1][0]


class Prepared:
    def __init__(self, client, result):
        self.client, self.handle = client, result[1][0]
        self.columns, self.parameters = (
            pa.ipc.read_schema(pa.py_buffer(result[n][0])) if n in result else None for n in (2, 3)
        )
        self.is_update = bool(result[4][0])

    def descriptor(self, kind="Query"):
        return command(f"CommandPreparedStatement{kind}", self.handle)

    def bind(self, table):
        assert self.client.put(self.descriptor(), table) == self.handle

    def info(self):
        return self.client.flight.get_flight_info(self.descriptor(), self.client.options())

    def query(self):
        return rows(self.client.read(self.info()))

    def update(self, table=None):
        return self.client.put(self.descriptor("Update"), table)

    def close(self):
        self.client.act_sql("ClosePreparedStatement", self.handle)
