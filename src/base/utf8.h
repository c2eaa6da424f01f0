#pragma once

#include "base/buffer.h"

/* The length of the longest prefix that is valid UTF-8. */
size_t utf8_valid_prefix(struct bytes text);
bool utf8_is_ascii(struct bytes text);

static inline bool utf8_is_valid(struct bytes text) {
    return utf8_valid_prefix(text) == text.size;
}

/* code is a Unicode scalar value. */
void utf8_encode(struct buffer *out, uint32_t code);
