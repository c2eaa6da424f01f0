#include "log/budget.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/sync.h"

METRIC(disk_gauge, METRIC_GAUGE, "weir_log_disk_bytes", "Disk space that logs take.");
METRIC(disk_limit_gauge, METRIC_GAUGE, "weir_log_disk_budget_bytes", "The logs' disk budget.");
METRIC(staged_gauge, METRIC_GAUGE, "weir_log_staged_bytes", "Memory in uncommitted writes.");
METRIC(index_gauge, METRIC_GAUGE, "weir_log_index_bytes", "Memory in the logs' indexes.");
METRIC(memory_limit_gauge, METRIC_GAUGE, "weir_log_memory_budget_bytes",
       "The budget for staged writes, indexes and cached rows.");
METRIC(waits, METRIC_COUNTER, "weir_log_waits_total", "Times that writes waited for a budget.");

#define MIN_INDEX_LIMIT (256 * KIB)
#define SHORTAGE_TIME MICROS_PER_SECOND

void budget_init(struct budget *budget, const struct log_config *config) {
    *budget = (struct budget){
        .disk_limit = config->disk_budget,
        .memory_limit = config->memory_budget,
        .index_limit = MAX(config->memory_budget / 4, MIN_INDEX_LIMIT),
    };
    pthread_mutex_init(&budget->mutex, NULL);
    condition_init(&budget->announced);
    condition_init(&budget->parked_changed);
    metric_set(&disk_limit_gauge, (int64_t)budget->disk_limit);
    metric_set(&memory_limit_gauge, (int64_t)budget->memory_limit);
}

void budget_free(struct budget *budget) {
    pthread_cond_destroy(&budget->parked_changed);
    pthread_cond_destroy(&budget->announced);
    pthread_mutex_destroy(&budget->mutex);
}

struct share *budget_join(struct budget *budget, int64_t tenant) {
    pthread_mutex_lock(&budget->mutex);
    struct share *share = budget->shares;
    while (share && share->tenant != tenant)
        share = share->next;
    if (!share && (share = malloc(sizeof *share))) {
        *share = (struct share){budget, tenant, .next = budget->shares};
        budget->shares = share;
        budget->share_count++;
    }
    if (share)
        share->logs++;
    pthread_mutex_unlock(&budget->mutex);
    return share;
}

void budget_leave(struct share *share) {
    struct budget *budget = share->budget;
    pthread_mutex_lock(&budget->mutex);
    if (--share->logs == 0) {
        struct share **link = &budget->shares;
        while (*link != share)
            link = &(*link)->next;
        *link = share->next;
        budget->share_count--;
        free(share);
    }
    pthread_mutex_unlock(&budget->mutex);
}

/* The counters change one at a time, so a part may seem larger than its whole for a moment. */
static uint64_t less(uint64_t whole, uint64_t part) {
    return whole - MIN(whole, part);
}

static uint64_t held_disk(const struct usage *used) {
    return less(used->disk, used->loose);
}

/* How much of `limit` a tenant may hold, given what it and all hold. */
static uint64_t allowed(const struct share *share, uint64_t limit, uint64_t own, uint64_t all) {
    return share->budget->share_count > 1 ? less(limit, less(all, own)) / 4 * 3 : limit;
}

static uint64_t allowed_disk(const struct share *share) {
    const struct budget *budget = share->budget;
    return allowed(share, budget->disk_limit, held_disk(&share->used), held_disk(&budget->used));
}

static uint64_t allowed_index(const struct share *share) {
    const struct budget *budget = share->budget;
    return allowed(share, budget->index_limit, share->used.index, budget->used.index);
}

static bool take(_Atomic uint64_t *counter, uint64_t size, uint64_t limit) {
    uint64_t used = *counter;
    while (used + size <= limit)
        if (atomic_compare_exchange_weak(counter, &used, used + size))
            return true;
    return false;
}

static uint64_t usable(uint64_t limit, bool sparing) {
    return sparing ? limit - limit / 8 : limit;
}

enum status budget_take_disk(struct share *share, uint64_t size, bool sparing, struct error *err) {
    struct budget *budget = share->budget;
    bool fair =
        take(&share->used.disk, size, share->used.loose + usable(allowed_disk(share), sparing));
    if (fair && take(&budget->used.disk, size, usable(budget->disk_limit, sparing))) {
        metric_add(&disk_gauge, (int64_t)size);
        return STATUS_OK;
    }
    if (fair)
        share->used.disk -= size;
    return error_set(err, STATUS_BUSY,
                     "%sthe log's disk budget of %" PRIu64
                     " bytes is used up until more rows are published: retry",
                     budget->share_count > 1 ? "this tenant's share of " : "", budget->disk_limit);
}

enum status budget_check_index(const struct share *share, struct error *err) {
    if (share->used.index < allowed_index(share))
        return STATUS_OK;
    return error_set(err, STATUS_BUSY,
                     "%sthe log's memory budget is used up until more rows are published: retry",
                     share->budget->share_count > 1 ? "this tenant's share of " : "");
}

