#include "lake/catalog.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/quote.h"
#include "lake/attach.h"
#include "lake/scheduler.h"
#include "lake/tidy.h"

#define CHECKPOINTS LAKE_SYSTEM_SCHEMA "." CATALOG_CHECKPOINT_TABLE

enum {
    NO_SNAPSHOT = -1,
    TIDY_SNAPSHOTS = 32, /* tidy after this many snapshots, */
    TIDY_ROWS = 1024,    /* or rows of progress */
};

struct catalog {
    struct catalog_config config;
    pthread_mutex_t mutex; /* guards the rest */
    struct metadata metadata;
    int64_t snapshot;
    struct catalog_listing listing; /* as of `snapshot` */
    struct log_position position;   /* of our last checkpoint */
    int64_t tidied_snapshot;
    uint64_t untidy_rows;
};

static const char *sqlite_file(const struct catalog *c) {
    return strchr(c->config.metadata_path, ':') + 1;
}

void catalog_listing_free(struct catalog_listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        lake_table_release(listing->streams[i].table);
    free(listing->streams);
    free(listing->gone);
    *listing = (struct catalog_listing){0};
}

/* Gives an empty listing room for `count` of either kind. */
static enum status reserve_listing(struct catalog_listing *listing, size_t count,
                                   struct error *err) {
    listing->streams = calloc(count + 1, sizeof *listing->streams);
    listing->gone = calloc(count + 1, sizeof *listing->gone);
    return listing->streams && listing->gone ? STATUS_OK : error_no_memory(err);
}

static int compare_id(const void *key, const void *stream) {
    uint64_t a = *(const uint64_t *)key, b = ((const struct catalog_stream *)stream)->table->id;
    return (a > b) - (a < b);
}

struct catalog_stream *catalog_listing_find(const struct catalog_listing *listing, uint64_t id) {
    return bsearch(&id, listing->streams, listing->count, sizeof *listing->streams, compare_id);
}

static struct catalog_stream *find_stream(const struct catalog *c, uint64_t id) {
    return catalog_listing_find(&c->listing, id);
}

/* ---- Transactions. ---- */

/* SQLite syncs each commit, but one cut short between its write and its sync is visible and not
 * durable. Only the write-ahead file may be opened here: closing the database would drop SQLite's
 * locks on it. When that file is gone, SQLite has synced the database itself. */
static enum status sync_last_commit(const struct catalog *c, struct error *err) {
    struct buffer path = {0};
    struct file *file = NULL;
    buffer_printf(&path, "%s-wal", sqlite_file(c));
    const char *name = buffer_string(&path);
    enum status status = buffer_check(&path, err);
    if (status == STATUS_OK)
        status = file_open(c->config.fs, name, FILE_READ, &file, err);
    if (status == STATUS_OK)
        status = file_sync(file, err);
    if (status == STATUS_OK || status == STATUS_NOT_FOUND)
        status = fs_sync_folder(c->config.fs, c->config.folder, err);
    file_close(file);
    buffer_free(&path);
    return status;
}

static enum status reload(struct catalog *c, int64_t snapshot, struct error *err) {
    struct metadata *m = &c->metadata;
    struct batch *progress = NULL, *columns = NULL;
    struct catalog_listing listing = {.number = c->listing.number + 1};
    buffer_printf(&m->sql,
                  "SELECT table_id, max(next_offset), max(rows) FROM %s." LAKE_PROGRESS_TABLE
                  " GROUP BY 1 ORDER BY 1",
                  m->lake);
    enum status status = metadata_query(m, &progress, err);
    if (status == STATUS_OK)
        status = definition_query(m, snapshot, &columns, err);
    if (status == STATUS_OK)
        status = reserve_listing(&listing, progress->rows, err);
    for (size_t i = 0; status == STATUS_OK && i < progress->rows; i++) {
        struct catalog_stream stream = {.progress = {(uint64_t)cell_number(progress, 0, i),
                                                     (uint64_t)cell_number(progress, 1, i),
                                                     (uint64_t)cell_number(progress, 2, i)}};
        status = definition_create(columns, stream.progress.table, &stream.table, err);
        if (stream.table)
            listing.streams[listing.count++] = stream;
        else /* our own DROP takes the progress with it */
            listing.gone[listing.gone_count++] = stream.progress;
    }
    if (status == STATUS_OK)
        status = sync_last_commit(c, err);
    catalog_listing_free(status == STATUS_OK ? &c->listing : &listing);
    if (status == STATUS_OK) {
        c->listing = listing;
        c->snapshot = snapshot;
    }
    batch_release(columns);
    batch_release(progress);
    return status;
}

