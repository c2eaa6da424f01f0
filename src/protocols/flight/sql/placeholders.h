/* Flight's clients write parameters as ?, $1 or $name, and sessions take only $1. Any thread. */
#pragma once

#include "base/buffer.h"

enum {
    PLACEHOLDERS_MAX_NAMES = 1024
};

/* Zero is none. */
struct placeholders {
    struct buffer sql;
    size_t count;        /* the highest number */
    struct buffer names; /* for $name: each in turn, terminated */
};

/* Numbers each ? in turn, and each name as it first appears. Free *out even after a failure. */
MUST_CHECK enum status placeholders_number(struct bytes sql, struct placeholders *out,
                                           struct error *err);
/* From 1, ignoring ASCII case; 0 if none has that name. */
size_t placeholders_find(const struct placeholders *placeholders, struct bytes name);
void placeholders_free(struct placeholders *placeholders);
