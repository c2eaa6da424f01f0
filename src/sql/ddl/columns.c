/* DuckDB reads the definitions, into a temporary table that is inspected and dropped. */
#include "sql/ddl/columns.h"

#include "columnar/retype.h"
#include "lake/definition.h"
#include "sql/syntax/token.h"

#define PROBE "temp.main." ENGINE_HIDDEN_PREFIX "probe"

enum {
    INFO_TYPE,
    INFO_NOT_NULL,
    INFO_DEFAULT
};

/* These words are reserved, so none can be a bare name. */
static enum status check_clauses(struct bytes definitions, struct error *err) {
    size_t columns = 1;
    size_t place = 0; /* in its column's definition */
    int depth = 0;
    for (struct token token; (token = token_next(&definitions)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        if (depth != 1)
            continue;
        place = TOKEN_IS_ANY(token, "(", ",") ? 0 : place + 1;
        if (place == 2 && TOKEN_IS_ANY(token, "SERIAL", "BIGSERIAL", "SMALLSERIAL"))
            return error_set(err, STATUS_UNSUPPORTED,
                             "a stream has no sequences for %.*s: send the numbers, or use UUID "
                             "DEFAULT uuidv7()",
                             BYTES_ARG(token.text));
        if (TOKEN_IS_ANY(token, "PRIMARY", "UNIQUE", "FOREIGN", "REFERENCES", "CHECK", "COLLATE"))
            return error_set(err, STATUS_UNSUPPORTED,
                             "a stream cannot enforce %.*s; only NOT NULL and DEFAULT apply",
                             BYTES_ARG(token.text));
        if (token_is(token, "AS"))
            return error_set(err, STATUS_UNSUPPORTED, "a stream cannot have generated columns");
        if (token_is(token, ",") && ++columns > TABLE_MAX_COLUMNS)
            return error_set(err, STATUS_TOO_LARGE, "a table has at most %d columns",
                             TABLE_MAX_COLUMNS);
    }
    return STATUS_OK;
}

/* Looks through a type as DuckDB prints it. A word before another word is a member's name. */
static enum status check_type(const char *column, struct bytes type, bool *replaced,
                              struct error *err) {
    for (struct token token = token_next(&type), next; token.kind != TOKEN_END; token = next) {
        next = token_next(&type);
        if (next.kind == TOKEN_WORD || next.kind == TOKEN_QUOTED_NAME)
            continue;
        if (TOKEN_IS_ANY(token, "UNION", "BIT", "BIGNUM", "UHUGEINT", "VARIANT") ||
            bytes_is(token.text, "\"NULL\""))
            return error_set(err, STATUS_UNSUPPORTED, "column \"%s\": a stream cannot store %.*s",
                             column, BYTES_ARG(token.text));
        if (token_is(token, "GEOMETRY") && token_is(next, "("))
            return error_set(err, STATUS_UNSUPPORTED,
                             "column \"%s\": DuckLake keeps no coordinate reference system, so "
                             "declare a plain GEOMETRY",
                             column);
        *replaced |= TOKEN_IS_ANY(token, "HUGEINT", "ENUM") ||
                     (token_is(token, "[") && next.kind == TOKEN_NUMBER);
    }
    return STATUS_OK;
}

/* DuckLake stores HUGEINT through a double. The engine has already replaced ENUMs and arrays. */
static void replace_hugeint(struct field *field) {
    if (field->type.id == TYPE_INT128)
        field->type = (struct type){TYPE_DECIMAL, DECIMAL_MAX_PRECISION, 0};
}

static enum status finish_column(struct field *column, const struct batch *info, size_t row,
                                 struct arena *arena, struct buffer *notice, struct error *err) {
    bool replaced = false;
    enum status status =
        check_type(column->name, array_string(&info->columns[INFO_TYPE], row), &replaced, err);
    if (status != STATUS_OK)
        return status;
    column->not_null = ((const uint8_t *)info->columns[INFO_NOT_NULL].values)[row];
    struct bytes expression = array_string(&info->columns[INFO_DEFAULT], row);
    bool has_default = expression.size > 0 && !bytes_is(expression, "NULL");
    if (!retype_field(column, replace_hugeint, arena) ||
        (has_default && !(column->default_sql = arena_string(arena, expression))))
        return error_no_memory(err);
    if (replaced) {
        buffer_printf(notice, "%scolumn \"%s\" is stored as ", notice->size > 0 ? "; " : "",
                      column->name);
        type_write_sql(notice, &column->type);
    }
    return STATUS_OK;
}

static enum status inspect_probe(struct engine_connection *connection, struct schema **out,
                                 struct buffer *notice, struct error *err) {
    struct batch *empty = NULL, *info = NULL;
    struct arena arena = {0};
    struct field *columns = NULL;
    enum status status = engine_query(connection, "FROM " PROBE, &empty, err);
    if (status == STATUS_OK)
        status = engine_query(connection,
                              "SELECT type, \"notnull\", dflt_value "
                              "FROM system.main.pragma_table_info('" PROBE "') ORDER BY cid",
                              &info, err);
    if (status == STATUS_OK && !(columns = arena_alloc(&arena, info->rows, sizeof *columns)))
        status = error_no_memory(err);
    for (size_t i = 0; status == STATUS_OK && i < info->rows; i++) {
        columns[i] = empty->schema->fields[i];
        status = finish_column(&columns[i], info, i, &arena, notice, err);
    }
    if (status == STATUS_OK)
        status = schema_create(columns, info->rows, out, err);
    arena_free(&arena);
    batch_release(info);
    batch_release(empty);
    return status;
}

enum status columns_define(struct engine_connection *connection, struct bytes definitions,
                           struct schema **out, struct buffer *notice, struct error *err) {
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE OR REPLACE TEMP TABLE " PROBE " %.*s", BYTES_ARG(definitions));
    const char *text = buffer_string(&sql);
    enum status status = sql.failed ? error_no_memory(err) : check_clauses(definitions, err);
    if (status == STATUS_OK)
        status = engine_run(connection, text, err);
    if (status == STATUS_OK) {
        status = inspect_probe(connection, out, notice, err);
        struct error ignored; /* one that is left behind is replaced next time */
        enum status dropped = engine_run(connection, "DROP TABLE " PROBE, &ignored);
        (void)dropped;
    }
    buffer_free(&sql);
    return status;
}

enum status columns_check_added(const struct schema *table, const struct schema *added,
                                struct error *err) {
    if (table->count + added->count > TABLE_MAX_COLUMNS)
        return error_set(err, STATUS_TOO_LARGE, "a table has at most %d columns",
                         TABLE_MAX_COLUMNS);
    return added->count > 0 ? definition_check("main", "t", added, err) : STATUS_OK;
}
