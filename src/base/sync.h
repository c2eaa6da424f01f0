/* Waiting, for threads that may block. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* A condition variable whose deadlines are in clock_steady time. */
void condition_init(pthread_cond_t *condition);
/* False once the deadline has passed. */
bool condition_wait_until(pthread_cond_t *condition, pthread_mutex_t *mutex, int64_t deadline);

/* Turns a completion into a blocking call: pass latch_start's result on, then call latch_wait. */
struct latch {
    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t opened;
    bool open;
    struct error error;
};

struct completion latch_start(struct latch *latch);
MUST_CHECK enum status latch_wait(struct latch *latch, struct error *err);
