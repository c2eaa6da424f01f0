/* A server-wide allowance of memory, used either by waiting or by being refused. Any thread. */
#pragma once

#include <pthread.h>

#include "base/bytes.h"
#include "base/error.h"

/* What quota_take always lets a caller hold, so that large requests never shut out small ones. */
#define QUOTA_FREE_SHARE (128 * KIB)

struct quota_waiter {
    size_t size;
    struct completion granted; /* always a success */
    struct quota_waiter *next;
};

struct quota {
    size_t limit;
    pthread_mutex_t mutex; /* guards the rest */
    size_t used;
    struct quota_waiter *waiters; /* oldest first */
};

void quota_init(struct quota *quota, size_t limit);
void quota_free(struct quota *quota);

/* Takes `size` more for a caller that already holds `held`, or else returns false. One caller may
 * pass the limit while the others use less than half of it, so that no size is unservable. */
MUST_CHECK bool quota_take(struct quota *quota, size_t size, size_t held);
/* Takes the waiter's size, or else borrows the waiter, queues it and returns false. A size over
 * the limit is served when nothing else is taken. */
MUST_CHECK bool quota_take_or_wait(struct quota *quota, struct quota_waiter *waiter);
/* Leaves the queue. False if it is too late: the size has been taken, and `granted` runs. */
MUST_CHECK bool quota_stop_waiting(struct quota *quota, struct quota_waiter *waiter);
void quota_give(struct quota *quota, size_t size);

bool quota_has_waiters(struct quota *quota);
