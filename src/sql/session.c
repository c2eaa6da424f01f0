#include <stdio.h>
#include <stdlib.h>

#include "base/quote.h"
#include "sql/session_state.h"

enum status session_create(struct sql_service *service, const struct user *user,
                           const char *database, struct session **out, struct error *err) {
    struct lake *lake = NULL;
    enum status status = catalogs_find_database(service->catalogs, user, database, &lake, err);
    if (status != STATUS_OK)
        return status;
    struct session *session = malloc(sizeof *session);
    if (session) {
        *session = (struct session){
            .service = service,
            .user = *user,
            .evaluator = {service->workspaces, &session->user},
            .mutex = PTHREAD_MUTEX_INITIALIZER,
        };
        (void)snprintf(session->catalog, sizeof session->catalog, "%s", lake_name(lake));
        *out = session;
    }
    lake_release(lake);
    return session ? STATUS_OK : error_no_memory(err);
}

/* Takes `link`, which may be NULL. */
static void replace_link(struct session *session, struct link *link) {
    pthread_mutex_lock(&session->mutex);
    struct link *old = session->link;
    session->link = link;
    if (link && session->cancelled)
        engine_interrupt(link->connection);
    pthread_mutex_unlock(&session->mutex);
    link_release(old);
    session->has_temporary = false;
}

void session_discard(struct session *session) {
    transaction_roll_back(session);
    replace_link(session, NULL);
    evaluator_disconnect(&session->evaluator);
    variables_reset(&session->variables);
}

void session_destroy(struct session *session) {
    if (!session)
        return;
    session_discard(session);
    lake_release(session->flushing);
    pthread_mutex_destroy(&session->mutex);
    free(session);
}

static void set_cancelled(struct session *session, bool cancelled) {
    pthread_mutex_lock(&session->mutex);
    session->cancelled = cancelled;
    if (session->link)
        (cancelled ? engine_interrupt : engine_resume)(session->link->connection);
    pthread_mutex_unlock(&session->mutex);
}

void session_cancel(struct session *session) {
    set_cancelled(session, true);
}

void session_resume(struct session *session) {
    if (session->cancelled)
        set_cancelled(session, false);
}

enum status session_set(struct session *session, const char *name, const char *value,
                        struct error *err) {
    enum status status = variables_set(&session->variables, name, value, err);
    /* Drivers send their machine's zone unasked, and go by the one that the server reports. */
    return status == STATUS_UNSUPPORTED && strcasecmp(name, "TimeZone") == 0 ? STATUS_OK : status;
}

const char *session_get(const struct session *session, const char *name) {
    return variables_get(&session->variables, &session->user, name);
}

enum status session_current_lake(struct session *session, struct lake **out, struct error *err) {
    return catalogs_find(session->service->catalogs, &session->user, session->catalog, out, err);
}

enum status session_claim_engine(struct session *session, struct error *err) {
    if (session->streaming)
        result_park(session->streaming);
    /* A transaction of DuckDB's stays with its broken engine, and fails there. */
    if (!session->link || (link_is_broken(session->link) && !session->transaction.in_engine)) {
        struct link *link = NULL;
        enum status status = link_open(session->service->workspaces, &session->user, &link, err);
        if (status != STATUS_OK)
            return status;
        replace_link(session, link);
    }
    struct lake *lake = NULL;
    enum status status = session_current_lake(session, &lake, err);
    if (status == STATUS_OK)
        status = link_use(session->link, lake, err);
    lake_release(lake);
    return status;
}

enum status session_begin_reading(struct session *session, struct reading **out,
                                  struct error *err) {
    return reading_begin(session->link->mounts, session->link->connection,
                         session->transaction.append, out, err);
}

/* Whether a bare name means a temporary table or view, which would hide a stream of that name. */
static enum status find_temporary(struct session *session, const char *name, bool *found,
                                  struct error *err) {
    struct buffer sql = {0};
    buffer_add_string(&sql, "FROM temp.main.");
    quote_sql_name(&sql, name);
    const char *text = buffer_string(&sql);
    struct engine_statement *probe = NULL;
    enum status status = sql.failed ? error_no_memory(err) : session_claim_engine(session, err);
    struct reading *reading = NULL;
    if (status == STATUS_OK)
        status = session_begin_reading(session, &reading, err);
    if (status == STATUS_OK)
        status = engine_prepare(session->link->connection, text, &probe, err);
    *found = status == STATUS_OK;
    engine_statement_destroy(probe);
    reading_end(reading);
    buffer_free(&sql);
    return status == STATUS_NO_TABLE ? STATUS_OK : status;
}

enum status session_route(struct session *session, const struct command *command, struct route *out,
                          struct error *err) {
    const struct qualified_name *target = &command->target;
    *out = (struct route){.schema = "main"};
    if (command->temporary || (target->count > 1 && strcasecmp(target->parts[0], "temp") == 0))
        return STATUS_OK;
    out->name = target->parts[target->count - 1];
    if (target->count == 3) {
        out->schema = target->parts[1];
        return catalogs_find(session->service->catalogs, &session->user, target->parts[0],
                             &out->lake, err);
    }
    if (target->count == 2 && catalogs_find(session->service->catalogs, &session->user,
                                            target->parts[0], &out->lake, err) == STATUS_OK)
        return STATUS_OK;
    if (target->count == 2)
        out->schema = target->parts[0];

    bool may_be_hidden = session->has_temporary && strcasecmp(out->schema, "main") == 0 &&
                         strncmp(command->tag, "CREATE", strlen("CREATE")) != 0;
    bool hidden = false;
    enum status status =
        may_be_hidden ? find_temporary(session, out->name, &hidden, err) : STATUS_OK;
    return status != STATUS_OK || hidden ? status : session_current_lake(session, &out->lake, err);
}
