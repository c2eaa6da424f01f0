"""Drivers in other languages. Each program checks what it reads; what it wrote is checked here."""

import subprocess
from pathlib import Path

import pytest

from harness import ROOT
from targets import SELECT, rows

HERE = Path(__file__).parent

pytestmark = pytest.mark.timeout(600)  # the first run fetches and compiles pgx


@pytest.fixture(scope="session")
def pgx(tmp_path_factory):
    program = tmp_path_factory.mktemp("pgx") / "pgx"
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program], cwd=HERE / "pgx", check=True)
    return program


def test_pgjdbc_browses(events, java):
    events.run(*java, "Browsing", events.kind)


def test_pgjdbc_writes_and_reads(events, java):
    events.run(*java, "Rows")
    assert events.sql(SELECT) == rows(1, 220)


def test_pgx(events, pgx):
    events.run(pgx)
    assert events.sql(SELECT) == rows(1, 110)


def test_node_postgres(events):
    modules = ROOT / ".deps/node/node_modules"
    events.run("node", HERE / "node/main.js", env={"NODE_PATH": modules, "TZ": "America/Lima"})
    found = events.sql(SELECT)
    assert [r[:1] + r[2:] for r in found] == [r[:1] + r[2:] for r in rows(1, 30)]
    assert found[10][1] == rows(11, 11)[0][1].replace(microsecond=123000)  # all that a Date holds
