"""One-row INSERTs from many clients, each synced before it is answered, against PostgreSQL."""

from statistics import median

import psycopg

from . import peer
from .common import Settings, require_equal, show, verdict
from .pgbench import WARM_UP_SHARE, Plan, take_turns
from .server import serve

TARGET = 1.0
CLIENTS = 64
MODES = {"prepared": "Prepared", "simple": "Plain text"}
TABLE = (
    "CREATE TABLE clicks (event_id BIGINT, ts TIMESTAMP, user_id BIGINT, event_type VARCHAR, "
    "country VARCHAR, url VARCHAR, amount DOUBLE PRECISION, qty INTEGER)"
)
SCRIPT = r"""
\set event random(1, 1000000000000)
\set user random(1, 1000000)
\set amount random(1, 100000) / 4.0
\set qty random(1, 9)
INSERT INTO clicks VALUES (:event, '2025-10-09', :user, 'click', 'DE',
    '/products/category-12/item-3456', :amount, :qty);
"""
# The amounts are quarters, so their sum is exact in any order.
SUMMARY = (
    "SELECT count(*), sum(event_id), max(ts), sum(user_id), min(url), sum(amount), sum(qty) "
    "FROM clicks"
)


def per_second(statements: int, seconds: list[float]) -> str:
    slowest, middle, fastest = (statements / pick(seconds) for pick in (max, median, min))
    return f"{middle:7,.0f} rows/s ({slowest:,.0f} to {fastest:,.0f})"


def summarize(address: str) -> tuple[object, ...]:
    with psycopg.connect(address, autocommit=True) as sql:
        [summary] = sql.execute(SUMMARY).fetchall()
    return summary


def run(settings: Settings) -> None:
    plan = Plan(SCRIPT, CLIENTS, each=-(-settings.statements // CLIENTS))
    print(f"One-row INSERTs: pgbench with {CLIENTS} clients, {plan.statements:,} rows in a run")
    show("Weir", "default settings, syncs on")
    with serve(settings) as server, peer.start(settings) as postgres:
        addresses = {"Weir": server.address(), "PostgreSQL": postgres}
        for address in addresses.values():
            with psycopg.connect(address, autocommit=True) as sql:
                sql.execute(TABLE)
        results = take_turns(addresses, plan, MODES, settings.runs)
        ours, theirs = map(summarize, addresses.values())
    warm_up = CLIENTS * -(-plan.each // WARM_UP_SHARE)
    require_equal("rows", ours[0], warm_up + len(MODES) * settings.runs * plan.statements)
    require_equal("Weir's sums against PostgreSQL's", ours, theirs)

    for mode, seconds in results.items():
        ratio = median(seconds["PostgreSQL"]) / median(seconds["Weir"])
        outcome = verdict(f"at least {TARGET}x", ratio >= TARGET)
        show(f"{MODES[mode]}, PostgreSQL", per_second(plan.statements, seconds["PostgreSQL"]))
        show(
            f"{MODES[mode]}, Weir",
            f"{per_second(plan.statements, seconds['Weir'])}  {ratio:.2f}x, {outcome}",
        )
