#include "protocols/http/quota.h"

#include <assert.h>

#include "base/metrics.h"

METRIC(buffered, METRIC_GAUGE, "weir_http_buffered_bytes", "Memory held for HTTP request bodies.");
METRIC(waiting, METRIC_GAUGE, "weir_http_uploads_waiting", "Uploads paused for want of memory.");

void quota_init(struct quota *quota, size_t limit) {
    *quota = (struct quota){.limit = limit, .mutex = PTHREAD_MUTEX_INITIALIZER};
}

void quota_free(struct quota *quota) {
    assert(quota->used == 0 && !quota->waiters);
    pthread_mutex_destroy(&quota->mutex);
}

static bool take_if(struct quota *quota, size_t size, bool exempt) {
    if (!exempt && quota->used + size > quota->limit)
        return false;
    quota->used += size;
    metric_add(&buffered, (int64_t)size);
    return true;
}

bool quota_take(struct quota *quota, size_t size, size_t held) {
    pthread_mutex_lock(&quota->mutex);
    bool taken = take_if(quota, size,
                         held + size <= QUOTA_FREE_SHARE || quota->used - held < quota->limit / 2);
    pthread_mutex_unlock(&quota->mutex);
    return taken;
}

/* The link that points to `waiter`, or else the last link. */
static struct quota_waiter **find(struct quota *quota, const struct quota_waiter *waiter) {
    struct quota_waiter **link = &quota->waiters;
    while (*link && *link != waiter)
        link = &(*link)->next;
    return link;
}

bool quota_take_or_wait(struct quota *quota, struct quota_waiter *waiter) {
    pthread_mutex_lock(&quota->mutex);
    bool taken = !quota->waiters && take_if(quota, waiter->size, quota->used == 0);
    if (!taken) {
        waiter->next = NULL;
        *find(quota, NULL) = waiter;
        metric_add(&waiting, 1);
    }
    pthread_mutex_unlock(&quota->mutex);
    return taken;
}

static void serve_waiters_and_unlock(struct quota *quota) {
    struct quota_waiter *served = quota->waiters, *unserved = served;
    while (unserved && take_if(quota, unserved->size, quota->used == 0))
        unserved = unserved->next;
    quota->waiters = unserved;
    pthread_mutex_unlock(&quota->mutex);
    while (served != unserved) {
        struct completion granted = served->granted;
        served = served->next;
        metric_add(&waiting, -1);
        completion_run(granted, NULL);
    }
}

bool quota_stop_waiting(struct quota *quota, struct quota_waiter *waiter) {
    pthread_mutex_lock(&quota->mutex);
    struct quota_waiter **link = find(quota, waiter);
    bool found = *link != NULL;
    if (found) {
        *link = waiter->next;
        metric_add(&waiting, -1);
    }
    serve_waiters_and_unlock(quota);
    return found;
}

void quota_give(struct quota *quota, size_t size) {
    if (size == 0)
        return;
    metric_add(&buffered, -(int64_t)size);
    pthread_mutex_lock(&quota->mutex);
    quota->used -= size;
    serve_waiters_and_unlock(quota);
}

bool quota_has_waiters(struct quota *quota) {
    pthread_mutex_lock(&quota->mutex);
    bool any = quota->waiters != NULL;
    pthread_mutex_unlock(&quota->mutex);
    return any;
}
