#include "columnar/map_keys.h"

#include <math.h>
#include <stdlib.h>

#include "columnar/refusal.h"

enum {
    FEW_KEYS = 12 /* up to here, comparing every pair beats sorting */
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

/* As in SQL, the two zeros are one key, and so are all NaNs. */
static int compare_reals(double a, double b) {
    return isnan(a) || isnan(b) ? ORDER(isnan(a) != 0, isnan(b) != 0) : ORDER(a, b);
}

/* Some total order in which equal values are neighbours. */
static int compare(const struct array *keys, size_t a, size_t b) {
    bool a_null = array_is_null(keys, a), b_null = array_is_null(keys, b);
    if (a_null || b_null)
        return a_null - b_null;
    enum type_id id = keys->type->id;
    if (id == TYPE_FLOAT)
        return compare_reals(((const float *)keys->values)[a], ((const float *)keys->values)[b]);
    if (id == TYPE_DOUBLE)
        return compare_reals(((const double *)keys->values)[a], ((const double *)keys->values)[b]);
    const uint8_t *bytes = keys->values;
    if (type_layout(id) == LAYOUT_FIXED)
        return memcmp(bytes + a * type_width(id), bytes + b * type_width(id), type_width(id));
    int order = 0;
    if (id == TYPE_STRUCT) {
        for (size_t i = 0; order == 0 && i < keys->type->child_count; i++)
            order = compare(&keys->children[i], a, b);
        return order;
    }
    size_t a_at = (size_t)keys->offsets[a], size = (size_t)keys->offsets[a + 1] - a_at;
    size_t b_at = (size_t)keys->offsets[b];
    order = ORDER(size, (size_t)keys->offsets[b + 1] - b_at);
    if (type_layout(id) == LAYOUT_STRING)
        return order != 0 || size == 0 ? order : memcmp(bytes + a_at, bytes + b_at, size);
    for (size_t i = 0; order == 0 && i < size; i++)
        order = compare(keys->children, a_at + i, b_at + i);
    return order;
}

static int compare_positions(const void *a, const void *b, void *keys) {
    return compare(keys, *(const uint32_t *)a, *(const uint32_t *)b);
}

static enum status refuse_repeat(const struct array *keys, size_t at, struct error *err) {
    return refuse_value(err, STATUS_BAD_VALUE, keys, at, "is repeated as a key of a MAP", NULL);
}

static enum status check_by_sorting(const struct array *keys, size_t first, size_t count,
                                    struct error *err) {
    uint32_t *order = malloc(count * sizeof *order);
    if (!order)
        return error_no_memory(err);
    for (size_t i = 0; i < count; i++)
        order[i] = (uint32_t)(first + i);
    qsort_r(order, count, sizeof *order, compare_positions, (void *)keys);
    enum status status = STATUS_OK;
    for (size_t i = 1; !status && i < count; i++)
        if (compare(keys, order[i - 1], order[i]) == 0)
            status = refuse_repeat(keys, order[i], err);
    free(order);
    return status;
}

static enum status check_range(const struct array *keys, size_t first, size_t end,
                               struct error *err) {
    for (size_t i = first; i < end; i++)
        if (array_is_null(keys, i))
            return error_set(err, STATUS_BAD_VALUE, "a key of a MAP is NULL");
    if (end - first > FEW_KEYS)
        return check_by_sorting(keys, first, end - first, err);
    for (size_t i = first; i < end; i++)
        for (size_t j = first; j < i; j++)
            if (compare(keys, i, j) == 0)
                return refuse_repeat(keys, i, err);
    return STATUS_OK;
}

enum status map_check_keys(const struct array *map, size_t *bad_row, struct error *err) {
    const struct array *keys = &map->children[0].children[0];
    for (size_t row = 0; row < map->length; row++) {
        enum status status =
            check_range(keys, (size_t)map->offsets[row], (size_t)map->offsets[row + 1], err);
        if (status) {
            *bad_row = row;
            return status;
        }
    }
    return STATUS_OK;
}

enum status map_check_new_keys(struct builder *map, size_t first, struct error *err) {
    struct arena arena = {0};
    struct array keys;
    enum status status = builder_peek(&map->children[0].children[0], &arena, &keys, err);
    if (!status)
        status = check_range(&keys, first, keys.length, err);
    arena_free(&arena);
    return status;
}
