#include "lake/publisher.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/logging.h"
#include "base/metrics.h"
#include "base/sync.h"

METRIC(commit_time, METRIC_DURATION, "weir_publish_commit_seconds",
       "Time to commit one publication to DuckLake.");
METRIC(conflicts, METRIC_COUNTER, "weir_publish_conflicts_total",
       "Commits that met another writer, and were tried again.");
METRIC(commit_failures, METRIC_COUNTER, "weir_publish_commit_failures_total",
       "Commits that failed for any other reason.");

/* The log's news is looked at this often at most, however many commits it makes. */
#define NEWS_DELAY (4 * MICROS_PER_MILLI)
/* Finished files wait this long for the rest of their round, unless the log wants space. */
#define STRAGGLER_WAIT (30 * MICROS_PER_SECOND)
/* While the log wants space, which another catalog may be holding, rounds are this far apart. */
#define PRESSURE_INTERVAL (100 * MICROS_PER_MILLI)
#define RETRY_LEAST (10 * MICROS_PER_MILLI)
#define RETRY_MOST_CONFLICT (500 * MICROS_PER_MILLI)
#define RETRY_MOST (10 * MICROS_PER_SECOND)

enum {
    MAX_UNSAVED_RECEIPTS = 20000 /* about 1 MB in one statement */
};

struct need {
    const struct stream *stream; /* NULL once dropped */
    uint64_t next_offset;
};

struct flush {
    struct flush *next;
    struct completion done;
    uint64_t table; /* or 0 for all */
    int64_t since;
    uint64_t round;  /* that took it up; 0 until then */
    uint64_t commit; /* it waits for this one or a later to succeed */
    struct need *needs;
    size_t need_count;
    struct error loss; /* becomes the outcome, once the other streams are published */
    struct error outcome;
};

struct publisher {
    struct stream_context context; /* whose mutex guards the rest */
    struct catalog *catalog;
    struct receipts *receipts;
    struct publisher_listener listener;
    struct stream **streams;
    size_t stream_count;
    struct flush *flushes;
    bool stopped;
    int64_t next_pressure_round;

    struct task committer;
    bool committing, commit_wanted;
    bool held, commit_owed;        /* one that a hold put off comes before the next hold */
    int64_t ready_since;           /* when something first waited for a commit, or 0 */
    uint64_t started, succeeded;   /* the numbers of the last such commits */
    struct log_position saved;     /* in the lake's last checkpoint */
    _Atomic uint64_t commit_phase; /* needs no mutex */
    struct {
        unsigned count; /* in a row */
        uint64_t round; /* in which the last one began */
        int64_t retry_at;
        struct error error;
    } failed;
};

/* ---- Committing. ---- */

struct commit {
    struct catalog_offer *offers;
    struct stream **streams;
    struct log_progress *progress;
    size_t count;
    struct receipt_checkpoint checkpoint;
};

static enum status gather_offers(struct publisher *p, struct commit *c, struct error *err) {
    size_t count = 1;
    for (size_t i = 0; i < p->stream_count; i++)
        count += stream_can_offer(p->streams[i]);
    c->offers = calloc(count, sizeof *c->offers);
    c->streams = calloc(count, sizeof(struct stream *));
    c->progress = calloc(count, sizeof *c->progress);
    if (!c->offers || !c->streams || !c->progress)
        return error_no_memory(err);
    for (size_t i = 0; i < p->stream_count; i++)
        if (stream_offer(p->streams[i], &c->offers[c->count]))
            c->streams[c->count++] = p->streams[i];
    return STATUS_OK;
}

/* Without the mutex. The log lets go of nothing until the lake durably has it. */
static enum status publish(struct publisher *p, struct commit *c, struct log_position saved,
                           struct error *err) {
    struct log *log = p->context.log;
    c->checkpoint = receipts_checkpoint(p->receipts, log_end(log));
    if (log_position_before(c->checkpoint.position, saved))
        c->checkpoint.position = saved;
    int64_t start = clock_steady();
    enum status status = buffer_check(&c->checkpoint.stored, err);
    if (status == STATUS_OK)
        status = catalog_publish(p->catalog, c->offers, c->count, &c->checkpoint, err);
    if (status == STATUS_OK) {
        metric_observe(&commit_time, clock_steady() - start);
        receipts_mark_saved(p->receipts, &c->checkpoint);
    }
    if (status == STATUS_DISK_FULL)
        log_service_make_room(p->context.shared->config.logs);
    size_t moved = 0;
    for (size_t i = 0; i < c->count; i++)
        if (c->offers[i].held.next_offset > 0)
            c->progress[moved++] = c->offers[i].held;
    if (status == STATUS_OK || moved > 0)
        log_mark_published(log, c->progress, moved,
                           status == STATUS_OK ? c->checkpoint.position : saved);
    return status;
}

