"""DoPut and DoExchange: what is stored, what is acknowledged, and what ends a call."""

import random
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from itertools import accumulate, count

import grpc
import pyarrow as pa
import pytest
from pyarrow.flight import FlightDescriptor, FlightUnauthorizedError, FlightUnavailableError

import flight
from flight_writing import IDS, Put, ids, put, stamp
from harness import PATIENCE, ROOT, arrow_stream, wait_until
from power_cut import Disk, Event, read_trace, spied
from test_arrow import (
    PUBLIC,
    REPEATED_NAMES,
    UNSTORABLE,
    assert_holds,
    declare,
    needs_public_files,
)

OWN = ["admin__stream", "t"]
# So that what the client does not read backs up in the server at once.
SMALL_WINDOW = [("grpc.http2.bdp_probe", 0), ("grpc.http2.lookahead_bytes", 1024)]


@pytest.fixture
def path(server, catalog):
    server.sql("CREATE TABLE t (id BIGINT)", catalog)
    return [catalog, "t"]


def stored(server, path):
    return server.arrow(f"SELECT id FROM {path[1]} ORDER BY id", path[0])["id"].to_pylist()


def refused(match):
    return pytest.raises(pa.ArrowException, match=match)


def metric(server, name):
    with server.http() as client:
        return float(re.search(rf"(?m)^{name} (\S+)", client.get("/metrics").text)[1])


def noise(number, size):
    """One row that does not squeeze."""
    return pa.record_batch({"id": [number], "b": [random.Random(number).randbytes(size)]})


# Acknowledgements


@pytest.mark.parametrize("exchange", [False, True])
def test_each_batch_is_acknowledged_and_then_visible(server, path, exchange):
    with Put(server, path, exchange=exchange) as call:
        for batch, rows in [(ids(0, 3), 3), (ids(0, 0), 3), (ids(3, 300_000), 300_003)]:
            assert call.ask(batch) == {"rows": rows}
            assert server.sql("SELECT count(*) FROM t", path[0]) == [(rows,)]
        call.send(None, b"the client's own")
        assert call.ask(ids(300_003), b"\xff likewise") == {"rows": 300_004}
        assert call.finish() == []
    assert put(server, path, [], schema=IDS, exchange=exchange) == []
    assert stored(server, path) == list(range(300_004))


@pytest.mark.concurrent
def test_batches_of_all_sizes_keep_their_order_and_share_commits(server, path):
    chance = random.Random(1)
    sizes = [chance.choice([150_000] + [0, 1, 7, 900] * 30) for _ in range(1500)]
    ends = list(accumulate(sizes))
    before = metric(server, "weir_log_commits_total")
    with server.connect(path[0]) as db:
        batches = [ids(end - size, size) for end, size in zip(ends, sizes, strict=True)]
        assert put(server, path, batches) == [{"rows": end} for end in ends]
        assert metric(server, "weir_log_commits_total") - before < len(sizes) - sizes.count(0)
        db.execute("FLUSH")
    with server.lake(path[0]) as lake:
        query = "SELECT count(*), count(DISTINCT id - _weir_offset) FROM t"
        assert lake.execute(query).fetchall() == [(ends[-1], 1)]


