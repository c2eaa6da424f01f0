"""HTTP at its limits: memory, time-outs, floods, busy workers and stops."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import h2.events
import pyarrow as pa
import pytest

from harness import Server, arrow_stream, wait_until
from raw_http import Http1, Http2, metric

PATH = "/v1/ingest/admin__stream/t"
ENDLESS = b"SELECT count(*) FROM range(1000000000000000) WHERE hash(range) = 0"
ROWS = pa.table({"id": pa.array(range(200_000), pa.int64())})
SMALL = arrow_stream(ROWS.slice(0, 3))
LARGE = arrow_stream(ROWS)  # one batch of 1.6 MB
VERSIONS = (Http1, Http2)


def with_table(server):
    server.sql("CREATE TABLE t (id BIGINT)")
    return server


def count(server):
    return server.sql("SELECT count(*) FROM t")[0][0]


@pytest.fixture(scope="module")
def _cramped(tmp_path_factory):
    """One worker in each pool, and memory for two of LARGE's batches."""
    flags = ["--query-workers", 1, "--ingest-workers", 1, "--max-upload-size", "5MiB"]
    with Server(tmp_path_factory.mktemp("cramped"), *flags, "--http-buffer-size", "8MiB") as server:
        yield with_table(server)


@pytest.fixture
def cramped(_cramped):
    yield _cramped
    wait_until(lambda: metric(_cramped, "weir_http_requests") == 1, "requests to end")
    assert metric(_cramped, "weir_http_buffered_bytes") == 0


