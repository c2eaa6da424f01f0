/* Rewrites a session's statements, by what its database and its variables hold. */
#pragma once

#include "sql/session_state.h"

/* Respells PostgreSQL's SQL in place. The engine must have been claimed, with no reading under way.
 * If *changed, pass DuckDB's errors through pg_rewrite_restore_names. */
MUST_CHECK enum status pg_translate(struct session *session, struct buffer *sql, bool *changed,
                                    struct error *err);
