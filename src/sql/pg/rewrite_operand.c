/* Values: literals, columns, brackets and CASE, with what may follow them. */
#include <inttypes.h>

#include "sql/pg/rewrite_state.h"

static size_t distance(size_t a, size_t b) {
    return a > b ? a - b : b - a;
}

/* The catalog's relation that a column's qualifier names. Subqueries reuse aliases, so the nearest
 * one counts. */
static const struct relation_note *relation_of(const struct rewriter *r, size_t first,
                                               size_t last) {
    const struct relation_note *nearest = NULL;
    for (size_t i = 0; i < r->relation_count; i++) {
        const struct relation_note *note = &r->relations[i];
        bool fits = first == last
                        ? !r->reads_tables
                        : names_match(rewrite_name(r, note->alias), rewrite_name(r, last - 2));
        if (fits && (!nearest || distance(note->alias, last) < distance(nearest->alias, last)))
            nearest = note;
    }
    return nearest;
}

/* A view cannot have columns that a star leaves out. */
static void system_column(struct rewriter *r, size_t first, size_t last) {
    struct bytes name = rewrite_name(r, last);
    const struct relation_note *relation =
        name_is_among(name, " xmin tableoid ") ? relation_of(r, first, last) : NULL;
    if (relation)
        rewrite_replace(r, first, last,
                        bytes_is_nocase(name, "xmin")
                            ? "CAST(1 AS " ENGINE_HIDDEN_PREFIX "xid)"
                            : rewrite_format(r, "CAST(%" PRIu32 " AS " ENGINE_HIDDEN_PREFIX "oid)",
                                             relation->relation->oid));
}

/* NULL unless the star stands for just one relation's columns of the type regproc. */
static const struct relation_note *starred(const struct rewriter *r, const struct term *star) {
    const struct relation_note *found = NULL;
    for (size_t i = 0; i < r->relation_count; i++) {
        const struct relation_note *note = &r->relations[i];
        if (note->select != r->select ||
            (star->first != star->last &&
             !names_match(rewrite_name(r, note->alias), rewrite_name(r, star->last - 2))))
            continue;
        bool has_any = false;
        for (size_t c = 0; c < note->relation->column_count; c++)
            has_any |= note->relation->columns[c].type == PG_REGPROC_TYPE;
        if (has_any && found)
            return NULL;
        found = has_any ? note : found;
    }
    return found;
}

void rewrite_present_star(struct rewriter *r, const struct term *star) {
    const struct relation_note *note =
        r->editing && rewrite_is(r, star->last, "*") ? starred(r, star) : NULL;
    if (!note)
        return;
    struct buffer text = {0};
    for (size_t i = 0; i < note->relation->column_count; i++) {
        const struct pg_column *column = &note->relation->columns[i];
        if (column->type == PG_REGPROC_TYPE)
            buffer_printf(&text,
                          "%sCAST(" PG_CATALOG_SCHEMA
                          ".regproc_out(%.*s.%s) AS " ENGINE_HIDDEN_PREFIX "regproc_name) AS %s",
                          text.size > 0 ? ", " : " REPLACE (",
                          BYTES_ARG(rewrite_token(r, note->alias).text), column->name,
                          column->name);
    }
    buffer_add_byte(&text, ')');
    rewrite_wrap(r, star->last, star->last, NULL, rewrite_keep(r, &text));
}

static struct flavour flavour_of_column(const struct rewriter *r, struct bytes name) {
    for (size_t i = 0; i < r->column_count; i++)
        if (names_match(rewrite_name(r, r->columns[i].alias), name))
            return r->columns[i].flavour;
    return r->reads_catalog || !r->editing ? flavour_of_catalog_column(name) : (struct flavour){0};
}