@pytest.mark.concurrent
def test_uploads_take_turns_with_the_memory(cramped):
    before = count(cramped)
    bodies = [arrow_stream(pa.concat_tables([ROWS] * 2)), arrow_stream(ROWS, 4000)]

    def upload(number):
        with VERSIONS[number % 2](cramped) as raw:
            return raw.answer(raw.post(PATH, bodies[number // 4])).json()["rows"]

    with ThreadPoolExecutor(5) as writers:
        assert sum(writers.map(upload, range(5))) == count(cramped) - before == 9 * 200_000


@pytest.mark.concurrent
def test_stalled_uploads_hold_no_thread_and_give_way(cramped):
    before = count(cramped)
    with Http2(cramped) as stalled, Http1(cramped) as waiting, Http1(cramped) as small:
        streams = [stalled.start(PATH), stalled.start(PATH)]
        for stream in streams:
            stalled.send(stream, LARGE[:1000])
        wait_until(lambda: metric(cramped, "weir_http_buffered_bytes") > 3e6, "memory to fill")
        assert small.answer(small.post(PATH, SMALL)).json() == {"rows": 3}
        assert waiting.answer(waiting.post(PATH, LARGE)).json() == {"rows": 200_000}
        refusal = stalled.answer(stalled.wait_for(h2.events.ResponseReceived).stream_id)
    assert (refusal.status, refusal.json()["code"]) == (429, "busy")
    assert int(refusal.headers["retry-after"]) > 0 < int(refusal.headers["x-retry-after-ms"])
    assert count(cramped) == before + 200_003


@pytest.mark.concurrent
def test_an_upload_may_leave_while_it_waits_for_memory(cramped):
    evictions = metric(cramped, "weir_http_overloaded_total")
    with Http2(cramped) as raw:
        streams = [raw.start(PATH) for _ in range(4)]
        for stream in streams:
            raw.send(stream, LARGE[:1000])
        wait_until(
            lambda: (
                metric(cramped, "weir_http_uploads_waiting") == 2
                or metric(cramped, "weir_http_overloaded_total") > evictions
            ),
            "two to wait, or to have waited",
        )
        raw.abandon(streams[2])
        raw.abandon(streams[0])
        raw.send(streams[3], LARGE[1000:], end=True)
        assert raw.answer(streams[3]).json() == {"rows": 200_000}


@pytest.mark.parametrize("version", VERSIONS)
def test_the_upload_limit_holds_without_a_length(cramped, version):
    before = count(cramped)
    with version(cramped) as raw:
        stream = raw.start(PATH)
        raw.send(stream, arrow_stream(pa.concat_tables([ROWS] * 4)), end=True)
        assert raw.answer(stream).status == 413
    assert count(cramped) == before


@pytest.mark.concurrent
def test_slow_readers_hold_no_thread_and_slow_queries_delay_no_write(cramped):
    with Http2(cramped) as raw:
        for _ in range(3):
            raw.wait_for_output(raw.post("/v1/query", b"FROM range(1000000000000000)"))
        assert raw.answer(raw.post("/v1/query", b"SELECT 1")).status == 200
        raw.post("/v1/query", ENDLESS)
        assert raw.answer(raw.post(PATH, SMALL)).json() == {"rows": 3}


@pytest.mark.concurrent
def test_a_flood_of_resets_leaves_nothing_behind(cramped):
    with Http2(cramped) as raw, suppress(ConnectionError):
        for _ in range(1500):
            raw.abandon(raw.post("/v1/query", ENDLESS))
    with Http1(cramped) as raw:
        assert raw.answer(raw.post(PATH, SMALL)).status == 200


def test_time_outs(make_server):
    server = make_server("--http-header-timeout", "2s", "--http-idle-timeout", "2s")
    with_table(server)
    with ExitStack() as stack:

        def connect(version):
            return stack.enter_context(version(server))

        uploads = []
        for version in VERSIONS:
            raw = connect(version)
            uploads.append((raw, raw.start(PATH)))
            raw.send(uploads[-1][1], SMALL)
            connect(version).post("/v1/query", b"SELECT repeat('x', 999) FROM range(100000000000)")
        silent, slow_head, idle = connect(Http1), connect(Http1), connect(Http2)
        slow_head.socket.sendall(b"GET /healthz HTTP/1.1\r\nhost")

        assert [raw.answer(stream).status for raw, stream in uploads] == [408, 408]
        assert slow_head.answer(None).json()["code"] == "timeout"
        assert silent.read_to_end() == b""
        assert idle.wait_for(h2.events.ConnectionTerminated).error_code == 0
        wait_until(lambda: metric(server, "weir_http_requests") == 1, "unread answers to end")
    assert count(server) == 0


@pytest.mark.slow
def test_a_client_over_the_connection_limit_is_told_to_retry(make_server):
    server = make_server("--max-connections", 1)
    with Http2(server), Http1(server) as refused:
        answer = refused.answer(refused.post(PATH, SMALL))
    assert (answer.status, answer.json()["code"]) == (429, "busy")


@pytest.mark.concurrent
def test_a_stop_lets_uploads_finish(make_server):
    server = with_table(make_server("--stop-timeout", "60s"))
    with Http1(server) as one, Http2(server) as two, Http2(server) as idle:
        uploads = [(raw, raw.start(PATH, expect="100-continue")) for raw in (one, two)]
        for raw, stream in uploads:
            raw.wait_for_continue(stream)
            raw.send(stream, LARGE[:1000])
        os.kill(server.pid, signal.SIGTERM)
        assert idle.wait_for(h2.events.ConnectionTerminated).error_code == 0

        def is_stopping():
            return two.answer(two.post("/v1/query", b"SELECT 1")).status == 503

        wait_until(is_stopping, "new requests to be refused")
        for raw, stream in uploads:
            raw.send(stream, LARGE[1000:], end=True)
            assert raw.answer(stream).json() == {"rows": 200_000}
    assert server.wait() == 0
    assert count(server.start()) == 400_000


@pytest.mark.concurrent
def test_a_stop_ends_what_outlasts_its_grace(make_server):
    server = with_table(make_server("--stop-timeout", "50ms"))
    with Http1(server) as running, Http2(server) as raw:
        running.post("/v1/query", ENDLESS)
        raw.send(raw.start(PATH), LARGE)
        raw.wait_for_output(raw.post("/v1/query", b"FROM range(1000000000000000)"))
        server.stop()
        with pytest.raises(ConnectionError):
            running.answer(None)
    assert count(server.start()) == 0
