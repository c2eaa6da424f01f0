#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>

enum {
    ALIGNMENT = 16,
    FIRST_PAGE_SIZE = 960,
    LARGEST_PAGE_SIZE = 64 * 1024
};

struct arena_page {
    struct arena_page *next;
    size_t used, size;
    alignas(ALIGNMENT) uint8_t data[];
};

static size_t next_page_size(const struct arena_page *last) {
#ifdef __SANITIZE_ADDRESS__
    (void)last;
    return 0; /* a page for each allocation, so that overruns are caught */
#else
    return last ? MIN(last->size * 2, (size_t)LARGEST_PAGE_SIZE) : FIRST_PAGE_SIZE;
#endif
}

void *arena_alloc(struct arena *arena, size_t count, size_t size) {
    if (__builtin_mul_overflow(count, size, &size) || size > SIZE_MAX / 4)
        return NULL;
    size = align_up(size, ALIGNMENT);
    struct arena_page *page = arena->pages;
    if (!page || size > page->size - page->used) {
        size_t page_size = MAX(size, next_page_size(page));
        if (!(page = malloc(sizeof *page + page_size)))
            return NULL;
        *page = (struct arena_page){.next = arena->pages, .size = page_size};
        arena->pages = page;
    }
    page->used += size;
    return memset(page->data + page->used - size, 0, size);
}

char *arena_string(struct arena *arena, struct bytes text) {
    char *copy = arena_alloc(arena, text.size + 1, 1);
    if (copy && text.size > 0)
        memcpy(copy, text.data, text.size);
    return copy;
}

void arena_free(struct arena *arena) {
    while (arena->pages) {
        struct arena_page *page = arena->pages;
        arena->pages = page->next;
        free(page);
    }
}