static void record_failure(struct publisher *p, uint64_t round, const struct error *err) {
    bool conflict = err->status == STATUS_CONFLICT;
    metric_add(conflict ? &conflicts : &commit_failures, 1);
    logging_write(conflict ? LOGGING_DEBUG : LOGGING_WARNING, "commit_failed",
                  "publishing %s will be tried again: %s", p->context.lake_name, err->message);
    p->failed.count++;
    p->failed.round = round;
    p->failed.error = *err;
    p->failed.retry_at =
        clock_steady() +
        backoff_delay(p->failed.count, RETRY_LEAST, conflict ? RETRY_MOST_CONFLICT : RETRY_MOST);
    p->commit_wanted = true;
}

static void record_success(struct publisher *p, const struct commit *c) {
    p->succeeded = p->started;
    p->saved = c->checkpoint.position;
    p->failed.count = 0;
    p->failed.retry_at = 0;
    for (size_t i = 0; i < p->stream_count; i++)
        if (stream_is_in_doubt(p->streams[i]))
            return;
    p->commit_phase++;
}

static void wake(struct publisher *p) {
    scheduler_set(p->context.shared->scheduler, &p->context.alarm, 0);
}

static void run_commit(struct task *task) {
    struct publisher *p = CONTAINER_OF(task, struct publisher, committer);
    struct commit c = {0};
    struct error err;
    pthread_mutex_lock(&p->context.mutex);
    uint64_t round = p->context.round;
    struct log_position saved = p->saved;
    p->started++;
    p->commit_wanted = false;
    p->ready_since = 0;
    p->commit_phase |= 1;
    enum status status = gather_offers(p, &c, &err);
    pthread_mutex_unlock(&p->context.mutex);

    if (status == STATUS_OK)
        status = publish(p, &c, saved, &err);
    /* Before any flush is answered, so that its caller finds the streams as the commit did. */
    p->listener.lake_read(p->listener.context);

    pthread_mutex_lock(&p->context.mutex);
    for (size_t i = 0; i < c.count; i++)
        stream_conclude(c.streams[i], &c.offers[i], status == STATUS_OK ? NULL : &err);
    if (status == STATUS_OK)
        record_success(p, &c);
    else
        record_failure(p, round, &err);
    wake(p);
    pthread_mutex_unlock(&p->context.mutex);

    buffer_free(&c.checkpoint.stored);
    free(c.progress);
    free(c.streams);
    free(c.offers);
    if (status == STATUS_OK &&
        catalog_tidy(p->catalog, receipts_horizon(p->receipts, clock_now()), &err) != STATUS_OK)
        logging_write(err.status == STATUS_CONFLICT ? LOGGING_DEBUG : LOGGING_WARNING,
                      "tidy_failed", "tidying %s is put off: %s", p->context.lake_name,
                      err.message);

    pthread_mutex_lock(&p->context.mutex);
    p->committing = false;
    wake(p);
    pthread_cond_broadcast(&p->context.changed);
    pthread_mutex_unlock(&p->context.mutex);
}

/* ---- Planning: one pass over everything, whenever anything has happened. ---- */

struct pass {
    int64_t now, wall_time;
    struct log_position end;
    int64_t wake_at;
};

/* Whether the steady time has come. If not, the next pass is no later. */
static bool reached(struct pass *pass, int64_t time) {
    if (time > pass->now)
        pass->wake_at = MIN(pass->wake_at, time);
    return time <= pass->now;
}

static bool is_older(struct pass *pass, int64_t wall_time, int64_t age) {
    int64_t left = age - MAX(0, pass->wall_time - wall_time);
    return reached(pass, pass->now + MIN(left, MICROS_PER_DAY));
}

static struct log_backlog backlog_of(const struct stream *s, struct log_position end) {
    struct log_backlog backlog;
    if (log_table_backlog(s->context->log, s->table->id, end, &backlog))
        return backlog;
    return (struct log_backlog){.durable = s->published, .published = s->published};
}

