/* The types of parameters that DuckDB leaves open and PostgreSQL would infer. */
#pragma once

#include "sql/session_state.h"

enum {
    INFERENCE_MAX_TRIALS = 64,       /* statements prepared for one statement's sake */
    INFERENCE_MAX_SIZE = 256 * 1024, /* of a statement for which any is */
};

/* `sql` is the part of the statement that query_prepare has just accepted. */
MUST_CHECK enum status inference_complete(struct statement *statement, struct bytes sql,
                                          struct error *err);
/* DuckDB does not take $1::int8::text to be a bigint. Given what it `inferred` from `sql`, settles
 * each such parameter by its first cast. */
MUST_CHECK enum status inference_from_casts(struct statement *statement, struct bytes sql,
                                            const struct schema *inferred, struct error *err);
/* For INSERT ... SELECT $1, $2 into a stream: an item that is only a parameter has its column's
 * type. */
MUST_CHECK enum status inference_from_targets(struct statement *statement,
                                              const struct route *route, struct error *err);
