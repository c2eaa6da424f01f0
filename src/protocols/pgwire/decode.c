#include "protocols/pgwire/decode.h"

#include "columnar/convert.h"
#include "columnar/text.h"
#include "protocols/pgwire/numeric.h"

enum {
    JSONB_VERSION = 1,
    MAX_ZONE_SECONDS = 16 * 3600 - 1,
};

union fixed {
    uint8_t bytes[16];
    uint64_t bits; /* any narrower number too, the machine being little-endian */
    int32_t days;
    int64_t micros;
    struct timetz timetz;
    struct interval interval;
};

static bool is_time_of_day(int64_t micros) {
    return micros >= 0 && micros <= MICROS_PER_DAY;
}

static bool shift_date(int32_t days, int32_t *out) {
    *out = days < 0 ? -INT32_MAX : INT32_MAX;
    return days == INT32_MIN || days == INT32_MAX ||
           (!__builtin_add_overflow(days, PG_EPOCH_DAYS, out) && *out != INT32_MAX);
}

static bool shift_timestamp(int64_t micros, int64_t *out) {
    *out = micros < 0 ? -INT64_MAX : INT64_MAX;
    return micros == INT64_MIN || micros == INT64_MAX ||
           (!__builtin_add_overflow(micros, PG_EPOCH_MICROS, out) && *out != INT64_MAX);
}

/* `binary` has the type's size. False for a value out of range. */
static bool read_fixed(enum type_id id, struct bytes binary, union fixed *out) {
    struct reader r = reader_of(binary);
    switch (id) {
    case TYPE_BOOLEAN:
        out->bits = read_be(&r, 1) != 0;
        return true;
    case TYPE_INT16:
        out->bits = read_be(&r, 2);
        return true;
    case TYPE_INT32:
    case TYPE_UINT32:
    case TYPE_FLOAT:
        out->bits = read_be(&r, 4);
        return true;
    case TYPE_DATE:
        return shift_date((int32_t)read_be(&r, 4), &out->days);
    case TYPE_TIME:
        out->micros = (int64_t)read_be(&r, 8);
        return is_time_of_day(out->micros);
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return shift_timestamp((int64_t)read_be(&r, 8), &out->micros);
    case TYPE_TIMETZ:
        out->timetz.micros = (int64_t)read_be(&r, 8);
        out->timetz.seconds_east = -(int64_t)(int32_t)read_be(&r, 4);
        return is_time_of_day(out->timetz.micros) &&
               out->timetz.seconds_east >= -MAX_ZONE_SECONDS &&
               out->timetz.seconds_east <= MAX_ZONE_SECONDS;
    case TYPE_INTERVAL:
        out->interval.micros = (int64_t)read_be(&r, 8);
        out->interval.days = (int32_t)read_be(&r, 4);
        out->interval.months = (int32_t)read_be(&r, 4);
        return true;
    case TYPE_UUID:
        memcpy(out->bytes, binary.data, sizeof out->bytes);
        return true;
    default:
        out->bits = read_be(&r, 8);
        return true;
    }
}

static enum status decode_fixed(struct builder *out, const struct pg_scalar *scalar,
                                struct bytes binary, struct error *err) {
    if (binary.size != (size_t)scalar->size)
        return error_set(err, STATUS_MALFORMED, "a binary %s has %d bytes, not %zu", scalar->name,
                         scalar->size, binary.size);
    union fixed value;
    if (!read_fixed(scalar->id, binary, &value))
        return error_set(err, STATUS_INEXACT, "the %s is out of range", scalar->name);
    if (out->type->id == scalar->id) {
        builder_add_fixed(out, &value);
        return STATUS_OK;
    }
    struct type type = {.id = scalar->id};
    return convert_value(out, &(struct array){.type = &type, .length = 1, .values = &value}, 0,
                         err);
}

static enum status decode_numeric(struct builder *out, struct bytes binary, struct error *err) {
    struct buffer text = {0};
    enum status status = pg_numeric_spell(&text, binary, err);
    if (!status)
        status = text_parse(out, buffer_bytes(&text), err);
    buffer_free(&text);
    return status;
}

