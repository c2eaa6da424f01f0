"""The types that Weir and PostgreSQL share, with awkward values and random ones, as text."""

import datetime as dt
import json
import struct
import uuid
from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass
class Shared:
    sql: str
    oid: int
    array_oid: int
    edges: list[str]
    draw: Callable
    in_postgres: str = ""  # if it is spelled differently there
    unstorable: list[str] = field(default_factory=list)  # by DuckLake: see docs/types.md
    storable: bool = True


def integer(sql, oid, array_oid, bits):
    most = 2 ** (bits - 1)
    edges = ["0", "-0", "+7", " 42 ", "007", "-1", str(-most), str(most - 1)]
    return Shared(
        sql, oid, array_oid, edges, lambda r: str(r.randrange(-most, most) >> r.randrange(bits))
    )


def real(code, digits):
    def draw(r):
        if r.random() < 0.3:
            return f"{r.randrange(10**6)}e{r.randrange(-12, 18)}"
        (value,) = struct.unpack(code, r.randbytes(struct.calcsize(code)))
        return f"{value:.{digits}g}"

    return draw


def decimal(precision, scale):
    def draw(r):
        digits = r.randrange(10 ** r.randint(1, precision))
        zeros = 10 ** r.randrange(precision)
        return f"{r.choice('+-')}{digits // zeros * zeros}e-{scale}"

    most = f"{'9' * precision}e-{scale}"
    edges = ["0", "-0", "0.000", most, f"-{most}", f"1e-{scale}", f"-1e-{scale}"]
    return Shared(f"NUMERIC({precision},{scale})", 1700, 1231, edges, draw)


def clock(r):
    micros = r.randrange(10**6) // (unit := 10 ** r.randrange(7)) * unit
    return f"{r.randrange(24):02}:{r.randrange(60):02}:{r.randrange(60):02}.{micros:06}"


def offset(r):
    parts = [f"{r.randrange(16):02}", f":{r.randrange(60):02}", f":{r.randrange(60):02}"]
    return r.choice("+-") + "".join(parts[: r.randint(1, 3)])


def on_calendar(last_year, *extras):
    def draw(r):
        first, last, era = r.choice([(1850, 2100, ""), (1, last_year, ""), (1, 4712, " BC")])
        day = f"{r.randint(first, last):04}-{r.randint(1, 12):02}-{r.randint(1, 28):02}"
        return f"{day} {''.join(extra(r) for extra in extras)}{era}"

    return draw


def interval(r, signs="+", hours=1193, fraction=3):
    parts = [f"{r.randrange(3000)} mons", f"{r.randrange(100000)} days"]
    parts += [f"{r.randrange(hours)}{clock(r)[2 : 9 + fraction]}"]
    return " ".join(r.choice(signs) + part for part in parts if r.random() < 0.7) or "0 days"


def text(r):
    return "".join(r.choices("aZ0 ,{}\"'\\\t\n\r\x01\x7fé漢😀", k=r.randrange(20)))


def document(r, depth=0):
    if depth < 3 and r.random() < 0.6:
        members = {text(r): document(r, depth + 1) for _ in range(r.randrange(4))}
        return r.choice([members, list(members.values())])
    return r.choice([None, True, r.random(), r.randrange(10**30), text(r)])


SPECIAL_REALS = ["0", "-0", "NaN", "Infinity", "-Infinity", "inf", "0.1", "1e-4", "1e-5", "100000"]
SPECIAL_REALS += ["1e6", "1234567", "1e14", "1e15", "1e16", "1e22", "1e23", ".5", "5.", " 1E+3 "]
ENDS = ["infinity", "-infinity", "epoch"]
DAYS = ["1970-01-01", "1999-12-31", "2000-01-01", "2024-02-29", "0001-01-01", "9999-12-31"]
DAYS += ["10000-01-01", "0001-12-31 BC", "0001-02-29 BC", "4713-01-01 BC", "1582-10-10", "2026/1/2"]
MOMENTS = ["1969-12-31 23:59:59.999999", "2026-03-01T12:30:45.120", "2026-03-01 24:00:00"]
MOMENTS += ["0044-03-15 12:00:00.5 BC", "294246-12-31 23:59:59.999999", "2026-03-01 1:02"]
CLOCKS = ["00:00", "24:00:00", "23:59:59.999999", "1:02:03.4", "12:00:00.000001"]
STRINGS = ["", " ", "NULL", "null", "\\N", "\\.", "a,b", "{}", '"', "'", "\\", "\v\f\b", "x" * 5000]
MONTH_ENDS = ["1 mon", "1 year", "13 mons", "178956970 years 7 mons", "2147483647 days"]

