/* What our table functions have in common: handing a batch to DuckDB a chunk at a time. */
#pragma once

#include "engine/internal.h"

/* A chunk's strings point into the batch. Like those of DuckDB's own scans they need last only
 * until the same thread asks for the next chunk: whatever keeps rows longer copies them. */
struct feed {
    struct batch *batch;
    size_t next_row;
};

static inline bool feed_is_empty(const struct feed *feed) {
    return !feed->batch || feed->next_row == feed->batch->rows;
}

/* Takes `batch`, which may be NULL, in place of the last one. */
void feed_replace(struct feed *feed, struct batch *batch);
/* The chunk has the batch's columns. */
MUST_CHECK enum status feed_chunk(struct feed *feed, duckdb_data_chunk chunk, struct error *err);

MUST_CHECK enum status feed_declare(duckdb_bind_info info, const struct field *columns,
                                    size_t count, struct error *err);
/* Takes `function`. */
MUST_CHECK enum status feed_register(struct engine *engine, const char *name,
                                     duckdb_table_function function, struct error *err);
