"""A PostgreSQL client that sends exactly the messages it is given."""

import base64
import hashlib
import hmac
import socket
import struct

from harness import PATIENCE

PROTOCOL_3_0 = 3 << 16


def string(text):
    return (text.encode() if isinstance(text, str) else text) + b"\0"


def message(kind, body=b""):
    return kind.encode() + struct.pack("!I", len(body) + 4) + body


def packet(code, body=b""):
    return struct.pack("!II", len(body) + 8, code) + body


def startup(version=PROTOCOL_3_0, **settings):
    return packet(version, b"".join(string(k) + string(v) for k, v in settings.items()) + b"\0")


def counted(code, items):
    return struct.pack(f"!H{len(items)}{code}", len(items), *items)


def query(sql):
    return message("Q", string(sql))


def parse(sql, name="", oids=()):
    return message("P", string(name) + string(sql) + counted("I", oids))


def bind(*values, portal="", statement="", formats=(), results=()):
    fields = (b"\xff" * 4 if v is None else struct.pack("!I", len(v)) + v for v in values)
    head = string(portal) + string(statement) + counted("H", formats)
    tail = struct.pack("!H", len(values)) + b"".join(fields) + counted("H", results)
    return message("B", head + tail)


def describe(kind, name=""):
    return message("D", kind.encode() + string(name))


def execute(portal="", limit=0):
    return message("E", string(portal) + struct.pack("!I", limit))


def run(sql):
    return parse(sql) + bind() + execute()


SYNC, FLUSH, COPY_DONE = message("S"), message("H"), message("c")


def report_fields(body):
    return {field[:1].decode(): field[1:].decode() for field in body.split(b"\0") if field}


def row_values(body):
    values, at = [], 2
    while at < len(body):
        (size,) = struct.unpack_from("!i", body, at)
        values.append(None if size < 0 else body[at + 4 : at + 4 + size])
        at += 4 + max(size, 0)
    return values


def summarize(kind, body):
    """A message's type, with its SQLSTATE, tag or transaction state."""
    if kind == "E":
        return f"E{report_fields(body)['C']}"
    if kind == "C":
        return f"C({body[:-1].decode()})"
    return kind + body.decode() if kind == "Z" else kind


class RawClient:
    def __init__(self, server):
        self.server = server
        self.socket = socket.create_connection((server.host, server.pg_port), PATIENCE)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.stream = self.socket.makefile("rb")
        self.messages = []  # those of the last `until`
        self.key = None

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.stream.close()
        self.socket.close()

    def send(self, *messages):
        self.socket.sendall(b"".join(messages))
        return self

    def until(self, last="Z"):
        """Summarizes the messages up to one of that type; "." stands for the connection's end."""
        self.messages = []
        while len(header := self.stream.read(5)) == 5:
            kind, length = struct.unpack("!cI", header)
            self.messages.append((kind.decode(), self.stream.read(length - 4)))
            if kind.decode() == last:
                break
        else:
            self.messages.append((".", b""))
        return " ".join(summarize(*each) for each in self.messages)

    def ask(self, *messages):
        return self.send(*messages).until()

    def bodies(self, kind):
        return [body for found, body in self.messages if found == kind]

    def rows(self):
        return [row_values(body) for body in self.bodies("D")]

    def authenticate(self):
        """Answers the server's request for SCRAM, and reads up to ReadyForQuery."""
        first = b"n=,r=not-secret"
        body = string("SCRAM-SHA-256") + struct.pack("!I", len(first) + 3) + b"n,," + first
        self.send(message("p", body)).until("R")
        challenge = self.bodies("R")[0][4:]
        nonce, salt, rounds = (field[2:] for field in challenge.split(b","))
        password = self.server.password.encode()
        salted = hashlib.pbkdf2_hmac("sha256", password, base64.b64decode(salt), int(rounds))
        key = hmac.digest(salted, b"Client Key", "sha256")
        final = b"c=biws,r=" + nonce
        signed = b",".join((first, challenge, final))
        signature = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
        proof = bytes(a ^ b for a, b in zip(key, signature, strict=True))
        return self.ask(message("p", final + b",p=" + base64.b64encode(proof)))

    def sign_in(self, database="weir"):
        self.send(startup(user=self.server.user, database=database)).until("R")
        assert self.authenticate().endswith("K ZI")
        [self.key] = self.bodies("K")
        return self

    def cancel(self, key=None):
        """Returns once the server has acted on the request."""
        with RawClient(self.server) as other:
            assert other.send(packet(80877102, key or self.key)).until() == "."
