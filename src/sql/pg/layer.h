/* The catalog in one engine. Making all of it would hold up the first query, so each relation and
 * function is made when a statement first names it. Any thread. */
#pragma once

#include "engine/engine.h"

struct pg_layer;

/* Borrows the engine. */
MUST_CHECK enum status pg_layer_create(struct engine *engine, struct pg_layer **out,
                                       struct error *err);
/* Before the engine. Accepts NULL. */
void pg_layer_destroy(struct pg_layer *layer);

/* Whether text bound for DuckDB may name something of the catalog's. */
bool pg_layer_is_named(struct bytes sql);
/* Makes what the text names. */
MUST_CHECK enum status pg_layer_provide(struct pg_layer *layer, struct bytes sql,
                                        struct error *err);
/* Makes everything. A transaction of DuckDB's needs that before it first reads the catalog, since
 * it would not see what was made later. */
MUST_CHECK enum status pg_layer_complete(struct pg_layer *layer, struct error *err);
/* A stored view or default names things that no statement shows. Given the error of a statement
 * that failed to bind, makes any of ours that it found missing. True if it did. */
bool pg_layer_mend(struct pg_layer *layer, const struct error *failure);
