/* Cuts input into gRPC's messages, whole and in pieces, which must agree. Then each is read as
 * every type that a client may send, and the same bytes as headers. */
#include <assert.h>
#include <stdlib.h>

#include "protocols/flight/envelope.h"
#include "protocols/flight/grpc/deframer.h"
#include "protocols/flight/grpc/headers.h"
#include "protocols/flight/routes.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void decode(const ProtobufCMessageDescriptor *type, struct bytes input) {
    struct arena arena = {0};
    struct error err;
    const ProtobufCMessage *message;
    if (!protobuf_decode(type, input, &arena, &message, &err))
        assert(protobuf_c_message_check(message));
    arena_free(&arena);
}

static void decode_as_everything(struct bytes input) {
    struct arena arena = {0};
    struct error err;
    struct bytes name;
    const Pb__Any *any;
    if (envelope_is_meant(input) &&
        !protobuf_decode(&pb__any__descriptor, input, &arena, &any, &err) &&
        !envelope_name(any, &name, &err))
        input = protobuf_bytes(any->value);
    decode(&pb__flight_data__descriptor, input);
    for (const struct route *route = flight_routes; route->run; route++)
        decode(route->command, input);
    for (const struct action *action = flight_actions; action->run; action++)
        decode(action->body, input);
    arena_free(&arena);
}

/* Fills the room, as a socket would. */
static enum status feed(struct deframer *d, struct reader *r, size_t most, struct error *err) {
    struct net_room room = deframer_room(d);
    struct bytes piece = bytes_of(r->at, MIN(r->left, most));
    if (room.size > 0 && most % 2 == 0) {
        piece.size = MIN(piece.size, room.size);
        piece.data = memcpy(room.data, piece.data, piece.size);
    }
    size_t before = piece.size;
    enum status status = deframer_feed(d, &piece, err);
    read_bytes(r, before - piece.size);
    return status;
}

static struct buffer cut(struct bytes input, bool splits_body, size_t piece) {
    struct deframer d = {64 * KIB, splits_body};
    struct buffer seen = {0};
    struct error err;
    enum status status = STATUS_OK;
    for (struct reader r = reader_of(input); !status && r.left > 0;) {
        status = feed(&d, &r, piece, &err);
        if (!status && d.stage == DEFRAMER_SIZED)
            status = deframer_open(&d, &err);
        if (status || d.stage != DEFRAMER_WHOLE)
            continue;
        struct grpc_message *message = deframer_take(&d);
        if (!message->is_compressed || !(status = deframer_inflate(&d, message, &err))) {
            assert(!message->is_compressed && (uintptr_t)message->body.data % 8 == 0);
            assert(message->fields.size + message->body.size <= d.max_message_size);
            buffer_add_bytes(&seen, buffer_bytes(&message->fields));
            buffer_add_le(&seen, message->body.size, sizeof(size_t));
            buffer_add_bytes(&seen, message->body);
            if (piece == SIZE_MAX)
                decode_as_everything(buffer_bytes(&message->fields));
        }
        grpc_message_free(message);
    }
    buffer_add_string(&seen, status ? err.message : deframer_is_between_messages(&d) ? "" : "cut");
    deframer_free(&d);
    return seen;
}

static void read_as_headers(struct bytes input) {
    char *text = bytes_to_string(input);
    struct error err;
    int64_t timeout;
    bool is_compressed;
    if (!grpc_read_timeout(text, &timeout, &err))
        assert(timeout >= 0);
    if (!grpc_read_encoding(text, &is_compressed, &err))
        assert(!grpc_is_content_type(text));
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size == 0)
        return 0;
    struct bytes input = bytes_of(data + 1, size - 1);
    struct buffer whole = cut(input, data[0] & 1, SIZE_MAX);
    struct buffer pieces = cut(input, data[0] & 1, 1 + data[0] / 2);
    assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&pieces)));
    buffer_free(&whole);
    buffer_free(&pieces);
    read_as_headers(input);
    return 0;
}
