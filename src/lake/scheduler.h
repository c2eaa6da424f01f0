/* One thread that runs short jobs at set times, for all catalogs. With no alarm set it sleeps. Any
 * thread; its lock is the innermost. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

#define NEVER INT64_MAX

/* Embed one, zeroed but for `run`, which must not block. The rest is the scheduler's. */
struct alarm {
    void (*run)(struct alarm *alarm);
    struct alarm *next;
    int64_t due;
    bool set, cancelled;
};

struct scheduler;

MUST_CHECK enum status scheduler_create(struct scheduler **out, struct error *err);
/* After every alarm is cancelled. Accepts NULL. */
void scheduler_destroy(struct scheduler *scheduler);

/* Makes the alarm run once, at `due` (clock_steady time) unless it is set for sooner. */
void scheduler_set(struct scheduler *scheduler, struct alarm *alarm, int64_t due);
/* For good. Waits if it is running. */
void scheduler_cancel(struct scheduler *scheduler, struct alarm *alarm);

/* A wait before trying again after `failures` in a row: it doubles from `least` up to `most`, with
 * jitter so that rivals do not keep meeting. */
int64_t backoff_delay(unsigned failures, int64_t least, int64_t most);
