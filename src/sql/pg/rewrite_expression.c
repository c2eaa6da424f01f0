/* Operators, with PostgreSQL's precedence. */
#include "sql/pg/rewrite_state.h"

enum precedence {
    NOT_AN_OPERATOR,
    LOGIC,
    COMPARISON, /* and IS */
    PATTERN,    /* LIKE, IN, BETWEEN */
    GENERIC,    /* ||, ~ and the rest */
    ARITHMETIC,
};

struct operation {
    enum precedence precedence;
    size_t first, last;
    struct token symbol; /* the word or symbol that says what it does */
    bool qualified;      /* OPERATOR(pg_catalog.+) */
};

static struct term climb(struct rewriter *r, enum precedence above);

static enum precedence precedence_of(struct token symbol) {
    if (symbol.kind == TOKEN_WORD) {
        if (TOKEN_IS_ANY(symbol, "AND", "OR"))
            return LOGIC;
        if (TOKEN_IS_ANY(symbol, "IS", "ISNULL", "NOTNULL"))
            return COMPARISON;
        return TOKEN_IS_ANY(symbol, "LIKE", "ILIKE", "IN", "BETWEEN", "SIMILAR") ? PATTERN
                                                                                 : NOT_AN_OPERATOR;
    }
    if (symbol.kind != TOKEN_SYMBOL || !strchr("+-*/<>=~!@#%^&|", symbol.text.data[0]))
        return NOT_AN_OPERATOR;
    if (TOKEN_IS_ANY(symbol, "=", "<>", "!=", "<", ">", "<=", ">=", "=="))
        return COMPARISON;
    return TOKEN_IS_ANY(symbol, "+", "-", "*", "/", "%", "^", "//", "**") ? ARITHMETIC : GENERIC;
}

static struct operation peek_operation(const struct rewriter *r) {
    struct operation op = {.first = r->at, .last = r->at, .symbol = rewrite_token(r, r->at)};
    if (token_is(op.symbol, "NOT")) {
        op.symbol = rewrite_token(r, ++op.last);
        op.precedence = precedence_of(op.symbol) == PATTERN ? PATTERN : NOT_AN_OPERATOR;
    } else if (token_is(op.symbol, "OPERATOR") && rewrite_is(r, r->at + 1, "(")) {
        op.last = r->lexemes[r->at + 1].closer;
        op.symbol = rewrite_token(r, op.last - 1);
        op.qualified = op.last == r->at + 5 && precedence_of(op.symbol) != NOT_AN_OPERATOR &&
                       bytes_is_nocase(rewrite_name(r, r->at + 2), "pg_catalog");
        op.precedence = GENERIC;
    } else if (token_is(op.symbol, "AT") && rewrite_is(r, r->at + 1, "TIME") &&
               rewrite_is(r, r->at + 2, "ZONE")) {
        op.last += 2;
        op.precedence = ARITHMETIC;
    } else {
        op.precedence = precedence_of(op.symbol);
    }
    return op;
}

/* A quoted literal takes the type of the other side. */
static void adapt_literal(struct rewriter *r, struct term *literal, struct flavour other) {
    if (literal->form == FORM_STRING && other.list)
        (void)rewrite_array(r, literal->first, ARRAY_AS_STRING);
    else if (literal->form == FORM_STRING && other.reg)
        rewrite_look_up(r, literal, other);
}

/* DuckDB's ~ wants the whole text to match, and it has no ~*. */
static void regular_expression(struct rewriter *r, const struct operation *op, struct term *left,
                               struct term *right) {
    bool folds = op->symbol.text.data[op->symbol.text.size - 1] == '*';
    if (!r->postgres && !op->qualified && !folds)
        return;
    rewrite_replace(r, op->first, op->last, ",");
    rewrite_wrap(r, left->first, right->last, "regexp_matches(", folds ? ", 'si')" : ", 's')");
    if (op->symbol.text.data[0] == '!')
        rewrite_wrap(r, left->first, right->last, "(NOT ", ")");
}

/* `= ANY (list)` is a subquery to DuckDB, which an outer join's condition cannot have, and which
 * adapts no literal. IN has neither fault. */
static void quantified(struct rewriter *r, const struct operation *op) {
    size_t word = r->at++, open = r->at, close = r->lexemes[open].closer;
    bool all = rewrite_is(r, word, "ALL");
    bool is_in = all ? TOKEN_IS_ANY(op->symbol, "<>", "!=") : token_is(op->symbol, "=");
    struct term list = rewrite_bracket(r, ROLE_VALUE);
    if (list.first != open + 1 || list.last != close - 1)
        return;
    if (list.form == FORM_STRING) {
        is_in = is_in && rewrite_array(r, list.first, ARRAY_AS_VALUES) > 0;
        if (!is_in)
            (void)rewrite_array(r, list.first, ARRAY_AS_LIST);
    } else if (is_in && r->postgres && list.form == FORM_ARRAY) {
        rewrite_replace(r, list.first, list.first + 1, "");
        rewrite_replace(r, list.last, list.last, "");
    } else if (is_in && r->postgres && (list.form == FORM_COLUMN || list.flavour.list)) {
        rewrite_wrap(r, open, close, "coalesce", NULL);
    } else {
        return;
    }
    if (is_in)
        rewrite_replace(r, op->first, word, all ? " NOT IN " : " IN ");
}

