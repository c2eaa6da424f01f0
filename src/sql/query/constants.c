#include "sql/query/constants.h"

#include "base/quote.h"
#include "base/utf8.h"
#include "sql/write/cell.h"

enum {
    MAX_COLUMNS = 64,
    MAX_INT64_DIGITS = 18, /* so many always fit */
};

struct item {
    struct cell cell;
    struct type type;
    struct token alias; /* TOKEN_END if there is none */
};

/* Only numbers spelled as DuckDB would name their column: 12 or 0.50, but not 012, .5, 1e3 or -0.
 * It counts every digit of a decimal, and gives a negative number the type of its magnitude. */
static bool type_number(struct bytes text, bool negative, struct type *out) {
    size_t point = text.size;
    uint64_t magnitude = 0;
    bool zero = true;
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '.') {
            point = i;
            continue;
        }
        if (!ascii_is_digit(text.data[i]))
            return false;
        magnitude = magnitude * 10 + (text.data[i] - '0');
        zero &= text.data[i] == '0';
    }
    if (point == 0 || point + 1 == text.size || (point > 1 && text.data[0] == '0') ||
        (zero && negative))
        return false;
    if (point == text.size) {
        out->id = magnitude <= INT32_MAX ? TYPE_INT32 : TYPE_INT64;
        return text.size <= MAX_INT64_DIGITS;
    }
    size_t digits = text.size - 1;
    *out = (struct type){
        .id = TYPE_DECIMAL, .precision = (uint8_t)digits, .scale = (uint8_t)(digits - point)};
    return digits <= DECIMAL_MAX_PRECISION;
}

/* Types that come back from DuckDB as they went in. */
static bool passes_through(const struct type *type) {
    switch (type->id) {
    case TYPE_BOOLEAN:
    case TYPE_INT16:
    case TYPE_INT32:
    case TYPE_INT64:
    case TYPE_FLOAT:
    case TYPE_DOUBLE:
    case TYPE_DATE:
    case TYPE_TIMESTAMP:
    case TYPE_UUID:
    case TYPE_VARCHAR:
    case TYPE_BLOB:
        return type->alias == ALIAS_NONE;
    default:
        return false;
    }
}

/* In a column's name. DuckDB puts quotes round some types, and text is described by a stand-in. */
static bool is_spelled_plainly(enum type_id id) {
    return id <= TYPE_INT64;
}

static bool take_value(struct parser *p, const struct schema *declared, struct item *item) {
    bool negative = parser_accept(p, "-");
    struct token token = parser_take(p);
    item->cell = (struct cell){.kind = CELL_LITERAL, .token = token, .negative = negative};
    if (token.kind == TOKEN_NUMBER || negative)
        return token.kind == TOKEN_NUMBER && type_number(token.text, negative, &item->type);
    if (token.kind == TOKEN_PARAMETER) {
        item->cell.kind = CELL_PARAMETER;
        item->type = declared->fields[token_parameter(token) - 1].type;
        return passes_through(&item->type);
    }
    if (token_is(token, "NULL")) {
        item->cell.kind = CELL_NULL;
        item->type.id = TYPE_INT32;
        return true;
    }
    item->type.id = token.kind == TOKEN_STRING ? TYPE_VARCHAR : TYPE_BOOLEAN;
    return token.kind == TOKEN_STRING || TOKEN_IS_ANY(token, "TRUE", "FALSE");
}

/* Without AS a word may be a keyword, as in 1 ISNULL. DuckDB reads some characters beyond ASCII as
 * spaces, and refuses "". */
static bool take_alias(struct parser *p, struct item *item) {
    if (!parser_accept(p, "AS") && p->token.kind != TOKEN_QUOTED_NAME)
        return item->cell.kind != CELL_PARAMETER || is_spelled_plainly(item->type.id);
    item->alias = parser_take(p);
    return item->alias.kind == TOKEN_WORD
               ? utf8_is_ascii(item->alias.text)
               : item->alias.kind == TOKEN_QUOTED_NAME && item->alias.text.size > strlen("\"\"");
}

/* DuckDB refuses a gap in the parameters' numbers. */
static bool uses_all_parameters(const struct item *items, size_t count, size_t parameter_count) {
    if (parameter_count > count)
        return false;
    bool used[MAX_COLUMNS] = {0};
    for (size_t i = 0; i < count; i++)
        if (items[i].cell.kind == CELL_PARAMETER)
            used[token_parameter(items[i].cell.token) - 1] = true;
    return !memchr(used, false, parameter_count);
}

