"""One small query at a time, against PostgreSQL."""

from statistics import median

import psycopg

from . import peer
from .common import Settings, require_equal, show, verdict
from .pgbench import Plan, take_turns
from .server import serve

TARGET = 2.0
MODES = ("simple", "extended", "prepared")
SMALL_TABLE = (
    "CREATE TABLE small (id BIGINT, name VARCHAR);"
    "INSERT INTO small SELECT i, 'row ' || i FROM generate_series(1, 1000) AS s(i)"
)
# Each with its answer, and how many times fewer of it are run. Only the first has a target.
QUERIES = (
    ("SELECT 1", 1, 4),
    ("SELECT 1 + 1", 2, 64),
    ("SELECT name FROM small WHERE id = 500", "row 500", 512),
)


def micros(statements: int, seconds: list[float]) -> str:
    least, middle, most = (pick(seconds) / statements * 1e6 for pick in (min, median, max))
    return f"{middle:,.0f} µs ({least:,.0f} to {most:,.0f})"


def compare(addresses: dict[str, str], plan: Plan, runs: int, has_target: bool) -> None:
    show(plan.script, f"  {plan.statements:,} in a run")
    for mode, seconds in take_turns(addresses, plan, MODES, runs).items():
        ratio = median(seconds["Weir"]) / median(seconds["PostgreSQL"])
        figures = ", ".join(f"{name} {micros(plan.statements, seconds[name])}" for name in seconds)
        outcome = verdict(f"at most {TARGET}x", ratio <= TARGET, has_target)
        show(f"  {mode}", f"{figures}  {ratio:.2f}x, {outcome}")


def run(settings: Settings) -> None:
    print("A small query's round trip: pgbench with one client, over TCP on loopback")
    with serve(settings) as server, peer.start(settings) as postgres:
        addresses = {"Weir": server.address(), "PostgreSQL": postgres}
        for name, address in addresses.items():
            with psycopg.connect(address, autocommit=True) as sql:
                sql.execute(SMALL_TABLE)
                sql.execute("FLUSH" if name == "Weir" else "VACUUM ANALYZE small")
                for query, answer, _ in QUERIES:
                    require_equal(query, sql.execute(query.encode()).fetchall(), [(answer,)])
        for query, _, fewer in QUERIES:
            plan = Plan(query, clients=1, each=-(-settings.statements // fewer))
            compare(addresses, plan, settings.runs, has_target=query == QUERIES[0][0])