/* Starts a transaction, with c->listing as of its snapshot. That is read again only after someone
 * else's commit, or one of ours whose outcome was not known: reading any table of a DuckLake costs
 * a pass over the list of all its files. */
static enum status begin(struct catalog *c, struct error *err) {
    struct metadata *m = &c->metadata;
    int64_t snapshot = NO_SNAPSHOT;
    enum status status = metadata_connect(m, false, err);
    if (status == STATUS_OK)
        status = metadata_runf(m, err, "BEGIN");
    if (status == STATUS_OK) {
        buffer_printf(&m->sql, "SELECT id::BIGINT FROM ducklake_current_snapshot('%s')", m->lake);
        status = metadata_query_number(m, &snapshot, err);
    }
    if (status == STATUS_OK && snapshot != c->snapshot)
        status = reload(c, snapshot, err);
    return status;
}

/* A change is made until the lake shows it, so that a commit with an unknown outcome needs no
 * special care. `apply` sets *done instead of making it when it does show. */
struct change {
    enum status (*apply)(struct catalog *c, struct change *change, bool *done, struct error *err);
    uint64_t id;
    const char *schema_name, *name;
    const struct schema *columns;
};

static void pause_for(int64_t micros) {
    struct timespec time = {micros / MICROS_PER_SECOND, micros % MICROS_PER_SECOND * 1000};
    nanosleep(&time, NULL);
}

static enum status make_change(struct catalog *c, struct change *change, struct error *err) {
    int64_t deadline = clock_steady() + CATALOG_PATIENCE;
    for (unsigned conflicts = 0, commits = 0;;) {
        bool done = false;
        enum status status = begin(c, err);
        if (status == STATUS_OK)
            status = change->apply(c, change, &done, err);
        bool committing = status == STATUS_OK && !done;
        if (committing)
            status = metadata_commit(&c->metadata, err);
        else
            metadata_rollback(&c->metadata);
        if (status == STATUS_CONFLICT && clock_steady() < deadline)
            pause_for(backoff_delay(++conflicts, 5 * MICROS_PER_MILLI, 200 * MICROS_PER_MILLI));
        else if (!committing || (status != STATUS_OK && commits > 0))
            return status;
        else
            commits++;
    }
}

/* ---- Opening. ---- */

static enum status create_own_tables(struct metadata *m, struct error *err) {
    enum status status =
        metadata_runf(m, err, "CREATE SCHEMA IF NOT EXISTS %s." LAKE_SYSTEM_SCHEMA, m->lake);
    /* Our rows must always be inlined, since DuckDB does not sync the files that it writes. */
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "CALL ducklake_set_option('%s', 'data_inlining_row_limit', %d,"
                               " schema => '" LAKE_SYSTEM_SCHEMA "')",
                               m->lake, INT32_MAX);
    if (status == STATUS_OK)
        status = metadata_runf(m, err, "BEGIN");
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "CREATE TABLE IF NOT EXISTS %s." LAKE_PROGRESS_TABLE
                               " (table_id BIGINT, next_offset BIGINT, rows BIGINT)",
                               m->lake);
    if (status == STATUS_OK)
        status =
            metadata_runf(m, err,
                          "CREATE TABLE IF NOT EXISTS %s." CHECKPOINTS
                          " (epoch BIGINT, sequence BIGINT, newest_time BIGINT, receipts BLOB)",
                          m->lake);
    /* DuckLake keeps a column's least and greatest values whole, where every transaction reads
     * them. These two lie on either side of any receipts, which may take a megabyte. */
    if (status == STATUS_OK)
        status = metadata_runf(
            m, err, "INSERT INTO %s." CHECKPOINTS " VALUES (0, 0, NULL, ''), (0, 0, NULL, '~')",
            m->lake);
    if (status == STATUS_OK)
        return metadata_commit(m, err);
    metadata_rollback(m);
    return status;
}

static enum status change_nothing(struct catalog *c, struct change *change, bool *done,
                                  struct error *err) {
    (void)c, (void)change, (void)err;
    *done = true;
    return STATUS_OK;
}

