#include "protocols/flight/grpc/protobuf.h"

#include "base/utf8.h"

/* protobuf-c keeps dozens of bytes for a field of two, so what it may take is capped. */
struct allowance {
    struct arena *arena;
    size_t left;
    bool exceeded, exhausted;
};

static void *allocate(void *context, size_t size) {
    struct allowance *allowance = context;
    size_t cost = align_up(size + 1, 16);
    if ((allowance->exceeded = cost > allowance->left))
        return NULL;
    allowance->left -= cost;
    void *memory = arena_alloc(allowance->arena, 1, cost);
    allowance->exhausted = !memory;
    return memory;
}

static void leave_to_arena(void *context, void *memory) {
    (void)context, (void)memory;
}

enum status protobuf_decode(const ProtobufCMessageDescriptor *type, struct bytes input,
                            struct arena *arena, void *out, struct error *err) {
    size_t unwanted;
    return protobuf_decode_counted(type, input, arena, out, &unwanted, err);
}

enum status protobuf_decode_counted(const ProtobufCMessageDescriptor *type, struct bytes input,
                                    struct arena *arena, void *out, size_t *taken,
                                    struct error *err) {
    struct allowance allowance = {arena, input.size + PROTOBUF_MAX_OVERHEAD};
    ProtobufCAllocator allocator = {allocate, leave_to_arena, &allowance};
    ProtobufCMessage *message = protobuf_c_message_unpack(type, &allocator, input.size, input.data);
    *taken = input.size + PROTOBUF_MAX_OVERHEAD - allowance.left;
    if (allowance.exceeded)
        return error_set(err, STATUS_TOO_LARGE, "the %s has too many fields", type->short_name);
    if (allowance.exhausted)
        return error_no_memory(err);
    if (!message)
        return error_set(err, STATUS_MALFORMED, "the %s is not valid protobuf", type->short_name);
    memcpy(out, &message, sizeof(void *));
    return STATUS_OK;
}

void protobuf_encode(struct buffer *out, const ProtobufCMessage *message) {
    uint8_t *room = buffer_reserve(out, protobuf_c_message_get_packed_size(message));
    if (room)
        out->size += protobuf_c_message_pack(message, room);
}

enum status protobuf_text(ProtobufCBinaryData field, const char *what, struct arena *arena,
                          const char **out, struct error *err) {
    struct bytes text = protobuf_bytes(field);
    if (!utf8_is_valid(text) || (text.size > 0 && memchr(text.data, 0, text.size)))
        return error_set(err, STATUS_BAD_ENCODING, "%s must be UTF-8, with no zero byte", what);
    return (*out = arena_string(arena, text)) ? STATUS_OK : error_no_memory(err);
}
