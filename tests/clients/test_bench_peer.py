"""The benchmarks against PostgreSQL run, and find that both servers give the same answers."""

import subprocess
import sys

from harness import BUILD_DIR, ROOT


def test_the_benchmarks_against_postgresql_run():
    names = ["round-trip", "inserts", "results"]
    sizes = ["--rows", "20000", "--runs", "1", "--statements", "128"]
    command = [sys.executable, "-m", "bench", *names, *sizes, "--build", BUILD_DIR]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(", target ") == 9, done.stdout
