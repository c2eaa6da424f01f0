/* DoGet of a statement's rows, and cancelling them. */
#include <stdlib.h>

#include "protocols/flight/sql/handlers.h"

/* CancelStatus in Flight.proto, and CancelResult in FlightSql.proto. */
enum {
    CANCEL_CANCELLED = 1,
    CANCEL_NOT_CANCELLABLE = 3
};

/* ---- Results that wait for their DoGet. ---- */

struct kept_result {
    struct locker_item item;
    struct execution *execution;
};

static struct execution *execution_of(struct locker_item *item) {
    return CONTAINER_OF(item, struct kept_result, item)->execution;
}

static void destroy_kept(struct locker_item *item) {
    execution_destroy(execution_of(item));
    free(CONTAINER_OF(item, struct kept_result, item));
}

enum status results_keep(const struct request *request, struct execution *execution, size_t size,
                         struct locker_item **out, struct error *err) {
    struct kept_result *kept = malloc(sizeof *kept);
    if (!kept) {
        execution_destroy(execution);
        return error_no_memory(err);
    }
    *kept = (struct kept_result){{destroy_kept, call_user(request->call)->id, 1}, execution};
    enum status status = locker_add(request->service->sql->results, &kept->item, size, err);
    if (status == STATUS_OK)
        *out = &kept->item;
    else
        locker_release(&kept->item);
    return status;
}

void results_neglect(struct flight_sql *sql, int64_t user, struct bytes handle) {
    struct locker_item *item = locker_find(sql->results, user, handle);
    if (item)
        execution_neglect(execution_of(item));
    locker_release(item);
}

static size_t measure(struct locker_item *item) {
    return execution_read_ahead_size(execution_of(item));
}

void results_remeasure(struct flight_sql *sql) {
    locker_remeasure(sql->results, measure);
}

static enum status refuse_unknown(struct error *err) {
    return error_set(err, STATUS_NOT_FOUND,
                     "no such result: its ticket has been used or cancelled, or has expired");
}

/* ---- DoGet. ---- */

struct delivery {
    const struct request *request;
    struct locker_item *item; /* which owns the execution, if there is one */
    struct execution *execution;
    struct canceller canceller;
    bool has_run;
    struct outflow outflow;
};

static enum status claim(struct delivery *d, struct error *err) {
    const Pb__TicketStatementQuery *ticket = (const void *)d->request->command;
    struct locker *results = d->request->service->sql->results;
    struct locker_item *item = locker_find(results, call_user(d->request->call)->id,
                                           protobuf_bytes(ticket->statement_handle));
    if (!item || !locker_claim(results, item)) {
        locker_release(item);
        return refuse_unknown(err);
    }
    d->item = item;
    d->execution = execution_of(item);
    d->has_run = true;
    canceller_aim(&d->canceller, d->execution);
    return STATUS_OK;
}

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct delivery *d = state;
    if (!d->execution && claim(d, err))
        return CALL_FAILED;
    if (!d->has_run) {
        enum call_next next = execution_run(d->execution, call, err);
        if (next != CALL_DONE)
            return next;
        d->has_run = true;
        call_set_work(call, WORK_QUERY);
    }
    return execution_send(d->execution, &d->outflow, err);
}

static void cancel(void *state) {
    canceller_fire(&((struct delivery *)state)->canceller);
}

static enum status check(void *state, struct error *err) {
    return canceller_check(&((struct delivery *)state)->canceller, err);
}

static void destroy(void *state) {
    struct delivery *d = state;
    canceller_aim(&d->canceller, NULL);
    outflow_free(&d->outflow);
    if (d->execution)
        execution_forget(d->execution, d->request->call);
    if (d->item)
        locker_remove(d->request->service->sql->results, d->item);
    else
        execution_destroy(d->execution);
    locker_release(d->item);
}

/* `origin` is NULL for a result that is kept. */
static enum status deliver(const struct request *request, enum loan_kind kind,
                           const struct origin *origin, struct bytes sql, struct error *err) {
    static const struct call_job job = {step, cancel, check, destroy};
    struct delivery *d = arena_alloc(call_arena(request->call), 1, sizeof *d);
    if (!d)
        return error_no_memory(err);
    if (origin && execution_create(request, EXECUTION_QUERY, kind, origin, sql, &d->execution, err))
        return error_status(err);
    d->request = request;
    d->canceller = CANCELLER_OF(d->execution);
    d->outflow.call = request->call;
    call_attach(request->call, &job, d, WORK_QUERY);
    return STATUS_OK;
}