static void is_test(struct rewriter *r) {
    (void)rewrite_accept(r, "NOT");
    if (rewrite_accept(r, "DISTINCT") && rewrite_accept(r, "FROM"))
        (void)climb(r, COMPARISON);
    else
        r->at += REWRITE_IS_ANY(r, r->at, "NULL", "TRUE", "FALSE", "UNKNOWN");
}

static void in_list(struct rewriter *r, const struct term *left) {
    size_t open = r->at;
    (void)climb(r, PATTERN);
    if (!left->flavour.reg || !rewrite_is(r, open, "("))
        return;
    for (size_t at = open + 1; rewrite_token(r, at).kind == TOKEN_STRING &&
                               REWRITE_IS_ANY(r, at + 1, ",", ")") && !rewrite_is(r, at - 1, ")");
         at += 2)
        rewrite_look_up(r, &(struct term){at, at}, left->flavour);
}

static void pattern(struct rewriter *r, const struct operation *op, const struct term *left) {
    if (token_is(op->symbol, "IN")) {
        in_list(r, left);
        return;
    }
    (void)(rewrite_accept(r, "TO") || rewrite_accept(r, "SYMMETRIC"));
    struct term right = climb(r, PATTERN);
    if (rewrite_accept(r, token_is(op->symbol, "BETWEEN") ? "AND" : "ESCAPE"))
        (void)climb(r, PATTERN);
    else if (r->postgres && TOKEN_IS_ANY(op->symbol, "LIKE", "ILIKE"))
        rewrite_wrap(r, right.first, right.last, NULL, " ESCAPE '\\'");
}

/* A path of keys and indexes becomes a JSON pointer. */
static void json_path(struct rewriter *r, const struct operation *op, const struct term *left,
                      struct term *path) {
    adapt_literal(r, path, (struct flavour){.list = true});
    rewrite_replace(r, op->first, op->last, ",");
    rewrite_wrap(r, path->first, path->last, "list_reduce(CAST(",
                 " AS VARCHAR[]), lambda pointer, step:"
                 " pointer || '/' || replace(replace(step, '~', '~0'), '/', '~1'), '')");
    rewrite_wrap(r, left->first, path->last,
                 token_is(op->symbol, "#>") ? "json_extract(" : "json_extract_string(", ")");
}

static void binary(struct rewriter *r, const struct operation *op, struct term *left) {
    struct term right = climb(r, op->precedence);
    if (TOKEN_IS_ANY(op->symbol, "~", "!~", "~*", "!~*")) {
        regular_expression(r, op, left, &right);
    } else if (token_is(op->symbol, "/") && (r->postgres || op->qualified)) {
        rewrite_replace(r, op->first, op->last, " // "); /* whole only between integers */
    } else if (TOKEN_IS_ANY(op->symbol, "#>", "#>>")) {
        json_path(r, op, left, &right);
    } else if (token_is(op->symbol, "||")) {
        if (!left->flavour.list)
            rewrite_print(r, left);
        if (!right.flavour.list)
            rewrite_print(r, &right);
    } else if (TOKEN_IS_ANY(op->symbol, "@>", "<@", "&&")) {
        adapt_literal(r, left, (struct flavour){.list = true});
        adapt_literal(r, &right, (struct flavour){.list = true});
    } else if (precedence_of(op->symbol) == COMPARISON) {
        adapt_literal(r, left, right.flavour);
        adapt_literal(r, &right, left->flavour);
    }
}

static bool at_prefix(const struct rewriter *r) {
    return REWRITE_IS_ANY(r, r->at, "NOT", "-", "+", "~", "@");
}

/* NOT binds loosely, so it is not part of what an operator on its right wraps. */
static struct term prefixed(struct rewriter *r) {
    size_t first = r->at;
    for (; at_prefix(r); r->at++)
        if (rewrite_is(r, r->at, "NOT"))
            first = r->at + 1;
    bool plain = r->at == first;
    struct term term = rewrite_operand(r);
    return plain ? term : (struct term){first, term.last};
}

static struct term climb(struct rewriter *r, enum precedence above) {
    struct term left = prefixed(r);
    for (struct operation op;
         r->status == STATUS_OK && (op = peek_operation(r)).precedence > above;) {
        r->at = op.last + 1;
        if (op.qualified)
            rewrite_replace(r, op.first, op.last,
                            rewrite_format(r, " %.*s ", BYTES_ARG(op.symbol.text)));
        if (token_is(op.symbol, "IS"))
            is_test(r);
        else if (REWRITE_IS_ANY(r, r->at, "ANY", "SOME", "ALL") && rewrite_is(r, r->at + 1, "("))
            quantified(r, &op);
        else if (op.precedence == PATTERN)
            pattern(r, &op, &left);
        else if (!TOKEN_IS_ANY(op.symbol, "ISNULL", "NOTNULL"))
            binary(r, &op, &left);
        left = (struct term){left.first, r->at - 1};
    }
    return left;
}

struct term rewrite_expression(struct rewriter *r) {
    size_t first = r->at;
    if (rewrite_at_end(r))
        return (struct term){first, first - 1};
    struct term term = climb(r, NOT_AN_OPERATOR);
    if (r->at == first) /* a token that starts no expression */
        term.last = r->at++;
    term.first = first;
    return term;
}
