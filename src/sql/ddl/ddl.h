/* DDL on a streaming catalog. */
#pragma once

#include "sql/session_state.h"

/* Any command that `defines`, once call->route leads to a streaming catalog. */
MUST_CHECK enum status ddl_execute(struct call *call, struct error *err);
