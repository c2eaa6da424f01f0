/* Compresses a page, gives it its header, and stores it in a row group. */
#pragma once

#include <zstd.h>

#include "formats/parquet/row_group.h"

/* Shared by an encoder's columns. Zero-initialise it. */
struct pq_page_writer {
    struct buffer body; /* the caller encodes each page here */
    struct buffer header;
    ZSTD_CCtx *zstd;
};

/* A column's memory of pages that did not shrink. Zero-initialise it. */
struct pq_backoff {
    enum pq_encoding encoding; /* theirs: it says nothing about pages of another */
    unsigned length, left;     /* of the pause in trying, in pages */
};

struct pq_page {
    bool is_dictionary;
    enum pq_encoding encoding;
    size_t count;      /* levels, or a dictionary's entries */
    struct bytes tail; /* follows the body; kept apart to spare it a copy */
};

void pq_page_writer_free(struct pq_page_writer *writer);
/* Empties the body. */
MUST_CHECK enum status pq_page_write(struct pq_page_writer *writer, const struct pq_page *page,
                                     struct pq_backoff *backoff, struct parquet_row_group *group,
                                     struct pq_chunk *chunk, struct error *err);
