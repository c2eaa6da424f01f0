#include "protocols/pgwire/encode.h"

#include "columnar/text.h"
#include "protocols/pgwire/numeric.h"
#include "sql/pg/types.h"

enum {
    NANOS_PER_MICRO = 1000
};

#define VALUE(type, array, row) (((const type *)(array)->values)[row])

static bool is_infinite(int64_t timestamp) {
    return timestamp == INT64_MAX || timestamp == -INT64_MAX;
}

static bool has_nanoseconds(enum type_id id) {
    return id == TYPE_TIME_NS || id == TYPE_TIMESTAMP_NS;
}

static int64_t floor_micros(int64_t nanos) {
    return is_infinite(nanos) ? nanos : nanos / NANOS_PER_MICRO - (nanos % NANOS_PER_MICRO < 0);
}

const struct field *pg_find_nanoseconds(const struct batch *batch) {
    for (size_t column = 0; column < batch->schema->count; column++) {
        const struct array *array = &batch->columns[column];
        if (pg_is_array(array->type))
            array = &array->children[0];
        if (!has_nanoseconds(array->type->id))
            continue;
        for (size_t row = 0; row < array->length; row++) {
            int64_t nanos = VALUE(int64_t, array, row);
            if (!array_is_null(array, row) && !is_infinite(nanos) && nanos % NANOS_PER_MICRO != 0)
                return &batch->schema->fields[column];
        }
    }
    return NULL;
}

/* ---- Text. ---- */

static bool element_needs_quotes(struct bytes text) {
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != 0 && strchr("\"\\{}, \t\n\r\v\f", text.data[i]))
            return true;
    return text.size == 0 || bytes_is_nocase(text, "NULL");
}

static void add_element(struct buffer *out, struct bytes text) {
    if (!element_needs_quotes(text)) {
        buffer_add_bytes(out, text);
        return;
    }
    buffer_add_byte(out, '"');
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] == '"' || text.data[i] == '\\')
            buffer_add_byte(out, '\\');
        buffer_add_byte(out, text.data[i]);
    }
    buffer_add_byte(out, '"');
}

struct spelling {
    struct zone zone;
    bool cut_nanos;
};

static void add_text(struct buffer *out, const struct array *array, size_t row,
                     const struct spelling *how);

static void add_text_vector(struct buffer *out, const struct array *list, size_t row) {
    for (int32_t i = list->offsets[row]; i < list->offsets[row + 1]; i++) {
        if (i > list->offsets[row])
            buffer_add_byte(out, ' ');
        if (array_is_null(list->children, (size_t)i))
            buffer_add_string(out, "NULL");
        else
            text_format(out, list->children, (size_t)i);
    }
}

static void add_text_array(struct buffer *out, const struct array *list, size_t row,
                           const struct spelling *how) {
    const struct array *elements = &list->children[0];
    struct buffer element = {0};
    buffer_add_byte(out, '{');
    for (int32_t i = list->offsets[row]; i < list->offsets[row + 1]; i++) {
        if (i > list->offsets[row])
            buffer_add_byte(out, ',');
        if (array_is_null(elements, (size_t)i)) {
            buffer_add_string(out, "NULL");
            continue;
        }
        element.size = 0;
        add_text(&element, elements, (size_t)i, how);
        add_element(out, buffer_bytes(&element));
    }
    buffer_add_byte(out, '}');
    out->failed |= element.failed;
    buffer_free(&element);
}

static void add_text(struct buffer *out, const struct array *array, size_t row,
                     const struct spelling *how) {
    enum type_id id = array->type->id;
    if (id == TYPE_BOOLEAN) {
        buffer_add_byte(out, VALUE(uint8_t, array, row) ? 't' : 'f');
    } else if (pg_is_array(array->type) && pg_is_vector(array->type)) {
        add_text_vector(out, array, row);
    } else if (pg_is_array(array->type)) {
        add_text_array(out, array, row, how);
    } else if (how->cut_nanos && has_nanoseconds(id)) {
        int64_t micros = floor_micros(VALUE(int64_t, array, row));
        struct type type = {.id = id == TYPE_TIME_NS ? TYPE_TIME : TYPE_TIMESTAMP};
        text_format(out, &(struct array){.type = &type, .length = 1, .values = &micros}, 0);
    } else {
        text_format_in(out, array, row, how->zone);
    }
}