TYPES = [
    Shared(
        "BOOLEAN",
        16,
        1000,
        ["t", "FALSE", "yes", "n", "on", "off", "1", " 0 "],
        lambda r: r.choice("tf"),
    ),
    integer("SMALLINT", 21, 1005, 16),
    integer("INTEGER", 23, 1007, 32),
    integer("BIGINT", 20, 1016, 64),
    Shared(
        "REAL",
        700,
        1021,
        [*SPECIAL_REALS, "3.4028235e38", "1e-45", "1.1754944e-38", "16777216"],
        real("f", 9),
    ),
    Shared(
        "FLOAT8",
        701,
        1022,
        [
            *SPECIAL_REALS,
            "1.7976931348623157e308",
            "5e-324",
            "0.30000000000000004",
            "9007199254740992",
            "2.2250738585072014e-308",
        ],
        real("d", 17),
    ),
    *(decimal(*size) for size in [(4, 4), (9, 2), (18, 7), (19, 0), (38, 0), (38, 13), (38, 37)]),
    Shared("DATE", 1082, 1182, [*ENDS, *DAYS, "5874897-12-31"], on_calendar(5874897)),
    Shared("TIME", 1083, 1183, CLOCKS, clock),
    Shared(
        "TIMETZ",
        1266,
        1270,
        [*CLOCKS, "12:00+15:59:59", "12:00-15:59:59", "00:00+05:30", "24:00-00:00:01", "01:02Z"],
        lambda r: clock(r) + offset(r),
        storable=False,
    ),
    Shared("TIMESTAMP", 1114, 1115, [*ENDS, *DAYS, *MOMENTS], on_calendar(294246, clock)),
    Shared(
        "TIMESTAMP_S",
        1114,
        1115,
        [*ENDS, *DAYS],
        on_calendar(294246, lambda r: clock(r)[:8]),
        "TIMESTAMP(0)",
    ),
    Shared(
        "TIMESTAMP_MS",
        1114,
        1115,
        [*ENDS, *DAYS],
        on_calendar(294246, lambda r: clock(r)[:12]),
        "TIMESTAMP(3)",
    ),
    Shared(
        "TIMESTAMPTZ",
        1184,
        1185,
        [
            *ENDS,
            *DAYS,
            *MOMENTS,
            "2026-01-01T09:00:00+0900",
            "2026-01-01 00:00Z",
            "2026-01-01 00:00 UTC",
        ],
        on_calendar(294246, clock, offset),
    ),
    Shared(
        "INTERVAL",
        1186,
        1187,
        [
            *MONTH_ENDS,
            "0 seconds",
            "1 day",
            "2 weeks",
            "1.5 hours",
            "25:00",
            "1193:02:47.295",
            "P1Y2M3DT4H5M6.5S",
        ],
        interval,
        unstorable=[
            "-1 mon",
            "-1 year +1 day",
            "1 day -00:00:01",
            "-1 days +02:00",
            "@ 1 day ago",
            "00:00:00.000001",
            "2562047788:00:54.775807",
            "-2147483648 days",
            "-178956970 years -8 mons",
        ],
    ),
    Shared("INTERVAL", 1186, 1187, [], lambda r: interval(r, "+-", 10**9, 6), storable=False),
    Shared(
        "UUID",
        2950,
        2951,
        [
            "0" * 32,
            "f" * 32,
            "{A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11}",
            "8000-0000-0000-0000-0000-0000-0000-0001",
        ],
        lambda r: str(uuid.UUID(bytes=r.randbytes(16))),
    ),
    Shared("TEXT", 25, 1009, STRINGS, text),
    Shared(
        "BYTEA",
        17,
        1001,
        [
            "",
            "\\x",
            "\\x00",
            "\\xDEADbeef",
            "\\x00 ff",
            "abc",
            "a\\000\\\\\\377",
            "\\x" + bytes(range(256)).hex(),
        ],
        lambda r: "\\x" + r.randbytes(r.randrange(40)).hex(),
    ),
    Shared(
        "JSON",
        114,
        199,
        ["null", '""', "1.0e+400", ' { "a" :\n1, "a": 2 } ', '"\\u00e9\\ud83d\\ude00"', "[[],{}]"],
        lambda r: json.dumps(document(r), ensure_ascii=r.random() < 0.5),
    ),
]

ZONES = ["America/New_York", "Europe/Dublin", "Asia/Kathmandu", "Australia/Lord_Howe"]
ZONES += [
    "Pacific/Apia",
    "Africa/Casablanca",
    "America/Nuuk",
    "europe/amsterdam",
    "UTC+3",
    "Etc/GMT-14",
]


def readings_around_changes(zone):
    """What a clock shows, each half hour, on the days when the zone's offset changed or will."""
    for year in (1916, 2011, 2026, 2040):
        days = [dt.datetime(year, 1, 1) + dt.timedelta(n) for n in range(366)]
        for day in days:
            if zone.utcoffset(day) != zone.utcoffset(day + dt.timedelta(1)):
                yield from (str(day + dt.timedelta(minutes=30 * n)) for n in range(-2, 51))
