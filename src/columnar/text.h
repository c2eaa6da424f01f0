/* Values as text, the same for every protocol. Any thread. */
#pragma once

#include "columnar/builder.h"

/* Adds the value that `text` spells, exactly, or adds nothing and fails with STATUS_INEXACT or
 * the family of STATUS_BAD_VALUE, quoting the text; the caller adds row and column. `text` need not
 * be UTF-8.
 *
 * Takes what text_format writes and the usual PostgreSQL and DuckDB spellings. A timestamp's offset
 * is honoured, and one without is in the builder's zone. Decimal text becomes the nearest FLOAT or
 * DOUBLE. Nested values are JSON, PostgreSQL arrays or DuckDB literals. BLOB takes bytea's forms,
 * and GEOMETRY well-known text or well-known binary in hex. */
MUST_CHECK enum status text_parse(struct builder *out, struct bytes text, struct error *err);
/* The same for one DOUBLE with no space around it, and without a message. */
MUST_CHECK enum status text_parse_double(struct bytes text, double *out);

/* A value that is not null, as PostgreSQL spells it in UTC, except that booleans are "true" and
 * "false" and nested values are JSON. */
void text_format(struct buffer *out, const struct array *array, size_t row);

/* The same, but a TIMESTAMPTZ that is not inside a nested value is shown in the zone. */
void text_format_in(struct buffer *out, const struct array *array, size_t row, struct zone zone);

/* Any value as JSON. Integers and decimals are numbers with every digit; times are ISO 8601. */
void text_format_json(struct buffer *out, const struct array *array, size_t row);
