/* Where a session's statements meet the catalog. The engine must have been claimed. */
#pragma once

#include "sql/pg/contents.h"
#include "sql/session_state.h"

/* engine_prepare, for text that may need parts of the catalog made. */
MUST_CHECK enum status pg_prepare(struct session *session, const char *sql,
                                  struct engine_statement **out, struct error *err);
/* Before each execution, and before its reading begins. `named` is its pg_layer_is_named. */
MUST_CHECK enum status pg_before_execute(struct session *session, bool named, struct error *err);
/* What the session's database holds now, while its connection is free. Valid until it next runs. */
MUST_CHECK enum status pg_session_contents(struct session *session, const struct pg_contents **out,
                                           struct error *err);
