"""Flight's clients in Go and Java. Each checks what it reads; what it wrote is checked here."""

import pytest

from flight_sites import ENDLESS, EVERY, EVERY_COLUMNS
from harness import ROOT
from programs import QUICK_JVM, build, go_builds
from random_tables import assert_same
from targets import row

SOURCES = ROOT / "tests/clients/flight_programs"
BUILT = ROOT / "build/flight_programs"
JDBC = ROOT / ".deps/flight_jdbc/driver.jar"

pytestmark = pytest.mark.timeout(600)  # the first run fetches and compiles arrow-go


@pytest.fixture(scope="session")
def go():
    program, module = BUILT / "go", SOURCES / "go"
    if not go_builds(module / "go.mod"):
        pytest.skip("arrow-go needs a newer Go")
    build(program, module.iterdir(), "go", "build", "-buildvcs=false", "-o", program, folder=module)
    return lambda site, scenario: site.run(program, scenario, env=site.variables(), timeout=60)


@pytest.fixture(scope="session")
def jdbc():
    sources = [SOURCES / "java/Main.java", ROOT / "tests/clients/pgjdbc/Support.java"]
    javac = ["javac", "-Xlint:all", "-Werror", "-encoding", "UTF-8"]
    build(BUILT / "Main.class", sources, *javac, "-d", BUILT, *sources)
    java = ["java", *QUICK_JVM, "--add-opens=java.base/java.nio=ALL-UNNAMED", "-Duser.timezone=UTC"]
    java += ["-cp", f"{JDBC}:{BUILT}", "Main"]
    return lambda site, *words: site.run(
        *java, *words, env=site.variables() | {"FLIGHT_ENDLESS": ENDLESS}, timeout=60
    )


def test_go_copies_every_type_with_gzip(site, go):
    site.provide_every()
    site.renew("copied", EVERY_COLUMNS)
    go(site, "put")
    assert_same(site.server.arrow("FROM copied ORDER BY id", site.database), EVERY)


@pytest.mark.parametrize(
    "scenario", ["exchange", "resend", "statements", "transactions", "bulk", "database-sql"]
)
def test_go_writes(site, go, scenario):
    go(site, scenario)
    site.expect_pairs(1, 2, 3)


@pytest.mark.parametrize("scenario", ["session", "cancel", "errors", "browse", "health"])
def test_go_asks(site, go, scenario):
    go(site, scenario)
    site.expect_no_query_running()


def test_go_checks_the_certificate(impostor, go):
    with pytest.raises(AssertionError, match="unknown authority"):
        go(impostor, "health")


def test_jdbc(site, jdbc):
    site.provide_every()
    grid = jdbc(site).split()
    nulls = zip(*(column.is_null().to_pylist() for column in EVERY.columns), strict=True)
    assert grid == ["".join("-" if null else "x" for null in line) for line in nulls]
    site.expect_pairs(1, 2, 3, 4, 5, 6)
    site.expect_no_query_running()
    number, moment, _, *rest = row(9)[:8]
    assert site.sql("FROM copied") == [(number, moment.replace(microsecond=123000), None, *rest)]


def test_jdbc_checks_the_certificate(impostor, jdbc):
    jdbc(impostor, "trust anchors")
