/* Opening and closing a log, and the questions that need only its lock. */
#include <assert.h>
#include <stdlib.h>

#include "base/logging.h"
#include "base/metrics.h"
#include "base/sync.h"
#include "log/state.h"

METRIC(failed_logs, METRIC_GAUGE, "weir_log_failed", "Logs that refuse writes after an I/O error.");

static void log_free(struct log *log) {
    index_free(&log->index);
    budget_add_loose(log->share, -(int64_t)log->loose);
    retention_discard(log, log->spares, true);
    retention_discard(log, log->segments, false);
    budget_leave(log->share);
    budget_announce(log->budget);
    metric_add(&failed_logs, -(int64_t)log->failed);
    pthread_cond_destroy(&log->idle);
    pthread_mutex_destroy(&log->mutex);
    pthread_mutex_destroy(&log->io);
    free(log->failure);
    free(log->folder.path);
    free(log);
}

enum status log_open(struct log_service *service, const char *folder,
                     const struct log_options *options, struct log **out, struct error *err) {
    if (strlen(folder) > FOLDER_MAX_PATH)
        return error_set(err, STATUS_TOO_LARGE, "the path of the log's folder is too long");
    struct log *log = malloc(sizeof *log);
    struct share *share = log ? budget_join(&service->budget, options->tenant) : NULL;
    if (!share) {
        free(log);
        return error_no_memory(err);
    }
    *log = (struct log){
        .service = service,
        .config = &service->config,
        .budget = &service->budget,
        .reserve = &service->reserve,
        .share = share,
        .folder = {service->config.fs, strdup(folder)},
        .changed = options->changed,
        .context = options->context,
        .notes = options->published,
        .index = {.share = share, .cache = &service->cache},
        .generation = 1,
        .queue_end = &log->queue,
    };
    pthread_mutex_init(&log->io, NULL);
    pthread_mutex_init(&log->mutex, NULL);
    condition_init(&log->idle);
    enum status status = log->folder.path ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < options->table_count; i++)
        status = index_add_table(&log->index, options->tables[i], err);
    if (!status)
        status = recovery_run(log, options, err);
    if (status) {
        log_free(log);
        return error_prefix(err, "opening the log");
    }
    retention_sweep(log, 0);
    service_enrol(log);
    *out = log;
    return STATUS_OK;
}

void log_end_task(struct log *log) {
    if (--log->tasks == 0)
        pthread_cond_broadcast(&log->idle);
}

void log_close(struct log *log) {
    if (!log)
        return;
    pthread_mutex_lock(&log->mutex);
    while (log->tasks > 0)
        pthread_cond_wait(&log->idle, &log->mutex);
    assert(!log->oldest_pin && !log->queue);
    pthread_mutex_unlock(&log->mutex);
    service_withdraw(log);

    /* With its end on record, damage to the last group cannot be mistaken for a torn write. */
    struct error err;
    pthread_mutex_lock(&log->io);
    if (rotation_seal(log, &err))
        logging_warning("log_seal_failed", "%s", err.message);
    pthread_mutex_unlock(&log->io);
    log_free(log);
}

enum status log_add_table(struct log *log, uint64_t table, struct error *err) {
    pthread_mutex_lock(&log->mutex);
    enum status status = index_add_table(&log->index, (struct log_progress){.table = table}, err);
    pthread_mutex_unlock(&log->mutex);
    return status;
}

uint64_t log_drop_table(struct log *log, uint64_t table) {
    pthread_mutex_lock(&log->mutex);
    const struct table *found = index_find(&log->index, table);
    uint64_t unpublished = found ? found->assigned.rows - found->published.rows : 0;
    index_drop_table(&log->index, table);
    retention_release(log);
    pthread_mutex_unlock(&log->mutex);
    return unpublished;
}

struct log_position log_end(struct log *log) {
    pthread_mutex_lock(&log->mutex);
    struct log_position end = log->end;
    pthread_mutex_unlock(&log->mutex);
    return end;
}

void log_fail(struct log *log, const struct error *cause) {
    logging_error("log_failed", "%s refuses writes until Weir restarts: %s", log->folder.path,
                  cause->message);
    pthread_mutex_lock(&log->mutex);
    if (!log->failed) {
        log->failed = true;
        metric_add(&failed_logs, 1);
        if ((log->failure = malloc(sizeof *log->failure)))
            *log->failure = *cause;
    }
    pthread_mutex_unlock(&log->mutex);
}

enum status log_check_health(const struct log *log, struct error *err) {
    if (!log->failed)
        return STATUS_OK;
    return error_set(
        err, STATUS_UNAVAILABLE,
        "the log refuses writes until Weir restarts, because a write or sync failed: %s",
        log->failure ? log->failure->message : "see the server's messages");
}

enum status log_health(struct log *log, struct error *err) {
    pthread_mutex_lock(&log->mutex);
    enum status status = log_check_health(log, err);
    pthread_mutex_unlock(&log->mutex);
    return status;
}

bool log_wants_space(struct log *log) {
    return budget_is_short(log->share);
}

bool log_is_crowded(const struct log *log) {
    return budget_is_crowded(log->budget);
}

bool log_table_backlog(struct log *log, uint64_t table, struct log_position end,
                       struct log_backlog *out) {
    pthread_mutex_lock(&log->mutex);
    const struct table *found = index_find(&log->index, table);
    if (found)
        *out = table_backlog(found, log_position_before(log->end, end) ? log->end : end);
    pthread_mutex_unlock(&log->mutex);
    return found != NULL;
}

uint64_t log_table_next_offset(struct log *log, uint64_t table) {
    pthread_mutex_lock(&log->mutex);
    const struct table *found = index_find(&log->index, table);
    uint64_t next =
        found ? MAX(table_backlog(found, log->end).durable.next_offset, found->spanned) : 0;
    pthread_mutex_unlock(&log->mutex);
    return next;
}
