/* Reads how far each stream has been published. */
#pragma once

#include "lake/metadata.h"

/* Gives (table id, next offset, rows), in order of id. Call it in the transaction that read the
 * snapshot. */
MUST_CHECK enum status progress_query(struct metadata *m, int64_t snapshot, struct batch **out,
                                      struct error *err);
