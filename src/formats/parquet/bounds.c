#include "formats/parquet/bounds.h"

#include "base/kernel.h"
#include "base/utf8.h"

void pq_bounds_free(struct pq_bounds *bounds) {
    buffer_free(&bounds->min);
    buffer_free(&bounds->max);
    *bounds = (struct pq_bounds){0};
}

/* Numbers are compared as signed integers, after flipping some bits: `always` in every number, and
 * `if_negative` in those whose top bit is set. Flipping again gives the number back. */
struct order {
    int64_t always, if_negative;
};

static struct order order_of(const struct pq_leaf *leaf) {
    int64_t sign = leaf->width == 4 ? INT32_MIN : INT64_MIN;
    if (leaf->physical == PQ_FLOAT || leaf->physical == PQ_DOUBLE)
        return (struct order){.if_negative = ~sign};
    bool is_unsigned = leaf->type->id == TYPE_UINT32 || leaf->type->id == TYPE_UINT64;
    return (struct order){.always = is_unsigned ? sign : 0};
}

KERNEL_INLINE int64_t flip(int64_t bits, struct order order) {
    return bits ^ order.always ^ (bits < 0 ? order.if_negative : 0);
}

KERNEL_VECTORISED static void add_32(struct pq_bounds *bounds, const int32_t *numbers, size_t count,
                                     struct order order) {
    int32_t low = INT32_MAX, high = INT32_MIN;
    int32_t always = (int32_t)order.always, if_negative = (int32_t)order.if_negative;
    for (size_t i = 0; i < count; i++) {
        int32_t key = numbers[i] ^ always ^ (numbers[i] < 0 ? if_negative : 0);
        low = MIN(low, key);
        high = MAX(high, key);
    }
    bounds->low = MIN(bounds->low, low);
    bounds->high = MAX(bounds->high, high);
}

KERNEL_VECTORISED static void add_64(struct pq_bounds *bounds, const int64_t *numbers, size_t count,
                                     struct order order) {
    int64_t low = bounds->low, high = bounds->high;
    for (size_t i = 0; i < count; i++) {
        int64_t key = flip(numbers[i], order);
        low = MIN(low, key);
        high = MAX(high, key);
    }
    bounds->low = low;
    bounds->high = high;
}

/* `sign` is 0x80 for big-endian signed numbers, else 0. */
static bool is_less(struct bytes a, struct bytes b, uint8_t sign) {
    size_t common = MIN(a.size, b.size);
    if (common > 0 && a.data[0] != b.data[0])
        return (a.data[0] ^ sign) < (b.data[0] ^ sign);
    int order = common > 0 ? memcmp(a.data, b.data, common) : 0;
    return order ? order < 0 : a.size < b.size;
}

static void keep(struct buffer *bound, struct bytes value) {
    if (value.data == bound->data)
        return;
    bound->size = 0;
    buffer_add_bytes(bound, value);
}

static void add_strings(struct pq_bounds *bounds, const struct dense *values, uint8_t sign) {
    struct bytes min = bounds->any ? buffer_bytes(&bounds->min) : dense_string(values, 0);
    struct bytes max = bounds->any ? buffer_bytes(&bounds->max) : min;
    for (size_t i = 0; i < values->count; i++) {
        struct bytes value = dense_string(values, i);
        if (is_less(value, min, sign))
            min = value;
        else if (is_less(max, value, sign))
            max = value;
    }
    keep(&bounds->min, min);
    keep(&bounds->max, max);
}

void pq_bounds_add(struct pq_bounds *bounds, const struct pq_leaf *leaf,
                   const struct dense *values) {
    if (values->count == 0 || leaf->type->id == TYPE_INTERVAL) /* which has no order in Parquet */
        return;
    if (leaf->type->id == TYPE_GEOMETRY) {
        for (size_t i = 0; i < values->count; i++)
            geometry_extend(&bounds->extent, dense_string(values, i));
        return;
    }
    if (!bounds->any) {
        bounds->low = INT64_MAX;
        bounds->high = INT64_MIN;
    }
    if (values->offsets)
        add_strings(bounds, values, leaf->type->id == TYPE_DECIMAL ? 0x80 : 0);
    else if (values->width == 4)
        add_32(bounds, (const void *)values->data, values->count, order_of(leaf));
    else
        add_64(bounds, (const void *)values->data, values->count, order_of(leaf));
    bounds->any = true;
}

/* DuckLake writes a filter's constant into its own SQL, where it is read as a DECIMAL or a DOUBLE
 * and may come out as a neighbouring float. So a bound that could be missed moves outwards. */
static int64_t loosen_float(int64_t key, int64_t steps, int64_t infinity) {
    if (key == 0 || key == ~0 || key == infinity || key == ~infinity)
        return key;
    return MIN(MAX(key + steps, ~infinity), infinity);
}

