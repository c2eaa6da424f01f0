/* Writes the commits at the head of a log's queue as one group. */
#pragma once

#include "log/write.h"

/* The size of a group that holds this much. */
uint64_t group_size(struct extent extent);

/* Makes as many commits as fit in the active segment durable and visible, except those that it
 * marks as orphans, or else fails them all. They stay in the queue; *count says how many they are.
 * The caller holds `io`, and has made room for the first. */
MUST_CHECK enum status group_commit(struct log *log, size_t *count, struct error *err);