void pg_encode_text(struct buffer *out, const struct array *array, size_t row, struct zone zone) {
    add_text(out, array, row, &(struct spelling){zone});
}

/* ---- Binary. False means a value that the form cannot hold. ---- */

static inline void add_swapped(struct buffer *out, const struct array *array, size_t row,
                               size_t width) {
    uint64_t bits = 0;
    memcpy(&bits, (const uint8_t *)array->values + width * row, width);
    buffer_add_be(out, bits, width);
}

static bool add_date(struct buffer *out, int32_t days) {
    int32_t shifted = days < 0 ? INT32_MIN : INT32_MAX;
    if (days != INT32_MAX && days != -INT32_MAX &&
        (__builtin_sub_overflow(days, PG_EPOCH_DAYS, &shifted) || shifted == INT32_MIN))
        return false;
    buffer_add_be(out, (uint32_t)shifted, 4);
    return true;
}

static bool add_timestamp(struct buffer *out, int64_t ticks, int64_t micros_per_tick) {
    int64_t micros = ticks < 0 ? INT64_MIN : INT64_MAX;
    if (!is_infinite(ticks) &&
        (__builtin_mul_overflow(ticks, micros_per_tick, &micros) ||
         __builtin_sub_overflow(micros, PG_EPOCH_MICROS, &micros) || micros == INT64_MIN))
        return false;
    buffer_add_be(out, (uint64_t)micros, 8);
    return true;
}

static bool add_field(struct buffer *out, const struct array *array, size_t row,
                      const struct spelling *as_text);

static bool add_binary_array(struct buffer *out, const struct array *list, size_t row) {
    const struct array *elements = &list->children[0];
    size_t start = (size_t)list->offsets[row], end = (size_t)list->offsets[row + 1];
    bool has_null = false;
    for (size_t i = start; i < end && !has_null; i++)
        has_null = array_is_null(elements, i);
    bool vector = pg_is_vector(list->type), has_dimension = end > start || vector;
    buffer_add_be(out, has_dimension, 4);
    buffer_add_be(out, has_null, 4);
    buffer_add_be(out, pg_type_of(list->type).scalar->oid, 4);
    if (has_dimension) {
        buffer_add_be(out, end - start, 4);
        buffer_add_be(out, !vector, 4); /* the lower bound */
    }
    for (size_t i = start; i < end; i++)
        if (!add_field(out, elements, i, NULL))
            return false;
    return true;
}

static bool add_binary_temporal(struct buffer *out, const struct array *array, size_t row) {
    switch (array->type->id) {
    case TYPE_DATE:
        return add_date(out, VALUE(int32_t, array, row));
    case TYPE_TIMESTAMP_S:
        return add_timestamp(out, VALUE(int64_t, array, row), MICROS_PER_SECOND);
    case TYPE_TIMESTAMP_MS:
        return add_timestamp(out, VALUE(int64_t, array, row), MICROS_PER_MILLI);
    case TYPE_TIMESTAMP_NS:
        return add_timestamp(out, floor_micros(VALUE(int64_t, array, row)), 1);
    case TYPE_TIME:
        buffer_add_be(out, VALUE(uint64_t, array, row), 8);
        return true;
    case TYPE_TIME_NS:
        buffer_add_be(out, VALUE(uint64_t, array, row) / NANOS_PER_MICRO, 8);
        return true;
    case TYPE_TIMETZ:
        buffer_add_be(out, (uint64_t)VALUE(struct timetz, array, row).micros, 8);
        buffer_add_be(out, (uint32_t)-VALUE(struct timetz, array, row).seconds_east, 4);
        return true;
    case TYPE_INTERVAL:
        buffer_add_be(out, (uint64_t)VALUE(struct interval, array, row).micros, 8);
        buffer_add_be(out, (uint32_t)VALUE(struct interval, array, row).days, 4);
        buffer_add_be(out, (uint32_t)VALUE(struct interval, array, row).months, 4);
        return true;
    default:
        return add_timestamp(out, VALUE(int64_t, array, row), 1);
    }
}

