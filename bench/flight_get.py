"""Flight's DoGet, against a pyarrow server that streams the same query from DuckDB."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow as pa
from pyarrow import flight

from . import flight_peer, results
from .common import MIB, Settings, fingerprint, open_duckdb, rate, require_equal, show, verdict
from .server import CATALOG, Server, cpu_seconds, start

TARGET = 1.0
MEMORY_TARGET = 0.1  # how much higher the peak may be for a result of GROWTH times the rows
GROWTH = 10
DEFAULT_ROWS = 10_000_000
PEER_BATCH_ROWS = (2048, 8192, 32_768, 131_072, 1_000_000)  # the last is DuckDB's default
# By name, since in stock DuckDB `*` has the columns that Weir hides.
FROM_TABLE = "SELECT id, ts, user_id, url, amount FROM big"

Get = Callable[[], flight.FlightStreamReader]


def connect(port: int) -> flight.FlightClient:
    return flight.connect(f"grpc://127.0.0.1:{port}")


def from_weir(server: Server, client: flight.FlightClient, query: str) -> Get:
    headers = [(b"authorization", server.authorization.encode()), (b"database", CATALOG.encode())]
    return partial(client.do_get, flight.Ticket(query), flight.FlightCallOptions(headers=headers))


def time_get(get: Get, rows: int) -> float:
    start = time.perf_counter()
    found = sum(chunk.data.num_rows for chunk in get())
    seconds = time.perf_counter() - start
    require_equal("rows received", found, rows)
    return seconds


def checksum(get: Get) -> tuple[int, int]:
    received = get().to_reader()
    # DuckDB's scan needs aligned buffers, and gRPC's are not.
    copies = (batch.copy_to(pa.default_cpu_memory_manager()) for batch in received)
    reader = pa.RecordBatchReader.from_batches(received.schema, copies)
    with open_duckdb() as db:
        db.register("received", reader)
        quoted = ['"' + name.replace('"', '""') + '"' for name in reader.schema.names]
        return fingerprint(db, "received", quoted)


def compare(settings: Settings, server: Server, peer: flight_peer.Peer, query: str) -> None:
    rows = settings.rows or DEFAULT_ROWS
    with connect(server.flight_port) as ours, connect(peer.port) as theirs:
        gets: dict[str, Get] = {
            f"pyarrow, {n:,} a batch": partial(theirs.do_get, flight_peer.ticket_for(query, n))
            for n in PEER_BATCH_ROWS
        }
        peers = list(gets)
        gets["Weir"] = from_weir(server, ours, query)
        # This also warms both up.
        require_equal("count and checksum", checksum(gets["Weir"]), checksum(gets[peers[0]]))
        seconds: dict[str, list[float]] = {name: [] for name in gets}
        cpu: dict[str, list[float]] = {name: [] for name in gets}
        for _ in range(settings.runs):
            for name, get in gets.items():
                pid = server.pid if name == "Weir" else peer.pid
                before = cpu_seconds(pid)
                seconds[name].append(time_get(get, rows))
                cpu[name].append(cpu_seconds(pid) - before)

    fastest = min(peers, key=lambda name: median(seconds[name]))
    ratio = median(seconds[fastest]) / median(seconds["Weir"])
    outcome = f"  {ratio:.2f}x, {verdict(f'at least {TARGET}x', ratio >= TARGET)}"
    notes = {fastest: "  the baseline", "Weir": outcome}
    for name in gets:
        used = f"server CPU {median(cpu[name]):.2f} s"
        show(name, f"{rate(rows, seconds[name])}  {used}{notes.get(name, '')}")


def peak_memory(settings: Settings, folder: Path, rows: int) -> int:
    """Of a new server, which has no memory left over from earlier work to reuse."""
    query = f"{FROM_TABLE} WHERE id <= {rows}"
    with start(settings, folder) as server, connect(server.flight_port) as client:
        time_get(from_weir(server, client, query), rows)
        return server.peak_memory()


def compare_memory(settings: Settings, folder: Path, rows: int) -> None:
    peaks: dict[int, list[int]] = {rows // GROWTH: [], rows: []}
    for _ in range(settings.runs):
        for size, some in peaks.items():
            some.append(peak_memory(settings, folder, size))
    small, large = (median(some) for some in peaks.values())
    growth = large / small - 1
    outcome = verdict(f"within {MEMORY_TARGET:.0%}", growth <= MEMORY_TARGET)
    show(f"{rows // GROWTH:,} rows", f"{small / MIB:6.0f} MiB")
    show(f"{rows:,} rows", f"{large / MIB:6.0f} MiB, {growth:+.1%}, {outcome}")


def run(settings: Settings) -> None:
    rows = settings.rows or DEFAULT_ROWS
    print(f"DoGet: {rows:,} rows of {results.COLUMNS}")
    show("Client", "pyarrow.flight, which counts the rows; an untimed pass compares checksums")
    with settings.folder() as folder:
        with start(settings, folder) as server:
            server.create_catalog()
            results.load("Weir", server.address(), rows)
            with flight_peer.start(server.metadata_path()) as peer:
                print("From a table that Weir has published, which both read")
                compare(settings, server, peer, FROM_TABLE)
                print("From a generated series")
                compare(settings, server, peer, results.generate("Weir", 1, rows))
        print("Weir's peak resident memory, over one result from the table")
        compare_memory(settings, folder, rows)
