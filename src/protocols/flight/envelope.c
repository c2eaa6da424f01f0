#include "protocols/flight/envelope.h"

#include <inttypes.h>
#include <openssl/crypto.h>
#include <stdio.h>

#include "control/seal.h"

#define TYPE_HOST "type.googleapis.com/"
#define TYPE_PREFIX TYPE_HOST "arrow.flight.protocol.sql."

static const uint8_t ticket_magic[] = {0, 'w', '1'};

void envelope_write(struct buffer *out, const ProtobufCMessage *message) {
    struct buffer url = {0}, value = {0};
    buffer_printf(&url, TYPE_PREFIX "%s", message->descriptor->short_name);
    protobuf_encode(&value, message);
    Pb__Any any = PB__ANY__INIT;
    PROTOBUF_SET(&any, type_url, protobuf_field(buffer_bytes(&url)));
    PROTOBUF_SET(&any, value, protobuf_field(buffer_bytes(&value)));
    out->failed |= url.failed || value.failed;
    protobuf_encode(out, &any.base);
    buffer_free(&url);
    buffer_free(&value);
}

/* Its first field's tag is a line feed, and a length comes next. */
bool envelope_is_meant(struct bytes input) {
    return input.size >= 2 + strlen(TYPE_HOST) && input.data[0] == '\n' &&
           memcmp(input.data + 2, TYPE_HOST, strlen(TYPE_HOST)) == 0;
}

enum status envelope_name(const Pb__Any *any, struct bytes *name, struct error *err) {
    struct reader url = reader_of(protobuf_bytes(any->type_url));
    if (!bytes_is(read_bytes(&url, strlen(TYPE_PREFIX)), TYPE_PREFIX))
        return error_set(err, STATUS_INVALID, "\"%.*s\" is not the type of a Flight SQL command",
                         BYTES_ARG(protobuf_bytes(any->type_url)));
    *name = read_bytes(&url, url.left);
    return STATUS_OK;
}

static bool sign(const struct control *control, const struct user *user, struct bytes envelope,
                 uint8_t out[SIGNATURE_SIZE]) {
    char purpose[40];
    (void)snprintf(purpose, sizeof purpose, "ticket %" PRId64, user->id);
    return control_sign(control, purpose, envelope, out);
}

void ticket_write(struct buffer *out, const struct control *control, const struct user *user,
                  const ProtobufCMessage *message) {
    buffer_add(out, ticket_magic, sizeof ticket_magic);
    buffer_add_zeros(out, SIGNATURE_SIZE);
    size_t start = out->size;
    envelope_write(out, message);
    if (!out->failed)
        out->failed = !sign(control, user, bytes_of(out->data + start, out->size - start),
                            out->data + start - SIGNATURE_SIZE);
}

bool ticket_is_meant(struct bytes input) {
    return input.size > 0 && input.data[0] == ticket_magic[0];
}

enum status ticket_read(struct bytes ticket, const struct control *control, const struct user *user,
                        struct bytes *envelope, struct error *err) {
    struct reader r = reader_of(ticket);
    struct bytes magic = read_bytes(&r, sizeof ticket_magic);
    struct bytes given = read_bytes(&r, SIGNATURE_SIZE);
    if (r.failed || !bytes_equal(magic, bytes_of(ticket_magic, sizeof ticket_magic)))
        return error_set(err, STATUS_INVALID, "this is not a ticket that Weir gave");
    *envelope = read_bytes(&r, r.left);
    uint8_t expected[SIGNATURE_SIZE];
    if (!sign(control, user, *envelope, expected))
        return error_no_memory(err);
    if (CRYPTO_memcmp(given.data, expected, sizeof expected) != 0)
        return error_set(err, STATUS_FORBIDDEN,
                         "this ticket was given to another user, or has been altered");
    return STATUS_OK;
}
