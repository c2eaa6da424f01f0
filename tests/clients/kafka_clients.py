"""Runs real Kafka clients. Each has a program in kafka_programs/, with the same commands:

    produce TOPIC           Sends each line of input, KEY<tab>JSON, with the header origin=test.
                            Prints `stored OFFSET` for each, and fails if any is refused.
    consume GROUP TOPIC...  Prints `holds TOPIC...` at each assignment, and
                            `record TOPIC OFFSET JSON`. Commits and leaves when its input ends.
    list                    Prints `topic NAME` and `group NAME`.
    transact                Starts a transactional producer.

A setting such as `codec` arrives as the variable KAFKA_CODEC. All else is at the client's defaults.
"""

import functools
import json
import os
import platform
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from harness import PATIENCE, ROOT, wait_until
from programs import QUICK_JVM, build, go_builds

SOURCES = ROOT / "tests/clients/kafka_programs"
BUILT = ROOT / "build/kafka_programs"
JARS = ROOT / ".deps/kafka"

CLIENTS = ["java3", "java4", "confluent-kafka", "kcat", "kafka-python", "kafkajs"]
CLIENTS += ["franz-go", "sarama"]
OLD = ["old-librdkafka"] if platform.machine() == "x86_64" else []  # which only produces


def codecs_of(client):
    every = ["gzip", "snappy", "lz4", "zstd"]
    return {"kafkajs": every[:1], "old-librdkafka": every[:3]}.get(client, every)


def has_new_go():
    return go_builds(SOURCES / "go/newest.mod")


@functools.cache
def _command(client):
    if client.startswith("java"):
        source = SOURCES / "Main.java"
        javac = ["javac", "-Xlint:all,-path", "-Werror", *(f"-J{option}" for option in QUICK_JVM)]
        build(BUILT / "Main.class", [source], *javac, "-cp", JARS / "java3/*", "-d", BUILT, source)
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        return ["java", *QUICK_JVM, quiet, "-cp", f"{JARS / client}/*:{BUILT}", "Main"]
    if client in ("franz-go", "sarama"):
        program, module = BUILT / "go", SOURCES / "go"
        pins = "newest.mod" if has_new_go() else "go.mod"
        go = ["go", "build", "-buildvcs=false", f"-modfile={pins}", "-o", program]
        build(program, module.iterdir(), *go, folder=module)
        return [program, client]
    if client == "kafkajs":
        return ["node", SOURCES / "main.js"]
    return [sys.executable, SOURCES / "main.py", client]


def row(n):
    """Long and alike, since some clients compress only what shrinks."""
    return n, f"é {n} " + "again and " * 20


class Program:
    """One client, running. As a context manager, it leaves no process behind."""

    def __init__(self, client, settings, *words):
        self.client, self.lines, self._errors = client, [], []
        given = {f"KAFKA_{k.upper()}": str(v) for k, v in settings.items() if v is not None}
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("KAFKA_")}
        local = {"NODE_PATH": ROOT / ".deps/node/node_modules", "LC_ALL": "C.UTF-8"}
        self.process = subprocess.Popen(
            [*_command(client), *words],
            env=inherited | given | local,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
            process_group=0,  # kcat is a grandchild
        )
        outputs = (self.lines, self.process.stdout), (self._errors, self.process.stderr)
        self._readers = [threading.Thread(target=to.extend, args=[of]) for to, of in outputs]
        for reader in self._readers:
            reader.start()

    def __enter__(self):
        return self

    def __exit__(self, kind, failure, trace):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.wait()
        blamed = [client for client in CLIENTS + OLD if client in str(failure)]
        if failure and (self.client in blamed or not blamed):
            failure.add_note(f"{self.client} ended with:\n{''.join(self.lines[-5:])}{self.errors}")

    @property
    def errors(self):
        return "".join(self._errors)[-4000:]

    def said(self, word):
        """The rest of each line so far that starts with the word."""
        parts = (line.rstrip("\n").partition(" ") for line in self.lines[:])
        return [rest for first, _, rest in parts if first == word]

    def send(self, ids):
        for n, text in map(row, ids):
            self.process.stdin.write(f"key{n}\t{json.dumps({'id': n, 's': text})}\n")
        self.process.stdin.flush()

    @property
    def offsets(self):
        return sorted(map(int, self.said("stored")))

    def wait_until(self, condition, what):
        wait_until(lambda: condition() or self.process.poll() is not None, f"{self.client} {what}")
        assert self.process.poll() is None, f"{self.client} exited with {self.process.returncode}"

    def wait(self):
        """Ends its input, and returns its exit code."""
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        code = self.process.wait(PATIENCE)
        for reader in self._readers:
            reader.join()
        return code

    def finish(self):
        assert self.wait() == 0, f"{self.client} exited with {self.process.returncode}"


def produce(client, settings, topic, ids):
    """Returns the offsets that it was told."""
    with Program(client, settings, "produce", topic) as producer:
        producer.send(ids)
        producer.finish()
    return producer.offsets


def side_by_side(check, clients):
    """For checks that mostly wait on clients' own timers. Raises every failure."""
    with ThreadPoolExecutor(len(clients)) as pool:
        outcomes = {client: pool.submit(check, client) for client in clients}
    if failures := {name: f.exception() for name, f in outcomes.items() if f.exception()}:
        raise BaseExceptionGroup(f"failed with {', '.join(failures)}", list(failures.values()))
