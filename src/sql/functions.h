#pragma once

#include "engine/engine.h"

/* Adds weir_streams(), and weir_ducklakes() under its two names, for connections whose context is a
 * `struct link`. */
MUST_CHECK enum status functions_add(struct engine *engine, struct error *err);
