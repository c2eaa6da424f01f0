/* The hot tier: which rows of all logs are also in memory. Everything in it is on disk too, so
 * losing any of it, or failing to add it, is never an error. Any thread. */
#pragma once

#include "log/budget.h"

/* What is in memory of one piece. */
struct cached {
    /* Bytes [packed_start, packed_end) of the piece's parts laid end to end. It is only ever
     * appended to, so a reader needs no lock for the range that it was given. */
    struct block *packed;
    size_t packed_start, packed_end;
    /* The piece's first `merged_parts` parts as one batch. */
    struct batch *merged;
    size_t merged_parts;
};

/* Embedded, zeroed, in each piece, and guarded by the cache's mutex. */
struct cache_slot {
    struct cached content;
    size_t charge; /* nonzero exactly when it is in the cache's list */
    struct cache_slot *previous, *next;
};

struct cache {
    const struct budget *budget;
    pthread_mutex_t mutex;  /* guards the rest, and every slot */
    struct cache_slot list; /* a ring, in order of eviction */
    uint64_t size;
};

void cache_init(struct cache *cache, const struct budget *budget);
void cache_free(struct cache *cache);

/* A large piece's one part, which lies at the start of `block`; or `rows` instead, if not NULL. */
void cache_share(struct cache *cache, struct cache_slot *slot, struct block *block, size_t size,
                 struct batch *rows);
/* Copies a small part that begins `start` bytes into its piece. */
void cache_append(struct cache *cache, struct cache_slot *slot, size_t start, struct bytes packed);
/* `merged` holds the piece's first `parts` parts, which are `size` bytes when packed. */
void cache_merge(struct cache *cache, struct cache_slot *slot, struct batch *merged, size_t parts,
                 size_t size);

/* The caller ends with cached_release. */
struct cached cache_get(struct cache *cache, struct cache_slot *slot);
void cached_release(struct cached *cached);

/* The piece is published, so it is the first to go. */
void cache_demote(struct cache *cache, struct cache_slot *slot);
void cache_forget(struct cache *cache, struct cache_slot *slot);
/* Evicts until the cache is within what the budget leaves it. */
void cache_shrink(struct cache *cache);