/* Whether every due row is in a finished file. Nobody waits for a stream that has been failing. */
static bool round_is_over(const struct publisher *p) {
    for (size_t i = 0; i < p->stream_count; i++) {
        const struct stream *s = p->streams[i];
        if (!s->suspended && s->failures == 0 && stream_ready_offset(s) < s->target)
            return false;
    }
    return true;
}

static void start_commit(struct publisher *p) {
    p->committing = true;
    p->commit_owed = false;
    pool_submit(p->context.shared->committers, &p->committer);
}

static void plan_commit(struct publisher *p, struct pass *pass, bool round_over) {
    p->commit_owed = false;
    if (p->committing)
        return;
    int64_t since;
    uint64_t unsaved = receipts_unsaved(p->receipts, &since);
    /* Receipts usually ride with their rows, so they wait a little longer than those. */
    int64_t interval = p->context.shared->config.publish_interval;
    bool wanted = p->commit_wanted || unsaved >= MAX_UNSAVED_RECEIPTS ||
                  (unsaved > 0 && is_older(pass, since, interval + interval / 4));
    for (size_t i = 0; !wanted && i < p->stream_count; i++)
        wanted = stream_can_offer(p->streams[i]);
    if (!wanted)
        return;
    if (!p->ready_since)
        p->ready_since = pass->now;
    int64_t wait = log_wants_space(p->context.log) ? PRESSURE_INTERVAL : STRAGGLER_WAIT;
    if (!(round_over || reached(pass, p->ready_since + wait)) || !reached(pass, p->failed.retry_at))
        return;
    if (p->held)
        p->commit_owed = true;
    else
        start_commit(p);
}

static bool covers(uint64_t table, const struct stream *s) {
    return table == 0 || table == s->table->id;
}

/* The newest flushes are first. */
static bool has_new_flush(const struct publisher *p, const struct stream *s) {
    for (const struct flush *flush = p->flushes; flush && !flush->round; flush = flush->next)
        if (covers(flush->table, s))
            return true;
    return false;
}

static void take_up_flush(struct publisher *p, struct flush *flush) {
    int64_t since;
    flush->round = p->context.round;
    flush->since = clock_steady();
    if (!(flush->needs = calloc(p->stream_count + 1, sizeof *flush->needs))) {
        error_format(&flush->outcome, STATUS_NO_MEMORY, "out of memory");
        return;
    }
    for (size_t i = 0; i < p->stream_count; i++) {
        struct stream *s = p->streams[i];
        if (!covers(flush->table, s))
            continue;
        s->retry_at = 0;
        if (!s->removed && s->target > s->published.next_offset)
            flush->needs[flush->need_count++] = (struct need){s, s->target};
    }
    p->failed.retry_at = 0;
    if (flush->table == 0 && receipts_unsaved(p->receipts, &since) > 0) {
        flush->commit = p->started + 1;
        p->commit_wanted = true;
    }
}

/* Makes due the rows of every stream whose oldest has waited `age`. A stream's last cut must be
 * published before time or pressure makes another, or a lake that is down would get tiny files. */
static void start_round(struct publisher *p, struct pass *pass, int64_t age, bool flushing) {
    p->context.round++;
    for (size_t i = 0; i < p->stream_count; i++) {
        struct stream *s = p->streams[i];
        struct log_backlog backlog = backlog_of(s, pass->end);
        if (flushing ? has_new_flush(p, s)
                     : (s->target <= s->published.next_offset && backlog.oldest_time &&
                        (age == 0 || pass->wall_time - backlog.oldest_time >= age)))
            s->target = backlog.durable.next_offset;
    }
    for (struct flush *flush = p->flushes; flush; flush = flush->next)
        if (!flush->round)
            take_up_flush(p, flush);
}

static bool some_stream_is_old(const struct publisher *p, struct pass *pass) {
    for (size_t i = 0; i < p->stream_count; i++) {
        const struct stream *s = p->streams[i];
        int64_t oldest = backlog_of(s, pass->end).oldest_time;
        if (oldest && s->target <= s->published.next_offset &&
            is_older(pass, oldest, p->context.shared->config.publish_interval))
            return true;
    }
    return false;
}