enum status catalog_refresh(struct catalog *c, struct error *err) {
    pthread_mutex_lock(&c->mutex);
    enum status status = make_change(c, &(struct change){change_nothing}, err);
    pthread_mutex_unlock(&c->mutex);
    return status;
}

enum status catalog_open(const struct catalog_config *config, bool streaming, bool create,
                         struct catalog **out, struct error *err) {
    struct catalog *c = malloc(sizeof *c);
    if (!c)
        return error_no_memory(err);
    *c = (struct catalog){.config = *config,
                          .metadata = {config->host, config->metadata_path, config->data_path},
                          .snapshot = NO_SNAPSHOT};
    pthread_mutex_init(&c->mutex, NULL);
    enum status status = STATUS_OK;
    /* Attaching would leave an empty database in its place. */
    if (!create && access(sqlite_file(c), F_OK) != 0)
        status = error_errno(err, errno, "finding the metadata in %s", sqlite_file(c));
    if (status == STATUS_OK)
        status = metadata_connect(&c->metadata, create, err);
    if (status == STATUS_OK && streaming && create)
        status = create_own_tables(&c->metadata, err);
    if (status == STATUS_OK)
        status = streaming ? catalog_refresh(c, err) : sync_last_commit(c, err);
    if (status == STATUS_OK)
        *out = c;
    else
        catalog_close(c);
    return status;
}

void catalog_close(struct catalog *c) {
    if (!c)
        return;
    metadata_disconnect(&c->metadata);
    catalog_listing_free(&c->listing);
    pthread_mutex_destroy(&c->mutex);
    free(c);
}

enum status catalog_list(struct catalog *c, uint64_t known, struct catalog_listing *out,
                         struct error *err) {
    pthread_mutex_lock(&c->mutex);
    const struct catalog_listing *latest = &c->listing;
    *out = (struct catalog_listing){.number = latest->number};
    enum status status = latest->number == known
                             ? STATUS_OK
                             : reserve_listing(out, MAX(latest->count, latest->gone_count), err);
    if (status == STATUS_OK && latest->number != known) {
        for (; out->count < latest->count; out->count++) {
            out->streams[out->count] = latest->streams[out->count];
            lake_table_retain(out->streams[out->count].table);
        }
        out->gone_count = latest->gone_count;
        memcpy(out->gone, latest->gone, out->gone_count * sizeof *out->gone);
    }
    pthread_mutex_unlock(&c->mutex);
    if (status != STATUS_OK)
        catalog_listing_free(out);
    return status;
}

enum status catalog_load_receipts(struct catalog *c, struct receipts *receipts, int64_t since,
                                  struct log_position *position, struct error *err) {
    struct metadata *m = &c->metadata;
    struct batch *rows = NULL;
    pthread_mutex_lock(&c->mutex);
    buffer_printf(&m->sql,
                  "SELECT epoch, sequence, if(newest_time >= %" PRId64 ", receipts, NULL)"
                  " FROM %s." CHECKPOINTS " ORDER BY epoch, sequence, newest_time",
                  since, m->lake);
    enum status status = metadata_query(m, &rows, err);
    pthread_mutex_unlock(&c->mutex);
    *position = (struct log_position){0};
    for (size_t i = 0; status == STATUS_OK && i < rows->rows; i++) {
        position->epoch = (uint64_t)cell_number(rows, 0, i);
        position->sequence = (uint64_t)cell_number(rows, 1, i);
        if (cell_text(rows, 2, i).size > 0)
            status = receipts_restore(receipts, cell_text(rows, 2, i), true, err);
    }
    batch_release(rows);
    return status;
}

/* ---- Tables. ---- */

static enum status create_table(struct catalog *c, struct change *change, bool *done,
                                struct error *err) {
    struct metadata *m = &c->metadata;
    *done = change->id != 0 && find_stream(c, change->id);
    if (*done)
        return STATUS_OK;
    /* A table gets its id only as it commits. Being the only new thing in the very next snapshot,
     * it will get this one. */
    int64_t id = 0;
    buffer_printf(&m->sql,
                  "SELECT next_catalog_id FROM %s.ducklake_snapshot WHERE snapshot_id = %" PRId64,
                  m->tables, c->snapshot);
    enum status status = metadata_query_number(m, &id, err);
    change->id = (uint64_t)id;
    if (status == STATUS_OK) {
        definition_write_create(m, change->schema_name, change->name, change->columns);
        status = metadata_run(m, err);
    }
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "INSERT INTO %s." LAKE_PROGRESS_TABLE " VALUES (%" PRId64 ", 0, 0)",
                               m->lake, id);
    return status;
}