def test_a_client_that_reads_late_or_never_is_not_held_up(server, path):
    def start():
        client = flight.client(server, generic_options=SMALL_WINDOW)
        return client.do_put(FlightDescriptor.for_path(*path), IDS, flight.options(server))

    even = pa.table(ids(0, 20_000))
    writer, reader = start()
    writer.write_table(even, 1)
    wait_until(lambda: server.sql("SELECT count(*) FROM t", path[0]) == [(20_000,)])
    assert [reader.read().to_pybytes() for _ in range(20_000)] == [
        b'{"rows": %d}' % (i + 1) for i in range(20_000)
    ]
    writer.close()

    # Those of uneven batches cannot all be kept.
    writer, reader = start()
    writer.write_table(pa.Table.from_batches([ids(0, 1), ids(0, 2), ids(0, 4)] * 8000))
    wait_until(lambda: server.sql("SELECT count(*) FROM t", path[0]) == [(76_000,)])
    writer.done_writing()
    rows = []
    while (ack := reader.read()) is not None:
        rows.append(int(ack.to_pybytes()[9:-1]))
    assert rows == sorted(set(rows)) and rows[-1] == 56_000 and 8000 < len(rows) < 24_000
    writer.close()

    # Nor do they keep an error from a client that goes on writing.
    writer, _ = start()
    with refused(r"after 20000 stored batches \(20000 rows\): app_metadata"), writer:
        writer.write_table(even, 1)
        writer.write_with_metadata(ids(0), b"{")
        writer.write_table(pa.Table.from_batches([ids(0, 100_000)] * 100))
    assert server.sql("SELECT count(*) FROM t", path[0]) == [(96_000,)]


@needs_public_files
@pytest.mark.slow
def test_each_public_file_round_trips_or_its_column_is_refused(server, catalog):
    with server.connect(catalog) as db, flight.client(server) as client:
        for file in (each for each in PUBLIC if each != REPEATED_NAMES):
            name, reader = file.stem, pa.ipc.open_stream(file.read_bytes())
            schema, batches = reader.schema, list(reader)
            db.execute(f'CREATE TABLE "{name}" ({declare(schema)})')
            if unstorable := UNSTORABLE.get(name):
                with refused("|".join(f'column "{column}"' for column in unstorable)):
                    put(server, [catalog, name], [pa.concat_batches(batches)])
                batches = [batch.drop_columns(unstorable) for batch in batches]
                if not (schema := batches[0].schema):
                    continue
            acks = put(server, [catalog, name], batches, schema=schema)
            assert acks == [{"rows": rows} for rows in accumulate(map(len, batches))], name
            options = flight.options(server)
            info = client.get_flight_info(FlightDescriptor.for_path(catalog, name), options)
            back = client.do_get(info.endpoints[0].ticket, options).read_all()
            assert_holds(back, pa.Table.from_batches(batches, schema), name)


def test_compressed_batches_and_changing_dictionaries(server, catalog):
    server.sql("CREATE TABLE t (s VARCHAR)", catalog)
    words = [["a", "b"], ["a", "b", "c"], ["z"]]
    batches = [pa.record_batch({"s": pa.array(w * 50).dictionary_encode()}) for w in words]
    for codec in ("lz4", "zstd"):
        ipc = {"compression": codec, "emit_dictionary_deltas": True}
        acks = put(server, [catalog, "t"], batches, ipc=ipc)
        assert acks == [{"rows": 100}, {"rows": 250}, {"rows": 300}]
    counts = server.sql("SELECT s, count(*) FROM t GROUP BY s ORDER BY s", catalog)
    assert counts == [("a", 200), ("b", 200), ("c", 100), ("z", 100)]


# Paths, options and rights


def test_paths(server, path):
    catalog = path[0]
    server.sql(f"CREATE SCHEMA s; CREATE TABLE s.u (id BIGINT); ALTER TABLE s.u SET "
               f"(kafka_topic = 'for-{catalog}')", catalog)  # fmt: skip
    put(server, [catalog, "main", "t"], [ids(0)])
    put(server, [f"{catalog}.t"], [ids(1)])
    put(server, ["t"], [ids(2)], database=catalog)
    put(server, [catalog, "s", "u"], [ids(3)])
    put(server, [f"for-{catalog}"], [ids(4)])
    for wrong, why in [
        ([catalog, "absent"], "absent"),
        (["absent", "t"], "absent"),
        (["absent"], "absent"),
        ([catalog, "main", "t", "id"], "path"),
        ([catalog, "t\0u"], "path"),
        ([], "token"),
    ]:
        with refused(why):
            put(server, wrong, [ids(9)])
    server.sql("CREATE STREAMING VIEW v AS FROM t", catalog)
    with refused("is a view"):
        put(server, [catalog, "v"], [ids(9)])
    assert stored(server, path) == [0, 1, 2] and stored(server, [catalog, "s.u"]) == [3, 4]


