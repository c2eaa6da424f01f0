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

/* If so DuckDB decides, and finds the same value in the absence of one. */
static bool may_be_column(const struct rewriter *r, size_t word) {
    for (size_t i = 0; i < r->shadow_count; i++)
        if (names_match(rewrite_name(r, r->shadows[i]), rewrite_name(r, word)))
            return true;
    return r->reads_tables;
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
    if (r->editing && !(r->postgres && !r->reads_tables) && may_be_column(r, r->at))
        return false;
    const char *function = token_is(token, "current_schema")    ? "current_schema"
                           : token_is(token, "current_catalog") ? "current_database"
                                                                : "current_user";
    rewrite_replace(r, r->at, r->at, rewrite_format(r, PG_CATALOG_SCHEMA ".%s()", function));
    r->at++;
    return true;
}
