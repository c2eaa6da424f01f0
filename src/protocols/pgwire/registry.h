/* A connection's prepared statements and portals, by name. Removing one may block. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

enum {
    PG_MAX_STATEMENTS = 10000,
    PG_MAX_PORTALS = 1000,
};
/* Of the Parse messages behind a connection's statements, and likewise of Bind messages. */
#define PG_MAX_RETAINED_SIZE (256 * MIB)

struct registry_entry {
    struct registry_entry *next;
    char *name; /* "" for the unnamed one */
    size_t size;
    void (*destroy)(struct registry_entry *entry);
};

/* Zero-initialise it, then set `noun` and `max_count`. */
struct registry {
    const char *noun;
    size_t max_count;
    struct registry_entry *first; /* the most recently used */
    size_t count, size;
};

/* Takes the entry, whose `size` and `destroy` are set, and destroys it on failure. */
MUST_CHECK enum status registry_add(struct registry *registry, const char *name,
                                    struct registry_entry *entry, struct error *err);
struct registry_entry *registry_find(struct registry *registry, const char *name);
/* Whether there was one. */
bool registry_remove(struct registry *registry, const char *name);
/* All but `kept`, which may be NULL. */
void registry_clear(struct registry *registry, const struct registry_entry *kept);
