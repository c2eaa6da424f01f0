"""Flight SQL's metadata commands, and tables by their paths: what they show, and to whom."""

from contextlib import contextmanager
from types import SimpleNamespace

import adbc_driver_manager
import pyarrow as pa
import pytest
from pyarrow.flight import FlightDescriptor, FlightUnauthorizedError

import flight
from flight_commands import adbc, command

TEXT, INT, FLAG = pa.string(), pa.int32(), pa.bool_()
KEY = "ARROW:FLIGHT:SQL:"
SHOPS = ["mshop", "mshop__stream"]


def fields(**types):
    """A name that ends in _ is of a column that is never null."""
    return [pa.field(name.rstrip("_"), kind, name[-1] != "_") for name, kind in types.items()]


TABLES = fields(catalog_name=TEXT, db_schema_name=TEXT, table_name_=TEXT, table_type_=TEXT)
FOREIGN_KEYS = fields(
    **{
        f"{side}_{name}": TEXT
        for side in ("pk", "fk")
        for name in ("catalog_name", "db_schema_name", "table_name_", "column_name_")
    },
    key_sequence_=INT,
    fk_key_name=TEXT,
    pk_key_name=TEXT,
    update_rule_=pa.uint8(),
    delete_rule_=pa.uint8(),
)
INFO_VALUES = fields(
    string_value_=TEXT,
    bool_value_=FLAG,
    bigint_value_=pa.int64(),
    int32_bitmask_=INT,
    string_list_=pa.list_(TEXT),
    int32_to_int32_list_map_=pa.map_(INT, pa.list_(INT)),
)
# As Arrow's libraries for C++, Java and Go have them.
SCHEMAS = {
    ("Catalogs",): fields(catalog_name_=TEXT),
    ("DbSchemas",): fields(catalog_name=TEXT, db_schema_name_=TEXT),
    ("Tables",): TABLES,
    ("Tables", None, None, None, None, True): TABLES + fields(table_schema_=pa.binary()),
    ("TableTypes",): fields(table_type_=TEXT),
    ("PrimaryKeys", None, None, "orders"): TABLES[:3]
    + fields(column_name_=TEXT, key_sequence_=INT, key_name=TEXT),
    ("ImportedKeys", None, None, "orders"): FOREIGN_KEYS,
    ("ExportedKeys", "mshop", None, "orders"): FOREIGN_KEYS,
    ("CrossReference", None, None, "a", None, None, "b"): FOREIGN_KEYS,
    ("SqlInfo",): fields(info_name_=pa.uint32(), value_=pa.dense_union(INFO_VALUES)),
    ("XdbcTypeInfo",): fields(
        type_name_=TEXT,
        data_type_=INT,
        column_size=INT,
        literal_prefix=TEXT,
        literal_suffix=TEXT,
        create_params=pa.list_(pa.field("item", TEXT, False)),
        nullable_=INT,
        case_sensitive_=FLAG,
        searchable_=INT,
        unsigned_attribute=FLAG,
        fixed_prec_scale_=FLAG,
        auto_increment=FLAG,
        local_type_name=TEXT,
        minimum_scale=INT,
        maximum_scale=INT,
        sql_data_type_=INT,
        datetime_subcode=INT,
        num_prec_radix=INT,
        interval_precision=INT,
    ),
}


class Asker:
    def __init__(self, client, options):
        self.client, self.options = client, options

    def fetch(self, descriptor):
        """The rows, having checked that all three ways to get the schema agree."""
        info = self.client.get_flight_info(descriptor, self.options)
        [endpoint] = info.endpoints
        table = self.client.do_get(endpoint.ticket, self.options).read_all()
        table.validate(full=True)
        assert (
            info.schema == table.schema == self.client.get_schema(descriptor, self.options).schema
        )
        return table

    def get(self, name, *values):
        return self.fetch(command(f"CommandGet{name}", *values))

    def rows(self, name, *values):
        return [tuple(row.values()) for row in self.get(name, *values).to_pylist()]

    def names(self, *values):
        return self.get("Tables", *values)["table_name"].to_pylist()

    def columns(self, catalog, table):
        [row] = self.rows("Tables", catalog, None, table, None, True)
        return pa.ipc.read_schema(pa.py_buffer(row[4]))

    def path(self, *parts):
        return self.fetch(FlightDescriptor.for_path(*parts))

    def flights(self, criteria=""):
        listed = self.client.list_flights(criteria.encode(), self.options)
        return {b".".join(info.descriptor.path).decode(): info for info in listed}

    def run(self, sql):
        self.fetch(FlightDescriptor.for_command(sql))


