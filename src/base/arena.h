/* Many allocations with one lifetime. Zero-initialise it; one thread at a time. */
#pragma once

#include "base/bytes.h"

struct arena {
    struct arena_page *pages;
};

/* Zeroed and 16-byte aligned, or NULL. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);
/* A NUL-terminated copy, or NULL. */
char *arena_string(struct arena *arena, struct bytes text);
/* Leaves an empty, usable arena. */
void arena_free(struct arena *arena);
