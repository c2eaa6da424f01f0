/* What the text parsers do to a reader. */
#pragma once

#include "base/bytes.h"

/* The next byte; 0 at the end. */
static inline uint8_t scan_peek(const struct reader *r) {
    return r->left > 0 ? *r->at : 0;
}

/* Consumes `c` if it is next. */
static inline bool scan_char(struct reader *r, uint8_t c) {
    if (r->left == 0 || *r->at != c)
        return false;
    r->at++;
    r->left--;
    return true;
}

static inline void scan_spaces(struct reader *r) {
    for (; r->left > 0 && ascii_is_space(*r->at); r->left--)
        r->at++;
}

/* Consumes `word` if it is next, in either case. */
static inline bool scan_word(struct reader *r, const char *word) {
    size_t size = strlen(word);
    if (size > r->left || !bytes_is_nocase(bytes_of(r->at, size), word))
        return false;
    read_bytes(r, size);
    return true;
}

/* Consumes a sign if there is one, and says whether it was a minus. */
static inline bool scan_minus(struct reader *r) {
    return !scan_char(r, '+') && scan_char(r, '-');
}

/* Up to `most` (at most 18) digits; the reader fails if there are fewer than `least`. */
static inline int64_t scan_digits(struct reader *r, size_t least, size_t most) {
    int64_t value = 0;
    size_t count = 0;
    for (; count < most && r->left > 0 && ascii_is_digit(*r->at); count++, r->left--)
        value = value * 10 + (*r->at++ - '0');
    r->failed |= count < least;
    return value;
}
