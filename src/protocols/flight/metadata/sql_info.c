/* GetSqlInfo: what the server and its dialect can do. The numbers are FlightSql.proto's. */
#include "formats/arrow/ipc.h"
#include "protocols/flight/metadata/answer.h"
#include "protocols/flight/metadata/metadata.h"
#include "protocols/flight/outflow.h"
#include "sql/ddl/columns.h"
#include "sql/session.h"
#include "sql/syntax/parser.h"

enum {
    MOST_ASKED = 1000
};

/* ---- The schema. ---- */

static const struct field word = {"item", {TYPE_VARCHAR}}, code = {"item", {TYPE_INT32}};
static const struct field pair[] = {
    {"key", {TYPE_INT32}, true},
    {"value", {TYPE_LIST, .child_count = 1, .children = &code}},
};
static const struct field entry = {
    "entries", {TYPE_STRUCT, .child_count = 2, .children = pair}, true};

enum kind {
    TEXT,
    FLAG,
    NUMBER,
    MASK, /* or any other int32 */
    WORDS,
    CASTS,
    KIND_COUNT,
    /* Each is a MASK that follows a setting. */
    LOGIN_MILLIS,
    IDLE_MILLIS,
};

static const struct field members[KIND_COUNT] = {
    {"string_value", {TYPE_VARCHAR}, true},
    {"bool_value", {TYPE_BOOLEAN}, true},
    {"bigint_value", {TYPE_INT64}, true},
    {"int32_bitmask", {TYPE_INT32}, true},
    {"string_list", {TYPE_LIST, .child_count = 1, .children = &word}, true},
    {"int32_to_int32_list_map", {TYPE_MAP, .child_count = 1, .children = &entry}, true},
};
static const struct field fields[] = {
    {"info_name", {TYPE_UINT32}, true},
    {"value", {TYPE_STRUCT, .child_count = KIND_COUNT, .children = members}, true},
};

/* ---- The facts. ---- */

#define BIT(n) (1 << (n))

