"""Fixtures that the tests of the PostgreSQL protocol share."""

import asyncio

import asyncpg
import pytest

from postgres_values import COLUMNS
from raw_postgres import RawClient


@pytest.fixture
def home(server):
    """A connection to the user's own catalog, which saves making one for each test."""
    with server.connect() as connection:
        yield connection


def with_table(connection, name, columns):
    connection.execute(f"CREATE TABLE {name} ({columns})")
    yield connection
    connection.execute(f"DROP TABLE {name}")


@pytest.fixture
def db(home):
    """`home`, with the empty table `t`."""
    yield from with_table(home, "t", "id BIGINT NOT NULL, s VARCHAR")


@pytest.fixture
def every(home):
    """`home`, with the empty table `every`."""
    columns = ", ".join(f"c{i} {column[0]}" for i, column in enumerate(COLUMNS))
    yield from with_table(home, "every", f"id INTEGER, {columns}")


@pytest.fixture
def raw(server):
    with RawClient(server) as client:
        yield client.sign_in()


@pytest.fixture
def with_asyncpg(server):
    """Runs a coroutine function on an asyncpg connection, and returns its result."""

    async def main(use):
        connection = await asyncpg.connect(
            host=server.host,
            port=server.pg_port,
            user=server.user,
            password=server.password,
            database="weir",
        )
        try:
            return await use(connection)
        finally:
            await connection.close()

    return lambda use: asyncio.run(main(use))
