/* Takes batches that have types of their own, Arrow's or Parquet's, into an ingest under its
 * options. Columns that no option touches are not copied. One thread at a time; calls may block. */
#pragma once

#include "sql/ingest.h"

struct typed_loader;

/* Refuses a request's options that are only for text. Does not block. */
MUST_CHECK enum status typed_check_options(const struct ingest *ingest, struct error *err);

/* Borrows the ingest. Makes or changes the table if the options say so, and refuses columns that
 * cannot fit, even if no row follows. */
MUST_CHECK enum status typed_create(struct ingest *ingest, const struct schema *input,
                                    struct typed_loader **out, struct error *err);
/* Accepts NULL. */
void typed_destroy(struct typed_loader *loader);
/* The rows that messages are to count as having come before the next batch. */
void typed_count_from(struct typed_loader *loader, uint64_t rows);
/* Borrows a batch of that schema. A failure is final. */
MUST_CHECK enum status typed_add(struct typed_loader *loader, struct batch *batch,
                                 struct error *err);
