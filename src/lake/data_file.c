#include "lake/data_file.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/logging.h"
#include "base/metrics.h"
#include "base/random.h"

METRIC(written, METRIC_COUNTER, "weir_publish_written_bytes_total", "Parquet written to storage.");

/* weir-<table>-<offset>-<uuid>.parquet */
#define NAME_PREFIX "weir-"
#define NAME_SUFFIX ".parquet"

static enum status write_parts(void *context, const struct iovec *parts, size_t count,
                               struct error *err) {
    const struct data_file *file = context;
    return store_upload_write(file->upload, parts, count, err);
}

enum status data_file_begin(struct data_file *file, struct store *store, const char *lake_id,
                            const struct lake_table *table, uint64_t from_offset,
                            struct error *err) {
    const struct definition *definition = definition_of(table);
    char uuid[UUID_TEXT_SIZE];
    random_uuid(uuid);
    *file = (struct data_file){.store = store};
    /* In the table's own folder, where DuckLake records the path as a relative one. */
    buffer_printf(&file->key, "%s/%s" NAME_PREFIX "%" PRIu64 "-%" PRIu64 "-%s" NAME_SUFFIX, lake_id,
                  definition->folder, table->id, from_offset, uuid);
    const char *key = buffer_string(&file->key);
    store_locate(store, key, &file->path);
    buffer_add_byte(&file->path, 0);
    if (file->key.failed || file->path.failed)
        return error_no_memory(err);
    enum status status = store_upload_begin(store, key, &file->upload, err);
    if (status != STATUS_OK) {
        buffer_free(&file->key); /* there is nothing to remove */
        return status;
    }
    return parquet_file_create(definition->file_schema, (struct parquet_sink){write_parts, file},
                               &file->parquet, err);
}

static void end_upload(struct data_file *file) {
    if (file->parquet)
        parquet_file_destroy(file->parquet);
    store_upload_destroy(file->upload);
    file->parquet = NULL;
    file->upload = NULL;
}

enum status data_file_finish(struct data_file *file, struct error *err) {
    enum status status = parquet_file_finish(file->parquet, err);
    if (status == STATUS_OK)
        status = store_upload_finish(file->upload, err);
    if (status == STATUS_OK)
        metric_add(&written, (int64_t)parquet_file_size(file->parquet));
    end_upload(file);
    return status;
}

void data_file_close(struct data_file *file) {
    end_upload(file);
    buffer_free(&file->key);
    buffer_free(&file->path);
}

void data_file_remove(struct data_file *file) {
    struct error err;
    end_upload(file);
    const char *key = buffer_string(&file->key);
    if (*key && store_remove(file->store, key, &err) != STATUS_OK)
        logging_warning("file_left_behind", "an unused file stays in storage: %s", err.message);
    data_file_close(file);
}

/* Digits and a dash. */
static bool take_number(const char **text, uint64_t *out) {
    char *end;
    *out = strtoull(*text, &end, 10);
    bool found = ascii_is_digit((uint8_t) * *text) && *end == '-';
    *text = end + found;
    return found;
}

static bool parse_key(const char *key, uint64_t *table, uint64_t *from_offset) {
    const char *name = strrchr(key, '/') + 1;
    if (strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0)
        return false;
    name += strlen(NAME_PREFIX);
    return take_number(&name, table) && take_number(&name, from_offset) &&
           strlen(name) >= UUID_TEXT_SIZE && strcmp(name + UUID_TEXT_SIZE - 1, NAME_SUFFIX) == 0;
}

static bool is_uncommitted(const char *key, struct log *log) {
    uint64_t table, from_offset;
    struct log_backlog backlog;
    return parse_key(key, &table, &from_offset) &&
           log_table_backlog(log, table, log_end(log), &backlog) &&
           from_offset >= backlog.published.next_offset &&
           from_offset < backlog.durable.next_offset;
}

enum status data_files_recover(struct store *store, const char *lake_id, struct log *log,
                               struct error *err) {
    struct buffer folder = {0}, keys = {0};
    buffer_printf(&folder, "%s/", lake_id);
    const char *prefix = buffer_string(&folder);
    enum status status = buffer_check(&folder, err);
    if (status == STATUS_OK)
        status = store_abandon_uploads(store, prefix, err);
    if (status == STATUS_OK)
        status = store_list(store, prefix, &keys, err);
    for (struct reader in = reader_of(buffer_bytes(&keys)); status == STATUS_OK && in.left > 0;) {
        const char *key = read_string(&in);
        if (!is_uncommitted(key, log))
            continue;
        logging_info("file_never_committed", "removing %s, whose rows will be published again",
                     key);
        status = store_remove(store, key, err);
    }
    buffer_free(&keys);
    buffer_free(&folder);
    return status;
}
