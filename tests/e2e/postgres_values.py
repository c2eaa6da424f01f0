"""A column of every type, with the values that PostgreSQL's drivers should see in it."""

import datetime as dt
import uuid
from decimal import Decimal

MOMENT = dt.datetime(2026, 3, 1, 12, 30, 45, 123456)
AWKWARD = "tab\t, \"quote\" 'it' back\\slash\r\nNULL {é😀}"

# Weir's type, the PostgreSQL type that it is reported as, and two values.
COLUMNS = [
    ("BOOLEAN", "bool", True, False),
    ("TINYINT", "int2", -128, 127),
    ("SMALLINT", "int2", -(2**15), 2**15 - 1),
    ("INTEGER", "int4", -(2**31), 2**31 - 1),
    ("BIGINT", "int8", -(2**63), 2**63 - 1),
    ("UTINYINT", "int2", 0, 255),
    ("USMALLINT", "int4", 0, 2**16 - 1),
    ("UINTEGER", "int8", 0, 2**32 - 1),
    ("UBIGINT", "numeric", 0, 2**64 - 1),
    ("FLOAT", "float4", 1.5, float("-inf")),
    ("DOUBLE", "float8", 0.1 + 0.2, 5e-324),
    ("DECIMAL(9,2)", "numeric", Decimal("-0.05"), Decimal("9999999.99")),
    ("DECIMAL(38,10)", "numeric", Decimal("1E-10"), Decimal("9" * 28 + "." + "9" * 10)),
    ("DATE", "date", dt.date(2, 1, 1), dt.date(9999, 12, 30)),
    ("TIME", "time", dt.time(0), dt.time(23, 59, 59, 999999)),
    ("TIMESTAMP_S", "timestamp", dt.datetime(1969, 12, 31), MOMENT.replace(microsecond=0)),
    ("TIMESTAMP_MS", "timestamp", dt.datetime(1970, 1, 1), MOMENT.replace(microsecond=5000)),
    ("TIMESTAMP", "timestamp", dt.datetime(1900, 1, 1), MOMENT),
    ("TIMESTAMP_NS", "timestamp", dt.datetime(1900, 1, 1), MOMENT),
    (
        "TIMESTAMPTZ",
        "timestamptz",
        MOMENT.replace(tzinfo=dt.UTC),
        MOMENT.replace(tzinfo=dt.timezone(dt.timedelta(hours=9))),
    ),
    ("INTERVAL", "interval", dt.timedelta(0), dt.timedelta(days=3, seconds=5, milliseconds=7)),
    ("UUID", "uuid", uuid.UUID(int=1), uuid.UUID("f0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")),
    ("VARCHAR", "text", "", AWKWARD),
    ("BLOB", "bytea", b"", bytes(range(256))),
    ("JSON", "json", {"a": [1, None]}, {AWKWARD: True}),
    ("INTEGER[]", "int4[]", [], [1, None, -3]),
    ("VARCHAR[]", "text[]", ["", "NULL", None], [AWKWARD]),
    ("DECIMAL(9,2)[]", "numeric[]", [Decimal("1.50"), None], [Decimal("-0.01"), Decimal(100)]),
    ("BLOB[]", "bytea[]", [b"\0\\"], [b'"', b""]),
    ("TIMESTAMP[]", "timestamp[]", [MOMENT], [None, MOMENT]),
    ("STRUCT(a INTEGER, b VARCHAR)", "json", {"a": 1, "b": AWKWARD}, {"a": None, "b": None}),
    ("MAP(VARCHAR, INTEGER)", "json", {}, {"k": 1, AWKWARD: None}),
    ("INTEGER[][]", "json", [[1], [], None], []),
]

TYPES = ["int4", *(column[1] for column in COLUMNS)]
ROWS = [
    (1, *(column[2] for column in COLUMNS)),
    (2, *(column[3] for column in COLUMNS)),
    (3, *(None for _ in COLUMNS)),
]
SELECT = "SELECT * FROM every ORDER BY id"


# asyncpg looks other array types up in pg_catalog.
ASYNCPG_COLUMNS = [i for i, kind in enumerate(TYPES) if kind == "text[]" or "[]" not in kind]
ASYNCPG_NAMES = [f"c{i - 1}" if i else "id" for i in ASYNCPG_COLUMNS]


def for_asyncpg(rows):
    return [tuple(row[i] for i in ASYNCPG_COLUMNS) for row in rows]


def rows_with_json(wrap):
    """ROWS, with `wrap` applied to each value that travels as JSON."""
    return [
        tuple(
            wrap(value) if kind == "json" and value is not None else value
            for kind, value in zip(TYPES, row, strict=True)
        )
        for row in ROWS
    ]
