/* The queue of transactions that write to a plain catalog. SQLite lets only the first of two that
 * overlap commit, whatever tables they touch, so they take turns. Nothing but success depends on
 * it: one that takes longer than --correction-timeout is passed, and then the first to commit wins.
 */
#pragma once

#include "sql/session_state.h"

struct writer;

/* Waits for the turn. The lake outlives the writer. */
MUST_CHECK enum status writer_enter(struct session *session, const struct lake *lake,
                                    struct writer **out, struct error *err);
/* Accepts NULL. */
void writer_leave(struct writer *writer);
