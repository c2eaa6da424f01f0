/* A client's columns as a statement's parameters. */
#include <stdlib.h>

#include "columnar/convert.h"
#include "columnar/retype.h"
#include "protocols/flight/sql/handlers.h"

static enum status refuse_count(const struct placeholders *text, size_t given, struct error *err) {
    return error_set(err, STATUS_NO_PARAMETER,
                     "the statement has %zu parameter%s, but %zu %s bound", text->count,
                     text->count == 1 ? "" : "s", given, given == 1 ? "was" : "were");
}

enum status binding_refuse_none(const struct placeholders *text, struct error *err) {
    return refuse_count(text, 0, err);
}

/* By name if any column has a parameter's name, and else by position. */
static enum status match(size_t *sources, const struct placeholders *text,
                         const struct schema *columns, struct error *err) {
    const char *stranger = NULL;
    size_t named = 0;
    for (size_t i = 0; i < columns->count; i++)
        sources[i] = SIZE_MAX;
    for (size_t i = 0; i < columns->count; i++) {
        size_t number = placeholders_find(text, bytes_of_string(columns->fields[i].name));
        if (number > 0 && sources[number - 1] == SIZE_MAX) {
            sources[number - 1] = i;
            named++;
        } else {
            stranger = columns->fields[i].name;
        }
    }
    if (named > 0 && stranger)
        return error_set(err, STATUS_NO_PARAMETER,
                         "the statement has no parameter $%s, or it was bound twice", stranger);
    for (size_t i = 0; named == 0 && i < columns->count; i++)
        sources[i] = i;
    return STATUS_OK;
}

/* DuckDB's only instant is TIMESTAMPTZ: in any other unit it would take one for local time. */
static void settle_instant(struct field *field) {
    if (field->type.is_instant)
        field->type = (struct type){.id = TYPE_TIMESTAMPTZ};
}

enum status binding_init(struct binding *binding, const struct placeholders *text,
                         const struct schema *columns, struct error *err) {
    if (columns->count != text->count)
        return refuse_count(text, columns->count, err);
    if (columns->count == 0)
        return STATUS_OK;
    struct arena arena = {0};
    struct field *fields = arena_alloc(&arena, columns->count, sizeof *fields);
    binding->sources = calloc(columns->count, sizeof *binding->sources);
    enum status status = fields && binding->sources ? match(binding->sources, text, columns, err)
                                                    : error_no_memory(err);
    for (size_t i = 0; status == STATUS_OK && i < columns->count; i++) {
        fields[i] = (struct field){"", columns->fields[binding->sources[i]].type};
        if (!retype_field(&fields[i], settle_instant, &arena))
            status = error_no_memory(err);
    }
    if (status == STATUS_OK)
        status = schema_create(fields, columns->count, &binding->types, err);
    arena_free(&arena);
    return status;
}

enum status binding_add(const struct binding *binding, struct batch *batch, struct backlog *to,
                        struct error *err) {
    struct batch *ordered = NULL;
    if (!binding->types)
        return STATUS_OK;
    if (batch_create(binding->types, batch->rows, &ordered, err))
        return error_status(err);
    enum status status = batch_hold_batch(ordered, batch) ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0, bad_row; status == STATUS_OK && i < binding->types->count; i++)
        if (convert_array(&batch->columns[binding->sources[i]], &binding->types->fields[i].type,
                          ordered, &ordered->columns[i], &bad_row, err))
            status = error_prefix(err, "parameter $%zu", i + 1);
    if (status == STATUS_OK)
        status = backlog_add(to, ordered, NULL, err);
    batch_release(ordered);
    return status;
}

void binding_free(struct binding *binding) {
    schema_release(binding->types);
    free(binding->sources);
}
