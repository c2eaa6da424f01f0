"""The benchmarks run, and check their own results. Their figures mean nothing at this size."""

import subprocess
import sys

import pytest

from harness import BUILD_DIR, ROOT


@pytest.mark.slow
def test_every_benchmark_runs_and_cleans_up(tmp_path):
    sizes = ["--rows", "70000", "--runs", "1", "--writes", "50"]
    command = [sys.executable, "-m", "bench", *sizes, "--build", BUILD_DIR, "--scratch", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(", target ") == 7, done.stdout
    assert not list(tmp_path.iterdir())
