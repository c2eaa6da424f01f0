/* Copies DuckDB's vectors into arrays. A vector's lists may lie in any order, overlap, and leave
 * anything under a null, so each level picks out the rows of the next. */
#include <stdlib.h>

#include "columnar/geometry.h"
#include "columnar/json.h"
#include "columnar/text.h"
#include "engine/internal.h"

/* Which of a vector's rows make up an array. */
struct picks {
    size_t count;
    size_t first;         /* they are consecutive from here, */
    const uint64_t *rows; /* unless they are listed */
    const uint8_t *valid; /* the enclosing STRUCT's validity, or NULL */
};

static inline size_t picked(const struct picks *picks, size_t i) {
    return picks->rows ? picks->rows[i] : picks->first + i;
}

static enum status gather(duckdb_vector vector, const struct picks *picks, struct batch *owner,
                          struct array *out, struct error *err);

static enum status gather_validity(duckdb_vector vector, const struct picks *picks,
                                   struct batch *owner, struct array *out, struct error *err) {
    const uint8_t *source = (const uint8_t *)duckdb_vector_get_validity(vector);
    if ((!source && !picks->valid) || picks->count == 0)
        return STATUS_OK;
    size_t size = (picks->count + 7) / 8, values = 0;
    uint8_t *bits = batch_alloc(owner, size);
    if (!bits)
        return error_no_memory(err);
    if (!source) {
        memset(bits, 0xff, size);
    } else if (!picks->rows && picks->first % 8 == 0) {
        memcpy(bits, source + picks->first / 8, size);
    } else {
        memset(bits, 0, size);
        for (size_t i = 0; i < picks->count; i++)
            bits[i / 8] |= (uint8_t)(bit_get(source, picked(picks, i)) << i % 8);
    }
    bits[size - 1] &= 0xff >> (size * 8 - picks->count);
    for (size_t i = 0; i < size; i++) {
        bits[i] &= picks->valid ? picks->valid[i] : 0xff;
        values += (size_t)__builtin_popcount(bits[i]);
    }
    out->null_count = picks->count - values;
    out->validity = out->null_count ? bits : NULL;
    return STATUS_OK;
}

static void widen_decimals(int128 *out, const void *data, size_t width, const struct picks *picks) {
    for (size_t i = 0; i < picks->count; i++) {
        size_t row = picked(picks, i);
        out[i] = width == 2   ? ((const int16_t *)data)[row]
                 : width == 4 ? ((const int32_t *)data)[row]
                              : ((const int64_t *)data)[row];
    }
}

static void copy_uuids(uint64_t *out, const duckdb_hugeint *data, const struct picks *picks) {
    for (size_t i = 0; i < picks->count; i++) {
        duckdb_hugeint uuid = data[picked(picks, i)];
        /* DuckDB flips the top bit, so that signed order is textual order. */
        out[2 * i] = __builtin_bswap64((uint64_t)uuid.upper ^ UINT64_C(1) << 63);
        out[2 * i + 1] = __builtin_bswap64(uuid.lower);
    }
}

static void copy_zoned_times(struct timetz *out, const duckdb_time_tz *data,
                             const struct picks *picks) {
    for (size_t i = 0; i < picks->count; i++) {
        duckdb_time_tz_struct parts = duckdb_from_time_tz(data[picked(picks, i)]);
        out[i] = (struct timetz){duckdb_to_time(parts.time).micros, parts.offset};
    }
}

static enum status gather_fixed(duckdb_vector vector, const struct picks *picks,
                                struct batch *owner, struct array *out, struct error *err) {
    const struct type *type = out->type;
    const void *data = duckdb_vector_get_data(vector);
    size_t width = type_width(type->id);
    void *values = batch_alloc(owner, MAX(picks->count, 1) * width);
    if (!values)
        return error_no_memory(err);
    if (type->id == TYPE_DECIMAL && decimal_storage_width(type) < width)
        widen_decimals(values, data, decimal_storage_width(type), picks);
    else if (type->id == TYPE_UUID)
        copy_uuids(values, data, picks);
    else if (type->id == TYPE_TIMETZ)
        copy_zoned_times(values, data, picks);
    else if (picks->rows)
        for (size_t i = 0; i < picks->count; i++)
            memcpy((char *)values + i * width, (const char *)data + picks->rows[i] * width, width);
    else if (picks->count > 0)
        memcpy(values, (const char *)data + picks->first * width, picks->count * width);
    /* Under a null DuckDB leaves whatever was in its memory, which must not reach a client. */
    for (size_t i = 0; out->validity && i < picks->count; i++)
        if (!bit_get(out->validity, i))
            memset((char *)values + i * width, 0, width);
    out->values = values;
    return STATUS_OK;
}

