/* CURRENT_USER and its kin. PostgreSQL reserves them; to DuckDB a column of that name comes first.
 */
#include "sql/pg/rewrite_state.h"

bool keyword_needs_rewrite(struct bytes name) {
    return name_is_among(
        name, " current_user session_user current_role user current_schema current_catalog ");
}

void rewrite_note_names(struct rewriter *r, size_t first, size_t last) {
    for (size_t at = first; at <= last && !r->editing && r->shadow_count < REWRITE_MAX_NOTES; at++)
        if (keyword_needs_rewrite(rewrite_name(r, at)))
            r->shadows[r->shadow_count++] = at;
}

static const char *decoded(struct rewriter *r, size_t at) {
    struct buffer text = {0};
    token_decode(rewrite_token(r, at), &text);
    return rewrite_keep(r, &text);
}

static bool names_a_column(struct rewriter *r, size_t word) {
    for (size_t i = 0; i < r->shadow_count; i++)
        if (names_match(rewrite_name(r, r->shadows[i]), rewrite_name(r, word)))
            return true;
    /* These are likely columns, also of the files and other databases that we cannot ask. */
    if (REWRITE_IS_ANY(r, word, "user", "current_role"))
        return r->reads_tables;
    for (size_t i = 0; r->options.has_column && i < r->table_count; i++)
        if (r->options.has_column(r->options.context, decoded(r, r->tables[i]), decoded(r, word)))
            return true;
    return false;
}

static bool is_being_defined(const struct rewriter *r, size_t word) {
    return REWRITE_IS_ANY(r, word - 1, "AS", "lambda") ||
           REWRITE_IS_ANY(r, word + 1, ":", "=>", "->") ||
           (!r->has_select && token_is_identifier(rewrite_token(r, word + 1)));
}

bool rewrite_keyword_call(struct rewriter *r) {
    struct token token = rewrite_token(r, r->at);
    if (token.kind != TOKEN_WORD || r->options.stored || !keyword_needs_rewrite(token.text) ||
        rewrite_is(r, r->at + 1, "."))
        return false;
    if (is_being_defined(r, r->at)) {
        rewrite_note_names(r, r->at, r->at);
        return false;
    }
    if (r->editing && !(r->postgres && !r->reads_tables) && names_a_column(r, r->at))
        return false;
    const char *function = token_is(token, "current_schema")    ? "current_schema"
                           : token_is(token, "current_catalog") ? "current_database"
                                                                : "current_user";
    rewrite_replace(r, r->at, r->at, rewrite_format(r, PG_CATALOG_SCHEMA ".%s()", function));
    r->at++;
    return true;
}
