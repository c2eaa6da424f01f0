#include "protocols/pgwire/rows.h"

#include <stdlib.h>

#include "protocols/pgwire/digits.h"
#include "protocols/pgwire/encode.h"
#include "sql/pg/types.h"

enum {
    LENGTH_SIZE = 4,
    FIELD_ROOM = LENGTH_SIZE + DIGITS_ROOM,
    SHORT_STRING = 32, /* copied at this one size, which takes no call */
};

enum writer {
    WRITE_ANYTHING,
    WRITE_STRING,
    TEXT_BOOLEAN,
    TEXT_INT16,
    TEXT_INT32,
    TEXT_INT64,
    TEXT_DOUBLE,
    TEXT_DECIMAL,
    TEXT_DATE,
    TEXT_TIMESTAMP,
    TEXT_TIMESTAMP_UTC,
    BINARY_32,
    BINARY_64,
    BINARY_TIMESTAMP,
};

struct column {
    enum writer writer;
    struct array array;
    uint32_t unit; /* of a DECIMAL */
    struct last_day day;
};

static enum writer choose_writer(const struct type *type, bool binary, struct zone zone) {
    switch (type->alias ? TYPE_NULL : type->id) {
    case TYPE_VARCHAR:
    case TYPE_JSON:
        return WRITE_STRING;
    case TYPE_BOOLEAN:
        return binary ? WRITE_ANYTHING : TEXT_BOOLEAN;
    case TYPE_INT16:
        return binary ? WRITE_ANYTHING : TEXT_INT16;
    case TYPE_INT32:
        return binary ? BINARY_32 : TEXT_INT32;
    case TYPE_INT64:
        return binary ? BINARY_64 : TEXT_INT64;
    case TYPE_FLOAT:
        return binary ? BINARY_32 : WRITE_ANYTHING;
    case TYPE_DOUBLE:
        return binary ? BINARY_64 : TEXT_DOUBLE;
    case TYPE_DECIMAL:
        return binary || type->scale > MAX_QUICK_SCALE ? WRITE_ANYTHING : TEXT_DECIMAL;
    case TYPE_DATE:
        return binary ? WRITE_ANYTHING : TEXT_DATE;
    case TYPE_TIMESTAMP:
        return binary ? BINARY_TIMESTAMP : TEXT_TIMESTAMP;
    case TYPE_TIMESTAMPTZ:
        return binary ? BINARY_TIMESTAMP : zone_is_utc(zone) ? TEXT_TIMESTAMP_UTC : WRITE_ANYTHING;
    default:
        return WRITE_ANYTHING;
    }
}

static struct column column_of(const struct array *array, bool binary, struct zone zone) {
    struct column column = {choose_writer(array->type, binary, zone), *array};
    if (column.writer == TEXT_DECIMAL)
        column.unit = (uint32_t)power_of_ten(array->type->scale);
    return column;
}

static inline char *put_32(char *at, uint32_t bits) {
    return mempcpy(at, &(uint32_t){__builtin_bswap32(bits)}, sizeof bits);
}

static inline char *put_64(char *at, uint64_t bits) {
    return mempcpy(at, &(uint64_t){__builtin_bswap64(bits)}, sizeof bits);
}

static inline char *put_string(char *at, const struct array *array, size_t row) {
    int32_t start = array->offsets[row], size = array->offsets[row + 1] - start;
    if (size > DIGITS_ROOM)
        return NULL;
    if (size <= SHORT_STRING && array->offsets[array->length] - start >= SHORT_STRING)
        memcpy(at, (const char *)array->values + start, SHORT_STRING);
    else if (size > 0)
        memcpy(at, (const char *)array->values + start, (size_t)size);
    return at + size;
}

static inline char *put_decimal_of(char *at, const struct column *column, int128 value) {
    if (value != (int64_t)value)
        return NULL;
    return put_scaled(at, (int64_t)value, column->array.type->scale, column->unit);
}

