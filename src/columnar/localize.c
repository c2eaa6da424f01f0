#include "columnar/localize.h"

#include <stdlib.h>

#include "columnar/convert.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"

static bool holds_times(const struct type *type) {
    bool found = type_is_on_calendar(type->id) || type_is_time_of_day(type->id);
    for (size_t i = 0; !found && i < type->child_count; i++)
        found = holds_times(&type->children[i].type);
    return found;
}

static enum status choose_types(const struct schema *input, const struct schema *table,
                                struct schema **out, struct error *err) {
    struct field *fields = calloc(input->count + 1, sizeof *fields);
    if (!fields)
        return error_no_memory(err);
    for (size_t i = 0; i < input->count; i++) {
        const struct field *given = &input->fields[i];
        const struct field *column =
            fields_find(table->fields, table->count, bytes_of_string(given->name));
        fields[i] = (struct field){given->name, given->type};
        if (column && holds_times(&column->type))
            fields[i].type = column->type;
    }
    enum status status = schema_create(fields, input->count, out, err);
    free(fields);
    return status;
}

static enum status fill_column(const struct batch *input, size_t index, struct zone zone,
                               uint64_t rows_before, struct batch *batch, struct error *err) {
    const struct field *column = &batch->schema->fields[index];
    const struct array *source = &input->columns[index];
    if (type_equal(source->type, &column->type)) {
        batch->columns[index] = *source;
        return STATUS_OK;
    }
    struct builder builder;
    enum status status = builder_init(&builder, &column->type, err);
    if (!status)
        builder_set_zone(&builder, zone);
    for (size_t row = 0; !status && row < source->length; row++)
        if (convert_value(&builder, source, row, err))
            status = refusal_locate(err, column->name, rows_before, row);
    if (!status)
        status = builder_finish(&builder, batch, &batch->columns[index], err);
    builder_free(&builder);
    return status;
}

enum status localize_batch(struct batch *input, const struct schema *table, struct zone zone,
                           uint64_t rows_before, struct batch **out, struct error *err) {
    if (zone_is_utc(zone)) {
        *out = batch_retain(input);
        return STATUS_OK;
    }
    struct schema *schema = NULL;
    struct batch *batch = NULL;
    enum status status = choose_types(input->schema, table, &schema, err);
    if (!status)
        status = batch_create(schema, input->rows, &batch, err);
    if (!status && !batch_hold_batch(batch, input))
        status = error_no_memory(err);
    for (size_t i = 0; !status && i < schema->count; i++)
        status = fill_column(input, i, zone, rows_before, batch, err);
    schema_release(schema);
    if (status)
        batch_release(batch);
    else
        *out = batch;
    return status;
}
