/* Attaches the copies of a streaming lake that attach.h describes. */
#pragma once

#include "lake/attach.h"
#include "sql/session_state.h"

MUST_CHECK enum status sides_attach(struct session *session, const struct lake *lake,
                                    enum attach_side side, char name[ATTACH_SIDE_NAME_SIZE],
                                    struct error *err);

/* history_rewrite for a session's statement, attaching what that needs. */
MUST_CHECK enum status side_rewrite_history(struct session *session, struct buffer *sql,
                                            struct error *err);
