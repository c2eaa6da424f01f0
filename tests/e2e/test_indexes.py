"""CREATE INDEX is checked, and then passed over."""

import psycopg
import pytest


@pytest.mark.parametrize("name", ["indexed__stream", "indexed"])
def test_an_index_that_changes_no_answer_is_skipped(server, name):
    notices = []
    with server.connect(server.create_catalog(name)) as db:
        db.execute("CREATE TABLE t (id INT, s TEXT)")
        db.add_notice_handler(lambda notice: notices.append(notice.message_primary))
        for statement in (
            "CREATE INDEX i ON t (id)",
            "CREATE INDEX ON main.t (id)",
            "CREATE INDEX IF NOT EXISTS i ON t USING btree (id DESC, lower(s))",
            "DROP INDEX IF EXISTS i",
        ):
            assert db.execute(statement).statusmessage == " ".join(statement.split()[:2])
        assert notices == ["a lake has no indexes, skipping"] * 4
        for statement, refusal in {
            "CREATE UNIQUE INDEX i ON t (id)": psycopg.errors.FeatureNotSupported,
            "CREATE INDEX i ON absent (id)": psycopg.errors.UndefinedTable,
            "CREATE INDEX i ON t (absent)": psycopg.errors.UndefinedColumn,
            "DROP INDEX i": psycopg.errors.UndefinedObject,
        }.items():
            with pytest.raises(refusal):
                db.execute(statement)
        assert db.execute("FROM pg_indexes WHERE tablename = 't'").fetchall() == []
    server.sql(f"DROP DATABASE {name}")
