"""Connects pyarrow's Flight client to a server."""

import base64

from pyarrow import flight

from harness import PATIENCE


def address(server):
    return f"{server.host}:{server.flight_port}"


def basic(server):
    return "Basic " + base64.b64encode(f"{server.user}:{server.password}".encode()).decode()


def client(server, **options):
    """On a connection of its own, which gRPC would otherwise share between clients."""
    generic = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
    generic += options.pop("generic_options", [])
    scheme = "grpc+tls" if "tls_root_certs" in options else "grpc"
    return flight.FlightClient(f"{scheme}://{address(server)}", generic_options=generic, **options)


def options(server, database=None, token=None, timeout=PATIENCE, headers=(), **more):
    """For one call, with the server's user and password or else a token."""
    sent = [("authorization", f"Bearer {token}" if token else basic(server)), *headers]
    sent += [("database", database)] if database else []
    encoded = [(name.encode(), value.encode()) for name, value in sent]
    return flight.FlightCallOptions(timeout=timeout, headers=encoded, **more)


def handshake(server):
    """The token that a Handshake gives."""
    with client(server) as signing_in:
        _, value = signing_in.authenticate_basic_token(server.user, server.password)
    return value.decode().removeprefix("Bearer ")
