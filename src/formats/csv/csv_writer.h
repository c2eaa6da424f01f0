/* Batches as CSV, quoted by PostgreSQL's rules, under which a null and a string that looks like one
 * stay distinct. Lines end in LF. Failure sticks in the buffer. Any thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"

/* Borrows everything. */
struct csv_format {
    char delimiter, quote, escape;
    const char *null;
    const bool *force_quote; /* a flag for each column, or NULL */
    /* Spells a value that is not null; NULL for text_format_in. */
    void (*spell)(struct buffer *out, const struct array *array, size_t row, struct zone zone);
    struct zone zone;
};

#define CSV_FORMAT_DEFAULT \
    ((struct csv_format){.delimiter = ',', .quote = '"', .escape = '"', .null = ""})

/* The line of column names. */
void csv_write_header(struct buffer *out, const struct schema *schema,
                      const struct csv_format *format);
void csv_write_row(struct buffer *out, const struct batch *batch, size_t row,
                   const struct csv_format *format);
void csv_write_batch(struct buffer *out, const struct batch *batch,
                     const struct csv_format *format);
