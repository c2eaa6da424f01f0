#include <stdio.h>
#include <stdlib.h>

#include "base/quote.h"
#include "base/thread.h"
#include "sql/correction.h"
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
            .evaluator = {service->evaluators, &session->user},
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
    if (link)
        link->session = session;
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
    if (thread_check_may_block(err))
        return error_status(err);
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
    enum status status = reading_begin(session->link->mounts, session->link->connection,
                                       session->transaction.append, out, err);
    if (status == STATUS_OK)
        reading_set_overlay(*out, correction_overlay(session->transaction.correction));
    return status;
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

/* DuckDB would take such a schema's name for a database of its own, which nothing makes durable. */
static bool names_engine_database(const char *name) {
    return strcasecmp(name, "memory") == 0 || strcasecmp(name, "system") == 0 ||
           strncasecmp(name, ENGINE_HIDDEN_PREFIX, strlen(ENGINE_HIDDEN_PREFIX)) == 0;
}

/* A streaming catalog holds no object of these kinds, so there the name is a temporary one's. */
static bool drops_temporary_kind(const struct command *command) {
    enum command_object object = command->object;
    return command->drops &&
           (object == OBJECT_MACRO || object == OBJECT_FUNCTION || object == OBJECT_SEQUENCE ||
            object == OBJECT_TYPE || object == OBJECT_INDEX);
}

/* For a name without a database: a temporary object, or else one in the current catalog. */
static enum status route_unqualified(struct session *session, const struct command *command,
                                     struct route *out, struct error *err) {
    /* The target of CREATE INDEX is its table. */
    bool exists = !command->creates || command->object == OBJECT_INDEX;
    bool may_be_temporary =
        session->has_temporary && exists && strcasecmp(out->schema, "main") == 0;
    bool temporary = false;
    enum status status =
        may_be_temporary ? find_temporary(session, out->name, &temporary, err) : STATUS_OK;
    if (status != STATUS_OK || temporary)
        return status;
    status = session_current_lake(session, &out->lake, err);
    if (may_be_temporary && route_is_stream(out) && drops_temporary_kind(command)) {
        lake_release(out->lake);
        out->lake = NULL;
    }
    return status;
}

enum status session_route(struct session *session, const struct command *command, struct route *out,
                          struct error *err) {
    const struct qualified_name *target = &command->target;
    *out = (struct route){.schema = "main"};
    if (command->temporary || (target->count > 1 && strcasecmp(target->parts[0], "temp") == 0))
        return STATUS_OK;
    out->name = target->parts[target->count - 1];
    if (target->count == 1)
        return route_unqualified(session, command, out, err);

    const char *first = target->parts[0];
    enum status status =
        catalogs_find(session->service->catalogs, &session->user, first, &out->lake, err);
    if (target->count == 3)
        out->schema = target->parts[1];
    if (status == STATUS_OK || target->count == 3 || names_engine_database(first))
        return status;
    out->schema = first;
    return route_unqualified(session, command, out, err);
}