static struct term column(struct rewriter *r, size_t last) {
    size_t first = r->at;
    struct token token = rewrite_token(r, first);
    bool star = rewrite_is(r, last + 1, ".") && rewrite_is(r, last + 2, "*");
    last += star ? 2 : 0;
    r->at = last + 1;
    enum pg_schema schema;
    if (r->postgres && last >= first + 4 &&
        name_is_catalog_schema(rewrite_name(r, last - 4), &schema))
        rewrite_replace(r, first, last - 3, "");
    else if (last >= first + 4 &&
             name_is_among(rewrite_name(r, last - 4),
                           r->names_public ? " public pg_temp pg_temp_1 " : " pg_temp pg_temp_1 "))
        rewrite_replace(r, first, last - 3, "");
    else if (r->postgres && token_is_reserved_by_duckdb(token) &&
             (last > first || !token_is_identifier(rewrite_token(r, r->at))) && first > 0 &&
             !REWRITE_IS_ANY(r, r->at, "JOIN", "SELECT", "FROM", "LEFT"))
        rewrite_replace(r, first, first, rewrite_format(r, "\"%.*s\"", BYTES_ARG(token.text)));
    /* As an argument, a.* is the row. */
    if (star && r->postgres && r->in_arguments)
        rewrite_replace(r, last - 1, last, "");
    if (star)
        return (struct term){.form = FORM_STAR};
    system_column(r, first, last);
    return (struct term){.form = FORM_COLUMN,
                         .flavour = flavour_of_column(r, rewrite_name(r, last)),
                         .name = rewrite_token(r, last).text};
}

static struct term case_expression(struct rewriter *r) {
    struct term term = {.name = bytes_of_string("case"), .weak_name = true};
    if (!rewrite_descend(r))
        return term;
    r->at++;
    while (!rewrite_at_end(r) && !rewrite_accept(r, "END")) {
        bool otherwise = rewrite_accept(r, "ELSE");
        bool is_result = otherwise || rewrite_accept(r, "THEN");
        (void)rewrite_accept(r, "WHEN");
        struct term part = rewrite_expression(r);
        if (is_result && part.flavour.reg)
            term.flavour = part.flavour;
        if (otherwise && part.name.size > 0 && !part.weak_name) {
            term.name = part.name;
            term.weak_name = false;
        }
    }
    r->depth--;
    return term;
}

static struct term array(struct rewriter *r) {
    size_t open = ++r->at;
    bool listed = rewrite_is(r, open, "[");
    struct term element = rewrite_bracket(r, ROLE_VALUE);
    return (struct term){.form = listed && r->at > open + 2 ? FORM_ARRAY : FORM_OTHER,
                         .flavour = {element.flavour.reg, .list = element.flavour.reg != NULL},
                         .name = bytes_of_string("array")};
}

static struct term bracketed(struct rewriter *r) {
    size_t open = r->at;
    struct term inner = rewrite_bracket(r, ROLE_VALUE);
    bool whole = inner.first == open + 1 && inner.last + 2 == r->at;
    if (!rewrite_is(r, open, "(") || (!whole && !rewrite_is(r, open + 1, "SELECT")))
        return (struct term){0};
    inner.form = whole && inner.form == FORM_COLUMN ? FORM_COLUMN : FORM_OTHER;
    return inner;
}

static bool at_interval_unit(const struct rewriter *r) {
    return rewrite_token(r, r->at).kind == TOKEN_WORD &&
           name_is_among(rewrite_name(r, r->at),
                         " year years quarter quarters month months week weeks day days hour hours"
                         " minute minutes second seconds millisecond milliseconds microsecond"
                         " microseconds decade decades century centuries millennium millennia ");
}

/* DATE '2000-01-01', or INTERVAL 1 DAY. False if it is something else. */
static bool typed_literal(struct rewriter *r) {
    size_t value = r->at + 1;
    bool interval = rewrite_is(r, r->at, "INTERVAL");
    if (REWRITE_IS_ANY(r, value, "WITH", "WITHOUT") && rewrite_is(r, value + 1, "TIME"))
        value += 3;
    enum token_kind kind = rewrite_token(r, value).kind;
    if (interval && rewrite_is(r, value, "(")) {
        r->at = value;
        (void)rewrite_bracket(r, ROLE_VALUE);
    } else if (kind == TOKEN_STRING || (interval && kind == TOKEN_NUMBER)) {
        struct bytes type = rewrite_name(r, r->at);
        r->at = value + 1;
        if (!interval || !at_interval_unit(r))
            rewrite_value(r, value, type);
    } else {
        return false;
    }
    r->at += interval && at_interval_unit(r);
    return true;
}

