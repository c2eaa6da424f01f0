#include "protocols/flight/sql/handlers.h"

#include "formats/arrow/ipc.h"

struct deferred {
    const struct request *request;
    request_handler *handler;
};

static enum call_next run_deferred(struct call *call, void *state, struct error *err) {
    const struct deferred *deferred = state;
    (void)call;
    return deferred->handler(deferred->request, err) ? CALL_FAILED : CALL_DONE;
}

enum status handle_on_worker(const struct request *request, request_handler *handler,
                             struct error *err) {
    static const struct call_job job = {.step = run_deferred};
    struct deferred *deferred = arena_alloc(call_arena(request->call), 1, sizeof *deferred);
    if (!deferred)
        return error_no_memory(err);
    *deferred = (struct deferred){request, handler};
    call_attach(request->call, &job, deferred, WORK_INGEST);
    return STATUS_OK;
}

enum status acknowledge_with(const struct request *request, const ProtobufCMessage *message,
                             struct error *err) {
    struct buffer metadata = {0};
    protobuf_encode(&metadata, message);
    enum status status = buffer_check(&metadata, err);
    if (status == STATUS_OK)
        request_acknowledge(request, buffer_bytes(&metadata));
    buffer_free(&metadata);
    return status;
}

void describe_columns(struct buffer *out, const struct schema *columns) {
    static const struct schema nothing;
    ipc_write_schema(out, columns ? columns : &nothing);
}

void canceller_aim(struct canceller *canceller, struct execution *execution) {
    pthread_mutex_lock(&canceller->mutex);
    canceller->execution = execution;
    if (execution && canceller->has_fired)
        execution_cancel(execution);
    pthread_mutex_unlock(&canceller->mutex);
}

void canceller_fire(struct canceller *canceller) {
    pthread_mutex_lock(&canceller->mutex);
    canceller->has_fired = true;
    if (canceller->execution)
        execution_cancel(canceller->execution);
    pthread_mutex_unlock(&canceller->mutex);
}

enum status canceller_check(struct canceller *canceller, struct error *err) {
    pthread_mutex_lock(&canceller->mutex);
    enum status status =
        canceller->execution ? execution_check(canceller->execution, err) : STATUS_OK;
    pthread_mutex_unlock(&canceller->mutex);
    return status;
}
