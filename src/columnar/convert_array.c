/* Conversion a column at a time, which shares every buffer that does not change. */
#include <stdlib.h>

#include "columnar/convert.h"
#include "columnar/convert_fixed.h"
#include "columnar/map_keys.h"
#include "columnar/match.h"
#include "columnar/refusal.h"

/* Pages this large come from the system untouched, so zeros that are only read take no memory. */
#define LARGE_ZEROS (128 * KIB)

static const void *make_zeros(struct batch *owner, size_t size) {
    if (size < LARGE_ZEROS) {
        void *zeros = batch_alloc(owner, size);
        return zeros ? memset(zeros, 0, size) : NULL;
    }
    void *zeros = calloc(1, size);
    return zeros && batch_take_memory(owner, zeros, size) ? zeros : NULL;
}

/* One run of zeros serves as every bitmap, offset and value. */
static bool point_at_zeros(const struct type *type, size_t length, const void *zeros,
                           struct batch *owner, struct array *out) {
    *out = (struct array){.type = type, .length = length};
    enum layout layout = type_layout(type->id);
    if (layout == LAYOUT_NONE)
        return true;
    out->null_count = length;
    out->validity = length > 0 ? zeros : NULL;
    out->offsets = layout == LAYOUT_STRING || layout == LAYOUT_LIST ? zeros : NULL;
    if (layout == LAYOUT_FIXED || layout == LAYOUT_STRING) {
        out->values = zeros;
        return true;
    }
    struct array *children = batch_alloc(owner, type->child_count * sizeof *children);
    out->children = children;
    for (size_t i = 0; children && i < type->child_count; i++)
        if (!point_at_zeros(&type->children[i].type, layout == LAYOUT_STRUCT ? length : 0, zeros,
                            owner, &children[i]))
            return false;
    return children != NULL;
}

enum status convert_nulls(const struct type *target, size_t length, struct batch *owner,
                          struct array *out, struct error *err) {
    size_t width =
        target->id == TYPE_STRUCT ? sizeof(int128) : MAX(type_width(target->id), sizeof(int32_t));
    const void *zeros = make_zeros(owner, (length + 1) * width);
    return zeros && point_at_zeros(target, length, zeros, owner, out) ? STATUS_OK
                                                                      : error_no_memory(err);
}

/* Below, `out` starts as the source under the target's type. */

static enum status convert_fixed_values(const struct array *source, struct batch *owner,
                                        struct array *out, size_t *bad_row, struct error *err) {
    if (fixed_is_unchanged(source->type, out->type))
        return STATUS_OK;
    void *values = batch_alloc(owner, source->length * type_width(out->type->id));
    if (!values)
        return error_no_memory(err);
    out->values = values;
    size_t row = fixed_convert_all(source, out->type, values);
    if (row == source->length)
        return STATUS_OK;
    *bad_row = row;
    return refuse_value(err, STATUS_INEXACT, source, row, COMPLAINT_INEXACT, out->type);
}

static enum status convert_list(const struct array *source, struct batch *owner, struct array *out,
                                size_t *bad_row, struct error *err) {
    struct array *child = batch_alloc(owner, sizeof *child);
    if (!child)
        return error_no_memory(err);
    out->children = child;
    if (convert_array(source->children, &out->type->children->type, owner, child, bad_row, err))
        return refusal_climb(err, out, 0, bad_row);
    /* Keys that differed may be equal once converted: "1" and "01". */
    if (out->type->id == TYPE_MAP && !type_equal(source->type, out->type))
        return map_check_keys(out, bad_row, err);
    return STATUS_OK;
}

static enum status convert_struct(const struct array *source, struct batch *owner,
                                  struct array *out, size_t *bad_row, struct error *err) {
    const struct type *target = out->type;
    struct array *children = batch_alloc(owner, target->child_count * sizeof *children);
    if (!children)
        return error_no_memory(err);
    out->children = children;
    struct match match;
    enum status status = match_members(&match, source->type, target, err);
    for (size_t i = 0; !status && i < target->child_count; i++) {
        const struct type *member = &target->children[i].type;
        int32_t from = match.source_of[i];
        if (from == MATCH_MISSING)
            status = convert_nulls(member, source->length, owner, &children[i], err);
        else if (convert_array(&source->children[from], member, owner, &children[i], bad_row, err))
            status = refusal_climb(err, out, i, bad_row);
    }
    match_free(&match);
    return status;
}

static enum status convert_each_value(const struct array *source, struct batch *owner,
                                      struct array *out, size_t *bad_row, struct error *err) {
    struct builder builder;
    enum status status = builder_init(&builder, out->type, err);
    for (size_t row = 0; !status && row < source->length; row++)
        if ((status = convert_value(&builder, source, row, err)))
            *bad_row = row;
    if (!status)
        status = builder_finish(&builder, owner, out, err);
    builder_free(&builder);
    return status;
}

enum status convert_array(const struct array *source, const struct type *target,
                          struct batch *owner, struct array *out, size_t *bad_row,
                          struct error *err) {
    enum type_id from = source->type->id, to = target->id;
    *bad_row = SIZE_MAX;
    if (from == TYPE_NULL || source->null_count == source->length)
        return convert_nulls(target, source->length, owner, out, err);
    struct array result = *source;
    result.type = target;
    enum layout shared = type_layout(from) == type_layout(to) ? type_layout(to) : LAYOUT_NONE;
    enum status status = STATUS_OK;
    if (shared == LAYOUT_FIXED && fixed_converts(from, to))
        status = convert_fixed_values(source, owner, &result, bad_row, err);
    else if (shared == LAYOUT_LIST)
        status = convert_list(source, owner, &result, bad_row, err);
    else if (shared == LAYOUT_STRUCT)
        status = convert_struct(source, owner, &result, bad_row, err);
    else if (shared != LAYOUT_STRING || !convert_keeps_bytes(from, to))
        status = convert_each_value(source, owner, &result, bad_row, err);
    if (!status)
        *out = result;
    return status;
}
