#include "sql/command.h"

#include "base/utf8.h"
#include "sql/session.h"
#include "sql/variables.h"

static void parse_statement(struct parser *p, struct command *c);

/* ---- Transactions and the session. ---- */

static void parse_begin(struct parser *p, struct command *c) {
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

static void parse_transaction_end(struct parser *p, struct command *c) {
    (void)c;
    (void)(parser_accept(p, "TRANSACTION") || parser_accept(p, "WORK"));
    if (token_is(p->token, "TO"))
        parser_fail(p, STATUS_UNSUPPORTED, "savepoints are not supported");
    (void)parser_accept(p, "AND NO CHAIN");
    parser_expect_end(p);
}

static void parse_nothing(struct parser *p, struct command *c) {
    (void)c;
    parser_expect_end(p);
}

static void parse_use(struct parser *p, struct command *c) {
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

static void parse_set(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (!accept_variable(p, c))
        return;
    (void)(parser_accept(p, "TO") || parser_accept(p, "="));
    if (!parser_accept(p, "DEFAULT"))
        c->value = parse_setting(p);
    parser_expect_end(p);
}

static void parse_reset(struct parser *p, struct command *c) {
    parse_scope(p, c);
    if (parser_accept(p, "ALL") || accept_variable(p, c))
        parser_expect_end(p);
}

/* Behind the routing's back, these would move DuckDB's search path or create tables. Either way
 * rows could land in the in-memory database that holds a catalog's views. */
static void parse_pragma(struct parser *p, struct command *c) {
    (void)c;
    const char *name = parser_name(p);
    if (variable_name(name))
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported; use SET", name);
    if (strcasecmp(name, "copy_database") == 0 || strcasecmp(name, "import_database") == 0)
        parser_fail(p, STATUS_UNSUPPORTED, "PRAGMA %s is not supported", name);
}

static void parse_show(struct parser *p, struct command *c) {
    if (accept_variable(p, c))
        parser_expect_end(p);
}

static void parse_deallocate(struct parser *p, struct command *c) {
    (void)parser_accept(p, "PREPARE");
    if (parser_accept(p, "ALL"))
        c->tag = "DEALLOCATE ALL";
    else
        c->name = parser_name(p);
    parser_expect_end(p);
}

/* ---- Writes and DDL. ---- */

/* Names the command "<verb> <object>", and takes the object's keyword. */
static void parse_object_kind(struct parser *p, struct command *c) {
    static const char *const objects[OBJECT_COUNT] = {
        [OBJECT_TABLE] = "TABLE",   [OBJECT_VIEW] = "VIEW",         [OBJECT_DATABASE] = "DATABASE",
        [OBJECT_SCHEMA] = "SCHEMA", [OBJECT_SEQUENCE] = "SEQUENCE", [OBJECT_TYPE] = "TYPE",
        [OBJECT_INDEX] = "INDEX",   [OBJECT_MACRO] = "MACRO",       [OBJECT_FUNCTION] = "FUNCTION",
        [OBJECT_COLUMN] = "COLUMN", [OBJECT_SECRET] = "SECRET",
    };
    for (enum command_object i = OBJECT_NONE + 1; i < OBJECT_COUNT; i++) {
        if (!parser_accept(p, objects[i]))
            continue;
        c->object = i;
        struct buffer tag = {0};
        buffer_printf(&tag, "%s %s", c->tag, objects[i]);
        c->tag = parser_keep(p, &tag);
        return;
    }
    parser_fail(p, STATUS_UNSUPPORTED, "%s %.*s is not supported", c->tag,
                BYTES_ARG(p->token.text));
}

/* Leaves a `target` that resolves to the object's catalog, whatever the object is. */
static void parse_object_name(struct parser *p, struct command *c) {
    c->defines = true;
    c->temporary |= c->object == OBJECT_SECRET;
    if (c->object == OBJECT_SECRET)
        return;
    if (c->object == OBJECT_INDEX && c->creates) {
        (void)parser_name(p);
        parser_expect(p, "ON");
    }
    c->target = parser_qualified_name(p);
    if (c->object == OBJECT_COLUMN && !parser_accept(p, ".") && c->target.count > 1)
        c->target.count--;
}

static void parse_database(struct parser *p, struct command *c, enum command_kind kind) {
    c->kind = kind;
    c->defines = true;
    c->name = parser_name(p);
    parser_expect_end(p);
}

static void parse_table_definition(struct parser *p, struct command *c) {
    c->kind = COMMAND_CREATE_TABLE;
    const uint8_t *start = p->token.text.data;
    if (token_is(p->token, "("))
        parser_skip(p);
    c->body = parser_text_since(p, start);
    if (token_is(p->token, "AS"))
        c->stream_refusal = "CREATE TABLE AS (create the table, then INSERT ... SELECT)";
    else if (c->body.size == 0)
        parser_fail_expecting(p, "(");
    else if (p->token.kind != TOKEN_END)
        c->stream_refusal = "a clause after the columns of CREATE TABLE";
}

static void parse_create(struct parser *p, struct command *c) {
    c->creates = true;
    if (parser_accept(p, "OR REPLACE"))
        c->stream_refusal = "CREATE OR REPLACE";
    (void)parser_accept(p, "LOCAL");
    c->temporary = parser_accept(p, "TEMP") || parser_accept(p, "TEMPORARY");
    (void)(parser_accept(p, "UNIQUE") || parser_accept(p, "RECURSIVE"));
    parse_object_kind(p, c);
    c->if_exists = parser_accept(p, "IF NOT EXISTS");
    if (c->object == OBJECT_DATABASE && !c->stream_refusal && !c->temporary) {
        parse_database(p, c, COMMAND_CREATE_DATABASE);
        return;
    }
    parse_object_name(p, c);
    if (c->object == OBJECT_TABLE)
        parse_table_definition(p, c);
}

static void parse_drop(struct parser *p, struct command *c) {
    c->drops = true;
    parse_object_kind(p, c);
    c->if_exists = parser_accept(p, "IF EXISTS");
    if (c->object == OBJECT_DATABASE) {
        parse_database(p, c, COMMAND_DROP_DATABASE);
        return;
    }
    parse_object_name(p, c);
    if (c->object == OBJECT_TABLE) {
        c->kind = COMMAND_DROP_TABLE;
        (void)(parser_accept(p, "CASCADE") || parser_accept(p, "RESTRICT"));
        parser_expect_end(p);
    }
}

static void parse_alter(struct parser *p, struct command *c) {
    parse_object_kind(p, c);
    if (c->object == OBJECT_DATABASE)
        parser_fail(p, STATUS_UNSUPPORTED, "%s is not supported", c->tag);
    (void)parser_accept(p, "IF EXISTS");
    parse_object_name(p, c);
}

static void parse_comment(struct parser *p, struct command *c) {
    parse_object_kind(p, c);
    parse_object_name(p, c);
    c->tag = "COMMENT";
}

static void parse_row_change(struct parser *p, struct command *c) {
    (void)(parser_accept(p, "TABLE") || parser_accept(p, "ONLY"));
    c->target = parser_qualified_name(p);
}

static void parse_insert(struct parser *p, struct command *c) {
    command_parse_insert(p, c, (struct bytes){0});
}

/* ---- Statements that wrap another. ---- */

static void parse_with(struct parser *p, struct command *c) {
    const uint8_t *start = p->taken_end - strlen("WITH");
    /* The statement proper follows a definition's closing bracket. */
    for (bool after_bracket = false; p->token.kind != TOKEN_END; parser_skip(p)) {
        if (after_bracket && TOKEN_IS_ANY(p->token, "SELECT", "FROM", "VALUES"))
            return;
        if (after_bracket && TOKEN_IS_ANY(p->token, "UPDATE", "DELETE", "MERGE")) {
            parse_statement(p, c);
            return;
        }
        struct bytes with = parser_text_since(p, start);
        if (after_bracket && parser_accept(p, "INSERT")) {
            c->kind = COMMAND_INSERT;
            c->tag = "INSERT";
            command_parse_insert(p, c, with);
            return;
        }
        after_bracket = token_is(p->token, "(");
    }
}

/* EXPLAIN ANALYZE runs its statement, which would slip a write past the routing. */
static void parse_explain(struct parser *p, struct command *c) {
    (void)c;
    if (token_is(p->token, "(") && !TOKEN_IS_ANY(parser_peek(p), "SELECT", "FROM", "WITH", "("))
        parser_skip(p);
    (void)(parser_accept(p, "ANALYZE") || parser_accept(p, "ANALYSE"));
    (void)parser_accept(p, "VERBOSE");
    struct command inner = {0};
    if (!token_is(p->token, "EXPLAIN"))
        parse_statement(p, &inner);
    if (inner.kind != COMMAND_QUERY)
        parser_fail(p, STATUS_UNSUPPORTED, "only a query can be explained");
}

static const struct {
    const char *words, *tag;
    enum command_kind kind;
    void (*parse)(struct parser *p, struct command *c); /* NULL leaves the rest to DuckDB */
} statements[] = {
    {"SELECT", "SELECT", COMMAND_QUERY, NULL},
    {"INSERT", "INSERT", COMMAND_INSERT, parse_insert},
    {"FROM", "SELECT", COMMAND_QUERY, NULL},
    {"VALUES", "SELECT", COMMAND_QUERY, NULL},
    {"TABLE", "SELECT", COMMAND_QUERY, NULL},
    {"(", "SELECT", COMMAND_QUERY, NULL},
    {"PIVOT", "SELECT", COMMAND_QUERY, NULL},
    {"UNPIVOT", "SELECT", COMMAND_QUERY, NULL},
    {"DESCRIBE", "SELECT", COMMAND_QUERY, NULL},
    {"DESC", "SELECT", COMMAND_QUERY, NULL},
    {"SUMMARIZE", "SELECT", COMMAND_QUERY, NULL},
    {"CALL", "CALL", COMMAND_QUERY, NULL},
    {"PRAGMA", "PRAGMA", COMMAND_QUERY, parse_pragma},
    {"WITH", "SELECT", COMMAND_QUERY, parse_with},
    {"EXPLAIN", "EXPLAIN", COMMAND_QUERY, parse_explain},
    {"COPY", "COPY", COMMAND_QUERY, command_parse_copy},
    {"BEGIN", "BEGIN", COMMAND_BEGIN, parse_begin},
    {"START TRANSACTION", "START TRANSACTION", COMMAND_BEGIN, parse_begin},
    {"COMMIT", "COMMIT", COMMAND_COMMIT, parse_transaction_end},
    {"END", "COMMIT", COMMAND_COMMIT, parse_transaction_end},
    {"ROLLBACK", "ROLLBACK", COMMAND_ROLLBACK, parse_transaction_end},
    {"ABORT", "ROLLBACK", COMMAND_ROLLBACK, parse_transaction_end},
    {"FLUSH", "FLUSH", COMMAND_FLUSH, parse_nothing},
    {"USE", "USE", COMMAND_USE, parse_use},
    {"SET", "SET", COMMAND_SET, parse_set},
    {"RESET", "RESET", COMMAND_SET, parse_reset},
    {"SHOW", "SHOW", COMMAND_SHOW, parse_show},
    {"DEALLOCATE", "DEALLOCATE", COMMAND_DEALLOCATE, parse_deallocate},
    {"DISCARD ALL", "DISCARD ALL", COMMAND_DISCARD, parse_nothing},
    {"CREATE", "CREATE", COMMAND_CHANGE, parse_create},
    {"DROP", "DROP", COMMAND_CHANGE, parse_drop},
    {"ALTER", "ALTER", COMMAND_CHANGE, parse_alter},
    {"COMMENT ON", "COMMENT", COMMAND_CHANGE, parse_comment},
    {"UPDATE", "UPDATE", COMMAND_CHANGE, parse_row_change},
    {"DELETE FROM", "DELETE", COMMAND_CHANGE, parse_row_change},
    {"MERGE INTO", "MERGE", COMMAND_CHANGE, parse_row_change},
    {"TRUNCATE", "TRUNCATE TABLE", COMMAND_CHANGE, parse_row_change},
};

static void parse_statement(struct parser *p, struct command *c) {
    for (size_t i = 0; i < COUNT_OF(statements); i++) {
        if (!parser_accept(p, statements[i].words))
            continue;
        c->kind = statements[i].kind;
        c->tag = statements[i].tag;
        if (statements[i].parse)
            statements[i].parse(p, c);
        return;
    }
    if (TOKEN_IS_ANY(p->token, "ANALYZE", "ATTACH", "CHECKPOINT", "CLOSE", "DECLARE", "DETACH",
                     "EXECUTE", "EXPORT", "FETCH", "GRANT", "IMPORT", "INSTALL", "LISTEN", "LOAD",
                     "LOCK", "NOTIFY", "PREPARE", "RELEASE", "REVOKE", "SAVEPOINT", "VACUUM"))
        parser_fail(p, STATUS_UNSUPPORTED, "%.*s is not supported", BYTES_ARG(p->token.text));
    parser_fail_expecting(p, "a statement");
}

/* Finds ducklake_<function>('catalog', ...) and [catalog.]<function>(...). */
static void find_maintenance(struct parser *p, struct command *c) {
    struct bytes rest = c->text;
    struct token before[2] = {0};
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;
         before[0] = before[1], before[1] = token) {
        struct token function = token;
        if (token.kind == TOKEN_QUOTED_NAME)
            function =
                (struct token){TOKEN_WORD, bytes_of(token.text.data + 1, token.text.size - 2)};
        bool takes_name =
            TOKEN_IS_ANY(function, "ducklake_flush_inlined_data", "ducklake_merge_adjacent_files",
                         "ducklake_rewrite_data_files");
        struct bytes call = rest;
        if ((!takes_name && !TOKEN_IS_ANY(function, "flush_inlined_data", "merge_adjacent_files",
                                          "rewrite_data_files")) ||
            !token_is(token_next(&call), "("))
            continue;
        struct token catalog = takes_name ? token_next(&call) : before[0];
        bool is_literal = catalog.kind == TOKEN_STRING && TOKEN_IS_ANY(token_next(&call), ",", ")");
        if (c->maintained || (takes_name && !is_literal))
            parser_fail(
                p, STATUS_UNSUPPORTED,
                "%.*s must be a statement's only maintenance, with its database named by a string",
                BYTES_ARG(token.text));
        struct buffer name = {0};
        if (takes_name || token_is(before[1], "."))
            token_decode(catalog, &name);
        c->maintained = parser_keep(p, &name);
    }
}

/* One pass for what holds of any statement. Leaves `text` without comments or semicolons around. */
static enum status survey(struct bytes sql, struct command *c, struct error *err) {
    const uint8_t *end = NULL;
    bool ended = false;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;) {
        if (token_is(token, ";")) {
            ended = end != NULL;
            continue;
        }
        if (ended)
            return error_set(err, STATUS_SYNTAX, "a prepared statement holds only one command");
        if (token.kind == TOKEN_UNTERMINATED)
            return error_set(err, STATUS_SYNTAX,
                             "unterminated quote or comment at or near \"%.*s\"",
                             (int)MIN(token.text.size, (size_t)40), (const char *)token.text.data);
        if (token.kind == TOKEN_PARAMETER) {
            size_t number = token_parameter(token);
            if (number < 1 || number > SESSION_MAX_PARAMETERS)
                return error_set(err, STATUS_INVALID, "parameters are numbered from $1 to $%d",
                                 SESSION_MAX_PARAMETERS);
            c->parameter_count = MAX(c->parameter_count, number);
        }
        if (!end)
            c->text.data = token.text.data;
        end = token.text.data + token.text.size;
        c->text.size = (size_t)(end - c->text.data);
    }
    return STATUS_OK;
}

enum status command_parse(struct bytes sql, struct arena *arena, struct command *out,
                          struct error *err) {
    if (!utf8_is_valid(sql) || (sql.size > 0 && memchr(sql.data, 0, sql.size)))
        return error_set(err, STATUS_BAD_VALUE, "SQL must be UTF-8 with no zero byte");
    struct command command = {.tag = ""};
    enum status status = survey(sql, &command, err);
    if (status == STATUS_OK && command.text.size > 0) {
        struct parser p = parser_of(command.text, arena, err);
        parse_statement(&p, &command);
        if (command.kind == COMMAND_QUERY)
            find_maintenance(&p, &command);
        status = p.status;
    }
    if (status == STATUS_OK)
        *out = command;
    return status;
}
