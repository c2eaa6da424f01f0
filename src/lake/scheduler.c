#include "lake/scheduler.h"

#include <stdlib.h>

#include "base/bytes.h"
#include "base/clock.h"
#include "base/random.h"
#include "base/sync.h"

struct scheduler {
    pthread_t thread;
    pthread_mutex_t mutex; /* guards the rest, and the alarms */
    pthread_cond_t changed, ran;
    struct alarm *first; /* by due time */
    const struct alarm *running;
    bool stopping;
};

static void unset(struct scheduler *s, struct alarm *alarm) {
    if (!alarm->set)
        return;
    struct alarm **link = &s->first;
    while (*link != alarm)
        link = &(*link)->next;
    *link = alarm->next;
    alarm->set = false;
}

static void run_first(struct scheduler *s) {
    struct alarm *alarm = s->first;
    unset(s, alarm);
    s->running = alarm;
    pthread_mutex_unlock(&s->mutex);
    alarm->run(alarm);
    pthread_mutex_lock(&s->mutex);
    s->running = NULL;
    pthread_cond_broadcast(&s->ran);
}

static void *serve(void *argument) {
    struct scheduler *s = argument;
    pthread_setname_np(pthread_self(), "weir-plan");
    pthread_mutex_lock(&s->mutex);
    while (!s->stopping) {
        if (!s->first)
            pthread_cond_wait(&s->changed, &s->mutex);
        else if (s->first->due > clock_steady())
            condition_wait_until(&s->changed, &s->mutex, s->first->due);
        else
            run_first(s);
    }
    pthread_mutex_unlock(&s->mutex);
    return NULL;
}

static void scheduler_free(struct scheduler *s) {
    pthread_cond_destroy(&s->ran);
    pthread_cond_destroy(&s->changed);
    pthread_mutex_destroy(&s->mutex);
    free(s);
}

enum status scheduler_create(struct scheduler **out, struct error *err) {
    struct scheduler *s = calloc(1, sizeof *s);
    if (!s)
        return error_no_memory(err);
    pthread_mutex_init(&s->mutex, NULL);
    condition_init(&s->changed);
    condition_init(&s->ran);
    int code = pthread_create(&s->thread, NULL, serve, s);
    if (code != 0) {
        scheduler_free(s);
        return error_errno(err, code, "starting the publisher's thread");
    }
    *out = s;
    return STATUS_OK;
}

void scheduler_destroy(struct scheduler *s) {
    if (!s)
        return;
    pthread_mutex_lock(&s->mutex);
    s->stopping = true;
    pthread_cond_signal(&s->changed);
    pthread_mutex_unlock(&s->mutex);
    pthread_join(s->thread, NULL);
    scheduler_free(s);
}

void scheduler_set(struct scheduler *s, struct alarm *alarm, int64_t due) {
    pthread_mutex_lock(&s->mutex);
    if (!alarm->cancelled && due < (alarm->set ? alarm->due : NEVER)) {
        unset(s, alarm);
        struct alarm **link = &s->first;
        while (*link && (*link)->due <= due)
            link = &(*link)->next;
        alarm->next = *link;
        alarm->due = due;
        alarm->set = true;
        *link = alarm;
        if (s->first == alarm)
            pthread_cond_signal(&s->changed);
    }
    pthread_mutex_unlock(&s->mutex);
}

void scheduler_cancel(struct scheduler *s, struct alarm *alarm) {
    pthread_mutex_lock(&s->mutex);
    alarm->cancelled = true;
    unset(s, alarm);
    while (s->running == alarm)
        pthread_cond_wait(&s->ran, &s->mutex);
    pthread_mutex_unlock(&s->mutex);
}

int64_t backoff_delay(unsigned failures, int64_t least, int64_t most) {
    int64_t delay = least;
    for (unsigned i = 1; i < failures && delay < most; i++)
        delay *= 2;
    delay = MIN(delay, most);
    uint8_t jitter;
    random_fill(&jitter, sizeof jitter);
    return delay - delay * jitter / (2 * UINT8_MAX);
}
