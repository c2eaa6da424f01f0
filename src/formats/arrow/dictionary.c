/* A dictionary is kept as checked, plain values, which a delta extends. One that is nested in
 * another is written out when the outer one arrives, as writers send the inner one first. */
#include "formats/arrow/node.h"

/* Lets gather.c read our own arrays as it reads a message's. */
static bool node_over(const struct array *array, struct arena *arena, struct node *out) {
    static const enum node_kind kinds[] = {
        [LAYOUT_NONE] = NODE_NULL, [LAYOUT_FIXED] = NODE_PLAIN,   [LAYOUT_STRING] = NODE_STRING,
        [LAYOUT_LIST] = NODE_LIST, [LAYOUT_STRUCT] = NODE_STRUCT,
    };
    enum node_kind kind = kinds[type_layout(array->type->id)];
    *out = (struct node){
        .kind = kind,
        .width = kind == NODE_PLAIN ? type_width(array->type->id) : sizeof *array->offsets,
        .child_count = array->type->child_count,
        .length = array->length,
        .validity = array->validity,
        .offsets = array->offsets,
        .values = array->values,
        .transient = true,
    };
    if (out->child_count == 0)
        return true;
    out->children = arena_alloc(arena, out->child_count, sizeof *out->children);
    for (size_t i = 0; out->children && i < out->child_count; i++)
        if (!node_over(&array->children[i], arena, &out->children[i]))
            return false;
    return out->children != NULL;
}

static enum status refresh(struct dictionary *d, struct error *err) {
    struct array all;
    arena_free(&d->held_arena);
    if (builder_peek(&d->values, &d->held_arena, &all, err))
        return error_status(err);
    d->size = array_size(&all);
    return node_over(&all, &d->held_arena, &d->held) ? STATUS_OK : error_no_memory(err);
}

enum status dictionary_update(struct dictionary *dictionary, const struct array *values, bool delta,
                              struct error *err) {
    if (!delta) { /* anew, so that the room of a large one is given back */
        builder_free(&dictionary->values);
        if (builder_init(&dictionary->values, &dictionary->schema->fields->type, err))
            return error_status(err);
    }
    if (dictionary->values.length + values->length > INT32_MAX)
        return error_set(err, STATUS_TOO_LARGE, "its dictionary has too many values");
    builder_add_range(&dictionary->values, values, 0, values->length);
    return refresh(dictionary, err);
}

struct dictionary *dictionary_find(const struct stream_layout *layout, int64_t id) {
    struct dictionary *d = layout->dictionaries;
    while (d && d->id != id)
        d = d->next;
    return d;
}

enum status dictionary_declare(struct stream_layout *layout, int64_t id, const struct field *field,
                               const struct node *sent, struct dictionary **out,
                               struct error *err) {
    struct dictionary *d = *out = dictionary_find(layout, id);
    if (d)
        return type_equal(&d->schema->fields->type, &field->type)
                   ? STATUS_OK
                   : error_set(err, STATUS_MALFORMED, "it shares a dictionary of another type");
    d = *out = arena_alloc(&layout->arena, 1, sizeof *d);
    if (!d)
        return error_no_memory(err);
    *d = (struct dictionary){.id = id, .sent = *sent, .next = layout->dictionaries};
    layout->dictionaries = d;
    if (schema_create(field, 1, &d->schema, err) ||
        builder_init(&d->values, &d->schema->fields->type, err))
        return error_status(err);
    return refresh(d, err);
}
