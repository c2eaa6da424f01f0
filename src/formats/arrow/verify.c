/* Checks that gathered values are valid for their types. */
#include "columnar/json.h"
#include "columnar/map_keys.h"
#include "columnar/numeral.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"
#include "formats/arrow/node.h"

/* Each returns the first row that is wrong, or the length. */

static size_t check_json(const struct array *array) {
    size_t row = 0;
    while (row < array->length &&
           (array_is_null(array, row) || json_is_valid(array_string(array, row))))
        row++;
    return row;
}

static size_t check_decimals(const struct array *array) {
    const int128 *values = array->values, limit = (int128)power_of_ten(array->type->precision);
    size_t row = 0;
    while (row < array->length &&
           ((values[row] < limit && values[row] > -limit) || array_is_null(array, row)))
        row++;
    return row;
}

static size_t check_times(const struct array *array) {
    const int64_t *ticks = array->values, day = SECONDS_PER_DAY * ticks_per_second(array->type->id);
    size_t row = 0;
    while (row < array->length &&
           ((ticks[row] >= 0 && ticks[row] < day) || array_is_null(array, row)))
        row++;
    return row;
}

static size_t check_values(const struct array *array) {
    switch (array->type->id) {
    case TYPE_VARCHAR:
        return array_find_invalid_text(array);
    case TYPE_JSON:
        return check_json(array);
    case TYPE_DECIMAL:
        return check_decimals(array);
    case TYPE_TIME:
    case TYPE_TIME_NS:
        return check_times(array);
    default:
        return array->length;
    }
}

enum status verify_array(const struct array *array, size_t *bad_row, struct error *err) {
    for (size_t i = 0; i < array->type->child_count; i++)
        if (verify_array(&array->children[i], bad_row, err))
            return refusal_climb(err, array, i, bad_row);
    enum type_id id = array->type->id;
    if (id == TYPE_MAP)
        return map_check_keys(array, bad_row, err);
    size_t row = check_values(array);
    if (row == array->length)
        return STATUS_OK;
    *bad_row = row;
    if (id == TYPE_VARCHAR)
        return refuse_value(err, STATUS_MALFORMED, array, row, "is not valid UTF-8", NULL);
    if (type_is_time_of_day(id))
        return error_set(err, STATUS_MALFORMED, "%lld %s after midnight is not a time of day",
                         (long long)((const int64_t *)array->values)[row],
                         id == TYPE_TIME ? "microseconds" : "nanoseconds");
    return refuse_value(err, STATUS_MALFORMED, array, row, COMPLAINT_INVALID, array->type);
}
