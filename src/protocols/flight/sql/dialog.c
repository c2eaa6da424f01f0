/* Clients' sessions, as they see them. */
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/fair.h"
#include "protocols/flight/sql/state.h"

static struct dialog **bucket_of(struct flight_sql *sql, uint64_t key) {
    return &sql->dialogs[key % DIALOG_BUCKETS];
}

static bool belongs_to(const struct dialog *dialog, int64_t user, const struct origin *origin) {
    return dialog->user == user && dialog->kind == origin->kind && dialog->key == origin->key;
}

struct dialog *dialog_find(struct flight_sql *sql, int64_t user, const struct origin *origin) {
    for (struct dialog *d = *bucket_of(sql, origin->key); d; d = d->next)
        if (belongs_to(d, user, origin) &&
            (d->kind != ORIGIN_LOGIN || strcasecmp(d->database, origin->database) == 0))
            return d;
    return NULL;
}

struct dialog *dialog_find_transaction(struct flight_sql *sql, int64_t user,
                                       struct transaction_id id) {
    for (struct dialog *d = *bucket_of(sql, id.key); d; d = d->next)
        if (d->user == user && d->key == id.key && d->serial == id.serial)
            return d;
    return NULL;
}

void flight_sql_touch(struct flight_sql *sql, const struct call *call) {
    struct origin login = {ORIGIN_LOGIN, call_login(call)};
    pthread_mutex_lock(&sql->mutex);
    for (struct dialog *d = *bucket_of(sql, login.key); d; d = d->next)
        if (belongs_to(d, call_user(call)->id, &login))
            d->seen_at = clock_steady();
    pthread_mutex_unlock(&sql->mutex);
}

enum status dialog_report_restart(struct flight_sql *sql, int64_t user, const struct origin *origin,
                                  struct error *err) {
    if (!origin->is_inherited)
        return STATUS_OK;
    pthread_mutex_lock(&sql->mutex);
    struct dialog *dialog = dialog_find(sql, user, origin);
    enum status status = dialog ? STATUS_OK : dialog_create(sql, user, origin, &dialog, err);
    if (status == STATUS_OK && !dialog->knows_of_restart) {
        dialog->knows_of_restart = true;
        status = error_set(err, STATUS_ABORTED,
                           "the server has restarted since this client signed in, so its session "
                           "has lost any transaction, settings and temporary objects; the "
                           "statement did not run, and the next one will");
    }
    pthread_mutex_unlock(&sql->mutex);
    return status;
}

void dialog_note_failed_end(struct flight_sql *sql, int64_t user, const struct origin *origin) {
    struct error ignored;
    pthread_mutex_lock(&sql->mutex);
    struct dialog *dialog = dialog_find(sql, user, origin);
    if (dialog ||
        (origin->kind == ORIGIN_LOGIN && !dialog_create(sql, user, origin, &dialog, &ignored)))
        dialog->end_failed = true;
    pthread_mutex_unlock(&sql->mutex);
}

/* ---- Room. A user's part is counted only once half of the whole is taken. ---- */

static size_t size_of(const struct dialog *dialog) {
    return sizeof *dialog + session_settings_size(dialog->settings);
}

static enum status check_memory(const struct flight_sql *sql, int64_t user, size_t more,
                                struct error *err) {
    size_t held = 0, wanted = sql->dialogs_size + more;
    for (size_t i = 0; wanted > DIALOGS_MEMORY / 2 && i < DIALOG_BUCKETS; i++)
        for (const struct dialog *d = sql->dialogs[i]; d; d = d->next)
            held += d->user == user ? size_of(d) : 0;
    if (fair_allows(held, wanted, DIALOGS_MEMORY))
        return STATUS_OK;
    return error_set(err, STATUS_BUSY,
                     "the session cannot be kept: this user's share of the %zu MiB for Flight's "
                     "sessions is in use; end those that are done with by CloseSession",
                     DIALOGS_MEMORY / MIB);
}

