"""ADBC's PostgreSQL driver, which moves Arrow data through binary COPY."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest
from adbc_driver_postgresql import dbapi

from targets import COLUMNS

DATA = pa.table(
    {
        "id": pa.array([1, 2], pa.int64()),
        "small": pa.array([-7, None], pa.int16()),
        "x": pa.array([0.5, None], pa.float32()),
        "s": ["é", None],
        "raw": [b"\0\xff", None],
        "ok": [True, None],
        "day": [date(1969, 12, 31), None],
        "naive": [datetime(2026, 1, 2, 3, 4, 5, 678), None],
        "aware": pa.array([datetime(2026, 1, 2, tzinfo=UTC), None], pa.timestamp("us", "UTC")),
        "counts": pa.array([[1, None], None], pa.list_(pa.int32())),
    }
)


@pytest.fixture
def db(target):
    with dbapi.connect(target.url()) as connection:
        yield connection


def fetch(db, query, *parameters):
    with db.cursor() as cursor:
        cursor.execute(query, parameters or None)
        return cursor.fetch_arrow_table()


def test_ingest_in_each_mode(target, db):
    with db.cursor() as cursor:
        for table, mode, copies in (
            ("t", "create", 1),
            ("t", "append", 2),
            ("t", "create_append", 3),
            ("t", "replace", 1),
            ("u", "create_append", 1),
        ):
            assert cursor.adbc_ingest(table, DATA, mode) == 2
            db.commit()
            assert target.sql(f"SELECT count(*) FROM {table}") == [(2 * copies,)]
        assert fetch(db, "SELECT * FROM t ORDER BY id") == DATA
        assert db.adbc_get_table_schema("t") == DATA.schema

        assert cursor.adbc_ingest("scratch", DATA, temporary=True) == 2
        assert fetch(db, "SELECT * FROM scratch ORDER BY id") == DATA
        db.commit()
        cursor.adbc_ingest("prices", pa.table({"p": [Decimal("12.50"), Decimal("-0.01")]}))
        cursor.executemany("INSERT INTO t (id, s) VALUES ($1, $2)", [(3, "c"), (4, None)])
        db.commit()
        assert target.sql("SELECT sum(p) FROM prices") == [(Decimal("12.49"),)]
        assert fetch(db, "SELECT s FROM t WHERE id > $1 ORDER BY id", 2)["s"].to_pylist() == [
            "c",
            None,
        ]
        with pytest.raises(dbapi.ProgrammingError, match="already exists"):
            cursor.adbc_ingest("t", DATA, "create")


def test_browsing(events, db):
    assert db.adbc_get_info()["vendor_name"] == "PostgreSQL"
    assert (db.adbc_current_catalog, db.adbc_current_db_schema) == (events.database, "main")
    objects = db.adbc_get_objects(catalog_filter=events.database).read_all().to_pylist()
    ((schema,),) = (catalog["catalog_db_schemas"] for catalog in objects)
    assert schema["db_schema_name"] == "main"
    tables = {table["table_name"]: table for table in schema["db_schema_tables"]}
    assert {name: t["table_type"] for name, t in tables.items()} == {
        "events": "table",
        "recent": "view",
    }
    columns = sorted(tables["events"]["table_columns"], key=lambda c: c["ordinal_position"])
    assert [column["column_name"] for column in columns] == list(COLUMNS)
    assert columns[2]["remarks"] == "In words"
    assert tables["events"]["table_constraints"] == []
    schema = db.adbc_get_table_schema("events", db_schema_filter="main")
    assert schema == fetch(db, "SELECT * FROM events").schema
    assert schema.field("tags").type == pa.list_(pa.string())
