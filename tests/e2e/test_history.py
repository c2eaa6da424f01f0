"""Time travel and DuckLake's functions on a streaming catalog."""

import asyncio
from datetime import UTC, datetime

import asyncpg
import pytest
from psycopg import errors


def test_time_travel_and_the_change_feed(server, catalog):
    with server.connect(catalog) as db:

        def rows(query, parameters=None):
            return db.execute(query, parameters).fetchall()

        def commit(statements):
            db.execute(f"{statements}; FLUSH")
            return rows("FROM current_snapshot()")[0][0]

        first = commit("CREATE TABLE t (id INT, s TEXT); INSERT INTO t VALUES (1, 'a'), (2, 'b')")
        updated = commit("UPDATE t SET s = 'B' WHERE id = 2")
        deleted = commit("DELETE FROM t WHERE id = 1")
        db.execute("ALTER TABLE t ADD n INT; ALTER TABLE t RENAME s TO label")
        db.execute("INSERT INTO t VALUES (3, 'hot', 3)")

        then = db.execute(f"SELECT * FROM t AT (VERSION => {first}) ORDER BY t.id")
        assert [column.name for column in then.description] == ["id", "s"]
        assert then.fetchall() == [(1, "a"), (2, "b")]
        ((time,),) = rows(
            f"SELECT snapshot_time FROM {catalog}.snapshots() WHERE snapshot_id = {updated}"
        )
        assert rows("FROM main.t AT (TIMESTAMP => %s) ORDER BY 1", [time]) == [(1, "a"), (2, "B")]
        assert rows(
            f"SELECT n.*, o.old FROM t n LEFT JOIN {catalog}.main.t AS o(id, old)"
            " AT (VERSION => %s) USING (id) ORDER BY 1",
            [first],
        ) == [(2, "B", None, "b"), (3, "hot", 3, None)]

        changes = [
            (updated, 1, "update_postimage", 2, "B"),
            (updated, 1, "update_preimage", 2, "b"),
            (deleted, 0, "delete", 1, "a"),
        ]
        span = f"'t', {updated}, {deleted})"
        for call in (
            f"ducklake_table_changes('{catalog}', 'main', {span}",
            f"ducklake_table_changes(current_database(), 'main', {span}",
            f"{catalog}.table_changes({span}",
            f"table_changes({span} AS c",
        ):
            assert rows(f"FROM {call} ORDER BY ALL") == changes
        assert rows(f"CALL main.table_insertions({span}") == [(2, "B")]
        assert sorted(rows(f"FROM table_deletions({span}")) == [(1, "a"), (2, "b")]
        assert rows("SELECT table_name FROM table_info()") == [("t",)]
        assert rows(f"SELECT count(*) > 0 FROM ducklake_list_files('{catalog}', 't')") == [(True,)]
        assert rows("SELECT 't AT (VERSION => 1)', 1 AS at") == [("t AT (VERSION => 1)", 1)]

        # Undoing a mistake.
        db.execute(f"UPDATE t SET label = o.s FROM t o AT (VERSION => {first}) WHERE o.id = t.id")
        db.execute(f"INSERT INTO t FROM t AT (VERSION => {first}) WHERE id = 1")
        assert rows("SELECT label FROM t ORDER BY id") == [("a",), ("b",), ("hot",)]

        for query, error, reason in [
            ("FROM t AT (VERSION => 9999)", errors.Error, "No snapshot found"),
            (f"SELECT _weir_time FROM t AT (VERSION => {first})", errors.UndefinedColumn, "_weir"),
            (f"FROM _weir.progress AT (VERSION => {first})", errors.InvalidSchemaName, "_weir"),
            (f"CALL ducklake_expire_snapshots('{catalog}')", errors.FeatureNotSupported, "plain"),
            ("CALL merge_adjacent_files()", errors.FeatureNotSupported, "plain"),
            ("CHECKPOINT", errors.FeatureNotSupported, "FLUSH"),
        ]:
            with pytest.raises(error, match=reason):
                db.execute(query)
        db.execute("DROP TABLE t")
    assert server.sql(f"SELECT count(*) FROM {catalog}.t AT (VERSION => {first})") == [(2,)]


def test_a_snapshot_can_be_a_parameter_of_a_described_statement(server, catalog):
    server.sql("CREATE TABLE t (id INT); INSERT INTO t VALUES (1); FLUSH", catalog)
    ((first,),), then = server.sql("FROM current_snapshot()", catalog), datetime.now(UTC)
    server.sql("INSERT INTO t VALUES (2); FLUSH", catalog)

    async def ask():
        db = await asyncpg.connect(
            host=server.host,
            port=server.pg_port,
            user=server.user,
            password=server.password,
            database=catalog,
        )
        for source, values, expected in [
            ("t AT (VERSION => $1) WHERE id > $2", [first, 0], [1]),
            ("t AT (VERSION => $1) WHERE id > $2", [first + 1, 0], [1, 2]),
            ("t AT (TIMESTAMP => $1)", [then], [1]),
            ("table_changes('t', $1, $2)", [first + 1, first + 1], [2]),
            ("table_changes('t', $1::timestamptz, now())", [then], [2]),
        ]:
            found = await db.fetch(f"SELECT id FROM {source} ORDER BY id", *values)
            assert [row["id"] for row in found] == expected, source
        await db.close()

    asyncio.run(ask())


def test_history_does_not_fix_the_snapshot_of_current_rows(server, catalog):
    """Were the lake read before the log is pinned, rows published in between would be lost."""
    server.sql("CREATE TABLE t (id INT)", catalog)
    server.sql("CREATE DATABASE history_plain")
    with server.connect("history_plain") as db:
        db.execute("BEGIN; CREATE TABLE p (a INT)")  # from here on DuckDB keeps its snapshots
        db.execute(f"FROM {catalog}.snapshots()")
        server.sql("INSERT INTO t VALUES (1); FLUSH", catalog)
        assert db.execute(f"FROM {catalog}.t").fetchall() == [(1,)]
    server.sql("DROP DATABASE history_plain")
