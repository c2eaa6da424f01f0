/* conform_batch takes times without a zone to be in UTC. This comes first where they are not. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"

/* The input, with each column that is to become one of the table's times already converted as the
 * zone's clock has it. The caller releases *out, which may be the input itself. Any thread. */
MUST_CHECK enum status localize_batch(struct batch *input, const struct schema *table,
                                      struct zone zone, uint64_t rows_before, struct batch **out,
                                      struct error *err);
