/* The changes of a column's type that rewrite nothing: those that keep every possible value. */
#pragma once

#include "columnar/type.h"

/* Makes *type into `wanted`, with the ids that its members had, or refuses. The result borrows from
 * both and from the arena.
 *
 * Sets *refines if there are now values between the old ones. DuckDB rounds a filter's constant to
 * the type that a file has, so it would then compare wrongly in the files that exist. */
MUST_CHECK enum status widening_apply(struct type *type, const struct type *wanted,
                                      struct arena *arena, bool *refines, struct error *err);
