#include "sql/sharing/reach.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/quote.h"
#include "sql/pg/layer.h"
#include "sql/session_state.h"
#include "sql/sharing/mentions.h"
#include "sql/sharing/mounting.h"
#include "sql/syntax/relations.h"

struct temporary_definition {
    struct temporary_definition *next;
    char *name, *sql;
};

static void remove_temporary(struct temporary_definition **link) {
    struct temporary_definition *t = *link;
    *link = t->next;
    free(t->name);
    free(t->sql);
    free(t);
}

static void forget_temporaries(struct reach *reach) {
    while (reach->temporaries)
        remove_temporary(&reach->temporaries);
}

/* ---- Footprints. ---- */

void footprint_free(struct footprint *footprint) {
    for (size_t i = 0; i < footprint->count; i++)
        outlook_release(footprint->marks[i].outlook);
    free(footprint->marks);
    *footprint = (struct footprint){0};
}

static bool footprint_add(struct footprint *footprint, struct mark mark) {
    struct mark *marks = realloc(footprint->marks, (footprint->count + 1) * sizeof *marks);
    if (!marks)
        return false;
    outlook_retain(mark.outlook);
    marks[footprint->count++] = mark;
    footprint->marks = marks;
    return true;
}

static bool footprint_has(const struct footprint *footprint, const char *id) {
    for (size_t i = 0; i < footprint->count; i++)
        if (strcmp(footprint->marks[i].sight->record.id, id) == 0)
            return true;
    return false;
}

/* An owner's catalog can only have been dropped, and its queries run on. */
static bool is_lost(const struct sight *before, const struct outlook *outlook) {
    const struct sight *now = outlook_find(outlook, before->record.id);
    if (before->owned || (now && now->access >= ACCESS_READ))
        return false;
    for (size_t i = 0; now && i < before->object_count; i++)
        if (!sight_shows(now, (uint64_t)before->objects[i]))
            return true;
    return !now || before->access >= ACCESS_READ;
}

static const struct sight *find_lost(const struct footprint *footprint,
                                     const struct outlook *outlook) {
    for (const struct mark *m = footprint->marks; m && m < footprint->marks + footprint->count; m++)
        if (m->outlook != outlook && is_lost(m->sight, outlook))
            return m->sight;
    return NULL;
}

static enum status refuse_lost(const struct sight *sight, struct error *err) {
    return error_set(err, STATUS_FORBIDDEN,
                     "permission denied for database \"%s\": it has been dropped, or access to it "
                     "has been revoked",
                     sight->name);
}

/* ---- Following the user's outlook. ---- */

static enum status look(struct session *session, struct error *err) {
    struct reach *reach = &session->reach;
    if (!session->transaction.engine_open && reach->lost.count > 0)
        footprint_free(&reach->lost);
    if (catalogs_outlook_is_current(session->service->catalogs, reach->outlook))
        return STATUS_OK;
    const struct outlook *before = reach->outlook, *now = NULL;
    if (catalogs_outlook(session->service->catalogs, session->user.id, &now, err))
        return error_status(err);
    for (size_t i = 0; before && session->transaction.engine_open && i < before->count; i++) {
        const struct sight *sight = &before->sights[i];
        if (is_lost(sight, now) && !footprint_add(&reach->lost, (struct mark){before, sight})) {
            outlook_release(now);
            return error_no_memory(err);
        }
    }
    reach->outlook = now;
    outlook_release(before);
    const struct sight *current = outlook_find(now, session->catalog_id);
    pthread_mutex_lock(&session->mutex);
    if (current)
        (void)snprintf(session->catalog, sizeof session->catalog, "%s", current->name);
    pthread_mutex_unlock(&session->mutex);
    return STATUS_OK;
}

enum status footprint_check(struct session *session, const struct footprint *footprint,
                            struct error *err) {
    if (footprint->count == 0)
        return STATUS_OK;
    if (look(session, err))
        return error_status(err);
    const struct sight *lost = find_lost(footprint, session->reach.outlook);
    return lost ? refuse_lost(lost, err) : STATUS_OK;
}

enum status footprint_check_user(struct sql_service *service, int64_t user,
                                 const struct footprint *footprint, struct error *err) {
    const struct outlook *outlook = NULL;
    if (footprint->count == 0)
        return STATUS_OK;
    if (catalogs_outlook(service->catalogs, user, &outlook, err))
        return error_status(err);
    const struct sight *lost = find_lost(footprint, outlook);
    outlook_release(outlook);
    return lost ? refuse_lost(lost, err) : STATUS_OK;
}

