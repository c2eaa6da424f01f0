"""The comparisons with PostgreSQL run, and check both sides' answers against each other."""

import subprocess
import sys

from harness import BUILD_DIR, ROOT


def test_the_comparisons_run_and_clean_up(tmp_path):
    names = ["round-trip", "inserts", "results"]
    sizes = ["--rows", "20000", "--runs", "1", "--statements", "128"]
    folders = ["--build", BUILD_DIR, "--scratch", tmp_path]
    command = [sys.executable, "-m", "bench", *names, *sizes, *folders]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(", target ") == 9, done.stdout
    assert not list(tmp_path.iterdir())