@contextmanager
def asking(user, **options):
    with flight.client(user) as client:
        options.setdefault("token", None if "token" in options else flight.handshake(user))
        yield Asker(client, flight.options(user, **options))


@pytest.fixture(scope="module")
def world(_shared_server):
    """Mona has a shop of each kind. Milo, in another tenant, is granted what each test needs."""
    mona, milo = (_shared_server.add_user(name, f"{name}_co") for name in ("mona", "milo"))
    with mona.connect() as owner:
        for shop in SHOPS:
            owner.execute(f"""CREATE DATABASE {shop}; USE {shop};
                CREATE TABLE orders (id BIGINT NOT NULL, price DECIMAL(9,2), item TEXT, tag UUID,
                                     parts STRUCT(n INT, names TEXT[]));
                COMMENT ON COLUMN orders.item IS 'What was sold';
                INSERT INTO orders (id, item) VALUES (1, 'tea'), (2, 'jam');
                CREATE VIEW teas AS SELECT id FROM orders WHERE item = 'tea';
                CREATE SCHEMA hr; CREATE TABLE hr."pay_é""%" (n INT);
                CREATE SCHEMA "Empty" """)
        owner.execute("CREATE STREAMING VIEW live AS SELECT id FROM orders")
        with asking(mona) as ask:
            yield SimpleNamespace(mona=mona, milo=milo, owner=owner, ask=ask)
        owner.execute("USE mona__stream")
    _shared_server.sql("DROP TENANT mona_co CASCADE; DROP TENANT milo_co CASCADE")


@pytest.fixture
def ask(world):
    return world.ask


@pytest.fixture(params=SHOPS)
def shop(request, world):
    yield request.param
    world.owner.execute(f"REVOKE ALL ON DATABASE {request.param} FROM milo")


def notes(field):
    pairs = ((key.decode(), value.decode()) for key, value in field.metadata.items())
    return {key.removeprefix(KEY): value for key, value in pairs}


# Flight SQL


def test_each_answer_has_exactly_the_schema_that_clients_expect(ask):
    for question, expected in SCHEMAS.items():
        assert ask.get(*question).schema == pa.schema(expected), question


def test_listings_are_in_order(ask):
    assert ask.rows("Catalogs") == [("mona__stream",), ("mshop",), ("mshop__stream",)]
    assert ask.rows("DbSchemas") == [("mona__stream", "main")] + [
        (shop, schema) for shop in SHOPS for schema in ("Empty", "hr", "main")
    ]
    common = [("hr", 'pay_é"%', "TABLE"), ("main", "orders", "TABLE"), ("main", "teas", "VIEW")]
    expected = [(shop, *table) for shop in SHOPS for table in common]
    expected += [("mshop__stream", "main", "live", "VIEW")]
    expected += [("mshop__stream", "main", "weir_dead_letters", "TABLE")]
    assert ask.rows("Tables") == sorted(expected)
    assert ask.rows("TableTypes") == [("LOCAL TEMPORARY",), ("TABLE",), ("VIEW",)]


