"""A bare '{a,b}' is an array where one is wanted, and stays a string anywhere else."""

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
    server.sql(f"DROP DATABASE {name}")
