/* A query that Weir makes out of pieces of a user's statement. It is a statement of its own, with
 * its own numbering of the parameters that those pieces use. */
#pragma once

#include "sql/session_state.h"

/* Set `whole`, then write: Weir's own text straight to `sql`, and the user's with part_add. */
struct part {
    struct statement *whole;
    struct buffer sql;
    struct buffer origins; /* for each of its parameters, the index of the whole's, as a size_t */
    struct statement *statement;
    struct result *result; /* after part_run */
};

void part_free(struct part *part);
void part_add(struct part *part, struct bytes sql);
/* The same, in brackets. */
void part_add_expression(struct part *part, struct bytes sql);

/* Tells the whole what can be inferred of its parameters. `columns` (may be NULL) is borrowed. */
MUST_CHECK enum status part_describe(struct part *part, struct schema **columns, struct error *err);
/* `parameters` are the whole's. The rows have the types of `columns`, unless that is NULL. */
MUST_CHECK enum status part_run(struct part *part, const struct batch *parameters,
                                struct schema *columns, struct error *err);