void reach_cancel_lost(struct sql_service *service, int64_t user) {
    const struct outlook *outlook = NULL;
    struct error err; /* without memory the statements run on, but give no more rows */
    if (catalogs_outlook(service->catalogs, user, &outlook, &err))
        return;
    pthread_mutex_lock(&service->roster.mutex);
    for (struct session *s = service->roster.first; s; s = s->presence.next) {
        if (s->user.id != user)
            continue;
        pthread_mutex_lock(&s->mutex);
        if (s->presence.in_statement && find_lost(&s->reach.statement, outlook))
            presence_revoke(s);
        pthread_mutex_unlock(&s->mutex);
    }
    pthread_mutex_unlock(&service->roster.mutex);
    outlook_release(outlook);
}

/* ---- Statements. ---- */

static void start_afresh(struct session *session) {
    struct reach *reach = &session->reach;
    if (reach->statement.count == 0)
        return;
    pthread_mutex_lock(&session->mutex);
    footprint_free(&reach->statement);
    pthread_mutex_unlock(&session->mutex);
    reach->stale_holds = true;
}

void reach_begin(struct session *session, const struct command *command) {
    struct reach *reach = &session->reach;
    /* A cursor's query may still be running, and the footprint is then that query's. */
    bool continues = command->kind == COMMAND_FETCH && session->streaming;
    if (reach->running == 0 && !session->has_temporary && !session->transaction.engine_open)
        forget_temporaries(reach);
    if (reach->running++ == 0 && !continues)
        start_afresh(session);
    reach->pending = command->text;
}

enum status reach_end(struct session *session, struct result *result, enum status status,
                      struct error *err) {
    struct reach *reach = &session->reach;
    reach->running--;
    reach->pending = (struct bytes){0};
    if (status != STATUS_OK || !result || result->fetch || result->footprint.count > 0 ||
        result->statement->command.kind == COMMAND_FETCH)
        return status;
    /* One that changed rights or databases is done, even if it has taken away its user's own. */
    const struct command *command = &result->statement->command;
    if (command->defines && !command_has_target(command))
        return status;
    for (size_t i = 0; result->kind != RESULT_COMMAND && i < reach->statement.count; i++)
        if (!footprint_add(&result->footprint, reach->statement.marks[i]))
            return error_no_memory(err);
    return footprint_check(session, &reach->statement, err);
}

/* ---- Finding what a text reaches. ---- */

struct search {
    struct mentions mentions;
    struct session *session;
    struct lake_objects *objects[REACH_MAX_CATALOGS]; /* the current catalog's come first */
    const struct sight *sights[REACH_MAX_CATALOGS];
    size_t count;
    enum status status;
    struct error *err;
};

static enum status mark(struct session *session, const struct sight *sight, struct error *err) {
    struct reach *reach = &session->reach;
    if (footprint_has(&reach->lost, sight->record.id))
        return refuse_lost(sight, err);
    if (footprint_has(&reach->statement, sight->record.id))
        return STATUS_OK;
    pthread_mutex_lock(&session->mutex);
    bool added = footprint_add(&reach->statement, (struct mark){reach->outlook, sight});
    pthread_mutex_unlock(&session->mutex);
    return added ? STATUS_OK : error_no_memory(err);
}

static void include(struct search *s, const struct sight *sight) {
    for (size_t i = 0; i < s->count; i++)
        if (s->sights[i] == sight)
            return;
    if (s->status == STATUS_OK && s->count == REACH_MAX_CATALOGS)
        s->status = error_set(s->err, STATUS_TOO_LARGE, "a statement reads at most %d databases",
                              REACH_MAX_CATALOGS);
    if (s->status == STATUS_OK)
        s->status = mark(s->session, sight, s->err);
    if (s->status == STATUS_OK)
        s->status =
            mounting_hold(s->session->link, sight->record.id, &s->objects[s->count], s->err);
    if (s->status == STATUS_OK)
        s->sights[s->count++] = sight;
    s->mentions.grew = true;
}

