/* Routes each statement to whatever carries it out. */
#include <stdio.h>

#include "base/metrics.h"
#include "columnar/builder.h"
#include "sql/session_state.h"

METRIC(statements, METRIC_COUNTER, "weir_sql_statements_total", "SQL statements started.");

static enum status run_nothing(struct call *call, struct error *err) {
    (void)call, (void)err;
    return STATUS_OK;
}

/* DuckLake's maintenance moves acknowledged rows to new files, so it commits as a write does. */
static enum status join_maintained(struct call *call, struct error *err) {
    struct session *session = call->session;
    const char *name = call->command->maintained;
    enum status status = *name ? catalogs_find(session->service->catalogs, &session->user, name,
                                               &call->route.lake, err)
                               : session_current_lake(session, &call->route.lake, err);
    if (status == STATUS_OK && !route_is_stream(&call->route))
        status = transaction_join_engine(session, call->route.lake, err);
    return status;
}

static enum status run_query(struct call *call, struct error *err) {
    enum status status = call->command->maintained ? join_maintained(call, err) : STATUS_OK;
    return status == STATUS_OK ? query_execute(call, call->command->text, err) : status;
}

/* ---- Transactions. ---- */

static enum status run_begin(struct call *call, struct error *err) {
    (void)err;
    struct transaction *t = &call->session->transaction;
    if (t->state == TRANSACTION_OPEN)
        result_add_notice(call->result, "there is already a transaction in progress");
    t->state = TRANSACTION_OPEN;
    t->read_only |= call->command->read_only;
    return STATUS_OK;
}

static enum status run_transaction_end(struct call *call, struct error *err) {
    (void)err;
    struct transaction *t = &call->session->transaction;
    if (t->state == TRANSACTION_NONE)
        result_add_notice(call->result, "there is no transaction in progress");
    if (call->command->kind == COMMAND_ROLLBACK || t->state == TRANSACTION_FAILED) {
        call->result->tag = "ROLLBACK";
        transaction_roll_back(call->session);
        return STATUS_OK;
    }
    t->state = TRANSACTION_NONE;
    t->read_only = false;
    t->commit_due = true;
    return STATUS_OK;
}

static enum status run_flush(struct call *call, struct error *err) {
    struct session *session = call->session;
    struct lake *lake = NULL;
    enum status status = transaction_commit_implicit(session, err);
    if (status == STATUS_OK)
        status = session_current_lake(session, &lake, err);
    if (status != STATUS_OK)
        return status;
    lake_release(session->flushing);
    session->flushing = lake;
    session->flush_due = lake_is_streaming(lake);
    return STATUS_OK;
}

/* ---- The session. ---- */

static enum status run_use(struct call *call, struct error *err) {
    struct session *session = call->session;
    if (strcasecmp(call->command->name, "main") == 0)
        return STATUS_OK;
    struct lake *lake = NULL;
    enum status status = catalogs_find_database(session->service->catalogs, &session->user,
                                                call->command->name, &lake, err);
    if (status == STATUS_OK)
        (void)snprintf(session->catalog, sizeof session->catalog, "%s", lake_name(lake));
    lake_release(lake);
    return status;
}

static enum status run_set(struct call *call, struct error *err) {
    if (call->command->name)
        return variables_set(&call->session->variables, call->command->name, call->command->value,
                             err);
    variables_reset(&call->session->variables);
    return STATUS_OK;
}

static enum status run_show(struct call *call, struct error *err) {
    struct schema *parameters = NULL, *columns = NULL;
    struct batch_builder row = {0};
    enum status status = statement_describe(call->statement, &parameters, &columns, err);
    if (status == STATUS_OK)
        status = batch_builder_init(&row, columns, err);
    if (status != STATUS_OK)
        return status;
    builder_add_string(row.columns,
                       bytes_of_string(session_get(call->session, call->command->name)));
    call->result->kind = RESULT_ROWS;
    call->result->columns = schema_retain(columns);
    status = batch_builder_finish(&row, 1, &call->result->batch, err);
    batch_builder_free(&row);
    return status;
}

static enum status run_discard(struct call *call, struct error *err) {
    if (call->session->transaction.state != TRANSACTION_NONE)
        return error_set(err, STATUS_INVALID, "DISCARD ALL cannot run inside a transaction block");
    enum status status = transaction_commit_implicit(call->session, err);
    if (status == STATUS_OK)
        session_discard(call->session);
    return status;
}

/* ---- Writes and DDL. ---- */

