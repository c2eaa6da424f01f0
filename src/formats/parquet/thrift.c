#include "formats/parquet/thrift.h"

static void add_varint(struct buffer *out, uint64_t value) {
    uint8_t bytes[VARINT_MAX_SIZE];
    buffer_add(out, bytes, (size_t)(varint_put(bytes, value) - bytes));
}

static void add_zigzag(struct buffer *out, int64_t value) {
    uint8_t bytes[VARINT_MAX_SIZE];
    buffer_add(out, bytes, (size_t)(zigzag_put(bytes, value) - bytes));
}

static void begin_field(struct thrift *t, int id, enum thrift_type type) {
    int step = id - t->last_id;
    if (step <= 15) {
        buffer_add_byte(t->out, (uint8_t)(step << 4 | (int)type));
    } else {
        buffer_add_byte(t->out, (uint8_t)type);
        add_zigzag(t->out, id);
    }
    t->last_id = id;
}

void thrift_bool(struct thrift *t, int id, bool value) {
    begin_field(t, id, value ? THRIFT_TRUE : THRIFT_FALSE);
}

void thrift_byte(struct thrift *t, int id, uint8_t value) {
    begin_field(t, id, THRIFT_BYTE);
    buffer_add_byte(t->out, value);
}

void thrift_i32(struct thrift *t, int id, int32_t value) {
    begin_field(t, id, THRIFT_I32);
    add_zigzag(t->out, value);
}

void thrift_i64(struct thrift *t, int id, int64_t value) {
    begin_field(t, id, THRIFT_I64);
    add_zigzag(t->out, value);
}

void thrift_double(struct thrift *t, int id, double value) {
    begin_field(t, id, THRIFT_DOUBLE);
    buffer_add(t->out, &value, sizeof value);
}

void thrift_binary(struct thrift *t, int id, struct bytes value) {
    begin_field(t, id, THRIFT_BINARY);
    thrift_element_binary(t, value);
}

void thrift_list(struct thrift *t, int id, enum thrift_type element, size_t count) {
    begin_field(t, id, THRIFT_LIST);
    buffer_add_byte(t->out, (uint8_t)(MIN(count, 15) << 4 | element));
    if (count >= 15)
        add_varint(t->out, count);
}

void thrift_element_i32(struct thrift *t, int32_t value) {
    add_zigzag(t->out, value);
}

void thrift_element_binary(struct thrift *t, struct bytes value) {
    add_varint(t->out, value.size);
    buffer_add_bytes(t->out, value);
}

struct thrift thrift_struct(struct thrift *t, int id) {
    begin_field(t, id, THRIFT_STRUCT);
    return (struct thrift){t->out};
}

void thrift_empty_struct(struct thrift *t, int id) {
    struct thrift empty = thrift_struct(t, id);
    thrift_end(&empty);
}

void thrift_end(struct thrift *t) {
    buffer_add_byte(t->out, 0);
}