static void on_qualifier(struct mentions *mentions, struct bytes name, bool bare) {
    struct search *s = CONTAINER_OF(mentions, struct search, mentions);
    const struct reach *reach = &s->session->reach;
    const struct sight *sight = outlook_named(reach->outlook, name);
    bool is_schema = !bare && s->count > 0 && lake_objects_has_schema(s->objects[0], name);
    if (sight && (sight->owned || !is_schema))
        include(s, sight);
    for (size_t i = 0; s->status == STATUS_OK && i < reach->lost.count; i++)
        if (bytes_is_nocase(name, reach->lost.marks[i].sight->name))
            s->status = refuse_lost(reach->lost.marks[i].sight, s->err);
}

/* All that the user owns, and some others: those granted, and the rest if there is room for all. */
static void include_listed(struct search *s) {
    const struct reach *reach = &s->session->reach;
    const struct outlook *outlook = reach->outlook;
    bool has_room = outlook->count - outlook->owned_count <= REACH_MAX_LISTED;
    for (size_t i = 0, others = 0; s->status == STATUS_OK && i < outlook->count; i++) {
        const struct sight *sight = &outlook->sights[i];
        bool granted = !user_administers(&outlook->user, sight->record.tenant);
        if (footprint_has(&reach->lost, sight->record.id) ||
            !(sight->owned || ((has_room || granted) && others++ < REACH_MAX_LISTED)))
            continue;
        struct lake_objects *objects = NULL;
        s->status = mounting_hold(s->session->link, sight->record.id, &objects, s->err);
        lake_objects_release(objects);
        if (s->status == STATUS_OK)
            s->status = mark(s->session, sight, s->err);
        else if (s->status == STATUS_NO_CATALOG) /* it was dropped just now */
            s->status = STATUS_OK;
    }
}

static void follow_definitions(struct search *s) {
    const struct temporary_definition *t = s->session->reach.temporaries;
    for (; t; t = t->next)
        if (mentions_has(&s->mentions, t->name))
            mentions_add(&s->mentions, bytes_of_string(t->sql));
    for (size_t i = 0; i < s->count; i++)
        if (s->sights[i]->access != ACCESS_TABLES) /* whose views are sealed */
            mentions_follow(&s->mentions, s->objects[i]);
}

static bool has_nothing_to_find(const struct reach *reach) {
    return mounting_is_complete(reach->outlook) && reach->lost.count == 0;
}

static enum status search(struct session *session, struct bytes sql, struct error *err) {
    struct reach *reach = &session->reach;
    struct search s = {{.on_qualifier = on_qualifier}, session, .err = err};
    const struct sight *current = outlook_find(reach->outlook, session->catalog_id);
    if (current)
        include(&s, current);
    mentions_add(&s.mentions, sql);
    /* PostgreSQL's catalog binds every view of the current database, to learn its columns. */
    if (s.count > 0 && s.sights[0]->access != ACCESS_TABLES && pg_layer_is_named(sql))
        for (size_t i = 0; reach->lost.count == 0 && i < s.objects[0]->count; i++)
            mentions_add(&s.mentions, bytes_of_string(s.objects[0]->items[i].sql));
    while (s.status == STATUS_OK && s.mentions.grew) {
        s.mentions.grew = false;
        follow_definitions(&s);
    }
    if (s.mentions.lists)
        include_listed(&s);
    for (size_t i = 0; i < s.count; i++)
        lake_objects_release(s.objects[i]);
    return s.status == STATUS_OK && s.mentions.failed ? error_no_memory(err) : s.status;
}

enum status reach_claim(struct session *session, struct error *err) {
    struct reach *reach = &session->reach;
    struct bytes pending = reach->pending;
    if (look(session, err))
        return error_status(err);
    reach->claimer = pthread_self();
    if (reach->running == 0) /* it is being prepared or described */
        start_afresh(session);
    if (reach->stale_holds && !session->transaction.engine_open) {
        mounting_leave(session->link);
        reach->stale_holds = false;
    }
    reach->pending = (struct bytes){0};
    return pending.size == 0 || has_nothing_to_find(reach) ? STATUS_OK
                                                           : search(session, pending, err);
}

enum status reach_text(struct session *session, struct bytes sql, struct error *err) {
    if (!session->reach.outlook || has_nothing_to_find(&session->reach))
        return STATUS_OK;
    return search(session, sql, err) ? error_status(err)
                                     : link_use(session->link, session->link->current, err);
}

