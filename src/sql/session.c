#include <stdio.h>
#include <stdlib.h>

#include "base/thread.h"
#include "sql/session/cursor.h"
#include "sql/session/transaction.h"
#include "sql/write/correction.h"

/* Takes the seat. */
static enum status create(struct sql_service *service, const struct user *user,
                          const struct lake *lake, struct seat seat, struct session **out,
                          struct error *err) {
    struct session *session = malloc(sizeof *session);
    if (!session) {
        seat_leave(&seat);
    } else {
        *session = (struct session){
            .service = service,
            .user = *user,
            .seat = seat,
            .evaluator = {service->evaluators, &session->user, &session->variables},
            .mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        session_set_catalog(session, lake_id(lake));
        memcpy(session->first_catalog_id, session->catalog_id, sizeof session->catalog_id);
        memcpy(session->given_catalog_id, session->catalog_id, sizeof session->catalog_id);
        variables_init(&session->variables, &session->user);
    }
    enum status status = session ? presence_join(session, err) : error_no_memory(err);
    if (status == STATUS_OK)
        *out = session;
    else
        session_destroy(session);
    return status;
}

enum status session_create(struct sql_service *service, const struct user *user,
                           const char *database, struct session **out, struct error *err) {
    struct lake *lake = NULL;
    struct seat seat;
    enum status status = catalogs_find_database(service->catalogs, user, database, &lake, err);
    if (status == STATUS_OK)
        status = seat_take(service->config.shares, user, &seat, err);
    if (status == STATUS_OK)
        status = create(service, user, lake, seat, out, err);
    lake_release(lake);
    return status;
}

enum status session_create_uncounted(struct sql_service *service, const struct user *user,
                                     const struct lake *lake, struct session **out,
                                     struct error *err) {
    struct seat seat;
    return seat_take_uncounted(service->config.shares, user, &seat, err)
               ? error_status(err)
               : create(service, user, lake, seat, out, err);
}

/* Takes `link`, which may be NULL, and returns the one before. */
static struct link *swap_link(struct session *session, struct link *link) {
    pthread_mutex_lock(&session->mutex);
    struct link *old = session->link;
    session->link = link;
    session_set_cancelled(session, session->cancelled);
    pthread_mutex_unlock(&session->mutex);
    return old;
}

static void close_link(struct session *session) {
    link_close(swap_link(session, NULL));
    session->has_temporary = session->has_variables = false;
}

void session_disconnect(struct session *session) {
    if (session->streaming)
        result_park(session->streaming);
    close_link(session);
    link_close(session->resting);
    session->resting = NULL;
    evaluator_disconnect(&session->evaluator);
}

void session_release_engine(struct session *session) {
    if (!session->link || session->streaming || session->transaction.engine_open)
        return;
    if (session->has_temporary || session->has_variables) {
        link_rest(session->link, true);
        return;
    }
    session->resting = swap_link(session, NULL);
    link_rest(session->resting, false);
}

void session_destroy(struct session *session) {
    if (!session)
        return;
    presence_leave(session);
    seat_leave(&session->seat);
    transaction_roll_back(session);
    cursors_close_since(session, 0);
    session_disconnect(session);
    aliases_clear(&session->aliases);
    reach_free(&session->reach);
    search_path_free(&session->path);
    buffer_free(&session->temporary_names);
    variables_free(&session->variables);
    lake_release(session->flushing);
    pthread_mutex_destroy(&session->mutex);
    free(session);
}

void session_set_host(struct session *session, const struct session_host *host, void *context) {
    pthread_mutex_lock(&session->mutex);
    session->presence.host = host;
    session->presence.host_context = context;
    pthread_mutex_unlock(&session->mutex);
}

void *session_host_context(const struct session *session) {
    return session->presence.host_context;
}

void session_set_cancelled(struct session *session, bool cancelled) {
    session->cancelled = cancelled;
    if (session->link)
        (cancelled && !session->shielded ? engine_interrupt
                                         : engine_resume)(session->link->connection);
    if (cancelled && session->deputy)
        session_cancel(session->deputy);
}

void session_set_deputy(struct session *session, struct session *deputy) {
    pthread_mutex_lock(&session->mutex);
    session->deputy = deputy;
    session_set_cancelled(session, session->cancelled);
    pthread_mutex_unlock(&session->mutex);
}

void session_shield(struct session *session, bool shielded) {
    pthread_mutex_lock(&session->mutex);
    session->shielded = shielded;
    session_set_cancelled(session, session->cancelled);
    pthread_mutex_unlock(&session->mutex);
}

enum status session_set(struct session *session, const char *name, const char *value,
                        struct error *err) {
    enum status status = variables_set(&session->variables, name, value, SCOPE_START, err);
    variables_look(&session->variables);
    /* Drivers send their machine's zone unasked, and go by the one that the server reports. */
    return status != STATUS_NO_MEMORY && strcasecmp(name, "TimeZone") == 0 ? STATUS_OK : status;
}

const char *session_get(const struct session *session, const char *name) {
    return variables_get(&session->variables, name);
}

uint64_t session_variables_version(const struct session *session) {
    return session->variables.version;
}

struct zone session_zone(const struct session *session) {
    return session->variables.digest.zone;
}

void session_set_catalog(struct session *session, const char *id) {
    struct lake *lake = NULL;
    struct error gone;
    (void)snprintf(session->catalog_id, sizeof session->catalog_id, "%s", id);
    const char *name =
        session_current_lake(session, &lake, &gone) ? id : session_lake_name(session, lake);
    pthread_mutex_lock(&session->mutex);
    (void)snprintf(session->catalog, sizeof session->catalog, "%s", name);
    pthread_mutex_unlock(&session->mutex);
    lake_release(lake);
}

enum status session_current_lake(struct session *session, struct lake **out, struct error *err) {
    if (catalogs_find_id(session->service->catalogs, &session->user, session->catalog_id, out, err))
        return error_set(err, STATUS_NO_CATALOG, "database \"%s\" does not exist",
                         session->catalog);
    return STATUS_OK;
}

static enum status wake_link(struct session *session, struct error *err) {
    /* A transaction of DuckDB's stays with its broken engine, and fails there. */
    if (session->link && (!link_is_broken(session->link) || session->transaction.engine_open))
        return link_wake(session->link, err);
    bool lost = session->has_temporary;
    close_link(session);
    if (lost) /* or a write would go to the stream that a temporary table hid */
        return error_set(err, STATUS_CONFLICT,
                         "the query engine failed and was replaced, and this session's "
                         "temporary objects are gone");
    if (link_resume(session->service->workspaces, &session->user, session, &session->resting, err))
        return error_status(err);
    swap_link(session, session->resting);
    session->resting = NULL;
    return STATUS_OK;
}

enum status session_claim_engine(struct session *session, struct error *err) {
    if (thread_check_may_block(err))
        return error_status(err);
    if (session->streaming)
        result_park(session->streaming);
    variables_look(&session->variables);
    if (wake_link(session, err))
        return error_status(err);
    struct lake *lake = NULL;
    enum status status = session_current_lake(session, &lake, err);
    if (status == STATUS_OK)
        status = reach_claim(session, err);
    if (status == STATUS_OK)
        status = link_use(session->link, lake, err);
    if (status == STATUS_OK)
        status = search_path_resolve(session, lake, err);
    if (status == STATUS_OK)
        status = link_follow_path(session->link, &session->path, err);
    if (status == STATUS_OK)
        status = link_follow_variables(session->link, &session->variables, err);
    lake_release(lake);
    return status;
}

enum status session_begin_reading(struct session *session, struct reading **out,
                                  struct error *err) {
    if (transaction_before_reading(session, err) ||
        reading_begin(session->link->mounts, session->link->connection, session->transaction.append,
                      out, err))
        return error_status(err);
    reading_set_overlay(*out, correction_overlay(session->transaction.correction));
    if (transaction_is_steady(session))
        reading_keep_steady(*out);
    return STATUS_OK;
}
