"""Ingest through to publication, against DuckDB inserting into DuckLake in-process."""

import time
from pathlib import Path
from statistics import median

import pyarrow as pa

from .common import (
    Settings,
    fingerprint,
    literal,
    open_duckdb,
    open_lake,
    rate,
    require_equal,
    show,
    verdict,
)
from .server import Load, describe_load, load_and_flush, serve, write_requests
from .workloads import EVENTS

TARGET = 2.0
PROTOCOLS = {"HTTP/1.1": 1, "HTTP/2": 2}
CODECS = {"defaults": None, "ZSTD": "zstd"}


def time_duckdb(settings: Settings, table: pa.Table, codec: str | None) -> float:
    name = settings.workload.name
    with settings.folder() as folder:
        options = f"DATA_PATH {literal(folder / 'data')}, META_JOURNAL_MODE 'WAL'"
        with open_lake(f"sqlite:{folder / 'lake.sqlite'}", options) as db:
            if codec:
                db.execute(f"CALL lake.set_option('parquet_compression', '{codec}')")
            db.execute(settings.workload.create_sql)
            db.register("source", table)
            start = time.perf_counter()
            [(count,)] = db.execute(f"INSERT INTO {name} FROM source").fetchall()
            seconds = time.perf_counter() - start
    require_equal("rows that DuckDB inserted", count, table.num_rows)
    return seconds


def time_weir(
    settings: Settings, bodies: list[Path], http: int, columns: list[str], expected: tuple[int, int]
) -> Load:
    with serve(settings) as server:
        load = load_and_flush(server, bodies, http)
        with server.lake() as lake:
            found = fingerprint(lake, settings.workload.name, columns)
    require_equal("count and checksum of the lake's rows", found, expected)
    return load


def run(settings: Settings) -> None:
    rows = settings.rows or 2 * settings.workload.default_rows
    table = settings.workload.table(rows)
    with open_duckdb() as db:
        db.register("source", table)
        expected = fingerprint(db, "source", table.column_names)
        [(threads,)] = db.execute("SELECT current_setting('threads')").fetchall()
    print(f"Ingest through to publication: {rows:,} rows, {table.nbytes / 1e6:,.0f} MB of Arrow")
    show("Weir", describe_load(settings))
    show("", "timed until FLUSH returns; stock DuckDB then counts and checksums the lake")
    show("DuckDB", f"INSERT from Arrow in memory into DuckLake on SQLite, {threads} threads")

    baselines: dict[str, list[float]] = {name: [] for name in CODECS}
    loads: dict[str, list[Load]] = {name: [] for name in PROTOCOLS}
    with settings.folder() as folder:
        bodies = write_requests(settings, table, folder)
        for _ in range(settings.runs):
            for name, codec in CODECS.items():
                baselines[name].append(time_duckdb(settings, table, codec))
            for name, http in PROTOCOLS.items():
                loads[name].append(time_weir(settings, bodies, http, table.column_names, expected))

    faster = min(baselines, key=lambda name: median(baselines[name]))
    for name, seconds in baselines.items():
        show(f"DuckDB, {name}", rate(rows, seconds) + ("  the baseline" if name == faster else ""))
    for name, results in loads.items():
        seconds = [load.seconds for load in results]
        ratio = median(baselines[faster]) / median(seconds)
        outcome = verdict(f"at least {TARGET}x", ratio >= TARGET, settings.workload is EVENTS)
        show(f"Weir, {name}", f"{rate(rows, seconds)}  {ratio:.2f}x, {outcome}")
        show(
            "",
            f"{median(seconds):.2f} s, {table.nbytes / 1e6 / median(seconds):,.0f} MB/s; CPU: "
            f"server {median(load.server_cpu for load in results):.2f} s, "
            f"load generator {median(load.generator_cpu for load in results):.2f} s",
        )
