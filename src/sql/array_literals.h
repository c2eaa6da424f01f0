/* In PostgreSQL a bare '{a,b}' is an array wherever one is wanted, which is how psycopg2 sends an
 * empty list. DuckDB would refuse it, and the rewriter sees no types. */
#pragma once

#include "sql/session.h"

/* Adds a cast to each such string that stands where a parameter would be inferred to be a list.
 * A statement that does not bind is left as it is. */
void array_literals_cast(struct session *session, struct buffer *sql);
