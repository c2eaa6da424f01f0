/* Carries out statements about the session. */
#include "columnar/builder.h"
#include "sql/session/cursor.h"
#include "sql/views/views.h"

static void warn_of_paused_views(struct call *call, struct lake *lake) {
    struct buffer names = {0};
    views_name_paused(call->session->service->views, lake, &names);
    if (names.size > 0) {
        result_add_notice(call->result,
                          "rows are still waiting for the paused views %s: see weir_views()",
                          buffer_string(&names));
        call->result->notice_cause = STATUS_WRONG_STATE;
    }
    buffer_free(&names);
}

enum status run_flush(struct call *call, struct error *err) {
    struct session *session = call->session;
    struct lake *lake = NULL;
    enum status status = transaction_commit_implicit(session, err);
    if (status == STATUS_OK)
        status = session_current_lake(session, &lake, err);
    if (status == STATUS_OK)
        status = session_require(session, lake, ACCESS_WRITE, err);
    if (status != STATUS_OK) {
        lake_release(lake);
        return status;
    }
    lake_release(session->flushing);
    session->flushing = lake;
    session->flush_due = lake_is_streaming(lake);
    warn_of_paused_views(call, lake);
    return STATUS_OK;
}

enum status run_remark(struct call *call, struct error *err) {
    (void)err;
    if (call->command->session.remark)
        result_add_notice(call->result, "%s", call->command->session.remark);
    return STATUS_OK;
}

/* ---- USE. ---- */

enum status session_check_schema(struct session *session, struct lake *lake, const char *name,
                                 struct error *err) {
    bool found = strcasecmp(name, "public") == 0;
    if (!found && (session_claim_engine(session, err) ||
                   search_path_has_schema(session, lake, name, &found, err)))
        return error_status(err);
    return found ? STATUS_OK
                 : error_set(err, STATUS_NO_SCHEMA, "schema \"%s\" does not exist", name);
}

/* `schema` NULL resets the search path. */
static enum status use(struct session *session, struct lake *lake, const char *schema,
                       struct error *err) {
    struct buffer path = {0};
    if (schema && session_check_schema(session, lake, schema, err))
        return error_status(err);
    if (schema)
        search_path_write_name(&path, schema);
    const char *value = schema ? buffer_string(&path) : NULL;
    enum status status = buffer_check(&path, err);
    if (status == STATUS_OK)
        status = variables_set(&session->variables, "search_path", value, SCOPE_SESSION, err);
    if (status == STATUS_OK)
        session_set_catalog(session, lake_id(lake));
    buffer_free(&path);
    return status;
}

enum status run_use(struct call *call, struct error *err) {
    struct session *session = call->session;
    const char *name = call->command->name, *schema = call->command->value;
    struct lake **lake = &call->route.lake;
    enum status status =
        catalogs_find_database(session->service->catalogs, &session->user, name, lake, err);
    if (status == STATUS_OK)
        return use(session, *lake, schema, err);
    /* One name alone may be that of a schema of the current database. */
    struct error ignored;
    bool used = !schema && session_current_lake(session, lake, &ignored) == STATUS_OK &&
                use(session, *lake, name, &ignored) == STATUS_OK;
    return used ? STATUS_OK : status;
}

/* ---- Variables. ---- */

enum status run_set(struct call *call, struct error *err) {
    const struct session_clause *clause = &call->command->session;
    struct variables *variables = &call->session->variables;
    enum variable_scope scope = clause->local ? SCOPE_LOCAL : SCOPE_SESSION;
    if (clause->assignment_count == 0)
        return variables_reset(variables, err);
    for (size_t i = 0; i < clause->assignment_count; i++) {
        const struct setting_change *a = &clause->assignments[i];
        if (variables_set(variables, a->name, a->value, scope, err))
            return error_status(err);
    }
    variables_look(variables);
    return STATUS_OK;
}

enum status show_describe(struct statement *statement, struct error *err) {
    static const struct field all[] = {
        {"name", {TYPE_VARCHAR}}, {"setting", {TYPE_VARCHAR}}, {"description", {TYPE_VARCHAR}}};
    const struct field one = {statement->command.name, {TYPE_VARCHAR}};
    return one.name ? schema_create(&one, 1, &statement->columns, err)
                    : schema_create(all, COUNT_OF(all), &statement->columns, err);
}

static void add_all(struct builder *columns, const struct session *session) {
    for (const struct variable *v = variable_table; v < variable_table + variable_count; v++) {
        builder_add_string(&columns[0], bytes_of_string(v->name));
        builder_add_string(&columns[1], bytes_of_string(session_get(session, v->name)));
        builder_add_string(&columns[2], bytes_of_string(v->description));
    }
}

enum status run_show(struct call *call, struct error *err) {
    const char *name = call->command->name;
    const char *value = name ? session_get(call->session, name) : NULL;
    if (name && !value)
        return variables_refuse_unknown(name, err);
    struct schema *parameters = NULL, *columns = NULL;
    struct batch_builder rows = {0};
    if (statement_describe(call->statement, &parameters, &columns, err) ||
        batch_builder_init(&rows, columns, err))
        return error_status(err);
    if (name)
        builder_add_string(rows.columns, bytes_of_string(value));
    else
        add_all(rows.columns, call->session);
    call->result->kind = RESULT_ROWS;
    call->result->columns = schema_retain(columns);
    enum status status =
        batch_builder_finish(&rows, name ? 1 : variable_count, &call->result->batch, err);
    batch_builder_free(&rows);
    return status;
}

/* ---- DISCARD. ---- */

enum status run_discard_temp(struct call *call, struct error *err) {
    if (transaction_commit_implicit(call->session, err))
        return error_status(err);
    if (call->session->transaction.engine_open)
        return error_set(err, STATUS_IN_TRANSACTION,
                         "DISCARD TEMP cannot run in a transaction that holds a snapshot");
    session_disconnect(call->session);
    return STATUS_OK;
}

enum status run_discard(struct call *call, struct error *err) {
    struct session *session = call->session;
    if (session->transaction.state != TRANSACTION_NONE)
        return error_set(err, STATUS_IN_TRANSACTION,
                         "DISCARD ALL cannot run inside a transaction block");
    cursors_close_since(session, 0);
    if (run_discard_temp(call, err) || variables_reset(&session->variables, err))
        return error_status(err);
    aliases_clear(&session->aliases);
    session_set_catalog(session, session->first_catalog_id);
    return STATUS_OK;
}
