/* A server-wide allowance of memory, used either by waiting or by being refused. Any thread. */
#pragma once

#include <pthread.h>

#include "base/bytes.h"
#include "base/error.h"

/* What budget_take always lets a caller hold, so that large requests never shut out small ones. */
#define BUDGET_FREE_SHARE (128 * KIB)

struct budget_waiter {
    size_t size;
    struct completion granted; /* always a success */
    struct budget_waiter *next;
};

struct budget {
    size_t limit;
    pthread_mutex_t mutex; /* guards the rest */
    size_t used;
    struct budget_waiter *waiters; /* oldest first */
};

void http_budget_init(struct budget *budget, size_t limit);
void http_budget_free(struct budget *budget);

/* Takes `size` more for a caller that already holds `held`, or else returns false. One caller may
 * pass the limit while the others use less than half of it, so that no size is unservable. */
MUST_CHECK bool budget_take(struct budget *budget, size_t size, size_t held);
/* Takes the waiter's size, or else borrows the waiter, queues it and returns false. A size over
 * the limit is served when nothing else is taken. */
MUST_CHECK bool budget_take_or_wait(struct budget *budget, struct budget_waiter *waiter);
/* Leaves the queue. False if it is too late: the size has been taken, and `granted` runs. */
MUST_CHECK bool budget_stop_waiting(struct budget *budget, struct budget_waiter *waiter);
void budget_give(struct budget *budget, size_t size);

bool budget_has_waiters(struct budget *budget);
