/* FlightData messages, with the stamps in their app_metadata. Each is the sizes of its fields and
 * of its body in two bytes each, and then those. */
#include <assert.h>

#include "protocols/flight/inflow.h"
#include "protocols/flight/put_stamp.h"
#include "support/columns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void read_stamp(struct bytes metadata, bool has_batch) {
    struct put_stamp stamp;
    struct error err;
    if (put_stamp_read(metadata, has_batch, &stamp, &err))
        return;
    assert(stamp.producer_size <= PUT_MAX_PRODUCER_SIZE && stamp.sequence >= -1);
    assert((stamp.sequence >= 0) == (has_batch && stamp.producer_size > 0));
}

static bool read_message(struct inflow *inflow, const struct grpc_message *message) {
    enum inflow_event event = INFLOW_WAIT;
    struct error err;
    if (inflow_take(inflow, message, &event, &err))
        return false;
    assert(inflow->schema || event == INFLOW_WAIT || event == INFLOW_NOTE);
    read_stamp(inflow->metadata, event == INFLOW_BEGIN);
    for (size_t slices = 0; event == INFLOW_BEGIN || event == INFLOW_ROWS; slices++) {
        struct batch *batch = NULL;
        if (inflow_slice(inflow, &event, &batch, &err))
            return false;
        assert(batch ? slices == 0 || inflow->is_sliced : (slices > 1) == inflow->is_sliced);
        if (batch)
            columns_verify(batch);
        batch_release(batch);
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* A low limit lets small inputs reach the code that slices. */
    struct inflow inflow = {.max_message_size = 4 * KIB};
    struct reader in = reader_of(bytes_of(data, size));
    for (bool goes_on = true; goes_on && in.left > 0;) {
        size_t fields_size = read_le(&in, 2), body_size = read_le(&in, 2);
        struct grpc_message message = {0};
        buffer_add_bytes(&message.fields, read_bytes(&in, MIN(fields_size, in.left)));
        struct bytes body = read_bytes(&in, MIN(body_size, in.left));
        if (body.size > 0 && (message.block = block_create(body.size)))
            message.body = bytes_of(memcpy(message.block->data, body.data, body.size), body.size);
        goes_on = !in.failed && read_message(&inflow, &message);
        buffer_free(&message.fields);
        block_release(message.block);
    }
    inflow_free(&inflow);
    return 0;
}
