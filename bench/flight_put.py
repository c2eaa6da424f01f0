"""Flight's DoPut: against our own HTTP ingest, and against the disk and a server that discards."""

import errno
import mmap
import os
import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow as pa
from pyarrow import flight

from . import flight_peer, ingest
from .common import Settings, fingerprint, open_duckdb, rate, require_equal, show, verdict
from .server import CATALOG, Load, Server, describe_load, serve, time_and_flush, write_requests
from .workloads import BLOBS

HTTP_TARGET = 0.9
BLOBS_TARGET = 0.8
DESCRIPTOR, HEADER, BODY = 1, 2, 1000  # FlightData's fields


@dataclass(frozen=True)
class Messages:
    """A table as the files that bench_load sends, and the count and checksum of its rows."""

    opening: Path
    batches: list[Path]
    columns: list[str]
    expected: tuple[int, int]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: bytes | pa.Buffer) -> bytes:
    return b"".join([_varint(number << 3 | 2), _varint(len(value)), value])


def _write_message(path: Path, *fields: bytes) -> Path:
    path.write_bytes(b"".join([struct.pack(">BI", 0, sum(map(len, fields))), *fields]))
    return path


def write_messages(settings: Settings, table: pa.Table, folder: Path) -> Messages:
    """Laid out as pyarrow sends them, so with each body wherever it happens to fall."""
    descriptor = flight.FlightDescriptor.for_path(CATALOG, settings.workload.name).serialize()
    schema = pa.ipc.read_message(table.schema.serialize()).metadata
    opening = _write_message(
        folder / "opening.grpc", _field(DESCRIPTOR, descriptor), _field(HEADER, schema)
    )
    batches = []
    for number, batch in enumerate(table.to_batches()):
        message = pa.ipc.read_message(batch.serialize())
        fields = _field(HEADER, message.metadata), _field(BODY, message.body)
        batches.append(_write_message(folder / f"{number}.grpc", *fields))
    with open_duckdb() as db:
        db.register("source", table)
        expected = fingerprint(db, "source", table.column_names)
    os.sync()
    return Messages(opening, batches, table.column_names, expected)


def put(settings: Settings, port: int, authorization: str, messages: Messages) -> float:
    """Until the last acknowledgement."""
    plan = [port, "flight", settings.connections, 1, messages.opening, *messages.batches]
    start = time.perf_counter()
    acknowledged = subprocess.check_output(
        [str(word) for word in (settings.build / "bench_load", *plan)],
        env=os.environ | {"BENCH_AUTHORIZATION": authorization},
    )
    seconds = time.perf_counter() - start
    require_equal("rows acknowledged", int(acknowledged), messages.expected[0])
    return seconds


def time_weir(settings: Settings, messages: Messages) -> tuple[float, Load]:
    """Until the last acknowledgement, and until FLUSH returns."""
    acknowledged = []

    def send(server: Server) -> None:
        acknowledged.append(put(settings, server.flight_port, server.authorization, messages))

    with serve(settings) as server:
        load = time_and_flush(server, partial(send, server))
        with server.lake() as lake:
            found = fingerprint(lake, settings.workload.name, messages.columns)
    require_equal("count and checksum of the lake's rows", found, messages.expected)
    return acknowledged[0], load


def describe_cpu(loads: list[Load]) -> str:
    return (
        f"{median(load.seconds for load in loads):.2f} s; CPU: "
        f"server {median(load.server_cpu for load in loads):.2f} s, "
        f"load generator {median(load.generator_cpu for load in loads):.2f} s"
    )


def run_events(settings: Settings) -> None:
    settings = replace(settings.on_events(), batches_per_request=1)
    rows = settings.rows or settings.workload.default_rows
    table = settings.workload.table(rows)
    print(f"DoPut through to publication: {rows:,} rows, {table.nbytes / 1e6:,.0f} MB of Arrow")
    show("Weir", describe_load(settings))
    show("", "or one DoPut on each connection, of the same batches; timed until FLUSH returns")

    loads: dict[str, list[Load]] = {name: [] for name in (*ingest.PROTOCOLS, "DoPut")}
    with settings.folder() as folder:
        bodies = write_requests(settings, table, folder)
        messages = write_messages(settings, table, folder)
        for _ in range(settings.runs):
            for name, http in ingest.PROTOCOLS.items():
                load = ingest.time_weir(settings, bodies, http, messages.columns, messages.expected)
                loads[name].append(load)
            loads["DoPut"].append(time_weir(settings, messages)[1])

    seconds = {name: [load.seconds for load in some] for name, some in loads.items()}
    faster = min(ingest.PROTOCOLS, key=lambda name: median(seconds[name]))
    ratio = median(seconds[faster]) / median(seconds["DoPut"])
    outcome = f"  {ratio:.2f}x, {verdict(f'at least {HTTP_TARGET}x', ratio >= HTTP_TARGET)}"
    notes = {faster: "  the baseline", "DoPut": outcome}
    for name in loads:
        show(name, rate(rows, seconds[name]) + notes.get(name, ""))
        show("", describe_cpu(loads[name]))


