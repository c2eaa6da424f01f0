/* Views whose query is chosen afresh for each statement, and the scan of a log that those queries
 * call. What they stand for is the business of the connection's reader. */
#pragma once

#include "engine/engine.h"
#include "log/log.h"

/* A log scan has two columns before the table's own: a BOOLEAN that costs nothing to read, and each
 * row's offset. */
#define ENGINE_MARKER_COLUMN "_weir_row"
#define ENGINE_OFFSET_COLUMN "_weir_offset"

/* Tells the reader which view is meant. */
struct engine_view {
    uint64_t catalog, table;
    const char *schema_name, *name;
};

/* Called on the connection's thread, while a statement is being bound. */
struct engine_reader {
    /* Appends the SELECT that the view stands for. `execution` differs for each execution on the
     * connection; it is 0 when only the columns are wanted, and the SELECT then never runs. */
    enum status (*expand)(struct engine_reader *reader, const struct engine_view *view,
                          uint64_t execution, struct buffer *sql, struct error *err);
    /* The execution is bound, and no other will share its snapshots. May be NULL. */
    void (*bound)(struct engine_reader *reader);
};

/* Once for an engine. */
MUST_CHECK enum status engine_add_streams(struct engine *engine, struct error *err);
/* Appends the query of a CREATE VIEW. */
void engine_write_view(struct buffer *sql, const struct engine_view *view,
                       const struct schema *columns);

/* Borrows the reader; NULL removes it, ends any open result and closes the scans. */
void engine_set_reader(struct engine_connection *connection, struct engine_reader *reader);

/* For `expand`: whether an attached catalog has a table. Looking fixes the snapshot at which the
 * statement sees that catalog. If that fails, DuckDB unwinds the stack through the caller, which
 * must therefore hold no lock and own nothing. */
bool engine_look_up(struct engine_connection *connection, const char *catalog,
                    const char *schema_name, const char *name);

/* For `expand`: appends a FROM item that reads `scan`, whose batches have these columns. Takes the
 * scan, even on failure. It is NULL for a SELECT that never runs. */
MUST_CHECK enum status engine_write_scan(struct engine_connection *connection, struct buffer *sql,
                                         struct schema *columns, struct log_scan *scan,
                                         struct error *err);

/* Keeps something until the connection's transaction ends, or until it is reclaimed. Outside a
 * transaction it is released at once. One thing at a time, and only between statements. */
void engine_keep(struct engine_connection *connection, void *kept, void (*release)(void *kept));
/* NULL if nothing is kept. */
void *engine_reclaim(struct engine_connection *connection);
