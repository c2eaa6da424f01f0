#include "protocols/flight/metadata/answer.h"

#include <assert.h>

#include "formats/arrow/ipc.h"
#include "protocols/flight/outflow.h"

#define BATCH_SIZE MIB

static enum status write_schema(struct buffer *out, struct answer_shape shape, struct error *err) {
    struct ipc_column columns[ANSWER_MAX_COLUMNS] = {0};
    assert(shape.count > 0 && shape.count <= ANSWER_MAX_COLUMNS);
    columns[shape.count - 1].is_union = shape.ends_in_union;
    ipc_write_exact_schema(out, shape.fields, columns, shape.count);
    return buffer_check(out, err);
}

enum status answer_describe(const struct request *request, struct answer_shape shape,
                            struct error *err) {
    struct buffer schema = {0};
    enum status status = write_schema(&schema, shape, err);
    if (status == STATUS_OK)
        status = request_describe(request, NULL, buffer_bytes(&schema), request->command, err);
    buffer_free(&schema);
    return status;
}

enum status answer_send_schema(struct call *call, struct answer_shape shape, struct error *err) {
    struct buffer schema = {0};
    enum status status = write_schema(&schema, shape, err);
    if (status == STATUS_OK)
        outflow_send_stream(call, buffer_bytes(&schema));
    buffer_free(&schema);
    return status;
}

enum status answer_send_batch(struct call *call, struct batch *batch, struct error *err) {
    struct outflow outflow = {call};
    bool is_full = false;
    enum status status = outflow_add(&outflow, batch, &is_full, err);
    if (status == STATUS_OK)
        status = outflow_flush(&outflow, err);
    outflow_free(&outflow);
    return status;
}

enum status answer_start(struct answer *answer, struct call *call, struct answer_shape shape,
                         struct error *err) {
    struct schema *schema = NULL;
    answer->call = call;
    enum status status = schema_create(shape.fields, shape.count, &schema, err);
    if (status == STATUS_OK)
        status = batch_builder_init(&answer->rows, schema, err);
    schema_release(schema);
    return status == STATUS_OK ? answer_send_schema(call, shape, err) : status;
}

bool answer_is_full(const struct answer *answer) {
    return batch_builder_size(&answer->rows) >= BATCH_SIZE;
}

enum status answer_flush(struct answer *answer, struct error *err) {
    size_t rows = answer->rows.columns[0].length;
    struct batch *batch = NULL;
    enum status status = batch_builder_finish(&answer->rows, rows, &batch, err);
    if (status == STATUS_OK && rows > 0)
        status = answer_send_batch(answer->call, batch, err);
    batch_release(batch);
    return status;
}

void answer_free(struct answer *answer) {
    batch_builder_free(&answer->rows);
}
