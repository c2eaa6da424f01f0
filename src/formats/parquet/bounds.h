/* A column chunk's minimum and maximum. Readers skip data by them, and DuckLake's range for a whole
 * table goes wrong if one file lacks them, so they are always given and always hold. */
#pragma once

#include "columnar/geometry.h"
#include "formats/parquet/values.h"

enum {
    PQ_BOUND_SIZE = 64,  /* a longer string's bound is shortened, where a short one exists */
    PQ_FLOAT_MARGIN = 8, /* how many neighbours of the extremes a float's bounds also cover */
};

/* Zero-initialise it. Failure sticks in the buffers. */
struct pq_bounds {
    bool any;
    int64_t low, high;             /* numbers, as keys that order like them */
    struct buffer min, max;        /* byte arrays */
    struct geometry_extent extent; /* GEOMETRY, which has nothing else */
};

/* Leaves empty, usable bounds. */
void pq_bounds_free(struct pq_bounds *bounds);
void pq_bounds_add(struct pq_bounds *bounds, const struct pq_leaf *leaf,
                   const struct dense *values);

/* Bounds as the footer has them. */
struct pq_statistics {
    bool any, min_exact, max_exact;
    struct bytes min, max;
    struct geometry_extent extent;
};

/* Once, after the last add. `out` borrows from the bounds. */
MUST_CHECK enum status pq_bounds_settle(struct pq_bounds *bounds, const struct pq_leaf *leaf,
                                        struct pq_statistics *out, struct error *err);
