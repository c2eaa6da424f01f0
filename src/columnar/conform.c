#include "columnar/conform.h"

#include "columnar/convert.h"
#include "columnar/match.h"
#include "columnar/refusal.h"
#include "columnar/storable.h"

enum status conform_check(const struct schema *input, const struct schema *table,
                          struct error *err) {
    struct match match;
    enum status status = match_columns(&match, input, table, err);
    match_free(&match);
    return status;
}

static enum status fill_missing(const struct field *column, const struct defaults *defaults,
                                struct batch *owner, struct array *out, size_t *bad_row,
                                struct error *err) {
    if (!column->default_sql || owner->rows == 0)
        return convert_nulls(&column->type, owner->rows, owner, out, err);
    if (!defaults)
        return error_set(err, STATUS_UNSUPPORTED, "its default cannot be evaluated here");
    struct batch *values = NULL;
    enum status status = defaults->evaluate(defaults->context, column, owner->rows, &values, err);
    if (!status)
        status = batch_hold_batch(owner, values)
                     ? convert_array(values->columns, &column->type, owner, out, bad_row, err)
                     : error_no_memory(err);
    batch_release(values);
    return status ? error_prefix(err, "its default") : STATUS_OK;
}

static enum status check_column(const struct field *column, const struct array *values, bool given,
                                size_t *bad_row, struct error *err) {
    if (!column->not_null || values->null_count == 0)
        return storable_check(values, bad_row, err);
    for (*bad_row = 0; !array_is_null(values, *bad_row);)
        ++*bad_row;
    return error_set(err, STATUS_NOT_NULL, "%s, and the column is NOT NULL",
                     given ? "the value is NULL" : "no value is given");
}

static enum status fill_columns(const struct batch *input, const struct match *match,
                                uint64_t rows_before, const struct defaults *defaults,
                                struct batch *batch, struct error *err) {
    size_t size = 0;
    for (size_t i = 0; i < batch->schema->count; i++) {
        const struct field *column = &batch->schema->fields[i];
        struct array *values = &batch->columns[i];
        int32_t from = match->source_of[i];
        size_t bad_row = SIZE_MAX;
        enum status status =
            from == MATCH_MISSING
                ? fill_missing(column, defaults, batch, values, &bad_row, err)
                : convert_array(&input->columns[from], &column->type, batch, values, &bad_row, err);
        if (status || check_column(column, values, from != MATCH_MISSING, &bad_row, err))
            return refusal_locate(err, column->name, rows_before, bad_row);
        if ((size += array_size(values)) > CONFORM_MAX_BATCH_SIZE)
            return error_set(err, STATUS_TOO_LARGE,
                             "a batch of %zu rows takes over %zu MiB with the table's columns: "
                             "send smaller batches",
                             batch->rows, CONFORM_MAX_BATCH_SIZE / MIB);
    }
    return STATUS_OK;
}

enum status conform_batch(struct batch *input, struct schema *table, uint64_t rows_before,
                          const struct defaults *defaults, struct batch **out, struct error *err) {
    struct batch *batch = NULL;
    struct match match;
    enum status status = match_columns(&match, input->schema, table, err);
    if (!status)
        status = batch_create(table, input->rows, &batch, err);
    if (!status && !batch_hold_batch(batch, input))
        status = error_no_memory(err);
    if (!status)
        status = fill_columns(input, &match, rows_before, defaults, batch, err);
    match_free(&match);
    if (status)
        batch_release(batch);
    else
        *out = batch;
    return status;
}
