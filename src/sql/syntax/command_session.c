/* Parses statements about the session and its variables. */
#include <ctype.h>
#include <stdlib.h>

#include "sql/session/search_path.h"
#include "sql/session/variable.h"
#include "sql/syntax/command.h"

const char *command_parse_folded_name(struct parser *p) {
    bool bare = p->token.kind == TOKEN_WORD;
    struct buffer name = {0};
    for (const char *at = parser_name(p); *at; at++)
        buffer_add_byte(&name, bare && isascii(*at) ? (uint8_t)tolower(*at) : (uint8_t)*at);
    return parser_keep(p, &name);
}

void command_assign(struct command *c, const char *name, const char *value) {
    struct session_clause *clause = &c->session;
    size_t i = 0;
    while (i < clause->assignment_count && clause->assignments[i].name != name)
        i++;
    clause->assignments[i] = (struct setting_change){name, value};
    clause->assignment_count = MAX(clause->assignment_count, i + 1);
}

void command_parse_nothing(struct parser *p, struct command *c) {
    (void)c;
    parser_expect_end(p);
}

void command_parse_upkeep(struct parser *p, struct command *c) {
    (void)parser_take_rest(p);
    c->session.remark = "there is nothing to do: files get their statistics as they are written, "
                        "and hold no dead rows to reclaim in place";
}

void command_parse_unlisten(struct parser *p, struct command *c) {
    if (!parser_accept(p, "*"))
        (void)parser_name(p);
    command_parse_nothing(p, c);
}

void command_parse_use(struct parser *p, struct command *c) {
    c->name = parser_name(p);
    if (parser_accept(p, "."))
        c->value = parser_name(p);
    parser_expect_end(p);
}

/* ---- Variables. ---- */

/* The names that are keywords, and take their value without TO. */
static const char *accept_phrase(struct parser *p) {
    static const char *const phrases[][2] = {
        {"TIME ZONE", "TimeZone"},
        {"TRANSACTION ISOLATION LEVEL", "transaction_isolation"},
        {"SESSION AUTHORIZATION", "session_authorization"},
        {"XML OPTION", "xmloption"},
        {"NAMES", "client_encoding"},
        {"SCHEMA", "search_path"},
    };
    for (size_t i = 0; !token_is(parser_peek(p), ".") && i < COUNT_OF(phrases); i++)
        if (parser_accept(p, phrases[i][0]))
            return phrases[i][1];
    return NULL;
}

/* Takes a variable's name, known or not. NULL if no name follows. */
static const char *accept_variable(struct parser *p) {
    const char *phrase = accept_phrase(p);
    if (phrase || (p->token.kind != TOKEN_WORD && p->token.kind != TOKEN_QUOTED_NAME))
        return phrase;
    struct buffer name = {0};
    do
        buffer_printf(&name, "%s%s", name.size > 0 ? "." : "", command_parse_folded_name(p));
    while (parser_accept(p, "."));
    const char *written = parser_keep(p, &name);
    return variable_find(written) ? variable_find(written)->name : written;
}

static void parse_item(struct parser *p, struct buffer *out) {
    buffer_add_string(out, parser_accept(p, "-") ? "-" : "");
    (void)parser_accept(p, "+");
    if (p->token.kind == TOKEN_WORD)
        buffer_add_string(out, command_parse_folded_name(p));
    else if (p->token.kind == TOKEN_STRING || p->token.kind == TOKEN_ESCAPED_STRING)
        token_decode(parser_take(p), out); /* which may be longer than a name */
    else
        buffer_add_string(out, parser_value(p));
}

/* INTERVAL '+05:30' HOUR TO MINUTE, or INTERVAL '-7 hours', as hours east of UTC. */
static void parse_offset(struct parser *p, struct buffer *out) {
    const char *text = parser_value(p);
    char *end = NULL;
    double hours = strtod(text, &end);
    if (*end == ':')
        hours += strtod(end + 1, &end) / (strchr(text, '-') ? -60 : 60);
    if (end == text || (*end && strcmp(end, ":00") != 0 && strncmp(end, " hour", 5) != 0))
        parser_fail(p, STATUS_INVALID, "\"%s\" is not an offset such as '+05:30'", text);
    (void)(parser_accept(p, "HOUR TO MINUTE") || parser_accept(p, "HOUR"));
    buffer_printf(out, "%g", hours);
}

