"""The Parquet encoder against DuckDB's COPY TO, on one core each."""

import subprocess
import time
from statistics import median

from .common import Settings, fingerprint, literal, open_duckdb, rate, require_equal, show, verdict
from .workloads import EVENTS, write_stream

SPEED_TARGET = 2.5
SIZE_TARGET = 1.1


def run(settings: Settings) -> None:
    rows = settings.rows or settings.workload.default_rows // 2
    table = settings.workload.table(rows)
    columns = table.column_names
    print(f"Parquet encoding: {rows:,} rows, {table.nbytes / 1e6:,.0f} MB of Arrow")
    show("Both", "one thread, ZSTD, from memory to a file, without a sync; by CPU time")
    show("Weir", "from Arrow batches")
    show("DuckDB", "COPY TO from its own in-memory table, otherwise at its defaults")

    weir_seconds, duckdb_seconds = [], []
    with settings.folder() as folder, open_duckdb() as db:
        ours, theirs = folder / "weir.parquet", folder / "duckdb.parquet"
        stream = write_stream(folder / "rows.arrows", table.schema, table.to_batches())
        db.from_arrow(table).create("source")
        del table
        expected = fingerprint(db, "source", columns)
        db.execute("SET threads = 1")
        for _ in range(settings.runs):
            ours.unlink(missing_ok=True)
            theirs.unlink(missing_ok=True)
            start = time.process_time()
            db.execute(f"COPY source TO {literal(theirs)} (FORMAT parquet, COMPRESSION zstd)")
            duckdb_seconds.append(time.process_time() - start)
            answer = subprocess.check_output([settings.build / "bench_encode", stream, ours])
            weir_seconds.append(float(answer))
        found = fingerprint(db, f"read_parquet({literal(ours)})", columns)
        require_equal("count and checksum of the encoded rows", found, expected)
        weir_size, duckdb_size = ours.stat().st_size, theirs.stat().st_size

    speed, size = median(duckdb_seconds) / median(weir_seconds), weir_size / duckdb_size
    judged = settings.workload is EVENTS
    show("DuckDB", f"{rate(rows, duckdb_seconds)}  {duckdb_size / rows:.2f} bytes a row")
    show("Weir", f"{rate(rows, weir_seconds)}  {weir_size / rows:.2f} bytes a row")
    fast, small = speed >= SPEED_TARGET, size <= SIZE_TARGET
    show("Speed", f"{speed:.2f}x, {verdict(f'at least {SPEED_TARGET}x', fast, judged)}")
    show("Size", f"{size:.2f}x, {verdict(f'at most {SIZE_TARGET}x', small, judged)}")
