/* Batches parked in a nameless temporary file: write them all, then read them back in order. One
 * thread at a time. */
#pragma once

#include "base/fs.h"
#include "columnar/batch.h"

#define SPOOL_MAX_SIZE (4 * GIB)

struct spool;

MUST_CHECK enum status spool_create(struct fs *fs, const char *folder, struct spool **out,
                                    struct error *err);
/* Accepts NULL. */
void spool_destroy(struct spool *spool);
MUST_CHECK enum status spool_write(struct spool *spool, const struct batch *batch,
                                   struct error *err);
/* *out is NULL at the end. */
MUST_CHECK enum status spool_read(struct spool *spool, struct schema *schema, struct batch **out,
                                  struct error *err);
