/* What a transaction creates or alters in a DuckLake points at its schema, in a cache that DuckLake
 * is sure to keep only until the statement ends. If it has gone by COMMIT, the process dies. It
 * goes when memory is short, and when another connection that had also missed the cache finishes
 * loading its own copy.
 *
 * A connection that only ever prepares keeps every copy that it meets, since no query ends on it.
 */
#include <inttypes.h>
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

/* A query that loads the schemas of the transaction's snapshot, which may not be the latest. */
static enum status write_probe(struct engine_connection *connection, const char *database,
                               struct buffer *sql, struct error *err) {
    struct batch *snapshot = NULL;
    buffer_add_string(sql, "SELECT id::BIGINT FROM system.main.ducklake_current_snapshot(");
    quote_sql_string(sql, database);
    buffer_add_byte(sql, ')');
    const char *text = buffer_string(sql);
    if (buffer_check(sql, err) || engine_query(connection, text, &snapshot, err))
        return error_status(err);
    sql->size = 0;
    buffer_add_string(sql, "FROM ");
    quote_sql_name(sql, database);
    buffer_printf(sql, ".main." ENGINE_HIDDEN_PREFIX "absent AT (VERSION => %" PRId64 ")",
                  snapshot->rows > 0 ? *(const int64_t *)snapshot->columns[0].values : 0);
    batch_release(snapshot);
    return buffer_check(sql, err);
}

static enum status keep_copy(struct engine_connection *connection, const char *probe,
                             struct error *err) {
    duckdb_prepared_statement prepared = NULL;
    enum status status = STATUS_OK;
    tether_note_binding(connection, true);
    if (duckdb_prepare(connection->tether, probe, &prepared) != DuckDBSuccess)
        status = failure_report(connection, duckdb_prepare_error(prepared), err);
    tether_note_binding(connection, false);
    duckdb_destroy_prepare(&prepared);
    return status == STATUS_NO_TABLE || status == STATUS_NO_SCHEMA ? STATUS_OK : status;
}

/* Whatever begins to bind from now on finds the cache filled. */
static void await_other_loads(struct engine_connection *connection) {
    int64_t filled = clock_steady();
    while (is_any_binding(connection->engine, filled) && clock_steady() < filled + PATIENCE &&
           !connection->interrupted)
        nanosleep(&POLL, NULL);
}

enum status engine_tether(struct engine_connection *connection, const char *database,
                          struct error *err) {
    if (!connection->tether &&
        duckdb_connect(connection->engine->database, &connection->tether) != DuckDBSuccess)
        return error_set(err, STATUS_UNAVAILABLE, "the query engine takes no more connections");
    struct buffer probe = {0};
    enum status status = write_probe(connection, database, &probe, err);
    if (!status) {
        await_other_loads(connection);
        status = keep_copy(connection, buffer_string(&probe), err);
    }
    buffer_free(&probe);
    return status;
}
