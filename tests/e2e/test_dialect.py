"""The rewriter leaves DuckDB's SQL alone. What it respells is tested in tests/clients."""

import duckdb
import psycopg
import pytest

SETUP = """
CREATE TABLE t (id INT, s TEXT, "user" TEXT, session_user TEXT, jsonb INT, ctid INT, element INT,
                xmin INT, public STRUCT(pg_class STRUCT(a INT)));
INSERT INTO t VALUES (7, 'a_b\\', 'ada', 'bo', 1, 2, 3, 4, {pg_class: {a: 5}});
INSERT INTO t (id, session_user, user) VALUES (8, 'cy', 'di');
CREATE TABLE pg_type (own TEXT); INSERT INTO pg_type VALUES ('mine');
CREATE TEMP TABLE scratch (current_schema TEXT, jsonb INT); INSERT INTO scratch VALUES ('x', 1)"""

# Each has something that a rewrite starts from.
DUCKDB = [
    "SELECT user, session_user, t.session_user, jsonb, ctid, xmin FROM t ORDER BY id",
    "SELECT public.pg_class.a, t.public.pg_class.a FROM t ORDER BY id",
    "SELECT current_schema, jsonb FROM scratch",
    "SELECT user FROM (VALUES (1)) v(user)",
    "SELECT current_user + 1 FROM (SELECT 1 AS current_user)",
    "WITH c(current_catalog) AS (SELECT 1) SELECT current_catalog FROM c",
    "SELECT 1 AS user, user + 1",
    "SELECT user: 1, {user: 2}.user, struct_pack(user := 3).user",
    "SELECT list_transform([1], lambda user: user + 1)[1]",
    "SELECT list_transform([1], user -> user + 1)[1]",
    "SELECT own FROM pg_type",
    "WITH pg_class AS (SELECT 1 AS relname) SELECT relname / 2 FROM pg_class",
    "SELECT pg_class.id / 2 FROM t pg_class ORDER BY id",
    "FROM pg_class: t SELECT pg_class.id / 2 ORDER BY id",
    "SELECT unnest(generate_series(1, 2)) AS n FROM s: information_schema.schemata LIMIT 1",
    "SELECT id / 2, s ~ 'a', s !~ 'a', s LIKE '%\\', s LIKE 'a\\_%', user FROM t ORDER BY id",
    "SELECT format('{} %s', user), pg_typeof(id), cardinality(MAP {1: 2}) FROM t ORDER BY id",
    "SELECT generate_series(1, 2), array_length([]), regexp_matches(user, 'd') FROM t ORDER BY id",
    "SELECT list_value(regexp_matches('a', 'b'))[1]",
    "SELECT substring('abcdef' FROM '3'), substring('abcdef' FROM 2 FOR 2), to_timestamp(0)::DATE",
    "SELECT '{a: 1}'::STRUCT(a INT)::TEXT, '{a=1}'::MAP(TEXT, INT), '{\"a\": 1}'::JSON::TEXT",
    "SELECT 'a' COLLATE NOCASE = 'A', 'x'::char, '\\x41\\x42'::BLOB, '\\x4142'::BLOB",
    "SELECT * EXCLUDE (public) REPLACE (upper(user) AS user) FROM t ORDER BY id",
    "SELECT count(*) FROM t a ANTI JOIN t b ON a.user = b.user AND a.id = 7",
    'SELECT id AS MixedCase, user AS "into", 1 AS into FROM t ORDER BY id',
    "FROM t SELECT user WHERE id = ANY([7]) AND id<-1+9",
    "SELECT DISTINCT table_name FROM system.information_schema.columns WHERE column_name = 'own'",
    # Text, names and comments that look like what is rewritten.
    """SELECT 'FROM pg_catalog.pg_class' AS "a::regclass", $$x ~* current_user$$ AS "version()",
        E'\\' OPERATOR(pg_catalog.~) ' AS "public.t", 'SELECT 1 INTO t' /* FROM pg_class */ AS b,
        7 / 2 AS c -- information_schema.tables
        , user FROM t ORDER BY id""",
]


def answer(cursor):
    return [column[0] for column in cursor.description], cursor.fetchall()


