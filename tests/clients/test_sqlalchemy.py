"""SQLAlchemy's PostgreSQL dialect, and pandas on top of it."""

from datetime import UTC, datetime
from decimal import Decimal

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from targets import COLUMNS, ROWS, rows


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(request, target):
    engine = sa.create_engine(target.url(f"postgresql+{request.param}"))
    yield engine
    engine.dispose()


def test_reflection(events, engine):
    events.sql("CREATE SCHEMA other")
    events.sql("CREATE TABLE other.d (n INTEGER DEFAULT 7, stamp TIMESTAMP)")
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "main"
    assert inspector.get_schema_names() == ["information_schema", "main", "other"]
    assert inspector.get_table_names() == ["events"]
    assert inspector.get_view_names() == ["recent"]
    assert "events" in inspector.get_view_definition("recent")
    assert inspector.has_table("d", "other") and not inspector.has_table("d")
    assert inspector.get_table_comment("events") == {"text": "What happened"}
    assert inspector.get_pk_constraint("events")["constrained_columns"] == []
    for listing in ("foreign_keys", "indexes", "unique_constraints", "check_constraints"):
        assert getattr(inspector, f"get_{listing}")("events") == []
    for listing in ("sequence_names", "materialized_view_names", "enums", "domains"):
        assert getattr(inspector, f"get_{listing}")() == []
    n, stamp = inspector.get_columns("d", "other")
    assert (n["default"], stamp["default"], stamp["type"].timezone) == ("7", None, False)

    metadata = sa.MetaData()
    metadata.reflect(engine, views=True)
    assert sorted(metadata.tables) == ["events", "recent"]
    table = metadata.tables["events"]
    declared = {
        c.name: c.type.compile(engine.dialect) + ("" if c.nullable else " NOT NULL")
        for c in table.c
    }
    spelled_out = {"ts": "TIMESTAMP WITH TIME ZONE"}
    assert declared == {name: form for name, (form, _) in COLUMNS.items()} | spelled_out
    assert table.c.s.comment == "In words"

    with engine.begin() as db:
        db.execute(table.insert(), [dict(zip(COLUMNS, r, strict=True)) for r in rows(11, 20)])
    with engine.connect().execution_options(yield_per=3) as db:
        assert db.execute(table.select().order_by(table.c.id)).all() == rows(1, 20)
        words = sa.select(sa.func.count()).where(table.c.s.ilike("IT%"), table.c.id.in_([1, 5, 6]))
        assert db.scalar(words) == 2
    assert events.sql("SELECT * FROM events WHERE id <= 10 ORDER BY id") == ROWS


class Base(orm.DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"
    id: orm.Mapped[int] = orm.mapped_column(sa.BigInteger)
    item: orm.Mapped[str] = orm.mapped_column(sa.String(40), comment="What was bought")
    price: orm.Mapped[Decimal] = orm.mapped_column(sa.Numeric(9, 2))
    placed: orm.Mapped[datetime] = orm.mapped_column(sa.DateTime(timezone=True))
    state: orm.Mapped[str] = orm.mapped_column(server_default="new")
    extra: orm.Mapped[dict | None] = orm.mapped_column(sa.JSON)
    # A lake enforces no key, so only the mapper knows of it.
    __mapper_args__ = {"primary_key": [id]}


def test_the_orm_creates_writes_and_drops(target, engine):
    noon = datetime(2026, 1, 2, 12, tzinfo=UTC)
    Base.metadata.create_all(engine)
    Base.metadata.create_all(engine)  # finds that it exists
    with orm.Session(engine) as session:
        session.add_all(
            Order(id=n, item=f"tea {n}", price=Decimal("1.50") * n, placed=noon, extra={"n": n})
            for n in (1, 2, 3)
        )
        session.commit()
        first = session.get(Order, 1)
        assert (first.state, first.placed, first.extra) == ("new", noon, {"n": 1})
        first.state = "paid"
        session.delete(session.get(Order, 2))
        session.commit()
        assert session.scalar(sa.select(sa.func.sum(Order.price))) == Decimal("6.00")
    assert target.sql("SELECT id, state FROM orders ORDER BY id") == [(1, "paid"), (3, "new")]
    Base.metadata.drop_all(engine)
    assert sa.inspect(engine).get_table_names() == []


def test_pandas(engine):
    frame = pd.DataFrame(
        {
            "n": [1, 2, 3],
            "x": [0.1, None, 1e300],
            "Full Name": ["é", None, "it's 100%"],
            "ok": [True, False, True],
            "naive": pd.to_datetime(["2026-01-02 03:04:05.678", None, "1960-01-01 00:00:00.000"]),
            "aware": pd.date_range("2026-01-01", periods=3, tz="UTC"),
        }
    )
    frame[["n"]].to_sql("frame", engine)  # with an index on the frame's own
    assert list(pd.read_sql_table("frame", engine)) == ["index", "n"]
    frame[:1].to_sql("frame", engine, if_exists="replace", index=False)
    frame[1:2].to_sql("frame", engine, if_exists="append", index=False)
    frame[2:].to_sql("frame", engine, if_exists="append", index=False, method="multi")
    with pytest.raises(ValueError, match="already exists"):
        frame.to_sql("frame", engine)

    whole = pd.read_sql_table("frame", engine).sort_values("n", ignore_index=True)
    pd.testing.assert_frame_equal(whole, frame)
    query = sa.text("SELECT * FROM frame WHERE n > :least ORDER BY n")
    pd.testing.assert_frame_equal(pd.read_sql(query, engine, params={"least": 0}), frame)
    chunks = pd.read_sql("SELECT n FROM frame ORDER BY n", engine, chunksize=2)
    assert [list(chunk.n) for chunk in chunks] == [[1, 2], [3]]