def test_filters(ask):
    pay = 'pay_é"%'
    for pattern, expected in {
        "%": [pay, "orders", "teas"],
        "%S": ["orders", "teas"],
        "t_a_": ["teas"],
        "tea": [],
        "": [],
        'pay\\__"\\%': [pay],
        "order\\_": [],
        "' OR 1=1 --": [],
        "%" * 2000 + "x": [],
    }.items():
        assert ask.names("mshop", None, pattern) == expected, pattern
    assert ask.names("MSHOP", "h_") == [pay]
    assert ask.names("mshop", None, None, ["view", "SYNONYM"]) == ["teas"]
    assert ask.names("mshop", None, None, ["SYNONYM"]) == []
    # A catalog is a name, not a pattern, and everything has a catalog and a schema.
    assert ask.names("msho_") == ask.names("") == ask.names("mshop", "") == []
    assert ask.rows("DbSchemas", "weir", "m%") == [("mona__stream", "main")]


@pytest.mark.parametrize(
    ("question", "complaint"),
    [
        (("Tables", None, None, "%" * 4097), "table_name_filter_pattern is over 4096 bytes"),
        (("DbSchemas", b"\xff"), "catalog"),
        (("Tables", None, "a\0b"), "db_schema_filter_pattern"),
        (("SqlInfo", [1] * 1001), "at most 1000"),
    ],
)
def test_bad_questions(ask, question, complaint):
    with pytest.raises(pa.ArrowException, match=complaint):
        ask.get(*question)


def test_columns(ask, shop):
    columns = ask.columns(shop, "orders")
    assert columns.types == ask.path(shop, "orders").schema.types
    assert [field.nullable for field in columns] == [False, True, True, True, True]
    assert notes(columns.field("price")) == {
        "CATALOG_NAME": shop,
        "DB_SCHEMA_NAME": "main",
        "TABLE_NAME": "orders",
        "TYPE_NAME": "DECIMAL",
        "PRECISION": "9",
        "SCALE": "2",
        "IS_CASE_SENSITIVE": "0",
        "IS_AUTO_INCREMENT": "0",
        "IS_READ_ONLY": "0",
        "IS_SEARCHABLE": "1",
    }
    assert notes(columns.field("item"))["REMARKS"] == "What was sold"
    assert notes(columns.field("parts"))["TYPE_NAME"] == 'STRUCT("n" INTEGER, "names" VARCHAR[])'
    assert columns.field("tag").type == pa.uuid()
    [column] = ask.columns(shop, "teas")
    assert (column.name, column.nullable, notes(column)["IS_READ_ONLY"]) == ("id", True, "1")


def test_columns_that_no_stream_could_have(world, ask):
    world.owner.execute("""CREATE TABLE mshop.odd (n HUGEINT NOT NULL, t TIMETZ, m MAP(INT, TEXT));
        COMMENT ON COLUMN mshop.odd.t IS 'Local'""")
    columns = ask.columns("mshop", "odd")
    assert columns.types == ask.path("mshop", "odd").schema.types
    assert (columns[0].nullable, notes(columns[1])["REMARKS"]) == (False, "Local")
    world.owner.execute("ALTER TABLE mshop.odd DROP n; ALTER TABLE mshop.odd DROP t")
    assert ask.columns("mshop", "odd").types == columns.types[2:]
    world.owner.execute("DROP TABLE mshop.odd")


def test_a_broken_view_is_listed_without_columns(world, ask, shop):
    world.owner.execute(f"""USE {shop}; CREATE TABLE base (n INT); CREATE VIEW top AS FROM base;
        ALTER TABLE base RENAME TO moved""")
    assert ask.columns(shop, "top").names == []
    assert list(ask.flights(f"{shop}.main.t%")) == [f"{shop}.main.teas"]
    with asking(world.mona) as own:  # for which DuckDB looks through every database
        own.run("CREATE TEMP TABLE mine (n INT NOT NULL)")
        assert not own.columns("temp", "mine")[0].nullable
    world.owner.execute("DROP VIEW top; DROP TABLE moved")


