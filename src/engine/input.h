/* Batches that a statement reads as a table, once and in order. */
#pragma once

#include "engine/engine.h"

#define ENGINE_INPUT_FUNCTION ENGINE_HIDDEN_PREFIX "input"
/* The FROM item. */
#define ENGINE_INPUT "system.main." ENGINE_INPUT_FUNCTION "()"

struct engine_input {
    struct schema *columns;
    uint64_t rows; /* for the planner */
    /* A batch with those columns' types, for the engine to release; NULL at the end. Any thread. */
    enum status (*next)(struct engine_input *input, struct batch **out, struct error *err);
    atomic_bool taken; /* by a scan */
};

/* Once for an engine. */
MUST_CHECK enum status engine_add_input(struct engine *engine, struct error *err);
/* Borrows the input, from before a statement is prepared until its result is destroyed. NULL
 * removes it. */
void engine_set_input(struct engine_connection *connection, struct engine_input *input);

/* Runs an INSERT, UPDATE or DELETE that reads `input` (may be NULL), and counts the rows changed.
 * Frees `sql`. */
MUST_CHECK enum status engine_change(struct engine_connection *connection, struct buffer *sql,
                                     struct engine_input *input, uint64_t *count,
                                     struct error *err);
