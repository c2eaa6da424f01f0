/* A lake has no indexes, but tools create them unasked, as pandas' to_sql does. One that is not
 * UNIQUE changes no answer, so it is checked and then passed over with a notice. */
#pragma once

#include "sql/session_state.h"

/* CREATE INDEX or DROP INDEX that has been routed to a lake. */
MUST_CHECK enum status indexes_execute(struct call *call, struct error *err);
