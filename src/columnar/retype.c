#include "columnar/retype.h"

bool retype_field(struct field *field, void (*change)(struct field *field), struct arena *arena) {
    change(field);
    struct type *type = &field->type;
    if (type->child_count == 0)
        return true;
    struct field *children = arena_alloc(arena, type->child_count, sizeof *children);
    if (!children)
        return false;
    type->children = memcpy(children, type->children, type->child_count * sizeof *children);
    for (size_t i = 0; i < type->child_count; i++)
        if (!retype_field(&children[i], change, arena))
            return false;
    return true;
}
