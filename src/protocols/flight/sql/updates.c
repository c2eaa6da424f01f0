/* DoPut of a statement, which answers with the number of rows that it changed. */
#include "protocols/flight/inflow.h"
#include "protocols/flight/sql/handlers.h"

struct update {
    const struct request *request;
    struct execution *execution;
    struct canceller canceller;

    struct prepared *prepared;
    struct inflow inflow;
    struct binding binding;
    struct backlog *parameters; /* the execution's */
    bool may_run;               /* it has some parameters, or knows that none will come */
};

static enum status begin_prepared(struct update *u, struct error *err) {
    const Pb__CommandPreparedStatementUpdate *command = (const void *)u->request->command;
    if (prepared_find(u->request, command->prepared_statement_handle, &u->prepared, err) ||
        execution_create(u->request, EXECUTION_UPDATE, LOAN_STATEMENT, &u->prepared->origin,
                         buffer_bytes(&u->prepared->text.sql), &u->execution, err))
        return error_status(err);
    canceller_aim(&u->canceller, u->execution);
    return STATUS_OK;
}

/* Only a client that sends no schema at all means the parameters that it bound before. ADBC gives
 * one without columns for a batch of no rows. */
static enum status take_schema(struct update *u, struct error *err) {
    if (binding_init(&u->binding, &u->prepared->text, u->inflow.schema, err))
        return error_status(err);
    if (u->binding.types)
        u->parameters = execution_expect_parameters(u->execution, u->binding.types);
    return STATUS_OK;
}

/* Reads until the execution has something new. *fed is false if the client must be waited for. */
static enum status feed(struct update *u, bool *fed, struct error *err) {
    enum inflow_event event;
    do {
        struct batch *batch = NULL;
        enum status status = inflow_next(&u->inflow, &event, &batch, err);
        if (status == STATUS_OK && event == INFLOW_SCHEMA)
            status = take_schema(u, err);
        *fed = batch && u->parameters;
        if (*fed)
            status = binding_add(&u->binding, batch, u->parameters, err);
        batch_release(batch);
        if (status != STATUS_OK)
            return status;
    } while (!*fed && event != INFLOW_WAIT && event != INFLOW_END);
    if (event != INFLOW_END)
        return STATUS_OK;
    *fed = true;
    if (!u->parameters)
        return prepared_supply(u->prepared, u->execution, err);
    execution_end_parameters(u->execution);
    return STATUS_OK;
}

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct update *u = state;
    if (!u->execution && begin_prepared(u, err))
        return CALL_FAILED;
    if (!u->may_run || execution_wants_parameters(u->execution)) {
        bool fed;
        if (feed(u, &fed, err))
            return CALL_FAILED;
        if (!fed)
            return CALL_WAIT;
        u->may_run = true;
    }
    enum call_next next = execution_run(u->execution, call, err);
    if (next != CALL_DONE)
        return next == CALL_WAIT && execution_wants_parameters(u->execution) ? CALL_AGAIN : next;
    return acknowledge_count(u->request, execution_count(u->execution), err) ? CALL_FAILED
                                                                             : CALL_DONE;
}

static void cancel(void *state) {
    canceller_fire(&((struct update *)state)->canceller);
}

static enum status check(void *state, struct error *err) {
    return canceller_check(&((struct update *)state)->canceller, err);
}

static void destroy(void *state) {
    struct update *u = state;
    canceller_aim(&u->canceller, NULL);
    execution_destroy(u->execution);
    inflow_free(&u->inflow);
    binding_free(&u->binding);
    if (u->prepared)
        locker_release(&u->prepared->item);
}

static const struct call_job JOB = {step, cancel, check, destroy};

/* It does not wait for the end of input, which some clients send only after the answer, or never.
 */
enum status statement_update_handle(const struct request *request, struct error *err) {
    const Pb__CommandStatementUpdate *command = (const void *)request->command;
    struct update *u = arena_alloc(call_arena(request->call), 1, sizeof *u);
    struct origin origin;
    if (!u)
        return error_no_memory(err);
    if (origin_of(request, protobuf_bytes(command->transaction_id), &origin, err) ||
        execution_create(request, EXECUTION_UPDATE, LOAN_STATEMENT, &origin,
                         protobuf_bytes(command->query), &u->execution, err))
        return error_status(err);
    u->request = request;
    u->canceller = CANCELLER_OF(u->execution);
    u->may_run = true;
    call_attach(request->call, &JOB, u, WORK_QUERY);
    return STATUS_OK;
}

enum status prepared_update_handle(const struct request *request, struct error *err) {
    struct update *u = arena_alloc(call_arena(request->call), 1, sizeof *u);
    if (!u)
        return error_no_memory(err);
    u->request = request;
    u->canceller = CANCELLER_OF(NULL);
    u->inflow = (struct inflow){request->call, request->service->config.max_message_size};
    call_attach(request->call, &JOB, u, WORK_QUERY);
    return STATUS_OK;
}
