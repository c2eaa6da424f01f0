"""Each program signs in, creates a stream, inserts, copies and selects, checking as it goes."""

import subprocess
from pathlib import Path

import pytest

from harness import ROOT

COMMANDS = {
    "pgjdbc": ["java", "--class-path", ROOT / ".deps/pgjdbc/postgresql.jar", "Smoke.java"],
    "pgx": ["go", "run", "."],
}


@pytest.mark.timeout(600)  # the first run fetches and compiles the driver
@pytest.mark.parametrize("driver", COMMANDS)
def test_driver_writes_and_reads(server, catalog, driver):
    done = subprocess.run(
        COMMANDS[driver],
        cwd=Path(__file__).parent / driver,
        env=server.pg_environment(catalog),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert server.sql("SELECT id FROM t ORDER BY id", catalog) == [(n,) for n in range(1, 104)]
