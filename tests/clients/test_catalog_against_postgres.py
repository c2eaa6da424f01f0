"""Weir's catalog and a real PostgreSQL's give the same answers, in the same text."""

import pytest

COLUMNS = """(
    id bigint NOT NULL, small smallint DEFAULT 3, plain integer DEFAULT -3,
    flag boolean DEFAULT true,
    single real, wide double precision, exact numeric(12, 3) DEFAULT 1.500,
    words text DEFAULT 'it''s',
    raw bytea, day date DEFAULT '2020-02-29', moment timestamp, zoned timestamptz DEFAULT now(),
    clock time, span interval, key uuid, document json, numbers integer[],
    "Odd name" text[] NOT NULL,
    amounts numeric(5, 2)[]
)"""

DEFINITIONS = [
    "CREATE SCHEMA sales",
    f"CREATE TABLE sales.orders {COLUMNS}",
    'CREATE TABLE sales."Select" (a integer)',
    "CREATE VIEW sales.recent AS SELECT id, zoned, exact FROM sales.orders",
    "COMMENT ON TABLE sales.orders IS 'what was sold'",
    "COMMENT ON COLUMN sales.orders.words IS 'a remark'",
    "COMMENT ON VIEW sales.recent IS 'the latest'",
]


def answer(connection, query):
    """The columns' types and the rows, as they come over the wire."""
    result = connection.execute(query).pgresult
    width = range(result.nfields)
    rows = [[result.get_value(r, c) for c in width] for r in range(result.ntuples)]
    return [result.ftype(c) for c in width], rows


def rows(connection, query):
    return answer(connection, query)[1]


@pytest.fixture
def real(postgres):
    with postgres.connect() as connection:
        yield connection
        connection.execute("DROP SCHEMA IF EXISTS sales CASCADE")


@pytest.fixture(params=["compared__stream", "compared"])
def weir(server, request):
    server.create_catalog(request.param)
    with server.connect(request.param) as connection:
        yield connection
    server.sql(f"DROP DATABASE {request.param}")


def test_the_relations_have_postgresqls_columns(server, real):
    # The columns of information_schema have domains, which the wire reports as their base types.
    listing = """
        SELECT nspname, relname, relkind, CASE WHEN nspname = 'pg_catalog' AND relkind = 'r'
            THEN c.oid END, attnum, attname, CASE typtype WHEN 'd' THEN typbasetype ELSE t.oid END
        FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute ON attrelid = c.oid JOIN pg_type t ON t.oid = atttypid
        WHERE nspname IN ('pg_catalog', 'information_schema') AND relkind IN ('r', 'v')
            AND attnum > 0 AND relname !~ '^(_pg|sql)_|pg_statistic_ext_data' ORDER BY 1, 2, 5"""
    with server.connect() as weir:
        assert rows(weir, listing) == rows(real, listing)
        names = weir.execute("SELECT table_schema, table_name FROM information_schema.tables")
        for schema, name in names.fetchall():
            query = f"SELECT * FROM {schema}.{name} LIMIT 0"
            ours, theirs = weir.execute(query).description, real.execute(query).description
            assert [c.name for c in ours] == [c.name for c in theirs], name
            for our, their in zip(ours, theirs, strict=True):
                # Text stands in for the few types, such as pg_lsn, that the wire does not have.
                stood_in = our.type_code == 25 and their.type_code not in (18, 19, 26, 1043)
                assert our.type_code == their.type_code or stood_in, (name, our.name)


@pytest.mark.parametrize(
    ("relation", "columns"),
    [
        ("pg_type", "*, format_type(oid, NULL), format_type(oid, -1), oid::regtype"),
        ("pg_proc", "oid, proname, pronamespace, prolang, prokind, prorettype, oid::regproc"),
        ("pg_am", "*"),
        ("pg_collation", "*"),
        ("pg_tablespace", "*"),
        ("pg_language", "oid, lanname, lanispl, lanpltrusted"),
        ("pg_namespace", "oid, nspname"),
    ],
)
def test_what_is_built_in_has_postgresqls_oids(server, real, relation, columns):
    with server.connect() as weir:
        oids = [oid for (oid,) in weir.execute(f"SELECT oid FROM {relation} WHERE oid < 2200")]
        oids += [oid for (oid,) in weir.execute(f"SELECT oid FROM {relation} WHERE oid > 2200")]
        listed = ", ".join(str(oid) for oid in oids if oid < 10000)
        query = f"SELECT {columns} FROM {relation} WHERE oid IN ({listed}) ORDER BY 1"
        assert answer(weir, query) == answer(real, query)


OURS = "FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'sales'"

