#include "support/columns.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "columnar/geometry.h"
#include "columnar/json.h"
#include "columnar/scanner.h"
#include "columnar/text.h"

enum {
    MAX_FIELDS = 200
};

static void require(enum status status, const struct error *err) {
    if (status) {
        fprintf(stderr, "%s\n", err->message);
        abort();
    }
}

static struct bytes read_until(struct reader *r, const char *stops) {
    return read_bytes(r, strcspn((const char *)r->at, stops));
}

static struct type read_members(struct reader *r, struct arena *arena, bool named);

static struct type read_type(struct reader *r, struct arena *arena) {
    struct bytes name = read_until(r, "<>(,!=");
    struct type type = {0};
    while (!bytes_is(name, type_name(type.id))) {
        type.id++;
        assert(type.id < TYPE_ID_COUNT);
    }
    if (scan_char(r, '(')) {
        type.precision = (uint8_t)scan_digits(r, 1, 2);
        scan_char(r, ',');
        type.scale = (uint8_t)scan_digits(r, 1, 2);
        scan_char(r, ')');
    }
    if (!scan_char(r, '<'))
        return type;
    struct type members = read_members(r, arena, type.id == TYPE_STRUCT);
    scan_char(r, '>');
    if (type.id == TYPE_MAP) {
        struct field *entries = arena_alloc(arena, 1, sizeof *entries);
        *entries = (struct field){.name = "entries", .type = members};
        members = (struct type){.child_count = 1, .children = entries};
    }
    members.id = type.id;
    return members;
}

static struct type read_members(struct reader *r, struct arena *arena, bool named) {
    struct field *fields = arena_alloc(arena, MAX_FIELDS, sizeof *fields);
    size_t count = 0;
    do {
        assert(count < MAX_FIELDS);
        struct field *field = &fields[count++];
        scan_spaces(r);
        field->name = count == 1 ? "key" : "value";
        if (named) /* "-" stands for no name */
            field->name = scan_char(r, '-') ? "" : arena_string(arena, read_until(r, " "));
        scan_spaces(r);
        field->type = read_type(r, arena);
        field->not_null = scan_char(r, '!');
        if (scan_char(r, '='))
            field->default_sql = arena_string(arena, read_until(r, ","));
    } while (scan_char(r, ','));
    return (struct type){.id = TYPE_STRUCT, .child_count = count, .children = fields};
}

struct schema *columns_schema(const char *declaration) {
    struct reader r = reader_of(bytes_of_string(declaration));
    struct arena arena = {0};
    struct type all = read_members(&r, &arena, true);
    assert(reader_finished(&r));
    struct schema *schema = NULL;
    struct error err;
    require(schema_create(all.children, all.child_count, &schema, &err), &err);
    arena_free(&arena);
    return schema;
}

struct schema *columns_schema_of(const char *type) {
    char declaration[256];
    snprintf(declaration, sizeof declaration, "v %s", type);
    return columns_schema(declaration);
}

struct batch *columns_batch(const char *declaration, const char *rows) {
    struct schema *schema = columns_schema(declaration);
    struct batch_builder b;
    struct error err;
    require(batch_builder_init(&b, schema, &err), &err);
    size_t count = 0;
    for (struct reader r = reader_of(bytes_of_string(rows)); r.left > 0; count++)
        for (size_t i = 0; i < schema->count; i++) {
            struct bytes text = read_until(&r, "|;");
            read_bytes(&r, MIN(r.left, 1));
            if (bytes_is(text, "NULL"))
                builder_add_null(&b.columns[i]);
            else
                require(text_parse(&b.columns[i], text, &err), &err);
        }
    struct batch *batch = NULL;
    require(batch_builder_finish(&b, count, &batch, &err), &err);
    batch_builder_free(&b);
    schema_release(schema);
    return batch;
}

void columns_format(struct buffer *out, const struct batch *batch) {
    for (size_t row = 0; row < batch->rows; row++)
        for (size_t i = 0; i < batch->schema->count; i++) {
            if (i > 0 || out->size > 0)
                buffer_add_byte(out, i > 0 ? '|' : ';');
            if (array_is_null(&batch->columns[i], row))
                buffer_add_string(out, "NULL");
            else
                text_format(out, &batch->columns[i], row);
        }
}

static void verify_row(const struct array *array, size_t row) {
    enum type_id id = array->type->id;
    bool null = array_is_null(array, row);
    if (type_layout(id) == LAYOUT_STRING || type_layout(id) == LAYOUT_LIST)
        assert(null ? array->offsets[row + 1] == array->offsets[row]
                    : array->offsets[row + 1] >= array->offsets[row]);
    for (size_t i = 0; null && id == TYPE_STRUCT && i < array->type->child_count; i++)
        assert(array_is_null(&array->children[i], row));
    assert(null || id != TYPE_BOOLEAN || ((const uint8_t *)array->values)[row] <= 1);
    assert(null || id != TYPE_VARCHAR || utf8_is_valid(array_string(array, row)));
    assert(null || id != TYPE_GEOMETRY || geometry_is_valid(array_string(array, row)));
    assert(null || id != TYPE_JSON || json_is_valid(array_string(array, row)));
}

static void verify_shape(const struct array *array, const struct type *type, size_t length) {
    enum layout layout = type_layout(type->id);
    assert(array->type == type && array->length == length);
    assert((array->validity == NULL) == (array->null_count == 0));
    assert(layout != LAYOUT_FIXED || (uintptr_t)array->values % type_width(type->id) == 0);
    assert((layout != LAYOUT_STRING && layout != LAYOUT_LIST) || array->offsets[0] == 0);
    size_t nulls = 0;
    for (size_t row = 0; layout != LAYOUT_NONE && row < length; row++) {
        nulls += array_is_null(array, row);
        verify_row(array, row);
    }
    assert(nulls == array->null_count);
    for (size_t i = 0; i < type->child_count; i++)
        verify_shape(&array->children[i], &type->children[i].type,
                     layout == LAYOUT_LIST ? (size_t)array->offsets[length] : length);
    assert(type->id != TYPE_MAP || array->children->children[0].null_count == 0);
}

void columns_verify(const struct batch *batch) {
    for (size_t i = 0; i < batch->schema->count; i++)
        verify_shape(&batch->columns[i], &batch->schema->fields[i].type, batch->rows);
}
