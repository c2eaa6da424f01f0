#include "log/cache.h"

#include "base/clock.h"
#include "base/metrics.h"

METRIC(cached_gauge, METRIC_GAUGE, "weir_log_cached_bytes", "Memory in the hot tier.");
METRIC(evictions, METRIC_COUNTER, "weir_log_evictions_total",
       "Pieces that left the hot tier, or never entered it, for want of memory.");

/* How long unpublished rows are spared for the publisher's sake. */
#define PROTECTED_TIME (10 * MICROS_PER_SECOND)

void cache_init(struct cache *cache, const struct budget *budget) {
    *cache = (struct cache){.budget = budget};
    cache->list.previous = cache->list.next = &cache->list;
    pthread_mutex_init(&cache->mutex, NULL);
}

void cache_free(struct cache *cache) {
    pthread_mutex_destroy(&cache->mutex);
}

void cached_release(struct cached *cached) {
    block_release(cached->packed);
    batch_release(cached->merged);
    *cached = (struct cached){0};
}

static void unlink_slot(struct cache *cache, struct cache_slot *slot) {
    if (slot->charge == 0)
        return;
    slot->previous->next = slot->next;
    slot->next->previous = slot->previous;
    cache->size -= slot->charge;
    metric_add(&cached_gauge, -(int64_t)slot->charge);
    slot->charge = 0;
}

/* Charges for what the slot now holds, and puts it last or first in the order of eviction. */
static void relink(struct cache *cache, struct cache_slot *slot, bool last) {
    const struct cached *content = &slot->content;
    unlink_slot(cache, slot);
    slot->charge = (content->packed ? content->packed->capacity : 0) +
                   (content->merged ? content->merged->footprint + BLOCK_ALIGNMENT : 0);
    if (slot->charge == 0)
        return;
    slot->since = last ? clock_steady() : 0;
    slot->previous = last ? cache->list.previous : &cache->list;
    slot->next = slot->previous->next;
    slot->previous->next = slot->next->previous = slot;
    cache->size += slot->charge;
    metric_add(&cached_gauge, (int64_t)slot->charge);
}

/* Makes room for `size` more bytes, but evicts nothing that was cached after `newest`. */
static bool evict(struct cache *cache, size_t size, int64_t newest) {
    uint64_t limit = budget_cache_limit(cache->budget);
    while (cache->size + size > limit) {
        struct cache_slot *victim = cache->list.next;
        if (victim == &cache->list || victim->since > newest)
            return false;
        unlink_slot(cache, victim);
        cached_release(&victim->content);
        metric_add(&evictions, 1);
    }
    return true;
}

void cache_share(struct cache *cache, struct cache_slot *slot, struct block *block, size_t size,
                 struct batch *rows) {
    pthread_mutex_lock(&cache->mutex);
    /* The publisher reads the oldest rows next. If new rows pushed those out, a backlog larger than
     * the cache would have it read every row from disk. */
    if (evict(cache, rows ? rows->footprint : block->capacity,
              MAX(clock_steady() - PROTECTED_TIME, 0))) {
        slot->content = rows ? (struct cached){.merged = batch_retain(rows), .merged_parts = 1}
                             : (struct cached){.packed = block_retain(block), .packed_end = size};
        relink(cache, slot, true);
    } else {
        metric_add(&evictions, 1);
    }
    pthread_mutex_unlock(&cache->mutex);
}

void cache_append(struct cache *cache, struct cache_slot *slot, size_t start, struct bytes packed) {
    pthread_mutex_lock(&cache->mutex);
    struct cached *content = &slot->content;
    struct block *old = content->packed;
    size_t kept = old && content->packed_end == start ? start - content->packed_start : 0;
    if (kept == 0 || kept + packed.size > old->capacity) {
        content->packed = block_create(2 * kept + packed.size);
        if (content->packed && kept > 0)
            memcpy(content->packed->data, old->data, kept);
        block_release(old);
        relink(cache, slot, true);
    }
    if (content->packed) {
        memcpy(content->packed->data + kept, packed.data, packed.size);
        content->packed_start = start - kept;
        content->packed_end = start + packed.size;
    }
    evict(cache, 0, INT64_MAX);
    pthread_mutex_unlock(&cache->mutex);
}

void cache_merge(struct cache *cache, struct cache_slot *slot, struct batch *merged, size_t parts,
                 size_t size) {
    pthread_mutex_lock(&cache->mutex);
    struct cached *content = &slot->content;
    if (parts > content->merged_parts) {
        batch_release(content->merged);
        content->merged = batch_retain(merged);
        content->merged_parts = parts;
        if (content->packed_end <= size) {
            block_release(content->packed);
            content->packed = NULL;
        }
        relink(cache, slot, true);
        evict(cache, 0, INT64_MAX);
    }
    pthread_mutex_unlock(&cache->mutex);
}

struct cached cache_get(struct cache *cache, struct cache_slot *slot) {
    pthread_mutex_lock(&cache->mutex);
    struct cached content = slot->content;
    if (content.packed)
        block_retain(content.packed);
    if (content.merged)
        batch_retain(content.merged);
    pthread_mutex_unlock(&cache->mutex);
    return content;
}

void cache_demote(struct cache *cache, struct cache_slot *slot) {
    pthread_mutex_lock(&cache->mutex);
    relink(cache, slot, false);
    pthread_mutex_unlock(&cache->mutex);
}

void cache_forget(struct cache *cache, struct cache_slot *slot) {
    pthread_mutex_lock(&cache->mutex);
    struct cached content = slot->content;
    slot->content = (struct cached){0};
    unlink_slot(cache, slot);
    pthread_mutex_unlock(&cache->mutex);
    cached_release(&content);
}

void cache_shrink(struct cache *cache) {
    pthread_mutex_lock(&cache->mutex);
    evict(cache, 0, INT64_MAX);
    pthread_mutex_unlock(&cache->mutex);
}
