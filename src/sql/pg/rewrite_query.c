/* The clauses of a statement, and select lists. */
#include "sql/pg/rewrite_state.h"

/* What the clauses so far, in one bracket, mean for the next. */
struct level {
    enum role role;
    bool in_from; /* a comma leads to a table */
    bool has_star;
    bool has_first;
    struct term first;
};

static void offer_first(struct level *level, struct term term) {
    if (!level->has_first)
        level->first = term;
    level->has_first = true;
}

/* PostgreSQL folds a name that is not quoted. */
static const char *quote_folded(struct rewriter *r, const char *before, struct bytes written) {
    if (written.data[0] == '"')
        return rewrite_format(r, "%s%.*s", before, BYTES_ARG(written));
    struct buffer text = {0};
    buffer_printf(&text, "%s\"", before);
    for (size_t i = 0; i < written.size; i++) {
        uint8_t c = written.data[i];
        buffer_add_byte(&text, c >= 'A' && c <= 'Z' ? c | 0x20 : c);
    }
    buffer_add_byte(&text, '"');
    return rewrite_keep(r, &text);
}

/* DuckDB would name the column after its whole expression, as rewritten. */
static void name_by_default(struct rewriter *r, const struct term *item, enum role role,
                            bool edited) {
    if (role == ROLE_VALUE || item->form == FORM_STAR ||
        (!edited && (!r->postgres || item->form == FORM_COLUMN)))
        return;
    struct bytes name = item->name.size > 0 ? item->name : bytes_of_string("?column?");
    rewrite_wrap(r, item->first, item->last, NULL, quote_folded(r, " AS ", name));
}

static void take_alias(struct rewriter *r, const struct term *item, enum role role, bool has_as) {
    struct token alias = rewrite_token(r, r->at);
    if (r->postgres && alias.kind == TOKEN_WORD)
        rewrite_replace(r, r->at, r->at, quote_folded(r, has_as ? "" : "AS ", alias.text));
    if (!r->editing && role == ROLE_TABLE && (item->flavour.reg || item->flavour.from_zero) &&
        r->column_count < REWRITE_MAX_NOTES)
        r->columns[r->column_count++] = (struct column_note){r->at, item->flavour};
    r->at++;
}

static struct term select_item(struct rewriter *r, enum role role) {
    size_t edits = r->edits;
    struct term item = rewrite_expression(r);
    bool has_as = rewrite_accept(r, "AS");
    struct token next = rewrite_token(r, r->at);
    bool has_alias = token_name(next).size > 0 &&
                     (has_as || (token_is_identifier(next) &&
                                 token_ends_select_item(rewrite_token(r, r->at + 1))));
    if (role == ROLE_RESULT && (has_alias || token_ends_select_item(next)))
        rewrite_present(r, &item);
    if (role == ROLE_RESULT && item.form == FORM_STAR && token_ends_select_item(next))
        rewrite_present_star(r, &item);
    if (has_alias) {
        if (!names_match(token_name(next), item.name))
            rewrite_note_names(r, r->at, r->at);
        item.name = next.text;
        take_alias(r, &item, role, has_as);
    } else if (!has_as && token_ends_select_item(next)) {
        name_by_default(r, &item, role, r->edits > edits);
    }
    /* DuckDB has more forms, such as `* EXCLUDE (a)` and `name: value`. */
    while (!rewrite_at_end(r) && !token_ends_select_item(rewrite_token(r, r->at)))
        (void)rewrite_expression(r);
    return item;
}

static void select_list(struct rewriter *r, struct level *level) {
    r->has_select = true;
    r->select = r->at;
    r->in_arguments = false;
    if (level->role == ROLE_ARGUMENTS)
        level->role = ROLE_VALUE;
    if (rewrite_accept(r, "DISTINCT") && rewrite_accept(r, "ON") && rewrite_is(r, r->at, "("))
        (void)rewrite_bracket(r, ROLE_ARGUMENTS);
    (void)rewrite_accept(r, "ALL");
    level->has_star = false;
    do {
        if (rewrite_at_end(r) || token_ends_select_item(rewrite_token(r, r->at)))
            return;
        struct term item = select_item(r, level->role);
        level->has_star |= item.form == FORM_STAR;
        offer_first(level, item);
    } while (rewrite_accept(r, ","));
}

static void note_cte(struct rewriter *r, size_t name) {
    if (r->cte_count < REWRITE_MAX_NOTES && pg_has_relation(PG_CATALOG, rewrite_name(r, name)))
        r->ctes[r->cte_count++] = name;
}

static void skip_bracket(struct rewriter *r) {
    if (rewrite_is(r, r->at, "("))
        r->at = r->lexemes[r->at].closer + 1;
}

