/* DuckLake's maintenance of a plain catalog. It moves acknowledged rows to new files, so it commits
 * as a write does. */
#pragma once

#include "sql/session_state.h"

/* A query whose command is `maintained`. */
MUST_CHECK enum status run_maintenance(struct call *call, struct error *err);
MUST_CHECK enum status run_checkpoint(struct call *call, struct error *err);
