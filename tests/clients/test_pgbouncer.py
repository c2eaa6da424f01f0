"""PgBouncer in front, with SCRAM on both of its sides."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from harness import wait_until
from targets import INSERT, SELECT, row, rows


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def pgbouncer(target, mode):
    """Yields a function that connects through a pool of one connection."""
    keywords = target.keywords()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = f"""
[databases]
* = host={keywords["host"]} port={keywords["port"]}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users
pool_mode = {mode}
default_pool_size = 1
server_check_delay = 0
"""
    program = shutil.which("pgbouncer") or "/usr/sbin/pgbouncer"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "settings.ini").write_text(settings)
        Path(folder, "users").write_text(f'"{keywords["user"]}" "{keywords["password"]}"\n')
        user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
        if user:
            shutil.chown(folder, user)
        with subprocess.Popen([program, "settings.ini"], cwd=folder, user=user) as process:
            try:
                wait_until(lambda: accepts(port) or process.poll() is not None, "PgBouncer")
                yield lambda **options: psycopg.connect(**(keywords | {"port": port} | options))
            finally:
                process.kill()


def value(db, query):
    return db.execute(query).fetchone()[0]


def test_session_pooling_hands_on_a_clean_session(events):
    with pgbouncer(events, "session") as connect:
        with connect() as first:
            process = value(first, "SELECT pg_backend_pid()")
            first.execute("SET statement_timeout = '1min'")
            first.execute("CREATE TEMP TABLE events (hidden INT)")
            first.execute("SELECT 1", prepare=True)
        with connect() as second:
            assert value(second, "SELECT pg_backend_pid()") == process
            assert value(second, "SHOW statement_timeout") == "0"
            second.execute(INSERT, row(11), prepare=True)  # under the same name
            assert second.execute(SELECT).fetchall() == rows(1, 11)


def test_transaction_pooling_carries_each_clients_settings(events):
    def zoned(zone):
        db = connect(application_name=zone, prepare_threshold=None)
        db.execute(f"SET TIME ZONE '{zone}'")
        db.commit()
        return db

    with pgbouncer(events, "transaction") as connect:
        clients = {"Asia/Tokyo": "09", "America/Lima": "19"}
        sessions = [(zoned(zone), zone, hour) for zone, hour in clients.items()]
        processes = set()
        for n in range(11, 17):
            db, zone, hour = sessions[n % 2]
            db.execute(INSERT, row(n))
            assert value(db, "SHOW application_name") == zone
            assert value(db, "SELECT '2026-01-02 00:00Z'::timestamptz::text")[11:13] == hour
            processes.add(value(db, "SELECT pg_backend_pid()"))
            db.commit()
        for db, *_ in sessions:
            db.close()
    assert len(processes) == 1
    assert events.sql(SELECT) == rows(1, 16)