def test_options_come_from_the_table_and_from_headers(server, catalog):
    path, wider = [catalog, "t"], pa.record_batch({"id": ["1", "x", "3"], "s": ["a", "b", "c"]})
    assert put(server, path, [ids(0)], headers=[("weir-create", "true")]) == [{"rows": 1}]
    with refused('no column "s"'):
        put(server, path, [], schema=wider.schema)
    for header, why in [(("weir-on-error", "shrug"), "on_error"), (("weir-skip", "1"), "for text")]:
        with refused(why):
            put(server, path, [ids(0)], headers=[header])
    server.sql("ALTER TABLE t SET (evolve = true, on_error = 'dead_letter')", catalog)
    with refused('row 2, column "id"'):
        put(server, path, [wider], headers=[("weir-on-error", "refuse")])
    assert put(server, path, [wider.slice(0, 1), wider.slice(1), wider.slice(1, 1)]) == [
        {"rows": 1, "dead_letters": 0},
        {"rows": 2, "dead_letters": 1},
        {"rows": 2, "dead_letters": 2},
    ]
    assert server.sql("FROM t ORDER BY id", catalog) == [(0, None), (1, "a"), (3, "c")]
    assert server.sql("SELECT count(*) FROM weir_dead_letters", catalog) == [(2,)]


def test_a_call_follows_its_table(server, path):
    with server.connect(path[0]) as db, Put(server, path) as call:
        call.ask(ids(0))
        db.execute("ALTER TABLE t ADD COLUMN n INT; ALTER TABLE t ALTER n SET DEFAULT 40 + 2")
        call.ask(ids(1))
        db.execute("ALTER TABLE t RENAME TO u; CREATE TABLE t (id BIGINT)")
        db.execute("ALTER TABLE u ALTER id SET NOT NULL")
        db.execute("ALTER TABLE u SET (on_error = 'dead_letter')")
        holed = pa.record_batch([[2, None]], schema=IDS)
        assert call.ask(holed) == {"rows": 3, "dead_letters": 1}
        assert db.execute("FROM u ORDER BY id").fetchall() == [(0, None), (1, 42), (2, 42)]
        db.execute("DROP TABLE u")
        with refused(r'after 3 stored batches \(3 rows\): table "u" has been dropped'):
            call.ask(ids(3))
    assert stored(server, path) == []


def test_dropping_the_database_ends_an_idle_call(server, path):
    with refused(path[0]), Put(server, path) as call:
        call.ask(ids(0))
        server.sql(f"DROP DATABASE {path[0]}")
        assert call.read() is None
        call.finish()


def test_an_ingest_token_writes_only_its_table_and_has_producers_of_its_own(server, path):
    server.sql("CREATE TABLE u (id BIGINT)", path[0])
    first, second, reading = (
        server.sql(f"CREATE TOKEN FOR {purpose} ON t", path[0])[0]
        for purpose in ("INGEST", "INGEST", "STREAM")
    )
    for i, name in enumerate([[], ["t"], path]):
        put(server, name, [(ids(i), stamp(i))], token=first[0])
    assert put(server, [], [(ids(3), stamp(0))], token=second[0]) == [{"rows": 1, "sequence": 0}]
    for name, token, headers in [
        ([path[0], "u"], first, []),
        ([path[0], "new"], first, [("weir-create", "true")]),
        (path, first, [("weir-evolve", "true")]),
        (path, reading, []),
    ]:
        with pytest.raises(FlightUnauthorizedError):
            put(server, name, [ids(9)], token=token[0], headers=headers)
    with pytest.raises(pa.ArrowException), Put(server, [], token=first[0]) as call:
        call.ask(ids(4))
        server.sql(f"DROP TOKEN '{first[1]}'")
        call.ask(ids(9))
    assert stored(server, path) == [0, 1, 2, 3, 4]


