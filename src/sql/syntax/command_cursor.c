/* Parses statements about cursors and prepared statements. */
#include "sql/syntax/command.h"

static bool starts_query(struct token token) {
    return TOKEN_IS_ANY(token, "SELECT", "WITH", "VALUES", "TABLE", "FROM", "(", "PIVOT", "UNPIVOT",
                        "DESCRIBE", "SUMMARIZE");
}

static void parse_options(struct parser *p, struct session_clause *clause) {
    while (p->token.kind != TOKEN_END && !token_is(p->token, "CURSOR")) {
        if (parser_accept(p, "BINARY"))
            clause->binary = true;
        else if (parser_accept(p, "SCROLL"))
            clause->scroll = true;
        else if (!parser_accept(p, "NO SCROLL") && !parser_accept(p, "INSENSITIVE") &&
                 !parser_accept(p, "ASENSITIVE"))
            parser_fail_expecting(p, "CURSOR");
    }
}

void command_parse_declare(struct parser *p, struct command *c) {
    c->name = command_parse_folded_name(p);
    parse_options(p, &c->session);
    parser_expect(p, "CURSOR");
    c->session.hold = parser_accept(p, "WITH HOLD");
    if (!c->session.hold)
        (void)parser_accept(p, "WITHOUT HOLD");
    parser_expect(p, "FOR");
    if (!starts_query(p->token))
        parser_fail_expecting(p, "a query");
    const uint8_t *start = p->token.text.data;
    do {
        (void)parser_take(p);
        c->body = parser_text_since(p, start);
    } while (p->token.kind != TOKEN_END && !parser_accept(p, "FOR READ ONLY"));
    c->parameter_count = 0; /* they are the body's */
    parser_expect_end(p);
}

static bool starts_count(struct token token) {
    return token.kind == TOKEN_NUMBER || TOKEN_IS_ANY(token, "-", "+", "ALL");
}

static int64_t parse_count(struct parser *p) {
    bool negative = parser_accept(p, "-");
    if (!negative)
        (void)parser_accept(p, "+");
    int64_t count = 0;
    bool valid = p->token.kind == TOKEN_NUMBER;
    for (size_t i = 0; valid && i < p->token.text.size; i++) {
        int digit = p->token.text.data[i] - '0';
        valid = digit >= 0 && digit <= 9 && count <= (INT64_MAX - digit) / 10;
        count = valid ? count * 10 + digit : 0;
    }
    if (!valid)
        parser_fail_expecting(p, "a count of rows");
    (void)parser_take(p);
    return negative ? -count : count;
}

static void parse_direction(struct parser *p, struct session_clause *clause) {
    static const struct {
        const char *word;
        enum fetch_direction direction;
        int64_t count; /* 0 if one follows */
    } named[] = {{"NEXT", FETCH_COUNT, 1},        {"PRIOR", FETCH_COUNT, -1},
                 {"FIRST", FETCH_ABSOLUTE, 1},    {"LAST", FETCH_ABSOLUTE, -1},
                 {"ABSOLUTE", FETCH_ABSOLUTE, 0}, {"RELATIVE", FETCH_RELATIVE, 0}};
    for (size_t i = 0; i < COUNT_OF(named); i++) {
        if (parser_accept(p, named[i].word)) {
            clause->direction = named[i].direction;
            clause->count = named[i].count ? named[i].count : parse_count(p);
            return;
        }
    }
    bool backward = !parser_accept(p, "FORWARD") && parser_accept(p, "BACKWARD");
    if (starts_count(p->token))
        clause->count = parser_accept(p, "ALL") ? INT64_MAX : parse_count(p);
    if (backward)
        clause->count = -clause->count;
}

void command_parse_fetch(struct parser *p, struct command *c) {
    c->session.moves = strcmp(c->tag, "MOVE") == 0;
    c->session.count = 1;
    if (parser_peek(p).kind != TOKEN_END) /* a cursor may be called "next" */
        parse_direction(p, &c->session);
    (void)(parser_accept(p, "FROM") || parser_accept(p, "IN"));
    c->name = command_parse_folded_name(p);
    parser_expect_end(p);
}

static void parse_name_or_all(struct parser *p, struct command *c, const char *tag_for_all) {
    if (parser_accept(p, "ALL"))
        c->tag = tag_for_all;
    else
        c->name = command_parse_folded_name(p);
    parser_expect_end(p);
}

void command_parse_close(struct parser *p, struct command *c) {
    parse_name_or_all(p, c, "CLOSE CURSOR ALL");
}

void command_parse_deallocate(struct parser *p, struct command *c) {
    (void)parser_accept(p, "PREPARE");
    parse_name_or_all(p, c, "DEALLOCATE ALL");
}

/* Makes a query of a list in brackets, if one follows, with `before` ahead of each item. */
static struct bytes parse_row(struct parser *p, const char *before) {
    if (!parser_accept(p, "("))
        return (struct bytes){0};
    struct buffer sql = {0};
    do {
        const uint8_t *start = p->token.text.data;
        do
            parser_skip(p);
        while (p->token.kind != TOKEN_END && !TOKEN_IS_ANY(p->token, ",", ")"));
        buffer_printf(&sql, "%s%s", sql.size > 0 ? ", " : "SELECT ", before);
        buffer_add_bytes(&sql, parser_text_since(p, start));
        buffer_add_byte(&sql, ')');
    } while (parser_accept(p, ","));
    parser_expect(p, ")");
    return bytes_of_string(parser_keep(p, &sql));
}

void command_parse_prepare(struct parser *p, struct command *c) {
    if (token_is(p->token, "TRANSACTION") && parser_peek(p).kind == TOKEN_STRING)
        parser_fail(p, STATUS_UNSUPPORTED, "two-phase commit is not supported");
    c->name = command_parse_folded_name(p);
    c->session.row = parse_row(p, "CAST(NULL AS ");
    parser_expect(p, "AS");
    if (!starts_query(p->token) && !TOKEN_IS_ANY(p->token, "INSERT", "UPDATE", "DELETE", "MERGE"))
        parser_fail_expecting(p, "a query, INSERT, UPDATE, DELETE or MERGE");
    c->body = parser_take_rest(p);
    c->parameter_count = 0; /* they are the body's */
}

void command_parse_execute(struct parser *p, struct command *c) {
    c->name = command_parse_folded_name(p);
    c->session.row = parse_row(p, "(");
    parser_expect_end(p);
}