static inline char *put_moment_of(char *at, struct column *column, int64_t micros) {
    if (!is_plain_timestamp(micros))
        return NULL;
    if (column->writer == BINARY_TIMESTAMP)
        return put_64(at, (uint64_t)(micros - PG_EPOCH_MICROS));
    at = put_timestamp(at, micros, &column->day);
    return column->writer == TEXT_TIMESTAMP_UTC ? put_text(at, "+00") : at;
}

/* Within DIGITS_ROOM. NULL for a value that is left to pg_encode_field. */
static inline char *put_value(char *at, struct column *column, size_t row) {
    const void *values = column->array.values;
    uint64_t bits = 0;
    switch (column->writer) {
    case WRITE_STRING:
        return put_string(at, &column->array, row);
    case TEXT_BOOLEAN:
        *at = ((const uint8_t *)values)[row] ? 't' : 'f';
        return at + 1;
    case TEXT_INT16:
        return put_integer(at, ((const int16_t *)values)[row]);
    case TEXT_INT32:
        return put_integer(at, ((const int32_t *)values)[row]);
    case TEXT_INT64:
        return put_integer(at, ((const int64_t *)values)[row]);
    case TEXT_DOUBLE:
        return put_double(at, ((const double *)values)[row]);
    case TEXT_DECIMAL:
        return put_decimal_of(at, column, ((const int128 *)values)[row]);
    case TEXT_DATE:
        return is_plain_day(((const int32_t *)values)[row])
                   ? put_day(at, ((const int32_t *)values)[row])
                   : NULL;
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

/* As put_value, with its length before it. */
static inline char *put_field(char *at, struct column *column, size_t row) {
    if (column->array.validity && !bit_get(column->array.validity, row))
        return put_32(at, UINT32_MAX);
    char *end = put_value(at + LENGTH_SIZE, column, row);
    if (end)
        put_32(at, (uint32_t)(end - at - LENGTH_SIZE));
    return end;
}

/* Makes room for all of the fields at once, and again only after one that was not quick. */
static inline enum status add_row(struct buffer *out, const struct pg_rows *rows,
                                  struct column *columns, size_t count, struct error *err) {
    size_t start = out->size, row = rows->next;
    char *at = (char *)buffer_reserve(out, MESSAGE_HEADER_SIZE + 2 + count * FIELD_ROOM);
    if (!at)
        return error_no_memory(err);
    *at = (char)rows->message;
    at = mempcpy(at + MESSAGE_HEADER_SIZE, &(uint16_t){__builtin_bswap16((uint16_t)count)}, 2);
    for (size_t i = 0; i < count; i++) {
        char *end = put_field(at, &columns[i], row);
        if (!end) {
            out->size = (size_t)(at - (char *)out->data);
            if (pg_encode_field(out, rows->batch, i, row, rows->binary[i], rows->zone, err))
                return error_status(err);
            if (!(end = (char *)buffer_reserve(out, (count - i) * FIELD_ROOM)))
                return error_no_memory(err);
        }
        at = end;
    }
    out->size = (size_t)(at - (char *)out->data);
    if (out->size - start > INT32_MAX)
        return error_set(err, STATUS_TOO_LARGE, "a row is too large for PostgreSQL's protocol");
    put_32((char *)out->data + start + 1, (uint32_t)(out->size - start - 1));
    return STATUS_OK;
}

enum status pg_encode_rows(struct buffer *out, struct pg_rows *rows, size_t enough,
                           struct error *err) {
    size_t count = rows->batch->schema->count;
    struct column *columns = calloc(count + 1, sizeof *columns);
    if (!columns)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        columns[i] = column_of(&rows->batch->columns[i], rows->binary[i], rows->zone);
    enum status status = STATUS_OK;
    for (; rows->next < rows->end && out->size < enough && !out->failed; rows->next++) {
        size_t whole = out->size;
        if ((status = add_row(out, rows, columns, count, err))) {
            out->size = whole;
            out->failed = false;
            break;
        }
    }
    free(columns);
    return status;
}
