/* What a transaction creates or alters in a DuckLake points at its schema, in a cache that DuckLake
 * is sure to keep only until the statement ends. If it has gone by COMMIT, the process dies. It
 * goes when memory is short, and when another connection that had also missed the cache finishes
 * loading its own copy.
 *
 * A connection that only ever prepares keeps every copy that it meets, since no query ends on it.
 */
#include <time.h>

#include "base/clock.h"
#include "base/quote.h"
#include "engine/internal.h"

static const struct timespec POLL = {.tv_nsec = 1000000};
/* A load is much quicker, so whatever takes longer is doing something else. */
#define PATIENCE (5 * MICROS_PER_SECOND)

void tether_note_binding(struct engine_connection *connection, bool binding) {
    connection->binding_since = binding ? clock_steady() : 0;
}

static bool is_any_binding(struct engine *engine, int64_t since) {
    bool found = false;
    pthread_mutex_lock(&engine->mutex);
    for (size_t i = 0; i < CONNECTION_BUCKETS; i++)
        for (const struct engine_connection *c = engine->connections[i]; c; c = c->next) {
            int64_t began = c->binding_since;
            found |= began > 0 && began <= since;
        }
    pthread_mutex_unlock(&engine->mutex);
    return found;
}

static enum status keep_copy(struct engine_connection *connection, const char *database,
                             struct error *err) {
    if (!connection->tether &&
        duckdb_connect(connection->engine->database, &connection->tether) != DuckDBSuccess)
        return error_set(err, STATUS_UNAVAILABLE, "the query engine takes no more connections");
    struct buffer sql = {0};
    buffer_add_string(&sql, "CREATE VIEW ");
    quote_sql_name(&sql, database);
    buffer_add_string(&sql, ".main.probe AS SELECT 1");
    const char *text = buffer_string(&sql);
    duckdb_prepared_statement probe = NULL;
    enum status status = buffer_check(&sql, err);
    tether_note_binding(connection, true);
    if (!status && duckdb_prepare(connection->tether, text, &probe) != DuckDBSuccess)
        status = failure_report(connection, duckdb_prepare_error(probe), err);
    tether_note_binding(connection, false);
    duckdb_destroy_prepare(&probe);
    buffer_free(&sql);
    return status;
}

enum status engine_tether(struct engine_connection *connection, const char *database,
                          struct error *err) {
    if (keep_copy(connection, database, err))
        return error_status(err);
    /* Whatever begins from now on finds the cache filled. */
    int64_t filled = clock_steady();
    while (is_any_binding(connection->engine, filled) && clock_steady() < filled + PATIENCE &&
           !connection->interrupted)
        nanosleep(&POLL, NULL);
    return keep_copy(connection, database, err);
}
