"""Fixtures for the tests that need a program from outside."""

import pytest

from bench.postgres import serve_postgres


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL, shared between tests: drop what you create."""
    with serve_postgres({"fsync": "off"}) as running:
        yield running
