/* PostgreSQL's NUMERIC has no precision unless it is given one, and DuckDB's DECIMAL always has. So
 * a parameter of that type is never cast: each value brings the precision that it needs. */
#pragma once

#include "columnar/type.h"

/* What stands for such a parameter until it has a value. */
#define NUMERIC_UNSIZED \
    ((struct type){TYPE_DECIMAL, .precision = DECIMAL_MAX_PRECISION, .scale = 6})

/* Blanks each cast of an open or DECIMAL parameter to a bare NUMERIC or NUMERIC[], which DuckDB
 * would round to three places, and replaces *declared with a schema that says the same. */
MUST_CHECK enum status numerics_absorb_casts(uint8_t *text, size_t size, struct schema **declared,
                                             struct error *err);

/* `described`, but with the precision of `actual` where both have a DECIMAL and a parameter may
 * have decided it. The two have as many fields. */
MUST_CHECK enum status numerics_follow_values(const struct schema *parameters,
                                              struct schema *described, const struct schema *actual,
                                              struct schema **out, struct error *err);
