"""The pyarrow Flight server that Weir is measured against, in a process of its own."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pyarrow import flight

from .common import ROOT, BenchmarkError, open_duckdb, open_lake


class Service(flight.FlightServerBase):  # type: ignore[misc]
    def __init__(self, metadata_path: str) -> None:
        super().__init__("grpc://127.0.0.1:0")
        self.db = open_lake(metadata_path, "READ_ONLY") if metadata_path else open_duckdb()

    def do_put(
        self,
        context: flight.ServerCallContext,
        descriptor: flight.FlightDescriptor,
        reader: flight.MetadataRecordBatchReader,
        writer: flight.FlightMetadataWriter,
    ) -> None:
        """Discards the rows, and says at the end how many there were."""
        writer.write(json.dumps({"rows": sum(chunk.data.num_rows for chunk in reader)}).encode())

    def do_get(
        self, context: flight.ServerCallContext, ticket: flight.Ticket
    ) -> flight.RecordBatchStream:
        """No Python runs for a batch: gRPC's thread pulls each straight from DuckDB."""
        batch_rows, query = json.loads(ticket.ticket)
        return flight.RecordBatchStream(self.db.execute(query).to_arrow_reader(batch_rows))


@dataclass(frozen=True)
class Peer:
    pid: int
    port: int


def ticket_for(query: str, batch_rows: int) -> flight.Ticket:
    return flight.Ticket(json.dumps([batch_rows, query]))


@contextmanager
def start(metadata_path: str = "") -> Iterator[Peer]:
    """Its queries run in that DuckLake, one at a time."""
    command = [sys.executable, "-m", "bench.flight_peer", metadata_path]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe) as process:
        assert process.stdout
        if not (port := process.stdout.readline()):
            raise BenchmarkError("the pyarrow Flight server did not start")
        yield Peer(process.pid, int(port))


if __name__ == "__main__":
    with Service(sys.argv[1]) as service:
        print(service.port, flush=True)
        sys.stdin.read()  # which ends when the benchmark does, however that ends
