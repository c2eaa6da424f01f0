/* What a session may ask of its connection. */
#include "protocols/pgwire/backend_internal.h"

static void end(void *context, enum session_ending why) {
    struct backend *b = context;
    b->session_ending = why;
    b->ending = ENDING_SESSION;
    if (b->wake.done)
        completion_run(b->wake, NULL);
}

/* A statement can neither move nor close the portal that runs it. */
static struct portal *find_idle(struct backend *b, const char *name) {
    struct registry_entry *entry = registry_find(&b->portals, name);
    struct portal *portal = entry ? CONTAINER_OF(entry, struct portal, entry) : NULL;
    return portal == b->running ? NULL : portal;
}

static enum status move_portal(void *context, const char *name, uint64_t count, uint64_t *moved,
                               struct error *err) {
    struct backend *b = context;
    struct portal *portal = find_idle(b, name);
    if (!portal)
        return STATUS_NOT_FOUND;
    /* Only a query is started: anything else might itself move or close portals. */
    if (portal->state == PORTAL_BOUND && !statement_is_query(portal->statement))
        return error_set(err, STATUS_WRONG_STATE, "portal \"%s\" is not a query's", name);
    return portal_skip(b, portal, count, moved, err);
}

static bool close_portal(void *context, const char *name) {
    struct backend *b = context;
    if (name)
        return find_idle(b, name) && registry_remove(&b->portals, name);
    registry_clear(&b->portals, &b->running->entry);
    return true;
}

static void close_portals_since(void *context, uint64_t number) {
    struct backend *b = context;
    for (struct registry_entry *entry = b->portals.first, *next; entry; entry = next) {
        const struct portal *portal = CONTAINER_OF(entry, struct portal, entry);
        next = entry->next;
        if (portal->number > number && portal != b->running)
            registry_remove(&b->portals, entry->name);
    }
}

const struct session_host BACKEND_HOST = {
    end,          extended_find_statement, extended_add_statement, move_portal,
    close_portal, close_portals_since};
