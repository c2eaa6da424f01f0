#include "protocols/flight/sql/locker.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/random.h"

enum {
    BUCKETS = 1 << 14
};

/* One user's items that are not claimed. It goes with the last of them. */
struct locker_owner {
    int64_t user;
    size_t size;
    struct locker_item *oldest, *newest;
    struct locker_owner *next;
};

struct locker {
    size_t limit;
    int64_t life;
    pthread_mutex_t mutex; /* guards the rest, and the items' places */
    size_t size, count;
    struct locker_owner *owners;
    struct locker_item *buckets[BUCKETS];
};

struct locker *locker_create(size_t limit, int64_t life) {
    struct locker *locker = calloc(1, sizeof *locker);
    if (locker) {
        locker->limit = limit;
        locker->life = life;
        pthread_mutex_init(&locker->mutex, NULL);
    }
    return locker;
}

void locker_destroy(struct locker *locker) {
    if (!locker)
        return;
    (void)locker_expire(locker, INT64_MAX);
    pthread_mutex_destroy(&locker->mutex);
    free(locker);
}

void locker_release(struct locker_item *item) {
    if (item && atomic_fetch_sub(&item->references, 1) == 1)
        item->destroy(item);
}

/* ---- Under the mutex. ---- */

static struct locker_item **bucket_of(struct locker *locker, struct bytes handle) {
    struct reader r = reader_of(handle);
    return &locker->buckets[read_le(&r, 4) % BUCKETS];
}

static struct locker_owner **find_owner(struct locker *locker, int64_t user) {
    struct locker_owner **link = &locker->owners;
    while (*link && (*link)->user != user)
        link = &(*link)->next;
    return link;
}

static void line_up(struct locker_item *item) {
    struct locker_owner *owner = item->owner;
    item->used_at = clock_steady();
    item->older = owner->newest;
    item->newer = NULL;
    *(item->older ? &item->older->newer : &owner->oldest) = item;
    owner->newest = item;
}

static void leave_line(struct locker_item *item) {
    *(item->older ? &item->older->newer : &item->owner->oldest) = item->newer;
    *(item->newer ? &item->newer->older : &item->owner->newest) = item->older;
}

static void set_size(struct locker *locker, struct locker_item *item, size_t size) {
    locker->size += size - item->size;
    item->owner->size += size - item->size;
    item->size = size;
}

static void disown(struct locker *locker, struct locker_item *item) {
    struct locker_owner *owner = item->owner;
    set_size(locker, item, 0);
    leave_line(item);
    item->owner = NULL;
    if (!owner->oldest) {
        *find_owner(locker, owner->user) = owner->next;
        free(owner);
    }
}

/* Moves it to a list for unlock to release. */
static void drop(struct locker *locker, struct locker_item *item, struct locker_item **dropped) {
    if (item->owner)
        disown(locker, item);
    struct locker_item **link = bucket_of(locker, locker_handle(item));
    while (*link != item)
        link = &(*link)->next_in_bucket;
    *link = item->next_in_bucket;
    locker->count--;
    item->is_kept = false;
    item->next_in_bucket = *dropped;
    *dropped = item;
}

/* Where `spared` is all that the greediest has, nobody else pays for it: the limit is passed by
 * that one item, until it is claimed or the next comes. */
static void make_room(struct locker *locker, const struct locker_item *spared,
                      struct locker_item **dropped) {
    for (size_t excused = 0; locker->size - excused > locker->limit;) {
        struct locker_owner *greediest = NULL;
        for (struct locker_owner *owner = locker->owners; owner; owner = owner->next)
            if (!(excused && owner->oldest == spared) &&
                (!greediest || owner->size > greediest->size))
                greediest = owner;
        if (!greediest)
            return;
        if (greediest->oldest == spared)
            excused = spared->size;
        else
            drop(locker, greediest->oldest, dropped);
    }
}

static void unlock(struct locker *locker, struct locker_item *dropped) {
    pthread_mutex_unlock(&locker->mutex);
    for (struct locker_item *next; dropped; dropped = next) {
        next = dropped->next_in_bucket;
        locker_release(dropped);
    }
}