enum status dialog_create(struct flight_sql *sql, int64_t user, const struct origin *origin,
                          struct dialog **out, struct error *err) {
    if (check_memory(sql, user, sizeof **out, err))
        return error_status(err);
    struct dialog **bucket = bucket_of(sql, origin->key);
    struct dialog *dialog = malloc(sizeof *dialog);
    if (!dialog)
        return error_no_memory(err);
    *dialog = (struct dialog){.user = user,
                              .kind = origin->kind,
                              .key = origin->key,
                              .used_at = clock_steady(),
                              .next = *bucket};
    memcpy(dialog->database, origin->database, sizeof dialog->database);
    sql->dialogs_size += size_of(dialog);
    *out = *bucket = dialog;
    return STATUS_OK;
}

enum status dialog_set_settings(struct flight_sql *sql, struct dialog *dialog,
                                struct session_settings *settings, struct error *err) {
    size_t size = session_settings_size(settings), was = session_settings_size(dialog->settings);
    if (size > was && check_memory(sql, dialog->user, size - was, err))
        return error_status(err);
    sql->dialogs_size += size - was;
    session_settings_retain(settings);
    session_settings_release(dialog->settings);
    dialog->settings = settings;
    return STATUS_OK;
}

enum status dialog_keep_desk(struct flight_sql *sql, struct dialog *dialog, struct desk *desk,
                             struct error *err) {
    size_t held = 0;
    for (const struct desk *d = sql->desks; d && sql->kept_count > MAX_KEPT_DESKS / 2; d = d->next)
        held += d->dialog && d->dialog->user == dialog->user;
    if (!fair_allows(held, sql->kept_count, MAX_KEPT_DESKS))
        return error_set(err, STATUS_TOO_MANY_CONNECTIONS,
                         "%zu of this user's Flight sessions already hold a transaction or "
                         "temporary objects",
                         held);
    sql->kept_count++;
    dialog->desk = desk;
    desk->dialog = dialog;
    return STATUS_OK;
}

/* ---- Ending. ---- */

void dialog_drop_desk(struct flight_sql *sql, struct dialog *dialog) {
    sql->kept_count--;
    dialog->desk->dialog = NULL;
    dialog->desk = NULL;
}

struct desk *dialog_lose_desk(struct flight_sql *sql, struct dialog *dialog, const char *why) {
    dialog->loss = why;
    dialog->lost_transaction = dialog->desk->transaction != TRANSACTION_NONE;
    dialog->used_at = clock_steady();
    return desk_retire(sql, dialog->desk);
}

void dialog_remove(struct flight_sql *sql, struct dialog *dialog) {
    struct dialog **link = bucket_of(sql, dialog->key);
    while (*link != dialog)
        link = &(*link)->next;
    *link = dialog->next;
    sql->dialogs_size -= size_of(dialog);
    session_settings_release(dialog->settings);
    free(dialog);
}

void dialog_tidy(struct flight_sql *sql, struct dialog *dialog) {
    /* A cookie that leads nowhere is refused, so its dialog stays even if it is blank. */
    if (!dialog->desk && !dialog->loss && !dialog->knows_of_restart && !dialog->end_failed &&
        dialog->kind != ORIGIN_COOKIE && (dialog->kind == ORIGIN_TRANSACTION || !dialog->settings))
        dialog_remove(sql, dialog);
}

static bool close_one(struct flight_sql *sql, int64_t user, const struct origin *origin) {
    pthread_mutex_lock(&sql->mutex);
    struct dialog *dialog = *bucket_of(sql, origin->key);
    while (dialog && !belongs_to(dialog, user, origin))
        dialog = dialog->next;
    bool found = dialog;
    struct desk *desk = found && dialog->desk ? desk_retire(sql, dialog->desk) : NULL;
    if (found)
        dialog_remove(sql, dialog);
    pthread_mutex_unlock(&sql->mutex);
    desk_clear(sql, desk);
    return found;
}

bool dialog_close(struct flight_sql *sql, int64_t user, const struct origin *origin) {
    bool found = false;
    while (close_one(sql, user, origin))
        found = true;
    return found;
}
