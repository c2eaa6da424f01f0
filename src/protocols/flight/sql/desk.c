/* The real sessions behind calls and dialogs. */
#include <stdlib.h>

#include "protocols/flight/sql/loan.h"
#include "sql/host.h"

/* Whoever next looks at the desk takes it away: the sweeper, at the latest. */
static void on_end(void *context, enum session_ending why) {
    struct desk *desk = context;
    desk->ending = session_ending_message(why);
}

enum status desk_open(struct flight_sql *sql, struct loan *holder,
                      struct session_settings *settings, struct error *err) {
    static const struct session_host host = {.end = on_end};
    struct desk *desk = calloc(1, sizeof *desk);
    enum status status = desk ? session_create(sql->config->service, &holder->user,
                                               holder->origin.database, &desk->session, err)
                              : error_no_memory(err);
    if (status != STATUS_OK) {
        session_settings_release(settings);
        free(desk);
        return status;
    }
    desk->settings = settings;
    desk->holder = holder;
    session_set_host(desk->session, &host, desk);
    session_adopt(desk->session, settings);
    pthread_mutex_lock(&sql->mutex);
    holder->desk = desk;
    desk->next = sql->desks;
    if (desk->next)
        desk->next->previous = desk;
    sql->desks = desk;
    sql->desk_count++;
    pthread_mutex_unlock(&sql->mutex);
    return STATUS_OK;
}

struct desk *desk_of(const struct session *session) {
    return session_host_context(session);
}

void desk_announce(struct desk *desk) {
    const struct loan *next = desk->waiters ? desk->waiters : desk->occupant;
    if (next && next->call && !desk->holder)
        call_wake(next->call);
}

struct desk *desk_retire(struct flight_sql *sql, struct desk *desk) {
    if (desk->dialog)
        dialog_drop_desk(sql, desk->dialog);
    desk->retired = true;
    for (; desk->waiters; desk->waiters = desk->waiters->next) {
        desk->waiters->queue = NULL;
        call_wake(desk->waiters->call);
    }
    if (desk->holder) {
        session_cancel(desk->session);
        return NULL;
    }
    desk->holder = desk->occupant;
    if (!desk->occupant) {
        *(desk->previous ? &desk->previous->next : &sql->desks) = desk->next;
        if (desk->next)
            desk->next->previous = desk->previous;
    }
    return desk;
}

void desk_clear(struct flight_sql *sql, struct desk *desk) {
    if (!desk)
        return;
    if (desk->holder) {
        desk->holder->vacate(desk->holder, false);
        return;
    }
    session_destroy(desk->session);
    session_settings_release(desk->settings);
    free(desk);
    pthread_mutex_lock(&sql->mutex);
    if (--sql->desk_count == 0 && sql->stopping)
        pthread_cond_broadcast(&sql->news);
    pthread_mutex_unlock(&sql->mutex);
}
