/* Starting and stopping, and the thread that ends what clients have left behind. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/sync.h"
#include "protocols/flight/sql/handlers.h"
#include "sql/host.h"

#define SWEEP_INTERVAL (250 * MICROS_PER_MILLI)
/* A query that waits for its DoGet has a seat, and keeps unpublished rows in the log. */
#define TICKET_LIFE (300 * MICROS_PER_SECOND)

METRIC(kept_sessions, METRIC_GAUGE, "weir_flight_sql_sessions",
       "Flight SQL sessions that hold a transaction or temporary objects.");
METRIC(kept_statements, METRIC_GAUGE, "weir_flight_sql_prepared_statements",
       "Flight SQL prepared statements that are open.");
METRIC(kept_results, METRIC_GAUGE, "weir_flight_sql_results",
       "Flight SQL results that wait for their DoGet, or are being read.");

METRIC(request_bytes, METRIC_GAUGE, "weir_flight_sql_request_bytes",
       "SQL text and bound parameters that Flight's statements in progress hold.");

static const char IDLE[] = "it was idle for longer than --flight-idle-timeout";

static int64_t idle_time(const struct flight_config *config) {
    return (int64_t)config->idle_millis * MICROS_PER_MILLI;
}

/* ---- Under the mutex. ---- */

/* What must be given to desk_clear, or NULL. */
static struct desk *inspect(struct flight_sql *sql, struct desk *desk, int64_t now) {
    struct dialog *dialog = desk->dialog;
    struct error ignored;
    if (dialog && desk->ending)
        return dialog_lose_desk(sql, dialog, desk->ending);
    if (desk->holder)
        return NULL;
    if (desk->occupant) {
        /* A query that has timed out or lost its rights does not wait for its reader. */
        if (session_check_cancel(desk->session, &ignored))
            desk->holder = desk->occupant;
        return desk->holder ? desk : NULL;
    }
    return dialog && dialog->used_at <= now - idle_time(sql->config)
               ? dialog_lose_desk(sql, dialog, IDLE)
               : NULL;
}

static void sweep_desks(struct flight_sql *sql, int64_t now) {
    for (struct desk *desk = sql->desks; desk;) {
        struct desk *spent = inspect(sql, desk, now);
        if (spent) {
            pthread_mutex_unlock(&sql->mutex);
            desk_clear(sql, spent);
            pthread_mutex_lock(&sql->mutex);
        }
        desk = spent ? sql->desks : desk->next;
    }
}

/* A fragile loan has a few rounds in which to stop by itself. */
static void interrupt_overdue(struct flight_sql *sql) {
    for (struct desk *desk = sql->desks; desk; desk = desk->next)
        if (desk->holder && desk->holder->cancelled && ++desk->holder->rounds_cancelled > 4)
            session_cancel(desk->session);
}

/* Those of a login are forgotten only once its token is dead, so that it never starts afresh
 * unawares. A round takes a part of the table. */
static void sweep_dialogs(struct flight_sql *sql, int64_t now, size_t round) {
    int64_t life = MAX(sql->config->login_life, idle_time(sql->config));
    for (size_t i = round % 64; i < DIALOG_BUCKETS; i += 64) {
        for (struct dialog *dialog = sql->dialogs[i], *next; dialog; dialog = next) {
            next = dialog->next;
            if (!dialog->desk && MAX(dialog->used_at, dialog->seen_at) <= now - life)
                dialog_remove(sql, dialog);
        }
    }
}

static void *sweep(void *context) {
    struct flight_sql *sql = context;
    pthread_setname_np(pthread_self(), "flight-sweeper");
    pthread_mutex_lock(&sql->mutex);
    for (size_t round = 0; !sql->stopping; round++) {
        int64_t now = clock_steady();
        interrupt_overdue(sql);
        sweep_desks(sql, now);
        sweep_dialogs(sql, now, round);
        metric_set(&kept_sessions, (int64_t)sql->kept_count);
        pthread_mutex_unlock(&sql->mutex);
        metric_set(&kept_statements, (int64_t)locker_expire(sql->prepared, now));
        results_remeasure(sql);
        metric_set(&kept_results, (int64_t)locker_expire(sql->results, now));
        pthread_mutex_lock(&sql->mutex);
        if (!sql->stopping)
            (void)condition_wait_until(&sql->news, &sql->mutex, now + SWEEP_INTERVAL);
    }
    pthread_mutex_unlock(&sql->mutex);
    return NULL;
}

/* ---- Starting and stopping. ---- */

static void free_all(struct flight_sql *sql) {
    locker_destroy(sql->prepared);
    locker_destroy(sql->results);
    quota_free(&sql->requests);
    pthread_cond_destroy(&sql->news);
    pthread_mutex_destroy(&sql->mutex);
    free(sql);
}

enum status flight_sql_create(const struct flight_config *config, struct flight_sql **out,
                              struct error *err) {
    struct flight_sql *sql = calloc(1, sizeof *sql);
    if (!sql)
        return error_no_memory(err);
    sql->config = config;
    pthread_mutex_init(&sql->mutex, NULL);
    condition_init(&sql->news);
    quota_init(&sql->requests, REQUESTS_MEMORY, (struct quota_gauges){&request_bytes});
    sql->prepared = locker_create(PREPARED_MEMORY, config->login_life);
    sql->results = locker_create(RESULTS_MEMORY, MIN(idle_time(config), TICKET_LIFE));
    enum status status = sql->prepared && sql->results ? STATUS_OK : error_no_memory(err);
    int code = status == STATUS_OK ? pthread_create(&sql->sweeper, NULL, sweep, sql) : 0;
    if (code)
        status = error_errno(err, code, "starting the thread for Flight's sessions");
    if (status == STATUS_OK)
        *out = sql;
    else
        free_all(sql);
    return status;
}

/* Under the mutex. A query that is reading ahead belongs to no call, and has to be waited for. */
static void end_desks(struct flight_sql *sql) {
    for (struct desk *desk = sql->desks; desk;) {
        struct desk *spent = desk_retire(sql, desk);
        if (spent) {
            pthread_mutex_unlock(&sql->mutex);
            desk_clear(sql, spent);
            pthread_mutex_lock(&sql->mutex);
        }
        desk = spent ? sql->desks : desk->next;
    }
    while (sql->desk_count > 0)
        pthread_cond_wait(&sql->news, &sql->mutex);
}

void flight_sql_destroy(struct flight_sql *sql) {
    if (!sql)
        return;
    pthread_mutex_lock(&sql->mutex);
    sql->stopping = true;
    pthread_cond_broadcast(&sql->news);
    pthread_mutex_unlock(&sql->mutex);
    pthread_join(sql->sweeper, NULL);
    pthread_mutex_lock(&sql->mutex);
    end_desks(sql);
    for (size_t i = 0; i < DIALOG_BUCKETS; i++)
        while (sql->dialogs[i])
            dialog_remove(sql, sql->dialogs[i]);
    pthread_mutex_unlock(&sql->mutex);
    free_all(sql);
}
