"""A database for the tests that ask what a tool would ask. They also run on a real PostgreSQL,
which vouches for the answers that they expect."""

import itertools

import pytest

from targets import Target

SHOP = [
    """CREATE TABLE orders (id bigint NOT NULL, placed timestamptz, customer text DEFAULT 'nobody',
        total numeric(9, 2), tags text[], details json)""",
    "COMMENT ON TABLE orders IS 'What was sold'",
    "COMMENT ON COLUMN orders.total IS 'With tax'",
    "CREATE VIEW large AS SELECT id, total FROM orders WHERE total > 15",
    'CREATE SCHEMA "Back office"',
    'CREATE TABLE "Back office"."Odd table" ("Order" integer)',
    """INSERT INTO orders VALUES
        (1, '2021-01-03 10:01:00+00', 'ada_l', 10.50, ARRAY['a'], '{"ship": {"days": 3}}'),
        (2, '2021-01-03 10:04:00+00', 'adam', 20.00, NULL, '{}')""",
]
LATEST = "INSERT INTO orders VALUES (3, '2021-02-01 23:30:00+00', 'bo 42', 30.25, NULL, NULL)"
COLUMNS = ["id", "placed", "customer", "total", "tags", "details"]

_numbers = itertools.count(1)


@pytest.fixture(scope="module", params=["stream", "postgres"])
def shop(request):
    """Leave it as it is."""
    kind = request.param
    server = request.getfixturevalue("postgres" if kind == "postgres" else "_shared_server")
    target = Target(kind, server, f"shop{next(_numbers)}{'__stream' if kind == 'stream' else ''}")
    target.create()
    with target.connect() as connection:
        for statement in SHOP:
            connection.execute(statement)
        target.publish()
        connection.execute(LATEST)
    yield target
    target.drop()


class Replay:
    """A connection whose answers are lists of tuples."""

    def __init__(self, connection):
        self.execute = connection.execute

    def rows(self, query, *params, **options):
        return self.execute(query, params or None, **options).fetchall()

    def column(self, query, *params):
        return [row[0] for row in self.rows(query, *params)]

    def value(self, query, *params):
        (value,) = self.column(query, *params)
        return value

    def pick(self, names, query, *params, **options):
        """Columns by their exact names, which is how tools read them."""
        cursor = self.execute(query, params or None, **options)
        header = [column.name for column in cursor.description]
        places = [header.index(name) for name in names.split()]
        return [tuple(row[place] for place in places) for row in cursor]


@pytest.fixture
def tool(shop):
    with shop.connect() as connection:
        yield Replay(connection)
