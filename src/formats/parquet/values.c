/* A null list is empty and a null struct's members are null (see batch.h), so a leaf's values are
 * just the elements of its array that are not null, whatever it is nested in. */
#include "formats/parquet/values.h"

#include "base/clock.h"
#include "base/kernel.h"

void pq_shredder_free(struct pq_shredder *shredder) {
    buffer_free(&shredder->definitions);
    buffer_free(&shredder->repetitions);
    buffer_free(&shredder->present);
    buffer_free(&shredder->converted);
    buffer_free(&shredder->offsets);
}

struct pq_range pq_range_child(struct pq_range range, size_t i) {
    const struct array *parent = range.array;
    if (parent->type->id == TYPE_STRUCT)
        return (struct pq_range){&parent->children[i], range.start, range.end};
    return (struct pq_range){&parent->children[i], (size_t)parent->offsets[range.start],
                             (size_t)parent->offsets[range.end]};
}

/* Every element is copied and only those present are kept, so that nothing branches on a null. */
KERNEL_INLINE size_t drop_nulls_of_width(uint8_t *restrict out, const uint8_t *restrict elements,
                                         struct pq_range range, size_t width) {
    const uint8_t *validity = range.array->validity;
    size_t kept = 0;
    for (size_t i = range.start; i < range.end; i++) {
        memcpy(out + kept * width, elements + i * width, width);
        kept += bit_get(validity, i);
    }
    return kept;
}

static size_t drop_nulls(void *out, const void *elements, struct pq_range range, size_t width) {
    switch (width) {
    case 1:
        return drop_nulls_of_width(out, elements, range, 1);
    case 2:
        return drop_nulls_of_width(out, elements, range, 2);
    case 4:
        return drop_nulls_of_width(out, elements, range, 4);
    case 8:
        return drop_nulls_of_width(out, elements, range, 8);
    default:
        return drop_nulls_of_width(out, elements, range, 16);
    }
}

static bool gather_strings(struct pq_shredder *shredder, struct pq_range range, struct dense *out) {
    const struct array *array = range.array;
    out->data = array->values ? array->values : (const void *)"";
    out->offsets = array->offsets + range.start;
    if (!array->validity)
        return true;
    int32_t *offsets = (void *)buffer_reserve(&shredder->offsets, (out->count + 1) * 4);
    if (!offsets)
        return false;
    out->count = drop_nulls(offsets, array->offsets, range, 4);
    offsets[out->count] = array->offsets[range.end];
    out->offsets = offsets;
    return true;
}

static bool gather_fixed(struct pq_shredder *shredder, struct pq_range range, struct dense *out) {
    size_t width = type_width(range.array->type->id);
    out->data = (const uint8_t *)range.array->values + range.start * width;
    if (!range.array->validity)
        return true;
    uint8_t *present = buffer_reserve(&shredder->present, out->count * width);
    if (!present)
        return false;
    out->count = drop_nulls(present, range.array->values, range, width);
    out->data = present;
    return true;
}

#define CAST_EACH(to_type, from_type)  \
    for (size_t i = 0; i < count; i++) \
    ((to_type *)out)[i] = (to_type)((const from_type *)in)[i]

static void convert_decimals(void *out, const void *in, size_t count, size_t width) {
    if (width == 4) {
        CAST_EACH(int32_t, int128);
    } else if (width == 8) {
        CAST_EACH(int64_t, int128);
    } else {
        uint64_t *big_endian = out;
        for (size_t i = 0; i < count; i++) {
            uint128 value = ((const uint128 *)in)[i];
            big_endian[2 * i] = __builtin_bswap64((uint64_t)(value >> 64));
            big_endian[2 * i + 1] = __builtin_bswap64((uint64_t)value);
        }
    }
}

static bool convert_seconds(int64_t *out, const int64_t *in, size_t count) {
    bool overflow = false;
    for (size_t i = 0; i < count; i++) {
        if (in[i] == INT64_MAX || in[i] == -INT64_MAX)
            out[i] = in[i];
        else
            overflow |= __builtin_mul_overflow(in[i], 1000, &out[i]);
    }
    return !overflow;
}

static bool convert_intervals(uint32_t *out, const struct interval *in, size_t count) {
    bool exact = true;
    for (size_t i = 0; i < count; i++, out += 3) {
        out[0] = (uint32_t)in[i].months;
        out[1] = (uint32_t)in[i].days;
        out[2] = (uint32_t)(in[i].micros / MICROS_PER_MILLI);
        exact &= out[2] * MICROS_PER_MILLI == in[i].micros;
    }
    return exact;
}

/* False if a value would change. */
static bool convert(void *out, const void *in, size_t count, const struct pq_leaf *leaf) {
    switch (leaf->type->id) {
    case TYPE_INT8:
        CAST_EACH(int32_t, int8_t); /* NOLINT(bugprone-signed-char-misuse): these are numbers */
        return true;
    case TYPE_INT16:
        CAST_EACH(int32_t, int16_t);
        return true;
    case TYPE_BOOLEAN:
    case TYPE_UINT8:
        CAST_EACH(int32_t, uint8_t);
        return true;
    case TYPE_UINT16:
        CAST_EACH(int32_t, uint16_t);
        return true;
    case TYPE_DECIMAL:
        convert_decimals(out, in, count, leaf->width);
        return true;
    case TYPE_TIMESTAMP_S:
        return convert_seconds(out, in, count);
    case TYPE_INTERVAL:
        return convert_intervals(out, in, count);
    default:
        return false;
    }
}

static bool needs_converting(const struct pq_leaf *leaf) {
    enum type_id id = leaf->type->id;
    return type_width(id) != leaf->width || id == TYPE_DECIMAL || id == TYPE_TIMESTAMP_S;
}

static bool add_even_offsets(struct pq_shredder *shredder, struct dense *values) {
    int32_t *offsets = (void *)buffer_reserve(&shredder->offsets, (values->count + 1) * 4);
    if (!offsets)
        return false;
    for (size_t i = 0; i <= values->count; i++)
        offsets[i] = (int32_t)(i * values->width);
    values->offsets = offsets;
    return true;
}

enum status pq_shred_values(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                            struct pq_range rows, struct dense *out, struct error *err) {
    struct pq_range range = rows;
    for (size_t i = 0; i < leaf->depth; i++)
        range = pq_range_child(range, leaf->steps[i]);
    *out = (struct dense){.count = range.end - range.start, .width = leaf->width};
    if (out->count == 0)
        return STATUS_OK;
    if (out->count > INT32_MAX / sizeof(int128))
        return error_set(err, STATUS_TOO_LARGE, "a row has too many elements for a Parquet page");
    if (leaf->physical == PQ_BYTE_ARRAY)
        return gather_strings(shredder, range, out) ? STATUS_OK : error_no_memory(err);

    if (!gather_fixed(shredder, range, out))
        return error_no_memory(err);
    if (out->count > 0 && needs_converting(leaf)) {
        uint8_t *converted = buffer_reserve(&shredder->converted, out->count * leaf->width);
        if (!converted)
            return error_no_memory(err);
        if (!convert(converted, out->data, out->count, leaf))
            return error_set(err, STATUS_INEXACT, "Parquet cannot hold a %s value exactly",
                             type_name(leaf->type->id));
        out->data = converted;
    }
    if (leaf->physical == PQ_FIXED_BYTE_ARRAY && !add_even_offsets(shredder, out))
        return error_no_memory(err);
    return STATUS_OK;
}