def test_revoke_ends_a_call_whether_or_not_it_sends(server, path):
    name = f"writer_{path[0].removesuffix('__stream')}"
    writer = server.add_user(name)
    server.sql(f"GRANT WRITE ON DATABASE {path[0]} TO {name}")
    put(server, path, [(ids(0), stamp(0))])
    with Put(writer, path) as busy, Put(writer, path) as idle:
        assert busy.ask(ids(1), stamp(0)) == {"rows": 1, "sequence": 0}  # not the other user's "p"
        idle.ask(ids(2))
        server.sql(f"REVOKE WRITE ON DATABASE {path[0]} FROM {name}")
        with refused(r"after 1 stored batch \(1 row\).*" + path[0]):
            busy.ask(ids(9))
        assert idle.read() is None
        with refused(path[0]):
            idle.finish()
    assert stored(server, path) == [0, 1, 2]


def test_a_call_pays_its_tenants_rate(server):
    writer = server.add_user("hasty", tenant="metered_put")
    writer.sql("CREATE TABLE t (id BIGINT)")
    path = ["hasty__stream", "t"]
    server.sql("ALTER TENANT metered_put SET (max_ingest_rate = '1KiB')")
    with Put(writer, path) as call:
        assert call.ask(ids(0, 100_000)) == {"rows": 100_000}  # on credit
        call.send(ids(100_000))
        with refused("max_ingest_rate"):
            put(writer, path, [ids(0)])
        assert writer.sql("SELECT count(*) FROM t") == [(100_000,)]
        server.sql("ALTER TENANT metered_put RESET (max_ingest_rate)")
        assert call.finish() == [{"rows": 100_001}]


# Failures


@pytest.mark.parametrize("size", [2, 300_000], ids=["small", "sliced"])
def test_a_bad_batch_keeps_all_before_it_and_nothing_after(server, catalog, size):
    server.sql("CREATE TABLE t (id INTEGER)", catalog)
    bad = pa.record_batch([[*range(50, 49 + size), 2**40]], schema=IDS)
    why = rf'after 50 stored batches \(50 rows\): row {50 + size}, column "id"'
    with pytest.raises(pa.ArrowInvalid, match=why):
        put(server, [catalog, "t"], [*map(ids, range(50)), bad, *map(ids, range(50))])
    assert stored(server, [catalog, "t"]) == list(range(50))


def test_a_message_that_cannot_be_read_keeps_the_batches_before_it(server, path):
    def field(number, value):
        size = len(value)  # as a varint of two bytes
        return number + bytes([size & 127 | 128, size >> 7]) + value

    def data(message, body=None):
        body = message.body.to_pybytes() if body is None else body
        return field(b"\x12", message.metadata.to_pybytes()) + field(b"\xc2\x3e", body)

    schema, batch = pa.ipc.MessageReader.open_stream(arrow_stream(ids(0)))
    opening = field(b"\x0a", FlightDescriptor.for_path(*path).serialize())
    good = [opening, data(schema), data(batch)]
    cases = [
        ([opening, data(batch)], "^an Arrow stream has one schema, which comes first"),
        ([*good, data(schema)], "^after 1 .*one schema"),
        ([*good, data(batch, b"1234")], "^after 1 .*outside its message"),
        ([*good, field(b"\xc2\x3e", b"1234")], "^after 1 .*no data_header"),
        ([*good, field(b"\x12", b"nonsense")], "^after 1 .*Arrow"),
        ([*good, b"\x12\x7f"], "^after 1 "),
        ([*good, bytes(65 << 20)], "^after 1 .*limit"),
    ]
    with grpc.insecure_channel(flight.address(server), [("grpc.enable_http_proxy", 0)]) as channel:
        do_put = channel.stream_stream("/arrow.flight.protocol.FlightService/DoPut")
        for messages, why in cases:
            sent = iter([*messages, data(batch)])
            with pytest.raises(grpc.RpcError) as failure:
                list(do_put(sent, PATIENCE, [("authorization", flight.basic(server))]))
            assert re.search(why, failure.value.details()), failure.value.details()
    assert stored(server, path) == [0] * (len(cases) - 1)


