#include "columnar/storable.h"

#include <math.h>

#include "base/clock.h"
#include "columnar/geometry.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"

#define CANNOT_STORE "cannot be stored: "

/* DuckDB fails on a timestamp unless the midnight before it fits in 64 bits of its unit, and it
 * reads seconds and milliseconds as microseconds. */
static bool timestamp_fits(int64_t ticks, enum type_id id) {
    if (ticks == INT64_MAX || ticks == -INT64_MAX)
        return true;
    int64_t per_second = ticks_per_second(id), per_day = per_second * SECONDS_PER_DAY;
    int64_t largest = INT64_MAX / MAX(MICROS_PER_SECOND / per_second, 1);
    return ticks <= largest && ticks >= -(largest / per_day * per_day);
}

/* DuckLake's bounding boxes are finite, so a filter would miss a vertex that is not. */
static bool geometry_fits(struct bytes value) {
    struct geometry_extent extent = {0};
    geometry_extend(&extent, value);
    return MIN(extent.low[0], extent.low[1]) > -INFINITY &&
           MAX(extent.high[0], extent.high[1]) < INFINITY;
}

/* Why a value that is not null cannot be stored; NULL if it can. */
static const char *objection(const struct array *array, size_t row) {
    if (array->type->id == TYPE_INTERVAL) {
        struct interval value = ((const struct interval *)array->values)[row];
        if (value.months < 0 || value.days < 0 || value.micros < 0)
            return CANNOT_STORE "DuckLake holds no negative part of an INTERVAL";
        if (value.micros % MICROS_PER_MILLI != 0)
            return CANNOT_STORE "DuckLake holds an INTERVAL in whole milliseconds";
        if (value.micros / MICROS_PER_MILLI > UINT32_MAX)
            return CANNOT_STORE "DuckLake holds at most 1193:02:47.295 beside an INTERVAL's days";
        return NULL;
    }
    if (array->type->id == TYPE_GEOMETRY)
        return geometry_fits(array_string(array, row)) ? NULL
                                                       : CANNOT_STORE
                   "DuckLake cannot bound an infinite X or Y";
    bool fits = array->type->id == TYPE_DATE
                    ? ((const int32_t *)array->values)[row] != INT32_MIN
                    : timestamp_fits(((const int64_t *)array->values)[row], array->type->id);
    return fits ? NULL : CANNOT_STORE "it is outside the range of DuckDB's type";
}

/* Whether every slot, null or not, is far inside the range: one pass that vectorises. */
static bool timestamps_are_ordinary(const struct array *array) {
    enum type_id id = array->type->id;
    int bits = id == TYPE_TIMESTAMP_S ? 43 : id == TYPE_TIMESTAMP_MS ? 53 : 62;
    const uint64_t *ticks = array->values;
    uint64_t seen = 0;
    for (size_t i = 0; i < array->length; i++)
        seen |= ticks[i] + (UINT64_C(1) << bits);
    return seen >> (bits + 1) == 0;
}

static bool dates_are_ordinary(const struct array *array) {
    const int32_t *days = array->values;
    unsigned seen = 0;
    for (size_t i = 0; i < array->length; i++)
        seen |= days[i] == INT32_MIN;
    return seen == 0;
}

static bool needs_a_look(const struct array *array) {
    enum type_id id = array->type->id;
    if (type_is_timestamp(id))
        return !timestamps_are_ordinary(array);
    if (id == TYPE_DATE)
        return !dates_are_ordinary(array);
    return id == TYPE_INTERVAL || id == TYPE_GEOMETRY;
}

enum status storable_check(const struct array *array, size_t *bad_row, struct error *err) {
    for (size_t i = 0; i < array->type->child_count; i++)
        if (storable_check(&array->children[i], bad_row, err))
            return refusal_climb(err, array, i, bad_row);
    if (!needs_a_look(array))
        return STATUS_OK;
    for (size_t row = 0; row < array->length; row++) {
        const char *complaint = array_is_null(array, row) ? NULL : objection(array, row);
        if (complaint) {
            *bad_row = row;
            return refuse_value(err, STATUS_INEXACT, array, row, complaint, NULL);
        }
    }
    return STATUS_OK;
}
