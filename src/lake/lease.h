/* A catalog's write lock and barrier, held for a limited time: whatever the holder does, or fails
 * to do, publication goes on once that is over. One thread at a time. */
#pragma once

#include "lake/lock.h"

struct lease;

/* Takes the lock and the barrier, waiting as `wait` says for each. `term` is in microseconds, and
 * starts after that. Retains the lake. */
MUST_CHECK enum status lease_take(struct lake *lake, struct lake_wait wait, int64_t term,
                                  struct lease **out, struct error *err);
/* STATUS_CONFLICT once it has run out. Does not block. */
MUST_CHECK enum status lease_check(struct lease *lease, struct error *err);
/* The same, but after a success it no longer runs out, so that the holder can commit. */
MUST_CHECK enum status lease_secure(struct lease *lease, struct error *err);
/* Accepts NULL. */
void lease_end(struct lease *lease);
