/* PostgreSQL's functions that write and read SQL's names and literals. Any thread. */
#pragma once

#include "columnar/builder.h"

/* quote_ident: quoted only if it has to be. */
void pg_quote_name(struct buffer *out, struct bytes name);
/* parse_ident: adds a string for each part of a qualified name. */
MUST_CHECK enum status pg_split_name(struct builder *parts, struct bytes text, struct error *err);
/* format, whose arguments are `count` strings of `values`. */
MUST_CHECK enum status pg_format(struct buffer *out, struct bytes template,
                                 const struct array *values, size_t first, size_t count,
                                 struct error *err);
