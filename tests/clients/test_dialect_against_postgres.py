"""What is respelled for DuckDB gives PostgreSQL's answer, in the same text."""

import pytest

MOMENT = "TIMESTAMP '2021-01-03 04:05:06.789'"

# DuckDB alone would refuse these.
ANYWHERE = [
    "'ABC' ~* 'b', 'ABC' !~* 'b', NOT 'a' || 'b' ~* 'AB$'",
    "'abc' OPERATOR(pg_catalog.~) 'b' COLLATE pg_catalog.default, 7 OPERATOR(pg_catalog./) 2",
    "pg_catalog.lower('A'), '1'::pg_catalog.int4, 'x'::name, 'y'::\"char\", '[1]'::jsonb",
    r"""'{1,NULL,3}'::int[], '{"a b", c ,"\"",NULL,"NULL"}'::text[], '{}'::int[]""",
    "2 = ANY('{1,2}'), 'a' <> ALL('{b,c}'), 2 > ANY('{1,3}'::int[]), ARRAY[1, 2] @> '{2}'",
    "array_upper(ARRAY[4, 5], 1), array_lower(ARRAY[4], 1), array_upper('{}'::int[], 1)",
    "array_remove(ARRAY[1, NULL, 2], 1), array_remove(ARRAY[1, NULL], NULL), btrim('xax', 'x')",
    """'{"a/b": [1, {"c": "d"}]}'::json #>> '{a/b,1,c}', '{"a": [7]}'::json #> '{a,0}'""",
    "substring('abc' FROM 'b.'), substring('abc' FROM 'a(.)'), substring('abc' FROM 'x')",
    "(regexp_match('a1', '(.)(.)'))[2], (regexp_match('a1', '(x)'))[1]",
    f"""to_char({MOMENT}, 'YYYY-MM-DD"T"HH24:MI:SS.MS Q IYYY-IW Dy MONTH|FMMonth FMHH12 am')""",
    "to_char(NULL::date, 'YYYY'), to_date('3 Jan 2021', 'DD Mon YYYY')",
    "to_timestamp('20210103040506', 'YYYYMMDDHH24MISS')",
    "'pg_class'::regclass || '!', 1259 = 'pg_class'::regclass, ARRAY[23, 25]::regtype[]",
    "('7 8'::int2vector)[0], '7 8'::oidvector::text, CAST('int' AS regtype)::oid",
    "json_build_object('a', json_build_array(1, 'b'))->'a'->>1",
    r"convert_from('\xc3a9'::bytea, 'UTF8')",
    "initcap('hi THOMAS-o''neil 2nd'), initcap(''), initcap(NULL)",
    "json_agg(n ORDER BY n DESC)->>0, json_agg(n)->>2 FROM (VALUES (1), (2)) v(n)",
    "json_agg(1) WHERE false",
    "current_user, session_user, user, current_role",
]

# DuckDB has these too, with other answers.
DIFFERING = [
    "7 / 2, -7 / 2, 7 / 2::float8, 1 + 6 / 4 * 2",
    "'abc' ~ 'b', 'abc' !~ 'b', E'a\\nb' ~ 'a.b'",
    r"'a_' LIKE 'a\_', 'ab' NOT ILIKE 'A\_', 'a%' LIKE 'a!%' ESCAPE '!'",
    "format('%s %I', 1, 'B'), pg_typeof(1::int8), cardinality(ARRAY[1, 2])",
    "array_length('{}'::int[], 1), substring('abc', 'b.')",
    "generate_series(1, 3) AS Mixed",
    "(SELECT max(n) FROM generate_series(1, 3) n), (SELECT sum(x) FROM unnest(ARRAY[1, 2]) x)",
    "1 AS at, 2 show",
]


def answer(connection, query):
    result = connection.execute(query).pgresult
    width = range(result.nfields)
    rows = [[result.get_value(r, c) for c in width] for r in range(result.ntuples)]
    return [result.fname(c) for c in width], rows


def test_what_duckdb_lacks_is_respelled_anywhere(server, postgres):
    with server.connect() as weir, postgres.connect() as real:
        ours = {items: answer(weir, f"SELECT {items}")[1] for items in ANYWHERE}
        assert ours == {items: answer(real, f"SELECT {items}")[1] for items in ANYWHERE}


@pytest.mark.parametrize(
    ("dialect", "source"), [("postgres", ""), ("duckdb", "FROM pg_am WHERE oid = 2")]
)
def test_postgresqls_meaning_holds_on_request_and_in_the_catalog(server, postgres, dialect, source):
    queries = [f"SELECT {items} {source}" for items in DIFFERING]
    with server.connect(options=f"-c weir.dialect={dialect}") as weir, postgres.connect() as real:
        assert {q: answer(weir, q) for q in queries} == {q: answer(real, q) for q in queries}


def test_select_into_makes_a_table(target):
    with target.connect() as connection:
        made = connection.execute("WITH c AS (SELECT 1 AS a) SELECT a, 'x' AS b INTO t FROM c")
        assert made.statusmessage == "SELECT 1"
        connection.execute('SELECT a + 1 AS a INTO TABLE main."u v" FROM t UNION ALL SELECT 5')
    assert target.sql('SELECT a, b FROM t UNION SELECT a, NULL FROM "u v" ORDER BY 1') == [
        (1, "x"),
        (2, None),
        (5, None),
    ]
