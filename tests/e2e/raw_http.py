"""HTTP clients that go one step at a time, so that a test can stop, stall or leave at any stage."""

import base64
import json
import socket
from dataclasses import dataclass
from http.client import HTTPResponse

import h2.config
import h2.connection
import h2.events

from harness import ARROW_STREAM, PATIENCE


@dataclass
class Answer:
    status: int
    headers: dict
    body: bytes

    def json(self):
        return json.loads(self.body)


class Connection:
    port = "http_port"

    def __init__(self, server):
        self.socket = socket.create_connection((server.host, getattr(server, self.port)), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        secret = base64.b64encode(f"{server.user}:{server.password}".encode()).decode()
        self.defaults = {"authorization": f"Basic {secret}", "content-type": ARROW_STREAM}

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.socket.close()

    def post(self, path, body, **headers):
        """Sends a whole request, and returns its stream without reading the answer."""
        stream = self.start(path, content_length=len(body), **headers)
        self.send(stream, body, end=True)
        return stream

    def fields(self, headers):
        return self.defaults | {k.replace("_", "-"): str(v) for k, v in headers.items()}

    def read_to_end(self):
        return b"".join(iter(lambda: self.socket.recv(1 << 16), b""))


class Http1(Connection):
    def start(self, path, **headers):
        self.chunked = "content_length" not in headers
        fields = self.fields(headers) | ({"transfer-encoding": "chunked"} if self.chunked else {})
        lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
        self.socket.sendall(f"POST {path} HTTP/1.1\r\nhost: test\r\n{lines}\r\n".encode())

    def send(self, stream, data, end=False):
        if self.chunked:
            data = b"%x\r\n%b\r\n" % (len(data), data) if data else b""
            data += b"0\r\n\r\n" if end else b""
        self.socket.sendall(data)

    def wait_for_continue(self, stream):
        interim = b"HTTP/1.1 100 Continue\r\n\r\n"
        assert self.socket.recv(len(interim)) == interim

    def wait_for_output(self, stream):
        assert self.socket.recv(1, socket.MSG_PEEK)

    def answer(self, stream):
        with HTTPResponse(self.socket) as response:
            response.begin()
            return Answer(response.status, dict(response.headers), response.read())

    def abandon(self, stream):
        self.socket.close()


class Http2(Connection):
    """It opens a stream's window only while `answer` is waiting for that stream."""

    def __init__(self, server):
        super().__init__(server)
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(header_encoding="utf-8"))
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.events = []
        self.wait_for(h2.events.SettingsAcknowledged)

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def receive(self):
        self.flush()
        data = self.socket.recv(1 << 20)
        assert data, "the server closed the connection"
        self.events += self.h2.receive_data(data)

    def find(self, kind, stream=None):
        found = [event for event in self.events if isinstance(event, kind)]
        return [event for event in found if stream is None or event.stream_id == stream]

    def wait_for(self, kind, stream=None):
        while not (found := self.find(kind, stream)):
            self.receive()
        return found[0]

    def start(self, path, **headers):
        stream = self.h2.get_next_available_stream_id()
        line = {":method": "POST", ":scheme": "http", ":authority": "test", ":path": path}
        self.h2.send_headers(stream, list((line | self.fields(headers)).items()))
        self.flush()
        return stream

    def send(self, stream, data, end=False):
        while data:
            size = min(self.h2.local_flow_control_window(stream), self.h2.max_outbound_frame_size)
            if size == 0:
                self.receive()
                continue
            self.h2.send_data(stream, data[:size])
            data = data[size:]
        if end:
            self.h2.end_stream(stream)
        self.flush()

    def wait_for_continue(self, stream):
        self.wait_for(h2.events.InformationalResponseReceived, stream)

    def wait_for_output(self, stream):
        self.wait_for(h2.events.DataReceived, stream)

    def answer(self, stream):
        if not self.find(h2.events.StreamEnded, stream):
            self.h2.increment_flow_control_window(1 << 30, stream)
        self.wait_for((h2.events.StreamEnded, h2.events.StreamReset), stream)
        if not self.find(h2.events.StreamEnded, stream):
            raise ConnectionError("the stream was reset")
        headers = dict(self.find(h2.events.ResponseReceived, stream)[0].headers)
        body = b"".join(event.data for event in self.find(h2.events.DataReceived, stream))
        return Answer(int(headers[":status"]), headers, body)

    def abandon(self, stream):
        self.h2.reset_stream(stream)
        self.flush()


def metric(server, name):
    with Http1(server) as connection:
        connection.socket.sendall(b"GET /metrics HTTP/1.1\r\nhost: test\r\n\r\n")
        lines = connection.answer(None).body.decode().splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(name + " "))
