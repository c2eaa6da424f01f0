/* Checks JSON against RFC 8259, building nothing. Any thread. */
#pragma once

#include "base/buffer.h"

enum {
    JSON_MAX_DEPTH = 1000
};

/* One value of UTF-8, with only white space around it. */
bool json_is_valid(struct bytes text);

/* These two leave checking UTF-8 to the caller, and the reader anywhere when they fail. */
MUST_CHECK bool json_skip_value(struct reader *r);
/* The string that starts at the reader. Its contents are added to `out` unless that is NULL. */
MUST_CHECK bool json_read_string(struct reader *r, struct buffer *out);
