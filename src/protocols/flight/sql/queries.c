/* GetFlightInfo and PollFlightInfo of a statement, which run it. */
#include "base/clock.h"
#include "protocols/flight/sql/handlers.h"

/* After this a query that is still running gets its ticket, by which it can be cancelled. */
#define PATIENCE (500 * MICROS_PER_MILLI)

struct inquiry {
    const struct request *request;
    struct prepared *prepared;
    struct execution *execution; /* until it is kept */
    struct canceller canceller;
    bool has_run;
    _Atomic int64_t hurries_at;
};

static enum status begin_prepared(struct inquiry *q, struct error *err) {
    const Pb__CommandPreparedStatementQuery *command = (const void *)q->request->command;
    if (prepared_find(q->request, command->prepared_statement_handle, &q->prepared, err) ||
        execution_create(q->request, EXECUTION_QUERY, LOAN_STATEMENT, &q->prepared->origin,
                         buffer_bytes(&q->prepared->text.sql), &q->execution, err))
        return error_status(err);
    canceller_aim(&q->canceller, q->execution);
    prepared_neglect_result(q->request->service->sql, q->prepared);
    return prepared_supply(q->prepared, q->execution, err);
}

/* What gave no rows needs nothing kept: its ticket has an empty handle. */
static enum status answer(struct inquiry *q, struct call *call, const struct forecast *forecast,
                          struct error *err) {
    Pb__TicketStatementQuery ticket = PB__TICKET_STATEMENT_QUERY__INIT;
    struct buffer schema = {0};
    struct locker_item *result = NULL;
    if (forecast->columns || !forecast->has_rows)
        describe_columns(&schema, forecast->columns);
    enum status status = buffer_check(&schema, err);
    if (status == STATUS_OK && forecast->has_rows) {
        struct execution *execution = q->execution;
        q->execution = NULL;
        canceller_aim(&q->canceller, NULL);
        execution_forget(execution, call);
        status = results_keep(q->request, execution, forecast->size, &result, err);
    }
    if (result)
        PROTOBUF_SET(&ticket, statement_handle, protobuf_field(locker_handle(result)));
    if (result && q->prepared)
        prepared_note_result(q->prepared, result);
    if (status == STATUS_OK)
        status = request_describe_counted(q->request, NULL, buffer_bytes(&schema), forecast->count,
                                          &ticket.base, err);
    locker_release(result);
    buffer_free(&schema);
    return status;
}

static bool hurries(const struct inquiry *q) {
    int64_t at = q->hurries_at;
    return at && clock_steady() >= at;
}

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct inquiry *q = state;
    if (!q->execution && begin_prepared(q, err))
        return CALL_FAILED;
    enum call_next next = q->has_run ? CALL_DONE : execution_run(q->execution, call, err);
    if (next != CALL_DONE)
        return next;
    if (!q->has_run)
        q->hurries_at = clock_steady() + PATIENCE;
    q->has_run = true;
    struct forecast forecast;
    next = execution_forecast(q->execution, call, hurries(q), &forecast, err);
    if (next != CALL_DONE)
        return next;
    return answer(q, call, &forecast, err) ? CALL_FAILED : CALL_DONE;
}

static void cancel(void *state) {
    canceller_fire(&((struct inquiry *)state)->canceller);
}

static enum status check(void *state, struct error *err) {
    struct inquiry *q = state;
    if (hurries(q))
        call_wake(q->request->call);
    return canceller_check(&q->canceller, err);
}

static void destroy(void *state) {
    struct inquiry *q = state;
    canceller_aim(&q->canceller, NULL);
    if (q->execution)
        execution_forget(q->execution, q->request->call);
    execution_destroy(q->execution);
    if (q->prepared)
        locker_release(&q->prepared->item);
}

/* Takes the execution, which is NULL for a prepared statement. */
static void attach(const struct request *request, struct inquiry *q, struct execution *execution) {
    static const struct call_job job = {step, cancel, check, destroy};
    *q = (struct inquiry){request, .execution = execution, .canceller = CANCELLER_OF(execution)};
    call_attach(request->call, &job, q, WORK_QUERY);
}

enum status statement_query_handle(const struct request *request, struct error *err) {
    if (request->verb == VERB_SCHEMA)
        return statement_schema_handle(request, err);
    const Pb__CommandStatementQuery *command = (const void *)request->command;
    struct inquiry *q = arena_alloc(call_arena(request->call), 1, sizeof *q);
    struct origin origin;
    struct execution *execution;
    if (!q)
        return error_no_memory(err);
    if (origin_of(request, protobuf_bytes(command->transaction_id), &origin, err) ||
        execution_create(request, EXECUTION_QUERY, LOAN_STATEMENT, &origin,
                         protobuf_bytes(command->query), &execution, err))
        return error_status(err);
    attach(request, q, execution);
    return STATUS_OK;
}

enum status prepared_query_handle(const struct request *request, struct error *err) {
    if (request->verb == VERB_SCHEMA)
        return prepared_schema_handle(request, err);
    struct inquiry *q = arena_alloc(call_arena(request->call), 1, sizeof *q);
    if (!q)
        return error_no_memory(err);
    attach(request, q, NULL);
    return STATUS_OK;
}
