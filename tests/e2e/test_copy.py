"""COPY FROM STDIN and TO STDOUT, in text, CSV and binary."""

import io
import json

import pytest
from psycopg import errors
from psycopg.types.json import Json

from harness import wait_until
from postgres_values import ASYNCPG_NAMES, ROWS, SELECT, TYPES, for_asyncpg, rows_with_json
from raw_http import metric
from raw_postgres import COPY_DONE, SYNC, RawClient, message, query, run, string

pytest_plugins = ["postgres_fixtures"]

BINARY_HEADER = b"PGCOPY\n\xff\r\n\0" + bytes(8)


def copy_in(db, sql, *pieces):
    cursor = db.cursor()
    with cursor.copy(sql) as copy:
        for piece in pieces:
            copy.write(piece)
    return cursor.rowcount


def copy_out(db, sql):
    with db.cursor().copy(sql) as copy:
        return b"".join(copy)


def load(every, form):
    with every.cursor().copy(f"COPY every FROM STDIN (FORMAT {form})") as copy:
        copy.set_types(TYPES)
        for row in rows_with_json(Json):
            copy.write_row(row)


def rows(db):
    return db.execute("FROM t ORDER BY id").fetchall()


def two_batches():
    return "".join(f"{n}\t{n:0999}\n" for n in range(6000)).encode()


@pytest.mark.parametrize("form", ["text", "binary"])
def test_every_type_passes_through_psycopg(every, form):
    load(every, form)
    assert every.execute(SELECT).fetchall() == ROWS
    with every.cursor().copy(f"COPY ({SELECT}) TO STDOUT (FORMAT {form})") as copy:
        copy.set_types(TYPES)
        assert list(copy.rows()) == ROWS


def test_every_type_survives_each_format(every):
    load(every, "text")
    for options in ("FORMAT text, HEADER", "FORMAT csv, ESCAPE '\\', NULL 'nil'", "FORMAT binary"):
        data = copy_out(every, f"COPY every TO STDOUT ({options})")
        copy_in(every, f"COPY every FROM STDIN ({options})", data)
    assert every.execute(SELECT).fetchall() == [row for row in ROWS for _ in range(8)]


def test_asyncpg_copies_records_and_files(with_asyncpg, every):
    async def use(connection):
        records = for_asyncpg(rows_with_json(json.dumps))
        await connection.copy_records_to_table("every", records=records, columns=ASYNCPG_NAMES)
        exported = io.BytesIO()
        await connection.copy_from_table("every", output=exported, format="csv", header=True)
        exported.seek(0)
        return await connection.copy_to_table("every", source=exported, format="csv", header=True)

    assert with_asyncpg(use) == "COPY 3"
    assert for_asyncpg(every.execute(SELECT)) == for_asyncpg(row for row in ROWS for _ in range(2))


def test_psql_copies_files_and_inline_data(server, db, tmp_path):
    source, target = tmp_path / "in.csv", tmp_path / "out.csv"
    source.write_bytes(b's,id\r\n"a,""b""\nc",1\r\n,2\r\n"",3')
    script = f"""
\\copy t (s, id) FROM '{source}' WITH (FORMAT csv, HEADER match)
COPY t FROM stdin;
4\tinline
\\.
\\copy (FROM t ORDER BY id) TO '{target}' CSV HEADER
"""
    assert server.psql(input=script).stdout == "COPY 3\nCOPY 1\nCOPY 4\n"
    assert target.read_bytes() == b'id,s\n1,"a,""b""\nc"\n2,\n3,""\n4,inline\n'


def test_options_reach_their_columns(db):
    copy_in(db, "COPY t FROM STDIN (FORMAT csv, FORCE_NOT_NULL (s))", "1,\n")
    copy_in(db, "COPY t FROM STDIN (FORMAT csv, FORCE_NULL (s), DELIMITER ';')", '2;""\n')
    copy_in(db, "COPY t (id) FROM STDIN", "3\n")
    assert rows(db) == [(1, ""), (2, None), (3, None)]
    quoted = copy_out(db, "COPY t TO STDOUT (FORMAT csv, FORCE_QUOTE (id), NULL '-')")
    assert sorted(quoted.splitlines()) == [b'"1",', b'"2",-', b'"3",-']


def test_text_keeps_nanoseconds_and_infinities(every):
    columns = "every (c18, c13)"  # TIMESTAMP_NS and DATE
    data = b"2026-01-01 00:00:00.123456789\t-infinity\n"
    copy_in(every, f"COPY {columns} FROM STDIN", data)
    assert copy_out(every, f"COPY {columns} TO STDOUT") == data


