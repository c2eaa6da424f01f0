#include "protocols/flight/outflow.h"

#include <assert.h>

#include "base/varint.h"
#include "formats/arrow/format.h"
#include "formats/arrow/ipc.h"
#include "protocols/flight/grpc/deframer.h"

/* Large enough that a client's work for each message is nothing, and still within a core's cache.
 */
#define TARGET_SIZE (512 * KIB)
/* Of the rows. The rest of the 4 MiB is for their metadata, and for values that Arrow spells at
 * greater length. */
#define MAX_SIZE (2 * MIB)
enum {
    TARGET_ROWS = 1 << 16, /* for rows that take no room */
    TURN_MESSAGES = 16,
    IPC_PREFIX_SIZE = 2 * ARROW_LENGTH_SIZE,
    HEADER_FIELD = 2,
    LENGTH_SIZE = 5,
    /* FlightData takes 13 bytes for its two tags and lengths. With these after the header its body
     * is 8-byte aligned, which spares the client a copy. */
    HEADER_PADDING = 3,
    SPARE_SIZE = 3 + 2 * LENGTH_SIZE + HEADER_PADDING - IPC_PREFIX_SIZE,
};

/* A varint may be longer than it need be. */
static uint8_t *put_length(uint8_t *at, size_t size) {
    for (size_t i = 1; i < LENGTH_SIZE; i++, size >>= 7)
        *at++ = (uint8_t)(size | 0x80);
    *at++ = (uint8_t)size;
    return at;
}

static size_t open_data(struct buffer *out) {
    size_t start = grpc_open_frame(out);
    buffer_add_zeros(out, SPARE_SIZE);
    return start;
}

/* Turns the IPC message that has been added since into FlightData, leaving its body in place. */
static void close_data(struct buffer *out, size_t start) {
    if (out->failed)
        return;
    assert(out->data);
    uint8_t *at = out->data + start + GRPC_PREFIX_SIZE, *message = at + SPARE_SIZE;
    struct reader prefix = reader_of(bytes_of(message + ARROW_LENGTH_SIZE, ARROW_LENGTH_SIZE));
    size_t header = read_le(&prefix, ARROW_LENGTH_SIZE);
    size_t body = (size_t)(out->data + out->size - message) - IPC_PREFIX_SIZE - header;
    *at++ = HEADER_FIELD << 3 | 2;
    at = put_length(at, header + HEADER_PADDING);
    memmove(at, message + IPC_PREFIX_SIZE, header);
    memset(at + header, 0, HEADER_PADDING);
    at += header + HEADER_PADDING;
    if (body > 0)
        put_length(varint_put(at, FLIGHT_BODY_FIELD << 3 | 2), body);
    else /* Java's client refuses a schema that has even an empty one */
        out->size = (size_t)(at - out->data);
    grpc_close_frame(out, start);
}

void outflow_send_schema(struct outflow *outflow, const struct schema *schema) {
    struct buffer out = {0};
    size_t start = open_data(&out);
    ipc_write_schema(&out, schema);
    close_data(&out, start);
    call_send(outflow->call, &out);
}

void outflow_send_stream(struct call *call, struct bytes stream) {
    struct buffer out = {0};
    struct ipc_extent extent;
    struct error err;
    for (struct reader r = reader_of(stream); r.left > IPC_PREFIX_SIZE && !out.failed;) {
        out.failed |= ipc_measure(bytes_of(r.at, r.left), r.left, &extent, &err) != STATUS_OK;
        struct bytes message = read_bytes(&r, out.failed ? 0 : extent.head + extent.body);
        size_t start = open_data(&out);
        buffer_add_bytes(&out, message);
        out.failed |= r.failed;
        close_data(&out, start);
    }
    call_send(call, &out);
}

static enum status send_batch(struct outflow *outflow, const struct batch *batch, size_t size,
                              struct error *err) {
    struct buffer out = {0};
    buffer_reserve(&out, size + 4 * KIB);
    size_t start = open_data(&out);
    enum status status = ipc_write_batch(&out, batch, err);
    if (!status) {
        close_data(&out, start);
        call_send(outflow->call, &out);
    }
    buffer_free(&out);
    return status;
}

/* By halves, since rows may differ in size by any amount. */
static enum status send_in_parts(struct outflow *outflow, struct batch *batch, struct error *err) {
    size_t size = batch_size(batch);
    if (size <= MAX_SIZE || batch->rows == 1)
        return send_batch(outflow, batch, size, err);
    size_t bounds[] = {0, batch->rows / 2, batch->rows};
    enum status status = STATUS_OK;
    for (size_t i = 0; i < 2 && !status; i++) {
        struct batch *half = NULL;
        if (!(status = batch_slice(batch, bounds[i], bounds[i + 1] - bounds[i], &half, err)))
            status = send_in_parts(outflow, half, err);
        batch_release(half);
    }
    return status;
}

enum status outflow_flush(struct outflow *outflow, struct error *err) {
    struct batch_builder *joined = &outflow->joined;
    if (outflow->rows == 0)
        return STATUS_OK;
    struct batch *batch = NULL;
    enum status status = batch_create(joined->schema, outflow->rows, &batch, err);
    for (size_t i = 0; !status && i < joined->schema->count; i++)
        status = builder_peek(&joined->columns[i], &batch->arena, &batch->columns[i], err);
    if (!status)
        status = send_batch(outflow, batch, outflow->size, err);
    batch_release(batch);
    for (size_t i = 0; i < joined->schema->count; i++)
        builder_clear(&joined->columns[i]);
    outflow->rows = outflow->size = 0;
    return status;
}

static bool has_enough(const struct outflow *outflow) {
    return outflow->size >= TARGET_SIZE || outflow->rows >= TARGET_ROWS;
}

/* A step goes on while the client keeps up: DuckDB makes a row only when one is taken, so it would
 * stand still for each trip through the loop. */
enum status outflow_add(struct outflow *outflow, struct batch *batch, bool *is_full,
                        struct error *err) {
    struct batch_builder *joined = &outflow->joined;
    size_t size = batch_size(batch);
    if ((*is_full = size >= TARGET_SIZE))
        return outflow_flush(outflow, err) ? error_status(err) : send_in_parts(outflow, batch, err);
    if ((has_enough(outflow) && outflow_flush(outflow, err)) ||
        (!joined->schema && batch_builder_init(joined, batch->schema, err)))
        return error_status(err);
    for (size_t i = 0; i < joined->schema->count; i++)
        builder_add_range(&joined->columns[i], &batch->columns[i], 0, batch->rows);
    outflow->rows += batch->rows;
    outflow->size += size;
    if (!has_enough(outflow) || (*is_full = call_is_behind(outflow->call)))
        return STATUS_OK;
    *is_full = ++outflow->messages % TURN_MESSAGES == 0;
    return outflow_flush(outflow, err);
}

void outflow_free(struct outflow *outflow) {
    batch_builder_free(&outflow->joined);
    *outflow = (struct outflow){outflow->call};
}
