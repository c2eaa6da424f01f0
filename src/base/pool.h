/* A bounded pool of threads for work that may block. Threads start on demand. */
#pragma once

#include <stddef.h>

#include "base/error.h"

/* Embed one in the object that the work is about: submitting never allocates, so it never fails. */
struct task {
    void (*run)(struct task *task);
    struct task *next;
};

struct pool;

/* `name` (at most 15 bytes, static) names the threads. */
MUST_CHECK enum status pool_create(const char *name, size_t max_threads, struct pool **out,
                                   struct error *err);
/* Runs every submitted task, and those that they submit, then joins the threads. */
void pool_destroy(struct pool *pool);

/* Tasks start in order. The task is borrowed until it starts to run. Any thread. */
void pool_submit(struct pool *pool, struct task *task);

/* pool_submit, for a short task that is the last thing that a worker's own task starts. If that
 * worker's pool can spare it, it runs the task itself next, which saves waking a thread. */
void pool_submit_last(struct pool *pool, struct task *task);
/* For a worker that is about to wait after all: sends such a task to its pool. */
void pool_release_last(void);

/* The cores that this process may use. */
size_t pool_cpu_count(void);
