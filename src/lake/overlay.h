/* The streams that a transaction has corrected. It reads them from a writable attachment of their
 * lake, which has its changes, and leaves out the rows that the log has taken since its barrier. */
#pragma once

#include "lake/attach.h"
#include "lake/lake.h"

/* A log scan from here has only a transaction's own staged rows. */
#define OVERLAY_STAGED_OFFSET (UINT64_C(1) << 62)

struct overlay {
    struct lake *lake;
    char attachment[ATTACH_SIDE_NAME_SIZE];
    struct buffer tables; /* their ids, each a uint64_t */
};

/* The attachment, or NULL if the stream is not among them. `overlay` may be NULL. */
static inline const char *overlay_find(const struct overlay *overlay, const struct lake *lake,
                                       uint64_t table) {
    if (!overlay || overlay->lake != lake)
        return NULL;
    for (size_t i = 0; i < overlay->tables.size / sizeof table; i++)
        if (((const uint64_t *)overlay->tables.data)[i] == table)
            return overlay->attachment;
    return NULL;
}
