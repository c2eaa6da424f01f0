#include "sql/pg/rewrite.h"

#include "sql/pg/rewrite_state.h"

static bool is_symbol(struct token token, uint8_t symbol) {
    return token.kind == TOKEN_SYMBOL && token.text.data[0] == symbol;
}

/* May say yes in vain, but never no to a token that a rewrite starts from. */
static bool is_suspect(struct token before, struct token token) {
    if (token.kind == TOKEN_STRING || token.kind == TOKEN_ESCAPED_STRING)
        return TOKEN_IS_ANY(before, "FROM", "DATE", "INTERVAL", "ZONE") ||
               type_may_have_precision(token_name(before)) ||
               (is_symbol(before, '(') && name_starts_with(token.text, "'{"));
    if (is_symbol(token, '('))
        return token_name(before).size > 0 && (function_needs_rewrite(token_name(before)) ||
                                               type_may_have_precision(token_name(before)));
    if (is_symbol(token, '*') || is_symbol(token, '>'))
        return is_symbol(before, '~') || is_symbol(before, '#');
    if (is_symbol(token, ':') || token_is(token, "AS"))
        return before.kind == TOKEN_STRING || before.kind == TOKEN_ESCAPED_STRING;
    struct bytes name = token_name(token);
    if (name.size == 0)
        return false;
    return name_starts_with(name, "pg_") || keyword_needs_rewrite(name) ||
           name_is_among(name, " information_schema public jsonb ctid collate tablesample ") ||
           ((is_symbol(before, ':') || token_is(before, "AS")) && type_needs_rewrite(name));
}

static bool needs_a_look(struct bytes sql) {
    struct token before = {TOKEN_END};
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END; before = token)
        if (is_suspect(before, token))
            return true;
    return false;
}

static bool is_operator_byte(uint8_t c) {
    return c != 0 && strchr("+-*/<>=~!@#%^&|`?", c);
}

/* The tokenizer gives an operator a byte at a time. As in PostgreSQL, a sign starts a token of its
 * own after an operator of standard SQL: a<-1. Unlike there, it also does in the middle of one. */
static bool extends_operator(struct bytes so_far, struct token next) {
    if (next.kind != TOKEN_SYMBOL || next.text.data != so_far.data + so_far.size ||
        !is_operator_byte(so_far.data[0]) || !is_operator_byte(next.text.data[0]))
        return false;
    return next.text.data[0] != '+' && next.text.data[0] != '-';
}

/* False if the brackets do not pair up. An open bracket's `closer` leads to the one around it. */
static bool read_lexemes(struct bytes sql, struct buffer *out) {
    uint32_t open = UINT32_MAX, count = 0;
    struct bytes rest = sql;
    struct token before = {TOKEN_END}, token;
    do {
        token = token_next(&rest);
        struct lexeme *lexemes = (struct lexeme *)out->data;
        if (before.kind == TOKEN_SYMBOL && extends_operator(before.text, token)) {
            lexemes[count - 1].size = (uint32_t)++before.text.size;
            continue;
        }
        struct lexeme lexeme = {(uint32_t)(token.text.data - sql.data), (uint32_t)token.text.size,
                                open, token.kind};
        if (token.kind == TOKEN_UNTERMINATED || (token_nesting(token) < 0 && open == UINT32_MAX))
            return false;
        if (token_nesting(token) > 0) {
            open = count;
        } else if (token_nesting(token) < 0 && lexemes) {
            struct lexeme *opener = &lexemes[open];
            open = opener->closer;
            opener->closer = count;
        }
        buffer_add(out, &lexeme, sizeof lexeme);
        count++;
        before = token;
    } while (token.kind != TOKEN_END && !out->failed);
    return open == UINT32_MAX && !out->failed;
}

/* Those of a temporary table do not count. */
static bool defines_columns(const struct rewriter *r) {
    size_t kind = rewrite_is(r, 1, "OR") ? 3 : 1;
    if (rewrite_is(r, 0, "ALTER"))
        return true;
    if (!rewrite_is(r, 0, "CREATE") || !rewrite_is(r, kind, "TABLE"))
        return false;
    for (size_t at = kind; at < r->count; at++) {
        if (rewrite_is(r, at, "AS"))
            return false;
        if (rewrite_is(r, at, "("))
            at = r->lexemes[at].closer;
    }
    return true;
}

static void run_passes(struct rewriter *r) {
    r->options.stored |= defines_columns(r);
    r->postgres = true;
    (void)rewrite_clauses(r, ROLE_RESULT);
    r->at = r->select = 0;
    r->editing = true;
    r->postgres = r->reads_catalog || r->options.postgres;
    (void)rewrite_clauses(r, ROLE_RESULT);
    if (r->edits > 0 && REWRITE_IS_ANY(r, 0, "DESCRIBE", "DESC", "SUMMARIZE"))
        rewrite_wrap(r, 0, r->count - 2 - rewrite_is(r, r->count - 2, ";"),
                     "SELECT * REPLACE (regexp_replace(column_type" REWRITE_PUBLIC_TYPE
                     ") AS column_type) FROM (",
                     ")");
}

enum status pg_rewrite(struct bytes sql, const struct pg_rewrite_options *options,
                       struct buffer *scratch, struct bytes *out, struct error *err) {
    *out = sql;
    if (sql.size >= UINT32_MAX || !(options->postgres || needs_a_look(sql)))
        return STATUS_OK;
    struct buffer lexemes = {0};
    struct rewriter r = {.sql = sql, .options = *options, .err = err};
    if (read_lexemes(sql, &lexemes)) {
        r.lexemes = (struct lexeme *)lexemes.data;
        r.count = lexemes.size / sizeof *r.lexemes;
        run_passes(&r);
    }
    enum status status = r.status != STATUS_OK ? r.status : buffer_check(&lexemes, err);
    if (status == STATUS_OK && r.edits > 0) {
        rewrite_emit(&r, scratch);
        status = buffer_check(scratch, err);
        if (status == STATUS_OK)
            *out = buffer_bytes(scratch);
    }
    arena_free(&r.arena);
    buffer_free(&lexemes);
    return status;
}

void pg_rewrite_restore_names(struct error *err) {
    static const char *const hidden[] = {PG_CATALOG_SCHEMA ".", PG_INFORMATION_SCHEMA ".",
                                         PG_DATABASE ".", ENGINE_HIDDEN_PREFIX};
    for (size_t i = 0; i < COUNT_OF(hidden); i++) {
        size_t size = strlen(hidden[i]);
        for (char *at = err->message; (at = strstr(at, hidden[i]));)
            memmove(at, at + size, strlen(at + size) + 1);
    }
}
