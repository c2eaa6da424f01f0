/* A MAP's keys are never null and never repeat. Any thread. */
#pragma once

#include "columnar/builder.h"

/* Every row of a MAP array. On STATUS_BAD_VALUE, *bad_row is the row. */
MUST_CHECK enum status map_check_keys(const struct array *map, size_t *bad_row, struct error *err);
/* The entries that were added to a MAP's builder from `first` on. */
MUST_CHECK enum status map_check_new_keys(struct builder *map, size_t first, struct error *err);
