#include "columnar/localise.h"

#include <stdlib.h>

#include "columnar/convert.h"
#include "columnar/refusal.h"
#include "columnar/temporal.h"

static bool holds_times(const struct type *type) {
    for (size_t i = 0; i < type->child_count; i++)
        if (holds_times(&type->children[i].type))
            return true;
    return type_is_on_calendar(type->id) || type_is_time_of_day(type->id);
}

static enum status choose_types(const struct schema *given, const struct schema *target,
                                struct schema **out, struct error *err) {
    struct field *fields = calloc(given->count + 1, sizeof *fields);
    if (!fields)
        return error_no_memory(err);
    for (size_t i = 0; i < given->count; i++) {
        fields[i] = given->fields[i];
        const struct field *column =
            fields_find(target->fields, target->count, bytes_of_string(fields[i].name));
        if (column && holds_times(&column->type))
            fields[i].type = column->type;
    }
    enum status status = schema_create(fields, given->count, out, err);
    free(fields);
    return status;
}

static enum status convert_column(const struct array *given, struct zone zone, uint64_t rows_before,
                                  struct batch *batch, size_t index, struct error *err) {
    const struct field *column = &batch->schema->fields[index];
    if (type_equal(given->type, &column->type)) {
        batch->columns[index] = *given;
        return STATUS_OK;
    }
    struct builder values;
    if (builder_init(&values, &column->type, err))
        return error_status(err);
    builder_set_zone(&values, zone);
    enum status status = STATUS_OK;
    for (size_t row = 0; status == STATUS_OK && row < given->length; row++)
        if (convert_value(&values, given, row, err))
            status = refusal_locate(err, column->name, rows_before, row);
    if (status == STATUS_OK)
        status = builder_finish(&values, batch, &batch->columns[index], err);
    builder_free(&values);
    return status;
}

enum status localise_batch(struct batch **rows, const struct schema *target, struct zone zone,
                           uint64_t rows_before, struct error *err) {
    if (zone_is_utc(zone))
        return STATUS_OK;
    struct batch *given = *rows, *batch = NULL;
    struct schema *schema = NULL;
    enum status status = choose_types(given->schema, target, &schema, err);
    if (status == STATUS_OK)
        status = batch_create(schema, given->rows, &batch, err);
    if (status == STATUS_OK && !batch_hold_batch(batch, given))
        status = error_no_memory(err);
    for (size_t i = 0; status == STATUS_OK && i < schema->count; i++)
        status = convert_column(&given->columns[i], zone, rows_before, batch, i, err);
    schema_release(schema);
    batch_release(status == STATUS_OK ? given : batch);
    if (status == STATUS_OK)
        *rows = batch;
    return status;
}
