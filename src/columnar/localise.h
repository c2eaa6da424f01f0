/* conform_batch takes a time without a zone to be in UTC. This comes first where it is not. Any
 * thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"

/* Replaces *rows with a batch in which each column whose conversion could depend on the zone has
 * the type of its namesake in `target`. Rows are counted as conform_batch counts them. */
MUST_CHECK enum status localise_batch(struct batch **rows, const struct schema *target,
                                      struct zone zone, uint64_t rows_before, struct error *err);
