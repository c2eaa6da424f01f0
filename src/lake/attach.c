#include "lake/attach.h"

#include <inttypes.h>

#include "base/quote.h"

/* Leaves the list of options open. In WAL mode readers and the writer do not block each other. */
static void write_start(struct buffer *sql, const char *metadata_path, const char *name,
                        bool create) {
    struct buffer target = {0};
    buffer_printf(&target, "ducklake:%s", metadata_path);
    buffer_add_string(sql, "ATTACH ");
    quote_sql_string(sql, buffer_string(&target));
    buffer_add_string(sql, " AS ");
    quote_sql_name(sql, name);
    buffer_printf(sql, " (META_JOURNAL_MODE 'WAL', CREATE_IF_NOT_EXISTS %s",
                  create ? "true" : "false");
    sql->failed |= target.failed;
    buffer_free(&target);
}

void attach_write(struct buffer *sql, const char *metadata_path, const char *name,
                  enum attach_mode mode) {
    write_start(sql, metadata_path, name, false);
    buffer_add_string(sql, mode == ATTACH_HIDDEN ? ", HIDDEN true" : "");
    buffer_add_string(sql, mode == ATTACH_READ_WRITE ? ")" : ", READ_ONLY)");
}

void attach_write_publisher(struct buffer *sql, const char *metadata_path, const char *name,
                            const char *metadata_name, const char *data_path, bool create) {
    write_start(sql, metadata_path, name, create);
    /* Otherwise each stream gets a table for inlined rows, which every query would then read. */
    buffer_add_string(sql, ", DATA_INLINING_ROW_LIMIT 0, METADATA_CATALOG ");
    quote_sql_string(sql, metadata_name);
    buffer_add_string(sql, ", DATA_PATH ");
    quote_sql_string(sql, data_path);
    buffer_add_byte(sql, ')');
}

void attach_write_next_offset(struct buffer *sql, const char *name, uint64_t table) {
    /* FILTER and not WHERE: to prune by a WHERE, DuckLake reads the statistics of every file of
     * every table. */
    buffer_printf(
        sql, "(SELECT coalesce(max(next_offset) FILTER (table_id = %" PRIu64 "), 0) FROM ", table);
    quote_sql_name(sql, name);
    buffer_add_string(sql, "." LAKE_PROGRESS_TABLE ")");
}
