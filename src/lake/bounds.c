#include "lake/bounds.h"

#include <sqlite3.h>
#include <stddef.h>

enum {
    BUSY_MILLIS = 5000
};

static const char trigger_sql[] =
    "PRAGMA synchronous = FULL;"
    "CREATE TRIGGER IF NOT EXISTS weir_unknown_bounds AFTER UPDATE ON ducklake_table_column_stats"
    " WHEN (old.min_value IS NULL OR old.max_value IS NULL)"
    " AND (new.min_value IS NOT NULL OR new.max_value IS NOT NULL) BEGIN"
    " UPDATE ducklake_table_column_stats SET min_value = NULL, max_value = NULL"
    " WHERE rowid = new.rowid; END";

/* DuckDB's extension cannot run SQLite's own DDL. */
enum status bounds_guard(const char *sqlite_file, struct error *err) {
    sqlite3 *connection = NULL;
    enum status status = STATUS_OK;
    if (sqlite3_open_v2(sqlite_file, &connection, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_busy_timeout(connection, BUSY_MILLIS) ||
        sqlite3_exec(connection, trigger_sql, NULL, NULL, NULL))
        status = error_set(err, STATUS_IO, "%s: %s", sqlite_file, sqlite3_errmsg(connection));
    sqlite3_close(connection);
    return status;
}