static struct term named(struct rewriter *r) {
    struct token token = rewrite_token(r, r->at);
    size_t last = rewrite_name_end(r, r->at);
    bool called = rewrite_is(r, last + 1, "(");
    if (token_is(token, "CASE"))
        return case_expression(r);
    if (called && TOKEN_IS_ANY(token, "CAST", "TRY_CAST") && last == r->at)
        return rewrite_cast_call(r);
    if (token_is(token, "ARRAY") && REWRITE_IS_ANY(r, r->at + 1, "(", "["))
        return array(r);
    if (TOKEN_IS_ANY(token, "NULL", "TRUE", "FALSE")) {
        r->at++;
        return (struct term){0};
    }
    if (called && token_is(token, "VALUES"))
        return (struct term){0};
    if (!token_is_identifier(token) && !(called && TOKEN_IS_ANY(token, "LEFT", "RIGHT")))
        return (struct term){0};
    if (rewrite_ctid_range(r))
        return (struct term){0};
    if (typed_literal(r))
        return (struct term){.name = token.text, .weak_name = true};
    if (called)
        return rewrite_call(r, last);
    if (last == r->at && rewrite_keyword_call(r))
        return (struct term){.name = token.text};
    return column(r, last);
}

static struct term primary(struct rewriter *r) {
    struct token token = rewrite_token(r, r->at);
    if (token_name(token).size > 0)
        return named(r);
    if (token_nesting(token) > 0)
        return bracketed(r);
    if (token.kind == TOKEN_END || (token.kind == TOKEN_SYMBOL && !token_is(token, "*")))
        return (struct term){0};
    r->at++;
    bool string = token.kind == TOKEN_STRING || token.kind == TOKEN_ESCAPED_STRING;
    return (struct term){.form = string ? FORM_STRING : token_is(token, "*") ? FORM_STAR : 0};
}

static void subscript(struct rewriter *r, struct term *list) {
    size_t open = r->at, close = r->lexemes[open].closer;
    struct term index = rewrite_bracket(r, ROLE_ARGUMENTS);
    bool slice = index.last + 1 != close || index.first != open + 1;
    if (list->flavour.from_zero && !slice) {
        rewrite_wrap(r, index.first, index.last, "(", ") + 1");
    } else if (list->flavour.from_zero && rewrite_is(r, index.last + 1, ":")) {
        rewrite_wrap(r, index.first, index.last, "(", ") + 1");
        if (index.last + 2 < close)
            rewrite_wrap(r, index.last + 2, close - 1, "(", ") + 1");
    }
    list->flavour = (struct flavour){list->flavour.reg, .list = slice && list->flavour.list};
}

/* Weir compares bytes, as all of pg_catalog's collations do. */
static void collation(struct rewriter *r) {
    size_t word = r->at++;
    if (rewrite_name(r, r->at).size == 0)
        return;
    size_t last = rewrite_name_end(r, r->at);
    if (bytes_is_nocase(rewrite_name(r, r->at), "pg_catalog") ||
        name_is_among(rewrite_name(r, last), " default ucs_basic "))
        rewrite_replace(r, word, last, "");
    r->at = last + 1;
}

/* Returns whether there was one. */
static bool suffix(struct rewriter *r, struct term *term) {
    if (rewrite_is(r, r->at, "::")) {
        rewrite_cast_suffix(r, term);
    } else if (rewrite_is(r, r->at, "[")) {
        subscript(r, term);
    } else if (rewrite_is(r, r->at, "COLLATE")) {
        collation(r);
    } else if (rewrite_is(r, r->at, ".") && rewrite_is(r, r->at + 1, "*")) {
        r->at += 2;
        term->form = FORM_STAR;
        return false;
    } else if (rewrite_is(r, r->at, ".") && rewrite_name(r, r->at + 1).size > 0) {
        *term = (struct term){term->first, .name = rewrite_token(r, r->at + 1).text};
        r->at += 2;
        if (rewrite_is(r, r->at, "("))
            (void)rewrite_bracket(r, ROLE_ARGUMENTS);
    } else {
        return false;
    }
    if (term->form != FORM_STAR)
        term->form = FORM_OTHER;
    return true;
}

struct term rewrite_operand(struct rewriter *r) {
    size_t first = r->at;
    struct term term = primary(r);
    term.first = first;
    do
        term.last = r->at - 1;
    while (r->at > first && r->status == STATUS_OK && suffix(r, &term));
    term.last = r->at - 1;
    return term;
}