/* Gives up at the first token that does not fit, since WITH has other uses. */
static void common_tables(struct rewriter *r) {
    bool recursive = rewrite_accept(r, "RECURSIVE");
    do {
        size_t name = r->at;
        if (!token_is_identifier(rewrite_token(r, name)))
            return;
        r->at++;
        (void)rewrite_column_aliases(r);
        if (rewrite_accept(r, "USING") && rewrite_accept(r, "KEY"))
            skip_bracket(r);
        if (!rewrite_accept(r, "AS"))
            return;
        (void)rewrite_accept(r, "NOT");
        (void)rewrite_accept(r, "MATERIALIZED");
        if (recursive)
            note_cte(r, name);
        if (rewrite_is(r, r->at, "("))
            (void)rewrite_bracket(r, ROLE_TABLE);
        if (!recursive)
            note_cte(r, name);
    } while (rewrite_accept(r, ","));
}

/* What a statement creates or changes is never the catalog's, and `name (a, b)` is not a call. */
static void skip_target(struct rewriter *r) {
    if (rewrite_accept(r, "IF")) {
        (void)rewrite_accept(r, "NOT");
        (void)rewrite_accept(r, "EXISTS");
    }
    if (!token_is_identifier(rewrite_token(r, r->at)))
        return;
    size_t first = r->at, last = rewrite_name_end(r, first);
    r->at = last + 1;
    rewrite_users_table(r, first, last);
}

static bool at_target(const struct rewriter *r) {
    if (rewrite_is(r, r->at, "FROM"))
        return rewrite_is(r, r->at - 1, "DELETE");
    if (REWRITE_IS_ANY(r, r->at, "TABLE", "VIEW", "MACRO", "FUNCTION"))
        return REWRITE_IS_ANY(r, r->at - 1, "CREATE", "REPLACE", "TEMP", "TEMPORARY", "ALTER",
                              "DROP", "ON", "TRUNCATE");
    return rewrite_is(r, r->at, "INTO") ||
           (r->depth == 0 && REWRITE_IS_ANY(r, r->at, "UPDATE", "COPY", "TRUNCATE"));
}

static bool at_table(const struct rewriter *r, const struct level *level) {
    if (rewrite_is(r, r->at, ","))
        return level->in_from;
    if (REWRITE_IS_ANY(r, r->at, "DESCRIBE", "DESC", "SUMMARIZE", "PIVOT", "UNPIVOT"))
        return (r->at == 0 || rewrite_is(r, r->at - 1, "(")) &&
               token_is_identifier(rewrite_token(r, r->at + 1));
    if (rewrite_is(r, r->at, "USING"))
        return r->changes_rows && !level->in_from;
    return level->role != ROLE_ARGUMENTS && REWRITE_IS_ANY(r, r->at, "FROM", "JOIN", "TABLE");
}

static void clause(struct rewriter *r, struct level *level) {
    struct token token = rewrite_token(r, r->at);
    if (token.kind == TOKEN_WORD && at_target(r)) {
        r->changes_rows |=
            !TOKEN_IS_ANY(token, "COPY", "TABLE", "VIEW") && !rewrite_is(r, r->at - 1, "INSERT");
        r->at++;
        skip_target(r);
    } else if (at_table(r, level)) {
        r->at++;
        level->in_from = true;
        /* With a star, a subquery's columns reach the client as they are. */
        rewrite_table(r, level->has_star && level->role == ROLE_RESULT ? ROLE_RESULT : ROLE_TABLE);
    } else if (TOKEN_IS_ANY(token, "SELECT", "RETURNING")) {
        r->at++;
        level->in_from = false;
        select_list(r, level);
    } else if (rewrite_accept(r, "WITH")) {
        common_tables(r);
    } else if (token_ends_select_item(token)) {
        level->in_from &= token_is(token, "ON");
        r->at++;
    } else if (token_is(token, "(") && level->role != ROLE_ARGUMENTS &&
               (r->at == 0 ||
                REWRITE_IS_ANY(r, r->at - 1, "(", "UNION", "ALL", "INTERSECT", "EXCEPT", "COPY")) &&
               REWRITE_IS_ANY(r, r->at + 1, "SELECT", "WITH", "FROM") &&
               (token_ends_select_item(rewrite_token(r, r->lexemes[r->at].closer + 1)) ||
                rewrite_is(r, r->lexemes[r->at].closer + 1, "TO"))) {
        offer_first(level, rewrite_bracket(r, level->role));
    } else {
        offer_first(level, rewrite_expression(r));
        rewrite_column_type(r);
    }
}

struct term rewrite_clauses(struct rewriter *r, enum role role) {
    struct level level = {.role = role};
    size_t cte_count = r->cte_count, select = r->select;
    bool in_arguments = r->in_arguments;
    r->in_arguments = role == ROLE_ARGUMENTS;
    while (!rewrite_at_end(r))
        clause(r, &level);
    r->in_arguments = in_arguments;
    r->cte_count = cte_count;
    r->select = select;
    return level.first;
}

struct term rewrite_bracket(struct rewriter *r, enum role role) {
    size_t closer = r->lexemes[r->at].closer;
    if (!rewrite_descend(r))
        return (struct term){0};
    r->at++;
    struct term first = rewrite_clauses(r, role);
    r->depth--;
    if (r->status == STATUS_OK)
        r->at = closer + 1;
    return first;
}
