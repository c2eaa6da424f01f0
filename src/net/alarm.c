#include "net/alarm.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/sync.h"
#include "net/internal.h"

struct net_alarm {
    struct net_loop *loop;
    int64_t (*ring)(void *context);
    void *context;
    uv_timer_t timer;
    struct task open, wake, close;
    atomic_bool waking; /* `wake` is posted */
    struct completion closed;
};

static void on_timer(uv_timer_t *timer) {
    struct net_alarm *alarm = CONTAINER_OF(timer, struct net_alarm, timer);
    int64_t next = alarm->ring(alarm->context);
    if (next == INT64_MAX)
        return;
    uv_update_time(&alarm->loop->uv);
    int64_t millis = MAX(next - clock_steady(), 0) / MICROS_PER_MILLI + 1;
    uv_timer_start(timer, on_timer, (uint64_t)millis, 0);
}

static void on_open(struct task *task) {
    struct net_alarm *alarm = CONTAINER_OF(task, struct net_alarm, open);
    uv_timer_init(&alarm->loop->uv, &alarm->timer);
}

static void on_wake(struct task *task) {
    struct net_alarm *alarm = CONTAINER_OF(task, struct net_alarm, wake);
    alarm->waking = false;
    on_timer(&alarm->timer);
}

static void on_closed(uv_handle_t *handle) {
    completion_run(CONTAINER_OF((uv_timer_t *)handle, struct net_alarm, timer)->closed, NULL);
}

static void on_close(struct task *task) {
    uv_close((uv_handle_t *)&CONTAINER_OF(task, struct net_alarm, close)->timer, on_closed);
}

enum status net_alarm_create(struct net *net, int64_t (*ring)(void *context), void *context,
                             struct net_alarm **out, struct error *err) {
    struct net_alarm *alarm = malloc(sizeof *alarm);
    if (!alarm)
        return error_no_memory(err);
    *alarm = (struct net_alarm){.loop = &net->loops[0],
                                .ring = ring,
                                .context = context,
                                .open.run = on_open,
                                .wake.run = on_wake,
                                .close.run = on_close};
    net_post(alarm->loop, &alarm->open);
    *out = alarm;
    return STATUS_OK;
}

void net_alarm_wake(struct net_alarm *alarm) {
    if (!atomic_exchange(&alarm->waking, true))
        net_post(alarm->loop, &alarm->wake);
}

void net_alarm_destroy(struct net_alarm *alarm) {
    if (!alarm)
        return;
    struct latch latch;
    struct error never;
    alarm->closed = latch_start(&latch);
    net_post(alarm->loop, &alarm->close);
    if (latch_wait(&latch, &never) == STATUS_OK)
        free(alarm);
}