def test_a_user_sees_only_what_is_granted(world, shop):
    with asking(world.milo) as milo:
        assert milo.rows("Catalogs") == [("milo__stream",)]
        assert (milo.names(), milo.names(shop), milo.flights()) == ([], [], {})
        with pytest.raises(pa.ArrowException, match=f'"{shop}" does not exist'):
            milo.path(shop, "orders")

        world.owner.execute(f"GRANT READ ON TABLE {shop}.teas TO milo")
        assert milo.rows("DbSchemas", shop) == [(shop, "main")]
        assert milo.names() == ["teas"] and milo.columns(shop, "%").names == ["id"]
        assert list(milo.flights()) == [f"{shop}.main.teas"]
        assert milo.path(shop, "teas").to_pydict() == {"id": [1]}
        with pytest.raises(pa.ArrowException, match="does not exist"):
            milo.path(shop, "orders")

        world.owner.execute(f"GRANT READ ON DATABASE {shop} TO milo")
        assert milo.names(shop) == world.ask.names(shop)
        assert notes(milo.columns(shop, "orders")[0])["IS_READ_ONLY"] == "1"
        listing = milo.client.get_flight_info(command("CommandGetTables"), milo.options)
        orders = milo.flights()[f"{shop}.main.orders"]

        # A ticket holds no rights.
        world.owner.execute(f"REVOKE ALL ON DATABASE {shop} FROM milo")
        assert len(milo.client.do_get(listing.endpoints[0].ticket, milo.options).read_all()) == 0
        with pytest.raises(pa.ArrowException, match="does not exist"):
            milo.client.do_get(orders.endpoints[0].ticket, milo.options).read_all()


def test_temporary_tables_and_their_keys(world, ask):
    with asking(world.mona) as own:
        for sql in (
            "CREATE TEMP TABLE parent (a INT, b INT, PRIMARY KEY (b, a))",
            "CREATE TEMP TABLE kid (x INT, y INT, FOREIGN KEY (y, x) REFERENCES parent (b, a))",
        ):
            own.run(sql)
        assert own.rows("Catalogs")[-1] == ("temp",) and ask.names("temp") == []
        assert own.rows("Tables", "temp") == [
            ("temp", "main", name, "LOCAL TEMPORARY") for name in ("kid", "parent")
        ]
        assert [field.nullable for field in own.columns("temp", "parent")] == [False, False]
        primary = own.rows("PrimaryKeys", None, None, "PARENT")
        assert [row[:5] for row in primary] == [
            ("temp", "main", "parent", "b", 1),
            ("temp", "main", "parent", "a", 2),
        ]
        foreign = own.rows("ImportedKeys", "temp", "main", "kid")
        assert [row[2:4] + row[6:9] + row[10:] for row in foreign] == [
            ("parent", "b", "kid", "y", 1, primary[0][5], 1, 1),
            ("parent", "a", "kid", "x", 2, primary[0][5], 1, 1),
        ]
        assert own.rows("ExportedKeys", None, None, "parent") == foreign
        assert own.rows("CrossReference", None, None, "parent", None, None, "kid") == foreign
        assert own.rows("CrossReference", None, None, "kid", None, None, "parent") == []
        assert own.rows("ImportedKeys", None, None, "parent") == []
        assert own.rows("PrimaryKeys", "mshop", None, "parent") == []
        assert own.rows("PrimaryKeys", None, None, "x') OR (true") == []


def test_a_long_listing_comes_in_messages_that_any_client_takes(world, ask):
    columns = ", ".join(f"c{i} INT" for i in range(1000))
    world.owner.execute(f"USE mona__stream; CREATE TABLE wide0 ({columns})")
    for i in range(1, 7):
        world.owner.execute(f"CREATE VIEW wide{i} AS FROM wide0")
    limit = [("grpc.max_receive_message_length", 4 << 20)]
    with flight.client(world.mona, generic_options=limit) as client:
        rows = Asker(client, ask.options).get("Tables", "weir", None, None, None, True)
    assert rows["table_name"].to_pylist() == [f"wide{i}" for i in range(7)]
    assert rows.nbytes > 4 << 20
    world.owner.execute("DROP TABLE wide0 CASCADE")


