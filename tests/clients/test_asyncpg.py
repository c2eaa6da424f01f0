"""asyncpg, which is all binary and looks unknown types up in pg_catalog."""

import asyncio

import asyncpg
import pytest

from targets import COLUMNS, ROWS, SELECT, row, rows

INSERT = f"INSERT INTO events VALUES ({', '.join(f'${n + 1}' for n in range(len(COLUMNS)))})"


def run(target, work):
    async def connected():
        db = await asyncpg.connect(target.url())
        try:
            await work(db)
        finally:
            await db.close()

    asyncio.run(connected())


def plain(records):
    return [tuple(record) for record in records]


def test_arrays_are_introspected(events):
    async def work(db):
        assert await db.execute(INSERT, *row(11)) == "INSERT 0 1"
        await db.executemany(INSERT, rows(12, 20))
        assert plain(await db.fetch(SELECT)) == rows(1, 20)
        among = await db.prepare("SELECT array_agg(day ORDER BY id) FROM events WHERE id = ANY($1)")
        assert [parameter.name for parameter in among.get_parameters()] == ["int8[]"]
        assert await among.fetchval([1, 2]) == [row(1)[6], row(2)[6]]
        await db.set_type_codec("json", encoder=str, decoder=len, schema="pg_catalog")
        assert await db.fetchval("SELECT '[1]'::json") == 3

    run(events, work)


def test_copy_both_ways(events, tmp_path):
    async def work(db):
        assert await db.copy_records_to_table("events", records=rows(11, 30)) == "COPY 20"
        await db.copy_records_to_table(
            "events", records=[(35,)], columns=["id"], schema_name="main"
        )
        query = "SELECT id FROM events WHERE id > $1 ORDER BY id"
        assert await db.copy_from_query(query, 29, output=tmp_path / "out") == "COPY 2"

    run(events, work)
    assert (tmp_path / "out").read_text() == "30\n35\n"
    assert events.sql(SELECT) == [*rows(1, 30), row(35)]


def test_cursors_and_savepoints(events):
    async def work(db):
        async with db.transaction():
            assert plain([record async for record in db.cursor(SELECT, prefetch=3)]) == ROWS
            cursor = await db.cursor(SELECT)
            assert await cursor.forward(4) == 4
            with pytest.raises(asyncpg.UndefinedColumnError):
                async with db.transaction():
                    await db.fetch("SELECT absent FROM events")
            assert plain(await cursor.fetch(2)) == ROWS[4:6]

    run(events, work)


def test_a_pool_resets_its_connection(target):
    async def work():
        async with asyncpg.create_pool(target.url(), min_size=1, max_size=1) as pool:
            async with pool.acquire() as db:
                process = db.get_server_pid()
                await db.execute("SET TIME ZONE 'Asia/Tokyo'")
                await db.execute("DECLARE held CURSOR WITH HOLD FOR SELECT 1")
            assert await pool.fetchval("SELECT pg_backend_pid()") == process
            assert await pool.fetchval("SHOW TimeZone") == "UTC"
            with pytest.raises(asyncpg.InvalidCursorNameError):
                await pool.execute("CLOSE held")
            with pytest.raises(TimeoutError):  # which cancels the query
                endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n FROM r)"
                await pool.fetchval(f"{endless} SELECT count(*) FROM r", timeout=0.2)
            assert await pool.fetchval("SELECT pg_backend_pid()") == process

    asyncio.run(work())
