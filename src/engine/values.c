/* Makes DuckDB's values, for parameters, from arrays. */
#include <stdlib.h>

#include "columnar/geometry.h"
#include "engine/internal.h"

static duckdb_hugeint hugeint_of(int128 value) {
    return (duckdb_hugeint){.lower = (uint64_t)value, .upper = (int64_t)(value >> 64)};
}

static duckdb_value fixed_value(const struct type *type, const void *at) {
    union {
        uint8_t u8;
        uint16_t u16;
        uint32_t u32;
        uint64_t u64, halves[2];
        int8_t i8;
        int16_t i16;
        int32_t i32;
        int64_t i64;
        int128 i128;
        float f32;
        double f64;
        struct timetz zoned;
        duckdb_interval interval;
    } v;
    memcpy(&v, at, type_width(type->id));
    switch (type->id) {
    case TYPE_BOOLEAN:
        return duckdb_create_bool(v.u8);
    case TYPE_INT8:
        return duckdb_create_int8(v.i8);
    case TYPE_INT16:
        return duckdb_create_int16(v.i16);
    case TYPE_INT32:
        return duckdb_create_int32(v.i32);
    case TYPE_INT64:
        return duckdb_create_int64(v.i64);
    case TYPE_UINT8:
        return duckdb_create_uint8(v.u8);
    case TYPE_UINT16:
        return duckdb_create_uint16(v.u16);
    case TYPE_UINT32:
        return duckdb_create_uint32(v.u32);
    case TYPE_UINT64:
        return duckdb_create_uint64(v.u64);
    case TYPE_INT128:
        return duckdb_create_hugeint(hugeint_of(v.i128));
    case TYPE_FLOAT:
        return duckdb_create_float(v.f32);
    case TYPE_DOUBLE:
        return duckdb_create_double(v.f64);
    case TYPE_DECIMAL:
        return duckdb_create_decimal(
            (duckdb_decimal){type->precision, type->scale, hugeint_of(v.i128)});
    case TYPE_DATE:
        return duckdb_create_date((duckdb_date){v.i32});
    case TYPE_TIME:
        return duckdb_create_time((duckdb_time){v.i64});
    case TYPE_TIME_NS:
        return duckdb_create_time_ns((duckdb_time_ns){v.i64});
    case TYPE_TIMETZ:
        return duckdb_create_time_tz_value(
            duckdb_create_time_tz(v.zoned.micros, (int32_t)v.zoned.seconds_east));
    case TYPE_TIMESTAMP_S:
        return duckdb_create_timestamp_s((duckdb_timestamp_s){v.i64});
    case TYPE_TIMESTAMP_MS:
        return duckdb_create_timestamp_ms((duckdb_timestamp_ms){v.i64});
    case TYPE_TIMESTAMP:
        return duckdb_create_timestamp((duckdb_timestamp){v.i64});
    case TYPE_TIMESTAMP_NS:
        return duckdb_create_timestamp_ns((duckdb_timestamp_ns){v.i64});
    case TYPE_TIMESTAMPTZ:
        return duckdb_create_timestamp_tz((duckdb_timestamp){v.i64});
    case TYPE_INTERVAL:
        return duckdb_create_interval(v.interval);
    default:
        return duckdb_create_uuid((duckdb_uhugeint){.upper = __builtin_bswap64(v.halves[0]),
                                                    .lower = __builtin_bswap64(v.halves[1])});
    }
}

/* A STRUCT's members; a LIST's elements; or a MAP's keys and then its values. */
static duckdb_value part_of(const struct array *source, size_t row, size_t length, size_t i) {
    if (source->type->id == TYPE_STRUCT)
        return value_of(&source->children[i], row);
    const struct array *elements = source->children;
    if (source->type->id == TYPE_MAP)
        elements = &elements->children[i / length];
    return value_of(elements, (size_t)source->offsets[row] + i % length);
}

static duckdb_value nested_value(const struct array *source, size_t row) {
    const struct type *type = source->type;
    size_t length = type->id == TYPE_STRUCT
                        ? type->child_count
                        : (size_t)(source->offsets[row + 1] - source->offsets[row]);
    size_t count = type->id == TYPE_MAP ? 2 * length : length, ready = 0;
    duckdb_value made = NULL;
    duckdb_value *parts = calloc(count + 1, sizeof *parts);
    duckdb_logical_type logical =
        type_to_duckdb(type->id == TYPE_LIST ? &type->children[0].type : type);
    while (parts && ready < count && (parts[ready] = part_of(source, row, length, ready)))
        ready++;
    if (parts && logical && ready == count)
        made = type->id == TYPE_LIST ? duckdb_create_list_value(logical, parts, length)
               : type->id == TYPE_MAP
                   ? duckdb_create_map_value(logical, parts, parts + length, length)
                   : duckdb_create_struct_value(logical, parts);
    while (ready > 0)
        duckdb_destroy_value(&parts[--ready]);
    duckdb_destroy_logical_type(&logical);
    free(parts);
    return made;
}

/* The C interface makes no GEOMETRY value, but DuckDB casts its text to one. */
static duckdb_value geometry_value(struct bytes geometry) {
    struct buffer text = {0};
    geometry_to_wkt(&text, geometry);
    duckdb_value made =
        text.failed ? NULL : duckdb_create_varchar_length((const char *)text.data, text.size);
    buffer_free(&text);
    return made;
}

duckdb_value value_of(const struct array *source, size_t row) {
    const struct type *type = source->type;
    if (array_is_null(source, row))
        return duckdb_create_null_value();
    if (type_layout(type->id) == LAYOUT_FIXED)
        return fixed_value(type, (const char *)source->values + row * type_width(type->id));
    if (type_layout(type->id) != LAYOUT_STRING)
        return nested_value(source, row);
    struct bytes text = array_string(source, row);
    if (type->id == TYPE_GEOMETRY)
        return geometry_value(text);
    if (type->id == TYPE_BLOB)
        return duckdb_create_blob(text.data, text.size);
    /* DuckDB binds this as it would a quoted literal, which takes whatever type its place needs. */
    return duckdb_create_varchar_length((const char *)text.data, text.size);
}
