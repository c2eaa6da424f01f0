/* INSERT ... RETURNING on a plain table, which DuckLake refuses. The rows go through a temporary
 * table of the same columns and defaults, so that those returned are the ones stored. */
#pragma once

#include "sql/session_state.h"

bool insert_plain_returns(const struct command *command, const struct route *route);
/* Infers parameters, and sets statement->columns. */
MUST_CHECK enum status insert_plain_describe(struct statement *statement, const struct route *route,
                                             struct error *err);
/* In a transaction of call->route.lake. */
MUST_CHECK enum status insert_plain_execute(struct call *call, struct error *err);