static const struct fact {
    uint32_t id;
    enum kind kind;
    int64_t number;
    const char *text; /* of WORDS, with spaces between */
} facts[] = {
    {0, TEXT, .text = "Weir"},
    {1, TEXT, .text = WEIR_VERSION},
    {2, TEXT, .text = "1.5"}, /* Arrow's format */
    {3, FLAG, false},         /* read only */
    {4, FLAG, true},          /* SQL */
    {5, FLAG, false},         /* Substrait */
    {8, MASK, 2},             /* transactions and savepoints */
    {9, FLAG, true},          /* cancellation */
    {10, FLAG, true},         /* bulk ingest */
    {11, FLAG, true},         /* the same in a transaction */
    {100, LOGIN_MILLIS},      /* of a prepared statement */
    {101, IDLE_MILLIS},       /* of a transaction */

    {500, FLAG, true}, /* CREATE and DROP of catalogs */
    {501, FLAG, true}, /* of schemas */
    {502, FLAG, true}, /* of tables */
    {503, MASK, 1},    /* names ignore case */
    {504, TEXT, .text = "\""},
    {505, MASK, 1},    /* so do quoted ones */
    {506, FLAG, true}, /* all listed tables can be read */
    {507, MASK, 3},    /* nulls sort at the end */
    /* Words that cannot be bare names, and that SQL:2003 does not reserve. */
    {508, WORDS,
     .text = "ANALYSE ANALYZE ANTI ASC ASOF COLLATION CONCURRENTLY DEFERRABLE DESC DO FREEZE GLOB "
             "ILIKE INITIALLY ISNULL LAMBDA LIMIT NOTNULL OFFSET PIVOT PIVOT_LONGER PIVOT_WIDER "
             "PLACING POSITIONAL QUALIFY RETURNING SEMI SHOW SUMMARIZE UNPACK UNPIVOT VARIADIC "
             "VERBOSE"},
    /* Those of ODBC's numeric, string, system and time functions that go by the same name. */
    {509, WORDS,
     .text = "ABS ACOS ASIN ATAN ATAN2 CEILING COS COT DEGREES EXP FLOOR LOG10 MOD PI POWER "
             "RADIANS ROUND SIGN SIN SQRT TAN"},
    {510, WORDS,
     .text = "ASCII BIT_LENGTH CHARACTER_LENGTH CHAR_LENGTH CONCAT LCASE LEFT LENGTH LTRIM "
             "POSITION REPEAT REPLACE RIGHT RTRIM SUBSTRING UCASE"},
    {511, WORDS, .text = "IFNULL USER"},
    {512, WORDS,
     .text = "CURRENT_DATE DAYNAME DAYOFMONTH DAYOFYEAR HOUR MINUTE MONTH MONTHNAME NOW QUARTER "
             "SECOND WEEK YEAR"},
    {513, TEXT, .text = "\\"}, /* the escape in a pattern */
    {514, TEXT, .text = "$"},  /* more that a bare name may hold */
    {515, FLAG, true},         /* column aliases */
    {516, FLAG, true},         /* NULL + x is NULL */
    {517, CASTS},
    {518, FLAG, true},            /* table aliases */
    {519, FLAG, false},           /* which need not differ from tables' names */
    {520, FLAG, true},            /* expressions in ORDER BY */
    {521, FLAG, true},            /* of columns that are not selected */
    {522, MASK, BIT(0) | BIT(1)}, /* GROUP BY of those too */
    {523, FLAG, true},            /* LIKE with ESCAPE */
    {524, FLAG, true},            /* NOT NULL */
    {525, MASK, BIT(0)},          /* ODBC's minimum grammar */
    {526, MASK, BIT(0)},          /* SQL-92's entry level */
    {527, FLAG, false},           /* the Integrity Enhancement Facility */
    {528, MASK, BIT(1) | BIT(2)}, /* all outer joins: a mask to JDBC, not an ordinal */
    {529, TEXT, .text = "schema"},
    {530, TEXT, .text = "macro"},
    {531, TEXT, .text = "database"},
    {532, FLAG, true},            /* a catalog starts a full name */
    {533, MASK, BIT(2)},          /* a GRANT may name a schema */
    {534, MASK, BIT(2)},          /* and a catalog */
    {535, MASK, 0},               /* WHERE CURRENT OF */
    {536, FLAG, false},           /* SELECT FOR UPDATE */
    {537, FLAG, false},           /* stored procedures */
    {538, MASK, BIT(4) - 1},      /* all four kinds of subquery */
    {539, FLAG, true},            /* correlated ones */
    {540, MASK, BIT(0) | BIT(1)}, /* UNION and UNION ALL */

    /* Limits, where 0 is none. */
    {541, NUMBER, 0},                    /* a binary literal */
    {542, NUMBER, 0},                    /* a string literal */
    {543, NUMBER, PARSER_MAX_NAME_SIZE}, /* a column's name */
    {544, NUMBER, 0},                    /* columns in GROUP BY */
    {545, NUMBER, 0},                    /* in an index */
    {546, NUMBER, 0},                    /* in ORDER BY */
    {547, NUMBER, SCHEMA_MAX_FIELDS},    /* in SELECT */
    {548, NUMBER, TABLE_MAX_COLUMNS},    /* in a table */
    {549, NUMBER, 0},                    /* connections */
    {550, NUMBER, 0},                    /* a cursor's name */
    {551, NUMBER, 0},                    /* an index */
    {552, NUMBER, PARSER_MAX_NAME_SIZE}, /* a schema's name */
    {553, NUMBER, 0},                    /* a procedure's */
    {554, NUMBER, 63},                   /* a catalog's */
    {555, NUMBER, 0},                    /* a row */
    {556, FLAG, true},                   /* with its blobs */
    {557, NUMBER, SESSION_MAX_SQL_SIZE}, /* a statement */
    {558, NUMBER, 0},                    /* open statements */
    {559, NUMBER, PARSER_MAX_NAME_SIZE}, /* a table's name */
    {560, NUMBER, 0},                    /* tables in a query */
    {561, NUMBER, 63},                   /* a user's name */

    {562, NUMBER, 2},  /* READ COMMITTED: an int32 by the specification, but JDBC casts to Long */
    {563, FLAG, true}, /* transactions */
    {564, MASK, BIT(1) | BIT(2) | BIT(3)}, /* SERIALIZABLE is only for reading or for writing */
    {565, FLAG, false},                    /* DDL does not commit the transaction */
    {566, FLAG, false},                    /* nor is it ignored */
    {567, MASK, BIT(1)},                   /* results are forward only */
    {568, MASK, 0},
    {569, MASK, BIT(1)}, /* and read only */
    {570, MASK, 0},
    {571, MASK, 0},
    {572, FLAG, true},  /* batches of updates */
    {573, FLAG, true},  /* savepoints */
    {574, FLAG, false}, /* named parameters of procedures */
    {575, FLAG, true},  /* a changed LOB is a copy */
    {576, FLAG, false}, /* functions by the escape for procedures */
};

/* SqlSupportsConvert's numbers, as masks. */
enum {
    /* BIGINT, BIT, DECIMAL, FLOAT, INTEGER, NUMERIC, REAL, SMALLINT and TINYINT */
    NUMBERS = BIT(0) | BIT(2) | BIT(5) | BIT(6) | BIT(7) | BIT(12) | BIT(13) | BIT(14) | BIT(17),
    BINARIES = BIT(1) | BIT(10) | BIT(18),
    TEXTS = BIT(3) | BIT(11) | BIT(19),
    INTERVALS = BIT(8) | BIT(9),
    DATE = BIT(4),
    TIME = BIT(15),
    TIMESTAMP = BIT(16),
    CONVERT_COUNT = 20
};

static const struct {
    int from, to;
} casts[] = {
    {NUMBERS, NUMBERS},
    {BINARIES, BINARIES},
    {TEXTS, BIT(CONVERT_COUNT) - 1},
    {INTERVALS, INTERVALS},
    {DATE, DATE | TIMESTAMP},
    {TIME, TIME},
    {TIMESTAMP, DATE | TIME | TIMESTAMP},
};

