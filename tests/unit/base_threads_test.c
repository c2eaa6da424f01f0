#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <cmocka.h>

#include "base/block.h"
#include "base/pool.h"
#include "base/sync.h"

enum {
    JOBS = 64,
    ROUNDS = 50
};

struct job {
    struct task task;
    struct pool *pool;
    int rounds;
    bool intact;
};

static void fill_a_block_and_resubmit(struct task *task) {
    struct job *job = CONTAINER_OF(task, struct job, task);
    size_t size = (size_t)(1 + job->rounds % 5) * 60 * KIB;
    struct block *block = block_create(size);
    job->intact &= block->capacity >= size && block->capacity <= size + size / 4 &&
                   (uintptr_t)block->data % BLOCK_ALIGNMENT == 0;
    block->data[size - 1] = (uint8_t)job->rounds;
    block_release(block_retain(block));
    job->intact &= block->data[size - 1] == (uint8_t)job->rounds;
    block_release(block);
    if (++job->rounds < ROUNDS)
        pool_submit(job->pool, task);
}

static void destroying_a_pool_runs_even_the_tasks_that_tasks_submit(void **state) {
    (void)state;
    struct error err;
    struct pool *pool = NULL;
    assert_int_equal(pool_create("test", 4, &pool, &err), STATUS_OK);
    struct job jobs[JOBS];
    for (size_t i = 0; i < JOBS; i++) {
        jobs[i] = (struct job){{fill_a_block_and_resubmit}, pool, 0, true};
        pool_submit(pool, &jobs[i].task);
    }
    pool_destroy(pool);
    block_trim();
    for (size_t i = 0; i < JOBS; i++) {
        assert_int_equal(jobs[i].rounds, ROUNDS);
        assert_true(jobs[i].intact);
    }
}

struct failing_job {
    struct task task;
    struct completion done;
};

static void fail_the_job(struct task *task) {
    struct error err;
    error_format(&err, STATUS_BUSY, "try later");
    completion_run(CONTAINER_OF(task, struct failing_job, task)->done, &err);
}

static void a_latch_carries_the_outcome_between_threads(void **state) {
    (void)state;
    struct error err;
    struct pool *pool = NULL;
    assert_int_equal(pool_create("test", 1, &pool, &err), STATUS_OK);
    struct latch latch;
    struct failing_job job = {{fail_the_job}, latch_start(&latch)};
    pool_submit(pool, &job.task);
    assert_int_equal(latch_wait(&latch, &err), STATUS_BUSY);
    assert_string_equal(err.message, "try later");
    pool_destroy(pool);
}

struct handover {
    struct task first, last;
    struct pool *other;
    bool waits;
    struct latch latch;
    struct completion done;
    pthread_t first_thread, last_thread;
};

static void run_last(struct task *task) {
    struct handover *h = CONTAINER_OF(task, struct handover, last);
    h->last_thread = pthread_self();
    if (h->waits)
        completion_run(h->done, NULL);
}

static void run_first(struct task *task) {
    struct handover *h = CONTAINER_OF(task, struct handover, first);
    struct error err;
    h->first_thread = pthread_self();
    h->done = latch_start(&h->latch);
    pool_submit_last(h->other, &h->last);
    if (h->waits && latch_wait(&h->latch, &err) != STATUS_OK)
        abort();
}

static bool stays_on_its_thread(size_t threads, bool waits) {
    struct error err;
    struct pool *own = NULL;
    struct handover h = {{run_first}, {run_last}, .waits = waits};
    assert_int_equal(pool_create("own", threads, &own, &err), STATUS_OK);
    assert_int_equal(pool_create("other", 1, &h.other, &err), STATUS_OK);
    pool_submit(own, &h.first);
    pool_destroy(own);
    pool_destroy(h.other);
    assert_true(h.last_thread != 0);
    return pthread_equal(h.first_thread, h.last_thread);
}

static void a_last_task_keeps_its_thread_unless_that_is_needed(void **state) {
    (void)state;
    assert_true(stays_on_its_thread(3, false));
    assert_false(stays_on_its_thread(1, false));
    assert_false(stays_on_its_thread(3, true));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(destroying_a_pool_runs_even_the_tasks_that_tasks_submit),
        cmocka_unit_test(a_last_task_keeps_its_thread_unless_that_is_needed),
        cmocka_unit_test(a_latch_carries_the_outcome_between_threads),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
