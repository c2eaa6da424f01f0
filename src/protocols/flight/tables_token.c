/* A token for one table runs no SQL, and gets what it would elsewhere: a stream token a snapshot,
 * and an ingest token only the columns. */
#include "protocols/flight/metadata/pattern.h"
#include "protocols/flight/outflow.h"
#include "protocols/flight/path.h"
#include "protocols/flight/tables.h"
#include "sql/sharing/outlook.h"
#include "sql/subscription.h"

struct snapshot {
    const struct request *request;
    struct ingest_target target;
    struct subscription subscription;
    struct seat seat; /* by which it counts as a connection */
    struct session *session;
    struct result *result;
    struct outflow outflow;
};

static enum call_next step_snapshot(struct call *call, void *state, struct error *err) {
    struct snapshot *s = state;
    struct tail_place end;
    (void)call;
    if (subscription_check(&s->subscription, false, err))
        return CALL_FAILED;
    if (!s->result) {
        if (subscription_snapshot(&s->subscription, s->session, &s->result, &end, err))
            return CALL_FAILED;
        outflow_send_schema(&s->outflow, result_columns(s->result));
    }
    for (bool is_full = false; !is_full;) {
        struct batch *batch = NULL;
        if (result_next(s->result, &batch, err))
            return CALL_FAILED;
        if (!batch)
            return outflow_flush(&s->outflow, err) ? CALL_FAILED : CALL_DONE;
        enum status status = outflow_add(&s->outflow, batch, &is_full, err);
        batch_release(batch);
        if (status != STATUS_OK)
            return CALL_FAILED;
    }
    return CALL_AGAIN;
}

static void cancel_snapshot(void *state) {
    session_cancel(((struct snapshot *)state)->session);
}

static void destroy_snapshot(void *state) {
    struct snapshot *s = state;
    outflow_free(&s->outflow);
    result_destroy(s->result);
    session_destroy(s->session);
    seat_leave(&s->seat);
    subscription_close(&s->subscription);
}

static enum status begin_snapshot(struct snapshot *s, struct error *err) {
    static const struct call_job job = {step_snapshot, cancel_snapshot,
                                        .destroy = destroy_snapshot};
    struct sql_service *service = s->request->service->config.service;
    struct call *call = s->request->call;
    if (subscription_open(service, call_user(call), &s->target, &s->subscription, err) ||
        seat_take(sql_service_shares(service), call_user(call), &s->seat, err) ||
        subscription_connect(&s->subscription, &s->session, err)) {
        seat_leave(&s->seat);
        subscription_close(&s->subscription);
        return error_status(err);
    }
    s->outflow.call = call;
    call_attach(call, &job, s, WORK_QUERY);
    return STATUS_OK;
}

static enum status describe_stream(const struct request *request,
                                   const struct ingest_target *target, const char *pattern,
                                   struct error *err) {
    struct subscription subscription = {0};
    if (subscription_open(request->service->config.service, call_user(request->call), target,
                          &subscription, err))
        return error_status(err);
    struct lake_contents *contents = lake_contents(subscription.lake);
    const struct lake_table *table = lake_contents_table_by_id(contents, subscription.table);
    const struct sight *sight = outlook_find(subscription.outlook, lake_id(subscription.lake));
    enum status status = STATUS_OK;
    if (!table || !sight)
        status = error_set(err, STATUS_NO_TABLE, "this token's table has been dropped");
    else if (pattern_matches_table(pattern, sight->name, table->schema_name, table->name))
        status = path_describe(
            request, &(struct ingest_target){sight->name, table->schema_name, table->name},
            table->columns, err);
    lake_contents_release(contents);
    subscription_close(&subscription);
    return status;
}

/* An ingest can end only where blocking is allowed. */
static enum call_next step_columns(struct call *call, void *state, struct error *err) {
    const struct snapshot *s = state;
    struct ingest *ingest = NULL;
    if (ingest_begin(s->request->service->config.service, call_user(call), &s->target, &ingest,
                     err))
        return CALL_FAILED;
    enum status status = path_describe(s->request, &s->target, ingest_columns(ingest), err);
    ingest_abort(ingest);
    return status == STATUS_OK ? CALL_DONE : CALL_FAILED;
}

enum status tables_list_by_token(const struct request *request, const char *pattern,
                                 struct error *err) {
    return describe_stream(request, &(struct ingest_target){0}, pattern, err);
}

enum status tables_read_by_token(const struct request *request, enum token_purpose purpose,
                                 struct error *err) {
    static const struct call_job columns = {step_columns, .destroy = destroy_snapshot};
    bool only_columns = purpose == PURPOSE_INGEST && request->verb == VERB_SCHEMA;
    struct snapshot *s = arena_alloc(call_arena(request->call), 1, sizeof *s);
    if (!s)
        return error_no_memory(err);
    s->request = request;
    if (path_read(request, only_columns ? TOPIC_WRITE : TOPIC_READ, &s->target, err))
        return error_status(err);
    if (request->verb == VERB_GET)
        return begin_snapshot(s, err);
    if (!only_columns)
        return describe_stream(request, &s->target, NULL, err);
    call_attach(request->call, &columns, s, WORK_INGEST);
    return STATUS_OK;
}
