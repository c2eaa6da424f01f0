/* What all logs together use of the disk and of memory, and the waiting for it. Any thread. */
#pragma once

#include <pthread.h>

#include "base/pool.h"
#include "log/log.h"

/* What some logs use: one tenant's, or all. */
struct usage {
    _Atomic uint64_t disk;
    _Atomic uint64_t loose; /* the part of `disk` that could be given back at once */
    _Atomic uint64_t index;
    atomic_uint waiters;         /* parked or blocked */
    _Atomic int64_t short_until; /* a write found no room shortly before this steady time */
};

/* A tenant's account with the budget. While there are others, it may hold three quarters of what
 * they leave, so that no flood and no stuck publisher takes the last of it. */
struct share {
    struct budget *budget;
    int64_t tenant;
    struct usage used;
    size_t logs; /* under the budget's mutex, as is the next */
    struct share *next;
};

/* A task that waits for room without holding a thread. */
struct parking {
    struct pool *pool;
    struct task *task;
    int64_t deadline;
    struct share *share;
    struct parking *next;
};

struct budget {
    uint64_t disk_limit, memory_limit, index_limit;
    struct usage used;
    _Atomic uint64_t staged;
    _Atomic uint64_t version; /* rises, under `mutex`, whenever there may be more room */
    atomic_uint share_count;

    pthread_mutex_t mutex; /* guards the rest */
    pthread_cond_t announced, parked_changed;
    struct parking *parked;
    struct share *shares;
    bool stopping;
};

void budget_init(struct budget *budget, const struct log_config *config);
void budget_free(struct budget *budget);

/* For a log, from its opening to its closing. NULL when memory is exhausted. */
struct share *budget_join(struct budget *budget, int64_t tenant);
void budget_leave(struct share *share);

/* STATUS_BUSY if there is no room or, with `sparing`, if less than an eighth would remain. */
MUST_CHECK enum status budget_take_disk(struct share *share, uint64_t size, bool sparing,
                                        struct error *err);
/* STATUS_BUSY while the indexes are full. */
MUST_CHECK enum status budget_check_index(const struct share *share, struct error *err);
void budget_add_disk(struct share *share, int64_t change);
void budget_add_loose(struct share *share, int64_t change);
void budget_add_index(struct share *share, int64_t change);
void budget_add_staged(struct budget *budget, int64_t change);

/* Whether writes may keep what they have staged in memory. */
bool budget_can_stage(const struct budget *budget);
/* Halfway to where it cannot. */
bool budget_is_crowded(const struct budget *budget);
/* What staged writes and the indexes leave for cached rows. */
uint64_t budget_cache_limit(const struct budget *budget);
/* Whether publishing this tenant's rows now would spare writers a wait. */
bool budget_is_short(const struct share *share);
/* Makes that so for a while. */
void budget_note_shortage(struct share *share);

/* To wait for room: read the version, try, and pass the version on, so that nothing is missed. */
uint64_t budget_version(const struct budget *budget);
/* False if the deadline came first. */
bool budget_wait(struct share *share, uint64_t seen, int64_t deadline);
/* Runs the task again at the next announcement or at the deadline. */
void budget_park(struct parking *parking, uint64_t seen);
/* There may be more room. */
void budget_announce(struct budget *budget);

/* Resumes parked tasks as their deadlines pass, until `until`. False once budget_stop is called. */
bool budget_watch(struct budget *budget, int64_t until);
void budget_stop(struct budget *budget);
