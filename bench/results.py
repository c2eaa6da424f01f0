"""One large result, against PostgreSQL, and the memory that sending it takes."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import psycopg

from . import peer
from .common import MIB, Settings, rate, require_equal, show, verdict
from .server import start

TARGET = 1.0
MEMORY_TARGET = 100 * MIB
DEFAULT_ROWS = 50_000_000
LOAD_ROWS = 5_000_000  # in one INSERT
# How many runs each format gets at most, since each takes PostgreSQL about half a minute.
TABLE_RUNS = {"text": 3, "binary": 1}
SERIES_RUNS = {"text": 1}

COLUMNS = "id BIGINT, ts TIMESTAMP, user_id INTEGER, url VARCHAR, amount DOUBLE PRECISION"
# Squares, since a linear series would compress to almost nothing in Parquet.
VALUES = (
    "i, TIMESTAMP '2025-10-09' + i * INTERVAL '1234 microseconds', "
    "CAST(i * i % 1000003 AS INTEGER), '/products/item-' || i * i % 99999989 % 10007, "
    "CAST(i * i % 99999971 % 100003 AS DOUBLE PRECISION) / 100"
)
# In FROM, PostgreSQL would store the whole series before it sent a row.
SERIES = {
    "Weir": "generate_series({}, {}) AS s(i)",
    "PostgreSQL": "(SELECT generate_series({}::BIGINT, {}) AS i) AS s",
}


@dataclass(frozen=True)
class Answer:
    rows: int
    size: int
    checksum: int
    seconds: float


def generate(name: str, first: int, last: int) -> str:
    return f"SELECT {VALUES} FROM {SERIES[name].format(first, last)}"


def load(name: str, address: str, rows: int) -> None:
    with psycopg.connect(address, autocommit=True) as sql:
        sql.execute(f"CREATE TABLE big ({COLUMNS})")
        for first in range(1, rows + 1, LOAD_ROWS):
            source = generate(name, first, min(first + LOAD_ROWS - 1, rows))
            sql.execute(f"INSERT INTO big {source}".encode())
        # So that no scan has to set hint bits or share the disk with a checkpoint.
        for last in ["FLUSH"] if name == "Weir" else ["VACUUM FREEZE big", "CHECKPOINT"]:
            sql.execute(last.encode())


def fetch(settings: Settings, address: str, query: str, form: str) -> Answer:
    with psycopg.connect(address, sslmode="disable") as connection:
        socket = connection.fileno()
        command = [str(settings.build / "bench_rows"), str(socket), form, query]
        output = subprocess.check_output(command, pass_fds=[socket], text=True)
    rows, size, checksum, seconds = output.split()
    return Answer(int(rows), int(size), int(checksum), float(seconds))


def compare(
    settings: Settings, addresses: dict[str, str], queries: dict[str, str], form: str, runs: int
) -> None:
    rows = settings.rows or DEFAULT_ROWS
    answers: dict[str, list[Answer]] = {name: [] for name in addresses}
    for _ in range(runs):
        for name, address in addresses.items():
            answers[name].append(fetch(settings, address, queries[name], form))
    expected = answers["PostgreSQL"][0]
    for answer in (each for some in answers.values() for each in some):
        found = (answer.rows, answer.size, answer.checksum)
        require_equal("rows, bytes and checksum", found, (rows, expected.size, expected.checksum))
    ours, theirs = ([answer.seconds for answer in answers[name]] for name in addresses)
    ratio = median(theirs) / median(ours)
    outcome = verdict(f"at least {TARGET}x", ratio >= TARGET, form == "text")
    show(f"  {form}, PostgreSQL", f"{rate(rows, theirs)}  over {runs} run{'s' * (runs > 1)}")
    show(f"  {form}, Weir", f"{rate(rows, ours)}  {ratio:.2f}x, {outcome}")


def measure(
    settings: Settings, folder: Path, postgres: str, queries: dict[str, str], runs: dict[str, int]
) -> None:
    """On a new server, which has no memory left over from earlier work to reuse."""
    with start(settings, folder) as server:
        with server.connect() as sql:
            sql.execute("SELECT * FROM big LIMIT 0")  # the user's engine counts as idle memory
        idle = server.memory()
        addresses = {"Weir": server.address(), "PostgreSQL": postgres}
        for form, most in runs.items():
            compare(settings, addresses, queries, form, min(most, settings.runs))
        extra = server.peak_memory() - idle
    outcome = verdict(f"under {MEMORY_TARGET // MIB} MiB", extra < MEMORY_TARGET)
    show("  Weir's peak memory", f"{extra / MIB:6.0f} MiB above {idle / MIB:.0f} idle, {outcome}")


def run(settings: Settings) -> None:
    rows = settings.rows or DEFAULT_ROWS
    print(f"A large result: {rows:,} rows of {COLUMNS}")
    show("Client", "reads from the socket and checksums each row; both must send the same bytes")
    with settings.folder() as folder, peer.start(settings) as postgres:
        load("PostgreSQL", postgres, rows)
        with start(settings, folder) as server:
            server.create_catalog()
            load("Weir", server.address(), rows)
        show("From a table", "which Weir has published")
        measure(settings, folder, postgres, dict.fromkeys(SERIES, "SELECT * FROM big"), TABLE_RUNS)
        show("From a generated series", "")
        measure(settings, folder, postgres, {n: generate(n, 1, rows) for n in SERIES}, SERIES_RUNS)
