"""TLS on both ports, with real clients where they can show it."""

import base64
import fcntl
import json
import os
import shutil
import signal
import socket
import ssl
import struct
import subprocess
import threading
import time
from contextlib import ExitStack, suppress

import h2.connection
import httpx
import psycopg
import pyarrow as pa
import pytest

import raw_postgres as pg
from certificates import RSA, Authority, openssl
from harness import ARROW_STREAM, PATIENCE, Server, arrow_stream, wait_until

SSL_REQUEST, GSS_REQUEST = pg.packet(80877103), pg.packet(80877104)
STARTUP = pg.startup(user="admin")
VERSIONS = [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3]
MAX_CONNECTIONS = 32
SLOW_QUERY = "SELECT count(*) FROM range(100000000000000)"


def find_own_address():
    """One of this machine's that is not loopback, or None."""
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                found = fcntl.ioctl(probe, 0x8915, struct.pack("40s", name.encode()))  # SIOCGIFADDR
                if found[20] != 127:
                    return socket.inet_ntoa(found[20:24])
    return None


OUTSIDE = find_own_address()
beyond_loopback = pytest.mark.skipif(not OUTSIDE, reason="this machine has only loopback")


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"))


@pytest.fixture(scope="module")
def secure(tmp_path_factory, authority):
    chain, key = authority.issue("secure", [OUTSIDE] if OUTSIDE else [])
    flags = ("--tls-cert", chain, "--tls-key", key, "--listen", "0.0.0.0")
    flags += ("--max-connections", MAX_CONNECTIONS)
    with Server(
        tmp_path_factory.mktemp("tls"), *flags, env={"WEIR_ADMIN_PASSWORD": None}
    ) as server:
        server.host = "127.0.0.1"
        yield server


def verified(server, authority, **options):
    return server.connect(sslmode="verify-full", sslrootcert=authority.root, **options)


def https(server, authority, http2=False, host="localhost"):
    return httpx.Client(
        base_url=f"https://{host}:{server.http_port}",
        auth=(server.user, server.password),
        verify=authority.context(),
        http2=http2,
        timeout=PATIENCE,
        trust_env=False,
    )


def dial(port, host="127.0.0.1"):
    return socket.create_connection((host, port), PATIENCE)


def shake(context, plain):
    """Reads from the result fail unless the server ends with close_notify."""
    context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
    return context.wrap_socket(plain, server_hostname="localhost", suppress_ragged_eofs=False)


def read_to_end(connection):
    return b"".join(iter(lambda: connection.recv(1 << 16), b""))


def metric(server, name):
    with server.http() as client:
        lines = client.get("/metrics").text.splitlines()
    return next(int(line.split()[-1]) for line in lines if line.startswith(name + " "))


# PostgreSQL