static enum status check_total(uint64_t total, struct error *err) {
    if (total <= INT32_MAX)
        return STATUS_OK;
    return error_set(err, STATUS_TOO_LARGE,
                     "%zu neighbouring rows hold more than 2 GiB in one column of the result",
                     (size_t)duckdb_vector_size());
}

/* DuckDB's JSON is laxer than ours and than clients' parsers. */
static enum status check_json(const struct array *array, struct error *err) {
    for (size_t i = 0; i < array->length; i++)
        if (!array_is_null(array, i) && !json_is_valid(array_string(array, i)))
            return error_set(err, STATUS_BAD_VALUE,
                             "JSON has no NaN, Infinity or trailing commas, so cast this to "
                             "VARCHAR: %.*s",
                             BYTES_ARG(array_string(array, i)));
    return STATUS_OK;
}

/* ST_GeomFromWKB lets by parts of the wrong kind or dimensions, and any depth. */
static enum status check_geometries(const struct array *array, struct error *err) {
    for (size_t i = 0; i < array->length; i++)
        if (!array_is_null(array, i) && !geometry_is_valid(array_string(array, i)))
            return error_set(
                err, STATUS_BAD_VALUE,
                "a GEOMETRY is malformed or nested too deep: ST_AsWKB gives its bytes");
    return STATUS_OK;
}

static enum status gather_strings(duckdb_vector vector, const struct picks *picks, int32_t *offsets,
                                  struct batch *owner, struct array *out, struct error *err) {
    const duckdb_string_t *strings = duckdb_vector_get_data(vector);
    const size_t short_size = sizeof strings->value.inlined.inlined;
    uint64_t total = 0;
    for (size_t i = 0; i < picks->count; i++) {
        if (!array_is_null(out, i))
            total += strings[picked(picks, i)].value.inlined.length;
        offsets[i + 1] = (int32_t)total;
    }
    if (check_total(total, err))
        return error_status(err);
    /* The slack lets every short string be copied at one fixed size. */
    uint8_t *bytes = batch_alloc(owner, total + short_size);
    if (!bytes)
        return error_no_memory(err);
    for (size_t i = 0; i < picks->count; i++) {
        const duckdb_string_t *string = &strings[picked(picks, i)];
        size_t size = (size_t)(offsets[i + 1] - offsets[i]);
        if (size <= short_size)
            memcpy(bytes + offsets[i], string->value.inlined.inlined, short_size);
        else
            memcpy(bytes + offsets[i], string->value.pointer.ptr, size);
    }
    out->values = bytes;
    if (out->type->id == TYPE_GEOMETRY)
        return check_geometries(out, err);
    return out->type->id == TYPE_JSON ? check_json(out, err) : STATUS_OK;
}

static enum status gather_spelled(duckdb_vector vector, duckdb_logical_type logical,
                                  const struct picks *picks, int32_t *offsets, struct batch *owner,
                                  struct array *out, struct error *err) {
    struct buffer text = {0};
    enum status status = buffer_reserve(&text, 1) ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < picks->count; i++) {
        if (!array_is_null(out, i))
            status = spell_value(&text, vector, logical, picked(picks, i), err);
        if (!status)
            status = check_total(text.size, err);
        offsets[i + 1] = (int32_t)text.size;
    }
    if (!status)
        status = buffer_check(&text, err);
    if (status) {
        buffer_free(&text);
        return status;
    }
    out->values = text.data;
    return batch_take_memory(owner, text.data, text.capacity) ? STATUS_OK : error_no_memory(err);
}

/* A fixed-size array has no entries: its place follows from its row. */
static inline duckdb_list_entry entry_at(const duckdb_list_entry *entries, size_t array_size,
                                         size_t row) {
    return array_size ? (duckdb_list_entry){row * array_size, array_size} : entries[row];
}

static enum status gather_lists(duckdb_vector vector, duckdb_logical_type logical,
                                const struct picks *picks, int32_t *offsets, struct batch *owner,
                                struct array *out, struct error *err) {
    size_t array_size = duckdb_array_type_array_size(logical); /* 0 for any other type */
    const duckdb_list_entry *entries = array_size ? NULL : duckdb_vector_get_data(vector);
    struct picks elements = {0};
    bool consecutive = true;
    for (size_t i = 0; i < picks->count; i++) {
        duckdb_list_entry entry = {0};
        if (!array_is_null(out, i))
            entry = entry_at(entries, array_size, picked(picks, i));
        if (entry.length > 0 && elements.count == 0)
            elements.first = entry.offset;
        consecutive &= entry.length == 0 || entry.offset == elements.first + elements.count;
        elements.count += entry.length;
        offsets[i + 1] = (int32_t)elements.count;
    }
    if (check_total(elements.count, err))
        return error_status(err);
    struct array *child = batch_alloc(owner, sizeof *child);
    uint64_t *rows = child && !consecutive ? malloc(elements.count * sizeof *rows) : NULL;
    if (!child || (!consecutive && !rows))
        return error_no_memory(err);
    for (size_t i = 0; rows && i < picks->count; i++)
        for (int32_t at = offsets[i]; at < offsets[i + 1]; at++)
            rows[at] =
                entry_at(entries, array_size, picked(picks, i)).offset + (size_t)(at - offsets[i]);
    elements.rows = rows;
    *child = (struct array){.type = &out->type->children[0].type};
    out->children = child;
    enum status status = gather(array_size ? duckdb_array_vector_get_child(vector)
                                           : duckdb_list_vector_get_child(vector),
                                &elements, owner, child, err);
    free(rows);
    return status;
}

