/* The DDL that Arrow's or Parquet's own types ask for. */
#pragma once

#include "sql/ingest.h"

/* Makes the ingest's table if it has none, and adds columns if its options say so. May block. */
MUST_CHECK enum status typed_columns_provide(struct ingest *ingest, const struct schema *input,
                                             struct error *err);
/* The columns of a table that is made for such input. */
MUST_CHECK enum status typed_columns_choose(const struct schema *input, struct schema **out,
                                            struct error *err);