static enum status decode_scalar(struct builder *out, const struct pg_scalar *scalar,
                                 struct bytes binary, struct error *err) {
    if (type_layout(scalar->id) == LAYOUT_FIXED && scalar->size > 0)
        return decode_fixed(out, scalar, binary, err);
    struct reader r = reader_of(binary);
    switch (scalar->oid) {
    case OID_NUMERIC:
        return decode_numeric(out, binary, err);
    case OID_BYTEA:
        if (out->type->id == TYPE_GEOMETRY)
            return convert_wkb(out, binary, err);
        if (out->type->id != TYPE_BLOB)
            return error_set(err, STATUS_BAD_TYPE, "bytea does not convert to %s",
                             type_name(out->type->id));
        builder_add_string(out, binary);
        return STATUS_OK;
    case OID_CHAR:
        return text_parse(out, bytes_of(binary.data, binary.size > 0 && binary.data[0]), err);
    case OID_JSONB:
        if (read_be(&r, 1) != JSONB_VERSION)
            return error_set(err, STATUS_MALFORMED, "unknown version of binary jsonb");
        return text_parse(out, read_bytes(&r, r.left), err);
    default:
        return text_parse(out, binary, err);
    }
}

static enum status bad_array(struct error *err) {
    return error_set(err, STATUS_MALFORMED, "invalid binary array");
}

static enum status decode_elements(struct builder *out, const struct pg_scalar *scalar,
                                   const uint32_t *lengths, size_t dimensions, struct reader *r,
                                   struct error *err) {
    if (dimensions == 0) {
        uint32_t size = (uint32_t)read_be(r, 4);
        if (size == UINT32_MAX) {
            builder_add_null(out);
            return STATUS_OK;
        }
        struct bytes element = read_bytes(r, size);
        return r->failed ? bad_array(err) : decode_scalar(out, scalar, element, err);
    }
    if (out->type->id != TYPE_LIST)
        return error_set(err, STATUS_BAD_TYPE, "the array has too many dimensions");
    for (uint32_t i = 0; i < lengths[0]; i++)
        if (decode_elements(&out->children[0], scalar, lengths + 1, dimensions - 1, r, err))
            return error_status(err);
    builder_close_value(out);
    return STATUS_OK;
}

static enum status decode_array(struct builder *out, const struct pg_scalar *scalar,
                                struct bytes binary, struct error *err) {
    struct reader r = reader_of(binary);
    size_t dimensions = read_be(&r, 4);
    bool known_flags = read_be(&r, 4) <= 1;
    struct pg_type element = pg_type_by_oid((uint32_t)read_be(&r, 4));
    if (r.failed || !known_flags || dimensions > PG_MAX_DIMENSIONS)
        return bad_array(err);
    /* The array names its own element type, so an int4[] can fill an int8[]. */
    if (!element.scalar || element.is_array)
        return error_set(err, STATUS_BAD_TYPE, "the array's elements are not of type %s",
                         scalar->name);
    uint32_t lengths[PG_MAX_DIMENSIONS] = {0};
    bool empty = dimensions == 0;
    for (size_t i = 0; i < dimensions; i++) {
        lengths[i] = (uint32_t)read_be(&r, 4);
        read_be(&r, 4); /* lists have no lower bound */
        empty |= lengths[i] == 0;
    }
    if (empty) { /* whatever the other lengths say, since no input would pace a loop over them */
        lengths[0] = 0;
        dimensions = 1;
    }
    if (decode_elements(out, element.scalar, lengths, dimensions, &r, err))
        return error_status(err);
    return reader_finished(&r) ? STATUS_OK : bad_array(err);
}

enum status pg_decode_binary(struct builder *out, struct pg_type type, struct bytes binary,
                             struct error *err) {
    if (!type.is_array)
        return decode_scalar(out, type.scalar, binary, err);
    size_t length = out->length;
    enum status status = decode_array(out, type.scalar, binary, err);
    if (status)
        builder_truncate(out, length);
    return status;
}

size_t pg_array_depth(struct bytes value, bool binary) {
    struct reader r = reader_of(value);
    size_t depth = binary ? read_be(&r, 4) : 0;
    size_t i = 0;
    while (!binary && i < value.size && strchr("[]:=- 0123456789", value.data[i])) /* its bounds */
        i++;
    for (; !binary && i < value.size && (value.data[i] == '{' || value.data[i] == ' '); i++)
        depth += value.data[i] == '{';
    return MAX(MIN(depth, PG_MAX_DIMENSIONS), 1);
}
