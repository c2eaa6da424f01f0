#include "protocols/pgwire/registry.h"

#include <stdlib.h>

enum status registry_add(struct registry *registry, const char *name, struct registry_entry *entry,
                         struct error *err) {
    /* The unnamed one is exempt, so that a client at the limit can still run DEALLOCATE. */
    bool full = registry->count >= registry->max_count ||
                registry->size + entry->size > PG_MAX_RETAINED_SIZE;
    if (full && *name) {
        entry->destroy(entry);
        return error_set(err, STATUS_TOO_LARGE,
                         "a connection may hold %zu %s, of %zu MiB in all: close some",
                         registry->max_count, registry->noun, PG_MAX_RETAINED_SIZE / MIB);
    }
    if (!(entry->name = strdup(name))) {
        entry->destroy(entry);
        return error_no_memory(err);
    }
    entry->next = registry->first;
    registry->first = entry;
    registry->count++;
    registry->size += entry->size;
    return STATUS_OK;
}

struct registry_entry *registry_find(struct registry *registry, const char *name) {
    struct registry_entry **link = &registry->first;
    while (*link && strcmp((*link)->name, name) != 0)
        link = &(*link)->next;
    struct registry_entry *entry = *link;
    if (entry) {
        *link = entry->next;
        entry->next = registry->first;
        registry->first = entry;
    }
    return entry;
}

static void remove_at(struct registry *registry, struct registry_entry **link) {
    struct registry_entry *entry = *link;
    *link = entry->next;
    registry->count--;
    registry->size -= entry->size;
    char *name = entry->name; /* which lasts as long as the entry */
    entry->destroy(entry);
    free(name);
}

bool registry_remove(struct registry *registry, const char *name) {
    if (!registry_find(registry, name))
        return false;
    remove_at(registry, &registry->first);
    return true;
}

void registry_clear(struct registry *registry, const struct registry_entry *kept) {
    for (struct registry_entry **link = &registry->first; *link;) {
        if (*link == kept)
            link = &(*link)->next;
        else
            remove_at(registry, link);
    }
}
