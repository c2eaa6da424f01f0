"""psql's \\copy, both ways."""

import pytest

from targets import ROWS, SELECT


def psql(target, script):
    return target.run("psql", "-XAt", "-v", "ON_ERROR_STOP=1", input=script).splitlines()


def test_a_table_goes_out_and_back_in_each_format(events, tmp_path):
    for options in ("", "csv header", "WITH (FORMAT csv, DELIMITER ';', NULL 'none')", "binary"):
        script = rf"""
            \copy events TO '{tmp_path}/rows' {options}
            CREATE TABLE back AS SELECT * FROM events LIMIT 0;
            \copy back FROM '{tmp_path}/rows' {options}
            """
        assert psql(events, script) == ["COPY 10", "SELECT 0", "COPY 10"]
        assert events.sql("SELECT * FROM back ORDER BY id") == ROWS
        events.sql("DROP TABLE back")


def test_inline_rows_and_a_query(events):
    script = '\\copy events (id, s) FROM stdin csv\n11,"a,b"\n12,\n\\.\n'
    script += "\\copy (SELECT id, s FROM events WHERE id > 10 ORDER BY id) TO stdout csv header\n"
    assert psql(events, script) == ["COPY 2", "id,s", '11,"a,b"', "12,"]


def test_a_bad_line_stores_nothing(events):
    with pytest.raises(AssertionError, match="line 2"):
        psql(events, "\\copy events (id) FROM stdin\n11\ntwelve\n\\.\n")
    assert events.sql(SELECT) == ROWS
