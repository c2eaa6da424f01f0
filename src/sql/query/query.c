/* Statements that DuckDB runs. */
#include <stdio.h>
#include <stdlib.h>

#include "base/quote.h"
#include "engine/aliases.h"
#include "sql/gate/gate.h"
#include "sql/pg/hooks.h"
#include "sql/pg/layer.h"
#include "sql/pg/rewrite.h"
#include "sql/pg/rewrite_session.h"
#include "sql/query/bare_literals.h"
#include "sql/query/history.h"
#include "sql/query/moments.h"
#include "sql/query/numerics.h"
#include "sql/query/sides.h"
#include "sql/session_state.h"
#include "sql/syntax/position.h"

static const struct type *element_of(const struct type *type) {
    return type->id == TYPE_LIST ? element_of(&type->children[0].type) : type;
}

/* Whether some part of it is still open, and so has no name in SQL. */
static bool has_open_part(const struct type *type) {
    for (size_t i = 0; i < type->child_count; i++)
        if (has_open_part(&type->children[i].type))
            return true;
    return type->id == TYPE_NULL;
}

/* Text must stay as adaptable as a literal, and a declared DECIMAL has no width yet. */
static bool is_worth_casting(const struct type *type) {
    return type->id != TYPE_VARCHAR && !has_open_part(type) && element_of(type)->id != TYPE_DECIMAL;
}

static void write_type(struct buffer *out, const struct type *type) {
    if (type->id == TYPE_LIST) {
        write_type(out, &type->children[0].type);
        buffer_add_string(out, "[]");
    } else if (type->alias) {
        buffer_add_string(out, engine_alias_name(type->alias));
    } else {
        type_write_sql(out, type);
    }
}

static void write_cast(struct buffer *out, const char *value, const struct type *type) {
    buffer_printf(out, "CAST(%s AS ", value);
    write_type(out, type);
    buffer_add_byte(out, ')');
}

void query_write_parameter(struct buffer *out, size_t number, const struct type *declared) {
    char name[24];
    (void)snprintf(name, sizeof name, "$%zu", number);
    if (is_worth_casting(declared))
        write_cast(out, name, declared);
    else
        buffer_add_string(out, name);
}

static void write_parameters(struct buffer *out, struct bytes sql, parameter_writer write,
                             void *context) {
    const uint8_t *copied = sql.data, *end = sql.data + sql.size;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_PARAMETER)
            continue;
        buffer_add(out, copied, (size_t)(token.text.data - copied));
        buffer_add_byte(out, ' ');
        write(context, out, token_parameter(token));
        copied = token.text.data + token.text.size;
    }
    buffer_add(out, copied, (size_t)(end - copied));
}

void query_rewrite(struct buffer *out, struct bytes sql, parameter_writer write, void *context) {
    struct buffer scratch = {0};
    struct error err;
    /* What cannot be respelled stays as it is, for DuckDB to refuse. */
    if (pg_rewrite(sql, &(struct pg_rewrite_options){.stored = true}, &scratch, &sql, &err) ==
        STATUS_NO_MEMORY)
        out->failed = true;
    write_parameters(out, sql, write, context);
    buffer_free(&scratch);
}

static void write_declared(void *context, struct buffer *out, size_t number) {
    const struct statement *statement = context;
    query_write_parameter(out, number, &statement->declared->fields[number - 1].type);
}

void query_write_typed(struct buffer *out, struct statement *statement, struct bytes sql) {
    query_rewrite(out, sql, write_declared, statement);
}

enum status query_prepare_text(struct statement *statement, struct buffer *sql,
                               struct engine_statement **out, struct error *err) {
    struct session *session = statement->session;
    bool changed;
    enum status status = pg_translate(session, sql, &changed, err);
    if (status == STATUS_OK)
        status = gate_check_final(statement, sql, err);
    statement->names_history = history_is_named(buffer_bytes(sql));
    if (status == STATUS_OK && statement->names_history)
        status = side_rewrite_history(session, sql, err);
    statement->names_catalog = pg_layer_is_named(buffer_bytes(sql));
    const char *text = buffer_string(sql);
    struct reading *reading = NULL;
    if (status == STATUS_OK)
        status = sql->failed ? error_no_memory(err) : session_begin_reading(session, &reading, err);
    if (status == STATUS_OK)
        status = pg_prepare(session, text, out, err);
    if (status != STATUS_OK)
        position_restore(err, buffer_bytes(sql), statement->command.text);
    if (status != STATUS_OK && changed)
        pg_rewrite_restore_names(err);
    reading_end(reading);
    buffer_free(sql);
    return status;
}

/* DuckDB's plan remembers the databases that bare names led to, whatever USE has done since, and
 * the files that the user was allowed then. */
static bool is_prepared(const struct statement *statement, struct bytes sql) {
    const struct link *link = statement->session->link;
    return statement->link == link && statement->link_moves == link->moves &&
           statement->rights_version ==
               control_version(statement->session->service->config.control) &&
           statement->prepared_from == sql.data && !statement->names_history;
}

struct bytes query_settle(struct statement *statement, struct bytes sql, const struct batch *values,
                          struct buffer *scratch) {
    size_t count = statement->command.parameter_count;
    if (count == 0 || !history_is_named(sql))
        return sql;
    struct field *types = calloc(count, sizeof *types);
    struct error err;
    if (types)
        moments_settle(scratch, sql, values, types);
    if (!types || (!statement->inferred && statement_infer(statement, types, count, &err)))
        scratch->failed = true;
    free(types);
    return scratch->failed ? sql : buffer_bytes(scratch);
}

