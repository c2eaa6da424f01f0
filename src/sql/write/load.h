/* COPY FROM STDIN into a table that DuckDB writes: a plain or a temporary one. */
#pragma once

#include "sql/session_state.h"

/* Sets call->result's `load` and `columns`. */
MUST_CHECK enum status load_begin(struct call *call, struct error *err);
/* Borrows the batch. */
MUST_CHECK enum status load_add(struct load *load, struct batch *batch, struct error *err);
/* Stores the rows that still wait. */
MUST_CHECK enum status load_flush(struct load *load, struct error *err);
/* Accepts NULL. */
void load_destroy(struct load *load);
