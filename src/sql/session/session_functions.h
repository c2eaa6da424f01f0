/* The SQL functions that read or change sessions. */
#pragma once

#include "engine/engine.h"

/* Its connections' contexts are links. */
MUST_CHECK enum status session_functions_add(struct engine *engine, struct error *err);
