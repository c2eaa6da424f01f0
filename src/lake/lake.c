#include "lake/lake.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/logging.h"
#include "base/metrics.h"
#include "base/random.h"
#include "base/sync.h"
#include "lake/data_file.h"
#include "lake/internal.h"
#include "lake/publisher.h"

METRIC(discarded_rows, METRIC_COUNTER, "weir_discarded_rows_total",
       "Acknowledged rows that were unpublished when their table was dropped outside Weir.");

/* They mostly wait: writers for storage, committers for SQLite's lock or its syncs. */
enum {
    WRITER_THREADS = 8,
    COMMITTER_THREADS = 4
};

struct lake_service {
    struct publishing shared;
    struct metadata_host *host;
    struct arena arena; /* the configuration's strings */
};

struct lake {
    struct lake_service *service;
    const char *id, *name, *prefix, *folder, *metadata_path, *data_path, *log_folder;
    struct arena arena;
    bool streaming;
    atomic_uint references;
    atomic_bool stopped;
    struct task closer;

    /* NULL for a plain catalog. */
    struct log *log;
    struct receipts *receipts;
    struct publisher *publisher;

    pthread_mutex_t changing; /* held throughout CREATE, DROP and stopping; guards `catalog` */
    struct catalog *catalog;

    _Atomic uint64_t dropping; /* the table that our own DROP is about, or 0 */

    pthread_mutex_t following; /* held while the tables are made to match a listing */
    uint64_t followed;         /* that listing's number */

    pthread_mutex_t mutex; /* guards the tables, which change only under `following` too */
    struct lake_table **tables;
    size_t table_count;
    _Atomic uint64_t version;
};

/* ---- The service. ---- */

struct lake_config lake_config_defaults(void) {
    return (struct lake_config){.publish_size = 128 * MIB,
                                .publish_interval = 60 * MICROS_PER_SECOND,
                                .idempotency_age = MICROS_PER_DAY,
                                .idempotency_budget = 32 * MIB,
                                .snapshot_limit = 2000};
}

static bool copy_string(struct arena *arena, const char **string) {
    return !*string || (*string = arena_string(arena, bytes_of_string(*string)));
}

enum status lake_service_create(const struct lake_config *config, struct lake_service **out,
                                struct error *err) {
    struct lake_service *service = calloc(1, sizeof *service);
    if (!service)
        return error_no_memory(err);
    struct publishing *shared = &service->shared;
    shared->config = *config;
    bool copied = copy_string(&service->arena, &shared->config.folder) &&
                  copy_string(&service->arena, &shared->config.engine.extension_folder) &&
                  copy_string(&service->arena, &shared->config.engine.temp_folder);
    enum status status = copied ? STATUS_OK : error_no_memory(err);
    if (status == STATUS_OK)
        status = metadata_host_create(&shared->config.engine, &service->host, err);
    if (status == STATUS_OK)
        status = pool_create("weir-write", WRITER_THREADS, &shared->writers, err);
    if (status == STATUS_OK)
        status = pool_create("weir-commit", COMMITTER_THREADS, &shared->committers, err);
    if (status == STATUS_OK)
        status = encoders_create(&shared->encoders, err);
    if (status == STATUS_OK)
        status = scheduler_create(&shared->scheduler, err);
    if (status == STATUS_OK)
        *out = service;
    else
        lake_service_destroy(service);
    return status;
}

void lake_service_destroy(struct lake_service *service) {
    if (!service)
        return;
    /* The writers first: one may still be closing a lake. */
    if (service->shared.writers)
        pool_destroy(service->shared.writers);
    if (service->shared.committers)
        pool_destroy(service->shared.committers);
    encoders_destroy(service->shared.encoders);
    scheduler_destroy(service->shared.scheduler);
    metadata_host_destroy(service->host);
    arena_free(&service->arena);
    free(service);
}

/* ---- Tables. ---- */

static struct lake_table *find_table(const struct lake *lake, const char *schema_name,
                                     const char *name) {
    for (size_t i = 0; i < lake->table_count; i++) {
        struct lake_table *table = lake->tables[i];
        if (strcasecmp(table->name, name) == 0 && strcasecmp(table->schema_name, schema_name) == 0)
            return table;
    }
    return NULL;
}

static enum status no_table(const struct lake *lake, const char *schema_name, const char *name,
                            struct error *err) {
    return error_set(err, STATUS_NO_TABLE, "table \"%s.%s\" does not exist in catalog \"%s\"",
                     schema_name, name, lake->name);
}

