#include "protocols/flight/bulk_ingest.h"

#include "protocols/flight/caller.h"
#include "protocols/flight/inflow.h"
#include "protocols/flight/sql/borrow.h"
#include "sql/bulk.h"
#include "sql/syntax/parser.h"

/* Then others get their turn. */
#define STEP_SIZE (16 * MIB)

/* clang-format off */
enum { MISSING_CREATE = 1, MISSING_FAIL };
enum { EXISTING_FAIL = 1, EXISTING_APPEND, EXISTING_REPLACE };
/* clang-format on */

struct intake {
    const struct request *request;
    struct bulk_target target;
    struct inflow inflow;
    struct bulk *bulk;
    enum work work; /* where its steps run */
    bool ended, settling;
    uint64_t rows;
};

static enum call_next finish(struct call *call, struct session *session, struct intake *intake,
                             struct error *err) {
    if (bulk_finish(intake->bulk, &intake->rows, err))
        return CALL_FAILED;
    bulk_destroy(intake->bulk);
    intake->bulk = NULL;
    intake->settling = true;
    struct completion settled = call_suspend(call);
    if (!session_settle(session, true, settled))
        completion_run(settled, NULL);
    return CALL_WAIT;
}

static enum status start(struct session *session, struct intake *intake, struct error *err) {
    if (bulk_is_temporary(&intake->target) &&
        borrow_check_lasting(session, "make a temporary table", err))
        return error_status(err);
    return bulk_begin(session, &intake->target, intake->inflow.schema, &intake->bulk, err);
}

static enum call_next continue_on(struct call *call, struct intake *intake, enum work work) {
    intake->work = work;
    call_set_work(call, work);
    return CALL_AGAIN;
}

static enum call_next step(struct call *call, struct session *session, void *state,
                           struct error *err) {
    struct intake *intake = state;
    if (intake->settling)
        return acknowledge_count(intake->request, intake->rows, err) ? CALL_FAILED : CALL_DONE;
    if (intake->ended)
        return finish(call, session, intake, err);
    for (size_t taken = 0; taken < STEP_SIZE; taken += KIB) {
        enum inflow_event event;
        struct batch *batch = NULL;
        if (inflow_next(&intake->inflow, &event, &batch, err))
            return CALL_FAILED;
        if (event == INFLOW_WAIT)
            return CALL_WAIT;
        if (event == INFLOW_SCHEMA)
            return start(session, intake, err) ? CALL_FAILED
                                               : continue_on(call, intake, bulk_work(intake->bulk));
        if (event == INFLOW_END && !intake->bulk) {
            error_format(err, STATUS_INVALID,
                         "the ingest ended before it had sent a schema: send at least one batch, "
                         "even of no rows");
            return CALL_FAILED;
        }
        intake->ended = event == INFLOW_END;
        if (intake->ended) /* which may wait as DDL does */
            return continue_on(call, intake, WORK_QUERY);
        if (!batch)
            continue;
        enum status status = bulk_add(intake->bulk, batch, err);
        taken += batch_size(batch);
        batch_release(batch);
        if (status != STATUS_OK)
            return CALL_FAILED;
        if (bulk_work(intake->bulk) != intake->work)
            break;
    }
    return intake->bulk ? continue_on(call, intake, bulk_work(intake->bulk)) : CALL_AGAIN;
}

static void destroy(void *state) {
    struct intake *intake = state;
    bulk_destroy(intake->bulk);
    inflow_free(&intake->inflow);
}

/* An empty name is as good as none. */
static enum status read_name(const struct request *request, ProtobufCBinaryData field,
                             const char *what, const char **out, struct error *err) {
    if (field.len > PARSER_MAX_NAME_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "%s is over %d bytes long", what,
                         PARSER_MAX_NAME_SIZE);
    return field.len > 0 ? protobuf_text(field, what, call_arena(request->call), out, err)
                         : STATUS_OK;
}

static enum status read_target(const struct request *request,
                               const Pb__CommandStatementIngest *command, struct bulk_target *out,
                               struct error *err) {
    const Pb__CommandStatementIngest__Definition *modes = command->table_definition_options;
    if (!modes || modes->if_not_exist < MISSING_CREATE || modes->if_not_exist > MISSING_FAIL ||
        modes->if_exists < EXISTING_FAIL || modes->if_exists > EXISTING_REPLACE)
        return error_set(err, STATUS_INVALID,
                         "table_definition_options must set both if_not_exist and if_exists");
    if (command->n_options > 0) {
        struct bytes key = protobuf_bytes(command->options[0]->key);
        key.size = MIN(key.size, PARSER_MAX_NAME_SIZE);
        return error_set(err, STATUS_INVALID, "an ingest takes no options, such as \"%.*s\"",
                         BYTES_ARG(key));
    }
    *out = (struct bulk_target){.temporary = command->temporary,
                                .creates = modes->if_not_exist == MISSING_CREATE,
                                .existing = modes->if_exists == EXISTING_APPEND    ? BULK_APPEND
                                            : modes->if_exists == EXISTING_REPLACE ? BULK_REPLACE
                                                                                   : BULK_REFUSE};
    if (read_name(request, command->catalog, "the catalog's name", &out->database, err) ||
        read_name(request, command->schema, "the schema's name", &out->schema, err) ||
        read_name(request, command->table, "the table's name", &out->table, err))
        return error_status(err);
    return out->table ? STATUS_OK : error_set(err, STATUS_INVALID, "the ingest names no table");
}

/* ADBC's driver leaves the transaction out of an ingest, although its user takes it to be in one.
 * Any other client that names none means none. */
static bool forgets_transaction(const struct call *call) {
    return caller_of(call) == CALLER_ADBC;
}

enum status bulk_ingest(const struct request *request, struct error *err) {
    static const struct session_job job = {step, destroy};
    const Pb__CommandStatementIngest *command = (const void *)request->command;
    struct intake *intake = arena_alloc(call_arena(request->call), 1, sizeof *intake);
    if (!intake)
        return error_no_memory(err);
    intake->request = request;
    intake->inflow = (struct inflow){request->call, request->service->config.max_message_size};
    if (read_target(request, command, &intake->target, err))
        return error_status(err);
    enum borrowing how = forgets_transaction(request->call) ? BORROW_TO_JOIN : BORROW_TO_WRITE;
    return borrow_session(request, how, protobuf_bytes(command->transaction_id), &job, intake,
                          WORK_QUERY, err);
}
