#include "log/budget.h"

#include <inttypes.h>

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

enum status budget_take_disk(struct budget *budget, uint64_t size, uint64_t headroom,
                             struct error *err) {
    uint64_t used = budget->disk;
    do {
        if (used + size + headroom > budget->disk_limit)
            return error_set(err, STATUS_BUSY,
                             "the log's disk budget of %" PRIu64
                             " bytes is used up until more rows are published: retry",
                             budget->disk_limit);
    } while (!atomic_compare_exchange_weak(&budget->disk, &used, used + size));
    metric_add(&disk_gauge, (int64_t)size);
    return STATUS_OK;
}

enum status budget_check_index(struct budget *budget, struct error *err) {
    if (budget->index < budget->index_limit)
        return STATUS_OK;
    return error_set(err, STATUS_BUSY,
                     "the log's memory budget is used up until more rows are published: retry");
}

void budget_add_disk(struct budget *budget, int64_t change) {
    budget->disk += (uint64_t)change;
    metric_add(&disk_gauge, change);
}

void budget_add_staged(struct budget *budget, int64_t change) {
    budget->staged += (uint64_t)change;
    metric_add(&staged_gauge, change);
}

void budget_add_index(struct budget *budget, int64_t change) {
    budget->index += (uint64_t)change;
    metric_add(&index_gauge, change);
}

bool budget_can_stage(const struct budget *budget) {
    return budget->staged <= budget->memory_limit / 2;
}

uint64_t budget_cache_limit(const struct budget *budget) {
    uint64_t taken = budget->staged + budget->index;
    return budget->memory_limit - MIN(taken, budget->memory_limit);
}

bool budget_is_short(const struct budget *budget) {
    return budget->waiters > 0 || budget->index > budget->index_limit / 2 ||
           budget->disk > budget->loose + budget->disk_limit / 4 * 3 ||
           clock_steady() < budget->short_until;
}

void budget_note_shortage(struct budget *budget) {
    budget->short_until = clock_steady() + SHORTAGE_TIME;
}

uint64_t budget_version(const struct budget *budget) {
    return budget->version;
}

bool budget_wait(struct budget *budget, uint64_t seen, int64_t deadline) {
    metric_add(&waits, 1);
    pthread_mutex_lock(&budget->mutex);
    budget->waiters++;
    bool in_time = clock_steady() < deadline;
    while (in_time && budget->version == seen)
        in_time = condition_wait_until(&budget->announced, &budget->mutex, deadline);
    budget->waiters--;
    pthread_mutex_unlock(&budget->mutex);
    return in_time;
}

void budget_park(struct budget *budget, struct parking *parking, uint64_t seen) {
    metric_add(&waits, 1);
    pthread_mutex_lock(&budget->mutex);
    if (budget->version != seen) {
        pool_submit(parking->pool, parking->task);
    } else {
        parking->next = budget->parked;
        budget->parked = parking;
        budget->waiters++;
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
        budget->waiters--;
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
