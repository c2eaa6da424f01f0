"""Arrow streams from real writers go in over HTTP and come back the same, hot and published."""

import io
import uuid
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness import ARROW_STREAM, TESTDATA, arrow_stream
from random_tables import SCALARS, assert_same, columns_sql, every_type, random_table

# The public files' columns that DuckLake cannot hold exactly. Every other must round-trip.
UNSTORABLE = {
    "datetime": ["f5", "f9", "f14"],  # times in nanoseconds; timestamps of -2^63 nanoseconds
    "decimal256": [f"f{i}" for i in range(2, 33)],  # 39 digits and more
    "duration": ["f1", "f2", "f3", "f4"],  # negative
    "interval": ["f5", "f6"],  # negative
    "interval_mdn": ["f1"],  # negative, and below a millisecond
    "union": ["sparse_1", "dense_1", "sparse_2", "dense_2"],
}
PUBLIC = sorted((TESTDATA / "arrow").glob("*.stream"))
REPEATED_NAMES = TESTDATA / "arrow/duplicate_fieldnames.stream"
needs_public_files = pytest.mark.skipif(not PUBLIC, reason="../shared/testdata/arrow is absent")

SQL_TYPES = {scalar.arrow: scalar.sql for scalar in SCALARS} | {pa.null(): "INTEGER"}
STORED_AS = {
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
    pa.time32("s"): pa.time64("us"),
    pa.time32("ms"): pa.time64("us"),
    pa.time64("ns"): pa.time64("us"),
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
}


def sql_type(arrow):
    """The column that a user would declare for an Arrow type."""
    types = pa.types
    if types.is_dictionary(arrow) or types.is_run_end_encoded(arrow):
        return sql_type(arrow.value_type)
    if types.is_map(arrow):
        return f"MAP({sql_type(arrow.key_type)}, {sql_type(arrow.item_type)})"
    if types.is_struct(arrow):
        return f"STRUCT({declare(arrow)})"
    if types.is_union(arrow):
        return "VARCHAR"
    if types.is_nested(arrow):
        return sql_type(arrow.value_type) + "[]"
    if types.is_decimal(arrow):
        return f"DECIMAL({min(arrow.precision, 38)}, {arrow.scale})"
    if types.is_timestamp(arrow) and arrow.tz:
        return "TIMESTAMP_NS" if arrow.unit == "ns" else "TIMESTAMPTZ"
    if types.is_duration(arrow) or types.is_interval(arrow):
        return "INTERVAL"
    if types.is_fixed_size_binary(arrow):
        return "BLOB"
    return SQL_TYPES[STORED_AS.get(arrow, arrow)]


def declare(fields):
    return ", ".join(f'"{field.name}" {sql_type(field.type)}' for field in fields)


def values(column):
    """Python values that are equal whichever Arrow type held them."""
    if pa.types.is_timestamp(column.type):
        nanos = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}[column.type.unit]
        return [ticks and ticks * nanos for ticks in column.cast(pa.int64()).to_pylist()]
    if pa.types.is_time(column.type):
        return column.cast(pa.time64("ns")).cast(pa.int64()).to_pylist()
    return column.to_pylist()


def assert_holds(actual, expected, where):
    for name in expected.column_names:
        assert values(actual[name]) == values(expected[name]), f"{where}: {name}"


def refusal(server, catalog, body, table="t"):
    response = server.ingest(catalog, table, body, check=False)
    assert 400 <= response.status_code < 500, response.text
    return response.json()["error"]


def stream_of(*batches, **options):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, batches[0].schema, options=pa.ipc.IpcWriteOptions(**options)) as w:
        for batch in batches:
            w.write_batch(batch)
    return sink.getvalue()


def load_public_file(server, catalog, db, path):
    """Posts what can be stored to a table named like the file, and returns it."""
    name, body = path.stem, path.read_bytes()
    table = pa.ipc.open_stream(body).read_all()
    db.execute(f'CREATE TABLE "{name}" ({declare(table.schema)})')
    if unstorable := UNSTORABLE.get(name):
        assert f'column "{unstorable[0]}"' in refusal(server, catalog, body, name)
        for column in unstorable[:4]:
            assert f'column "{column}"' in refusal(server, catalog, table.select([column]), name)
        table = table.drop_columns(unstorable)
        body = arrow_stream(table)
    if table.num_columns:
        assert server.ingest(catalog, name, body).json() == {"rows": table.num_rows}
    return table


