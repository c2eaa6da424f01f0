/* A SELECT of nothing but literals and typed parameters, such as the SELECT 1 with which pools test
 * a connection. It is answered without DuckDB, with the names and types that DuckDB would give;
 * where those are in any doubt, the statement is not taken for one. Nothing here blocks. */
#pragma once

#include "sql/session_state.h"

/* If the query is of that kind, sets statement->constants and describes the statement. */
MUST_CHECK enum status constants_recognise(struct statement *statement, struct error *err);
MUST_CHECK enum status constants_execute(struct call *call, struct error *err);