/* NaN may not be a bound, and DuckDB sorts it above everything, so it makes the maximum infinite.
 * A bound of zero must cover both zeros. */
static void settle_floats(struct pq_bounds *bounds, size_t width) {
    int64_t infinity = width == 4 ? 0x7f800000 : 0x7ff0000000000000, minus_zero = -1;
    if (bounds->high > infinity || bounds->low < ~infinity) {
        bounds->low = MIN(MAX(bounds->low, ~infinity), infinity);
        bounds->high = infinity;
    }
    bounds->low = loosen_float(bounds->low, -PQ_FLOAT_MARGIN, infinity);
    bounds->high = loosen_float(bounds->high, PQ_FLOAT_MARGIN, infinity);
    if (bounds->low == 0)
        bounds->low = minus_zero;
    if (bounds->high == minus_zero)
        bounds->high = 0;
}

/* Returns whether the bounds are values of the column. */
static bool settle_numbers(struct pq_bounds *bounds, const struct pq_leaf *leaf) {
    struct order order = order_of(leaf);
    bool exact = !order.if_negative;
    if (!exact)
        settle_floats(bounds, leaf->width);
    size_t width = leaf->physical == PQ_BOOLEAN ? 1 : leaf->width;
    buffer_add_le(&bounds->min, (uint64_t)flip(bounds->low, order), width);
    buffer_add_le(&bounds->max, (uint64_t)flip(bounds->high, order), width);
    return exact;
}

/* DuckLake writes bounds into its own SQL, and then replaces placeholders such as {DATA_PATH} in
 * all of it, even within quotes. A bound that stops before a capital after a brace holds none. */
static size_t size_without_placeholder(struct bytes value) {
    for (size_t i = 1; i < value.size; i++) {
        if (value.data[i - 1] == '{' && value.data[i] >= 'A' && value.data[i] <= 'Z')
            return i;
    }
    return value.size;
}

/* How much of a string a bound may keep. DuckLake discards a bound that holds a NUL. */
static size_t usable_size(struct bytes value, bool is_text) {
    size_t size = size_without_placeholder(bytes_of(value.data, MIN(value.size, PQ_BOUND_SIZE)));
    if (!is_text || size == 0)
        return size;
    return utf8_valid_prefix(bytes_of(value.data, strnlen((const char *)value.data, size)));
}

/* Cuts the bound after the character at `at` and makes that the next one, if there is a next. */
static bool raise_character(struct buffer *bound, size_t at, bool is_text) {
    uint32_t code = bound->data[at];
    if (!is_text || code < 0x80) {
        if (code == 0xff)
            return false;
    } else {
        if (code < 0xc0)
            return false; /* inside a character */
        size_t size = code < 0xe0 ? 2 : code < 0xf0 ? 3 : 4;
        code &= 0x7fu >> size;
        for (size_t i = 1; i < size; i++)
            code = code << 6 | (bound->data[at + i] & 0x3f);
        if (code == 0x10ffff)
            return false;
    }
    bound->size = at;
    if (is_text)
        utf8_encode(bound, code == 0xd7ff ? 0xe000 : code + 1);
    else
        buffer_add_byte(bound, (uint8_t)(code + 1));
    return true;
}

/* Each returns whether the bound is still exact. */
static bool shorten_min(struct buffer *min, bool is_text) {
    size_t size = min->size;
    min->size = usable_size(buffer_bytes(min), is_text);
    return min->size == size;
}

static bool shorten_max(struct buffer *max, bool is_text) {
    size_t usable = usable_size(buffer_bytes(max), is_text);
    if (usable == max->size)
        return true;
    for (size_t at = usable + 1; at-- > 0;) {
        if (raise_character(max, at, is_text))
            return false;
    }
    for (size_t at = usable + 1; at < max->size; at++) {
        if (raise_character(max, at, is_text))
            return false;
    }
    return true;
}

enum status pq_bounds_settle(struct pq_bounds *bounds, const struct pq_leaf *leaf,
                             struct pq_statistics *out, struct error *err) {
    *out = (struct pq_statistics){.any = bounds->any, .min_exact = true, .max_exact = true};
    if (bounds->any && leaf->physical == PQ_BYTE_ARRAY) {
        out->min_exact = shorten_min(&bounds->min, leaf->type->id != TYPE_BLOB);
        out->max_exact = shorten_max(&bounds->max, leaf->type->id != TYPE_BLOB);
    } else if (bounds->any && !pq_leaf_is_bytes(leaf)) {
        out->min_exact = out->max_exact = settle_numbers(bounds, leaf);
    }
    out->extent = bounds->extent;
    out->min = buffer_bytes(&bounds->min);
    out->max = buffer_bytes(&bounds->max);
    return bounds->min.failed || bounds->max.failed ? error_no_memory(err) : STATUS_OK;
}
