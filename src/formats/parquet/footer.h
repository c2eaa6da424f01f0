/* Gathers what a file's footer must say, and writes it. */
#pragma once

#include "formats/parquet/row_group.h"

#define PQ_MAGIC "PAR1"
#define PQ_MAGIC_SIZE (sizeof PQ_MAGIC - 1)

struct pq_footer {
    struct schema *schema;
    struct pq_leaves leaves;
    uint64_t rows;
    size_t group_count;
    struct pq_footer_group *first, *last;
    struct arena arena;
};

/* Retains the schema. Free the footer even after a failure. */
MUST_CHECK enum status pq_footer_init(struct pq_footer *footer, struct schema *schema,
                                      struct error *err);
void pq_footer_free(struct pq_footer *footer);
/* Groups lie end to end after the magic, and so do their chunks. */
MUST_CHECK enum status pq_footer_add(struct pq_footer *footer,
                                     const struct parquet_row_group *group, struct error *err);
/* Fills the empty `out` with all that follows the last group. */
MUST_CHECK enum status pq_footer_write(struct pq_footer *footer, struct buffer *out,
                                       struct error *err);
