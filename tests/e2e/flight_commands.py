"""Flight SQL's commands by field number, for what no installed client sends, and ADBC."""

from adbc_driver_flightsql import dbapi
from pyarrow.flight import FlightDescriptor

import flight


def varint(number):
    number &= 2**64 - 1
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def message(fields):
    """Of a dict by number. A list is a repeated field, a dict a message, and None is absent."""
    out = b""
    for number, values in fields.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                out += varint(number << 3) + varint(value)
            elif value is not None:
                data = message(value) if isinstance(value, dict) else value
                data = data.encode() if isinstance(data, str) else data
                out += varint(number << 3 | 2) + varint(len(data)) + data
    return out


def command(name, *fields, **numbered):
    """`fields` are numbered from 1; f1000=… gives another."""
    body = dict(enumerate(fields, 1)) | {int(key[1:]): value for key, value in numbered.items()}
    url = f"type.googleapis.com/arrow.flight.protocol.sql.{name}"
    return FlightDescriptor.for_command(message({1: url, 2: body}))


def adbc(server, database=None, autocommit=True):
    options = {"username": server.user, "password": server.password}
    if database:
        options["adbc.flight.sql.rpc.call_header.database"] = database
    return dbapi.connect(f"grpc://{flight.address(server)}", options, autocommit=autocommit)