static void plan_round(struct publisher *p, struct pass *pass) {
    if (p->flushes && !p->flushes->round) {
        start_round(p, pass, 0, true);
    } else if (log_wants_space(p->context.log) && reached(pass, p->next_pressure_round)) {
        p->next_pressure_round = pass->now + PRESSURE_INTERVAL;
        start_round(p, pass, 0, false);
        p->commit_wanted |= !p->committing && log_position_before(p->saved, pass->end);
    } else if (some_stream_is_old(p, pass)) {
        /* Taking the nearly due along brings streams into step, and so into the same commits. */
        start_round(p, pass, p->context.shared->config.publish_interval / 2, false);
        pass->wake_at = pass->now; /* to find out when the others will be due */
    }
}

/* Whether the flush has its answer. A failed stream does not cut short the wait for the others. */
static bool judge_flush(const struct publisher *p, const struct pass *pass, struct flush *flush) {
    if (!flush->round || flush->outcome.status != STATUS_OK)
        return flush->round;
    const struct stream *failed = NULL;
    bool waiting = p->succeeded < flush->commit;
    for (size_t i = 0; i < flush->need_count; i++) {
        const struct stream *s = flush->needs[i].stream;
        if (!s || s->published.next_offset >= flush->needs[i].next_offset)
            continue;
        if (s->failures > 0 && s->failed_round >= flush->round)
            failed = s;
        else
            waiting = true;
    }
    if (!waiting && flush->loss.status != STATUS_OK)
        flush->outcome = flush->loss;
    else if (!waiting && failed)
        error_format(&flush->outcome, failed->last_error.status, "cannot publish table \"%s\": %s",
                     failed->table->name, failed->last_error.message);
    if (!waiting || p->failed.count == 0 || p->failed.round < flush->round)
        return !waiting;
    /* A first failure may turn out to have committed. */
    if (p->failed.error.status == STATUS_CONFLICT ? pass->now - flush->since < CATALOG_PATIENCE
                                                  : p->failed.count < 2)
        return false;
    error_format(&flush->outcome, p->failed.error.status, "cannot publish: %s",
                 p->failed.error.message);
    return true;
}

static struct flush *take_answered(struct publisher *p, const struct pass *pass) {
    struct flush *answered = NULL;
    for (struct flush **link = &p->flushes, *flush; (flush = *link);) {
        if (judge_flush(p, pass, flush)) {
            *link = flush->next;
            flush->next = answered;
            answered = flush;
        } else {
            link = &flush->next;
        }
    }
    return answered;
}

static void answer(struct flush *flush) {
    for (struct flush *next; flush; flush = next) {
        next = flush->next;
        completion_run(flush->done, flush->outcome.status == STATUS_OK ? NULL : &flush->outcome);
        free(flush->needs);
        free(flush);
    }
}

static void advance_streams(struct publisher *p, struct pass *pass) {
    for (size_t i = 0; i < p->stream_count; i++) {
        struct stream *s = p->streams[i];
        struct log_backlog backlog = backlog_of(s, pass->end);
        if (s->retry_at && reached(pass, s->retry_at))
            s->retry_at = 0;
        stream_advance(s, &backlog, pass->end);
    }
}

static void destroy_removed_streams(struct publisher *p) {
    size_t kept = 0;
    for (size_t i = 0; i < p->stream_count; i++) {
        struct stream *s = p->streams[i];
        if (s->removed && stream_is_idle(s)) {
            stream_destroy(s);
            p->commit_wanted = true; /* the log frees its segments only at a checkpoint */
        } else {
            p->streams[kept++] = s;
        }
    }
    p->stream_count = kept;
}

static void plan(struct alarm *alarm) {
    struct publisher *p = CONTAINER_OF(alarm, struct publisher, context.alarm);
    struct flush *answered = NULL;
    pthread_mutex_lock(&p->context.mutex);
    if (p->context.log && !p->stopped) {
        struct pass pass = {clock_steady(), clock_now(), log_end(p->context.log), NEVER};
        destroy_removed_streams(p);
        if (round_is_over(p)) {
            /* Before the next round begins, or a run of flushes would put it off for ever. */
            plan_commit(p, &pass, true);
            plan_round(p, &pass);
        }
        advance_streams(p, &pass);
        plan_commit(p, &pass, round_is_over(p));
        answered = take_answered(p, &pass);
        scheduler_set(p->context.shared->scheduler, alarm, pass.wake_at);
    }
    pthread_mutex_unlock(&p->context.mutex);
    answer(answered);
}