def test_sql_info(ask):
    info = dict(ask.rows("SqlInfo"))
    assert list(info) == [0, 1, 2, 3, 4, 5, 8, 9, 10, 11, 100, 101, *range(500, 577)]
    assert ask.rows("SqlInfo", [504, 99999, 0, 504, 8]) == [(504, '"'), (0, "Weir"), (8, 2)]
    assert ask.rows("SqlInfo", [99999]) == []
    assert (info[3], info[548], info[101]) == (False, 4096, 30 * 60 * 1000)


def test_what_sql_info_says_of_the_dialect_is_true(world, ask):
    info, run = dict(ask.rows("SqlInfo")), world.owner.execute
    reserved = "FROM duckdb_keywords() WHERE keyword_category IN ('reserved', 'type_function')"
    assert set(info[508]) <= {word.upper() for word, _ in run(reserved)}
    functions = {name for (name,) in run("SELECT upper(function_name) FROM duckdb_functions()")}
    assert {*info[509], *info[510], *info[511], *info[512]} - functions == {"IFNULL"}
    assert run("SELECT ifnull(NULL, 1) AS a$b").fetchone() == (1,)
    for order in ("ASC", "DESC"):
        assert run(f"FROM (VALUES (NULL), (1)) ORDER BY 1 {order}").fetchall() == [(1,), (None,)]

    kinds = "BIGINT BLOB BOOLEAN CHAR DATE DECIMAL DOUBLE INTEGER INTERVAL INTERVAL BLOB TEXT"
    kinds = (kinds + " NUMERIC REAL SMALLINT TIME TIMESTAMP TINYINT BLOB VARCHAR").split()
    samples = {"DATE": "2026-01-02", "TIMESTAMP": "2026-01-02 03:04:05", "TIME": "03:04:05"}
    samples["INTERVAL"] = "1 day"
    casts = [
        f"'{samples.get(kinds[source]) or samples.get(kinds[target], 1)}'"
        f"::{kinds[source]}::{kinds[target]} IS NOT NULL"
        for source, targets in info[517]
        for target in targets
    ]
    assert len(casts) > 200 and run(f"SELECT list_bool_and([{', '.join(casts)}])").fetchone()[0]


def test_type_info_lists_what_a_stream_can_hold(world, ask):
    types = ask.get("XdbcTypeInfo").to_pylist()
    order = [(row["data_type"], row["type_name"]) for row in types]
    assert order == sorted(order) and len(order) == 25
    assert [row[0] for row in ask.rows("XdbcTypeInfo", -5)] == ["BIGINT", "UBIGINT"]
    assert ask.rows("XdbcTypeInfo", 0) == []
    assert ask.rows("XdbcTypeInfo", 3)[0][2:6] == (38, None, None, ["precision", "scale"])
    assert ask.rows("XdbcTypeInfo", 91)[0][3:5] == ("DATE '", "'")
    assert [row[15:17] for row in ask.rows("XdbcTypeInfo", 93)[:2]] == [(9, 3), (9, 5)]

    names = [name for _, name in order]
    for shop in SHOPS:
        columns = ", ".join(f"c{i} {name}" for i, name in enumerate(names))
        world.owner.execute(f"CREATE TABLE {shop}.every ({columns})")
        listed = ask.columns(shop, "every")
        assert [notes(field)["TYPE_NAME"] for field in listed] == names
        [info] = ask.flights(f"{shop}.main.every").values()
        assert listed.types == info.schema.types == ask.path(shop, "every").schema.types
        world.owner.execute(f"DROP TABLE {shop}.every")


def test_adbc(world, shop):
    with adbc(world.mona, shop) as connection:
        assert connection.adbc_get_info()["vendor_name"] == "Weir"
        assert "VIEW" in connection.adbc_get_table_types()
        objects = connection.adbc_get_objects(catalog_filter=shop, table_name_filter="orders")
        [catalog] = objects.read_all().to_pylist()
        [table] = catalog["catalog_db_schemas"][-1]["db_schema_tables"]
        assert table["table_columns"][1]["xdbc_type_name"] == "DECIMAL"
        assert connection.adbc_get_table_schema('pay_é"%', catalog_filter=shop).names == ["n"]
        with pytest.raises(adbc_driver_manager.ProgrammingError, match="NOT_FOUND"):
            connection.adbc_get_table_schema("missing")


