/* Types, values and batches from short text, for tests of conversion and of formats. A call that
 * cannot do as it is told aborts, so these serve fuzz targets as well. */
#pragma once

#include "columnar/builder.h"

/* "id BIGINT!, tags LIST<VARCHAR>, m MAP<DATE,DECIMAL(9,2)>, s STRUCT<a DOUBLE,b JSON>", where "!"
 * is NOT NULL and "=text" after a type is a default. Types are spelled as type_name spells them. */
struct schema *columns_schema(const char *declaration);
/* A schema of one column, "v". */
struct schema *columns_schema_of(const char *type);
/* Rows as text_parse takes them: "1|a;2|NULL". */
struct batch *columns_batch(const char *declaration, const char *rows);
/* Adds rows to `out` in that same form. */
void columns_format(struct buffer *out, const struct batch *batch);

/* Aborts unless every invariant of batch.h holds and every string is valid. */
void columns_verify(const struct batch *batch);
