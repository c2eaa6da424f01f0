#include "log/project.h"

#include "columnar/convert.h"
#include "columnar/text.h"

static enum status project_array(const struct array *stored, const struct type *type,
                                 struct batch *owner, struct array *out, struct error *err);

/* A batch's columns, or an array's children. */
struct stored {
    const struct field *fields;
    const struct array *arrays;
    size_t count, length;
};

static enum status repeat_initial(const struct field *field, size_t length, struct batch *owner,
                                  struct array *out, struct error *err) {
    struct schema *schema = NULL;
    struct batch_builder builder = {0};
    struct batch *values = NULL;
    enum status status = schema_create(field, 1, &schema, err);
    if (!status)
        status = batch_builder_init(&builder, schema, err);
    for (size_t i = 0; !status && i < length; i++)
        status = text_parse(builder.columns, bytes_of_string(field->initial), err);
    if (!status)
        status = batch_builder_finish(&builder, length, &values, err);
    if (!status && !batch_hold_batch(owner, values))
        status = error_no_memory(err);
    if (!status) {
        *out = *values->columns;
        out->type = &field->type;
    }
    batch_release(values);
    batch_builder_free(&builder);
    schema_release(schema);
    return status;
}

/* Looks first at `likely`, where the field is unless the schema has changed. */
static enum status project_field(struct stored stored, const struct field *field, size_t likely,
                                 struct batch *owner, struct array *out, struct error *err) {
    for (size_t i = 0; i < stored.count; i++) {
        size_t at = (likely + i) % stored.count;
        if (stored.fields[at].id == field->id)
            return project_array(&stored.arrays[at], &field->type, owner, out, err);
    }
    return field->initial ? repeat_initial(field, stored.length, owner, out, err)
                          : convert_nulls(&field->type, stored.length, owner, out, err);
}

static enum status project_array(const struct array *stored, const struct type *type,
                                 struct batch *owner, struct array *out, struct error *err) {
    size_t bad_row;
    *out = *stored;
    if (stored->type == type)
        return STATUS_OK;
    if (type->child_count == 0 || stored->type->id != type->id)
        return convert_array(stored, type, owner, out, &bad_row, err);

    struct array *children = batch_alloc(owner, type->child_count * sizeof *children);
    struct stored from = {stored->type->children, stored->children, stored->type->child_count,
                          stored->children->length};
    enum status status = children ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < type->child_count; i++)
        status = project_field(from, &type->children[i], i, owner, &children[i], err);
    out->type = type;
    out->children = children;
    return status;
}

enum status project_batch(struct batch *source, struct schema *schema, struct batch **out,
                          struct error *err) {
    struct stored from = {source->schema->fields, source->columns, source->schema->count,
                          source->rows};
    struct batch *batch = NULL;
    enum status status = batch_create(schema, source->rows, &batch, err);
    if (!status && !batch_hold_batch(batch, source))
        status = error_no_memory(err);
    for (size_t i = 0; !status && i < schema->count; i++)
        if (project_field(from, &schema->fields[i], i, batch, &batch->columns[i], err))
            status = error_prefix(err, "column \"%s\" has changed since rows were written to it",
                                  schema->fields[i].name);
    if (status)
        batch_release(batch);
    else
        *out = batch;
    return status;
}
