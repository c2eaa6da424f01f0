#include "base/block.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Smaller blocks come from malloc, which reuses them well. So do all blocks under a sanitizer,
 * which could not see misuse of ours. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define SMALLEST_MAPPED SIZE_MAX
#else
#define SMALLEST_MAPPED (128 * KIB)
#endif
#define IDLE_BUDGET (128 * MIB)
#define HUGE_PAGE_SIZE (2 * MIB)

static struct {
    pthread_mutex_t mutex; /* guards the rest */
    struct block *newest;  /* so the warmest is reused first, and the stalest evicted */
    size_t size;
} idle = {.mutex = PTHREAD_MUTEX_INITIALIZER};

/* Eight sizes to each doubling: few enough that a freed block fits the next request. Whole huge
 * pages are worth a little more waste. */
static size_t capacity_for(size_t size) {
    size_t in_huge_pages = align_up(size, HUGE_PAGE_SIZE);
    size_t power = (size_t)1 << (63 - __builtin_clzll(size | 1));
    size_t in_steps = align_up(MAX(size, (size_t)1), MAX(power / 8, (size_t)BLOCK_ALIGNMENT));
    return in_huge_pages - size <= size / 4 ? MAX(in_huge_pages, in_steps) : in_steps;
}

static struct block *take_idle(size_t capacity) {
    pthread_mutex_lock(&idle.mutex);
    struct block **link = &idle.newest;
    while (*link && (*link)->capacity != capacity)
        link = &(*link)->next_idle;
    struct block *block = *link;
    if (block) {
        *link = block->next_idle;
        idle.size -= capacity;
    }
    pthread_mutex_unlock(&idle.mutex);
    return block;
}

static uint8_t *map(size_t size) {
    void *data = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

/* A direct write from huge pages is a few pieces for the disk to gather instead of a thousand,
 * which more than doubles a virtual disk's rate. The kernel gives them only to aligned ranges. */
static uint8_t *map_huge_pages(size_t capacity) {
    uint8_t *start = map(capacity + HUGE_PAGE_SIZE);
    if (!start)
        return NULL;
    size_t before = -(uintptr_t)start & (HUGE_PAGE_SIZE - 1);
    if (before > 0)
        munmap(start, before);
    munmap(start + before + capacity, HUGE_PAGE_SIZE - before);
    (void)madvise(start + before, capacity, MADV_HUGEPAGE);
    return start + before;
}

static uint8_t *obtain_memory(size_t capacity) {
    if (capacity < SMALLEST_MAPPED)
        return aligned_alloc(BLOCK_ALIGNMENT, capacity);
    return capacity < HUGE_PAGE_SIZE ? map(capacity) : map_huge_pages(capacity);
}

struct block *block_create(size_t size) {
    if (size > SIZE_MAX / 4)
        return NULL;
    size_t capacity = capacity_for(size);
    struct block *block = capacity >= SMALLEST_MAPPED ? take_idle(capacity) : NULL;
    if (!block) {
        if (!(block = malloc(sizeof *block)))
            return NULL;
        block->capacity = capacity;
        if (!(block->data = obtain_memory(capacity))) {
            free(block);
            return NULL;
        }
    }
    atomic_init(&block->references, 1);
    return block;
}

struct block *block_retain(struct block *block) {
    atomic_fetch_add_explicit(&block->references, 1, memory_order_relaxed);
    return block;
}

/* Adds `block` (may be NULL) to the idle list, then unmaps whatever exceeds the budget. */
static void keep_idle(struct block *block, size_t budget) {
    struct block *evicted = NULL;
    pthread_mutex_lock(&idle.mutex);
    if (block) {
        block->next_idle = idle.newest;
        idle.newest = block;
        idle.size += block->capacity;
    }
    if (idle.size > budget) {
        struct block **link = &idle.newest;
        for (idle.size = 0; idle.size + (*link)->capacity <= budget; link = &(*link)->next_idle)
            idle.size += (*link)->capacity;
        evicted = *link;
        *link = NULL;
    }
    pthread_mutex_unlock(&idle.mutex);

    while (evicted) {
        struct block *next = evicted->next_idle;
        munmap(evicted->data, evicted->capacity);
        free(evicted);
        evicted = next;
    }
}

void block_release(struct block *block) {
    if (!block || atomic_fetch_sub_explicit(&block->references, 1, memory_order_acq_rel) != 1)
        return;
    if (block->capacity >= SMALLEST_MAPPED) {
        keep_idle(block, IDLE_BUDGET);
        return;
    }
    free(block->data);
    free(block);
}

void block_trim(void) {
    keep_idle(NULL, 0);
}
