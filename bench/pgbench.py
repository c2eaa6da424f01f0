"""PostgreSQL's own load generator, run against Weir and PostgreSQL in turns."""

import os
import re
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from .common import BenchmarkError, require_equal
from .postgres import find_binaries

WARM_UP_SHARE = 10


@dataclass(frozen=True)
class Plan:
    script: str
    clients: int
    each: int  # statements from each client in a run

    @property
    def statements(self) -> int:
        return self.clients * self.each


def run_once(address: str, plan: Plan, mode: str, seed: int) -> float:
    """The seconds that the statements took, without those of connecting."""
    threads = min(plan.clients, len(os.sched_getaffinity(0)))
    options = f"-n -f - -M {mode} -c {plan.clients} -j {threads} -t {plan.each}".split()
    done = subprocess.run(
        [str(find_binaries() / "pgbench"), *options, f"--random-seed={seed}", address],
        input=plan.script,
        capture_output=True,
        text=True,
    )
    processed = re.search(r"actually processed: (\d+)", done.stdout)
    speed = re.search(r"tps = ([\d.]+) \(without", done.stdout)
    if done.returncode != 0 or not processed or not speed:
        raise BenchmarkError(f"pgbench failed:\n{done.stderr}")
    require_equal("statements answered", int(processed[1]), plan.statements)
    return plan.statements / float(speed[1])


def take_turns(
    addresses: dict[str, str], plan: Plan, modes: Iterable[str], runs: int
) -> dict[str, dict[str, list[float]]]:
    """The seconds of each run, by mode and server, after a short one for warming up."""
    seconds: dict[str, dict[str, list[float]]] = {m: {n: [] for n in addresses} for m in modes}
    warm_up = Plan(plan.script, plan.clients, -(-plan.each // WARM_UP_SHARE))
    for address in addresses.values():
        run_once(address, warm_up, "simple", seed=0)
    for turn in range(runs):
        for mode, by_server in seconds.items():
            for name, address in addresses.items():
                by_server[name].append(run_once(address, plan, mode, seed=turn + 1))
    return seconds
