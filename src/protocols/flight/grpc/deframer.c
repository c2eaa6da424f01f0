#include "protocols/flight/grpc/deframer.h"

#include <assert.h>
#include <stdlib.h>

#include "formats/input/inflate.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_SIZED = 2,
    WIRE_FIXED32 = 5,
};

void grpc_message_free(struct grpc_message *message) {
    if (!message)
        return;
    buffer_free(&message->fields);
    block_release(message->block);
    free(message);
}

static enum status refuse(struct error *err, const char *why) {
    return error_set(err, STATUS_MALFORMED, "the FlightData is not valid protobuf: %s", why);
}

static enum status check_size(const struct deframer *d, size_t size, struct error *err) {
    if (size <= d->max_message_size)
        return STATUS_OK;
    return error_set(err, STATUS_TOO_LARGE,
                     "a message is larger than the limit of %zu bytes: send smaller batches",
                     d->max_message_size);
}

static enum status read_prefix(struct deframer *d, struct reader *r, struct error *err) {
    d->prefix[d->prefix_size++] = (uint8_t)read_le(r, 1);
    if (d->prefix_size < GRPC_PREFIX_SIZE)
        return STATUS_OK;
    if (d->prefix[0] > 1)
        return error_set(err, STATUS_MALFORMED, "a gRPC message's first byte is %d, not 0 or 1",
                         d->prefix[0]);
    struct reader size = reader_of(bytes_of(d->prefix + 1, GRPC_PREFIX_SIZE - 1));
    d->left = read_be(&size, GRPC_PREFIX_SIZE - 1);
    d->stage = DEFRAMER_SIZED;
    return check_size(d, d->left, err);
}

static void end_field(struct deframer *d) {
    d->stage = d->left > 0 ? DEFRAMER_TAG : DEFRAMER_WHOLE;
    d->field_start = d->message->fields.size;
}

static enum status expect(struct deframer *d, enum deframer_stage stage, uint64_t size,
                          struct error *err) {
    if (size > d->left)
        return refuse(err, "a field is longer than its message");
    d->stage = stage;
    d->wanted = size;
    if (size == 0)
        end_field(d);
    return STATUS_OK;
}

enum status deframer_open(struct deframer *d, struct error *err) {
    assert(d->stage == DEFRAMER_SIZED);
    if (!(d->message = calloc(1, sizeof *d->message)))
        return error_no_memory(err);
    d->message->is_compressed = d->prefix[0];
    if (d->splits_body && !d->message->is_compressed) {
        end_field(d);
        return STATUS_OK;
    }
    buffer_reserve(&d->message->fields, d->left);
    return expect(d, DEFRAMER_BYTES, d->left, err);
}

static enum status start_field(struct deframer *d, uint64_t tag, struct error *err) {
    d->in_body_field = tag >> 3 == FLIGHT_BODY_FIELD;
    if (d->in_body_field && ((tag & 7) != WIRE_SIZED || d->message->block))
        return refuse(err, "its body is repeated, or is not bytes");
    switch (tag & 7) {
    case WIRE_VARINT:
        d->stage = DEFRAMER_NUMBER;
        return STATUS_OK;
    case WIRE_SIZED:
        d->stage = DEFRAMER_LENGTH;
        return STATUS_OK;
    case WIRE_FIXED64:
        return expect(d, DEFRAMER_BYTES, 8, err);
    case WIRE_FIXED32:
        return expect(d, DEFRAMER_BYTES, 4, err);
    default:
        return refuse(err, "a field has an unknown wire type");
    }
}

static enum status start_body(struct deframer *d, uint64_t size, struct error *err) {
    struct grpc_message *message = d->message;
    message->fields.size = d->field_start; /* without the body's tag and length */
    if (expect(d, DEFRAMER_BODY, size, err))
        return error_status(err);
    if (size == 0)
        return STATUS_OK;
    if (!(message->block = block_create(size)))
        return error_no_memory(err);
    message->body = bytes_of(message->block->data, size);
    return STATUS_OK;
}

