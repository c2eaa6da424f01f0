"""The databases that Flight's clients are pointed at, with TLS and without."""

import time
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pytest

from bench.server import cpu_seconds
from certificates import Authority
from harness import Server, wait_until
from random_tables import columns_sql, every_type, random_table
from targets import Target

EVERY = random_table(every_type(), 40, seed=1)
EVERY_COLUMNS = columns_sql(every_type())
ENDLESS = "SELECT sum(hash(i)) FROM range(1000000000000000) t(i)"
PAIRS = pa.schema({"id": pa.int64(), "s": pa.string()})


def pairs(*ids):
    return pa.table([ids, [f"é{n}" for n in ids]], schema=PAIRS)


@dataclass
class Site(Target):
    """Has `events` and `recent` of targets.py."""

    ca: Path | None = None  # what the client trusts; None for plaintext

    @property
    def address(self):
        return f"127.0.0.1:{self.server.flight_port}"

    @property
    def uri(self):
        return f"grpc+{'tls' if self.ca else 'tcp'}://{self.address}"

    def provide_every(self):
        """Has `every` hold EVERY, half of it unpublished. An UPDATE of any table publishes all."""
        counts = "SELECT acked_rows, published_rows FROM weir_streams() WHERE table_name = 'every'"
        if self.sql(counts) != [(40, 20)]:
            self.renew("every", EVERY_COLUMNS)
            self.server.ingest(self.database, "every", EVERY[:20])
            self.publish()
            self.server.ingest(self.database, "every", EVERY[20:])
        assert self.sql(counts) == [(40, 20)]

    def renew(self, table, columns="id BIGINT, s VARCHAR"):
        self.sql(f"CREATE OR REPLACE TABLE {table} ({columns})")

    def expect_pairs(self, *ids):
        """As another client, on another protocol, finds them."""
        assert self.sql("FROM pairs ORDER BY id") == [(n, f"é{n}") for n in ids]

    def expect_no_query_running(self):
        def is_idle():
            before = cpu_seconds(self.server.pid)
            time.sleep(0.1)
            return cpu_seconds(self.server.pid) - before < 0.002

        wait_until(is_idle, "the server to give up the query")

    def variables(self):
        """For the programs in flight_programs/."""
        return {
            "FLIGHT_ADDRESS": self.address,
            "FLIGHT_USER": self.server.user,
            "FLIGHT_PASSWORD": self.server.password,
            "FLIGHT_DATABASE": self.database,
            "FLIGHT_CA": str(self.ca or ""),
        }


@pytest.fixture(scope="session")
def _flight_site(tmp_path_factory):
    """Its server takes plaintext too, and publishes only when told."""
    folder = tmp_path_factory.mktemp("flight")
    authority = Authority(folder)
    chain, key = authority.issue("flight")
    with Server(
        folder, "--tls-cert", chain, "--tls-key", key, "--publish-interval", "1h"
    ) as server:
        site = Site("stream", server, "site__stream", authority.root)
        site.create()
        site.create_events()
        yield site


@pytest.fixture(params=["plaintext", "tls"])
def site(request, _flight_site):
    """Shared between tests, but with an empty `pairs` for each."""
    _flight_site.renew("pairs")
    return _flight_site if request.param == "tls" else replace(_flight_site, ca=None)


@pytest.fixture
def impostor(_flight_site, tmp_path):
    """The site as a client sees it that trusts some other authority."""
    return replace(_flight_site, ca=Authority(tmp_path).root)