def time_disk(settings: Settings, batch: bytes, count: int, flags: int, writers: int) -> float:
    """Each writer appends its share of the batches to a new file, and syncs after each."""

    def append(path: Path, times: int) -> None:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | flags), "wb", buffering=0) as file:
            for _ in range(times):
                require_equal("bytes written", file.write(aligned), len(batch))
                os.fdatasync(file.fileno())

    with (
        settings.folder() as folder,
        mmap.mmap(-1, len(batch)) as aligned,
        ThreadPoolExecutor(writers) as pool,
    ):
        aligned.write(batch)
        paths = [folder / str(writer) for writer in range(writers)]
        shares = [len(range(writer, count, writers)) for writer in range(writers)]
        start = time.perf_counter()
        list(pool.map(append, paths, shares))
        return time.perf_counter() - start


def ways_to_write(settings: Settings) -> dict[str, tuple[int, int]]:
    """Flags, and the number of writers."""
    kinds = {"buffered": 0}
    with settings.folder() as folder:
        try:
            os.close(os.open(folder / "direct", os.O_WRONLY | os.O_CREAT | os.O_DIRECT))
            kinds["direct"] = os.O_DIRECT
        except OSError as error:
            if error.errno != errno.EINVAL:  # a file system without direct I/O
                raise
    return {
        f"Disk, {kind}, {writers} file{'s' * (writers > 1)}": (flags, writers)
        for kind, flags in kinds.items()
        for writers in (1, settings.connections)
    }


def byte_rate(size: int, seconds: list[float]) -> str:
    slowest, middle, fastest = (size / 1e6 / pick(seconds) for pick in (max, median, min))
    return f"{middle:6,.0f} MB/s ({slowest:,.0f} to {fastest:,.0f})"


def run_blobs(settings: Settings) -> None:
    settings = replace(settings, workload=BLOBS, batches_per_request=1)
    table = BLOBS.table(settings.rows or BLOBS.default_rows)
    size, count = table.nbytes, len(table.to_batches())
    print(f"DoPut until acknowledged: {table.num_rows:,} blobs, {size / 1e6:,.0f} MB of Arrow")
    show("Client", f"{settings.connections} calls at once, batches of {BLOBS.batch_rows:,} rows")

    batch = os.urandom(-(-size // count // mmap.PAGESIZE) * mmap.PAGESIZE)
    ways, discarding = ways_to_write(settings), "pyarrow, discarding"
    seconds: dict[str, list[float]] = {name: [] for name in (*ways, discarding, "Weir")}
    loads = []
    with settings.folder() as folder, flight_peer.start() as peer:
        messages = write_messages(settings, table, folder)
        put(settings, peer.port, "none", messages)  # to warm it up
        for _ in range(settings.runs):
            for name, way in ways.items():
                seconds[name].append(time_disk(settings, batch, count, *way))
            seconds[discarding].append(put(settings, peer.port, "none", messages))
            acknowledged, load = time_weir(settings, messages)
            seconds["Weir"].append(acknowledged)
            loads.append(load)

    medians = {name: median(some) for name, some in seconds.items()}
    disk = min(ways, key=medians.__getitem__)
    baseline = max(disk, discarding, key=medians.__getitem__)
    ratio = medians[baseline] / medians["Weir"]
    outcome = f"  {ratio:.2f}x, {verdict(f'at least {BLOBS_TARGET}x', ratio >= BLOBS_TARGET)}"
    notes = {disk: "  the disk's best", baseline: "  the baseline", "Weir": outcome}
    for name, some in seconds.items():
        show(name, byte_rate(size, some) + notes.get(name, ""))
    show("Weir, until FLUSH returns", byte_rate(size, [load.seconds for load in loads]))
    show("", describe_cpu(loads))