/* ---- What callers ask for. ---- */

enum status locker_add(struct locker *locker, struct locker_item *item, size_t size,
                       struct error *err) {
    struct locker_item *dropped = NULL;
    random_fill(item->handle, sizeof item->handle);
    pthread_mutex_lock(&locker->mutex);
    struct locker_owner **owner = find_owner(locker, item->user);
    if (!*owner && (*owner = calloc(1, sizeof **owner)))
        (*owner)->user = item->user;
    bool added = *owner;
    if (added) {
        struct locker_item **bucket = bucket_of(locker, locker_handle(item));
        atomic_fetch_add(&item->references, 1);
        item->is_kept = true;
        item->owner = *owner;
        item->next_in_bucket = *bucket;
        *bucket = item;
        locker->count++;
        line_up(item);
        set_size(locker, item, size);
        make_room(locker, item, &dropped);
    }
    unlock(locker, dropped);
    return added ? STATUS_OK : error_no_memory(err);
}

struct locker_item *locker_find(struct locker *locker, int64_t user, struct bytes handle) {
    pthread_mutex_lock(&locker->mutex);
    struct locker_item *item = *bucket_of(locker, handle);
    while (item && !(item->user == user && bytes_equal(locker_handle(item), handle)))
        item = item->next_in_bucket;
    if (item)
        atomic_fetch_add(&item->references, 1);
    if (item && item->owner) {
        leave_line(item);
        line_up(item);
    }
    unlock(locker, NULL);
    return item;
}

void locker_resize(struct locker *locker, struct locker_item *item, size_t size) {
    struct locker_item *dropped = NULL;
    pthread_mutex_lock(&locker->mutex);
    if (item->owner) {
        leave_line(item);
        line_up(item);
        set_size(locker, item, size);
        make_room(locker, item, &dropped);
    }
    unlock(locker, dropped);
}

void locker_remeasure(struct locker *locker, size_t (*least)(struct locker_item *item)) {
    struct locker_item *dropped = NULL, *grown = NULL;
    pthread_mutex_lock(&locker->mutex);
    for (struct locker_owner *owner = locker->owners; owner; owner = owner->next) {
        for (struct locker_item *item = owner->oldest; item; item = item->newer) {
            size_t size = least(item);
            if (size > item->size)
                set_size(locker, grown = item, size);
        }
    }
    if (grown)
        make_room(locker, grown, &dropped);
    unlock(locker, dropped);
}

bool locker_claim(struct locker *locker, struct locker_item *item) {
    pthread_mutex_lock(&locker->mutex);
    bool claimed = item->owner;
    if (claimed)
        disown(locker, item);
    unlock(locker, NULL);
    return claimed;
}

void locker_remove(struct locker *locker, struct locker_item *item) {
    struct locker_item *dropped = NULL;
    pthread_mutex_lock(&locker->mutex);
    if (item->is_kept)
        drop(locker, item, &dropped);
    unlock(locker, dropped);
}

void locker_remove_matching(struct locker *locker, int64_t user,
                            bool (*matches)(const struct locker_item *item, const void *context),
                            const void *context) {
    struct locker_item *dropped = NULL;
    pthread_mutex_lock(&locker->mutex);
    const struct locker_owner *owner = *find_owner(locker, user);
    for (struct locker_item *item = owner ? owner->oldest : NULL, *next; item; item = next) {
        next = item->newer;
        if (matches(item, context))
            drop(locker, item, &dropped);
    }
    unlock(locker, dropped);
}

size_t locker_expire(struct locker *locker, int64_t now) {
    struct locker_item *dropped = NULL;
    pthread_mutex_lock(&locker->mutex);
    for (struct locker_owner *owner = locker->owners, *later; owner; owner = later) {
        later = owner->next;
        for (struct locker_item *item = owner->oldest, *next;
             item && item->used_at <= now - locker->life; item = next) {
            next = item->newer;
            drop(locker, item, &dropped);
        }
    }
    size_t count = locker->count;
    unlock(locker, dropped);
    return count;
}
