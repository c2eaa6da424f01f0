/* Shreds rows into what a page holds: levels, and the values that are not null. */
#pragma once

#include "columnar/batch.h"
#include "columnar/dense.h"
#include "formats/parquet/leaf.h"

/* Elements [start, end) of an array. */
struct pq_range {
    const struct array *array;
    size_t start, end;
};

/* Memory that is reused from page to page. Zero-initialise it. */
struct pq_shredder {
    struct buffer definitions, repetitions, present, converted, offsets;
};

void pq_shredder_free(struct pq_shredder *shredder);

/* The elements of child `i` that lie within a range of a nested array. */
struct pq_range pq_range_child(struct pq_range range, size_t i);

/* `rows` are of the leaf's field. `out` has their physical type, in which booleans are uint32_t and
 * byte arrays of both kinds are strings. It lasts until the next call, and may borrow from them. */
MUST_CHECK enum status pq_shred_values(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                                       struct pq_range rows, struct dense *out, struct error *err);
/* Appends the levels as a version 1 page has them, and returns how many there are. `present` is the
 * count of values. Failure sticks in `out`. */
size_t pq_shred_levels(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                       struct pq_range rows, size_t present, struct buffer *out);
