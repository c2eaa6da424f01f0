/* Keeps things for clients between their calls, each under a random handle that only its user can
 * present. When it is full, the user who keeps the most loses what they have left alone longest,
 * since clients abandon these things without a word. Any thread that may block. */
#pragma once

#include <stdatomic.h>

#include "base/bytes.h"
#include "base/error.h"

enum {
    LOCKER_HANDLE_SIZE = 16
};

/* Embed one, set the first three and zero the rest. */
struct locker_item {
    void (*destroy)(struct locker_item *item); /* under no lock */
    int64_t user;
    atomic_uint references; /* 1 */

    uint8_t handle[LOCKER_HANDLE_SIZE];
    size_t size;
    int64_t used_at;
    bool is_kept;
    struct locker_owner *owner; /* NULL once it is claimed */
    struct locker_item *next_in_bucket, *older, *newer;
};

struct locker;

/* Items are dropped after `life` microseconds without use. NULL without memory. */
struct locker *locker_create(size_t limit, int64_t life);
/* Accepts NULL. */
void locker_destroy(struct locker *locker);

/* Gives the item its handle, and retains it. */
MUST_CHECK enum status locker_add(struct locker *locker, struct locker_item *item, size_t size,
                                  struct error *err);
/* Retained, or NULL. This counts as a use. */
struct locker_item *locker_find(struct locker *locker, int64_t user, struct bytes handle);
void locker_resize(struct locker *locker, struct locker_item *item, size_t size);
/* For items that grow while they are kept. `least` runs under the lock. */
void locker_remeasure(struct locker *locker, size_t (*least)(struct locker_item *item));
/* Keeps it until it is removed, whatever its size or age. False if it has been claimed or dropped.
 */
MUST_CHECK bool locker_claim(struct locker *locker, struct locker_item *item);
/* Safe to repeat. */
void locker_remove(struct locker *locker, struct locker_item *item);
/* Of the user's that are not claimed. `matches` runs under the lock. */
void locker_remove_matching(struct locker *locker, int64_t user,
                            bool (*matches)(const struct locker_item *item, const void *context),
                            const void *context);
/* Drops what has gone unused, as of that clock_steady time. Returns how many items are left. */
size_t locker_expire(struct locker *locker, int64_t now);

/* Accepts NULL. */
void locker_release(struct locker_item *item);

static inline struct bytes locker_handle(const struct locker_item *item) {
    return bytes_of(item->handle, sizeof item->handle);
}
