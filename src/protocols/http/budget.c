#include "protocols/http/budget.h"

#include <assert.h>

#include "base/metrics.h"

METRIC(buffered, METRIC_GAUGE, "weir_http_buffered_bytes", "Memory held for HTTP request bodies.");
METRIC(waiting, METRIC_GAUGE, "weir_http_uploads_waiting", "Uploads paused for want of memory.");

void http_budget_init(struct budget *budget, size_t limit) {
    *budget = (struct budget){.limit = limit, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

void http_budget_free(struct budget *budget) {
    assert(budget->used == 0 && !budget->waiters);
    pthread_mutex_destroy(&budget->mutex);
}

static bool take_if(struct budget *budget, size_t size, bool exempt) {
    if (!exempt && budget->used + size > budget->limit)
        return false;
    budget->used += size;
    metric_add(&buffered, (int64_t)size);
    return true;
}

bool budget_take(struct budget *budget, size_t size, size_t held) {
    pthread_mutex_lock(&budget->mutex);
    bool taken = take_if(
        budget, size, held + size <= BUDGET_FREE_SHARE || budget->used - held < budget->limit / 2);
    pthread_mutex_unlock(&budget->mutex);
    return taken;
}

/* The link that points to `waiter`, or else the last link. */
static struct budget_waiter **find(struct budget *budget, const struct budget_waiter *waiter) {
    struct budget_waiter **link = &budget->waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

bool budget_take_or_wait(struct budget *budget, struct budget_waiter *waiter) {
    pthread_mutex_lock(&budget->mutex);
    bool taken = !budget->waiters && take_if(budget, waiter->size, budget->used == 0);
    if (!taken) {
        waiter->next = NULL;
        *find(budget, NULL) = waiter;
        metric_add(&waiting, 1);
    }
    pthread_mutex_unlock(&budget->mutex);
    return taken;
}

static void serve_waiters_and_unlock(struct budget *budget) {
    struct budget_waiter *served = budget->waiters, *unserved = served;
    while (unserved && take_if(budget, unserved->size, budget->used == 0))
        unserved = unserved->next;
    budget->waiters = unserved;
    pthread_mutex_unlock(&budget->mutex);
    while (served != unserved) {
        struct completion granted = served->granted;
        served = served->next;
        metric_add(&waiting, -1);
        completion_run(granted, NULL);
    }
}

bool budget_stop_waiting(struct budget *budget, struct budget_waiter *waiter) {
    pthread_mutex_lock(&budget->mutex);
    struct budget_waiter **link = find(budget, waiter);
    bool found = *link != NULL;
    if (found) {
        *link = waiter->next;
        metric_add(&waiting, -1);
    }
    serve_waiters_and_unlock(budget);
    return found;
}

void budget_give(struct budget *budget, size_t size) {
    if (size == 0)
        return;
    metric_add(&buffered, -(int64_t)size);
    pthread_mutex_lock(&budget->mutex);
    budget->used -= size;
    serve_waiters_and_unlock(budget);
}

bool budget_has_waiters(struct budget *budget) {
    pthread_mutex_lock(&budget->mutex);
    bool any = budget->waiters != NULL;
    pthread_mutex_unlock(&budget->mutex);
    return any;
}