void publisher_log_changed(void *context) {
    struct publisher *p = context;
    scheduler_set(p->context.shared->scheduler, &p->context.alarm, clock_steady() + NEWS_DELAY);
}

/* ---- Callers' side. ---- */

static void refuse_flush(struct flush *flush) {
    error_format(&flush->outcome, STATUS_UNAVAILABLE, "the catalog is closing");
}

void publisher_flush(struct publisher *p, uint64_t table, struct completion done) {
    struct flush *flush = calloc(1, sizeof *flush);
    if (!flush) {
        completion_run(done, &(struct error){STATUS_NO_MEMORY, "out of memory"});
        return;
    }
    flush->done = done;
    flush->table = table;
    pthread_mutex_lock(&p->context.mutex);
    bool stopped = p->stopped;
    if (!stopped) {
        flush->next = p->flushes;
        p->flushes = flush;
        wake(p);
    }
    pthread_mutex_unlock(&p->context.mutex);
    if (stopped) {
        refuse_flush(flush);
        answer(flush);
    }
}

enum status publisher_report(struct publisher *p, struct lake_stream **out, size_t *count,
                             struct error *err) {
    pthread_mutex_lock(&p->context.mutex);
    struct log_position end = log_end(p->context.log);
    struct lake_stream *report = calloc(p->stream_count + 1, sizeof *report);
    size_t reported = 0;
    for (size_t i = 0; report && i < p->stream_count; i++) {
        const struct stream *s = p->streams[i];
        if (s->removed || definition_is_draft(s->table))
            continue;
        struct log_backlog backlog = backlog_of(s, end);
        report[reported++] = (struct lake_stream){
            .table = lake_table_retain(s->table),
            .acked_rows = backlog.durable.rows,
            .published_rows = backlog.published.rows,
            .lag_bytes = backlog.size,
            .lag_micros = backlog.oldest_time ? MAX(0, clock_now() - backlog.oldest_time) : 0,
            .last_error = s->last_error};
    }
    if (report) {
        *out = report;
        *count = reported;
    }
    pthread_mutex_unlock(&p->context.mutex);
    return report ? STATUS_OK : error_no_memory(err);
}

uint64_t publisher_commit_phase(const struct publisher *p) {
    return p->commit_phase;
}

enum status publisher_add(struct publisher *p, struct lake_table *table,
                          struct log_progress published, struct error *err) {
    struct stream *s = stream_create(&p->context, table, published);
    pthread_mutex_lock(&p->context.mutex);
    struct stream **streams =
        s ? reallocarray(p->streams, p->stream_count + 1, sizeof(struct stream *)) : NULL;
    if (streams) {
        streams[p->stream_count++] = s;
        p->streams = streams;
    }
    pthread_mutex_unlock(&p->context.mutex);
    if (streams)
        return STATUS_OK;
    stream_destroy(s);
    return error_no_memory(err);
}

static struct stream *find_stream(const struct publisher *p, uint64_t table) {
    for (size_t i = 0; i < p->stream_count; i++)
        if (p->streams[i]->table->id == table && !p->streams[i]->removed)
            return p->streams[i];
    return NULL;
}

void publisher_suspend(struct publisher *p, uint64_t table) {
    pthread_mutex_lock(&p->context.mutex);
    struct stream *s = find_stream(p, table);
    if (s)
        stream_suspend(s);
    wake(p);
    while ((s = find_stream(p, table)) && !stream_is_idle(s))
        pthread_cond_wait(&p->context.changed, &p->context.mutex);
    pthread_mutex_unlock(&p->context.mutex);
}

void publisher_resume(struct publisher *p, uint64_t table) {
    pthread_mutex_lock(&p->context.mutex);
    struct stream *s = find_stream(p, table);
    if (s)
        s->suspended = false;
    wake(p);
    pthread_mutex_unlock(&p->context.mutex);
}

void publisher_redefine(struct publisher *p, struct lake_table *table) {
    pthread_mutex_lock(&p->context.mutex);
    struct stream *s = find_stream(p, table->id);
    if (s)
        stream_redefine(s, table);
    wake(p);
    pthread_mutex_unlock(&p->context.mutex);
}

