#include "sql/query/wide_floats.h"

#include "sql/syntax/token.h"

struct bytes floats_widen(struct bytes sql, struct arena *arena) {
    struct bytes rest = sql;
    struct token before = token_next(&rest);
    if (!TOKEN_IS_ANY(before, "CREATE", "ALTER"))
        return sql;
    struct buffer out = {0};
    const uint8_t *copied = sql.data;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END; before = token) {
        struct bytes ahead = rest;
        if (before.kind != TOKEN_QUOTED_NAME || !token_is(token, "FLOAT") ||
            token_is(token_next(&ahead), "("))
            continue;
        buffer_add(&out, copied, (size_t)(rest.data - copied));
        buffer_add_byte(&out, '8');
        copied = rest.data;
    }
    buffer_add(&out, copied, (size_t)(sql.data + sql.size - copied));
    struct bytes text =
        bytes_of(out.failed ? NULL : arena_string(arena, buffer_bytes(&out)), out.size);
    buffer_free(&out);
    return text;
}
