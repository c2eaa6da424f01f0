#include "protocols/flight/sql/handlers.h"

#include <stdio.h>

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

enum status acknowledge_count(const struct request *request, uint64_t rows, struct error *err) {
    Pb__DoPutUpdateResult result = PB__DO_PUT_UPDATE_RESULT__INIT;
    PROTOBUF_SET(&result, record_count, (int64_t)rows);
    return acknowledge_with(request, &result.base, err);
}

static bool note_decimal(struct ipc_column *column, uint8_t precision, uint8_t scale,
                         struct arena *arena) {
    struct {
        struct ipc_pair pairs[2];
        char precision[4], scale[4];
    } *notes = arena_alloc(arena, 1, sizeof *notes);
    if (!notes)
        return false;
    (void)snprintf(notes->precision, sizeof notes->precision, "%u", precision);
    (void)snprintf(notes->scale, sizeof notes->scale, "%u", scale);
    notes->pairs[0] = (struct ipc_pair){"ARROW:FLIGHT:SQL:PRECISION", notes->precision};
    notes->pairs[1] = (struct ipc_pair){"ARROW:FLIGHT:SQL:SCALE", notes->scale};
    *column = (struct ipc_column){notes->pairs, COUNT_OF(notes->pairs)};
    return true;
}

/* The JDBC driver looks for a decimal's width only in its metadata. */
void describe_columns(struct buffer *out, const struct schema *columns) {
    size_t count = columns ? columns->count : 0;
    struct arena arena = {0};
    struct ipc_column *notes = arena_alloc(&arena, count + 1, sizeof *notes);
    bool whole = notes;
    for (size_t i = 0; whole && i < count; i++) {
        const struct type *type = &columns->fields[i].type;
        if (type->id == TYPE_DECIMAL)
            whole = note_decimal(&notes[i], type->precision, type->scale, &arena);
        else if (type->id == TYPE_INT128)
            whole = note_decimal(&notes[i], DECIMAL_MAX_PRECISION, 0, &arena);
        notes[i].is_nullable = true; /* as in the stream, which drivers compare */
    }
    if (whole)
        ipc_write_exact_schema(out, columns ? columns->fields : NULL, notes, count);
    out->failed |= !whole;
    arena_free(&arena);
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
