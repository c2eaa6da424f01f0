#include "log/project.h"

#include "columnar/builder.h"

/* Looks first at `likely`, where the column is unless the schema has changed. */
static const struct array *find_column(const struct batch *batch, uint32_t id, size_t likely) {
    size_t count = batch->schema->count;
    for (size_t i = 0; i < count; i++)
        if (batch->schema->fields[(likely + i) % count].id == id)
            return &batch->columns[(likely + i) % count];
    return NULL;
}

static enum status fill_nulls(struct batch *batch, size_t column, struct error *err) {
    struct builder builder;
    enum status status = builder_init(&builder, &batch->schema->fields[column].type, err);
    if (status)
        return status;
    for (size_t i = 0; i < batch->rows; i++)
        builder_add_null(&builder);
    status = builder_finish(&builder, batch, &batch->columns[column], err);
    builder_free(&builder);
    return status;
}

static enum status project_column(const struct batch *source, struct batch *batch, size_t column,
                                  struct error *err) {
    const struct field *field = &batch->schema->fields[column];
    const struct array *stored = find_column(source, field->id, column);
    if (!stored)
        return fill_nulls(batch, column, err);
    if (source->schema != batch->schema && !type_equal(stored->type, &field->type))
        return error_set(err, STATUS_BAD_TYPE,
                         "column \"%s\" has changed its type since rows were written to it as %s",
                         field->name, type_name(stored->type->id));
    batch->columns[column] = *stored;
    return STATUS_OK;
}

enum status project_batch(struct batch *source, struct schema *schema, struct batch **out,
                          struct error *err) {
    struct batch *batch = NULL;
    enum status status = batch_create(schema, source->rows, &batch, err);
    if (!status && !batch_hold_batch(batch, source))
        status = error_no_memory(err);
    for (size_t i = 0; !status && i < schema->count; i++)
        status = project_column(source, batch, i, err);
    if (status)
        batch_release(batch);
    else
        *out = batch;
    return status;
}