def test_bad_data_stores_nothing_and_leaves_the_session_usable(db):
    for form, data, error, words in [
        ("text", b"1\ta\nx\tb\n", errors.InvalidTextRepresentation, 'line 2, column "id"'),
        ("text", b"1\ta\n1.5\tb\n", errors.NumericValueOutOfRange, 'line 2, column "id"'),
        ("text", b"1\t\xff\n", errors.CharacterNotInRepertoire, 'line 1, column "s"'),
        ("text", b"1\ta\n\\N\tb\n", errors.NotNullViolation, 'row 2, column "id"'),
        ("text", b"1\ta\n2\n", errors.BadCopyFileFormat, "line 2: missing data"),
        ("csv", b'1,a\n2,"b\n', errors.BadCopyFileFormat, "line 2: a quoted field"),
        ("binary", BINARY_HEADER + b"\0\2\0\0", errors.BadCopyFileFormat, "row 1: the data ends"),
    ]:
        with pytest.raises(error, match=words):
            copy_in(db, f"COPY t FROM STDIN (FORMAT {form})", data)
    assert copy_in(db, "COPY t FROM STDIN", "9\tgood\n") == 1
    assert rows(db) == [(9, "good")]


def test_a_copy_of_several_batches_is_all_or_nothing(db):
    data = two_batches()
    with pytest.raises(errors.InvalidTextRepresentation, match="line 6001,"):
        copy_in(db, "COPY t FROM STDIN", data, "x\tbad\n", data)
    assert copy_in(db, "COPY t FROM STDIN", data) == 6000
    assert copy_out(db, "COPY (FROM t ORDER BY id) TO STDOUT") == data


def test_copy_belongs_to_its_transaction(db):
    with db.transaction(force_rollback=True):
        copy_in(db, "COPY t FROM STDIN", "1\ta\n")
        assert rows(db) == [(1, "a")]
    assert rows(db) == []


@pytest.mark.parametrize("extended", [False, True])
def test_both_kinds_of_query_copy(raw, db, extended):
    def start(sql):
        return raw.send(run(sql) + SYNC if extended else query(sql))

    def copy(*messages):
        assert start("COPY t FROM STDIN").until("G").endswith("G")
        return raw.ask(*messages, SYNC if extended else b"")

    data = [message("d", piece) for piece in (b"1", b"", b"\ta\n2\t", b"b\n")]
    assert copy(*data, message("f", string("no"))) == "E57014 ZI"
    assert copy(*data, query("SELECT 1"), *data, COPY_DONE) == "E08P01 ZI"
    assert copy(message("d", b"x\ta\n"), *data, COPY_DONE) == "E22P02 ZI"
    assert copy(COPY_DONE) == "C(COPY 0) ZI"
    assert copy(*data, COPY_DONE) == "C(COPY 2) ZI"
    assert rows(db) == [(1, "a"), (2, "b")]

    assert start("COPY t TO STDOUT (FORMAT binary)").until().endswith("H d d d c C(COPY 2) ZI")
    first, _, trailer = raw.bodies("d")
    assert first.startswith(BINARY_HEADER + b"\0\2")
    assert trailer == b"\xff\xff"


def test_a_script_goes_on_after_its_copy(raw, db):
    assert raw.send(query("COPY t FROM STDIN; FROM t; SELEC")).until("G") == "G"
    assert raw.ask(message("d", b"1\ta\n"), COPY_DONE) == "C(COPY 1) T D C(SELECT 1) E42601 ZI"
    assert raw.ask(query("FROM t")) == "T C(SELECT 0) ZI"


@pytest.mark.concurrent
def test_copy_can_be_cancelled_in_either_direction(raw, db):
    raw.send(query("COPY t FROM STDIN"), message("d", b"1\ta\n")).until("G")
    raw.cancel()
    assert raw.ask(COPY_DONE) == "E57014 ZI"
    assert rows(db) == []
    raw.send(query("COPY (SELECT repeat('x', 999) FROM range(100000000)) TO STDOUT")).until("d")
    raw.cancel()
    assert raw.until().endswith("d E57014 ZI")


@pytest.mark.concurrent
def test_stalled_copies_delay_nobody_and_leave_nothing(server, db):
    received = metric(server, "weir_pgwire_copy_rows_received_total")
    stalled = [RawClient(server).sign_in() for _ in range(12)]  # more than there are workers
    for client in stalled:
        client.send(query("COPY t FROM STDIN"), message("d", b"1\tstalled\n2")).until("G")
    stalled[0].send(message("d", two_batches()))
    wait_until(lambda: metric(server, "weir_pgwire_copy_rows_received_total") > received, "a batch")
    assert copy_in(db, "COPY t FROM STDIN", "7\tprompt\n") == 1
    for client in stalled:
        client.close()
    db.execute("FLUSH")
    assert rows(db) == [(7, "prompt")]