/* The number of items; 0 for any other query. */
static size_t take_items(struct parser *p, const struct statement *statement, struct item *items) {
    size_t count = 0;
    if (!parser_accept(p, "SELECT"))
        return 0;
    do {
        struct item item = {0};
        if (count == MAX_COLUMNS || !take_value(p, statement->declared, &item) ||
            !take_alias(p, &item))
            return 0;
        items[count++] = item;
    } while (parser_accept(p, ","));
    return p->token.kind == TOKEN_END &&
                   uses_all_parameters(items, count, statement->command.parameter_count)
               ? count
               : 0;
}

/* Without an alias, DuckDB names a column by spelling its expression afresh. */
static const char *name_of(struct parser *p, const struct item *item, bool as_postgres) {
    struct token token = item->cell.token;
    struct buffer name = {0}, text = {0};
    if (item->alias.kind != TOKEN_END) {
        token_decode(item->alias, &name);
        for (size_t i = 0; as_postgres && item->alias.kind == TOKEN_WORD && i < name.size; i++)
            name.data[i] |= name.data[i] >= 'A' && name.data[i] <= 'Z' ? 0x20 : 0;
    } else if (as_postgres) {
        buffer_add_string(&name, "?column?");
    } else if (token.kind == TOKEN_PARAMETER) {
        query_write_parameter(&name, token_parameter(token), &item->type);
    } else if (token.kind == TOKEN_NUMBER) {
        buffer_add_string(&name, item->cell.negative ? "-" : "");
        buffer_add_bytes(&name, token.text);
    } else if (token.kind == TOKEN_STRING) {
        token_decode(token, &text);
        quote_sql_string(&name, buffer_string(&text));
    } else if (item->cell.kind == CELL_NULL) {
        buffer_add_string(&name, "NULL");
    } else {
        buffer_printf(&name, "CAST('%c' AS BOOLEAN)", token_is(token, "TRUE") ? 't' : 'f');
    }
    name.failed |= text.failed;
    buffer_free(&text);
    return parser_keep(p, &name);
}

enum status constants_recognise(struct statement *statement, struct error *err) {
    struct parser p = parser_of(statement->command.text, &statement->arena, err);
    struct item items[MAX_COLUMNS];
    size_t count = take_items(&p, statement, items);
    if (count == 0)
        return STATUS_OK;
    struct cell *cells = arena_alloc(&statement->arena, count, sizeof *cells);
    if (!cells)
        return error_no_memory(err);
    struct field fields[MAX_COLUMNS];
    bool as_postgres = statement->session->variables.digest.postgres_dialect;
    for (size_t i = 0; i < count; i++) {
        cells[i] = items[i].cell;
        fields[i] = (struct field){name_of(&p, &items[i], as_postgres), items[i].type};
    }
    if (p.status != STATUS_OK || schema_create(fields, count, &statement->columns, err))
        return error_status(err);
    statement->constants = cells;
    statement->inferred = true;
    return STATUS_OK;
}

static enum status build_row(const struct call *call, struct batch **out, struct error *err) {
    const struct statement *statement = call->statement;
    struct batch_builder row = {0};
    struct buffer scratch = {0};
    enum status status = batch_builder_init(&row, statement->columns, err);
    for (size_t i = 0; status == STATUS_OK && i < statement->columns->count; i++)
        status =
            cell_add(&statement->constants[i], call->parameters, &row.columns[i], &scratch, err);
    if (status == STATUS_OK)
        status = batch_builder_finish(&row, 1, out, err);
    buffer_free(&scratch);
    batch_builder_free(&row);
    return status;
}

enum status constants_execute(struct call *call, struct error *err) {
    if (session_check_cancel(call->session, err))
        return error_status(err);
    /* A connection whose catalog has been dropped must fail a pool's test. */
    if (session_current_lake(call->session, &call->route.lake, err) ||
        build_row(call, &call->result->batch, err))
        return error_status(err);
    call->result->kind = RESULT_ROWS;
    call->result->columns = schema_retain(call->statement->columns);
    return STATUS_OK;
}
