#include "sql/loading/typed_columns.h"

#include "sql/ddl/columns.h"

static enum status make_storable(struct field *fields, size_t count, struct arena *arena,
                                 struct error *err);

/* A timestamp with a zone keeps it, unless that would cost its nanoseconds. */
static enum status choose_type(struct type *type, struct arena *arena, struct error *err) {
    if (type->id == TYPE_NULL)
        type->id = TYPE_VARCHAR;
    else if (type->id == TYPE_TIME_NS)
        type->id = TYPE_TIME;
    else if (type->is_instant && type->id != TYPE_TIMESTAMP_NS)
        type->id = TYPE_TIMESTAMPTZ;
    type->is_instant = false;
    if (type->child_count == 0)
        return STATUS_OK;
    struct field *children = arena_alloc(arena, type->child_count, sizeof *children);
    if (!children)
        return error_no_memory(err);
    type->children = memcpy(children, type->children, type->child_count * sizeof *children);
    return type->id == TYPE_STRUCT ? make_storable(children, type->child_count, arena, err)
                                   : choose_type(&children->type, arena, err);
}

static enum status make_storable(struct field *fields, size_t count, struct arena *arena,
                                 struct error *err) {
    if (count > TABLE_MAX_COLUMNS)
        return error_set(err, STATUS_TOO_LARGE, "at most %d columns can be made from input",
                         TABLE_MAX_COLUMNS);
    for (size_t i = 0; i < count; i++) {
        const char *name = fields[i].name;
        if (!*name)
            return error_set(err, STATUS_INVALID, "a column without a name cannot be made");
        if (fields_find(fields, i, bytes_of_string(name)))
            return error_set(err, STATUS_INVALID, "column \"%s\" is given twice", name);
        fields[i] = (struct field){name, fields[i].type};
        if (choose_type(&fields[i].type, arena, err))
            return error_prefix(err, "in \"%s\"", name);
    }
    return STATUS_OK;
}

enum status typed_columns_choose(const struct schema *input, struct schema **out,
                                 struct error *err) {
    struct arena arena = {0};
    struct field *fields = arena_alloc(&arena, input->count + 1, sizeof *fields);
    for (size_t i = 0; fields && i < input->count; i++)
        fields[i] = input->fields[i];
    enum status status =
        fields ? make_storable(fields, input->count, &arena, err) : error_no_memory(err);
    if (status == STATUS_OK)
        status = schema_create(fields, input->count, out, err);
    arena_free(&arena);
    return status;
}

static enum status provide(struct ingest *ingest, const struct schema *input, struct error *err) {
    const struct schema *table = ingest_columns(ingest);
    const char *extra = ingest_options(ingest)->extra_column;
    struct arena arena = {0};
    struct field *fields = arena_alloc(&arena, input->count + 1, sizeof *fields);
    size_t count = 0;
    for (size_t i = 0; fields && i < input->count; i++) {
        struct field field = input->fields[i];
        struct bytes name = bytes_of_string(field.name);
        /* Nulls show no type, so to evolve their column waits for values. */
        if (table && (field.type.id == TYPE_NULL || fields_find(table->fields, table->count, name)))
            continue;
        if (extra && bytes_is_nocase(name, extra))
            field.type = (struct type){TYPE_JSON};
        fields[count++] = field;
    }
    enum status status = fields ? make_storable(fields, count, &arena, err) : error_no_memory(err);
    if (status == STATUS_OK && (!table || count > 0))
        status =
            (table ? ingest_evolve : ingest_create)(ingest, &(struct schema){count, fields}, err);
    arena_free(&arena);
    return status;
}

enum status typed_columns_provide(struct ingest *ingest, const struct schema *input,
                                  struct error *err) {
    if (!ingest_columns(ingest) && provide(ingest, input, err))
        return error_status(err);
    /* Even then, since another request may have made the table first. */
    return ingest_options(ingest)->evolves ? provide(ingest, input, err) : STATUS_OK;
}