def test_a_commit_that_finds_no_room_takes_the_later_ones_with_it(make_server):
    server = make_server("--log-disk", "16MiB", "--backpressure-timeout", "50ms")
    server.sql("CREATE TABLE t (id BIGINT, b BLOB)")
    # The small ones would fit where a large one did not.
    batches = [(noise(i, 10 if i % 2 else 3 << 20), stamp(i)) for i in range(16)]
    with server.connect() as holder:
        holder.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        holder.execute("FROM t")
        with refused(r"after \d+ stored batch.*log") as failure:
            put(server, OWN, batches)
    kept = int(re.search(r"after (\d+)", str(failure.value))[1])
    assert stored(server, OWN) == list(range(kept))
    server.flags = []
    server.restart(kill=True)
    acks = put(server, OWN, batches)
    assert ["duplicate" in ack for ack in acks] == [i < kept for i in range(16)]
    assert stored(server, OWN) == list(range(16))


def test_a_failed_sync_is_not_acknowledged_and_its_resend_is_stored_once(make_server, tmp_path):
    switch = tmp_path / "fail"
    server = spied(make_server(start=False), fail_sync=switch)
    server.sql("CREATE TABLE t (id BIGINT)")
    with Put(server, OWN) as call:
        call.ask(ids(0), stamp(0))
        switch.write_text("/log/")
        with refused("after 1 stored batch.*Input/output error"):
            call.ask(ids(1), stamp(1))
    switch.unlink()
    server.restart(kill=True)
    put(server, OWN, [(ids(i), stamp(i)) for i in range(3)])
    assert stored(server, OWN) == [0, 1, 2]


DOOMED_CLIENT = """
import itertools, sys, types
sys.path.insert(0, sys.argv[1])
from flight_writing import Put, ids
host, port, user, password, *path = sys.argv[2:]
call = Put(types.SimpleNamespace(host=host, flight_port=port, user=user, password=password), path)
batch = ids(0, 100_000)
for i in itertools.count():
    call.send(batch)
    if i >= 8:
        print(call.read()["rows"], flush=True)
"""