void budget_add_disk(struct share *share, int64_t change) {
    share->used.disk += (uint64_t)change;
    share->budget->used.disk += (uint64_t)change;
    metric_add(&disk_gauge, change);
}

void budget_add_loose(struct share *share, int64_t change) {
    share->used.loose += (uint64_t)change;
    share->budget->used.loose += (uint64_t)change;
}

void budget_add_staged(struct budget *budget, int64_t change) {
    budget->staged += (uint64_t)change;
    metric_add(&staged_gauge, change);
}

void budget_add_index(struct share *share, int64_t change) {
    share->used.index += (uint64_t)change;
    share->budget->used.index += (uint64_t)change;
    metric_add(&index_gauge, change);
}

bool budget_can_stage(const struct budget *budget) {
    return budget->staged <= budget->memory_limit / 2;
}

bool budget_is_crowded(const struct budget *budget) {
    return budget->staged > budget->memory_limit / 4;
}

uint64_t budget_cache_limit(const struct budget *budget) {
    uint64_t taken = budget->staged + budget->used.index;
    return budget->memory_limit - MIN(taken, budget->memory_limit);
}

static bool is_short(const struct usage *used, uint64_t disk_limit, uint64_t index_limit) {
    return used->waiters > 0 || used->index > index_limit / 2 ||
           held_disk(used) > disk_limit / 4 * 3 || clock_steady() < used->short_until;
}

/* Another tenant's shortage may last, and is worth small files only from those who hold much. */
bool budget_is_short(const struct share *share) {
    const struct budget *budget = share->budget;
    bool holds_much = held_disk(&share->used) > budget->disk_limit / 16 ||
                      share->used.index > budget->index_limit / 16;
    return is_short(&share->used, allowed_disk(share), allowed_index(share)) ||
           (holds_much && is_short(&budget->used, budget->disk_limit, budget->index_limit));
}

void budget_note_shortage(struct share *share) {
    share->used.short_until = share->budget->used.short_until = clock_steady() + SHORTAGE_TIME;
}

static void count_waiters(struct share *share, int change) {
    share->used.waiters += (unsigned)change;
    share->budget->used.waiters += (unsigned)change;
}

uint64_t budget_version(const struct budget *budget) {
    return budget->version;
}

bool budget_wait(struct share *share, uint64_t seen, int64_t deadline) {
    struct budget *budget = share->budget;
    metric_add(&waits, 1);
    pthread_mutex_lock(&budget->mutex);
    count_waiters(share, 1);
    bool in_time = clock_steady() < deadline;
    while (in_time && budget->version == seen)
        in_time = condition_wait_until(&budget->announced, &budget->mutex, deadline);
    count_waiters(share, -1);
    pthread_mutex_unlock(&budget->mutex);
    return in_time;
}

void budget_park(struct parking *parking, uint64_t seen) {
    struct budget *budget = parking->share->budget;
    metric_add(&waits, 1);
    pthread_mutex_lock(&budget->mutex);
    if (budget->version != seen) {
        pool_submit(parking->pool, parking->task);
    } else {
        parking->next = budget->parked;
        budget->parked = parking;
        count_waiters(parking->share, 1);
        pthread_cond_signal(&budget->parked_changed);
    }
    pthread_mutex_unlock(&budget->mutex);
}

/* Resumes the tasks that are due by `time`, and returns the earliest deadline of the rest. */
static int64_t resume(struct budget *budget, int64_t time) {
    int64_t earliest = INT64_MAX;
    for (struct parking **link = &budget->parked; *link;) {
        struct parking *parking = *link;
        if (parking->deadline > time) {
            earliest = MIN(earliest, parking->deadline);
            link = &parking->next;
            continue;
        }
        *link = parking->next;
        count_waiters(parking->share, -1);
        pool_submit(parking->pool, parking->task);
    }
    return earliest;
}

void budget_announce(struct budget *budget) {
    pthread_mutex_lock(&budget->mutex);
    budget->version++;
    resume(budget, INT64_MAX);
    pthread_cond_broadcast(&budget->announced);
    pthread_mutex_unlock(&budget->mutex);
}

bool budget_watch(struct budget *budget, int64_t until) {
    pthread_mutex_lock(&budget->mutex);
    for (int64_t now; !budget->stopping && (now = clock_steady()) < until;) {
        int64_t earliest = resume(budget, now);
        condition_wait_until(&budget->parked_changed, &budget->mutex, MIN(earliest, until));
    }
    bool running = !budget->stopping;
    pthread_mutex_unlock(&budget->mutex);
    return running;
}

void budget_stop(struct budget *budget) {
    pthread_mutex_lock(&budget->mutex);
    budget->stopping = true;
    pthread_cond_signal(&budget->parked_changed);
    pthread_mutex_unlock(&budget->mutex);
}
