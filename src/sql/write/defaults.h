/* Evaluates columns' DEFAULT expressions for one writer. One thread at a time. */
#pragma once

#include "columnar/conform.h"
#include "sql/workspace.h"

/* Set the first three, which it borrows. It connects only if a default is more than a literal, and
 * apart from any session, whose connection may be busy with the query that feeds the write. */
struct evaluator {
    struct workspaces *workspaces;
    const struct user *user;
    const struct variables *variables; /* of the writer's session; NULL for the standard ones */
    struct link *link;
};

struct defaults evaluator_defaults(struct evaluator *evaluator);
/* Leaves it usable. */
void evaluator_disconnect(struct evaluator *evaluator);

/* Appends an expression for the default of a column that has one. */
void default_write_sql(struct buffer *sql, const struct field *column);