def test_duckdbs_sql_keeps_its_meaning(server, catalog):
    with server.connect(catalog) as weir, duckdb.connect() as stock:
        stock.execute("SET TimeZone = 'UTC'")
        stock.execute(SETUP)
        weir.execute(SETUP)
        ours = {query: answer(weir.execute(query)) for query in DUCKDB}
        assert ours == {query: answer(stock.execute(query)) for query in DUCKDB}


def test_text_and_quoted_names_survive_a_rewrite(server):
    texts = ["pg_catalog.version() ~ 'x'::regclass", "a / b LIKE \\ -- c", "{1,2}", "\\x00ff"]
    with server.connect() as connection:
        for text in texts:
            literal = text.replace("'", "''")
            query = f"""SELECT '{literal}' AS "{text}", $q${text}$q$ /* {text} */
                FROM pg_catalog.pg_class WHERE relname ~ '^pg_am$'"""
            assert answer(connection.execute(query)) == ([text, "?column?"], [(text, text)])


def test_the_users_own_names_come_first(server):
    database = server.create_catalog("namesakes")
    with server.connect(database) as connection:

        def value(query):
            return connection.execute(query).fetchone()[0]

        connection.execute("CREATE TABLE t AS SELECT 'in main' AS s, 2 AS element")
        assert value("SELECT current_user FROM t") == "admin"
        assert value("SELECT current_user AS current_user") == "admin"
        assert value("SELECT array_remove([1, 2], element) FROM t") == [1]
        assert value("SELECT public.t.s FROM public.t") == "in main"
        assert value("SELECT btrim(' a ')") == "a"
        assert value("SELECT format_type(23, NULL)") == "integer"  # DuckDB has one too
        connection.execute("CREATE MACRO btrim(x) AS 'mine'")
        assert (value("SELECT btrim(' a ')"), value("SELECT pg_catalog.btrim(' a ')")) == (
            "mine",
            "a",
        )
    server.sql(f"DROP DATABASE {database}")


@pytest.mark.parametrize("name", ["audited", "audited__stream"])
def test_the_user_has_one_name_everywhere(server, name):
    with server.connect(server.create_catalog(name)) as connection:
        connection.execute(
            """CREATE TABLE t (a TEXT DEFAULT current_user, b TEXT DEFAULT session_user, c TEXT);
            INSERT INTO t (c) VALUES (user); INSERT INTO t (c) VALUES (NULL);
            UPDATE t SET c = current_role WHERE a = user AND c IS NULL;
            CREATE VIEW mine AS SELECT *, user, current_schema, current_catalog FROM t"""
        )
        assert connection.execute("FROM mine").fetchall() == [("admin",) * 4 + ("main", name)] * 2
    server.sql(f"DROP DATABASE {name}")


def test_a_temporary_macro_comes_before_postgresqls_function(server):
    with server.connect() as connection:
        connection.execute("CREATE TEMP MACRO to_char(a, b) AS a + b")
        connection.execute("BEGIN READ ONLY")
        for _ in range(2):
            assert connection.execute("SELECT to_char(1, 2), btrim(' a')").fetchone() == (3, "a")


@pytest.mark.parametrize(
    ("query", "sqlstate", "message"),
    [
        ("FROM pg_catalog.nothing", "42P01", 'relation "pg_catalog.nothing" does not exist'),
        ("SELECT nothing FROM pg_class", "42703", "nothing"),
        ("SELECT pg_get_userbyid(1, 2)", "42", "pg_get_userbyid"),
        ("SELECT to_char(1.5, '9D9')", "0A000", "to_char takes only a literal template"),
        ("FROM other.information_schema.tables", "0A000", "only the current database; USE other"),
        ("CREATE DATABASE public", "22", '"public" is reserved'),
        ("SELECT 1 INTO", "42601", "syntax error"),
        (f"SELECT {'(' * 501}version(){')' * 501}", "54", "nested more than 500 levels deep"),
    ],
    ids=range(8),
)
def test_errors_speak_of_what_the_user_wrote(server, query, sqlstate, message):
    with pytest.raises(psycopg.Error, match=message) as raised:
        server.sql(query)
    assert raised.value.sqlstate.startswith(sqlstate)
    assert "__weir" not in str(raised.value)
