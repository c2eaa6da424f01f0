/* The data of COPY ... TO STDOUT. Failure to allocate sticks in the buffer. Any thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"
#include "sql/syntax/copy_options.h"

/* What precedes and follows the rows, which may be nothing. */
void copy_write_header(struct buffer *out, const struct schema *columns,
                       const struct copy_options *options);
void copy_write_trailer(struct buffer *out, const struct copy_options *options);

/* One line of text or CSV. A binary row is pg_encode_row's. */
void copy_write_line(struct buffer *out, const struct batch *batch, size_t row,
                     const struct copy_options *options, struct zone zone);
