"""A gRPC client that goes one frame at a time, and protobuf by hand."""

import struct
from dataclasses import dataclass
from urllib.parse import unquote

import h2.events
import pyarrow as pa

from raw_http import Http2

FLIGHT = "/arrow.flight.protocol.FlightService/"
HEALTH = "/grpc.health.v1.Health/"
OK, INVALID, DEADLINE, NOT_FOUND, DENIED, EXHAUSTED = 0, 3, 4, 5, 7, 8
UNIMPLEMENTED, UNAVAILABLE, UNAUTHENTICATED = 12, 14, 16


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    data = value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def frame(message, compressed=False):
    return struct.pack(">BI", compressed, len(message)) + message


def flight_data(table, *path):
    """The messages of a DoPut."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    schema, *batches = pa.ipc.MessageReader.open_stream(sink.getvalue())
    descriptor = field(1, 1) + b"".join(field(3, part) for part in path)
    return [field(1, descriptor) + field(2, schema.metadata.to_pybytes())] + [
        field(2, batch.metadata.to_pybytes()) + field(1000, batch.body.to_pybytes())
        for batch in batches
    ]


@dataclass
class Outcome:
    code: int
    message: str
    headers: dict
    frames: list  # of (whether it is compressed, its bytes)


class Grpc(Http2):
    port = "flight_port"

    def __init__(self, server):
        super().__init__(server)
        self.defaults |= {"content-type": "application/grpc", "te": "trailers"}

    def outcome(self, stream):
        answer = self.answer(stream)
        assert answer.status == 200
        headers, body, frames = answer.headers, memoryview(answer.body), []
        for event in self.find(h2.events.TrailersReceived, stream):
            headers |= dict(event.headers)
        while body:
            compressed, size = struct.unpack(">BI", body[:5])
            frames.append((compressed, bytes(body[5 : 5 + size])))
            body = body[5 + size :]
        message = unquote(headers.get("grpc-message", ""))
        return Outcome(int(headers["grpc-status"]), message, headers, frames)

    def call(self, path, data, **headers):
        stream = self.start(path, **headers)
        self.send(stream, data, end=True)
        return self.outcome(stream)