@pytest.mark.concurrent
def test_a_killed_client_leaves_whole_batches_and_holds_nothing(make_server):
    server = make_server()
    writer = server.add_user("doomed", tenant="brief")
    writer.sql("CREATE TABLE t (id BIGINT)")
    path = ["doomed__stream", "t"]
    words = [ROOT / "tests/e2e", server.host, server.flight_port, "doomed", writer.password, *path]
    command = [sys.executable, "-c", DOOMED_CLIENT, *map(str, words)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as client:
        lines = [client.stdout.readline() for _ in range(10)]
        client.kill()
        acknowledged = int([*lines, *client.stdout][-1])

    def has_the_only_connection():
        with suppress(pa.ArrowException):
            return put(writer, path, [], schema=IDS) == []

    server.sql("ALTER TENANT brief SET (max_connections = 1)")
    wait_until(has_the_only_connection)
    [(copies,)] = writer.sql("SELECT DISTINCT count(*) FROM t GROUP BY id")
    assert copies * 100_000 >= acknowledged >= 1_000_000
    server.stop()  # which waits for every call, and under ASan looks for leaks


@pytest.mark.concurrent
def test_a_stop_acknowledges_all_that_it_stores(make_server):
    server = make_server()
    server.sql("CREATE TABLE t (id BIGINT); CREATE TABLE u (id BIGINT)")
    with Put(server, OWN) as busy, Put(server, ["admin__stream", "u"]) as idle:
        idle.ask(ids(0))
        with pytest.raises(FlightUnavailableError, match="stopping") as failure:
            for i in count():
                busy.send(ids(i))
                if i == 1000:
                    busy.read()
                    server.process.send_signal(signal.SIGTERM)
        assert idle.read() is None
        with pytest.raises(FlightUnavailableError, match="after 1 stored batch.*stopping"):
            idle.finish()
    assert server.wait() == 0
    kept = int(re.search(r"after (\d+)", str(failure.value))[1])
    assert stored(server.start(), OWN) == list(range(kept))


# Producers


def test_a_resend_is_stored_once_and_a_gap_is_refused(server, path):
    def batches(start, end):
        return [(ids(i), stamp(i)) for i in range(start, end)]

    assert put(server, path, batches(5, 105))[-1] == {"rows": 100, "sequence": 104}
    acks = put(server, path, batches(5, 110) + batches(107, 111))
    assert acks[0] == {"rows": 1, "sequence": 5, "duplicate": True}
    assert [ack["sequence"] for ack in acks if "duplicate" not in ack] == list(range(105, 111))
    with refused('producer "p": sequence 113 leaves a gap: the next must be 112'):
        put(server, path, batches(111, 112) + batches(113, 115))
    with refused("sequence 4 is before 5"):
        put(server, path, batches(4, 6))
    assert stored(server, path) == list(range(5, 112))


def test_a_refused_batch_keeps_its_sequence_which_an_empty_one_can_take(server, catalog):
    server.sql("CREATE TABLE t (id TINYINT)", catalog)
    path = [catalog, "t"]
    with refused("row 2"):
        put(server, path, [(ids(0), stamp(0)), (ids(999), stamp(1)), (ids(2), stamp(2))])
    with refused("the next must be 1"):
        put(server, path, [(ids(2), stamp(2))])
    put(server, path, [(ids(0, 0), stamp(1)), (ids(2), stamp(2))])
    assert stored(server, path) == [0, 2]


def test_a_resend_makes_no_second_dead_letter(server, catalog):
    server.sql("CREATE TABLE t (id TINYINT); ALTER TABLE t SET (on_error = 'dead_letter')", catalog)
    messages = [(ids(127, 3), stamp(0)), (ids(200), stamp(1))]
    last = {"rows": 1, "dead_letters": 3, "sequence": 1}
    assert put(server, [catalog, "t"], messages)[-1] == last
    last |= {"rows": 4, "dead_letters": 0, "duplicate": True}
    assert put(server, [catalog, "t"], messages)[-1] == last
    assert server.sql("SELECT (FROM t), count(*) FROM weir_dead_letters", catalog) == [(127, 3)]


def test_one_call_may_carry_many_producers_and_ask_about_them(server, path):
    messages = [(ids(i), stamp(i // 100, producer=i % 100)) for i in range(300)]
    questions = [(None, {"producer": "99"}), (None, {"producer": "nobody"})]
    acks = put(server, path, [*messages, ids(300), *questions, *messages], exchange=True)
    assert acks[300:303] == [
        {"rows": 301},
        {"rows": 301, "sequence": 2},
        {"rows": 301, "sequence": None},
    ]
    assert len(acks) == 603 and all(ack["duplicate"] for ack in acks[303:])
    assert stored(server, path) == list(range(301))


def test_a_stamp_that_would_not_protect_its_batch_is_refused(server, path):
    for batch, metadata, why in [
        (ids(0), b"{'producer': 'p', 'sequence': 0}", "not valid JSON"),
        (ids(0), {"producer_id": "p", "seq": 0}, 'not "producer_id"'),
        (ids(0), {"producer": "p"}, "needs both"),
        (ids(0), {"sequence": 0}, "needs both"),
        (ids(0), stamp(-1), "from 0 up"),
        (ids(0), stamp("0"), "from 0 up"),
        (ids(0), stamp(2**63), "too big"),
        (ids(0), stamp(0, ""), "1 to 255 bytes"),
        (ids(0), stamp(0, "p" * 256), "1 to 255 bytes"),
        (ids(0), b"{" + b" " * 2048 + b"}", "limit of 2048"),
        (None, stamp(0), "same message"),
    ]:
        with pytest.raises(pa.ArrowException, match=f"app_metadata: .*{why}"):
            put(server, path, [(batch, metadata)], schema=IDS)
    assert stored(server, path) == []
    longest = stamp(2**63 - 1, "\x01" * 255)
    assert put(server, path, [(ids(0), longest)]) == [{"rows": 1, "sequence": 2**63 - 1}]


@pytest.mark.concurrent
def test_calls_that_race_with_the_same_batches_store_each_once(server, path):
    messages, acks = [(ids(i), stamp(i // 2, producer=i % 2)) for i in range(1000)], []
    racers = [
        threading.Thread(target=lambda: acks.extend(put(server, path, messages))) for _ in range(3)
    ]
    for racer in racers:
        racer.start()
    for racer in racers:
        racer.join()
    assert len(acks) == 3000 and sum("duplicate" not in ack for ack in acks) == 1000
    assert stored(server, path) == list(range(1000))


def test_resending_through_kills_of_the_server_stores_each_batch_once(make_server):
    server = make_server("--publish-interval", "20ms", "--replay-size", "0")
    server.sql("CREATE TABLE t (id BIGINT)")
    chance = random.Random(3)
    sizes = [chance.choice([0, 1, 50, 2000, 2000, 140_000]) for _ in range(60)]
    ends = list(accumulate(sizes))
    messages = [(ids(ends[i] - sizes[i], sizes[i]), stamp(i)) for i in range(len(sizes))]
    summary = "SELECT count(*), count(DISTINCT id), max(id) + 1 FROM t"
    for acknowledged in (10, 35):
        with suppress(FlightUnavailableError), Put(server, OWN) as call:
            for message in messages[: acknowledged + 15]:
                call.send(*message)
            while call.read()["sequence"] < acknowledged:
                pass
            server.kill()
        server.start()
        last = put(server, OWN, [(None, {"producer": "p"})], schema=IDS)[0]["sequence"]
        assert last >= acknowledged and server.sql(summary) == [(ends[last],) * 3]

    # A sequence with no rows is durable too, and all of them outlive the log.
    put(server, OWN, messages)
    server.sql("FLUSH")
    put(server, OWN, [empty := (ids(0, 0), stamp(len(sizes)))])
    server.restart(kill=True)
    assert all(ack["duplicate"] for ack in put(server, OWN, [*messages, empty]))
    assert server.sql(summary) == [(ends[-1],) * 3]


@pytest.mark.long
def test_a_power_cut_at_each_acknowledgement_and_around_it(make_server, tmp_path):
    trace = tmp_path / "trace"
    server = spied(make_server("--replay-size", "0", start=False), trace=trace)
    server.sql("CREATE TABLE t (id BIGINT)")
    messages = [(ids(1000 * i, 1000), stamp(i)) for i in range(40)]
    put(server, OWN, messages[:20])
    server.sql("FLUSH")
    put(server, OWN, messages[20:])
    server.stop()
    server.env["LD_PRELOAD"] = None

    def check(acknowledged):
        with server:
            rows = stored(server, OWN)
            kept = sum("duplicate" in ack for ack in put(server, OWN, messages))
            assert kept >= acknowledged and rows == list(range(1000 * kept))
            assert stored(server, OWN) == list(range(40_000))

    disk, chance, acknowledged, syncs = Disk(server.data_dir), random.Random(1), 0, 0
    for event, inode, number, data in read_trace(trace):
        said = re.findall(rb'"sequence": (\d+)}', bytes(data)) if event == Event.SEND else []
        acknowledged = int(said[-1]) + 1 if said else acknowledged
        is_sync = acknowledged > 0 and event == Event.SYNC_END and disk.would_change(inode, number)
        syncs += is_sync
        if said or (is_sync and syncs % 5 == 1):
            disk.restore(chance if is_sync else None)
            check(acknowledged)
        disk.apply(event, inode, number, data)
    assert acknowledged > 20 and syncs > 5  # the trace has only the start of what is sent
