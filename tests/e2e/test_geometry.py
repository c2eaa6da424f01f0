"""GEOMETRY columns through every interface, hot and published."""

import struct

import duckdb
import numpy as np
import psycopg
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from random_tables import (
    GEOMETRY,
    assert_same,
    columns_sql,
    every_type,
    list_of,
    map_of,
    random_table,
)


def point(x, y):
    return struct.pack("<BIdd", 1, 1, x, y)


def test_random_geometries_round_trip_hot_and_published(server, catalog):
    schema = every_type([GEOMETRY]) | {"l": list_of(GEOMETRY), "m": map_of(GEOMETRY, GEOMETRY)}
    server.sql(f"CREATE TABLE t ({columns_sql(schema)})", catalog)
    parts = [random_table(schema, 100, seed, 100 * seed) for seed in range(2)]
    for count, part in enumerate(parts, 1):
        server.ingest(catalog, "t", part)
        result = server.arrow("FROM t ORDER BY id", catalog)
        assert_same(result, pa.concat_tables(parts[:count]))
        server.sql("FLUSH", catalog)
    assert result.field("c_geometry").metadata[b"ARROW:extension:name"] == b"geoarrow.wkb"
    with server.lake(catalog) as lake:
        result = lake.sql(f"SELECT id, {', '.join(schema)} FROM t ORDER BY id").to_arrow_table()
        assert_same(result, pa.concat_tables(parts))
        [(path,), *_] = lake.sql("SELECT DISTINCT filename FROM t").fetchall()
    assert pq.read_table(path)["c_geometry"].to_pylist() in [
        part["c_geometry"].to_pylist() for part in parts
    ]

    # DuckDB reads our text as the same value, and we read DuckDB's.
    rows = server.sql("SELECT c_geometry, c_geometry::VARCHAR FROM t ORDER BY id", catalog)
    expected = pa.concat_tables(parts)["c_geometry"].to_pylist()
    ours, theirs = map(list, zip(*rows, strict=True))
    with duckdb.connect() as db:
        read = db.execute("SELECT ST_AsWKB(unnest(?)::GEOMETRY)", [ours]).fetchall()
    assert [value for (value,) in read] == expected
    server.sql("CREATE TABLE u (id INT, g GEOMETRY)", catalog)
    server.ingest(catalog, "u", pa.table({"id": range(len(theirs)), "g": theirs}))
    assert server.arrow("FROM u ORDER BY id", catalog)["g"].to_pylist() == expected


@pytest.mark.parametrize("odd", [None, "POINT EMPTY", "POLYGON EMPTY"])
def test_box_filters_find_exactly_their_rows(server, catalog, odd):
    """Boxes as stock DuckLake writes them would lose the first point and match the odd value."""
    query = """SELECT (SELECT count(*) FROM t WHERE g && 'POINT(1.0000001 2)'::GEOMETRY),
                      (SELECT count(*) FROM t WHERE g && 'LINESTRING(-9 -9, 9 9)'::GEOMETRY)"""
    server.sql("CREATE TABLE t (g GEOMETRY)", catalog)
    with server.connect(catalog) as connection:
        for file in (["POINT(1.0000001 2)", "POINT(0 0)"], ["POINT(3 3)", odd], [odd]):
            server.ingest(catalog, "t", pa.table({"g": pa.array(file, pa.string())}))
            connection.execute("FLUSH")
            assert connection.execute(query).fetchall() == [(1, 3 if odd in file else 2)]


def test_each_row_group_has_a_box_and_the_table_covers_them_all(server, catalog):
    points = np.zeros(700_000, [("order", "u1"), ("code", "<u4"), ("x", "<f8"), ("y", "<f8")])
    points["order"], points["code"], points["x"] = 1, 1, np.arange(len(points))
    column = pa.Array.from_buffers(pa.binary(21), len(points), [None, pa.py_buffer(points.data)])
    server.sql("CREATE TABLE t (g GEOMETRY)", catalog)
    server.ingest(catalog, "t", pa.table({"g": column}))
    server.sql("FLUSH", catalog)
    with server.lake(catalog) as lake:
        paths = [path for (path,) in lake.sql("SELECT DISTINCT filename FROM t").fetchall()]
        query = "SELECT geo_bbox.xmax - geo_bbox.xmin, num_values, geo_types"
        query += " FROM parquet_metadata(?) WHERE path_in_schema = 'g'"
        groups = lake.execute(query, [paths]).fetchall()
        assert len(groups) > 1
        for width, rows, types in groups:
            assert (round(width), types) == (rows - 1, ["point"])
        for x in (0, len(points) - 1):
            query = f"SELECT count(*) FROM t WHERE g && 'POINT({x} 0)'::GEOMETRY"
            assert lake.sql(query).fetchall() == [(1,)]


def test_postgres_clients_send_text_or_bytes_and_get_text(server, catalog):
    server.sql("CREATE TABLE t (g GEOMETRY DEFAULT 'POINT(1 2)', l GEOMETRY[])", catalog)
    with server.connect(catalog) as connection:
        connection.execute("INSERT INTO t DEFAULT VALUES")
        connection.execute("INSERT INTO t (g) VALUES ('point(1 2)'), ('POINT(1 2)'::GEOMETRY)")
        for value in ("POINT(1 2)", point(1, 2), point(1, 2).hex()):
            connection.execute("INSERT INTO t (g) VALUES (%t), (%b)", [value, value])
        connection.execute("INSERT INTO t (l) VALUES (%s)", [["LINESTRING(0 0,1 1)", None]])
        for form in ("text", "csv", "binary"):
            with connection.cursor().copy(f"COPY t TO STDOUT (FORMAT {form})") as copy:
                data = b"".join(copy)
            with connection.cursor().copy(f"COPY t FROM STDIN (FORMAT {form})") as copy:
                copy.write(data)
        query = "SELECT g, l, count(*) FROM t WHERE g = %s GROUP BY ALL ORDER BY 3"
        expected = [("POINT (1 2)", ["LINESTRING (0 0, 1 1)", None], 8), ("POINT (1 2)", None, 72)]
        for binary in (False, True):
            assert connection.execute(query, ["POINT(1 2)"], binary=binary).fetchall() == expected


def test_what_ducklake_would_not_keep_is_refused(server, catalog):
    with pytest.raises(psycopg.errors.FeatureNotSupported, match="coordinate reference system"):
        server.sql("CREATE TABLE t (g GEOMETRY('OGC:CRS84')[])", catalog)
    server.sql("CREATE TABLE t (g GEOMETRY)", catalog)
    for value, cause in [
        (struct.pack("<BIIdd", 1, 0x20000001, 4326, 1, 2), "SRID"),
        ("SRID=4326;POINT(1 2)", "SRID"),
        (point(1, float("inf")), "infinite"),
        (point(1, 2)[:-1], "not a GEOMETRY"),
    ]:
        response = server.ingest(catalog, "t", pa.table({"g": [value]}), check=False)
        assert response.is_client_error
        assert cause in response.text
    mixed = struct.pack("<BII", 1, 1004, 1) + point(1, 2)  # a flat point in a MULTIPOINT Z
    source = f"unnest(['{mixed.hex()}']) hex(h)"
    with pytest.raises(psycopg.DataError, match="malformed"):
        server.sql(f"INSERT INTO t SELECT ST_GeomFromWKB(unhex(h)) FROM {source}", catalog)
    assert server.sql("FROM t", catalog) == []
