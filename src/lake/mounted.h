/* What mounts.c and reading.c share. */
#pragma once

#include "engine/streams.h"
#include "lake/mounts.h"

enum {
    HIDDEN_NAME_SIZE = 32
};

/* Each mounting has a number of its own, which its views and its hidden name carry. */
void mounts_hidden_name(uint64_t number, char out[HIDDEN_NAME_SIZE]);
/* For the caller to release; NULL once it is unmounted. Does not wait for an update. */
struct lake *mounts_find(struct mounts *mounts, uint64_t number);
