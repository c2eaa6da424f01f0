/* The actions that begin and end transactions and savepoints, each of which is a statement. */
#include <inttypes.h>
#include <stdio.h>

#include "protocols/flight/sql/handlers.h"

/* EndTransaction and EndSavepoint in FlightSql.proto. */
enum {
    END_BY_KEEPING = 1,
    END_BY_ROLLING_BACK = 2
};

/* Its name in SQL comes of the number, so nothing need be kept, and clients' names may repeat. */
struct savepoint_id {
    struct transaction_id transaction;
    uint64_t number;
};

struct action {
    const struct request *request;
    struct execution *execution;
    void (*answer)(const struct action *action); /* may be NULL */
    struct savepoint_id savepoint;
    bool has_yet_to_end; /* its transaction */
    struct origin origin;
};

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct action *action = state;
    enum call_next next = execution_run(action->execution, call, err);
    action->has_yet_to_end &= next != CALL_DONE;
    if (next == CALL_DONE && action->answer)
        action->answer(action);
    return next;
}

static void cancel(void *state) {
    execution_cancel(((struct action *)state)->execution);
}

static void destroy(void *state) {
    const struct action *action = state;
    const struct request *request = action->request;
    execution_destroy(action->execution);
    if (action->has_yet_to_end)
        dialog_note_failed_end(request->service->sql, call_user(request->call)->id,
                               &action->origin);
}

/* `transaction` is empty only to begin one. */
static enum status start(struct action model, struct bytes transaction, const char *sql,
                         struct error *err) {
    static const struct call_job job = {.step = step, .cancel = cancel, .destroy = destroy};
    const struct request *request = model.request;
    struct action *action = arena_alloc(call_arena(request->call), 1, sizeof *action);
    if (!action)
        return error_no_memory(err);
    *action = model;
    if (origin_of(request, transaction, &action->origin, err) ||
        execution_create(request, EXECUTION_ACTION, transaction.size ? LOAN_STATEMENT : LOAN_BEGIN,
                         &action->origin, bytes_of_string(sql), &action->execution, err))
        return error_status(err);
    action->savepoint.transaction = action->origin.transaction;
    call_attach(request->call, &job, action, execution_work(EXECUTION_ACTION));
    return STATUS_OK;
}

static enum status check_ending(int32_t action, const char *keeping, struct error *err) {
    if (action == END_BY_KEEPING || action == END_BY_ROLLING_BACK)
        return STATUS_OK;
    return error_set(err, STATUS_INVALID, "the action must be %s (1) or rollback (2), not %d",
                     keeping, action);
}

/* ---- Transactions. ---- */

static void give_transaction(const struct action *action) {
    struct transaction_id id = execution_transaction(action->execution);
    Pb__ActionBeginTransactionResult result = PB__ACTION_BEGIN_TRANSACTION_RESULT__INIT;
    PROTOBUF_SET(&result, transaction_id, protobuf_field(bytes_of(&id, sizeof id)));
    request_give_result(action->request, &result.base);
}

enum status transaction_begin_handle(const struct request *request, struct error *err) {
    return start((struct action){request, .answer = give_transaction}, (struct bytes){0}, "BEGIN",
                 err);
}

enum status transaction_end_handle(const struct request *request, struct error *err) {
    const Pb__ActionEndTransactionRequest *asked = (const void *)request->command;
    if (asked->transaction_id.len == 0)
        return origin_refuse_transaction(err);
    if (check_ending(asked->action, "commit", err))
        return error_status(err);
    return start((struct action){request, .has_yet_to_end = true},
                 protobuf_bytes(asked->transaction_id),
                 asked->action == END_BY_KEEPING ? "COMMIT" : "ROLLBACK", err);
}

/* ---- Savepoints. ---- */

static enum status start_on_savepoint(struct action model, struct bytes transaction,
                                      const char *verb, struct error *err) {
    char sql[64];
    (void)snprintf(sql, sizeof sql, "%s flight_%016" PRIx64, verb, model.savepoint.number);
    return start(model, transaction, sql, err);
}

static void give_savepoint(const struct action *action) {
    Pb__ActionBeginSavepointResult result = PB__ACTION_BEGIN_SAVEPOINT_RESULT__INIT;
    PROTOBUF_SET(&result, savepoint_id,
                 protobuf_field(bytes_of(&action->savepoint, sizeof action->savepoint)));
    request_give_result(action->request, &result.base);
}

enum status savepoint_begin_handle(const struct request *request, struct error *err) {
    const Pb__ActionBeginSavepointRequest *asked = (const void *)request->command;
    if (asked->transaction_id.len == 0)
        return origin_refuse_transaction(err);
    struct action action = {request, .answer = give_savepoint,
                            .savepoint.number = origin_new_key()};
    return start_on_savepoint(action, protobuf_bytes(asked->transaction_id), "SAVEPOINT", err);
}

enum status savepoint_end_handle(const struct request *request, struct error *err) {
    const Pb__ActionEndSavepointRequest *asked = (const void *)request->command;
    struct action action = {request};
    if (asked->savepoint_id.len != sizeof action.savepoint)
        return error_set(err, STATUS_NO_SAVEPOINT, "no such savepoint");
    if (check_ending(asked->action, "release", err))
        return error_status(err);
    memcpy(&action.savepoint, asked->savepoint_id.data, sizeof action.savepoint);
    return start_on_savepoint(action,
                              bytes_of(asked->savepoint_id.data, sizeof(struct transaction_id)),
                              asked->action == END_BY_KEEPING ? "RELEASE" : "ROLLBACK TO", err);
}