enum status lake_find_table(struct lake *lake, const char *schema_name, const char *name,
                            struct lake_table **out, struct error *err) {
    pthread_mutex_lock(&lake->mutex);
    struct lake_table *table = find_table(lake, schema_name, name);
    if (table)
        *out = lake_table_retain(table);
    pthread_mutex_unlock(&lake->mutex);
    return table ? STATUS_OK : no_table(lake, schema_name, name, err);
}

/* The log knows the table already. */
static enum status add_table(struct lake *lake, struct lake_table *table,
                             struct log_progress published, struct error *err) {
    pthread_mutex_lock(&lake->mutex);
    struct lake_table **tables =
        reallocarray(lake->tables, lake->table_count + 1, sizeof(struct lake_table *));
    if (tables)
        lake->tables = tables;
    enum status status =
        tables ? publisher_add(lake->publisher, table, published, err) : error_no_memory(err);
    if (status == STATUS_OK) {
        lake->tables[lake->table_count++] = lake_table_retain(table);
        lake->version++;
    }
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

static void report_discarded(const struct lake *lake, const char *name, uint64_t id,
                             uint64_t rows) {
    metric_add(&discarded_rows, (int64_t)rows);
    logging_write(rows > 0 ? LOGGING_ERROR : LOGGING_WARNING, "stream_dropped_outside",
                  "table %s%s(id %" PRIu64 ") of %s was dropped or replaced outside Weir: %" PRIu64
                  " acknowledged rows that were not yet published are discarded",
                  name, *name ? " " : "", id, lake->name, rows);
}

static void remove_table(struct lake *lake, size_t index) {
    struct lake_table *table = lake->tables[index];
    bool outside = table->id != lake->dropping;
    publisher_remove(lake->publisher, table->id, outside);
    pthread_mutex_lock(&lake->mutex);
    lake->tables[index] = lake->tables[--lake->table_count];
    lake->version++;
    pthread_mutex_unlock(&lake->mutex);
    uint64_t unpublished = log_drop_table(lake->log, table->id);
    if (outside)
        report_discarded(lake, table->name, table->id, unpublished);
    lake_table_release(table);
}

/* The caller holds `following` or `mutex`. */
static bool has_table(const struct lake *lake, uint64_t id) {
    for (size_t i = 0; i < lake->table_count; i++)
        if (lake->tables[i]->id == id)
            return true;
    return false;
}

static enum status match_listing(struct lake *lake, const struct catalog_listing *listing,
                                 struct error *err) {
    for (size_t i = lake->table_count; i-- > 0;)
        if (!catalog_listing_find(listing, lake->tables[i]->id))
            remove_table(lake, i);
    enum status status = STATUS_OK;
    for (size_t i = 0;
         status == STATUS_OK && lake->table_count < listing->count && i < listing->count; i++) {
        const struct catalog_stream *stream = &listing->streams[i];
        /* An open log can start a table only from nothing. */
        if (stream->progress.next_offset > 0 || has_table(lake, stream->table->id))
            continue;
        status = log_add_table(lake->log, stream->table->id, err);
        if (status == STATUS_OK)
            status = add_table(lake, stream->table, stream->progress, err);
    }
    return status;
}

/* Streams come and go only here, as the lake shows: whoever made the change, and whether or not its
 * maker learned that it had committed. */
static enum status follow_catalog(struct lake *lake, struct error *err) {
    struct catalog_listing listing;
    pthread_mutex_lock(&lake->following);
    enum status status = catalog_list(lake->catalog, lake->followed, &listing, err);
    if (status == STATUS_OK && listing.number != lake->followed)
        status = match_listing(lake, &listing, err);
    if (status == STATUS_OK)
        lake->followed = listing.number;
    pthread_mutex_unlock(&lake->following);
    catalog_listing_free(&listing);
    return status;
}

static void follow_or_warn(void *context) {
    struct lake *lake = context;
    struct error err;
    if (follow_catalog(lake, &err) != STATUS_OK)
        logging_warning("streams_outdated", "%s: %s", lake->name, err.message);
}

/* Ends a CREATE or DROP, which may have committed even if it failed. */
static enum status follow_change(struct lake *lake, enum status status, struct error *err) {
    if (status == STATUS_OK)
        status = follow_catalog(lake, err);
    else
        follow_or_warn(lake);
    if (status != STATUS_OK)
        lake_look_again(lake);
    return status;
}

void lake_look_again(struct lake *lake) {
    if (lake->streaming)
        publisher_look_again(lake->publisher);
}

static enum status check_name_is_free(struct lake *lake, const char *schema_name, const char *name,
                                      struct error *err) {
    /* Its holder may have been dropped outside. */
    enum status status = catalog_refresh(lake->catalog, err);
    if (status == STATUS_OK)
        status = follow_catalog(lake, err);
    pthread_mutex_lock(&lake->mutex);
    if (status == STATUS_OK && find_table(lake, schema_name, name))
        status = error_set(err, STATUS_EXISTS, "table \"%s\" already exists", name);
    pthread_mutex_unlock(&lake->mutex);
    return status;
}

enum status lake_create_table(struct lake *lake, const char *schema_name, const char *name,
                              const struct schema *columns, struct error *err) {
    pthread_mutex_lock(&lake->changing);
    enum status status = lake_check_writable(lake, err);
    if (status == STATUS_OK)
        status = definition_check(schema_name, name, columns, err);
    if (status == STATUS_OK)
        status = check_name_is_free(lake, schema_name, name, err);
    if (status == STATUS_OK)
        status = follow_change(
            lake, catalog_create_table(lake->catalog, schema_name, name, columns, err), err);
    pthread_mutex_unlock(&lake->changing);
    return status;
}

enum status lake_drop_table(struct lake *lake, const struct lake_table *table, struct error *err) {
    pthread_mutex_lock(&lake->changing);
    enum status status = lake_check_writable(lake, err);
    pthread_mutex_lock(&lake->mutex);
    if (status == STATUS_OK && !has_table(lake, table->id))
        status = no_table(lake, table->schema_name, table->name, err);
    pthread_mutex_unlock(&lake->mutex);
    if (status == STATUS_OK) {
        /* Its unpublished files go first, since nothing would know of them after a crash. */
        publisher_suspend(lake->publisher, table->id);
        lake->dropping = table->id;
        status = follow_change(lake, catalog_drop_table(lake->catalog, table->id, err), err);
        lake->dropping = 0;
        publisher_resume(lake->publisher, table->id); /* if it is still there */
    }
    pthread_mutex_unlock(&lake->changing);
    return status;
}

enum status lake_streams(struct lake *lake, struct lake_stream **out, size_t *count,
                         struct error *err) {
    *out = NULL;
    *count = 0;
    return lake->streaming ? publisher_report(lake->publisher, out, count, err) : STATUS_OK;
}

void lake_streams_free(struct lake_stream *streams, size_t count) {
    for (size_t i = 0; i < count; i++)
        lake_table_release(streams[i].table);
    free(streams);
}

void lake_flush(struct lake *lake, struct completion done) {
    if (lake->streaming)
        publisher_flush(lake->publisher, done);
    else
        completion_run(done, NULL);
}

/* ---- A plain catalog's files. ---- */

enum status lake_mark_files(struct lake *lake, struct buffer *mark, struct error *err) {
    return store_mark(lake->service->shared.config.store, lake->prefix, mark, err);
}

enum status lake_sync_files(struct lake *lake, struct bytes mark, struct error *err) {
    return store_sync_since(lake->service->shared.config.store, lake->prefix, mark, err);
}

/* ---- Opening and closing. ---- */

/* An id becomes part of paths that get removed. */
static enum status check_id(const char *id, struct error *err) {
    if (strlen(id) != UUID_TEXT_SIZE - 1 || id[strspn(id, "0123456789abcdefABCDEF-")] != '\0')
        return error_set(err, STATUS_INVALID, "catalog id \"%s\" is not a UUID", id);
    return STATUS_OK;
}

/* Empties the buffer. */
static const char *keep(struct lake *lake, struct buffer *text) {
    const char *copy = text->failed ? NULL : arena_string(&lake->arena, buffer_bytes(text));
    text->failed |= !copy;
    text->size = 0;
    return copy;
}

static enum status make_names(struct lake *lake, const char *id, const char *name,
                              struct error *err) {
    const struct lake_config *config = &lake->service->shared.config;
    struct buffer text = {0};
    buffer_add_string(&text, id);
    lake->id = keep(lake, &text);
    buffer_add_string(&text, name);
    lake->name = keep(lake, &text);
    buffer_printf(&text, "%s/%s", config->folder, id);
    lake->folder = keep(lake, &text);
    buffer_printf(&text, "%s/%s/log", config->folder, id);
    lake->log_folder = keep(lake, &text);
    buffer_printf(&text, "sqlite:%s/%s/metadata.sqlite", config->folder, id);
    lake->metadata_path = keep(lake, &text);
    buffer_printf(&text, "%s/", id);
    lake->prefix = keep(lake, &text);
    if (lake->prefix)
        store_locate(config->store, lake->prefix, &text);
    lake->data_path = keep(lake, &text);
    enum status status = buffer_check(&text, err);
    buffer_free(&text);
    return status;
}

static enum status open_log(struct lake *lake, const struct catalog_listing *listing,
                            struct log_position saved, struct error *err) {
    struct log_progress *progress =
        calloc(listing->count + listing->gone_count + 1, sizeof *progress);
    if (!progress)
        return error_no_memory(err);
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < listing->count; i++) {
        progress[i] = listing->streams[i].progress;
        status = add_table(lake, listing->streams[i].table, progress[i], err);
    }
    struct log_progress *gone = progress + listing->count;
    memcpy(gone, listing->gone, listing->gone_count * sizeof *gone);
    struct log_options options = {.published = saved,
                                  .tables = progress,
                                  .table_count = listing->count,
                                  .changed = publisher_log_changed,
                                  .context = lake->publisher,
                                  .gone = gone,
                                  .gone_count = listing->gone_count};
    if (status == STATUS_OK)
        status = log_open(lake->service->shared.config.logs, lake->log_folder, &options, &lake->log,
                          err);
    for (size_t i = 0; status == STATUS_OK && i < listing->gone_count; i++)
        if (gone[i].next_offset > listing->gone[i].next_offset)
            report_discarded(lake, "", gone[i].table,
                             gone[i].next_offset - listing->gone[i].next_offset);
    free(progress);
    return status;
}

