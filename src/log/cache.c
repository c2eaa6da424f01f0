#include "log/cache.h"

#include "base/metrics.h"

METRIC(cached_gauge, METRIC_GAUGE, "weir_log_cached_bytes", "Memory in the hot tier.");
METRIC(evictions, METRIC_COUNTER, "weir_log_evictions_total",
       "Pieces that left the hot tier for want of memory.");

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
    slot->previous = last ? cache->list.previous : &cache->list;
    slot->next = slot->previous->next;
    slot->previous->next = slot->next->previous = slot;
    cache->size += slot->charge;
    metric_add(&cached_gauge, (int64_t)slot->charge);
}

static void evict(struct cache *cache) {
    uint64_t limit = budget_cache_limit(cache->budget);
    while (cache->size > limit) {
        struct cache_slot *victim = cache->list.next;
        unlink_slot(cache, victim);
        cached_release(&victim->content);
        metric_add(&evictions, 1);
    }
}

void cache_share(struct cache *cache, struct cache_slot *slot, struct block *block, size_t size,
                 struct batch *rows) {
    pthread_mutex_lock(&cache->mutex);
    slot->content = rows ? (struct cached){.merged = batch_retain(rows), .merged_parts = 1}
                         : (struct cached){.packed = block_retain(block), .packed_end = size};
    relink(cache, slot, true);
    evict(cache);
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
    evict(cache);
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
        evict(cache);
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
    evict(cache);
    pthread_mutex_unlock(&cache->mutex);
}