/* ---- The answer. ---- */

struct info {
    struct batch_builder names;
    struct builder values[KIND_COUNT];
    int8_t kinds[COUNT_OF(facts)];
    int32_t offsets[COUNT_OF(facts)];
    bool given[COUNT_OF(facts)];
    size_t rows;
    const struct flight_config *config;
};

static void add_words(struct builder *list, const char *text) {
    while (*text) {
        size_t size = strcspn(text, " ");
        builder_add_string(list->children, bytes_of(text, size));
        text += size + (text[size] == ' ');
    }
    builder_close_value(list);
}

static void add_casts(struct builder *map) {
    struct builder *key = &map->children->children[0], *list = &map->children->children[1];
    for (int32_t from = 0; from < CONVERT_COUNT; from++) {
        int targets = TEXTS;
        for (size_t i = 0; i < COUNT_OF(casts); i++)
            targets |= casts[i].from & BIT(from) ? casts[i].to : 0;
        builder_add_int32(key, from);
        for (int32_t to = 0; to < CONVERT_COUNT; to++)
            if (targets & BIT(to))
                builder_add_int32(list->children, to);
        builder_close_value(list);
        builder_close_value(map->children);
    }
    builder_close_value(map);
}

static void add_fact(struct info *info, size_t index) {
    struct fact fact = facts[index];
    if (info->given[index])
        return;
    info->given[index] = true;
    if (fact.kind > KIND_COUNT) {
        int64_t millis = fact.kind == IDLE_MILLIS ? (int64_t)info->config->idle_millis
                                                  : info->config->login_life / MICROS_PER_MILLI;
        fact = (struct fact){fact.id, MASK, MIN(millis, INT32_MAX)};
    }
    struct builder *member = &info->values[fact.kind];
    info->kinds[info->rows] = (int8_t)fact.kind;
    info->offsets[info->rows++] = (int32_t)member->length;
    builder_add_fixed(info->names.columns, &fact.id);
    if (fact.kind == TEXT)
        builder_add_text(member, fact.text);
    else if (fact.kind == WORDS)
        add_words(member, fact.text);
    else if (fact.kind == CASTS)
        add_casts(member);
    else /* the low bytes, as many as the member has */
        builder_add_fixed(member, &fact.number);
}

/* In the order asked, once each, and without those that Weir does not know. */
static void add_facts(struct info *info, const Pb__CommandGetSqlInfo *command) {
    for (size_t i = 0; command->n_info == 0 && i < COUNT_OF(facts); i++)
        add_fact(info, i);
    for (size_t asked = 0; asked < command->n_info; asked++)
        for (size_t i = 0; i < COUNT_OF(facts); i++)
            if (facts[i].id == command->info[asked])
                add_fact(info, i);
}

static enum status send_rows(struct call *call, struct info *info, struct error *err) {
    struct batch *names = NULL;
    struct array arrays[KIND_COUNT];
    struct buffer message = {0};
    enum status status = batch_builder_finish(&info->names, info->rows, &names, err);
    for (size_t i = 0; status == STATUS_OK && i < KIND_COUNT; i++)
        status = builder_peek(&info->values[i], &names->arena, &arrays[i], err);
    if (status == STATUS_OK)
        status = ipc_write_batch_with_union(
            &message, names, &(struct ipc_union){info->kinds, info->offsets, arrays, KIND_COUNT},
            err);
    if (status == STATUS_OK)
        outflow_send_stream(call, buffer_bytes(&message));
    buffer_free(&message);
    batch_release(names);
    return status;
}

enum status metadata_sql_info(const struct request *request, struct error *err) {
    const Pb__CommandGetSqlInfo *command = (const void *)request->command;
    struct answer_shape shape = {fields, COUNT_OF(fields), .ends_in_union = true};
    if (command->n_info > MOST_ASKED)
        return error_set(err, STATUS_TOO_LARGE, "at most %d items of SqlInfo can be asked for",
                         MOST_ASKED);
    if (request->verb != VERB_GET)
        return answer_describe(request, shape, err);
    struct info info = {.config = &request->service->config};
    struct schema *names = NULL;
    enum status status = schema_create(fields, 1, &names, err);
    if (status == STATUS_OK)
        status = batch_builder_init(&info.names, names, err);
    for (size_t i = 0; status == STATUS_OK && i < KIND_COUNT; i++)
        status = builder_init(&info.values[i], &members[i].type, err);
    if (status == STATUS_OK)
        status = answer_send_schema(request->call, shape, err);
    if (status == STATUS_OK) {
        add_facts(&info, command);
        status = send_rows(request->call, &info, err);
    }
    for (size_t i = 0; i < KIND_COUNT; i++)
        builder_free(&info.values[i]);
    batch_builder_free(&info.names);
    schema_release(names);
    return status;
}
