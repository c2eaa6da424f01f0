"""Builds the clients that are written in Go and Java."""

import fcntl
import re
import subprocess

QUICK_JVM = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")


def go_builds(pins):
    """Whether this Go is new enough for a go.mod. Debian 12's is too old for the newest clients."""
    wanted = re.search(r"^go 1\.(\d+)", pins.read_text(), re.MULTILINE)
    found = re.search(r"go1\.(\d+)", subprocess.check_output(["go", "version"], text=True))
    return int(found[1]) >= int(wanted[1])


def build(product, sources, *command, folder=None):
    """Once for all of pytest's workers."""
    product.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{product}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not product.exists() or any(
            s.stat().st_mtime > product.stat().st_mtime for s in sources
        ):
            subprocess.run(command, cwd=folder, check=True)
            product.touch()
