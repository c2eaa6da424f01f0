#include "sql/ddl/widening.h"

/* Of an integer's magnitude; 0 for any other type. */
static size_t integer_bits(enum type_id id) {
    if (id < TYPE_INT8 || id > TYPE_UINT64)
        return 0;
    return 8 * type_width(id) - (id <= TYPE_INT64);
}

/* Before the point, in the greatest value of an integer or a DECIMAL. */
static int whole_digits(const struct type *type) {
    if (type->id == TYPE_DECIMAL)
        return type->precision - type->scale;
    int digits = 0;
    for (uint64_t most = UINT64_MAX >> (64 - integer_bits(type->id)); most > 0; most /= 10)
        digits++;
    return digits;
}

static bool holds_every_value(const struct type *from, const struct type *to) {
    size_t bits = integer_bits(from->id);
    if (to->id == TYPE_DECIMAL)
        return (bits > 0 || from->id == TYPE_DECIMAL) && to->scale >= from->scale &&
               whole_digits(to) >= whole_digits(from);
    if (to->id == TYPE_DOUBLE && from->id == TYPE_FLOAT)
        return true;
    if (to->id == TYPE_DOUBLE)
        return bits > 0 && bits <= 32;
    if (bits > 0)
        return integer_bits(to->id) >= bits && (to->id <= TYPE_INT64 || from->id > TYPE_INT64);
    return from->id == to->id && from->child_count <= to->child_count;
}

static enum status refuse(const struct type *from, const struct type *to, struct error *err) {
    struct buffer types = {0};
    type_write_sql(&types, from);
    buffer_add_string(&types, " to ");
    type_write_sql(&types, to);
    error_format(
        err, STATUS_UNSUPPORTED,
        "a stream's types can only be widened, which %s is not: add a column, and UPDATE it",
        buffer_string(&types));
    buffer_free(&types);
    return error_status(err);
}

enum status widening_apply(struct type *type, const struct type *wanted, struct arena *arena,
                           bool *refines, struct error *err) {
    if (!holds_every_value(type, wanted))
        return refuse(type, wanted, err);
    *refines |=
        wanted->scale > type->scale || (wanted->id == TYPE_DOUBLE && type->id != TYPE_DOUBLE);
    struct field *members = arena_alloc(arena, wanted->child_count + 1, sizeof *members);
    if (!members)
        return error_no_memory(err);
    for (size_t i = 0; i < wanted->child_count; i++) {
        members[i] = i < type->child_count ? type->children[i] : wanted->children[i];
        if (i >= type->child_count)
            continue;
        if (type->id == TYPE_STRUCT && strcasecmp(members[i].name, wanted->children[i].name) != 0)
            return refuse(type, wanted, err);
        if (widening_apply(&members[i].type, &wanted->children[i].type, arena, refines, err))
            return error_status(err);
    }
    *type = *wanted;
    type->children = wanted->child_count > 0 ? members : NULL;
    return STATUS_OK;
}