static enum status replay_notes(struct lake *lake, struct log_position after, struct error *err) {
    struct log_cursor *cursor = NULL;
    enum status status = log_cursor_open(lake->log, after, &cursor, err);
    for (bool found = true; status == STATUS_OK && found;) {
        struct log_commit commit;
        status = log_cursor_next(cursor, &commit, &found, err);
        if (status == STATUS_OK && found && commit.note.size > 0)
            status = receipts_restore(lake->receipts, commit.note, false, err);
    }
    log_cursor_close(cursor);
    return status;
}

static enum status recover(struct lake *lake, struct error *err) {
    const struct publishing *shared = &lake->service->shared;
    const struct lake_config *config = &shared->config;
    struct log_position saved = {0};
    enum status status =
        receipts_create(config->idempotency_age, config->idempotency_budget, &lake->receipts, err);
    if (status == STATUS_OK)
        status = catalog_load_receipts(lake->catalog, lake->receipts,
                                       clock_now() - config->idempotency_age, &saved, err);
    if (status == STATUS_OK)
        status = publisher_create(shared, lake->id, lake->name, lake->catalog, lake->receipts,
                                  (struct publisher_listener){follow_or_warn, lake},
                                  &lake->publisher, err);
    struct catalog_listing listing = {0};
    if (status == STATUS_OK)
        status = catalog_list(lake->catalog, 0, &listing, err);
    if (status == STATUS_OK)
        status = open_log(lake, &listing, saved, err);
    lake->followed = listing.number;
    catalog_listing_free(&listing);
    if (status == STATUS_OK)
        status = replay_notes(lake, saved, err);
    if (status != STATUS_OK)
        return status;
    /* Leftovers only take space, and the log can serve while storage is away. */
    struct error problem;
    if (data_files_recover(config->store, lake->id, lake->log, &problem) != STATUS_OK)
        logging_warning("file_left_behind", "catalog %s may keep unused files: %s", lake->name,
                        problem.message);
    publisher_start(lake->publisher, lake->log, saved);
    return STATUS_OK;
}

