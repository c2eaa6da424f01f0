/* Batches that wait their turn: in memory at first, and then in a file. One thread at a time. */
#pragma once

#include "columnar/batch.h"

/* What it keeps in memory, and a batch more, if it may use a file. */
#define BACKLOG_MEMORY (256 * KIB)

struct session;

/* Zero is empty. */
struct backlog {
    size_t count;  /* of all the batches */
    size_t memory; /* that those in memory keep alive */
    uint64_t rows; /* that were ever added */

    struct batch **batches; /* [first, end) */
    size_t first, end, capacity;
    struct spool *spool; /* has those that come after */
    struct schema *spooled;
};

/* Borrows the batch. A file counts against the session's tenant; with NULL none is used. */
MUST_CHECK enum status backlog_add(struct backlog *backlog, struct batch *batch,
                                   const struct session *session, struct error *err);
/* Adds all that another, which has no file, holds. */
MUST_CHECK enum status backlog_copy(struct backlog *to, const struct backlog *from,
                                    struct error *err);
/* The caller releases *out, which is NULL if there is none. */
MUST_CHECK enum status backlog_take(struct backlog *backlog, struct batch **out, struct error *err);
/* Leaves it empty. */
void backlog_free(struct backlog *backlog);
