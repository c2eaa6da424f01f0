#pragma once

#include "columnar/builder.h"

/* Like text_parse, for a value of any type spelled as it would be inside a list: quotes are taken
 * off, and a bare null is NULL. */
MUST_CHECK enum status text_parse_literal(struct builder *out, struct bytes text,
                                          struct error *err);
