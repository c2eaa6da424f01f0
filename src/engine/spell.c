/* The text of values whose types Weir lacks. */
#include <stdlib.h>

#include "engine/internal.h"

/* Takes `text`, which is DuckDB's and may be NULL. */
static void add_taken(struct buffer *out, char *text) {
    out->failed |= !text;
    if (text)
        buffer_add_string(out, text);
    duckdb_free(text);
}

/* Takes `value`, which may be NULL. */
static void add_value(struct buffer *out, duckdb_value value) {
    add_taken(out, value ? duckdb_get_varchar(value) : NULL);
    duckdb_destroy_value(&value);
}

static void add_enum(struct buffer *out, duckdb_logical_type logical, const void *data,
                     size_t row) {
    duckdb_type storage = duckdb_enum_internal_type(logical);
    size_t index = storage == DUCKDB_TYPE_UTINYINT    ? ((const uint8_t *)data)[row]
                   : storage == DUCKDB_TYPE_USMALLINT ? ((const uint16_t *)data)[row]
                                                      : ((const uint32_t *)data)[row];
    add_taken(out, duckdb_enum_dictionary_value(logical, index));
}

/* The first byte counts the padding bits at the top of the second. */
static void add_bits(struct buffer *out, struct bytes stored) {
    for (size_t bit = 8 + stored.data[0]; bit < 8 * stored.size; bit++)
        buffer_add_byte(out, '0' + (stored.data[bit / 8] >> (7 - bit % 8) & 1));
}

/* A header whose top bit is set for a positive number, then the magnitude, most significant byte
 * first, and inverted if the number is negative. */
static void add_bignum(struct buffer *out, struct bytes stored) {
    const size_t header_size = 3;
    duckdb_bignum number = {.size = stored.size - header_size,
                            .is_negative = !(stored.data[0] & 0x80)};
    number.data = malloc(number.size);
    for (size_t i = 0; number.data && i < number.size; i++)
        number.data[i] = stored.data[header_size + i] ^ (number.is_negative ? 0xff : 0);
    add_value(out, number.data ? duckdb_create_bignum(number) : NULL);
    free(number.data);
}

enum status spell_value(struct buffer *out, duckdb_vector vector, duckdb_logical_type logical,
                        size_t row, struct error *err) {
    const void *data = duckdb_vector_get_data(vector);
    switch (duckdb_get_type_id(logical)) {
    case DUCKDB_TYPE_ENUM:
        add_enum(out, logical, data, row);
        return STATUS_OK;
    case DUCKDB_TYPE_BIT:
        add_bits(out, string_bytes((const duckdb_string_t *)data + row));
        return STATUS_OK;
    case DUCKDB_TYPE_BIGNUM:
        add_bignum(out, string_bytes((const duckdb_string_t *)data + row));
        return STATUS_OK;
    case DUCKDB_TYPE_UHUGEINT:
        add_value(out, duckdb_create_uhugeint(((const duckdb_uhugeint *)data)[row]));
        return STATUS_OK;
    case DUCKDB_TYPE_UNION: { /* a STRUCT of the tag and then each member */
        const uint8_t *tags = duckdb_vector_get_data(duckdb_struct_vector_get_child(vector, 0));
        return gather_text(out, duckdb_struct_vector_get_child(vector, 1 + tags[row]), row, err);
    }
    default:
        return error_set(err, STATUS_INTERNAL, "a result's column changed its type");
    }
}
