/* A streaming catalog's write lock, which DDL, UPDATE and DELETE hold. Producers go on appending.
 * Any thread, and any other may release it. */
#pragma once

#include "lake/lake.h"

/* How long DDL waits for each of the lock and the barrier. */
#define LAKE_LOCK_PATIENCE (30 * INT64_C(1000000))

/* A wait ends with STATUS_BUSY after so many microseconds, or with STATUS_CANCELLED. */
struct lake_wait {
    int64_t limit;
    const atomic_bool *cancelled; /* may be NULL */
};

/* While it is held, tables keep their definitions. Find them after taking it. */
MUST_CHECK enum status lake_lock(struct lake *lake, struct lake_wait wait, struct error *err);
/* For the holder, once: publishes every row of `table` (0 for all) that was acknowledged before the
 * call, and keeps the publisher from committing until lake_unlock. The lock stays after a failure.
 */
MUST_CHECK enum status lake_barrier(struct lake *lake, uint64_t table, struct lake_wait wait,
                                    struct error *err);
/* Does not block. */
void lake_unlock(struct lake *lake);
