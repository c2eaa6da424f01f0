/* RETURNING on a stream: a query over the rows as they were stored. */
#pragma once

#include "sql/query/part.h"
#include "sql/write/held.h"

struct returning {
    struct bytes list;
    const char *alias; /* or NULL */
    const struct lake *lake;
    const struct lake_table *table;
};

/* part_add for text in which the table may be named in full, as `main.t.id`, though the part knows
 * it only as `t`. */
void part_add_about(struct part *part, struct bytes sql, const struct lake *lake,
                    const struct lake_table *table);
/* Appends the names of the columns, or NULLs of their types under those names. */
void columns_write_list(struct buffer *sql, const struct schema *columns, bool as_nulls);

/* Sets statement->columns. */
MUST_CHECK enum status returning_describe(struct statement *statement,
                                          const struct returning *returning, struct error *err);
/* Reads `rows`, which have at least the table's columns, and gives call->result its rows. */
MUST_CHECK enum status returning_answer(struct call *call, const struct returning *returning,
                                        struct held *rows, struct error *err);
/* The same two for a query that the caller has written. */
MUST_CHECK enum status returning_describe_part(struct part *part, struct error *err);
MUST_CHECK enum status returning_answer_part(struct call *call, struct part *part,
                                             struct error *err);
