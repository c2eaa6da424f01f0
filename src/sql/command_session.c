/* Parses statements about transactions and the session. */
#include "sql/command.h"
#include "sql/variables.h"

void command_parse_begin(struct parser *p, struct command *c) {
    (void)(parser_accept(p, "TRANSACTION") || parser_accept(p, "WORK"));
    for (; p->token.kind != TOKEN_END; (void)parser_accept(p, ",")) {
        if (parser_accept(p, "READ ONLY"))
            c->read_only = true;
        else if (parser_accept(p, "READ WRITE"))
            c->read_only = false;
        else if (parser_accept(p, "ISOLATION LEVEL READ"))
            parser_expect(p, token_is(p->token, "UNCOMMITTED") ? "UNCOMMITTED" : "COMMITTED");
        else if (parser_accept(p, "ISOLATION LEVEL"))
            parser_fail(p, STATUS_UNSUPPORTED, "the only isolation level is READ COMMITTED");
        else if (!parser_accept(p, "NOT DEFERRABLE") && !parser_accept(p, "DEFERRABLE"))
            parser_fail_expecting(p, "a transaction mode");
    }
}

void command_parse_transaction_end(struct parser *p, struct command *c) {
    (void)c;
    (void)(parser_accept(p, "TRANSACTION") || parser_accept(p, "WORK"));
    if (token_is(p->token, "TO"))
        parser_fail(p, STATUS_UNSUPPORTED, "savepoints are not supported");
    (void)parser_accept(p, "AND NO CHAIN");
    parser_expect_end(p);
}

void command_parse_nothing(struct parser *p, struct command *c) {
    (void)c;
    parser_expect_end(p);
}

void command_parse_use(struct parser *p, struct command *c) {
    c->name = parser_name(p);
    if (parser_accept(p, "."))
        parser_expect(p, "main");
    parser_expect_end(p);
}

/* Takes the name of one of our variables. Any other is DuckDB's business. */
static bool accept_variable(struct parser *p, struct command *c) {
    if (parser_accept(p, "TIME ZONE"))
        c->name = "TimeZone";
    else if (parser_accept(p, "TRANSACTION ISOLATION LEVEL"))
        c->name = "transaction_isolation";
    else if (parser_accept(p, "NAMES"))
        c->name = "client_encoding";
    else if (p->token.kind == TOKEN_WORD || p->token.kind == TOKEN_QUOTED_NAME)
        c->name = variable_name(parser_name(p));
    if (!c->name)
        c->kind = COMMAND_QUERY;
    return c->name;
}

static const char *parse_setting(struct parser *p) {
    struct buffer value = {0};
    do {
        buffer_add_string(&value, value.size > 0 ? ", " : "");
        buffer_add_string(&value, parser_accept(p, "-") ? "-" : "");
        buffer_add_string(&value, parser_value(p));
    } while (parser_accept(p, ","));
    return parser_keep(p, &value);
}

static void parse_scope(struct parser *p, const struct command *c) {
    (void)(parser_accept(p, "SESSION") || parser_accept(p, "GLOBAL"));
    if (token_is(p->token, "LOCAL"))
        parser_fail(p, STATUS_UNSUPPORTED, "%s LOCAL is not supported", c->tag);
}

void command_parse_set(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (!accept_variable(p, c))
        return;
    (void)(parser_accept(p, "TO") || parser_accept(p, "="));
    if (!parser_accept(p, "DEFAULT"))
        c->value = parse_setting(p);
    parser_expect_end(p);
}

void command_parse_reset(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (parser_accept(p, "ALL") || accept_variable(p, c))
        parser_expect_end(p);
}

/* Behind the routing's back, these would move DuckDB's search path or create tables. Either way
 * rows could land in the in-memory database that holds a catalog's views. */
void command_parse_pragma(struct parser *p, struct command *c) {
    (void)c;
    const char *name = parser_name(p);
    if (variable_name(name))
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported; use SET", name);
    if (strcasecmp(name, "copy_database") == 0 || strcasecmp(name, "import_database") == 0)
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported", name);
}

void command_parse_show(struct parser *p, struct command *c) {
    if (accept_variable(p, c))
        parser_expect_end(p);
}

void command_parse_deallocate(struct parser *p, struct command *c) {
    (void)parser_accept(p, "PREPARE");
    if (parser_accept(p, "ALL"))
        c->tag = "DEALLOCATE ALL";
    else
        c->name = parser_name(p);
    parser_expect_end(p);
}
