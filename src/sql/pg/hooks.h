/* Where a session's statements meet the catalog. The engine must have been claimed. */
#pragma once

#include "sql/session_state.h"

/* engine_prepare, for text that may need parts of the catalog made. */
MUST_CHECK enum status pg_prepare(struct session *session, const char *sql,
                                  struct engine_statement **out, struct error *err);
/* Before each execution, and before its reading begins. `named` is its pg_layer_is_named. */
MUST_CHECK enum status pg_before_execute(struct session *session, bool named, struct error *err);
