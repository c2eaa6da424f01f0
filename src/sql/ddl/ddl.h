/* DDL on a streaming catalog. */
#pragma once

#include "sql/session_state.h"

/* Any command that `defines`, once call->route leads to a streaming catalog. */
MUST_CHECK enum status ddl_execute(struct call *call, struct error *err);

/* The first half of a CREATE TABLE of a stream whose rows a client will send: a draft to take them,
 * for the caller to release and, unless it gets its name, to discard. The second half is to execute
 * the statement with that as its `draft`. *replaces says whether it would take another's place. */
MUST_CHECK enum status ddl_begin_draft(struct call *call, struct lake_table **out, bool *replaces,
                                       struct error *err);

/* Rows for a draft. Nobody sees it, so they need not be one write, nor fit in the log. Set the
 * first two, zero the rest, and end with append_abort of `append`. */
struct draft_rows {
    struct lake *lake;
    struct lake_table *draft;
    struct append *append;
    size_t staged; /* bytes */
};

/* Borrows the batch. Both may wait for a sync. */
MUST_CHECK enum status draft_rows_add(struct draft_rows *rows, struct batch *batch,
                                      uint64_t rows_before, struct error *err);
MUST_CHECK enum status draft_rows_commit(struct draft_rows *rows, struct error *err);