enum status catalog_create_table(struct catalog *c, const char *schema_name, const char *name,
                                 const struct schema *columns, struct error *err) {
    struct change change = {create_table, .schema_name = schema_name, .name = name,
                            .columns = columns};
    pthread_mutex_lock(&c->mutex);
    enum status status = make_change(c, &change, err);
    pthread_mutex_unlock(&c->mutex);
    return status;
}

static enum status drop_table(struct catalog *c, struct change *change, bool *done,
                              struct error *err) {
    struct metadata *m = &c->metadata;
    const struct catalog_stream *stream = find_stream(c, change->id);
    *done = !stream;
    if (*done)
        return STATUS_OK;
    buffer_add_string(&m->sql, "DROP TABLE ");
    definition_write_name(m, stream->table->schema_name, stream->table->name);
    enum status status = metadata_run(m, err);
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "DELETE FROM %s." LAKE_PROGRESS_TABLE " WHERE table_id = %" PRIu64,
                               m->lake, change->id);
    return status;
}

enum status catalog_drop_table(struct catalog *c, uint64_t id, struct error *err) {
    pthread_mutex_lock(&c->mutex);
    enum status status = make_change(c, &(struct change){drop_table, .id = id}, err);
    pthread_mutex_unlock(&c->mutex);
    return status;
}

/* ---- Publishing. ---- */

static const struct catalog_file *next_file(const struct catalog_offer *offer,
                                            const struct catalog_file *file) {
    return file == offer->last ? NULL : file->next;
}

/* Compares an offer with the lake. Returns the first file to add, or else settles the outcome. */
static const struct catalog_file *examine(const struct catalog *c, struct catalog_offer *offer) {
    const struct catalog_stream *stream = find_stream(c, offer->table->id);
    uint64_t next_offset = stream ? stream->progress.next_offset : 0;
    const struct catalog_file *file = offer->first;
    while (file && file->end.next_offset <= next_offset)
        file = next_file(offer, file);
    const char *obstacle = NULL;
    if (!stream)
        obstacle = "the table was dropped outside Weir";
    else if (next_offset != (file ? file->from_offset : offer->last->end.next_offset))
        obstacle = "the table's progress was changed outside this server";
    else if (file != offer->first)
        offer->held = stream->progress;
    if (!obstacle && file && !definition_equal(offer->table, stream->table))
        obstacle = "the table was altered outside Weir: undo that, or restart Weir to adopt it";
    if (obstacle)
        error_format(&offer->error, STATUS_UNAVAILABLE, "%s", obstacle);
    if (obstacle || !file)
        offer->outcome = obstacle ? OFFER_PAUSED : OFFER_TAKEN;
    return obstacle ? NULL : file;
}

/* Never with allow_missing, which makes queries miscount nulls. */
static enum status add_files(struct metadata *m, const struct catalog_offer *offer,
                             const struct catalog_file *first, struct error *err) {
    buffer_printf(&m->sql, "CALL ducklake_add_data_files('%s', ", m->lake);
    quote_sql_string(&m->sql, offer->table->name);
    for (const struct catalog_file *file = first; file; file = next_file(offer, file)) {
        buffer_add_string(&m->sql, file == first ? ", [" : ", ");
        quote_sql_string(&m->sql, file->path);
    }
    buffer_add_string(&m->sql, "], schema => ");
    quote_sql_string(&m->sql, offer->table->schema_name);
    /* A folder such as "k=v" above the lake must not be taken for a partition. */
    return metadata_runf(m, err, ", hive_partitioning => false)");
}

static enum status add_offers(struct catalog *c, struct catalog_offer *offers, size_t count,
                              bool *rejected, struct error *err) {
    struct metadata *m = &c->metadata;
    for (struct catalog_offer *offer = offers; offer < offers + count; offer++) {
        const struct catalog_file *file =
            offer->outcome == OFFER_UNKNOWN ? examine(c, offer) : NULL;
        enum status status = file ? add_files(m, offer, file, err) : STATUS_OK;
        if (status == STATUS_OK)
            continue;
        /* Even if the engine broke, since a file that breaks it must not stop the other streams. */
        *rejected = status != STATUS_CONFLICT;
        if (*rejected) {
            offer->outcome = OFFER_REJECTED;
            offer->error = *err;
        }
        return status;
    }
    return STATUS_OK;
}