static enum status end_varint(struct deframer *d, struct error *err) {
    uint64_t value = d->varint;
    d->varint = d->varint_bits = 0;
    if (d->stage == DEFRAMER_TAG)
        return start_field(d, value, err);
    if (d->stage == DEFRAMER_LENGTH && d->in_body_field)
        return start_body(d, value, err);
    return expect(d, DEFRAMER_BYTES, d->stage == DEFRAMER_LENGTH ? value : 0, err);
}

static enum status read_varint(struct deframer *d, struct reader *r, struct error *err) {
    uint8_t byte = (uint8_t)read_le(r, 1);
    if (d->varint_bits >= 64)
        return refuse(err, "a number is too long");
    buffer_add_byte(&d->message->fields, byte);
    d->left--;
    d->varint |= (uint64_t)(byte & 0x7f) << d->varint_bits;
    d->varint_bits += 7;
    if (byte < 0x80 && end_varint(d, err))
        return error_status(err);
    return d->left == 0 && d->stage != DEFRAMER_WHOLE ? refuse(err, "it ends inside a field")
                                                      : STATUS_OK;
}

struct net_room deframer_room(const struct deframer *d) {
    if (d->stage != DEFRAMER_BODY)
        return (struct net_room){0};
    return (struct net_room){d->message->block->data + d->message->body.size - d->wanted,
                             d->wanted};
}

static void read_contents(struct deframer *d, struct reader *r) {
    struct bytes piece = read_bytes(r, MIN(r->left, d->wanted));
    uint8_t *room = deframer_room(d).data;
    if (!room)
        buffer_add_bytes(&d->message->fields, piece);
    else if (room != piece.data)
        memmove(room, piece.data, piece.size);
    d->left -= piece.size;
    if ((d->wanted -= piece.size) == 0)
        end_field(d);
}

enum status deframer_feed(struct deframer *d, struct bytes *input, struct error *err) {
    struct reader r = reader_of(*input);
    enum status status = STATUS_OK;
    while (!status && r.left > 0 && d->stage != DEFRAMER_SIZED && d->stage != DEFRAMER_WHOLE) {
        if (d->stage == DEFRAMER_PREFIX)
            status = read_prefix(d, &r, err);
        else if (d->stage == DEFRAMER_BYTES || d->stage == DEFRAMER_BODY)
            read_contents(d, &r);
        else
            status = read_varint(d, &r, err);
    }
    *input = bytes_of(r.at, r.left);
    return status || !d->message ? status : buffer_check(&d->message->fields, err);
}

struct grpc_message *deframer_take(struct deframer *d) {
    assert(d->stage == DEFRAMER_WHOLE);
    struct grpc_message *message = d->message;
    d->message = NULL;
    deframer_free(d);
    return message;
}

bool deframer_is_between_messages(const struct deframer *d) {
    return d->stage == DEFRAMER_PREFIX && d->prefix_size == 0;
}

void deframer_free(struct deframer *d) {
    grpc_message_free(d->message);
    /* The settings are not written, since deframer_inflate may be reading them. */
    memset(&d->stage, 0, sizeof *d - offsetof(struct deframer, stage));
}

/* ---- Compressed messages. ---- */

static enum status inflate_whole(const struct deframer *d, struct bytes input, struct buffer *out,
                                 struct error *err) {
    struct inflater inflater = {COMPRESSION_GZIP};
    struct bytes piece;
    enum status status;
    while (!(status = inflater_next(&inflater, &input, true, &piece, err)) && piece.size > 0 &&
           !(status = check_size(d, out->size + piece.size, err)))
        buffer_add_bytes(out, piece);
    inflater_free(&inflater);
    return status ? error_prefix(err, "decompressing") : buffer_check(out, err);
}

enum status deframer_inflate(const struct deframer *settings, struct grpc_message *message,
                             struct error *err) {
    struct deframer d = {settings->max_message_size, settings->splits_body, DEFRAMER_SIZED};
    struct buffer plain = {0};
    enum status status = inflate_whole(&d, buffer_bytes(&message->fields), &plain, err);
    struct bytes input = buffer_bytes(&plain);
    d.left = input.size;
    if (!status && !(status = deframer_open(&d, err)) &&
        !(status = deframer_feed(&d, &input, err))) {
        struct grpc_message compressed = *message;
        *message = *d.message;
        message->charge = compressed.charge;
        *d.message = compressed;
    }
    deframer_free(&d);
    buffer_free(&plain);
    return status;
}
