/* Some values fit their type but would not come back from DuckLake's Parquet files as they went in.
 * They are refused before they are acknowledged. Any thread. */
#pragma once

#include "columnar/batch.h"

/* STATUS_INEXACT with the row in *bad_row, which is otherwise left alone. */
MUST_CHECK enum status storable_check(const struct array *array, size_t *bad_row,
                                      struct error *err);
