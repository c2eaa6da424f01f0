#include "base/pool.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdlib.h>

/* DuckDB recurses deeply over expressions, on whichever thread calls it. */
#define STACK_SIZE ((size_t)16 << 20)

struct worker {
    struct pool *pool;
    pthread_t thread;
    sem_t wake;
    struct worker *next_asleep;
    struct task *successor; /* from pool_submit_last; only the worker's own thread touches it */
    struct pool *successor_pool;
};

static _Thread_local struct worker *this_worker;

struct pool {
    const char *name;
    size_t max_threads;

    pthread_mutex_t mutex; /* guards the rest, and the workers */
    struct task *first, **last;
    struct worker *asleep; /* a stack, so that light work stays on one warm thread */
    size_t thread_count, asleep_count;
    pthread_cond_t all_asleep;
    bool stopping;
    struct worker workers[];
};

static void sleep_until_woken(struct worker *worker) {
    struct pool *pool = worker->pool;
    worker->next_asleep = pool->asleep;
    pool->asleep = worker;
    if (++pool->asleep_count == pool->thread_count)
        pthread_cond_signal(&pool->all_asleep);
    pthread_mutex_unlock(&pool->mutex);
    while (sem_wait(&worker->wake) != 0)
        continue; /* a signal handler ran */
    pthread_mutex_lock(&pool->mutex);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    struct pool *pool = worker->pool;
    pthread_setname_np(pthread_self(), pool->name);
    this_worker = worker;
    pthread_mutex_lock(&pool->mutex);
    while (!pool->stopping) {
        struct task *task = pool->first;
        if (!task) {
            sleep_until_woken(worker);
            continue;
        }
        if (!(pool->first = task->next))
            pool->last = &pool->first;
        pthread_mutex_unlock(&pool->mutex);
        for (; task; task = worker->successor) {
            worker->successor = NULL;
            task->run(task);
        }
        pthread_mutex_lock(&pool->mutex);
    }
    pthread_mutex_unlock(&pool->mutex);
    return NULL;
}

static int start_thread(struct pool *pool) {
    struct worker *worker = &pool->workers[pool->thread_count];
    *worker = (struct worker){.pool = pool};
    sem_init(&worker->wake, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    int code = pthread_create(&worker->thread, &attributes, work, worker);
    pthread_attr_destroy(&attributes);
    pool->thread_count += code == 0;
    return code;
}

static struct worker *pick_sleeper(struct pool *pool) {
    struct worker *worker = pool->asleep;
    if (worker) {
        pool->asleep = worker->next_asleep;
        pool->asleep_count--;
    }
    return worker;
}

enum status pool_create(const char *name, size_t max_threads, struct pool **out,
                        struct error *err) {
    struct pool *pool = malloc(sizeof *pool + max_threads * sizeof pool->workers[0]);
    if (!pool)
        return error_no_memory(err);
    *pool = (struct pool){
        .name = name,
        .max_threads = max_threads,
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .last = &pool->first,
        .all_asleep = PTHREAD_COND_INITIALIZER,
    };
    /* One thread from the start, so that failing to add another later only slows things. */
    pthread_mutex_lock(&pool->mutex);
    int code = start_thread(pool);
    pthread_mutex_unlock(&pool->mutex);
    if (code != 0) {
        free(pool);
        return error_errno(err, code, "starting a %s thread", name);
    }
    *out = pool;
    return STATUS_OK;
}

void pool_destroy(struct pool *pool) {
    if (!pool)
        return;
    pthread_mutex_lock(&pool->mutex);
    while (pool->asleep_count < pool->thread_count)
        pthread_cond_wait(&pool->all_asleep, &pool->mutex);
    pool->stopping = true;
    for (struct worker *worker; (worker = pick_sleeper(pool));)
        sem_post(&worker->wake);
    pthread_mutex_unlock(&pool->mutex);
    for (size_t i = 0; i < pool->thread_count; i++)
        pthread_join(pool->workers[i].thread, NULL);
    free(pool);
}

void pool_submit(struct pool *pool, struct task *task) {
    task->next = NULL;
    pthread_mutex_lock(&pool->mutex);
    *pool->last = task;
    pool->last = &task->next;
    struct worker *worker = pick_sleeper(pool);
    if (!worker && pool->thread_count < pool->max_threads)
        (void)start_thread(pool);
    pthread_mutex_unlock(&pool->mutex);
    /* Outside the lock, which the worker would only wake up to wait for. The pool cannot be
     * destroyed meanwhile, since that waits for this worker to fall asleep again. */
    if (worker)
        sem_post(&worker->wake);
}

static bool has_thread_to_spare(struct pool *pool) {
    pthread_mutex_lock(&pool->mutex);
    bool spare = !pool->first && (pool->asleep || pool->thread_count < pool->max_threads);
    pthread_mutex_unlock(&pool->mutex);
    return spare;
}

void pool_submit_last(struct pool *pool, struct task *task) {
    struct worker *worker = this_worker;
    if (!worker || worker->successor || !has_thread_to_spare(worker->pool)) {
        pool_submit(pool, task);
        return;
    }
    worker->successor = task;
    worker->successor_pool = pool;
}

void pool_release_last(void) {
    struct worker *worker = this_worker;
    if (!worker || !worker->successor)
        return;
    pool_submit(worker->successor_pool, worker->successor);
    worker->successor = NULL;
}

size_t pool_cpu_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 1;
}
