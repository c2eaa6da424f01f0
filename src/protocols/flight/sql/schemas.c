/* GetSchema of a statement, which only plans it. */
#include "protocols/flight/sql/handlers.h"

struct planning {
    const struct request *request;
    struct bytes sql;
    struct prepared *prepared;
    struct schema *types;
    struct statement *statement;
};

static enum status plan(struct planning *p, struct session *session, struct buffer *schema,
                        struct error *err) {
    struct bytes rest = p->sql, only = {0}, second;
    struct schema *parameters, *columns;
    if (sql_next_statement(&rest, &only) && sql_next_statement(&rest, &second))
        return error_set(err, STATUS_UNSUPPORTED,
                         "GetSchema takes one statement, since it runs none");
    if (session_prepare(session, only, p->types, &p->statement, err) ||
        statement_describe(p->statement, &parameters, &columns, err))
        return error_status(err);
    describe_columns(schema, columns);
    return buffer_check(schema, err);
}

static enum call_next step(struct call *call, struct session *session, void *state,
                           struct error *err) {
    struct planning *p = state;
    struct buffer schema = {0};
    (void)call;
    enum status status = plan(p, session, &schema, err);
    if (status == STATUS_OK)
        status = request_describe(p->request, NULL, buffer_bytes(&schema), NULL, err);
    buffer_free(&schema);
    return status == STATUS_OK ? CALL_DONE : CALL_FAILED;
}

static void destroy(void *state) {
    struct planning *p = state;
    statement_release(p->statement);
    schema_release(p->types);
    if (p->prepared)
        locker_release(&p->prepared->item);
}

static const struct session_job JOB = {step, destroy};

enum status statement_schema_handle(const struct request *request, struct error *err) {
    const Pb__CommandStatementQuery *command = (const void *)request->command;
    struct planning *p = arena_alloc(call_arena(request->call), 1, sizeof *p);
    if (!p)
        return error_no_memory(err);
    *p = (struct planning){request, protobuf_bytes(command->query)};
    struct origin origin;
    if (origin_of(request, protobuf_bytes(command->transaction_id), &origin, err))
        return error_status(err);
    return borrow_loan(request, LOAN_STATEMENT, &origin, &JOB, p, WORK_QUERY, err);
}

enum status prepared_schema_handle(const struct request *request, struct error *err) {
    const Pb__CommandPreparedStatementQuery *command = (const void *)request->command;
    struct planning *p = arena_alloc(call_arena(request->call), 1, sizeof *p);
    if (!p)
        return error_no_memory(err);
    if (prepared_find(request, command->prepared_statement_handle, &p->prepared, err))
        return error_status(err);
    p->request = request;
    p->sql = buffer_bytes(&p->prepared->text.sql);
    pthread_mutex_lock(&p->prepared->mutex);
    p->types = p->prepared->types ? schema_retain(p->prepared->types) : NULL;
    pthread_mutex_unlock(&p->prepared->mutex);
    enum status status =
        borrow_loan(request, LOAN_STATEMENT, &p->prepared->origin, &JOB, p, WORK_QUERY, err);
    if (status != STATUS_OK)
        destroy(p);
    return status;
}