static enum status gather_with_offsets(duckdb_vector vector, const struct picks *picks,
                                       struct batch *owner, struct array *out, struct error *err) {
    int32_t *offsets = batch_alloc(owner, (picks->count + 1) * sizeof *offsets);
    if (!offsets)
        return error_no_memory(err);
    offsets[0] = 0;
    out->offsets = offsets;
    duckdb_logical_type logical = duckdb_vector_get_column_type(vector);
    enum status status;
    if (type_layout(out->type->id) == LAYOUT_LIST)
        status = gather_lists(vector, logical, picks, offsets, owner, out, err);
    else if (type_is_binary(out->type->id) || duckdb_get_type_id(logical) == DUCKDB_TYPE_VARCHAR)
        status = gather_strings(vector, picks, offsets, owner, out, err);
    else
        status = gather_spelled(vector, logical, picks, offsets, owner, out, err);
    duckdb_destroy_logical_type(&logical);
    /* DuckDB can make such text, as printf('%c', 255) does, but refuses a file that holds it. */
    if (!status && out->type->id == TYPE_VARCHAR && array_find_invalid_text(out) < out->length)
        return error_set(err, STATUS_BAD_VALUE,
                         "a VARCHAR in the result is not valid UTF-8: encode() gives its bytes");
    return status;
}

static enum status gather_members(duckdb_vector vector, const struct picks *picks,
                                  struct batch *owner, struct array *out, struct error *err) {
    struct array *members = batch_alloc(owner, out->type->child_count * sizeof *members);
    enum status status = members ? STATUS_OK : error_no_memory(err);
    struct picks inner = *picks;
    inner.valid = out->validity;
    out->children = members;
    for (size_t i = 0; !status && i < out->type->child_count; i++) {
        members[i] = (struct array){.type = &out->type->children[i].type};
        status = gather(duckdb_struct_vector_get_child(vector, i), &inner, owner, &members[i], err);
    }
    return status;
}

/* `out` comes with only its type set. */
static enum status gather(duckdb_vector vector, const struct picks *picks, struct batch *owner,
                          struct array *out, struct error *err) {
    enum layout layout = type_layout(out->type->id);
    out->length = picks->count;
    if (layout == LAYOUT_NONE)
        return STATUS_OK;
    if (gather_validity(vector, picks, owner, out, err))
        return error_status(err);
    if (layout == LAYOUT_FIXED)
        return gather_fixed(vector, picks, owner, out, err);
    if (layout == LAYOUT_STRUCT)
        return gather_members(vector, picks, owner, out, err);
    return gather_with_offsets(vector, picks, owner, out, err);
}

enum status gather_chunk(duckdb_data_chunk chunk, struct schema *schema, struct batch **out,
                         struct error *err) {
    struct picks all = {.count = duckdb_data_chunk_get_size(chunk)};
    struct batch *batch = NULL;
    enum status status = batch_create(schema, all.count, &batch, err);
    for (size_t i = 0; !status && i < schema->count; i++)
        status =
            gather(duckdb_data_chunk_get_vector(chunk, i), &all, batch, &batch->columns[i], err);
    if (status)
        batch_release(batch);
    else
        *out = batch;
    return status;
}

enum status gather_text(struct buffer *out, duckdb_vector vector, size_t row, struct error *err) {
    struct arena arena = {0};
    struct field field = {.name = "value"};
    struct schema *schema = NULL;
    struct batch *batch = NULL;
    enum status status =
        type_from_duckdb(duckdb_vector_get_column_type(vector), &arena, &field.type, err);
    if (!status)
        status = schema_create(&field, 1, &schema, err);
    if (!status)
        status = batch_create(schema, 1, &batch, err);
    if (!status)
        status =
            gather(vector, &(struct picks){.count = 1, .first = row}, batch, batch->columns, err);
    if (!status && array_is_null(batch->columns, 0))
        buffer_add_string(out, "NULL");
    else if (!status)
        text_format(out, batch->columns, 0);
    batch_release(batch);
    schema_release(schema);
    arena_free(&arena);
    return status;
}
