/* Values in PostgreSQL's text and binary forms, as the type that pg_type_of reports. Failure to
 * allocate sticks in the buffer. Any thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"

/* A value that is not null, with every digit that it has. */
void pg_encode_text(struct buffer *out, const struct array *array, size_t row, struct zone zone);

/* A row as DataRow and binary COPY have it: a count, then each value behind its length. `binary`
 * has a flag for each column. Nanoseconds are cut to microseconds, because drivers misread more.
 * STATUS_INEXACT for a value that the binary form cannot hold. */
MUST_CHECK enum status pg_encode_row(struct buffer *out, const struct batch *batch, size_t row,
                                     const bool *binary, struct zone zone, struct error *err);
/* One of its values. */
MUST_CHECK enum status pg_encode_field(struct buffer *out, const struct batch *batch, size_t column,
                                       size_t row, bool binary, struct zone zone,
                                       struct error *err);

/* The first column from which pg_encode_row would cut nanoseconds, or NULL. */
const struct field *pg_find_nanoseconds(const struct batch *batch);
