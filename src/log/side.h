/* A side file holds the batches of one large write, each from the start of a block. Its writer
 * appends and syncs; any thread may retain and release. */
#pragma once

#include "log/segment.h"

struct side {
    uint64_t id;
    uint64_t size; /* counted against the disk budget */
    atomic_uint references;
    atomic_bool keep;  /* the file outlives the last reference */
    struct file *file; /* until it is synced */
    struct side *next; /* in its segment */
};

/* The file is made by the first append. NULL when memory is exhausted. */
struct side *side_create(void);
/* Of a file that recovery found, which it keeps. NULL when memory is exhausted. */
struct side *side_adopt(struct log *log, uint64_t id, uint64_t size);

/* Writes the first `size` bytes of a block, a multiple of BLOCK_ALIGNMENT, at *at. May wait for the
 * disk budget. The caller holds no lock. */
MUST_CHECK enum status side_append(struct log *log, struct side *side, const struct block *block,
                                   size_t size, uint64_t *at, struct error *err);
/* Makes the file and its name durable. */
MUST_CHECK enum status side_sync(struct log *log, struct side *side, struct error *err);

/* Gives the caller's reference to the segment that has its record. */
void side_attach(struct side *side, struct segment *segment);

struct side *side_retain(struct side *side);
/* May block. Accepts NULL. */
void side_release(struct log *log, struct side *side);
