/* Large refcounted buffers, aligned for direct I/O. Freed blocks are kept for reuse, because
 * faulting fresh pages in costs more than everything else that ingest does to a byte. Any thread.
 */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"

enum {
    BLOCK_ALIGNMENT = 4096
};

struct block {
    uint8_t *data;   /* not zeroed */
    size_t capacity; /* a multiple of BLOCK_ALIGNMENT, about 1/4 above what was asked at most */
    atomic_uint references;
    struct block *next_idle;
};

/* NULL when memory is exhausted. */
struct block *block_create(size_t size);
struct block *block_retain(struct block *block);
/* Accepts NULL. */
void block_release(struct block *block);

/* Returns the blocks kept for reuse to the system. */
void block_trim(void);