@needs_public_files
def test_each_public_file_round_trips_or_its_column_is_refused(server, catalog):
    with server.connect(catalog) as db:
        tables = {
            path.stem: load_public_file(server, catalog, db, path)
            for path in PUBLIC
            if path != REPEATED_NAMES
        }
        for stage in ("hot", "published"):
            for name, table in tables.items():
                assert_holds(server.arrow(f'FROM "{name}"', catalog), table, f"{name}, {stage}")
            db.execute("FLUSH")
    with server.lake(catalog) as lake:
        lake.execute("SET arrow_lossless_conversion = true")
        for name, table in tables.items():
            stored = lake.execute(f'FROM "{name}" ORDER BY _weir_offset').to_arrow_table()
            assert stored.num_rows == (table.num_rows if table.num_columns else 0)
            assert_holds(stored, table, f"{name}, in stock DuckDB")


@needs_public_files
def test_the_public_file_with_repeated_names_is_refused(server, catalog):
    server.sql("CREATE TABLE t (ints INTEGER, struct STRUCT(a INTEGER, b VARCHAR))", catalog)
    assert 'column "ints" is given twice' in refusal(server, catalog, REPEATED_NAMES.read_bytes())


def test_polars_streams_load_and_polars_reads_results(server, catalog):
    texts = ["", "x" * 12, "y" * 13, None, *(f"{i:05} é" * 9 for i in range(3000))]
    frame = pl.DataFrame({"s": texts}).with_columns(
        category=pl.col("s").cast(pl.Categorical),
        blob=pl.col("s").cast(pl.Binary),
        words=pl.col("s").str.split(" "),
        record=pl.struct("s", n=pl.col("s").str.len_bytes()),
        at=pl.lit(datetime(2026, 1, 2, 3, 4, 5, 6, UTC)),
        price=pl.lit(Decimal("1.50")),
    )
    newest = frame.write_ipc_stream(None, compat_level=pl.CompatLevel.newest()).getvalue()
    sent = pa.ipc.open_stream(newest).read_all()
    assert sent["s"].type == pa.string_view() and len(sent["s"].chunk(0).buffers()) > 3
    server.sql(f"CREATE TABLE t ({declare(sent.schema)})", catalog)
    server.ingest(catalog, "t", newest)
    for options in (
        {"compression": "lz4"},
        {"compression": "zstd"},
        {"compat_level": pl.CompatLevel.oldest()},
    ):
        server.ingest(catalog, "t", frame.write_ipc_stream(None, **options).getvalue())
    with server.http(headers={"Accept": ARROW_STREAM}) as client:
        result = client.post("/v1/query", params={"database": catalog}, content="FROM t")
    assert pl.read_ipc_stream(result.content).rows() == frame.rows() * 4


def test_slices_of_every_type_from_older_and_compressing_writers(server, catalog):
    writers = [
        {"use_legacy_format": True, "metadata_version": pa.ipc.MetadataVersion.V4},
        {"metadata_version": pa.ipc.MetadataVersion.V4, "compression": "zstd"},
        {"compression": "lz4"},
    ]
    schema = every_type()
    table = random_table(schema, 153, seed=4).slice(3)
    server.sql(f"CREATE TABLE t ({columns_sql(schema)})", catalog)
    for i, options in enumerate(writers):
        server.ingest(catalog, "t", arrow_stream(table.slice(50 * i, 50), 37, **options))
    assert_same(server.arrow("FROM t ORDER BY id", catalog), table)


def test_dictionaries_grow_and_are_replaced(server, catalog):
    def batch(indices, words):
        return pa.record_batch({"s": pa.DictionaryArray.from_arrays(indices, words)})

    batches = [batch([0, None], ["a"]), batch([1, 0], ["a", "b"]), batch([0, 1], ["c", None])]
    body = stream_of(*batches, emit_dictionary_deltas=True)
    reader = pa.ipc.open_stream(body)
    sent = reader.read_all()
    assert (reader.stats.num_dictionary_deltas, reader.stats.num_replaced_dictionaries) == (1, 1)
    server.sql("CREATE TABLE t (s VARCHAR)", catalog)
    server.ingest(catalog, "t", body)
    assert_holds(server.arrow("FROM t", catalog), sent, "t")


