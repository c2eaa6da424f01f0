/* The data of COPY ... FROM STDIN, as batches. Input may be split at any byte. One thread at a
 * time. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"
#include "sql/syntax/copy_options.h"

#define COPY_BINARY_SIGNATURE "PGCOPY\n\377\r\n" /* and its terminator */

/* Borrows everything, for the reader's life. */
struct copy_reader_config {
    struct schema *columns;
    const struct copy_options *options;
    size_t max_row_size; /* in bytes of input */
    size_t batch_size;   /* a batch is handed over once it has about this many bytes, */
    size_t batch_rows;   /* or this many rows */
    /* Borrows a batch that is not empty. Its failure is the reader's. */
    enum status (*deliver)(void *context, struct batch *batch, struct error *err);
    void *context;
    struct zone zone; /* of times that name none */
};

struct copy_reader;

MUST_CHECK enum status copy_reader_create(const struct copy_reader_config *config,
                                          struct copy_reader **out, struct error *err);
/* Accepts NULL. */
void copy_reader_destroy(struct copy_reader *reader);

/* Errors name the line (in binary, the row) and the column. After one, only destroy the reader. */
MUST_CHECK enum status copy_reader_feed(struct copy_reader *reader, struct bytes data,
                                        struct error *err);
/* The input has ended: delivers what is left. */
MUST_CHECK enum status copy_reader_finish(struct copy_reader *reader, struct error *err);