enum status reach_computed(struct session *session, const char *value, struct error *err) {
    const struct reach *reach = &session->reach;
    /* A user can also call a guard for each row, on DuckDB's threads. Nothing is bound by that. */
    if (!pthread_equal(reach->claimer, pthread_self()) || has_nothing_to_find(reach))
        return STATUS_OK;
    struct buffer call = {0};
    buffer_add_string(&call, "f(");
    quote_sql_string(&call, value);
    buffer_add_byte(&call, ')');
    enum status status =
        call.failed ? error_no_memory(err) : search(session, buffer_bytes(&call), err);
    buffer_free(&call);
    return status;
}

enum status reach_lake(struct session *session, const struct lake *lake, struct error *err) {
    const struct sight *sight = outlook_find(session->reach.outlook, lake_id(lake));
    struct lake_objects *objects = NULL;
    if (!sight || lake == session->link->current || has_nothing_to_find(&session->reach))
        return STATUS_OK;
    if (mark(session, sight, err) || mounting_hold(session->link, lake_id(lake), &objects, err))
        return error_status(err);
    lake_objects_release(objects);
    return link_use(session->link, session->link->current, err);
}

enum status reach_qualify(struct session *session, struct buffer *sql, struct error *err) {
    const struct outlook *outlook = session->reach.outlook;
    if (!outlook || outlook->count == outlook->owned_count)
        return STATUS_OK;
    struct buffer out = {0}, name = {0};
    struct relation_walk walk = {0};
    struct bytes rest = buffer_bytes(sql);
    const uint8_t *copied = rest.data;
    enum status status = STATUS_OK;
    for (struct token token; status == STATUS_OK && (token = token_next(&rest)).kind != TOKEN_END;
         relation_walk_step(&walk, token)) {
        if (!walk.at_relation || token_is(walk.before, "SCHEMA") || name_parts_after(rest) != 1)
            continue;
        name.size = 0;
        token_decode(token, &name);
        const struct sight *sight = outlook_named(outlook, buffer_bytes(&name));
        bool is_schema = false;
        if (sight && !sight->owned)
            status = search_path_has_schema(session, session->link->current, sight->name,
                                            &is_schema, err);
        if (!is_schema)
            continue;
        buffer_add(&out, copied, (size_t)(token.text.data - copied));
        buffer_add_byte(&out, ' ');
        quote_sql_name(&out, session->link->current_name);
        buffer_add_byte(&out, '.');
        copied = token.text.data;
    }
    sql->failed |= out.failed || name.failed;
    if (status == STATUS_OK && out.size > 0) {
        buffer_add(&out, copied, (size_t)(sql->data + sql->size - copied));
        buffer_free(sql);
        *sql = buffer_move(&out);
    }
    buffer_free(&out);
    buffer_free(&name);
    return status;
}

/* ---- Temporary views and macros. ---- */

/* An earlier one of that name stays, since this statement may fail or be rolled back. */
static enum status add_temporary(struct reach *reach, const char *name, struct bytes sql,
                                 struct error *err) {
    struct temporary_definition **first = &reach->temporaries, *t = *first;
    while (t && !bytes_is(sql, t->sql))
        t = t->next;
    if (t)
        return STATUS_OK;
    if (!(t = malloc(sizeof *t)))
        return error_no_memory(err);
    *t = (struct temporary_definition){*first, strdup(name), bytes_to_string(sql)};
    *first = t;
    if (t->name && t->sql)
        return STATUS_OK;
    remove_temporary(first);
    return error_no_memory(err);
}

/* A rename's text leads from the new name to the old. */
enum status reach_note_temporary(struct session *session, const struct command *command,
                                 struct error *err) {
    if (!command->defines || command->drops ||
        (command->creates && command->object != OBJECT_VIEW && command->object != OBJECT_MACRO &&
         command->object != OBJECT_FUNCTION))
        return STATUS_OK;
    struct arena arena = {0};
    const char *name = command->creates ? command->target.parts[command->target.count - 1]
                                        : command_new_name(command, &arena);
    enum status status =
        name ? add_temporary(&session->reach, name, command->text, err) : STATUS_OK;
    arena_free(&arena);
    return status;
}

void reach_free(struct reach *reach) {
    forget_temporaries(reach);
    footprint_free(&reach->statement);
    footprint_free(&reach->lost);
    outlook_release(reach->outlook);
}
