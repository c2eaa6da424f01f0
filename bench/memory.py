"""The server's peak resident memory over a long ingest at full speed."""

from .common import MIB, Settings, require_equal, show, verdict
from .server import describe_load, load_and_flush, serve, write_requests
from .workloads import EVENTS

TARGET = 1024 * MIB
ROUNDS = 10  # the same bodies are sent repeatedly, to spare the disk and the page cache


def run(settings: Settings) -> None:
    distinct = -(-(settings.rows or 5 * settings.workload.default_rows) // ROUNDS)
    rows = distinct * ROUNDS
    print(f"Peak memory: {rows:,} rows, as {distinct:,} sent {ROUNDS} times over HTTP/1.1")
    show("Weir", describe_load(settings))
    with settings.folder() as folder:
        bodies = write_requests(settings, settings.workload.table(distinct), folder)
        with serve(settings) as server:
            load = load_and_flush(server, bodies, http=1, rounds=ROUNDS)
            peak = server.peak_memory()
            with server.lake() as lake:
                found = lake.execute(f"SELECT count(*) FROM {settings.workload.name}").fetchall()
    require_equal("rows in the lake", found, [(rows,)])
    outcome = verdict(f"under {TARGET // MIB} MiB", peak < TARGET, settings.workload is EVENTS)
    show("Through to publication", f"{rows / 1e6 / load.seconds:#6.3g}M rows/s, in one run")
    show("Peak resident memory", f"{peak / MIB:6.0f} MiB, {outcome}")
