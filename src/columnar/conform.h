/* Fits input to a table: the one place where every protocol's rows are matched, converted and
 * checked. What comes out can be published exactly. Any thread. */
#pragma once

#include "columnar/batch.h"

/* What one batch may grow to once it is converted and its missing columns are filled. */
#define CONFORM_MAX_BATCH_SIZE (512 * MIB)

/* Evaluates DEFAULT expressions, which takes an engine. */
struct defaults {
    /* A batch of one column and `rows` rows, of any type that converts to the column's. */
    enum status (*evaluate)(void *context, const struct field *column, size_t rows,
                            struct batch **out, struct error *err);
    void *context;
};

/* Refuses what is wrong whatever the rows hold: an unknown column (STATUS_NO_COLUMN) or a repeated
 * one (STATUS_INVALID). Types wait for the rows, because a column of nulls converts to any type. */
MUST_CHECK enum status conform_check(const struct schema *input, const struct schema *table,
                                     struct error *err);

/* A batch of the table's schema, sharing the input's buffers where it can. Columns match by name,
 * ignoring case and order; missing ones take their default or NULL; NOT NULL is enforced. Errors
 * name the column and the row, counting the input's first as `rows_before + 1`. */
MUST_CHECK enum status conform_batch(struct batch *input, struct schema *table,
                                     uint64_t rows_before, const struct defaults *defaults,
                                     struct batch **out, struct error *err);
