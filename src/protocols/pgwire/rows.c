#include "protocols/pgwire/rows.h"

#include <stdlib.h>

#include "protocols/pgwire/digits.h"
#include "protocols/pgwire/encode.h"
#include "sql/pg/types.h"

enum {
    LENGTH_SIZE = 4,
    SHORT_STRING = 32, /* copied at this one size, which takes no call */
};

enum writer {
    WRITE_ANYTHING,
    WRITE_STRING,
    TEXT_INT32,
    TEXT_INT64,
    TEXT_DOUBLE,
    TEXT_TIMESTAMP,
    TEXT_TIMESTAMP_UTC,
    BINARY_32,
    BINARY_64,
    BINARY_TIMESTAMP,
};

struct column {
    enum writer writer;
    const struct array *array;
    struct last_day day;
};

static enum writer choose_writer(const struct type *type, bool binary, struct zone zone) {
    switch (type->alias ? TYPE_NULL : type->id) {
    case TYPE_VARCHAR:
    case TYPE_JSON:
        return WRITE_STRING;
    case TYPE_INT32:
        return binary ? BINARY_32 : TEXT_INT32;
    case TYPE_INT64:
        return binary ? BINARY_64 : TEXT_INT64;
    case TYPE_FLOAT:
        return binary ? BINARY_32 : WRITE_ANYTHING;
    case TYPE_DOUBLE:
        return binary ? BINARY_64 : TEXT_DOUBLE;
    case TYPE_TIMESTAMP:
        return binary ? BINARY_TIMESTAMP : TEXT_TIMESTAMP;
    case TYPE_TIMESTAMPTZ:
        return binary ? BINARY_TIMESTAMP : zone_is_utc(zone) ? TEXT_TIMESTAMP_UTC : WRITE_ANYTHING;
    default:
        return WRITE_ANYTHING;
    }
}

static inline char *put_32(char *at, uint32_t bits) {
    return mempcpy(at, &(uint32_t){__builtin_bswap32(bits)}, sizeof bits);
}

static inline char *put_64(char *at, uint64_t bits) {
    return mempcpy(at, &(uint64_t){__builtin_bswap64(bits)}, sizeof bits);
}

static inline char *put_string(char *at, const struct array *array, size_t row) {
    int32_t start = array->offsets[row], size = array->offsets[row + 1] - start;
    if (size <= SHORT_STRING && array->offsets[array->length] - start >= SHORT_STRING)
        memcpy(at, (const char *)array->values + start, SHORT_STRING);
    else if (size > 0)
        memcpy(at, (const char *)array->values + start, (size_t)size);
    return at + size;
}

static inline char *put_moment_of(char *at, struct column *column, int64_t micros) {
    if (!is_plain_timestamp(micros))
        return NULL;
    if (column->writer == BINARY_TIMESTAMP)
        return put_64(at, (uint64_t)(micros - PG_EPOCH_MICROS));
    at = put_timestamp(at, micros, &column->day);
    return column->writer == TEXT_TIMESTAMP_UTC ? put_text(at, "+00") : at;
}

/* NULL for a value that is left to pg_encode_field. */
static inline char *put_value(char *at, struct column *column, size_t row) {
    const void *values = column->array->values;
    uint64_t bits = 0;
    switch (column->writer) {
    case WRITE_STRING:
        return put_string(at, column->array, row);
    case TEXT_INT32:
        return put_integer(at, ((const int32_t *)values)[row]);
    case TEXT_INT64:
        return put_integer(at, ((const int64_t *)values)[row]);
    case TEXT_DOUBLE:
        return put_double(at, ((const double *)values)[row]);
    case BINARY_32:
        memcpy(&bits, (const uint32_t *)values + row, sizeof(uint32_t));
        return put_32(at, (uint32_t)bits);
    case BINARY_64:
        memcpy(&bits, (const uint64_t *)values + row, sizeof(uint64_t));
        return put_64(at, bits);
    case TEXT_TIMESTAMP:
    case TEXT_TIMESTAMP_UTC:
    case BINARY_TIMESTAMP:
        return put_moment_of(at, column, ((const int64_t *)values)[row]);
    default:
        return NULL;
    }
}

static inline bool add_quickly(struct buffer *out, struct column *column, size_t row) {
    const struct array *array = column->array;
    if (array->validity && !bit_get(array->validity, row))
        return false;
    size_t room = LENGTH_SIZE + DIGITS_ROOM;
    if (column->writer == WRITE_STRING)
        room += (size_t)(array->offsets[row + 1] - array->offsets[row]);
    char *start = (char *)buffer_reserve(out, room);
    const char *end = start ? put_value(start + LENGTH_SIZE, column, row) : NULL;
    if (!end)
        return false;
    put_32(start, (uint32_t)(end - start - LENGTH_SIZE));
    out->size += (size_t)(end - start);
    return true;
}

static enum status add_row(struct buffer *out, const struct pg_rows *rows, struct column *columns,
                           struct error *err) {
    size_t start = message_begin(out, rows->message), count = rows->batch->schema->count;
    buffer_add_be(out, count, 2);
    for (size_t i = 0; i < count; i++)
        if (!add_quickly(out, &columns[i], rows->next) &&
            pg_encode_field(out, rows->batch, i, rows->next, rows->binary[i], rows->zone, err))
            return error_status(err);
    if (buffer_check(out, err))
        return error_status(err);
    if (out->size - start > INT32_MAX)
        return error_set(err, STATUS_TOO_LARGE, "a row is too large for PostgreSQL's protocol");
    put_32((char *)out->data + start + 1, (uint32_t)(out->size - start - 1));
    return STATUS_OK;
}

enum status pg_encode_rows(struct buffer *out, struct pg_rows *rows, size_t enough,
                           struct error *err) {
    const struct batch *batch = rows->batch;
    struct column *columns = calloc(batch->schema->count + 1, sizeof *columns);
    if (!columns)
        return error_no_memory(err);
    for (size_t i = 0; i < batch->schema->count; i++) {
        columns[i].array = &batch->columns[i];
        columns[i].writer = choose_writer(batch->columns[i].type, rows->binary[i], rows->zone);
    }
    enum status status = STATUS_OK;
    for (; rows->next < rows->end && out->size < enough && !out->failed; rows->next++) {
        size_t whole = out->size;
        if ((status = add_row(out, rows, columns, err))) {
            out->size = whole;
            out->failed = false;
            break;
        }
    }
    free(columns);
    return status;
}
