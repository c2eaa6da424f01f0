/* Carries out statements about transactions and the session. */
#include <stdio.h>

#include "columnar/builder.h"
#include "sql/session_state.h"

/* ---- Transactions. ---- */

enum status run_begin(struct call *call, struct error *err) {
    (void)err;
    struct transaction *t = &call->session->transaction;
    if (t->state == TRANSACTION_OPEN)
        result_add_notice(call->result, "there is already a transaction in progress");
    t->state = TRANSACTION_OPEN;
    t->read_only |= call->command->read_only;
    return STATUS_OK;
}

enum status run_transaction_end(struct call *call, struct error *err) {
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

enum status run_flush(struct call *call, struct error *err) {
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

enum status run_use(struct call *call, struct error *err) {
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

enum status run_set(struct call *call, struct error *err) {
    if (call->command->name)
        return variables_set(&call->session->variables, call->command->name, call->command->value,
                             err);
    variables_reset(&call->session->variables);
    return STATUS_OK;
}

enum status run_show(struct call *call, struct error *err) {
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

enum status run_discard(struct call *call, struct error *err) {
    if (call->session->transaction.state != TRANSACTION_NONE)
        return error_set(err, STATUS_INVALID, "DISCARD ALL cannot run inside a transaction block");
    enum status status = transaction_commit_implicit(call->session, err);
    if (status == STATUS_OK)
        session_discard(call->session);
    return status;
}
