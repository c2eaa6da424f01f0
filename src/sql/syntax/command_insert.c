/* INSERT INTO name [AS alias] [BY NAME | BY POSITION] [(columns)] {VALUES ... | query} */
#include "sql/syntax/command.h"

static bool starts_query(struct token token) {
    return TOKEN_IS_ANY(token, "SELECT", "FROM", "WITH", "TABLE", "PIVOT", "UNPIVOT", "(");
}

static bool at_column_list(const struct parser *p) {
    if (!token_is(p->token, "(") || starts_query(parser_peek(p)))
        return false;
    struct parser ahead = *p; /* a column may be called "values" */
    return !parser_accept(&ahead, "( VALUES (");
}

static bool at_trailing_clause(const struct parser *p) {
    return token_is(p->token, "RETURNING") ||
           (token_is(p->token, "ON") && token_is(parser_peek(p), "CONFLICT"));
}

/* Takes the rows of a VALUES list that is the whole source, and no part of a larger query. */
static bool accept_rows(struct parser *p, struct command *c) {
    struct parser ahead = *p;
    if (!parser_accept(&ahead, "VALUES"))
        return false;
    const uint8_t *start = ahead.token.text.data;
    while (token_is(ahead.token, "(")) {
        parser_skip(&ahead);
        if (!parser_accept(&ahead, ","))
            break;
    }
    struct bytes rows = parser_text_since(&ahead, start);
    if (rows.size == 0 || (ahead.token.kind != TOKEN_END && !at_trailing_clause(&ahead)))
        return false;
    c->body = rows;
    *p = ahead;
    return true;
}

static void parse_query(struct parser *p, struct command *c, struct bytes with) {
    const uint8_t *start = p->token.text.data;
    if (!starts_query(p->token) && !token_is(p->token, "VALUES"))
        parser_fail_expecting(p, "VALUES or a query");
    while (p->token.kind != TOKEN_END && !at_trailing_clause(p))
        parser_skip(p);
    c->body = parser_text_since(p, start);
    if (with.size == 0)
        return;
    struct buffer query = {0};
    buffer_printf(&query, "%.*s FROM (%.*s)", BYTES_ARG(with), BYTES_ARG(c->body));
    c->body = bytes_of_string(parser_keep(p, &query));
}

struct bytes command_parse_returning(struct parser *p) {
    const uint8_t *start = p->token.text.data;
    do
        parser_skip(p);
    while (p->token.kind != TOKEN_END);
    return parser_text_since(p, start);
}

void command_parse_insert(struct parser *p, struct command *c, struct bytes with) {
    if (parser_accept(p, "OR REPLACE") || parser_accept(p, "OR IGNORE"))
        c->stream_refusal = "INSERT OR (a stream has no keys)";
    parser_expect(p, "INTO");
    c->target = parser_qualified_name(p);
    if (parser_accept(p, "AS"))
        c->alias = parser_name(p);
    c->by_name = parser_accept(p, "BY NAME");
    (void)parser_accept(p, "BY POSITION");
    if (!c->by_name && at_column_list(p)) {
        parser_expect(p, "(");
        c->columns = parser_names(p);
        parser_expect(p, ")");
    }

    if (parser_accept(p, "DEFAULT VALUES")) {
        c->source = INSERT_DEFAULT_VALUES;
    } else if (with.size == 0 && !c->by_name && accept_rows(p, c)) {
        c->source = INSERT_VALUES;
    } else {
        c->source = INSERT_QUERY;
        parse_query(p, c, with);
    }

    if (parser_accept(p, "RETURNING"))
        c->returning = command_parse_returning(p);
    else if (at_trailing_clause(p))
        c->stream_refusal = "ON CONFLICT (a stream has no keys; MERGE can update or insert)";
    else
        parser_expect_end(p);
}
