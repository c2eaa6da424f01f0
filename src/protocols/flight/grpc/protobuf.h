/* protobuf-c's messages, to and from Weir's bytes. Any thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/arena.h"
#include "base/buffer.h"

/* What decoding one message may allocate beyond its own size. */
#define PROTOBUF_MAX_OVERHEAD (4 * MIB)

/* *out, of the type's struct, lives in the arena and borrows nothing. */
MUST_CHECK enum status protobuf_decode(const ProtobufCMessageDescriptor *type, struct bytes input,
                                       struct arena *arena, void *out, struct error *err);
/* The same, and says how much it took from the arena. */
MUST_CHECK enum status protobuf_decode_counted(const ProtobufCMessageDescriptor *type,
                                               struct bytes input, struct arena *arena, void *out,
                                               size_t *taken, struct error *err);
void protobuf_encode(struct buffer *out, const ProtobufCMessage *message);

static inline struct bytes protobuf_bytes(ProtobufCBinaryData field) {
    return bytes_of(field.data, field.len);
}
/* A terminated copy; `what` names it in the refusal of one that is not UTF-8 or holds a zero. */
MUST_CHECK enum status protobuf_text(ProtobufCBinaryData field, const char *what,
                                     struct arena *arena, const char **out, struct error *err);

static inline ProtobufCBinaryData protobuf_field(struct bytes value) {
    return (ProtobufCBinaryData){value.size, (uint8_t *)value.data};
}
/* Gives an optional field its value. */
#define PROTOBUF_SET(message, field, value) \
    ((message)->has_##field = true, (message)->field = (value))
