/* Parameters that name a snapshot: in AT (...), and as the bounds of the change feed. DuckDB needs
 * their values to prepare a statement at all. */
#pragma once

#include "base/buffer.h"
#include "columnar/batch.h"

/* Appends `sql` with those parameters settled: by `values`, or without them as the latest snapshot,
 * which is good only for describing. Every $n stays in the text, since DuckDB allows no gap.
 * `types` has a field for each parameter, and gets the types that these imply. */
void moments_settle(struct buffer *out, struct bytes sql, const struct batch *values,
                    struct field *types);
