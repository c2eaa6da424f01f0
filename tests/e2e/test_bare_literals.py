r"""A bare '{a,b}' or '\x00ff' is an array or bytes where those are wanted, and else a string."""

import pytest


@pytest.mark.parametrize("name", ["braces__stream", "braces"])
def test_a_bare_string_takes_the_type_of_its_place(server, name):
    with server.connect(server.create_catalog(name)) as db:
        db.execute("CREATE TABLE t (id INT, tags TEXT[], counts INT[], s TEXT, j JSON)")
        db.execute(
            r"""INSERT INTO t VALUES (%s, '{}', '{1,NULL}', '{a}', '{}'),
            (2, E'{"a b",c\\\\d}', ARRAY[3], '{}', '{"k": 1}')""",
            [1],
        )
        assert db.execute("FROM t ORDER BY id").fetchall() == [
            (1, [], [1, None], "{a}", {}),
            (2, ["a b", "c\\d"], [3], "{}", {"k": 1}),
        ]
        for condition in ("tags = '{}'", "'{a}' = s AND counts <> '{3}'", "id = ANY('{1,7}')"):
            assert db.execute(f"SELECT id FROM t WHERE {condition}").fetchall() == [(1,)]
        assert db.execute("UPDATE t SET counts = '{}' WHERE counts = '{3}'").rowcount == 1
        found = db.execute("SELECT counts, coalesce(NULL::INT[], '{4}'), '{x}' FROM t WHERE id = 2")
        assert found.fetchall() == [([], [4], "{x}")]

        db.execute("CREATE TABLE b (raw BYTEA, many BYTEA[], s TEXT)")
        db.execute(r"""INSERT INTO b VALUES ('\x005bff', '{"\\x00ff"}', '\x005bff')""")
        found = db.execute(r"FROM b WHERE raw = E'\\x005bff' AND raw <> '\x'")
        assert found.fetchall() == [(b"\0[\xff", [b"\0\xff"], r"\x005bff")]
    server.sql(f"DROP DATABASE {name}")
