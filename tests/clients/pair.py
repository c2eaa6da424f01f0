"""Weir and a real PostgreSQL side by side, sent the same bytes."""

import re
import struct
from contextlib import contextmanager
from itertools import zip_longest

from raw_postgres import COPY_DONE, RawClient, message, query, report_fields, row_values, summarize

TABLE = """CREATE TABLE t (
    id BIGINT NOT NULL, s TEXT, n INTEGER, f FLOAT8, d NUMERIC(9,2), ts TIMESTAMPTZ, day DATE,
    a INTEGER[], u UUID, b BOOLEAN)"""


def columns_of(body):
    """The OID, size, modifier and format of each column in a RowDescription."""
    columns, at = [], 2
    while at < len(body):
        at = body.index(0, at) + 1
        columns.append(struct.unpack_from("!6xIhih", body, at))
        at += 18
    return columns


def parameters_of(body):
    return list(struct.unpack(f"!{len(body) // 4}I", body[2:]))


def essence(kind, body):
    """What must be alike in a message: not its wording, nor a column's name and origin."""
    if kind in "EN":
        return kind, report_fields(body)["V"], report_fields(body)["C"]
    readers = {"T": columns_of, "t": parameters_of, "D": row_values}
    if kind in readers:
        return kind, readers[kind](body)
    return (kind, body) if kind in "dGHS" else summarize(kind, body)


def converse(client, *messages):
    """The essence of the answers, up to the ReadyForQuery of the last Query or Sync."""
    client.send(*messages)
    heard = []
    for _ in range(sum(sent[:1] in (b"Q", b"S", b"F") for sent in messages)):
        client.until()
        heard += [essence(*each) for each in client.messages]
    return heard


def copy_in(sql, data):
    return query(sql), message("d", data), COPY_DONE


class Pair:
    def __init__(self, weir, postgres):
        self.weir, self.postgres = weir, postgres

    def answers(self, *messages):
        return converse(self.weir, *messages), converse(self.postgres, *messages)

    def agree(self, *messages):
        ours, theirs = self.answers(*messages)
        for our, their in zip_longest(ours, theirs):
            assert our == their, (our, their, self.complaint(), messages[0][:200])
        return ours

    def succeed(self, *messages):
        heard = self.agree(*messages)
        assert not [each for each in heard if each[0] == "E"], self.complaint()
        return heard

    def complaint(self):
        errors = self.weir.bodies("E") or self.postgres.bodies("E")
        return [report_fields(body)["M"] for body in errors]


@contextmanager
def open_pair(server, catalog, postgres):
    with postgres.connect() as admin:
        admin.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    with RawClient(server) as ours, RawClient(postgres) as theirs:
        yield Pair(ours.sign_in(catalog), theirs.sign_in(postgres.database))


@contextmanager
def open_pair_with_table(server, catalog, postgres):
    with open_pair(server, catalog, postgres) as pair:
        pair.succeed(query(TABLE), query("INSERT INTO t (id, s) VALUES (1,'a'), (2,'b'), (3,'c')"))
        yield pair


def lines(text):
    return [line.strip() for line in text.strip().splitlines()]


def compare(pair, requests, keep=lambda heard: heard):
    """Goes on past a difference, so that one run shows them all."""
    found = []
    for messages in requests:
        ours, theirs = map(keep, pair.answers(*messages))
        if ours != theirs:
            sent = b" ".join(re.findall(rb"[ -~]+", b"".join(messages))).decode()
            found.append(f"{sent}\n  Weir: {ours} {pair.complaint()}\n  PostgreSQL: {theirs}")
    assert not found, "\n".join(found)
