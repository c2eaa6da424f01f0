#include "protocols/flight/inflow.h"

#include "flight.pb-c.h"
#include "formats/arrow/format.h"

/* Flight leaves out the marker and the length that precede a message's metadata in a stream. */
static enum status read_arrow(struct inflow *inflow, struct bytes header,
                              const struct grpc_message *message, struct error *err) {
    struct ipc_extent extent;
    inflow->head.size = 0;
    buffer_add_le(&inflow->head, ARROW_CONTINUATION, ARROW_LENGTH_SIZE);
    buffer_add_le(&inflow->head, header.size, ARROW_LENGTH_SIZE);
    buffer_add_bytes(&inflow->head, header);
    struct bytes head = buffer_bytes(&inflow->head);
    if (buffer_check(&inflow->head, err) ||
        ipc_measure(head, inflow->max_message_size, &extent, err))
        return error_status(err);
    return ipc_reader_take(inflow->reader, head, message->block, message->body, &inflow->first,
                           err);
}

enum status inflow_take(struct inflow *inflow, const struct grpc_message *message,
                        enum inflow_event *event, struct error *err) {
    Pb__FlightData *data = NULL;
    inflow->metadata = (struct bytes){0};
    arena_free(&inflow->arena);
    if ((!inflow->reader && ipc_reader_create(inflow->max_message_size, &inflow->reader, err)) ||
        protobuf_decode(&pb__flight_data__descriptor, buffer_bytes(&message->fields),
                        &inflow->arena, &data, err))
        return error_status(err);
    struct bytes header = protobuf_bytes(data->data_header);
    if (header.size == 0 && message->body.size > 0)
        return error_set(err, STATUS_MALFORMED, "a FlightData has a data_body but no data_header");
    uint64_t batches = ipc_reader_batches(inflow->reader);
    if (header.size > 0 && read_arrow(inflow, header, message, err))
        return error_status(err);

    inflow->metadata = protobuf_bytes(data->app_metadata);
    inflow->in_batch = ipc_reader_batches(inflow->reader) > batches;
    inflow->is_sliced = ipc_reader_rows_left(inflow->reader) > 0;
    if (inflow->in_batch)
        *event = INFLOW_BEGIN;
    else if (inflow->schema != ipc_reader_schema(inflow->reader))
        *event = INFLOW_SCHEMA;
    else /* Go's client repeats a batch's metadata on its dictionaries */
        *event = header.size == 0 && inflow->metadata.size > 0 ? INFLOW_NOTE : INFLOW_WAIT;
    inflow->schema = ipc_reader_schema(inflow->reader);
    return STATUS_OK;
}

enum status inflow_slice(struct inflow *inflow, enum inflow_event *event, struct batch **batch,
                         struct error *err) {
    *batch = inflow->first;
    inflow->first = NULL;
    if (!*batch && ipc_reader_next(inflow->reader, &(struct bytes){0}, batch, err))
        return error_status(err);
    inflow->in_batch = *batch != NULL;
    *event = *batch ? INFLOW_ROWS : INFLOW_FINISH;
    return STATUS_OK;
}

static void drop_message(struct inflow *inflow) {
    if (inflow->message)
        call_discard(inflow->call, inflow->message);
    inflow->message = NULL;
}

enum status inflow_next(struct inflow *inflow, enum inflow_event *event, struct batch **batch,
                        struct error *err) {
    enum status status = STATUS_OK;
    *batch = NULL;
    *event = INFLOW_WAIT;
    while (status == STATUS_OK && *event == INFLOW_WAIT) {
        if (inflow->in_batch)
            status = inflow_slice(inflow, event, batch, err);
        else if ((inflow->message = call_receive(inflow->call)))
            status = inflow_take(inflow, inflow->message, event, err);
        else
            break;
        if (status || !inflow->in_batch)
            drop_message(inflow);
    }
    if (status || *event != INFLOW_WAIT)
        return status;
    /* A header or metadata may be large, and is not counted once its message has gone. */
    inflow->metadata = (struct bytes){0};
    arena_free(&inflow->arena);
    buffer_free(&inflow->head);
    *event = call_input_ended(inflow->call) ? INFLOW_END : INFLOW_WAIT;
    return call_check_input(inflow->call, err);
}

void inflow_free(struct inflow *inflow) {
    drop_message(inflow);
    batch_release(inflow->first);
    ipc_reader_destroy(inflow->reader);
    arena_free(&inflow->arena);
    buffer_free(&inflow->head);
    *inflow = (struct inflow){.call = inflow->call, .max_message_size = inflow->max_message_size};
}
