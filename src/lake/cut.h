/* Where row groups end. Pure arithmetic over a scan's pieces. */
#pragma once

#include "log/log.h"

struct cut_rules {
    uint64_t rows, size; /* a row group is full at either */
    size_t threads;
    /* Rows below this offset, which ends a commit, are wanted now, in groups of any size. */
    uint64_t target;
    bool stop_at_commit; /* the next end of a commit is wanted now */
};

/* A list of pieces; a scan, except in tests. */
struct cut_pieces {
    struct log_piece (*get)(const void *context, size_t index);
    const void *context;
    size_t count;
};

/* How many pieces from `first` on make the next row group, or 0 if it should wait for more.
 * `from_offset` is where that piece starts. */
size_t cut_row_group(const struct cut_rules *rules, struct cut_pieces pieces, size_t first,
                     uint64_t from_offset);
