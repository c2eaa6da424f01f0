/* What statements about transactions, variables and cursors say, beyond a name. */
#pragma once

#include "sql/syntax/parser.h"

struct command;

struct setting_change {
    const char *name;
    const char *value; /* NULL for the default */
};

enum fetch_direction {
    FETCH_COUNT, /* so many rows: backwards if negative */
    FETCH_ABSOLUTE,
    FETCH_RELATIVE,
};

struct session_clause {
    /* SET and RESET, where none means ALL; and BEGIN, whose modes are variables. */
    struct setting_change assignments[3];
    size_t assignment_count;
    bool local;
    bool chain;                /* COMMIT, ROLLBACK */
    bool binary, scroll, hold; /* DECLARE */
    bool moves;                /* MOVE, not FETCH */
    enum fetch_direction direction;
    int64_t count;
    /* A query for one row: EXECUTE's arguments, or a NULL of each of PREPARE's types. */
    struct bytes row;
    const char *remark; /* COMMAND_NOTHING: what the user is told, or NULL */
};

/* For command.c: each starts after its keyword. */

/* command_transaction.c */
void command_parse_begin(struct parser *p, struct command *c);
void command_parse_transaction_end(struct parser *p, struct command *c);
void command_parse_savepoint(struct parser *p, struct command *c);
void command_parse_lock(struct parser *p, struct command *c);
/* As assignments to the variables whose names have this before "transaction_". */
void command_parse_modes(struct parser *p, struct command *c, const char *prefix);

/* command_cursor.c */
void command_parse_declare(struct parser *p, struct command *c);
void command_parse_fetch(struct parser *p, struct command *c);
void command_parse_close(struct parser *p, struct command *c);
void command_parse_prepare(struct parser *p, struct command *c);
void command_parse_execute(struct parser *p, struct command *c);
void command_parse_deallocate(struct parser *p, struct command *c);

/* command_session.c */
void command_parse_nothing(struct parser *p, struct command *c);
void command_parse_upkeep(struct parser *p, struct command *c);
void command_parse_unlisten(struct parser *p, struct command *c);
void command_parse_use(struct parser *p, struct command *c);
void command_parse_set(struct parser *p, struct command *c);
void command_parse_reset(struct parser *p, struct command *c);
void command_parse_pragma(struct parser *p, struct command *c);
void command_parse_show(struct parser *p, struct command *c);
/* A name in lower case unless it is quoted, as PostgreSQL takes those that are compared exactly. */
const char *command_parse_folded_name(struct parser *p);
/* Replaces an earlier assignment to the same name. */
void command_assign(struct command *c, const char *name, const char *value);
