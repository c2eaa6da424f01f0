/* Takes an instance out of service after a fatal error, and a transaction after a failure.
 *
 * DuckDB would do both itself, but its invalidated instance refuses even the queries by which
 * DuckLake rolls back. Closing a connection that has a transaction then ends the process, and any
 * other statement on a lake keeps the instance, and its locks on the lake's catalog, for good. One
 * option turns off both of DuckDB's guards, so their rules are repeated here. */
#include "engine/internal.h"

void fitness_note_failure(struct engine_connection *connection, struct bytes kind) {
    bool ran = !connection->preparing && !bytes_is(kind, "Parser") && !bytes_is(kind, "Binder") &&
               !bytes_is(kind, "Catalog") && !bytes_is(kind, "Parameter Not Allowed");
    connection->aborted |= ran;
    if (bytes_is(kind, "FATAL") || (ran && bytes_is(kind, "INTERNAL")))
        atomic_store(&connection->engine->broken, true);
}

bool engine_is_broken(const struct engine *engine) {
    return atomic_load(&engine->broken);
}

enum status fitness_check_engine(const struct engine *engine, struct error *err) {
    if (!engine_is_broken(engine))
        return STATUS_OK;
    return error_set(
        err, STATUS_CONFLICT,
        "another statement broke the query engine, which is being replaced; try again");
}

void connection_roll_back(struct engine_connection *connection) {
    if (connection_in_transaction(connection))
        duckdb_query(connection->handle, "ROLLBACK", NULL);
}

static bool starts_with(const char *sql, const char *word) {
    return sql && strncmp(sql, word, strlen(word)) == 0;
}

enum status fitness_check(struct engine_connection *connection, const char *sql,
                          struct error *err) {
    if (fitness_check_engine(connection->engine, err)) {
        connection_roll_back(connection);
        return error_status(err);
    }
    connection->aborted = connection->aborted && !starts_with(sql, "ROLLBACK") &&
                          connection_in_transaction(connection);
    if (!connection->aborted)
        return STATUS_OK;
    if (starts_with(sql, "COMMIT"))
        connection_roll_back(connection);
    return error_set(err, STATUS_ABORTED,
                     "current transaction is aborted, and can only be rolled back");
}
