/* One value of a VALUES row. Literals and parameters convert without DuckDB, which keeps a small
 * INSERT fast, and exact: DuckDB would first cast a whole column of VALUES to one type. */
#pragma once

#include "columnar/builder.h"
#include "sql/syntax/parser.h"

enum cell_kind {
    CELL_DEFAULT,
    CELL_NULL,
    CELL_LITERAL,
    CELL_PARAMETER,
    CELL_BLOB_LITERAL, /* in DuckDB's spelling, so DuckDB must cast it */
    CELL_EXPRESSION,
};

struct cell {
    enum cell_kind kind;
    struct bytes text;  /* as written */
    struct token token; /* of a literal or parameter */
    bool negative;
};

/* Takes a value for a column of type `target`, up to a comma, a closing bracket or the end. */
struct cell cell_parse(struct parser *p, const struct type *target);
/* Makes $1::BIGINT, which is how ORMs write every value, a plain parameter if the cast is to the
 * column's own type and can change no value of the parameter's declared one. */
void cell_drop_idle_cast(struct cell *cell, const struct schema *declared,
                         const struct type *target);

/* For CELL_LITERAL; see text_parse. */
MUST_CHECK enum status cell_add_literal(const struct cell *cell, struct builder *out,
                                        struct buffer *scratch, struct error *err);
/* For CELL_LITERAL, CELL_PARAMETER or CELL_NULL. `parameters` is one row. */
MUST_CHECK enum status cell_add(const struct cell *cell, const struct batch *parameters,
                                struct builder *out, struct buffer *scratch, struct error *err);
