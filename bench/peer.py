"""The PostgreSQL that Weir is measured against."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from psycopg.conninfo import make_conninfo

from .common import MIB, BenchmarkError, Settings, show
from .postgres import serve_postgres

MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
# As durable as Weir, and otherwise in PostgreSQL's favour: no checkpoint or vacuum falls into a
# run, and its log holds only what recovery needs.
SETTINGS = {
    "fsync": "on",
    "synchronous_commit": "on",
    "shared_buffers": f"{MEMORY // 4 // MIB}MB",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "autovacuum": "off",
    "wal_level": "minimal",
    "max_wal_senders": 0,
}


def choose_parent(scratch: Path) -> Path:
    """On Weir's disk. PostgreSQL will not run as root, whose folders may be closed to others."""
    is_open = all(path.stat().st_mode & stat.S_IXOTH for path in (scratch, *scratch.parents))
    if os.geteuid() != 0 or is_open:
        return scratch
    public = Path(tempfile.gettempdir())
    if public.stat().st_dev != scratch.stat().st_dev:
        raise BenchmarkError(f"PostgreSQL cannot reach {scratch}: name another with --scratch")
    return public


@contextmanager
def start(settings: Settings) -> Iterator[str]:
    """Yields its connection string."""
    with serve_postgres(SETTINGS, choose_parent(settings.scratch)) as server:
        with server.connect() as sql:
            version = sql.info.parameter_status("server_version")
        stated = ", ".join(f"{name}={value}" for name, value in SETTINGS.items())
        show("PostgreSQL", f"{version}; {stated}")
        os.sync()
        yield make_conninfo(
            host=server.host,
            port=server.pg_port,
            user=server.user,
            password=server.password,
            dbname=server.database,
        )
