"""BoilStream's forms for creating, listing and attaching catalogs, and COMMENT ON DATABASE."""

import psycopg
import pytest


def attach(connection, catalog, alias):
    query = "SELECT catalog_id FROM boilstream_ducklakes() WHERE catalog_name = %s"
    (uuid,) = connection.execute(query, [catalog]).fetchone()
    return connection.execute(f"PRAGMA boilstream_attach_ducklake('{uuid}', '{alias}')").fetchall()


def descriptions(server):
    return dict(server.sql("SELECT catalog_name, description FROM weir_ducklakes()"))


def test_a_boilstream_script_runs_and_descriptions_last(make_server):
    server = make_server()
    done = server.psql(
        "-q",
        input=r"""
        INSTALL boilstream FROM community;
        LOAD boilstream;
        PRAGMA boilstream_login('https://localhost/ada@example.com', 'hunter2', '123456');
        PRAGMA boilstream_create_ducklake('shop__stream', 'Ada''s orders') \gset
        PRAGMA boilstream_create_ducklake('plain') \g /dev/null
        PRAGMA boilstream_attach_ducklake(:'catalog_id', 'mine') \g /dev/null
        USE mine;
        CREATE TABLE t (id BIGINT);
        INSERT INTO t VALUES (7);
        SELECT current_database(), id FROM t;
        SELECT table_name FROM weir_streams();
        """,
    )
    assert done.stdout.splitlines() == ["shop__stream|7", "t"]
    assert done.stderr.count("already signed in as admin") == 3
    assert "hunter2" not in done.stderr + server.log()
    assert server.sql("FROM boilstream_ducklakes()") == server.sql("FROM weir_ducklakes()")
    assert descriptions(server) == {
        "admin__stream": None,
        "shop__stream": "Ada's orders",
        "plain": None,
    }

    server.sql("COMMENT ON DATABASE PLAIN IS E'two\\nlines'")
    server.sql("COMMENT ON DATABASE admin__stream IS 'gone'")
    server.sql("COMMENT ON DATABASE admin__stream IS NULL")
    expected = {"admin__stream": None, "shop__stream": "Ada's orders", "plain": "two\nlines"}
    assert descriptions(server) == expected
    assert descriptions(server.restart(kill=True)) == expected


def test_an_alias_qualifies_relations_and_nothing_else(server, catalog):
    with server.connect() as db:
        ((outcome, name, _),) = attach(db, catalog, "a")
        assert (outcome, name) == ("attached", catalog)
        db.execute("CREATE TABLE IF NOT EXISTS a.t (id INT, a STRUCT(id INT, ts DATE))")
        db.execute("INSERT INTO A.main.t VALUES (%s, {id: 10, ts: '2026-01-02'})", [1])
        with db.cursor().copy('COPY "a".t (id) FROM STDIN') as copy:
            copy.write_row([2])
        for query, expected in {
            "SELECT sum(id) FROM a.t": 3,
            "SELECT sum(a.t.id) FROM a.t": 3,
            "SELECT sum(a.id) FROM a.t": 10,  # the struct
            "SELECT sum(a.id) FROM a.t AS a": 3,  # the correlation name
            "SELECT max(extract(year FROM a.ts)) FROM a.t": 2026,
            "SELECT count(*) FROM a.t WHERE 10 IS DISTINCT FROM a.id": 1,
            "SELECT count(*) FROM a.t x, (a.t y JOIN a.t z ON y.id = z.id), a.t": 8,
            "SELECT id FROM a.t ORDER BY id, a.id LIMIT 1": 1,
            "SELECT (SELECT count(*) FROM a.t) + coalesce(NULL, a.id) FROM a.t WHERE id = 1": 12,
            "SELECT 'FROM a.t'": "FROM a.t",
        }.items():
            assert db.execute(query).fetchall() == [(expected,)], query
        with pytest.raises(psycopg.ProgrammingError):
            server.sql("FROM a.t")
        db.execute("DROP TABLE a.t")
    assert server.sql("FROM weir_streams()", catalog) == []


def test_an_alias_ends_with_detach_discard_or_its_database(server, catalog):
    def recreate():
        server.sql(f"DROP DATABASE {catalog}")
        server.create_catalog(catalog)

    with server.connect() as db:
        for end in (lambda: db.execute("DETACH a"), lambda: db.execute("DISCARD ALL"), recreate):
            attach(db, catalog, "a")
            db.execute("USE a; USE weir")
            end()
            with pytest.raises(psycopg.errors.InvalidCatalogName):
                db.execute("USE a")


def test_refusals_name_their_cause(server, catalog):
    with server.connect() as db:
        for alias in ("a", "a", catalog):
            attach(db, catalog, alias)
        for alias, cause in {
            "a": "already attached",
            catalog: "another database's name",
            "temp": "reserved",
            "": "reserved",
            "x" * 64: "63 bytes",
        }.items():
            with pytest.raises(psycopg.Error, match=cause):
                attach(db, "admin__stream", alias)
        for query, cause in {
            "PRAGMA boilstream_attach_ducklake('nonsense', 'b')": "no database has the id",
            f"PRAGMA boilstream_create_ducklake('{catalog}')": "already exists",
            "PRAGMA boilstream_create_ducklake(7)": "expected a string",
            f"COMMENT ON DATABASE {catalog} IS '{'x' * 1024}'": "1024 bytes",
            "COMMENT ON DATABASE absent IS 'x'": "does not exist",
            "INSTALL spatial": "not supported",
            f"DETACH {catalog}": "only an alias",
        }.items():
            with pytest.raises(psycopg.Error, match=cause):
                db.execute(query)
        with pytest.raises(psycopg.errors.ProgramLimitExceeded, match="64 aliases"):
            for number in range(64):
                attach(db, catalog, f"alias{number}")
