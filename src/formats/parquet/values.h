/* Shreds rows into what a page holds: levels, and the values that are not null. */
#pragma once

#include <assert.h>

#include "columnar/batch.h"
#include "formats/parquet/leaf.h"

/* Elements [start, end) of an array. */
struct pq_range {
    const struct array *array;
    size_t start, end;
};

/* Values in their physical type. Booleans are uint32_t, and byte arrays of both kinds have offsets,
 * which need not start at 0. */
struct pq_values {
    size_t count;
    size_t width; /* as in the leaf */
    const uint8_t *data;
    const int32_t *offsets; /* count + 1, or NULL for numbers */
};

/* All of their bytes. */
static inline struct bytes pq_values_bytes(const struct pq_values *v) {
    if (!v->offsets)
        return bytes_of(v->data, v->count * v->width);
    return bytes_of(v->data + v->offsets[0], (size_t)(v->offsets[v->count] - v->offsets[0]));
}

static inline struct bytes pq_values_string(const struct pq_values *v, size_t i) {
    assert(v->offsets);
    return bytes_of(v->data + v->offsets[i], (size_t)(v->offsets[i + 1] - v->offsets[i]));
}

/* Memory that is reused from page to page. Zero-initialise it. */
struct pq_shredder {
    struct buffer definitions, repetitions, present, converted, offsets;
};

void pq_shredder_free(struct pq_shredder *shredder);

/* The elements of child `i` that lie within a range of a nested array. */
struct pq_range pq_range_child(struct pq_range range, size_t i);

/* `rows` are of the leaf's field. `out` lasts until the next call, and may borrow from them. */
MUST_CHECK enum status pq_shred_values(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                                       struct pq_range rows, struct pq_values *out,
                                       struct error *err);
/* Appends the levels as a version 1 page has them, and returns how many there are. `present` is the
 * count of values. Failure sticks in `out`. */
size_t pq_shred_levels(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                       struct pq_range rows, size_t present, struct buffer *out);