/* Inserted, since an UPDATE would read the list of all files and their statistics. */
static enum status add_progress(struct metadata *m, const struct catalog_offer *offers,
                                size_t count, struct error *err) {
    for (const struct catalog_offer *offer = offers; offer < offers + count; offer++) {
        if (offer->outcome != OFFER_UNKNOWN)
            continue;
        if (m->sql.size == 0)
            buffer_printf(&m->sql, "INSERT INTO %s." LAKE_PROGRESS_TABLE " VALUES ", m->lake);
        const struct log_progress *end = &offer->last->end;
        buffer_printf(&m->sql, "(%" PRIu64 ", %" PRIu64 ", %" PRIu64 "),", end->table,
                      end->next_offset, end->rows);
    }
    return m->sql.size > 0 || m->sql.failed ? metadata_run(m, err) : STATUS_OK;
}

static enum status add_checkpoint(struct metadata *m, const struct receipt_checkpoint *checkpoint,
                                  struct error *err) {
    buffer_printf(&m->sql,
                  "INSERT INTO %s." CHECKPOINTS " VALUES (%" PRIu64 ", %" PRIu64 ", %" PRId64
                  ", unhex('",
                  m->lake, checkpoint->position.epoch, checkpoint->position.sequence,
                  checkpoint->newest_time);
    quote_hex(&m->sql, buffer_bytes(&checkpoint->stored));
    return metadata_runf(m, err, "'))");
}

/* An empty commit would only get in the way of other writers. */
static bool has_news(const struct catalog *c, const struct catalog_offer *offers, size_t count,
                     const struct receipt_checkpoint *checkpoint) {
    for (size_t i = 0; i < count; i++)
        if (offers[i].outcome == OFFER_UNKNOWN)
            return true;
    return checkpoint->stored.size > 0 || log_position_before(c->position, checkpoint->position);
}

static enum status commit_offers(struct catalog *c, struct catalog_offer *offers, size_t count,
                                 const struct receipt_checkpoint *checkpoint, struct error *err) {
    enum status status = add_progress(&c->metadata, offers, count, err);
    if (status == STATUS_OK)
        status = add_checkpoint(&c->metadata, checkpoint, err);
    if (status == STATUS_OK)
        status = metadata_commit(&c->metadata, err);
    if (status != STATUS_OK)
        return status;
    c->snapshot++;
    c->position = checkpoint->position;
    for (struct catalog_offer *offer = offers; offer < offers + count; offer++) {
        if (offer->outcome != OFFER_UNKNOWN)
            continue;
        offer->outcome = OFFER_TAKEN;
        offer->held = find_stream(c, offer->table->id)->progress = offer->last->end;
        c->untidy_rows++;
    }
    return STATUS_OK;
}

enum status catalog_publish(struct catalog *c, struct catalog_offer *offers, size_t count,
                            const struct receipt_checkpoint *checkpoint, struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&c->mutex);
    /* A failed statement spoils its transaction, so a rejection starts a new one for the rest. */
    for (bool rejected = true; rejected;) {
        rejected = false;
        status = begin(c, err);
        if (status == STATUS_OK)
            status = add_offers(c, offers, count, &rejected, err);
        bool committing = status == STATUS_OK && has_news(c, offers, count, checkpoint);
        if (committing)
            status = commit_offers(c, offers, count, checkpoint, err);
        if (!committing || status != STATUS_OK)
            metadata_rollback(&c->metadata);
    }
    pthread_mutex_unlock(&c->mutex);
    return status;
}

enum status catalog_tidy(struct catalog *c, int64_t horizon, struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&c->mutex);
    if (c->snapshot - c->tidied_snapshot >= TIDY_SNAPSHOTS || c->untidy_rows >= TIDY_ROWS) {
        status = metadata_connect(&c->metadata, false, err);
        if (status == STATUS_OK)
            status = tidy_own_rows(&c->metadata, horizon, err);
        if (status == STATUS_OK)
            status = tidy_snapshots(&c->metadata, c->config.snapshot_limit, err);
        if (status == STATUS_OK) {
            c->tidied_snapshot = c->snapshot;
            c->untidy_rows = 0;
        }
    }
    pthread_mutex_unlock(&c->mutex);
    return status;
}
