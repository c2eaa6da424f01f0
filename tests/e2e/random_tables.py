"""Seeded random tables of every type that a stream stores, with nulls, edge values and nesting.

    schema = random_schema(seed)                # or every_type(), or scalar_schema()
    table = random_table(schema, rows, seed)    # a pyarrow table whose first column is `id`
    server.sql(f"CREATE TABLE t ({columns_sql(schema)})")

A schema is a dict from column names to `Type`s. Compare tables with `assert_same`.
"""

import json
import math
import random
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa


@dataclass(frozen=True)
class Type:
    sql: str
    arrow: pa.DataType
    # Given a generator, returns a function that makes values; each column gets its own habits.
    source: Callable[[random.Random], Callable[[], object]]
    children: tuple["Type", ...] = ()


def _scalar(sql, arrow, draw, edges=(), step=None):
    """Columns that are uniform, few-valued, constant, in runs, rising, or full of edge values."""

    def source(rng):
        habit = rng.choice(["uniform", "edges", "edges", "few", "constant", "runs", "rising"])

        def anything():
            return rng.choice(edges) if edges and rng.random() < 0.3 else draw(rng)

        pool = [anything() for _ in range(1 if habit == "constant" else rng.choice([2, 5, 40]))]
        last = draw(rng)

        def make():
            nonlocal last
            if habit == "edges":
                return anything()
            if habit in ("few", "constant"):
                return rng.choice(pool)
            if habit == "rising" and step:
                last = step(last, rng)
            elif habit != "runs" or rng.random() < 0.02:
                last = draw(rng)
            return last

        return make

    return Type(sql, arrow, source)


def _whole(sql, arrow, low, high, edges=()):
    return _scalar(
        sql,
        arrow,
        lambda rng: rng.randint(low, high) >> rng.choice([0, 0, rng.randrange(64)]),
        (low, high, 0, 1, *edges),
        lambda value, rng: min(high, value + rng.randrange(100)),
    )


def _integer(sql, arrow):
    bits = arrow.bit_width
    low = -(1 << bits - 1) if pa.types.is_signed_integer(arrow) else 0
    return _whole(sql, arrow, low, low + (1 << bits) - 1)


def _float(sql, arrow, code, tiny, huge):
    def draw(rng):
        value = rng.uniform(-1000, 1000) * rng.choice([1, 1e-20, 1e20])
        return struct.unpack(code, struct.pack(code, value))[0]

    edges = (0.0, -0.0, math.inf, -math.inf, math.nan, -math.nan, tiny, huge, -huge)
    return _scalar(sql, arrow, draw, edges)


