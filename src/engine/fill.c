/* Writes arrays into DuckDB's vectors. */
#include "engine/internal.h"

static void fill_validity(duckdb_vector vector, const struct array *source, size_t start,
                          size_t count) {
    duckdb_vector_ensure_validity_writable(vector);
    uint8_t *bits = (uint8_t *)duckdb_vector_get_validity(vector);
    if (!source->validity) {
        memset(bits, 0, (count + 7) / 8);
        return;
    }
    size_t copied = start % 8 == 0 ? count / 8 * 8 : 0;
    memcpy(bits, source->validity + start / 8, copied / 8);
    for (size_t i = copied; i < count; i++)
        bits[i / 8] &= (uint8_t) ~(!bit_get(source->validity, start + i) << i % 8);
}

static void narrow_decimals(void *data, size_t width, const int128 *values, size_t count) {
    for (size_t i = 0; width == 2 && i < count; i++)
        ((int16_t *)data)[i] = (int16_t)values[i];
    for (size_t i = 0; width == 4 && i < count; i++)
        ((int32_t *)data)[i] = (int32_t)values[i];
    for (size_t i = 0; width == 8 && i < count; i++)
        ((int64_t *)data)[i] = (int64_t)values[i];
}

static void fill_uuids(duckdb_hugeint *data, const uint8_t *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        uint64_t halves[2];
        memcpy(halves, values + i * sizeof halves, sizeof halves);
        data[i].upper = (int64_t)(__builtin_bswap64(halves[0]) ^ UINT64_C(1) << 63);
        data[i].lower = __builtin_bswap64(halves[1]);
    }
}

static void fill_zoned_times(duckdb_time_tz *data, const struct timetz *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        data[i] = duckdb_create_time_tz(values[i].micros, (int32_t)values[i].seconds_east);
}

static void fill_fixed(void *data, const struct array *source, size_t start, size_t count) {
    const struct type *type = source->type;
    size_t width = type_width(type->id);
    const void *values = (const char *)source->values + start * width;
    if (type->id == TYPE_DECIMAL && decimal_storage_width(type) < width)
        narrow_decimals(data, decimal_storage_width(type), values, count);
    else if (type->id == TYPE_UUID)
        fill_uuids(data, values, count);
    else if (type->id == TYPE_TIMETZ)
        fill_zoned_times(data, values, count);
    else
        memcpy(data, values, count * width);
}

/* By hand, because DuckDB's own functions check and copy every string. It compares short strings
 * as two words, so what follows their last byte must be zero. */
static void fill_strings(duckdb_string_t *strings, const struct array *source, size_t start,
                         size_t count) {
    static const uint8_t masks[32] = {0xff, 0xff, 0xff, 0xff, 0xff, 0xff,
                                      0xff, 0xff, 0xff, 0xff, 0xff, 0xff};
    const size_t short_size = sizeof strings->value.inlined.inlined;
    const int32_t *offsets = source->offsets + start;
    const size_t end = (size_t)source->offsets[source->length];
    const char *text = source->values;
    for (size_t i = 0; i < count; i++) {
        size_t at = (size_t)offsets[i], size = (size_t)offsets[i + 1] - at;
        duckdb_string_t *string = &strings[i];
        if (size > short_size) {
            memcpy(string->value.pointer.prefix, text + at, sizeof string->value.pointer.prefix);
            string->value.pointer.ptr = (char *)text + at;
        } else if (end - at >= short_size) {
            uint32_t words[3], mask[3];
            memcpy(words, text + at, sizeof words);
            memcpy(mask, masks + short_size - size, sizeof mask);
            for (size_t w = 0; w < COUNT_OF(words); w++)
                words[w] &= mask[w];
            memcpy(string->value.inlined.inlined, words, sizeof words);
        } else {
            for (size_t b = 0; b < short_size; b++)
                string->value.inlined.inlined[b] = b < size ? text[at + b] : 0;
        }
        string->value.inlined.length = (uint32_t)size;
    }
}

static bool fill_lists(duckdb_vector vector, const struct array *source, size_t start,
                       size_t count) {
    const int32_t *offsets = source->offsets + start;
    size_t elements = (size_t)(offsets[count] - offsets[0]);
    duckdb_list_entry *entries = duckdb_vector_get_data(vector);
    for (size_t i = 0; i < count; i++)
        entries[i] = (duckdb_list_entry){(uint64_t)(offsets[i] - offsets[0]),
                                         (uint64_t)(offsets[i + 1] - offsets[i])};
    return duckdb_list_vector_reserve(vector, elements) == DuckDBSuccess &&
           duckdb_list_vector_set_size(vector, elements) == DuckDBSuccess &&
           fill_vector(duckdb_list_vector_get_child(vector), source->children, (size_t)offsets[0],
                       elements);
}

bool fill_vector(duckdb_vector vector, const struct array *source, size_t start, size_t count) {
    if (count == 0)
        return true;
    if (source->validity || source->type->id == TYPE_NULL)
        fill_validity(vector, source, start, count);
    switch (type_layout(source->type->id)) {
    case LAYOUT_NONE:
        break;
    case LAYOUT_FIXED:
        fill_fixed(duckdb_vector_get_data(vector), source, start, count);
        break;
    case LAYOUT_STRING:
        fill_strings(duckdb_vector_get_data(vector), source, start, count);
        break;
    case LAYOUT_LIST:
        return fill_lists(vector, source, start, count);
    case LAYOUT_STRUCT:
        for (size_t i = 0; i < source->type->child_count; i++)
            if (!fill_vector(duckdb_struct_vector_get_child(vector, i), &source->children[i], start,
                             count))
                return false;
    }
    return true;
}