static void warn_if_in_transaction(struct call *call) {
    if (call->session->transaction.state == TRANSACTION_OPEN)
        result_add_notice(call->result,
                          "this %s took effect at once, and ROLLBACK will not undo it",
                          call->command->tag);
}

static enum status write_in_engine(struct call *call, struct error *err) {
    struct session *session = call->session;
    enum status status =
        call->route.lake ? transaction_join_engine(session, call->route.lake, err) : STATUS_OK;
    if (status == STATUS_OK)
        status = run_query(call, err);
    if (status == STATUS_OK && call->route.lake && call->command->defines)
        status = transaction_commit_implicit(session, err);
    session->has_temporary |= !call->route.lake;
    if (!session->transaction.in_engine)
        warn_if_in_transaction(call);
    return status;
}

static enum status write_to_stream(struct call *call, struct error *err) {
    const struct command *command = call->command;
    if (command->stream_refusal || command->kind == COMMAND_CHANGE)
        return error_set(err, STATUS_UNSUPPORTED, "a streaming database does not support %s",
                         command->stream_refusal ? command->stream_refusal : command->tag);
    if (command->kind == COMMAND_INSERT)
        return insert_execute(call, err);
    warn_if_in_transaction(call);
    return command->kind == COMMAND_CREATE_TABLE ? ddl_create_table(call, err)
                                                 : ddl_drop_table(call, err);
}

static enum status run_write(struct call *call, struct error *err) {
    enum status status = session_route(call->session, call->command, &call->route, err);
    if (status != STATUS_OK)
        return status;
    if (call->command->kind == COMMAND_COPY_IN)
        return copy_in_execute(call, err);
    return route_is_stream(&call->route) ? write_to_stream(call, err) : write_in_engine(call, err);
}

static enum status run_database_ddl(struct call *call, struct error *err) {
    warn_if_in_transaction(call);
    return call->command->kind == COMMAND_CREATE_DATABASE ? ddl_create_database(call, err)
                                                          : ddl_drop_database(call, err);
}

static const struct {
    enum status (*run)(struct call *call, struct error *err);
    bool writes;
} handlers[COMMAND_KIND_COUNT] = {
    [COMMAND_EMPTY] = {run_nothing},
    [COMMAND_QUERY] = {run_query},
    [COMMAND_INSERT] = {run_write, true},
    [COMMAND_CREATE_TABLE] = {run_write, true},
    [COMMAND_DROP_TABLE] = {run_write, true},
    [COMMAND_CHANGE] = {run_write, true},
    [COMMAND_COPY_IN] = {run_write, true},
    [COMMAND_COPY_OUT] = {copy_out_execute},
    [COMMAND_CREATE_DATABASE] = {run_database_ddl, true},
    [COMMAND_DROP_DATABASE] = {run_database_ddl, true},
    [COMMAND_BEGIN] = {run_begin},
    [COMMAND_COMMIT] = {run_transaction_end},
    [COMMAND_ROLLBACK] = {run_transaction_end},
    [COMMAND_FLUSH] = {run_flush},
    [COMMAND_USE] = {run_use},
    [COMMAND_SET] = {run_set},
    [COMMAND_SHOW] = {run_show},
    [COMMAND_DEALLOCATE] = {run_nothing}, /* the front end keeps the named statements */
    [COMMAND_DISCARD] = {run_discard},
};

static enum status admit(const struct call *call, struct error *err) {
    const struct command *command = call->command;
    size_t given = call->parameters ? call->parameters->schema->count : 0;
    if (given < command->parameter_count)
        return error_set(err, STATUS_INVALID, "there is no value for parameter $%zu",
                         command->parameter_count);
    if (handlers[command->kind].writes && call->session->transaction.read_only)
        return error_set(err, STATUS_FORBIDDEN, "cannot execute %s in a read-only transaction",
                         command->tag);
    enum status status = statement_check_transaction(call->statement, err);
    if (status == STATUS_OK && command->defines)
        status = transaction_commit_implicit(call->session, err);
    return status;
}

enum status session_execute(struct session *session, struct statement *statement,
                            struct batch *parameters, struct result **out, struct error *err) {
    metric_add(&statements, 1);
    struct call call = {session, statement, &statement->command, parameters};
    enum status status = admit(&call, err);
    if (status == STATUS_OK)
        status = result_create(statement, &call.result, err);
    if (status == STATUS_OK)
        status = handlers[call.command->kind].run(&call, err);
    lake_release(call.route.lake);
    if (status == STATUS_OK)
        *out = call.result;
    else
        result_destroy(call.result);
    return status;
}