def decimal(precision, scale):
    def of(units):
        return Decimal(f"{units}E-{scale}")

    top = 10**precision - 1
    return _scalar(
        f"DECIMAL({precision},{scale})",
        pa.decimal128(precision, scale),
        lambda rng: of(rng.randint(-top, top) // 10 ** rng.randrange(precision)),
        (of(top), of(-top), of(0), of(-1)),
    )


def _timestamp(sql, unit, per_second, zone=None):
    low, high = -62135596800, 253402300799  # the years 1 to 9999
    if unit == "ns":
        low, high = -9_200_000_000, 9_200_000_000
    return _whole(sql, pa.timestamp(unit, zone), low * per_second, high * per_second, (-1,))


def _text(rng):
    alphabet = rng.choice(["ab", "abcdefghij klm", "aé€😀'\"\\,\n"])
    return "".join(rng.choices(alphabet, k=rng.choice([1, 3, 7, 8, 9, 12, 13, 17, 33, 70])))


def _json(rng):
    return json.dumps(rng.choice([rng.randrange(1000), _text(rng), {"k": [_text(rng), None]}]))


def _interval(rng):
    return (rng.randrange(1000), rng.randrange(1000), rng.randrange(2**31) * 1_000_000)


def _wkb(rng, kind, extras, depth=0):
    def vertices(count):
        values = [rng.uniform(-180, 180) for _ in range(count * (2 + extras.bit_count()))]
        values = [rng.choice([v, v, round(v), v * 1e200, -0.0]) for v in values]
        return struct.pack(f"<{len(values)}d", *values)

    header, count = struct.pack("<BI", 1, kind + 1000 * extras), _length(rng)
    if kind == 1:
        return header + vertices(1)
    if kind == 2:
        parts = [vertices(count)]
    elif kind == 3:
        parts = [struct.pack("<I", 4) + vertices(4) for _ in range(count)]
    else:
        kinds = [kind - 3 if kind < 7 else rng.randint(1, 7 - depth) for _ in range(count)]
        parts = [_wkb(rng, part, extras, depth + 1) for part in kinds]
    return header + struct.pack("<I", count) + b"".join(parts)


TEXT_EDGES = ("", " ", "NULL", "\x7f" * 80, "a" * 63 + "é", "\ud7ff" * 30, "\U0010ffff" * 20)
BLOB_EDGES = (b"", b"\0", b"\xff", b"\xff" * 70, b"\\", b"'", b"a\0b", b"\x80", b"~", b"A")
DAY = 86_400

SCALARS = (
    _scalar("BOOLEAN", pa.bool_(), lambda rng: rng.random() < 0.5),
    _integer("TINYINT", pa.int8()),
    _integer("SMALLINT", pa.int16()),
    _integer("INTEGER", pa.int32()),
    _integer("BIGINT", pa.int64()),
    _integer("UTINYINT", pa.uint8()),
    _integer("USMALLINT", pa.uint16()),
    _integer("UINTEGER", pa.uint32()),
    _integer("UBIGINT", pa.uint64()),
    _float("FLOAT", pa.float32(), "f", 2.0**-149, 2.0**127),
    _float("DOUBLE", pa.float64(), "d", 5e-324, 1.7976931348623157e308),
    *(decimal(*size) for size in [(1, 0), (4, 4), (9, 2), (10, 0), (18, 6), (19, 1), (38, 10)]),
    _whole("DATE", pa.date32(), -719162, 2932896, (-1,)),
    _whole("TIME", pa.time64("us"), 0, DAY * 10**6 - 1),
    _timestamp("TIMESTAMP_S", "s", 1),
    _timestamp("TIMESTAMP_MS", "ms", 10**3),
    _timestamp("TIMESTAMP", "us", 10**6),
    _timestamp("TIMESTAMP_NS", "ns", 10**9),
    _timestamp("TIMESTAMPTZ", "us", 10**6, "UTC"),
    _scalar("INTERVAL", pa.month_day_nano_interval(), _interval, ((0, 0, 0),)),
    _scalar(
        "UUID", pa.uuid(), lambda rng: rng.randbytes(16), (bytes(16), uuid.UUID("f" * 32).bytes)
    ),
    _scalar("VARCHAR", pa.string(), _text, TEXT_EDGES),
    _scalar("JSON", pa.json_(), _json, ("null", "{}", '""')),
    _scalar("BLOB", pa.binary(), lambda rng: rng.randbytes(rng.choice([1, 2, 9, 70])), BLOB_EDGES),
)
# Not among SCALARS, since Arrow alone makes a BLOB of it: it takes a table's column.
GEOMETRY = _scalar(
    "GEOMETRY",
    pa.binary(),
    lambda rng: _wkb(rng, rng.randint(1, 7), rng.randrange(4)),
    (struct.pack("<BIdd", 1, 1, math.nan, math.nan),),
)
BY_SQL = {scalar.sql: scalar for scalar in SCALARS}
KEYS = tuple(BY_SQL[sql] for sql in ("INTEGER", "UBIGINT", "VARCHAR", "DATE", "DECIMAL(9,2)"))


def _nullable(type, rng):
    make, share = type.source(rng), rng.choice([0, 0, 0, 0.02, 0.3, 0.3, 0.3, 0.95, 1])
    if type.children:
        share = min(share, 0.3)  # so that deep values are reached
    return lambda: None if rng.random() < share else make()


def _length(rng):
    return rng.choice([0, 1, 1, 2, 4])


def list_of(element):
    def source(rng):
        make = _nullable(element, rng)
        return lambda: [make() for _ in range(_length(rng))]

    return Type(f"{element.sql}[]", pa.list_(element.arrow), source, (element,))


def map_of(key, value):
    def source(rng):
        make_key, make_value = key.source(rng), _nullable(value, rng)
        return lambda: list({make_key(): make_value() for _ in range(_length(rng))}.items())

    arrow = pa.map_(key.arrow, value.arrow)
    return Type(f"MAP({key.sql}, {value.sql})", arrow, source, (key, value))


def struct_of(**members):
    def source(rng):
        makers = {name: _nullable(type, rng) for name, type in members.items()}
        return lambda: {name: make() for name, make in makers.items()}

    arrow = pa.struct({name: type.arrow for name, type in members.items()})
    return Type(f"STRUCT({_declare(members)})", arrow, source, tuple(members.values()))


def random_type(rng, depth, scalars=SCALARS):
    """A type that is nested exactly `depth` deep."""
    if depth == 0:
        return rng.choice(scalars)
    deepest = random_type(rng, depth - 1, scalars)
    kind = rng.randrange(3)
    if kind == 0:
        return list_of(deepest)
    if kind == 1:
        return map_of(rng.choice(KEYS), deepest)
    return struct_of(a=random_type(rng, rng.randrange(min(depth, 2)), scalars), b=deepest)


def random_schema(seed, columns=8, max_depth=4, scalars=SCALARS):
    rng = random.Random(seed)
    return {f"c{i}": random_type(rng, rng.randint(0, max_depth), scalars) for i in range(columns)}


def scalar_schema(scalars=SCALARS):
    """One column of each type that is not nested."""
    return {"c_" + "".join(filter(str.isalnum, type.sql.lower())): type for type in scalars}


def every_type(scalars=SCALARS):
    """Each scalar type alone and inside a struct, and each kind of nesting within the others."""
    integer, text = BY_SQL["INTEGER"], BY_SQL["VARCHAR"]
    return scalar_schema(scalars) | {
        "members": struct_of(**scalar_schema(scalars)),
        "lists": list_of(list_of(text)),
        "maps": map_of(text, map_of(integer, list_of(integer))),
        "records": list_of(struct_of(a=struct_of(b=integer), c=map_of(integer, text))),
    }


def _declare(fields):
    return ", ".join(f'"{name}" {type.sql}' for name, type in fields.items())


def columns_sql(schema):
    """What goes between CREATE TABLE's parentheses."""
    return "id BIGINT, " + _declare(schema)


def _storage(arrow):
    """The type without extension types, which pyarrow cannot build inside nested values."""
    if isinstance(arrow, pa.BaseExtensionType):
        return arrow.storage_type
    if pa.types.is_map(arrow):
        return pa.map_(_storage(arrow.key_type), _storage(arrow.item_type))
    if pa.types.is_list(arrow):
        return pa.list_(_storage(arrow.value_type))
    if pa.types.is_struct(arrow):
        return pa.struct({field.name: _storage(field.type) for field in arrow})
    return arrow


def random_table(schema, rows, seed, first_id=0):
    columns = {"id": pa.array(range(first_id, first_id + rows), pa.int64())}
    for name, type in schema.items():
        make = _nullable(type, random.Random(f"{seed} {name}"))
        columns[name] = pa.array([make() for _ in range(rows)], _storage(type.arrow)).view(
            type.arrow
        )
    return pa.table(columns)


def _plain(array, like):
    """Python values that are equal only if the originals are, -0.0 and NaN included."""
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if not pa.types.is_nested(like):
        array = array.cast(like)
        if pa.types.is_floating(like):
            return [value if value is None else value.hex() for value in array.to_pylist()]
        if pa.types.is_temporal(like) and not pa.types.is_interval(like):
            array = array.view(pa.int32() if like.bit_width == 32 else pa.int64())
        return array.to_pylist()
    if pa.types.is_struct(like):
        members = zip(array.flatten(), like, strict=True)
        values = list(zip(*(_plain(member, field.type) for member, field in members), strict=True))
    else:
        elements, offsets = _plain(array.values, like.field(0).type), array.offsets.to_pylist()
        values = [elements[start:end] for start, end in zip(offsets, offsets[1:], strict=False)]
    return [v if ok else None for v, ok in zip(values, array.is_valid().to_pylist(), strict=True)]


def assert_same(actual, expected):
    """The same columns and values in the same order, however a reader chose to represent them."""
    assert actual.column_names == expected.column_names
    assert actual.num_rows == expected.num_rows
    for field in expected.schema:
        got, want = (
            [v for chunk in table[field.name].chunks for v in _plain(chunk, _storage(field.type))]
            for table in (actual, expected)
        )
        for row, (a, b) in enumerate(zip(got, want, strict=True)):
            assert a == b, f"{field.name} ({field.type}), row {row}: {a!r} is not {b!r}"
