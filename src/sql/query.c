/* Statements that DuckDB runs. */
#include "sql/session_state.h"

static const struct type *element_of(const struct type *type) {
    return type->id == TYPE_LIST ? element_of(&type->children[0].type) : type;
}

/* Text must stay as adaptable as a literal, and a declared DECIMAL has no width yet. */
static bool is_worth_casting(const struct type *type) {
    enum type_id element = element_of(type)->id;
    return type->id != TYPE_VARCHAR && element != TYPE_NULL && element != TYPE_DECIMAL;
}

static void write_cast(struct buffer *out, struct bytes value, const struct type *type) {
    buffer_printf(out, "CAST(%.*s AS ", BYTES_ARG(value));
    type_write_sql(out, type);
    buffer_add_byte(out, ')');
}

static void write_typed(struct buffer *out, struct bytes parameter, const struct type *type) {
    if (is_worth_casting(type))
        write_cast(out, parameter, type);
    else
        buffer_add_bytes(out, parameter);
}

/* Stands in for a parameter, to learn what columns a query has. */
static void write_stand_in(struct buffer *out, struct bytes parameter, const struct type *type) {
    (void)parameter;
    if (is_worth_casting(type))
        write_cast(out, bytes_of_string("NULL"), type);
    else
        buffer_add_string(out, "NULL");
}

static void rewrite_parameters(struct buffer *out, struct bytes sql, const struct schema *types,
                               void (*write)(struct buffer *, struct bytes, const struct type *)) {
    const uint8_t *copied = sql.data, *end = sql.data + sql.size;
    for (struct token token; types->count > 0 && (token = token_next(&sql)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_PARAMETER)
            continue;
        buffer_add(out, copied, (size_t)(token.text.data - copied));
        buffer_add_byte(out, ' ');
        write(out, token.text, &types->fields[token_parameter(token) - 1].type);
        copied = token.text.data + token.text.size;
    }
    buffer_add(out, copied, (size_t)(end - copied));
}

void query_write_typed(struct buffer *out, struct bytes sql, const struct schema *declared) {
    rewrite_parameters(out, sql, declared, write_typed);
}

/* The engine must have been claimed. Frees `sql`. */
static enum status prepare_text(struct session *session, struct buffer *sql,
                                struct engine_statement **out, struct error *err) {
    const char *text = buffer_string(sql);
    struct reading *reading = NULL;
    enum status status =
        sql->failed ? error_no_memory(err) : session_begin_reading(session, &reading, err);
    if (status == STATUS_OK)
        status = engine_prepare(session->link->connection, text, out, err);
    reading_end(reading);
    buffer_free(sql);
    return status;
}

enum status query_prepare(struct statement *statement, struct bytes sql, struct error *err) {
    struct session *session = statement->session;
    enum status status = session_claim_engine(session, err);
    if (status != STATUS_OK ||
        (statement->link == session->link && statement->prepared_from == sql.data))
        return status;
    struct buffer typed = {0};
    query_write_typed(&typed, sql, statement->declared);
    struct engine_statement *prepared = NULL;
    status = prepare_text(session, &typed, &prepared, err);
    if (status != STATUS_OK)
        return status;
    engine_statement_destroy(statement->prepared);
    link_release(statement->link);
    statement->prepared = prepared;
    statement->prepared_from = sql.data;
    statement->link = link_retain(session->link);
    return STATUS_OK;
}

/* A column that is only an untyped parameter is text, as in PostgreSQL. DuckDB calls a bare NULL an
 * INTEGER, so text is tried first. */
static void write_text_stand_in(struct buffer *out, struct bytes parameter,
                                const struct type *type) {
    if (is_worth_casting(type))
        write_stand_in(out, parameter, type);
    else
        buffer_add_string(out, type->id == TYPE_DECIMAL ? "CAST(NULL AS DECIMAL(38,18))"
                                                        : "CAST(NULL AS VARCHAR)");
}

static enum status describe_with(struct statement *statement,
                                 void (*write)(struct buffer *, struct bytes, const struct type *),
                                 struct error *err) {
    struct buffer sql = {0};
    rewrite_parameters(&sql, statement->command.text, statement->parameters, write);
    struct engine_statement *trial = NULL;
    enum status status = prepare_text(statement->session, &sql, &trial, err);
    if (status == STATUS_OK && engine_statement_columns(trial))
        statement->columns = schema_retain(engine_statement_columns(trial));
    engine_statement_destroy(trial);
    return status;
}

enum status query_describe(struct statement *statement, struct error *err) {
    if (engine_statement_answer(statement->prepared) != ENGINE_ROWS)
        return STATUS_OK;
    struct schema *columns = engine_statement_columns(statement->prepared);
    if (columns) {
        statement->columns = schema_retain(columns);
        return STATUS_OK;
    }
    enum status status = describe_with(statement, write_text_stand_in, err);
    return status == STATUS_OK ? status : describe_with(statement, write_stand_in, err);
}

enum status query_execute(struct call *call, struct bytes sql, struct error *err) {
    struct result *result = call->result;
    enum status status = query_prepare(call->statement, sql, err);
    if (status == STATUS_OK)
        status = session_begin_reading(call->session, &result->reading, err);
    if (status == STATUS_OK)
        status = engine_execute(call->statement->prepared, call->parameters, &result->source, err);
    if (status != STATUS_OK)
        return status;

    call->session->streaming = result;
    if (engine_result_answer(result->source) != ENGINE_ROWS) {
        result->rows = engine_result_count(result->source);
        result_abandon(result);
        return STATUS_OK;
    }
    struct schema *columns = engine_result_columns(result->source);
    struct schema *promised = call->statement->columns;
    if (promised && promised->count != columns->count)
        return error_set(err, STATUS_UNSUPPORTED, "cached plan must not change result type");
    result->kind = RESULT_ROWS;
    result->columns = schema_retain(promised ? promised : columns);
    return STATUS_OK;
}
