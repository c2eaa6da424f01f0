/* Functions of one row that Weir computes for DuckDB. */
#pragma once

#include "columnar/builder.h"
#include "engine/engine.h"

enum {
    ENGINE_SCALAR_MAX_PARAMETERS = 4
};

/* Several may share a name, if their parameters differ. */
struct engine_scalar {
    const char *name;
    /* Adds one value, or a null, to `out`. `arguments` has an array for each parameter. `context`
     * is that of the querying connection. Runs on any thread, and on several at once. */
    enum status (*compute)(void *context, const struct array *arguments, size_t row,
                           struct builder *out, struct error *err);
    struct type result;
    struct type parameters[ENGINE_SCALAR_MAX_PARAMETERS]; /* up to the first TYPE_NULL */
    bool sees_nulls; /* otherwise a null argument makes the result null, uncomputed */
    /* The arguments alone decide the result, so DuckDB may keep it in a plan. `context` is NULL. */
    bool pure;
};

/* `scalar` outlives the engine. */
MUST_CHECK enum status engine_add_scalar(struct engine *engine, const struct engine_scalar *scalar,
                                         struct error *err);
