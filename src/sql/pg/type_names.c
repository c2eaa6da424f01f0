/* The names of types, as PostgreSQL writes and reads them, and as DuckDB writes them. */
#include "engine/aliases.h"
#include "sql/pg/builtins.h"
#include "sql/pg/types.h"
#include "sql/syntax/token.h"

enum {
    VARLENA_HEADER = 4, /* which the modifiers of numeric and character types count */
    BIT = 1560,
};

static void write_modifier(struct buffer *out, const struct pg_builtin *type, int32_t modifier) {
    int32_t size = modifier - VARLENA_HEADER;
    if (type->oid == OID_NUMERIC && size >= 0)
        buffer_printf(out, "(%d,%d)", size >> 16, size & 0xffff);
    else if (type->category == 'S' && size > 0)
        buffer_printf(out, "(%d)", size);
    else if (type->oid == OID_INTERVAL && (modifier & 0xffff) != 0xffff)
        buffer_printf(out, "(%d)", modifier & 0xffff);
    else if (type->category == 'D' || type->category == 'V')
        buffer_printf(out, "(%d)", modifier);
}

bool pg_builtin_format(struct buffer *out, uint32_t oid, int32_t modifier) {
    const struct pg_builtin *type = pg_builtin_by_oid(oid);
    if (!type)
        return false;
    const char *name = type->sql_name ? type->sql_name : type->name;
    /* Without a length the standard's names for these two mean a length of 1. */
    if (modifier == -1 && (type->oid == OID_BPCHAR || type->oid == BIT))
        name = type->oid == BIT ? "\"bit\"" : type->name;
    const char *zone = strstr(name, " with");
    buffer_add(out, name, zone ? (size_t)(zone - name) : strlen(name));
    if (modifier >= 0 && type->io[PG_IO_MODIFIER_OUTPUT])
        write_modifier(out, type, modifier);
    buffer_add_string(out, zone ? zone : "");
    buffer_add_string(out, oid == type->oid ? "" : "[]");
    return true;
}

static uint32_t find_type(struct bytes name, bool quoted, bool array) {
    static const char *const synonyms[][2] = {
        {"int", "int4"},    {"float", "float8"}, {"decimal", "numeric"},
        {"dec", "numeric"}, {"char", "bpchar"},  {"char varying", "varchar"},
    };
    for (size_t i = 0; !quoted && i < COUNT_OF(synonyms); i++)
        if (bytes_is_nocase(name, synonyms[i][0]))
            name = bytes_of_string(synonyms[i][1]);
    if (name.size > 0 && name.data[0] == '_' && !array) {
        name = bytes_of(name.data + 1, name.size - 1);
        array = true;
    }
    for (const struct pg_builtin *type = pg_builtins; type < pg_builtins + pg_builtin_count; type++)
        if (bytes_is_nocase(name, type->name) ||
            (!quoted && type->sql_name && bytes_is_nocase(name, type->sql_name)))
            return array ? type->array_oid : type->oid;
    return 0;
}

uint32_t pg_builtin_parse(struct bytes text) {
    struct buffer name = {0};
    bool quoted = false, array = false, valid = true;
    int depth = 0;
    for (struct token token; valid && (token = token_next(&text)).kind != TOKEN_END;) {
        int nesting = token_nesting(token);
        depth += nesting;
        if (token_is(token, "[") || token_is(token, "ARRAY")) {
            array = true;
        } else if (token_is(token, ".") && bytes_is_nocase(buffer_bytes(&name), "pg_catalog")) {
            name.size = 0;
        } else if (depth == 0 && nesting == 0) {
            quoted = token.kind == TOKEN_QUOTED_NAME;
            valid = quoted || token.kind == TOKEN_WORD;
            buffer_add_string(&name, name.size > 0 ? " " : "");
            token_decode(token, &name);
        }
    }
    uint32_t oid =
        valid && depth == 0 && !name.failed ? find_type(buffer_bytes(&name), quoted, array) : 0;
    buffer_free(&name);
    return oid;
}

static struct type read_scalar_type(struct bytes text) {
    static const struct {
        const char *name;
        enum type_id id;
    } spellings[] = {
        {"\"NULL\"", TYPE_NULL},
        {"int8", TYPE_INT8},
        {"int16", TYPE_INT16},
        {"int32", TYPE_INT32},
        {"int64", TYPE_INT64},
        {"int128", TYPE_INT128},
        {"uint8", TYPE_UINT8},
        {"uint16", TYPE_UINT16},
        {"uint32", TYPE_UINT32},
        {"uint64", TYPE_UINT64},
        {"float32", TYPE_FLOAT},
        {"float64", TYPE_DOUBLE},
        {"timestamp_us", TYPE_TIMESTAMP},
        {"time with time zone", TYPE_TIMETZ},
        {"timestamp with time zone", TYPE_TIMESTAMPTZ},
    };
    const uint8_t *bracket = memchr(text.data, '(', text.size);
    struct bytes name = bytes_of(text.data, bracket ? (size_t)(bracket - text.data) : text.size);
    struct type type = {TYPE_VARCHAR};
    for (enum type_id id = 0; id < TYPE_ID_COUNT; id++)
        if (bytes_is_nocase(name, type_name(id)))
            type.id = type_layout(id) >= LAYOUT_LIST ? TYPE_STRUCT : id;
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (bytes_is_nocase(name, spellings[i].name))
            type.id = spellings[i].id;
    for (enum type_alias alias = ALIAS_NONE + 1; alias < ALIAS_COUNT; alias++)
        if (bytes_is(name, engine_alias_name(alias)))
            type.alias = alias;
    uint8_t *number = &type.precision;
    for (size_t i = name.size; type.id == TYPE_DECIMAL && i < text.size; i++)
        if (ascii_is_digit(text.data[i]))
            *number = (uint8_t)(*number * 10 + text.data[i] - '0');
        else if (text.data[i] == ',')
            number = &type.scale;
    return type;
}

struct type pg_read_engine_type(struct bytes text, struct field *element) {
    const uint8_t *open = text.size > 0 && text.data[text.size - 1] == ']'
                              ? memrchr(text.data, '[', text.size)
                              : NULL;
    if (!open)
        return read_scalar_type(text);
    text.size = (size_t)(open - text.data);
    *element = (struct field){"element", read_scalar_type(text)};
    if (element->type.id == TYPE_STRUCT || memchr(text.data, ']', text.size))
        return (struct type){TYPE_STRUCT};
    return (struct type){TYPE_LIST, .child_count = 1, .children = element};
}