def test_a_transaction_sees_its_own_tables(world, ask):
    with adbc(world.mona, "mshop", autocommit=False) as connection, connection.cursor() as cursor:
        cursor.execute("CREATE TABLE draft (n INT NOT NULL)")
        cursor.execute("DROP VIEW teas")
        assert connection.adbc_get_table_schema("draft") == pa.schema(fields(n_=INT))
        with pytest.raises(adbc_driver_manager.ProgrammingError, match="NOT_FOUND"):
            connection.adbc_get_table_schema("teas", catalog_filter="mshop")
        assert ask.names("mshop", "main") == ["orders", "teas"]


# Paths


def test_a_path_gives_the_whole_table(world, ask, shop):
    expected = world.mona.arrow(f"FROM {shop}.orders")
    for path in ([shop, "orders"], [shop, "main", "ORDERS"], [shop, "public", "orders"]):
        assert ask.path(*path) == expected
    assert ask.path(shop, "hr", 'pay_é"%').schema.names == ["n"]
    with asking(world.mona, database=shop) as there:
        assert there.path("teas").to_pydict() == {"id": [1]}
    [info] = ask.flights(f"{shop}.%.orders").values()
    assert ask.client.do_get(info.endpoints[0].ticket, ask.options).read_all() == expected
    assert info.schema == expected.schema and ask.fetch(info.descriptor) == expected


def test_a_path_may_be_a_topic(ask):
    assert ask.path("mshop__stream.orders")["id"].to_pylist() == [1, 2]


@pytest.mark.parametrize(
    ("path", "complaint"),
    [
        ([], "path is empty"),
        (["a", "b", "c", "d"], "at most three parts"),
        (["mshop", ""], "1 to 1024 bytes"),
        (["mshop", b"\xff"], "UTF-8"),
        (["nowhere", "orders"], '"nowhere" does not exist'),
        (["mshop", 'orders" WHERE false --'], "does not exist"),
        (["mshop", "/etc/passwd.csv"], "No files found"),
        (["missing"], "missing"),
    ],
)
def test_bad_paths(ask, path, complaint):
    with pytest.raises(pa.ArrowException, match=complaint):
        ask.path(*path)


def test_tokens_for_one_table(world):
    def token(purpose):
        made = world.owner.execute(f"CREATE TOKEN FOR {purpose} ON mshop__stream.orders")
        return made.fetchone()

    expected = world.mona.arrow("FROM mshop__stream.orders")
    with asking(world.mona, token=token("STREAM")[0]) as reader:
        for path in ([], ["orders"], ["mshop__stream", "orders"]):
            assert reader.path(*path) == expected
        assert list(reader.flights()) == ["mshop__stream.main.orders"]
        assert reader.flights("other%") == {}
        for other in ("live", "missing"):
            with pytest.raises(FlightUnauthorizedError, match="may not read that table"):
                reader.path("mshop__stream", other)
        with pytest.raises(FlightUnauthorizedError):
            reader.names()
        # Its user's tickets give it nothing more.
        ticket = world.ask.flights()["mshop.main.orders"].endpoints[0].ticket
        with pytest.raises(FlightUnauthorizedError):
            reader.client.do_get(ticket, reader.options).read_all()

    with asking(world.mona, token=token("INGEST")[0]) as writer:
        own, other = (FlightDescriptor.for_path("mshop__stream", t) for t in ("orders", "live"))
        assert writer.client.get_schema(own, writer.options).schema == expected.schema
        ticket = world.ask.flights()["mshop__stream.main.orders"].endpoints[0].ticket
        for refused in (
            lambda: writer.client.get_schema(other, writer.options),
            lambda: writer.client.get_flight_info(own, writer.options),
            lambda: writer.client.do_get(ticket, writer.options).read_all(),
            writer.flights,
        ):
            with pytest.raises((OSError, FlightUnauthorizedError), match="unauthorized"):
                refused()
