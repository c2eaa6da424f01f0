/* Fits stored batches to the schema that a reader asks for. Any thread. */
#pragma once

#include "columnar/batch.h"

/* A new batch, which the caller may still allocate from, that shares the source's buffers. Columns
 * and STRUCT members match by id, and one that the source lacks has its initial value, or NULL.
 * Values of another type are converted exactly, or refused. */
MUST_CHECK enum status project_batch(struct batch *source, struct schema *schema,
                                     struct batch **out, struct error *err);
