"""Avro over Kafka: public files, and when native code serves."""

import io
import json
import shutil
import struct
import subprocess
from datetime import timedelta
from pathlib import Path

import fastavro
import pyarrow as pa
import pytest

from harness import BINARY, BUILD_DIR, TESTDATA, wait_until
from raw_http import metric
from raw_kafka import avro, batch, connect

PUBLIC = sorted((TESTDATA / "avro").glob("*.avro"))
NATIVE = 'weir_avro_rows_total{decoder="native"}'
INTERPRETED = 'weir_avro_rows_total{decoder="interpreter"}'
BUSY = 1000  # values, after which a schema is compiled
READING = {
    "type": "record",
    "name": "Reading",
    "fields": [{"name": "n", "type": "long"}, {"name": "s", "type": ["null", "string"]}],
}


def register(server, topic, schema):
    with server.http() as http:
        path = f"/schema-registry/subjects/{topic}-value/versions"
        answer = http.post(path, json={"schema": schema})
    assert answer.is_success, answer.text
    return answer.json()["id"]


def produce(kafka, topic, values):
    assert kafka.produce(topic, batch(values))["ErrorCode"] == 0


def produce_until_native(server, kafka, topic, values):
    """Returns how many times they were sent."""
    before, records, codes = metric(server, NATIVE), batch(values), []

    def is_native():
        codes.append(kafka.produce(topic, records)["ErrorCode"])
        return metric(server, NATIVE) > before

    wait_until(is_native, "native code to serve")
    assert not any(codes)
    return len(codes)


def mappings(server):
    return Path(f"/proc/{server.pid}/maps").read_text()


def split_container(path):
    """The schema's text, and each record as its bytes and as fastavro reads them."""
    with path.open("rb") as file:
        blocks = fastavro.block_reader(file)
        records = []
        for block in blocks:
            data = block.bytes_.getvalue()
            source = io.BytesIO(data)
            for _ in range(block.num_records):
                start = source.tell()
                record = fastavro.schemaless_reader(source, blocks.writer_schema)
                records.append((data[start : source.tell()], record))
        return blocks.metadata["avro.schema"], records


def as_fastavro_reads(column):
    if pa.types.is_timestamp(column.type) and column.type.unit == "ns":
        return column.cast(pa.int64()).to_pylist()
    if pa.types.is_interval(column.type):
        parts = column.to_pylist()
        return [timedelta(30 * m + d, microseconds=ns // 1000) for m, d, ns in parts]
    return column.to_pylist(maps_as_pydicts="strict")


@pytest.mark.long
@pytest.mark.sanitized
@pytest.mark.skipif(not PUBLIC, reason="../shared/testdata/avro is absent")
def test_public_files_land_as_fastavro_reads_them(server, catalog):
    with connect(server) as kafka:
        for number, path in enumerate(PUBLIC):
            schema, records = split_container(path)
            topic = f"{catalog}.t{number}"
            server.sql(f"CREATE TABLE t{number} (_key BIGINT) WITH (evolve = true)", catalog)
            frame = struct.pack("!bi", 0, register(server, topic, schema))
            values = [frame + data for data, _ in records]
            produce(kafka, topic, values)
            copies = BUSY // len(values) + 1
            copies *= produce_until_native(server, kafka, topic, values * copies)

            table = server.arrow(f"SELECT * EXCLUDE (_key) FROM t{number}", catalog)
            for name in records[0][1]:
                expected = [record[name] for _, record in records] * (1 + copies)
                assert as_fastavro_reads(table[name]) == expected, (path.name, name)
    assert server.sql("FROM weir_dead_letters", catalog) == []


def start_readings(server):
    server.sql("CREATE TABLE readings (n INTEGER, s VARCHAR)")
    schema_id = register(server, "readings", json.dumps(READING))
    schema = fastavro.parse_schema(READING)
    return lambda n: avro(schema_id, schema, {"n": n, "s": f"é{n}" if n % 3 else None})


def test_an_installed_server_compiles_only_a_busy_schema(make_server, tmp_path):
    install = ["cmake", "--install", BUILD_DIR, "--prefix", tmp_path / "usr"]
    subprocess.run(install, check=True, capture_output=True)
    (tmp_path / "usr").rename(tmp_path / "moved")
    server = make_server(binary=tmp_path / "moved/bin/weir")
    reading = start_readings(server)
    with connect(server) as kafka:
        produce(kafka, "readings", [reading(1)])
        assert "LLVM" not in mappings(server)
        produce_until_native(server, kafka, "readings", [reading(n) for n in range(BUSY)])
        assert f"{tmp_path}/moved/lib/weir/weir_jit.so" in mappings(server)
        assert " rwx" not in mappings(server)

        server.sql("DELETE FROM readings")
        values = [reading(n) for n in range(BUSY)]
        values[200] = reading(2**31)
        values[500] = values[500].replace("é".encode(), b"\xc3(")
        values[800] = values[800][:-1]
        produce(kafka, "readings", values)
    good = [(n, f"é{n}" if n % 3 else None) for n in range(BUSY) if n not in (200, 500, 800)]
    assert server.sql("FROM readings ORDER BY n") == good
    letters = server.sql("SELECT payload, reason FROM weir_dead_letters")
    assert [payload for payload, _ in letters] == [values[200], values[500], values[800]]
    causes = ['"n": 2147483648 cannot be held exactly', "is not UTF-8", '"s": the value ends too']
    assert all(cause in reason for cause, (_, reason) in zip(causes, letters, strict=True))
    server.stop()
    shutil.rmtree(tmp_path / "moved")


@pytest.mark.parametrize("is_missing", [False, True], ids=["turned off", "missing"])
def test_without_the_compiler_it_interprets(make_server, tmp_path, is_missing):
    if is_missing:
        shutil.copy(BINARY, tmp_path)
        (tmp_path / "libduckdb.so").symlink_to(BUILD_DIR / "libduckdb.so")
    server = make_server(binary=tmp_path / "weir") if is_missing else make_server("--avro-jit=off")
    reading = start_readings(server)
    values = [reading(n) for n in range(BUSY)]
    with connect(server) as kafka:
        produce(kafka, "readings", values)
        wait_until(lambda: not is_missing or "avro_jit_missing" in server.log(), "the warning")
        produce(kafka, "readings", values)
    assert server.sql("SELECT count(*), sum(n) FROM readings") == [(2 * BUSY, BUSY * (BUSY - 1))]
    assert (metric(server, NATIVE), metric(server, INTERPRETED)) == (0, 2 * BUSY)
    assert is_missing or metric(server, "weir_avro_code_bytes") == 0
    assert "LLVM" not in mappings(server)