/* NULL for the default. */
static const char *parse_setting(struct parser *p, const char *name) {
    bool is_zone = strcmp(name, "TimeZone") == 0, is_path = strcmp(name, "search_path") == 0;
    if (parser_accept(p, "DEFAULT") || (is_zone && parser_accept(p, "LOCAL")))
        return NULL;
    struct buffer value = {0}, item = {0};
    do {
        bool is_name = p->token.kind == TOKEN_QUOTED_NAME;
        if (is_zone && parser_accept(p, "INTERVAL"))
            parse_offset(p, &item);
        else
            parse_item(p, &item);
        const char *text = parser_keep(p, &item);
        buffer_add_string(&value, value.size > 0 ? ", " : "");
        /* DuckDB's users, and many a tool, write the whole list as one string. */
        if (is_path && (is_name || !strchr(text, ',')))
            search_path_write_name(&value, text);
        else
            buffer_add_string(&value, text);
    } while (parser_accept(p, ","));
    return parser_keep(p, &value);
}

static void parse_scope(struct parser *p, struct command *c) {
    if (token_is(parser_peek(p), ".") || token_is(parser_peek(p), "AUTHORIZATION"))
        return;
    if (parser_accept(p, "GLOBAL"))
        parser_fail(p, STATUS_FORBIDDEN, "a session can change only its own settings");
    c->session.local = !parser_accept(p, "SESSION") && parser_accept(p, "LOCAL");
}

/* DuckDB's own variables, which getvariable() reads, are its business. */
static bool is_for_engine(const struct parser *p, struct command *c) {
    if (token_is(p->token, "VARIABLE") && !token_is(parser_peek(p), "."))
        c->kind = COMMAND_QUERY;
    return c->kind == COMMAND_QUERY;
}

static bool accept_transaction_clause(struct parser *p, struct command *c) {
    if (parser_accept(p, "TRANSACTION SNAPSHOT")) {
        parser_fail(p, STATUS_UNSUPPORTED, "a snapshot cannot be shared between sessions");
    } else if (parser_accept(p, "TRANSACTION")) {
        c->session.local = true;
        command_parse_modes(p, c, "");
    } else if (parser_accept(p, "CHARACTERISTICS AS TRANSACTION")) {
        command_parse_modes(p, c, "default_");
    } else if (parser_accept(p, "CONSTRAINTS")) { /* none can be deferred */
        c->kind = COMMAND_NOTHING;
        c->tag = "SET CONSTRAINTS";
        (void)parser_take_rest(p);
    } else {
        return false;
    }
    return true;
}

void command_parse_set(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (is_for_engine(p, c) || (!token_is(parser_peek(p), ".") && accept_transaction_clause(p, c)))
        return;
    const char *name = accept_variable(p);
    if (!name) {
        parser_fail_expecting(p, "a variable");
        return;
    }
    (void)(parser_accept(p, "TO") || parser_accept(p, "="));
    command_assign(c, name, parse_setting(p, name));
    parser_expect_end(p);
}

void command_parse_reset(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (is_for_engine(p, c))
        return;
    if (!parser_accept(p, "ALL")) {
        const char *name = accept_variable(p);
        if (!name)
            parser_fail_expecting(p, "a variable");
        command_assign(c, name, NULL);
    }
    parser_expect_end(p);
}

/* Behind the routing's back, these would move DuckDB's search path or create tables. Either way
 * rows could land in the in-memory database that holds a catalog's views. */
void command_parse_pragma(struct parser *p, struct command *c) {
    (void)c;
    const char *name = parser_name(p);
    if (variable_find(name) || strcasecmp(name, "schema") == 0)
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported; use SET", name);
    if (strcasecmp(name, "copy_database") == 0 || strcasecmp(name, "import_database") == 0)
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported", name);
}

/* DuckDB's SHOW lists tables, or describes a table or a query. A name with dots may be a table's or
 * a custom variable's, and is taken for the variable. */
void command_parse_show(struct parser *p, struct command *c) {
    bool all = parser_accept(p, "ALL");
    c->name = all ? NULL : accept_variable(p);
    if (p->token.kind != TOKEN_END || !(all || (c->name && variable_is_known(c->name))))
        c->kind = COMMAND_QUERY;
    if (p->token.kind != TOKEN_END)
        c->name = NULL;
}
