"""Three million real flights (vega-datasets, from the US Bureau of Transportation Statistics)."""

import json
import subprocess

import duckdb
import pyarrow.parquet as pq
import pytest

from harness import ARROW_STREAM, FLIGHTS, arrow_stream, open_lake

ROWS = 3_000_000


@pytest.mark.slow
def test_stock_duckdb_reads_back_what_went_in_over_http2_and_copy(make_server, tmp_path):
    server = make_server()
    source = f"read_parquet('{FLIGHTS}')"
    columns = [row[:2] for row in duckdb.sql(f"DESCRIBE FROM {source}").fetchall()]
    definitions = ", ".join(f'"{name}" {kind}' for name, kind in columns)
    server.sql(f"CREATE TABLE posted ({definitions}); CREATE TABLE copied ({definitions})")

    body, csv = tmp_path / "flights.arrows", tmp_path / "flights.csv"
    body.write_bytes(arrow_stream(pq.read_table(FLIGHTS), 65_536))
    curl = subprocess.run(
        [
            *(
                "curl",
                "-sS",
                "--noproxy",
                "*",
                "--http2-prior-knowledge",
                "-w",
                "\n%{http_version}",
            ),
            *("-u", f"{server.user}:{server.password}", "-H", f"Content-Type: {ARROW_STREAM}"),
            *("--data-binary", f"@{body}", f"{server.url}/v1/ingest/admin__stream/posted"),
        ],
        capture_output=True,
        text=True,
        check=True,
    )
    answer, version = curl.stdout.rsplit("\n", 1)
    assert (json.loads(answer), version) == ({"rows": ROWS}, "2")

    duckdb.sql(f"COPY (FROM {source}) TO '{csv}' (HEADER)")
    copied = server.psql("-c", rf"\copy copied FROM '{csv}' (FORMAT csv, HEADER match)")
    assert copied.stdout == f"COPY {ROWS}\n"

    metadata_path = server.metadata_path("admin__stream")
    server.stop()
    expected = duckdb.sql(f"FROM {source}").to_arrow_table()
    with open_lake(metadata_path) as lake:
        for table in ("posted", "copied"):
            query = (
                f"SELECT * EXCLUDE (_weir_offset, _weir_time) FROM {table} ORDER BY _weir_offset"
            )
            assert lake.sql(query).to_arrow_table().equals(expected)
    assert expected.num_rows == ROWS
