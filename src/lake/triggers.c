#include "lake/triggers.h"

#include <sqlite3.h>
#include <stddef.h>

enum {
    BUSY_MILLIS = 5000
};

static const char triggers_sql[] =
    "PRAGMA synchronous = FULL; BEGIN;"
    /* A file without bounds, as DuckDB writes for long text with no ASCII, makes the table's
     * unknown. The next commit would mistake that for a column of NULLs and take its own file's
     * bounds for the table's, and from then on filters would miss rows. */
    "CREATE TRIGGER IF NOT EXISTS weir_unknown_bounds AFTER UPDATE ON ducklake_table_column_stats"
    " WHEN (old.min_value IS NULL OR old.max_value IS NULL)"
    " AND (new.min_value IS NOT NULL OR new.max_value IS NOT NULL) BEGIN"
    " UPDATE ducklake_table_column_stats SET min_value = NULL, max_value = NULL"
    " WHERE rowid = new.rowid; END;"
    /* Readers keep a table's statistics, types and all, until next_file_id changes, and fail
     * fatally on those of a column that has since been widened. */
    "CREATE TRIGGER IF NOT EXISTS weir_fresh_statistics AFTER INSERT ON ducklake_snapshot"
    " WHEN new.schema_version >"
    " (SELECT schema_version FROM ducklake_snapshot WHERE snapshot_id = new.snapshot_id - 1) BEGIN"
    " UPDATE ducklake_snapshot SET next_file_id = next_file_id + 1"
    " WHERE snapshot_id = new.snapshot_id; END;"
    /* Maintenance forgets where rows came from, but keeps their ids. */
    "CREATE TABLE IF NOT EXISTS " TRIGGERS_REGISTERED_TABLE
    " (table_id BIGINT, path VARCHAR, row_id_start BIGINT, record_count BIGINT);"
    "CREATE TRIGGER IF NOT EXISTS weir_note_registered AFTER INSERT ON ducklake_data_file"
    " WHEN instr(new.path, '" TRIGGERS_REGISTERED_FOLDER "/') BEGIN"
    " INSERT INTO " TRIGGERS_REGISTERED_TABLE
    " VALUES (new.table_id, new.path, new.row_id_start, new.record_count); END;"
    "COMMIT";

/* DuckDB's extension cannot run SQLite's own DDL. */
enum status triggers_install(const char *sqlite_file, struct error *err) {
    sqlite3 *connection = NULL;
    enum status status = STATUS_OK;
    if (sqlite3_open_v2(sqlite_file, &connection, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_busy_timeout(connection, BUSY_MILLIS) ||
        sqlite3_exec(connection, triggers_sql, NULL, NULL, NULL))
        status = error_set(err, STATUS_IO, "%s: %s", sqlite_file, sqlite3_errmsg(connection));
    sqlite3_close(connection);
    return status;
}