enum status borrow_stream(const struct request *request, enum borrowing how, struct bytes sql,
                          struct error *err) {
    struct origin origin;
    if (origin_of(request, (struct bytes){0}, &origin, err))
        return error_status(err);
    return deliver(request, loan_kind_of(how), &origin, sql, err);
}

enum status statement_get_handle(const struct request *request, struct error *err) {
    const Pb__CommandStatementQuery *command = (const void *)request->command;
    struct origin origin;
    if (origin_of(request, protobuf_bytes(command->transaction_id), &origin, err))
        return error_status(err);
    return deliver(request, LOAN_STATEMENT, &origin, protobuf_bytes(command->query), err);
}

static enum status deliver_nothing(const struct request *request, struct error *err) {
    struct buffer stream = {0};
    describe_columns(&stream, NULL);
    enum status status = buffer_check(&stream, err);
    if (status == STATUS_OK)
        outflow_send_stream(request->call, buffer_bytes(&stream));
    buffer_free(&stream);
    return status;
}

enum status statement_ticket_handle(const struct request *request, struct error *err) {
    const Pb__TicketStatementQuery *ticket = (const void *)request->command;
    return ticket->statement_handle.len == 0
               ? handle_on_worker(request, deliver_nothing, err)
               : deliver(request, LOAN_STATEMENT, NULL, (struct bytes){0}, err);
}

/* ---- Cancelling. ---- */

/* Only a statement's rows wait or run between calls. */
static enum status cancel_ticket(const struct request *request, const Pb__FlightInfo *info,
                                 int32_t *outcome, struct error *err) {
    const ProtobufCMessage *redeem;
    if (!info || info->n_endpoint != 1 || !info->endpoint[0]->ticket)
        return error_set(err, STATUS_INVALID, "that FlightInfo is not one of this server's");
    if (request_open_ticket(request, protobuf_bytes(info->endpoint[0]->ticket->ticket), &redeem,
                            err))
        return error_status(err);
    const Pb__TicketStatementQuery *ticket = (const void *)redeem;
    *outcome = CANCEL_NOT_CANCELLABLE;
    if (redeem->descriptor != &pb__ticket_statement_query__descriptor ||
        ticket->statement_handle.len == 0)
        return STATUS_OK;
    struct locker *results = request->service->sql->results;
    struct locker_item *item = locker_find(results, call_user(request->call)->id,
                                           protobuf_bytes(ticket->statement_handle));
    if (!item)
        return refuse_unknown(err);
    execution_stop(execution_of(item));
    if (locker_claim(results, item))
        locker_remove(results, item);
    locker_release(item);
    *outcome = CANCEL_CANCELLED;
    return STATUS_OK;
}

static enum status cancel_info(const struct request *request, struct error *err) {
    const Pb__CancelFlightInfoRequest *asked = (const void *)request->command;
    Pb__StatusResult result = PB__STATUS_RESULT__INIT;
    result.has_status = true;
    if (cancel_ticket(request, asked->info, &result.status, err))
        return error_status(err);
    request_give_result(request, &result.base);
    return STATUS_OK;
}

static enum status cancel_query(const struct request *request, struct error *err) {
    const Pb__ActionCancelQueryRequest *asked = (const void *)request->command;
    Pb__ActionCancelQueryResult result = PB__ACTION_CANCEL_QUERY_RESULT__INIT;
    Pb__FlightInfo *info = NULL;
    result.has_result = true;
    if (call_decode(request->call, &pb__flight_info__descriptor, protobuf_bytes(asked->info), &info,
                    err) ||
        cancel_ticket(request, info, &result.result, err))
        return error_status(err);
    request_give_result(request, &result.base);
    return STATUS_OK;
}

enum status cancel_info_handle(const struct request *request, struct error *err) {
    return handle_on_worker(request, cancel_info, err);
}

enum status cancel_query_handle(const struct request *request, struct error *err) {
    return handle_on_worker(request, cancel_query, err);
}
