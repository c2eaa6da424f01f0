/* PostgreSQL lets a statement skip parameters, and DuckDB does not. Such a statement is renumbered
 * as it is prepared, with the unused parameters last, and only its caller sees the old numbers. */
#pragma once

#include "columnar/batch.h"

/* Zeroed, it changes nothing. */
struct numbering {
    size_t count;
    const size_t *origins; /* for each parameter's index, the caller's */
};

/* Rewrites `text` in place, keeping its length, and lowers *highest to the parameters in use. */
MUST_CHECK enum status numbering_close_gaps(uint8_t *text, size_t size, size_t *highest,
                                            struct arena *arena, struct numbering *out,
                                            struct error *err);

/* Each takes a field or a column for every parameter, and perhaps more. */
MUST_CHECK enum status numbering_to_inner(struct numbering numbering, const struct schema *outer,
                                          struct schema **out, struct error *err);
MUST_CHECK enum status numbering_to_outer(struct numbering numbering, const struct schema *inner,
                                          struct schema **out, struct error *err);
MUST_CHECK enum status numbering_values(struct numbering numbering, struct batch *outer,
                                        struct batch **out, struct error *err);