enum status lake_open(struct lake_service *service, const char *id, const char *name,
                      bool streaming, bool create, struct lake **out, struct error *err) {
    const struct lake_config *config = &service->shared.config;
    struct lake *lake = malloc(sizeof *lake);
    if (!lake)
        return error_no_memory(err);
    *lake = (struct lake){.service = service, .streaming = streaming, .references = 1};
    pthread_mutex_init(&lake->changing, NULL);
    pthread_mutex_init(&lake->following, NULL);
    pthread_mutex_init(&lake->mutex, NULL);
    enum status status = check_id(id, err);
    if (status == STATUS_OK)
        status = make_names(lake, id, name, err);
    if (status == STATUS_OK && create)
        status = fs_make_folder(config->fs, lake->folder, err);
    struct catalog_config catalog = {service->host,       config->fs,      lake->folder,
                                     lake->metadata_path, lake->data_path, config->snapshot_limit};
    if (status == STATUS_OK)
        status = catalog_open(&catalog, streaming, create, &lake->catalog, err);
    if (status == STATUS_OK && streaming)
        status = recover(lake, err);
    if (status != STATUS_OK) {
        lake_release(lake);
        return status;
    }
    *out = lake;
    return STATUS_OK;
}

void lake_stop(struct lake *lake, bool publish) {
    if (atomic_exchange(&lake->stopped, true))
        return;
    pthread_mutex_lock(&lake->changing);
    if (publish) {
        struct latch latch;
        struct error err;
        lake_flush(lake, latch_start(&latch));
        if (latch_wait(&latch, &err) != STATUS_OK)
            logging_warning("publish_failed", "rows of %s stay in its log until the next start: %s",
                            lake->name, err.message);
    }
    if (lake->publisher)
        publisher_stop(lake->publisher);
    catalog_close(lake->catalog);
    lake->catalog = NULL;
    pthread_mutex_unlock(&lake->changing);
}

