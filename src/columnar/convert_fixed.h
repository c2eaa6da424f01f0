/* Conversion between the fixed-width types. Any thread. */
#pragma once

#include "columnar/batch.h"

/* Whether a value of one may ever be a value of the other. */
bool fixed_converts(enum type_id from, enum type_id to);
/* Whether every value of one is, bit for bit, the same value of the other. */
bool fixed_is_unchanged(const struct type *from, const struct type *to);

/* The rest take types that convert, and write values that are aligned for `target`. */
MUST_CHECK bool fixed_convert_one(const struct array *source, size_t row, const struct type *target,
                                  void *out);
/* Returns the first row that is inexact, or the length. */
MUST_CHECK size_t fixed_convert_all(const struct array *source, const struct type *target,
                                    void *out);
