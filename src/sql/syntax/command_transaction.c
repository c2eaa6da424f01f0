/* Parses statements about transactions. */
#include <stdio.h>

#include "sql/session/variable.h"
#include "sql/syntax/command.h"

static void assign_mode(struct command *c, const char *prefix, const char *mode,
                        const char *value) {
    char name[VARIABLE_MAX_NAME_SIZE];
    (void)snprintf(name, sizeof name, "%stransaction_%s", prefix, mode);
    command_assign(c, variable_find(name)->name, value);
}

static const char *parse_level(struct parser *p) {
    for (const char *const *level = variable_find("transaction_isolation")->choices; *level;
         level++)
        if (parser_accept(p, *level))
            return *level;
    parser_fail_expecting(p, "an isolation level");
    return "";
}

void command_parse_modes(struct parser *p, struct command *c, const char *prefix) {
    do {
        if (parser_accept(p, "READ ONLY"))
            assign_mode(c, prefix, "read_only", "on");
        else if (parser_accept(p, "READ WRITE"))
            assign_mode(c, prefix, "read_only", "off");
        else if (parser_accept(p, "ISOLATION LEVEL"))
            assign_mode(c, prefix, "isolation", parse_level(p));
        else if (parser_accept(p, "DEFERRABLE"))
            assign_mode(c, prefix, "deferrable", "on");
        else if (parser_accept(p, "NOT DEFERRABLE"))
            assign_mode(c, prefix, "deferrable", "off");
        else
            parser_fail_expecting(p, "a transaction mode");
    } while (parser_accept(p, ",") || p->token.kind != TOKEN_END);
}

void command_parse_begin(struct parser *p, struct command *c) {
    (void)(parser_accept(p, "TRANSACTION") || parser_accept(p, "WORK"));
    if (p->token.kind != TOKEN_END)
        command_parse_modes(p, c, "");
}

void command_parse_savepoint(struct parser *p, struct command *c) {
    if (c->kind != COMMAND_SAVEPOINT && parser_peek(p).kind != TOKEN_END)
        (void)parser_accept(p, "SAVEPOINT");
    c->name = command_parse_folded_name(p);
    parser_expect_end(p);
}

void command_parse_transaction_end(struct parser *p, struct command *c) {
    if (token_is(p->token, "PREPARED"))
        parser_fail(p, STATUS_UNSUPPORTED, "two-phase commit is not supported");
    (void)(parser_accept(p, "TRANSACTION") || parser_accept(p, "WORK"));
    if (c->kind == COMMAND_ROLLBACK && parser_accept(p, "TO")) {
        c->kind = COMMAND_ROLLBACK_TO;
        command_parse_savepoint(p, c);
        return;
    }
    c->session.chain = parser_accept(p, "AND CHAIN");
    if (!c->session.chain)
        (void)parser_accept(p, "AND NO CHAIN");
    parser_expect_end(p);
}

/* The modes that every reader and writer takes anyway keep out no other. The rest would promise
 * what nothing enforces, since producers never wait for a lock. */
void command_parse_lock(struct parser *p, struct command *c) {
    (void)parser_accept(p, "TABLE");
    do {
        (void)parser_accept(p, "ONLY");
        (void)parser_qualified_name(p);
    } while (parser_accept(p, ","));
    if (!parser_accept(p, "IN ACCESS SHARE MODE") && !parser_accept(p, "IN ROW SHARE MODE") &&
        !parser_accept(p, "IN ROW EXCLUSIVE MODE"))
        parser_fail(p, STATUS_UNSUPPORTED,
                    "LOCK cannot keep other sessions from a table; for a steady view use "
                    "BEGIN ISOLATION LEVEL REPEATABLE READ");
    (void)parser_accept(p, "NOWAIT");
    parser_expect_end(p);
    c->session.remark = "Weir has no table locks, so this does not hold off ALTER or DROP";
}
