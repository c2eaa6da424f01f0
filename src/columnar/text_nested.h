#pragma once

#include "columnar/builder.h"

/* Whether the type is nested and the text starts with a bracket of its kind. text_parse asks first,
 * so that each time it and text_parse_literal call one another they go deeper into the type. */
bool text_opens(const struct type *type, struct bytes text);

/* Like text_parse, for a value of any type spelled as it would be inside a list: quotes are taken
 * off, and a bare null is NULL. */
MUST_CHECK enum status text_parse_literal(struct builder *out, struct bytes text,
                                          struct error *err);
