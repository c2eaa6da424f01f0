/* The names of built-in types, as PostgreSQL writes and reads them. */
#include "sql/pg/builtins.h"
#include "sql/pg/types.h"
#include "sql/token.h"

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