struct lake *lake_retain(struct lake *lake) {
    atomic_fetch_add_explicit(&lake->references, 1, memory_order_relaxed);
    return lake;
}

static void close_lake(struct task *task) {
    struct lake *lake = CONTAINER_OF(task, struct lake, closer);
    lake_stop(lake, false);
    log_close(lake->log);
    publisher_destroy(lake->publisher);
    receipts_destroy(lake->receipts);
    for (size_t i = 0; i < lake->table_count; i++)
        lake_table_release(lake->tables[i]);
    free(lake->tables);
    pthread_mutex_destroy(&lake->mutex);
    pthread_mutex_destroy(&lake->following);
    pthread_mutex_destroy(&lake->changing);
    arena_free(&lake->arena);
    free(lake);
}

void lake_release(struct lake *lake) {
    if (lake && atomic_fetch_sub(&lake->references, 1) == 1)
        close_lake(&lake->closer);
}

void lake_release_without_blocking(struct lake *lake) {
    if (atomic_fetch_sub(&lake->references, 1) > 1)
        return;
    lake->closer.run = close_lake;
    lake_defer(lake, &lake->closer);
}

void lake_defer(struct lake *lake, struct task *task) {
    pool_submit(lake->service->shared.writers, task);
}

enum status lake_erase(struct lake_service *service, const char *id, struct error *err) {
    const struct lake_config *config = &service->shared.config;
    struct lake names = {.service = service};
    enum status status = check_id(id, err);
    if (status == STATUS_OK)
        status = make_names(&names, id, "", err);
    if (status == STATUS_OK)
        status = store_remove(config->store, names.prefix, err);
    if (status == STATUS_OK)
        status = fs_remove(config->fs, names.folder, err);
    if (status == STATUS_OK)
        status = fs_sync_folder(config->fs, config->folder, err);
    arena_free(&names.arena);
    return status == STATUS_NOT_FOUND ? STATUS_OK : status;
}

/* ---- Properties. ---- */

enum status lake_check_writable(const struct lake *lake, struct error *err) {
    if (!lake->streaming)
        return error_set(err, STATUS_INVALID,
                         "catalog \"%s\" has no streams, since its name does not end in __stream",
                         lake->name);
    if (lake->stopped)
        return error_set(err, STATUS_UNAVAILABLE, "catalog \"%s\" is closing", lake->name);
    return STATUS_OK;
}

const char *lake_id(const struct lake *lake) {
    return lake->id;
}

const char *lake_name(const struct lake *lake) {
    return lake->name;
}

bool lake_is_streaming(const struct lake *lake) {
    return lake->streaming;
}

const char *lake_metadata_path(const struct lake *lake) {
    return lake->metadata_path;
}

struct log *lake_log(const struct lake *lake) {
    return lake->log;
}

struct receipts *lake_receipts(const struct lake *lake) {
    return lake->receipts;
}

uint64_t lake_version(const struct lake *lake) {
    return lake->version;
}

uint64_t lake_commit_phase(const struct lake *lake) {
    return lake->streaming ? publisher_commit_phase(lake->publisher) : 0;
}
