#include "columnar/convert_fixed.h"

#include <float.h>
#include <math.h>

#include "base/clock.h"
#include "columnar/numeral.h"
#include "columnar/temporal.h"

bool fixed_converts(enum type_id from, enum type_id to) {
    if (from == TYPE_BOOLEAN || type_is_number(from))
        return to == TYPE_BOOLEAN || type_is_number(to);
    if (type_is_on_calendar(from))
        return type_is_on_calendar(to);
    return type_is_time_of_day(from) ? type_is_time_of_day(to) : from == to;
}

bool fixed_is_unchanged(const struct type *from, const struct type *to) {
    if (from->id == TYPE_DECIMAL && to->id == TYPE_DECIMAL)
        return from->scale == to->scale && from->precision <= to->precision;
    if (type_is_timestamp(from->id) && type_is_timestamp(to->id))
        return ticks_per_second(from->id) == ticks_per_second(to->id);
    return from->id == to->id;
}

static void store_real(double value, enum type_id id, void *out) {
    if (id == TYPE_FLOAT)
        *(float *)out = (float)value;
    else
        *(double *)out = value;
}

static bool integer_to_real(int128 value, enum type_id id, void *out) {
    uint128 magnitude = numeral_of(value, 0).digits;
    uint128 lowest_bit = magnitude & -magnitude;
    /* Exact when its set bits span no more than the significand. */
    if (value != 0 && magnitude >> (id == TYPE_FLOAT ? FLT_MANT_DIG : DBL_MANT_DIG) >= lowest_bit)
        return false;
    store_real(value == (int64_t)value ? (double)(int64_t)value : (double)value, id, out);
    return true;
}

static bool double_to_float(double value, float *out) {
    *out = (float)value;
    if (!isfinite(value) || *out == value)
        return true;
    /* Failing that, 0.1 is still 0.1. */
    struct numeral n = numeral_shortest(value, TYPE_DOUBLE, SHORTEST_ANY);
    *out = (float)numeral_nearest(&n, TYPE_FLOAT);
    return isfinite(*out) && numeral_equal(n, numeral_shortest(*out, TYPE_FLOAT, SHORTEST_ANY));
}

static bool convert_real(double value, enum type_id from, const struct type *target, void *out) {
    if (target->id == TYPE_DOUBLE) {
        *(double *)out = value;
        return true;
    }
    if (target->id == TYPE_FLOAT)
        return double_to_float(value, out);
    if (!isfinite(value))
        return false;
    if (target->id == TYPE_DECIMAL) {
        struct numeral n = numeral_shortest(value, from, SHORTEST_ANY);
        return numeral_store(&n, target, out);
    }
    if (value != trunc(value) || fabs(value) >= 0x1p128)
        return false;
    struct numeral whole = {.digits = (uint128)fabs(value), .negative = value < 0};
    return numeral_store(&whole, target, out);
}

bool fixed_convert_one(const struct array *source, size_t row, const struct type *target,
                       void *out) {
    enum type_id from = source->type->id;
    if (from == TYPE_FLOAT)
        return convert_real(((const float *)source->values)[row], from, target, out);
    if (from == TYPE_DOUBLE)
        return convert_real(((const double *)source->values)[row], from, target, out);
    if (from == TYPE_BOOLEAN || type_is_number(from)) {
        int128 value = integer_load(from, source->values, row);
        if (from != TYPE_DECIMAL && type_is_real(target->id))
            return integer_to_real(value, target->id, out);
        struct numeral n = numeral_of(value, from == TYPE_DECIMAL ? -source->type->scale : 0);
        return numeral_store(&n, target, out);
    }
    if (from != target->id)
        return moment_store(moment_load(from, source->values, row), target->id, out);
    memcpy(out, (const uint8_t *)source->values + row * type_width(from), type_width(from));
    return true;
}

/* The conversions that whole columns meet every day get a loop without branches: pandas sends
 * 64-bit integers and nanoseconds, JavaScript doubles and milliseconds. Each looks under nulls too
 * and gives up on anything unusual, which leaves the verdict to the general path. */
#define QUICK_LOOP(name, from_type, to_type, converted, exact)                 \
    static bool name(const void *values, size_t length, void *target_values) { \
        const from_type *restrict in = values;                                 \
        __typeof__(to_type) *restrict out = target_values;                     \
        unsigned all_exact = 1;                                                \
        for (size_t i = 0; i < length; i++) {                                  \
            from_type v = in[i];                                               \
            out[i] = (to_type)(converted);                                     \
            all_exact &= (exact);                                              \
        }                                                                      \
        return all_exact;                                                      \
    }

#define WITHIN_BITS(v, bits) (((uint64_t)(v) + (UINT64_C(1) << (bits))) >> ((bits) + 1) == 0)

QUICK_LOOP(int32_to_int64, int32_t, int64_t, v, true)
QUICK_LOOP(int64_to_int32, int64_t, int32_t, v, WITHIN_BITS(v, 31))
QUICK_LOOP(int64_to_double, int64_t, double, v, WITHIN_BITS(v, DBL_MANT_DIG))
QUICK_LOOP(float_to_double, float, double, v, true)
QUICK_LOOP(double_to_int64, double, int64_t, fabs(v) < 0x1p62 ? v : 0, (double)out[i] == v)
QUICK_LOOP(nanos_to_micros, int64_t, int64_t, v / NANOS_PER_MICRO, v % NANOS_PER_MICRO == 0)
QUICK_LOOP(millis_to_micros, int64_t, int64_t, (uint64_t)v *MICROS_PER_MILLI, WITHIN_BITS(v, 52))

static bool convert_quickly(const struct array *source, enum type_id to, void *out) {
    static const struct {
        enum type_id from, to;
        bool (*run)(const void *values, size_t length, void *out);
    } loops[] = {
        {TYPE_INT32, TYPE_INT64, int32_to_int64},
        {TYPE_INT64, TYPE_INT32, int64_to_int32},
        {TYPE_INT64, TYPE_DOUBLE, int64_to_double},
        {TYPE_FLOAT, TYPE_DOUBLE, float_to_double},
        {TYPE_DOUBLE, TYPE_INT64, double_to_int64},
        {TYPE_TIMESTAMP_NS, TYPE_TIMESTAMP, nanos_to_micros},
        {TYPE_TIMESTAMP_NS, TYPE_TIMESTAMPTZ, nanos_to_micros},
        {TYPE_TIMESTAMP_MS, TYPE_TIMESTAMP, millis_to_micros},
        {TYPE_TIMESTAMP_MS, TYPE_TIMESTAMPTZ, millis_to_micros},
    };
    for (size_t i = 0; i < COUNT_OF(loops); i++)
        if (loops[i].from == source->type->id && loops[i].to == to)
            return loops[i].run(source->values, source->length, out);
    return false;
}

size_t fixed_convert_all(const struct array *source, const struct type *target, void *out) {
    if (convert_quickly(source, target->id, out))
        return source->length;
    size_t width = type_width(target->id), row = 0;
    for (uint8_t *at = out; row < source->length; row++, at += width)
        if (array_is_null(source, row))
            memset(at, 0, width);
        else if (!fixed_convert_one(source, row, target, at))
            break;
    return row;
}