def test_units_and_extensions_that_the_public_files_lack(server, catalog):
    def column(value, sent_as):
        return pa.array([value, None], sent_as)

    span = timedelta(hours=25, seconds=1)
    sent = {unit: column(span, pa.duration(unit)) for unit in ("s", "ms", "us", "ns")} | {
        "half": column(0.5, pa.float16()),
        "flag": pa.ExtensionArray.from_storage(pa.bool8(), column(7, pa.int8())),
        "doc": column('{"a": 1}', pa.json_()),
        "key": column(uuid.UUID(int=1).bytes, pa.uuid()),
        "hundreds": column(Decimal(1200), pa.decimal128(3, -2)),
        "d": column(date(1969, 12, 31), pa.date64()),
        "t": column(time(23, 59, 59), pa.time32("s")),
    }
    server.sql(
        "CREATE TABLE t (s INTERVAL, ms INTERVAL, us INTERVAL, ns INTERVAL, half FLOAT,"
        " flag BOOLEAN, doc JSON, key UUID, hundreds INTEGER, d DATE, t TIME)",
        catalog,
    )
    server.ingest(catalog, "t", pa.table(sent))
    server.sql("FLUSH", catalog)
    others = (0.5, True, {"a": 1}, uuid.UUID(int=1), 1200, date(1969, 12, 31), time(23, 59, 59))
    assert server.sql("FROM t", catalog) == [(span,) * 4 + others, (None,) * len(sent)]


def test_empty_streams_succeed_and_broken_ones_store_nothing(server, catalog):
    server.sql("CREATE TABLE t (id BIGINT)", catalog)
    batch = pa.record_batch({"id": [1, 2, 3]})
    whole, file = stream_of(batch, batch), io.BytesIO()
    with pa.ipc.new_file(file, batch.schema) as writer:
        writer.write_batch(batch)
    for empty in (batch.schema.serialize().to_pybytes(), stream_of(batch.slice(0, 0))):
        assert server.ingest(catalog, "t", empty).json() == {"rows": 0}
    assert server.ingest(catalog, "t", b"", check=False).status_code == 400
    assert "truncated" in refusal(server, catalog, whole[:-12])
    assert "follow the end" in refusal(server, catalog, whole + whole)
    assert "stream format" in refusal(server, catalog, file.getvalue())
    assert "not an Arrow" in refusal(server, catalog, b"id\n1\n2\n")
    assert 'no column "other"' in refusal(server, catalog, pa.table({"other": []}))
    assert server.ingest(catalog, "t", whole[:-8]).json() == {"rows": 6}  # no end marker
    assert server.sql("SELECT count(*) FROM t", catalog) == [(6,)]


def test_references_outside_their_arrays_are_refused(server, catalog):
    server.sql("CREATE TABLE t (s VARCHAR)", catalog)
    words = pa.DictionaryArray.from_arrays([0, 2], ["a", "b"], safe=False)
    assert "index 2 is outside" in refusal(server, catalog, pa.table({"s": words}))
    view = arrow_stream(pa.table({"s": pa.array(["long enough to be apart"], pa.string_view())}))
    assert "view 0" in refusal(server, catalog, view.replace(b"\x17\0\0\0long", b"\x18\0\0\0long"))
    runs = arrow_stream(pa.table({"s": pc.run_end_encode(pa.array(["a"] * 77 + ["b"]))}))
    assert "run ends" in refusal(server, catalog, runs.replace(b"M\0\0\0N", b"N\0\0\0N"))
    assert server.sql("SELECT count(*) FROM t", catalog) == [(0,)]


def test_a_batch_that_expands_past_the_message_limit_arrives_in_slices(server, catalog):
    server.sql("CREATE TABLE t (s VARCHAR, n BIGINT)", catalog)
    rows, long = 300_000, "x" * 1000
    text = pa.RunEndEncodedArray.from_arrays([70_000, rows], [long, "y"])
    server.ingest(catalog, "t", pa.table({"s": text, "n": pa.array(range(rows))}))
    groups = server.sql("SELECT s, count(*), min(n), max(n) FROM t GROUP BY s ORDER BY s", catalog)
    assert groups == [(long, 70_000, 0, 69_999), ("y", 230_000, 70_000, rows - 1)]

    absurd = pa.table({"s": pa.RunEndEncodedArray.from_arrays([2**31 - 1], ["x"])})
    assert "2147483647 rows" in refusal(server, catalog, absurd)