QUESTIONS = [
    """SELECT c.relname, attname, atttypid, attlen, attnum, attndims, atttypmod, attbyval, attalign,
        attstorage, attnotnull, atthasdef, attidentity, attgenerated, attisdropped, attislocal,
        attcollation, attacl, format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid),
        col_description(c.oid, attnum)
    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE relnamespace = 'sales'::regnamespace AND attnum > 0 ORDER BY 1, attnum""",
    f"""SELECT relname, relkind, relnatts, relpersistence, relam, relhasindex, relhasrules,
        relchecks,
        relreplident, relispartition, reloptions, c.oid::regclass, reltype::regtype,
        pg_table_is_visible(c.oid), obj_description(c.oid, 'pg_class'), obj_description(c.oid),
        has_table_privilege(c.oid, 'SELECT'), has_schema_privilege(nspname, 'USAGE')
    {OURS} ORDER BY 1""",
    f"""SELECT classoid, objoid::regclass, objsubid, description FROM pg_description
    WHERE objoid IN (SELECT c.oid {OURS}) ORDER BY 4""",
    """SELECT typname, typtype, typcategory, typlen, typinput, typrelid::regclass FROM pg_type
    WHERE typnamespace = 'sales'::regnamespace AND typtype = 'c' ORDER BY 1""",
    """SELECT tablename, hasindexes, rowsecurity FROM pg_tables
    WHERE schemaname = 'sales' ORDER BY 1""",
    "SELECT viewname FROM pg_views WHERE schemaname = 'sales'",
    "SELECT relname, n_live_tup FROM pg_stat_user_tables WHERE schemaname = 'sales' ORDER BY 1",
    """SELECT table_name, table_type, is_typed FROM information_schema.tables
    WHERE table_schema = 'sales' AND table_catalog = current_database() ORDER BY 1""",
    """SELECT table_name, column_name, ordinal_position, column_default, is_nullable, data_type,
        character_maximum_length, character_octet_length, numeric_precision,
        numeric_precision_radix,
        numeric_scale, datetime_precision, interval_type, collation_name, domain_name, udt_schema,
        udt_name, dtd_identifier, is_self_referencing, is_identity, identity_cycle, is_generated
    FROM information_schema.columns WHERE table_schema = 'sales' ORDER BY 1, 3""",
    """SELECT table_name, constraint_type, is_deferrable, enforced, check_clause
    FROM information_schema.table_constraints NATURAL JOIN information_schema.check_constraints
    WHERE table_schema = 'sales' ORDER BY 5""",
    """SELECT table_name, privilege_type, is_grantable, with_hierarchy
    FROM information_schema.role_table_grants WHERE table_schema = 'sales' ORDER BY 1, 2""",
    """SELECT collection_type_identifier, data_type, udt_name FROM information_schema.element_types
    WHERE object_schema = 'sales' ORDER BY 1""",
]


def test_the_same_tables_are_described_alike(weir, real):
    for statement in DEFINITIONS:
        weir.execute(statement)
        real.execute(statement)
    for query in QUESTIONS:
        expected = answer(real, query)
        assert expected[1]
        assert answer(weir, query) == expected, query


EXPRESSIONS = [
    *(
        f"pg_size_pretty({n}::bigint)"
        for n in (0, -5, 10239, 10240, 10485247, 10485248, 2**45, 2**62)
    ),
    *(f"quote_ident('{name}')" for name in ("a_1", "A", "1a", "select", "name", 'a"b', "", "é")),
    *(f"quote_literal({value})" for value in ("'it''s'", r"'a\b'", "42", "NULL::text")),
    "quote_nullable(NULL::text)",
    """parse_ident('Sales . "Odd ""name"')""",
    "pg_catalog.format('%I.%I = %L, %s%% %1$s %L', 'a', 'B c', 'it''s', 5)",
    "pg_catalog.format('%s|%L', NULL::text, NULL::text)",
    *(
        f"pg_catalog.pg_typeof({v})"
        for v in ("1", "now()", "ARRAY[true]", "1.5", "NULL", "current_user")
    ),
    *(
        f"format_type({oid}, {modifier})"
        for oid, modifier in [
            *[(1700, 655366), (1231, 655366), (1043, 14), (1042, 5), (1184, 3), (1083, 0)],
            *[(1560, 4), (23, 7), (0, -1), (999999, -1), ("NULL", -1), (1186, 2147418115)],
        ]
    ),
    *(
        f"to_regtype('{name}')"
        for name in [
            *["int", "INTEGER[]", "pg_catalog.int8", "double precision", "numeric(5, 2)", "_text"],
            *["timestamp(3) with time zone", '"char"', "char", "character varying(3)[]", "nothing"],
        ]
    ),
    *(f"to_regclass('{name}')" for name in ("pg_class", "PG_AM", "pg_catalog.pg_am", "no", "a.b")),
    "to_regclass('information_schema.tables')",
    "'pg_class'::regclass::oid",
    "1259::regclass",
    "0::regclass",
    "999999::regclass",
    "'array_in'::regproc::oid",
    "'pg_catalog'::regnamespace::oid",
    "pg_get_userbyid(999999)",
    "pg_table_is_visible(999999)",
    "pg_type_is_visible(23)",
    "has_table_privilege(999999, 'SELECT')",
    "has_database_privilege(current_database(), 'CONNECT')",
    "pg_has_role(current_user, 'USAGE')",
    "pg_get_viewdef(999999)",
    "pg_relation_size(999999)",
    "pg_get_function_arguments(750)",
    "pg_get_function_result(750)",
    "pg_encoding_to_char(6)",
    "pg_char_to_encoding('UTF8')",
    "pg_is_in_recovery()",
    "pg_my_temp_schema()",
    "(current_schemas(true))[1]",
    "information_schema._pg_char_max_length(1043, 14)",
    "information_schema._pg_char_octet_length(1043, 14)",
    "information_schema._pg_datetime_precision(1184, 3)",
]


def test_functions_agree(server, real):
    with server.connect() as weir:
        ours = {e: answer(weir, f"SELECT {e}") for e in EXPRESSIONS}
    assert ours == {e: answer(real, f"SELECT {e}") for e in EXPRESSIONS}
