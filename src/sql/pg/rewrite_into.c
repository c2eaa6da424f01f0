/* SELECT INTO, which must be respelled before a statement is routed, since it writes. */
#include "sql/pg/rewrite_state.h"

static bool take(struct bytes *rest, const char *words) {
    struct bytes after = *rest;
    struct token token = token_next(&after);
    bool found = token.kind == TOKEN_WORD && name_is_among(token.text, words);
    if (found)
        *rest = after;
    return found;
}

/* Leaves *rest after the INTO that ends the outermost select list, and returns it; or TOKEN_END. */
static struct token find_into(struct bytes *rest) {
    struct token token = token_next(rest), before = {TOKEN_END};
    if (!TOKEN_IS_ANY(token, "SELECT", "WITH"))
        return before;
    bool selects = false;
    for (long depth = 0; token.kind != TOKEN_END; before = token, token = token_next(rest)) {
        depth += token_nesting(token);
        if (depth != 0 || token.kind != TOKEN_WORD || TOKEN_IS_ANY(before, "AS", "."))
            continue;
        if (token_is(token, "INTO"))
            return selects ? token : (struct token){TOKEN_END};
        selects |= token_is(token, "SELECT");
    }
    return token;
}

static struct bytes take_name(struct bytes *rest) {
    struct token first = token_next(rest), last = first;
    for (struct bytes after = *rest; token_is(token_next(&after), "."); *rest = after)
        last = token_next(&after);
    if (!token_is_identifier(first) || token_name(last).size == 0)
        return (struct bytes){0};
    return bytes_of(first.text.data, (size_t)(rest->data - first.text.data));
}

struct bytes pg_rewrite_select_into(struct bytes sql, struct arena *arena) {
    struct bytes rest = sql;
    struct token into = find_into(&rest);
    if (into.kind == TOKEN_END)
        return sql;
    (void)take(&rest, " local global ");
    bool temporary = take(&rest, " temp temporary ");
    (void)take(&rest, " table ");
    struct bytes name = take_name(&rest), after = rest;
    if (name.size == 0 || !token_ends_select_item(token_next(&after)))
        return sql;
    struct buffer text = {0};
    buffer_printf(&text, "CREATE %sTABLE %.*s AS ", temporary ? "TEMP " : "", BYTES_ARG(name));
    buffer_add(&text, sql.data, (size_t)(into.text.data - sql.data));
    buffer_add_byte(&text, ' ');
    buffer_add_bytes(&text, rest);
    const char *kept = text.failed ? NULL : arena_string(arena, buffer_bytes(&text));
    struct bytes respelled = bytes_of(kept, kept ? text.size : 0);
    buffer_free(&text);
    return respelled;
}