@pytest.mark.parametrize("version", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
def test_libpq_verifies_the_chain_and_binds_its_login(secure, authority, version, negotiation):
    options = {"sslnegotiation": negotiation, "ssl_max_protocol_version": version}
    for binding in ("require", "disable"):
        with verified(secure, authority, channel_binding=binding, **options) as connection:
            assert connection.pgconn.ssl_in_use
            assert connection.execute("SELECT 42").fetchall() == [(42,)]


def sasl_answer(connection, mechanism, header):
    connection.sendall(STARTUP)
    assert b"SCRAM-SHA-256-PLUS\0SCRAM-SHA-256\0\0" in connection.recv(1000)
    first = f"{header},,n=,r=abc".encode()
    connection.sendall(
        pg.message("p", pg.string(mechanism) + struct.pack("!I", len(first)) + first)
    )
    return connection.recv(1000)


@pytest.mark.parametrize(
    ("mechanism", "header", "complaint"),
    [
        ("SCRAM-SHA-256", "y", b"was removed on its way"),
        ("SCRAM-SHA-256", "p=tls-server-end-point", b"disagree"),
        ("SCRAM-SHA-256-PLUS", "n", b"disagree"),
        ("SCRAM-SHA-256-PLUS", "p=tls-unique", b"the only SCRAM channel binding"),
    ],
)
def test_channel_binding_cannot_be_downgraded(secure, authority, mechanism, header, complaint):
    with shake(authority.context("postgresql"), dial(secure.pg_port)) as connection:
        assert complaint in sasl_answer(connection, mechanism, header)


def test_a_login_bound_to_another_certificate_is_refused(secure, authority):
    with shake(authority.context("postgresql"), dial(secure.pg_port)) as connection:
        header = "p=tls-server-end-point"
        nonce = sasl_answer(connection, "SCRAM-SHA-256-PLUS", header)[9:].split(b",")[0]
        binding, proof = (
            base64.b64encode(x) for x in (f"{header},,".encode() + bytes(32), bytes(32))
        )
        connection.sendall(pg.message("p", b"c=%s,%s,p=%s" % (binding, nonce, proof)))
        assert b"channel binding changed" in read_to_end(connection)


@pytest.mark.parametrize("alpn", [(), ("h2",)])
def test_direct_negotiation_needs_postgresqls_alpn(secure, authority, alpn):
    with pytest.raises(ssl.SSLError, match=r"(?i)no.application.protocol"):
        shake(authority.context(*alpn), dial(secure.pg_port))


def test_a_request_for_tls_may_follow_one_for_gssapi_and_come_in_pieces(secure, authority):
    with dial(secure.pg_port) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        plain.sendall(GSS_REQUEST)
        assert plain.recv(10) == b"N"
        for byte in SSL_REQUEST:
            plain.sendall(bytes([byte]))
            time.sleep(0.002)
        assert plain.recv(10) == b"S"
        with shake(authority.context(), plain) as connection:
            connection.sendall(STARTUP)
            assert connection.recv(1) == b"R"


def test_plaintext_behind_a_request_for_tls_is_never_obeyed(secure):
    with dial(secure.pg_port) as plain:
        plain.sendall(SSL_REQUEST + STARTUP)
        answer = read_to_end(plain)
        assert answer.startswith(b"E") and b"unencrypted data after" in answer
    with dial(secure.pg_port) as plain:
        plain.sendall(SSL_REQUEST)
        assert plain.recv(1) == b"S"
        plain.sendall(STARTUP)
        assert b"SCRAM" not in read_to_end(plain)


@pytest.mark.parametrize("cancel", ["cancel_safe", "cancel"], ids=["encrypted", "plaintext"])
def test_either_kind_of_cancel_request_works(secure, authority, cancel):
    with verified(secure, authority, hostaddr=OUTSIDE or secure.host) as connection:
        done = threading.Event()

        def keep_cancelling():
            while not done.wait(0.05):
                getattr(connection, cancel)()

        (thread := threading.Thread(target=keep_cancelling)).start()
        try:
            with pytest.raises(psycopg.errors.QueryCanceled):
                connection.execute(SLOW_QUERY)
        finally:
            done.set()
            thread.join()


def test_a_large_copy_each_way(secure, authority):
    text = b"".join(b"%d\t%s\n" % (i, b"%d" % i * 200) for i in range(10_000))
    with verified(secure, authority) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE copied (id BIGINT, note VARCHAR)")
        with cursor.copy("COPY copied FROM STDIN") as copy:
            copy.write(text)
        with cursor.copy("COPY (FROM copied ORDER BY id) TO STDOUT") as copy:
            assert b"".join(copy) == text


# HTTP


@pytest.mark.parametrize("http2", [False, True])
def test_a_large_upload_and_a_large_result(secure, authority, http2):
    rows = pa.table({"id": range(4000), "blob": [os.urandom(4001) for _ in range(4000)]})
    # Large messages are read in place and small ones gathered, and each pauses in its own way.
    body = arrow_stream(
        pa.concat_tables([rows[:3000], *(rows[i : i + 5] for i in range(3000, 4000, 5))])
    )
    table = f"blobs{int(http2)}"
    with https(secure, authority, http2) as client:
        client.post("/v1/query", content=f"CREATE TABLE {table} (id BIGINT, blob BLOB)")
        sent = client.post(
            f"/v1/ingest/weir/{table}", content=body, headers={"Content-Type": ARROW_STREAM}
        )
        assert (sent.json(), sent.http_version) == (
            {"rows": 4000},
            "HTTP/2" if http2 else "HTTP/1.1",
        )
        query = {"content": f"FROM {table} ORDER BY id", "headers": {"Accept": ARROW_STREAM}}
        with client.stream("POST", "/v1/query", **query) as response:
            time.sleep(0.1)  # so that the server has to queue
            assert pa.ipc.open_stream(response.read()).read_all().equals(rows)


@pytest.mark.parametrize("http2", [False, True])
def test_an_early_refusal_reaches_a_client_that_is_sending(secure, authority, http2):
    with https(secure, authority, http2) as client:
        for headers in [{}] if http2 else [{}, {"Connection": "close"}]:
            headers["Content-Type"] = ARROW_STREAM
            response = client.post(
                "/v1/ingest/weir/absent", content=bytes(8 << 20), headers=headers
            )
            assert response.json()["code"] == "no_table"


@pytest.mark.parametrize("version", VERSIONS)
def test_pipelined_requests_are_answered_and_followed_by_close_notify(secure, authority, version):
    # Reading pauses during each query, with later records already taken from the socket.
    token = base64.b64encode(f"admin:{secure.password}".encode()).decode()
    head = f"POST /v1/query HTTP/1.1\r\nHost: x\r\nAuthorization: Basic {token}\r\n"
    request = head + f"Content-Length: 30000\r\n\r\n{'SELECT 7':30000}"
    with shake(authority.context(version=version), dial(secure.http_port)) as connection:
        connection.sendall((request * 12 + "GET /healthz HTTP/1.0\r\n\r\n").encode())
        answer = read_to_end(connection)
    assert answer.count(b"[[7]]") == 12 and answer.endswith(b'{"status": "ok"}\n')


def test_curl_chooses_http2_by_alpn(secure, authority):
    url = f"https://localhost:{secure.http_port}/healthz"
    command = ["curl", "-sS", "--noproxy", "*", "--cacert", authority.root, "-w", "%{http_version}"]
    assert subprocess.check_output([*command, url], text=True) == '{"status": "ok"}\n2'


def test_other_protocols_old_versions_and_weak_ciphers_are_refused(secure, authority):
    failed = metric(secure, "weir_tls_handshakes_failed_total")
    weak = authority.context(version=ssl.TLSVersion.TLSv1_2)
    weak.set_ciphers("ECDHE-ECDSA-AES128-SHA")
    with pytest.warns(DeprecationWarning):
        old = authority.context(version=ssl.TLSVersion.TLSv1_1)
    old.set_ciphers("ALL:@SECLEVEL=0")
    cases = {"no.application": authority.context("postgresql"), "handshake": weak, "protocol": old}
    for alert, context in cases.items():
        with pytest.raises(ssl.SSLError, match=f"(?i)alert.{alert}"):
            shake(context, dial(secure.http_port))
    wait_until(lambda: metric(secure, "weir_tls_handshakes_failed_total") >= failed + 3)


def test_a_client_over_the_connection_limit_is_told_so_inside_tls(secure, authority):
    with ExitStack() as held, https(secure, authority) as client:
        watcher = held.enter_context(secure.http())
        wait_until(lambda: "\nweir_connections 1\n" in watcher.get("/metrics").text)
        for _ in range(MAX_CONNECTIONS - 1):
            held.enter_context(dial(secure.http_port))
        assert client.get("/healthz").status_code == 429
        with pytest.raises(psycopg.OperationalError, match="too many connections"):
            verified(secure, authority)
    with secure.http() as client:
        wait_until(lambda: "\nweir_connections 1\n" in client.get("/metrics").text)


def test_a_forged_record_ends_the_connection(secure, authority):
    with shake(authority.context(), dial(secure.http_port)) as connection:
        connection.sendall(b"GET /healthz HTTP/1.1\r\n")
        os.write(connection.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        with pytest.raises(ssl.SSLError, match=r"(?i)bad.record.mac"):
            connection.recv(1)


# Plaintext


def test_loopback_may_use_plaintext_on_the_same_ports(secure):
    with secure.connect(sslmode="disable") as connection, secure.http(http2=True) as client:
        assert connection.execute("SELECT 1").fetchall() == [(1,)]
        assert client.get("/healthz").status_code == 200


@beyond_loopback
def test_other_machines_must_use_tls(secure, authority):
    with pytest.raises(psycopg.OperationalError, match="requires TLS from other machines"):
        secure.connect(hostaddr=OUTSIDE, sslmode="disable")
    with secure.http() as client:
        refused = client.post(
            f"http://{OUTSIDE}:{secure.http_port}/v1/query", content=bytes(4 << 20)
        )
    assert refused.status_code == 403 and "use https://" in refused.json()["error"]
    with dial(secure.flight_port, OUTSIDE) as plain:
        (flight := h2.connection.H2Connection()).initiate_connection()
        plain.sendall(flight.data_to_send())
        assert flight.receive_data(read_to_end(plain))[-1].additional_data.endswith(b"grpc+tls://")
    with https(secure, authority, host=OUTSIDE) as client:
        assert client.get("/metrics").status_code == 200
        assert client.get("/metrics", auth=None).status_code == 401


@beyond_loopback
def test_a_cancel_request_opens_no_door_to_plaintext(secure):
    with dial(secure.pg_port, OUTSIDE) as plain:
        plain.sendall(pg.packet(80877102, bytes(8)) + STARTUP)
        assert read_to_end(plain) == b""


# Starting and reloading


def test_a_bad_pair_stops_the_start(make_server, authority):
    (chain, key), (_, other), folder = authority.issue("a"), authority.issue("b"), authority.folder
    openssl(folder, "pkey", "-in", key, "-aes128", "-passout", "pass:secret", "-out", "locked.key")
    (folder / "cut.pem").write_text(chain.read_text()[:-100])
    for pair, complaint in [
        ((folder / "absent.pem", key), "absent.pem: No such file"),
        ((chain, folder / "absent.key"), "absent.key: No such file"),
        ((key, key), "a.key is not a usable PEM certificate"),
        ((folder / "cut.pem", key), "cut.pem is not a usable PEM certificate"),
        ((chain, chain), "a.pem holds no PEM private key"),
        ((chain, folder / "locked.key"), "locked.key is encrypted"),
        ((chain, other), "b.key does not match"),
    ]:
        server = make_server("--tls-cert", pair[0], "--tls-key", pair[1], start=False)
        assert complaint in server.start_refused()
        assert not server.data_dir.exists()
    assert "add --tls-key" in make_server("--tls-cert", chain, start=False).start_refused()


def test_certificates_are_renewed_without_a_restart(make_server, authority, tmp_path):
    chain, key = tmp_path / "chain.pem", tmp_path / "key.pem"
    first, second = authority.issue("first"), authority.issue("second", key=RSA, days=60)
    expired = authority.issue("expired", days=-1)
    shutil.copy(first[0], chain)
    key.symlink_to(first[1])
    server = make_server("--tls-cert", chain, "--tls-key", key)

    def served():
        with shake(authority.context(), dial(server.http_port)) as connection:
            found = connection.getpeercert()
        expiry = metric(server, "weir_tls_certificate_expiry_timestamp_seconds")
        assert expiry == ssl.cert_time_to_seconds(found["notAfter"])
        return found["subject"][0][0][1]

    def point_key_at(path):
        (tmp_path / "next").symlink_to(path)
        (tmp_path / "next").replace(key)

    def reloads():
        return metric(server, 'weir_tls_reloads_total{result="loaded"}')

    with verified(server, authority) as early, https(server, authority, http2=True) as client:
        assert client.get("/healthz").status_code == 200
        os.kill(server.pid, signal.SIGHUP)
        wait_until(lambda: reloads() == 1, "SIGHUP to reload unchanged files")

        for (new_chain, new_key), complaint in [
            (expired, "has expired"),
            ((second[0], first[1]), "does not match"),
        ]:
            point_key_at(new_key)
            shutil.copy(new_chain, chain)
            os.kill(server.pid, signal.SIGHUP)
            wait_until(lambda complaint=complaint: complaint in server.log())
            assert served() == "first"

        point_key_at(second[1])
        wait_until(lambda: reloads() == 2, "the change to be noticed")
        assert served() == "second"
        assert early.execute("SELECT 1").fetchall() == [(1,)]
        assert client.get("/healthz").status_code == 200
        verified(server, authority, channel_binding="require").close()
        with dial(server.http_port) as unfinished:
            unfinished.sendall(b"\x16\x03\x01")
            server.stop()


def test_time_outs_allowed_plaintext_and_what_is_announced(make_server, authority):
    chain, key = authority.issue("brief")
    flags = ("--tls-handshake-timeout", "1s", "--allow-plaintext", "--listen", "0.0.0.0")
    server = make_server(
        *("--tls-cert", os.path.relpath(chain), "--tls-key", key, "--quickstart", *flags),
        env={"WEIR_ADMIN_PASSWORD": None},
    )
    server.host = OUTSIDE or "127.0.0.1"
    with dial(server.http_port) as silent, dial(server.pg_port) as stalled:
        stalled.sendall(SSL_REQUEST)
        assert stalled.recv(1) == b"S"
        stalled.sendall(b"\x16\x03\x01\x02\x00\x01")
        with server.connect(sslmode="disable") as connection:
            assert read_to_end(silent) == read_to_end(stalled) == b""
            assert connection.execute("SELECT 1").fetchall() == [(1,)]

    announced = json.loads((server.data_dir / "server.json").read_text())
    assert announced["tls"] and os.path.isabs(announced["tls_cert"])
    assert chain.samefile(announced["tls_cert"])
    assert "ready, with TLS" in server.log()
    psql, curl = (line for line in server.log().splitlines() if line.startswith("  "))
    script = f"{psql} -Xc '\\conninfo' && {curl} -sS --noproxy '*'"
    output = subprocess.check_output(["bash", "-c", script], text=True)
    assert "TLSv1.3" in output and "[[42]]" in output and "https://" in curl
