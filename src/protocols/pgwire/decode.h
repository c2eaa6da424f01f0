/* Values from PostgreSQL's binary forms. Any thread. */
#pragma once

#include "columnar/builder.h"
#include "sql/pg/types.h"

/* Adds the value, converted exactly to the builder's type, or adds nothing: STATUS_MALFORMED for
 * bytes that are no value of `type`, else as convert_value. An array needs a builder of lists
 * nested as deeply as it has dimensions. The caller adds where the value stood. */
MUST_CHECK enum status pg_decode_binary(struct builder *out, struct pg_type type,
                                        struct bytes binary, struct error *err);

/* How deeply an array nests, by its first bytes alone: from 1 to PG_MAX_DIMENSIONS. */
size_t pg_array_depth(struct bytes value, bool binary);
