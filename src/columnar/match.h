/* Pairs the input's columns, or a STRUCT's members, with the target's. Any thread. */
#pragma once

#include "columnar/type.h"

enum {
    MATCH_MISSING = -1,
    MATCH_INLINE_FIELDS = 64,
};

/* Must not be copied. */
struct match {
    int32_t *source_of; /* for each target field, an index into the source or MATCH_MISSING */
    int32_t inline_storage[3 * MATCH_INLINE_FIELDS];
};

/* By name, ignoring case. STATUS_NO_COLUMN for an unknown column and STATUS_INVALID for a repeated
 * one. Call match_free whether or not it fails. */
MUST_CHECK enum status match_columns(struct match *match, const struct schema *source,
                                     const struct schema *target, struct error *err);
/* The same with STATUS_BAD_TYPE, except that members without names, as in ROW(1, 2), go in order.
 */
MUST_CHECK enum status match_members(struct match *match, const struct type *source,
                                     const struct type *target, struct error *err);
void match_free(struct match *match);
