/* What an event loop may do itself, which spares a small statement two hand-offs between threads.
 *
 * While a session is light, a thread that must not block (base/thread.h) may call session_prepare,
 * session_settle and session_fail, and anything on a light statement and its results. Where such a
 * call finds that it has to wait after all, it changes nothing and fails with STATUS_BUSY: make the
 * same call again on a worker, without session_fail. */
#pragma once

#include "sql/session.h"

/* Of a statement's text, or of its parameters: more would keep a loop from its other sockets. */
#define LIGHT_MAX_SIZE (8 * KIB)

bool session_is_light(const struct session *session);
bool statement_is_light(const struct statement *statement);
