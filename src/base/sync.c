#include "base/sync.h"

#include <errno.h>

#include "base/clock.h"
#include "base/pool.h"
#include "base/thread.h"

void condition_init(pthread_cond_t *condition) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline) {
    struct timespec when = {deadline / MICROS_PER_SECOND, deadline % MICROS_PER_SECOND * 1000};
    return pthread_cond_timedwait(condition, mutex, &when) != ETIMEDOUT;
}

static void open_latch(void *context, const struct error *err) {
    struct latch *latch = context;
    pthread_mutex_lock(&latch->mutex);
    if (err)
        latch->error = *err;
    latch->open = true;
    pthread_cond_signal(&latch->opened);
    pthread_mutex_unlock(&latch->mutex);
}

struct completion latch_start(struct latch *latch) {
    pthread_mutex_init(&latch->mutex, NULL);
    pthread_cond_init(&latch->opened, NULL);
    latch->open = false;
    latch->error.status = STATUS_OK;
    return (struct completion){open_latch, latch};
}

enum status latch_wait(struct latch *latch, struct error *err) {
    thread_will_block();
    pool_release_last();
    pthread_mutex_lock(&latch->mutex);
    while (!latch->open)
        pthread_cond_wait(&latch->opened, &latch->mutex);
    pthread_mutex_unlock(&latch->mutex);
    pthread_cond_destroy(&latch->opened);
    pthread_mutex_destroy(&latch->mutex);
    if (latch->error.status != STATUS_OK)
        *err = latch->error;
    return latch->error.status;
}