enum status publisher_hold(struct publisher *p, uint64_t table, int64_t deadline,
                           struct error *err) {
    enum status status = STATUS_OK;
    pthread_mutex_lock(&p->context.mutex);
    p->held = true;
    while (status == STATUS_OK && p->committing)
        if (!condition_wait_until(&p->context.changed, &p->context.mutex, deadline))
            status = error_set(err, STATUS_BUSY, "gave up waiting for a publication of \"%s\"",
                               p->context.lake_name);
    for (size_t i = 0; status == STATUS_OK && i < p->stream_count; i++)
        if (covers(table, p->streams[i]) && stream_is_in_doubt(p->streams[i]))
            status = error_set(err, STATUS_BUSY, "cannot publish: %s", p->failed.error.message);
    pthread_mutex_unlock(&p->context.mutex);
    return status;
}

void publisher_release(struct publisher *p) {
    pthread_mutex_lock(&p->context.mutex);
    p->held = false;
    if (p->commit_owed && !p->stopped)
        start_commit(p);
    pthread_mutex_unlock(&p->context.mutex);
}

static void forget_need(struct flush *flush, const struct stream *s, bool lost) {
    for (struct need *need = flush->needs; need && need < flush->needs + flush->need_count;
         need++) {
        if (need->stream != s)
            continue;
        need->stream = NULL;
        if (lost && s->published.next_offset < need->next_offset)
            error_format(&flush->loss, STATUS_NO_TABLE,
                         "table \"%s\" was dropped outside Weir, and its unpublished rows with it",
                         s->table->name);
    }
}

void publisher_remove(struct publisher *p, uint64_t table, bool lost) {
    pthread_mutex_lock(&p->context.mutex);
    struct stream *s = find_stream(p, table);
    if (s) {
        stream_suspend(s);
        s->removed = true;
        for (struct flush *flush = p->flushes; flush; flush = flush->next)
            forget_need(flush, s, lost);
    }
    wake(p);
    pthread_mutex_unlock(&p->context.mutex);
}

void publisher_look_again(struct publisher *p) {
    pthread_mutex_lock(&p->context.mutex);
    if (!p->stopped) {
        p->commit_wanted = true;
        wake(p);
    }
    pthread_mutex_unlock(&p->context.mutex);
}

enum status publisher_create(const struct publishing *shared, const char *lake_id,
                             const char *lake_name, struct catalog *catalog,
                             struct receipts *receipts, struct publisher_listener listener,
                             struct publisher **out, struct error *err) {
    struct publisher *p = malloc(sizeof *p);
    if (!p)
        return error_no_memory(err);
    *p = (struct publisher){.context = {shared, lake_id, lake_name, .alarm = {plan}},
                            .catalog = catalog,
                            .receipts = receipts,
                            .listener = listener,
                            .committer = {run_commit}};
    pthread_mutex_init(&p->context.mutex, NULL);
    condition_init(&p->context.changed);
    *out = p;
    return STATUS_OK;
}

void publisher_start(struct publisher *p, struct log *log, struct log_position saved) {
    pthread_mutex_lock(&p->context.mutex);
    p->context.log = log;
    p->saved = saved;
    wake(p);
    pthread_mutex_unlock(&p->context.mutex);
}

void publisher_stop(struct publisher *p) {
    pthread_mutex_lock(&p->context.mutex);
    p->stopped = true;
    struct flush *flushes = p->flushes;
    p->flushes = NULL;
    for (size_t i = 0; i < p->stream_count; i++)
        stream_suspend(p->streams[i]);
    while (p->committing)
        pthread_cond_wait(&p->context.changed, &p->context.mutex);
    for (size_t i = 0; i < p->stream_count; i++)
        while (!stream_is_idle(p->streams[i]))
            pthread_cond_wait(&p->context.changed, &p->context.mutex);
    pthread_mutex_unlock(&p->context.mutex);
    scheduler_cancel(p->context.shared->scheduler, &p->context.alarm);
    for (struct flush *flush = flushes; flush; flush = flush->next)
        refuse_flush(flush);
    answer(flushes);
}

void publisher_destroy(struct publisher *p) {
    if (!p)
        return;
    for (size_t i = 0; i < p->stream_count; i++)
        stream_destroy(p->streams[i]);
    free(p->streams);
    pthread_cond_destroy(&p->context.changed);
    pthread_mutex_destroy(&p->context.mutex);
    free(p);
}