static void write_settled(struct buffer *out, struct statement *statement, struct bytes sql,
                          const struct batch *values, parameter_writer write, void *context) {
    struct buffer scratch = {0};
    write_parameters(out, query_settle(statement, sql, values, &scratch), write, context);
    out->failed |= scratch.failed;
    buffer_free(&scratch);
}

static enum status prepare_for(struct statement *statement, struct bytes sql,
                               const struct batch *values, struct error *err) {
    struct session *session = statement->session;
    enum status status = session_claim_engine(session, err);
    if (status != STATUS_OK || is_prepared(statement, sql))
        return status == STATUS_OK ? gate_check_again(statement, sql, err) : status;
    uint64_t rights_version = control_version(session->service->config.control);
    struct buffer typed = {0};
    write_settled(&typed, statement, sql, values, write_declared, statement);
    bare_literals_cast(statement, &typed);
    struct engine_statement *prepared = NULL;
    status = query_prepare_text(statement, &typed, &prepared, err);
    if (status != STATUS_OK)
        return status;
    engine_statement_destroy(statement->prepared);
    link_release(statement->link);
    statement->prepared = prepared;
    statement->prepared_from = sql.data;
    statement->rights_version = rights_version;
    statement->link = link_retain(session->link);
    statement->link_moves = session->link->moves;
    return STATUS_OK;
}

enum status query_prepare(struct statement *statement, struct bytes sql, struct error *err) {
    return prepare_for(statement, sql, NULL, err);
}

/* Typed constants stand in for the parameters, to learn what columns a query has. */
struct stand_ins {
    const struct schema *types;
    const char *for_text; /* and for an open type */
};

/* A constant from which DuckDB infers as much of the type as is known. */
static void write_open_stand_in(struct buffer *out, const struct type *type) {
    if (!has_open_part(type)) {
        write_cast(out, "NULL", type);
    } else if (type->id == TYPE_STRUCT) {
        for (size_t i = 0; i < type->child_count; i++) {
            buffer_add_string(out, i == 0 ? "{" : ", ");
            quote_sql_string(out, type->children[i].name);
            buffer_add_string(out, ": ");
            write_open_stand_in(out, &type->children[i].type);
        }
        buffer_add_byte(out, '}');
    } else if (type->child_count > 0) {
        buffer_add_string(out, type->id == TYPE_MAP ? "map_from_entries([" : "[");
        write_open_stand_in(out, &type->children[0].type);
        buffer_add_string(out, type->id == TYPE_MAP ? "])" : "]");
    } else {
        buffer_add_string(out, "NULL");
    }
}

static void write_stand_in(void *context, struct buffer *out, size_t number) {
    const struct stand_ins *stand_ins = context;
    const struct type *type = &stand_ins->types->fields[number - 1].type;
    if (type->id == TYPE_NULL || type->id == TYPE_VARCHAR)
        buffer_add_string(out, stand_ins->for_text);
    else if (has_open_part(type))
        write_open_stand_in(out, type);
    else /* a function of a NULL DECIMAL or list is folded before its type is worked out */
        write_cast(out,
                   type->id == TYPE_LIST      ? "[]"
                   : type->id == TYPE_DECIMAL ? "0"
                                              : "NULL",
                   type);
}

static enum status describe_with(struct statement *statement, const char *for_text,
                                 struct error *err) {
    struct buffer sql = {0};
    write_settled(&sql, statement, statement->command.text, NULL, write_stand_in,
                  &(struct stand_ins){statement->parameters, for_text});
    struct engine_statement *trial = NULL;
    enum status status = query_prepare_text(statement, &sql, &trial, err);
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
    /* A column that is only an open parameter is text, as in PostgreSQL, where a NULL would make
     * it, or text joined to it, an INTEGER. But only a bare NULL fits every place that a quoted
     * literal does. */
    enum status status = session_claim_engine(statement->session, err);
    if (status == STATUS_OK && describe_with(statement, "CAST('' AS VARCHAR)", err) != STATUS_OK)
        status = describe_with(statement, "NULL", err);
    return status;
}

/* Whether DDL has put other columns in the place of those that were prepared, if any were. */
static bool columns_differ(const struct schema *prepared, const struct schema *now) {
    for (size_t i = 0; prepared && i < MIN(prepared->count, now->count); i++)
        if (strcmp(prepared->fields[i].name, now->fields[i].name) != 0)
            return true;
    return false;
}

enum status query_execute(struct call *call, struct bytes sql, struct error *err) {
    struct result *result = call->result;
    enum status status = prepare_for(call->statement, sql, call->parameters, err);
    if (status == STATUS_OK)
        status = pg_before_execute(call->session, call->statement->names_catalog, err);
    if (status == STATUS_OK)
        status = session_begin_reading(call->session, &result->reading, err);
    if (status == STATUS_OK)
        status = engine_execute(call->statement->prepared, call->parameters, &result->source, err);
    if (status != STATUS_OK)
        return status;

    call->session->streaming = result;
    if (call->session->transaction.engine_open && reading_has_pins(result->reading))
        presence_hold(call->session);
    if (engine_result_answer(result->source) != ENGINE_ROWS) {
        result->rows = engine_result_count(result->source);
        result_abandon(result);
        return STATUS_OK;
    }
    struct schema *columns = engine_result_columns(result->source);
    struct schema *promised = call->statement->columns;
    if (promised && (promised->count != columns->count ||
                     columns_differ(engine_statement_columns(call->statement->prepared), columns)))
        return error_set(err, STATUS_UNSUPPORTED, "cached plan must not change result type");
    result->kind = RESULT_ROWS;
    return numerics_follow_values(call->statement->parameters, promised ? promised : columns,
                                  columns, &result->columns, err);
}