static bool add_binary_text(struct buffer *out, const struct array *array, size_t row) {
    struct bytes text = array_string(array, row);
    enum type_alias alias = array->type->alias;
    if (alias == ALIAS_CHAR && text.size == 0)
        buffer_add_byte(out, 0);
    buffer_add_bytes(out, text);
    return alias < ALIAS_REGCLASS_NAME || alias > ALIAS_REGROLE_NAME; /* whose number is gone */
}

static bool add_binary(struct buffer *out, const struct array *array, size_t row) {
    switch (array->type->id) {
    case TYPE_BOOLEAN:
        buffer_add_byte(out, VALUE(uint8_t, array, row));
        return true;
    case TYPE_INT8:
        buffer_add_be(out, (uint16_t)VALUE(int8_t, array, row), 2);
        return true;
    case TYPE_UINT8:
        buffer_add_be(out, VALUE(uint8_t, array, row), 2);
        return true;
    case TYPE_INT16:
        buffer_add_be(out, VALUE(uint16_t, array, row), 2);
        return true;
    case TYPE_UINT16:
        buffer_add_be(out, VALUE(uint16_t, array, row), 4);
        return true;
    case TYPE_INT32:
    case TYPE_FLOAT:
        add_swapped(out, array, row, 4);
        return true;
    case TYPE_UINT32:
        buffer_add_be(out, VALUE(uint32_t, array, row), array->type->alias ? 4 : 8);
        return true;
    case TYPE_INT64:
    case TYPE_DOUBLE:
        add_swapped(out, array, row, 8);
        return true;
    case TYPE_UINT64:
        pg_numeric_write(out, VALUE(uint64_t, array, row), 0);
        return true;
    case TYPE_INT128:
        pg_numeric_write(out, VALUE(int128, array, row), 0);
        return true;
    case TYPE_DECIMAL:
        pg_numeric_write(out, VALUE(int128, array, row), array->type->scale);
        return true;
    case TYPE_UUID:
        buffer_add(out, (const uint8_t *)array->values + 16 * row, 16);
        return true;
    case TYPE_VARCHAR:
        return add_binary_text(out, array, row);
    case TYPE_JSON:
    case TYPE_BLOB:
        buffer_add_bytes(out, array_string(array, row));
        return true;
    case TYPE_GEOMETRY:
    case TYPE_LIST:
    case TYPE_MAP:
    case TYPE_STRUCT:
        if (pg_is_array(array->type))
            return add_binary_array(out, array, row);
        text_format(out, array, row);
        return true;
    default:
        return add_binary_temporal(out, array, row);
    }
}

/* In binary if `as_text` is NULL. */
static bool add_field(struct buffer *out, const struct array *array, size_t row,
                      const struct spelling *as_text) {
    size_t length_at = out->size;
    buffer_add_be(out, UINT32_MAX, 4);
    if (array_is_null(array, row))
        return true;
    if (as_text)
        add_text(out, array, row, as_text);
    else if (!add_binary(out, array, row))
        return false;
    buffer_set_be(out, length_at, out->size - length_at - 4, 4);
    return true;
}

enum status pg_encode_field(struct buffer *out, const struct batch *batch, size_t column,
                            size_t row, bool binary, struct zone zone, struct error *err) {
    struct spelling as_text = {zone, .cut_nanos = true};
    if (add_field(out, &batch->columns[column], row, binary ? NULL : &as_text))
        return STATUS_OK;
    return error_set(err, STATUS_INEXACT,
                     "column \"%s\" holds a value that PostgreSQL's binary format cannot; ask for "
                     "text",
                     batch->schema->fields[column].name);
}

enum status pg_encode_row(struct buffer *out, const struct batch *batch, size_t row,
                          const bool *binary, struct zone zone, struct error *err) {
    buffer_add_be(out, batch->schema->count, 2);
    for (size_t i = 0; i < batch->schema->count; i++)
        if (pg_encode_field(out, batch, i, row, binary[i], zone, err))
            return error_status(err);
    return STATUS_OK;
}
