/* Runs the SET, RESET and transaction statements of a script against a session's variables. */
#include <assert.h>

#include "sql/session.h"
#include "sql/session/variables.h"
#include "sql/syntax/command.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* What SHOW gives can be set again, as pools do, and then shows the same. */
static void check_shown(const struct variables *variables, const char *name) {
    const struct variable *variable = variable_find(name);
    const char *shown = variables_get(variables, name);
    struct buffer again = {0};
    struct error err;
    assert(shown);
    if (!variable)
        return;
    assert(variable_spell(variable, shown, variables->user, &again, &err) == STATUS_OK);
    assert(strcmp(buffer_string(&again), shown) == 0);
    buffer_free(&again);
}

static void assign(struct variables *variables, const struct session_clause *clause) {
    for (size_t i = 0; i < clause->assignment_count; i++) {
        const struct setting_change *a = &clause->assignments[i];
        struct error err;
        if (variables_set(variables, a->name, a->value, clause->local ? SCOPE_LOCAL : SCOPE_SESSION,
                          &err))
            continue;
        variables_look(variables);
        check_shown(variables, a->name);
    }
}

static void run(struct variables *variables, struct variables_mark *mark, const struct command *c) {
    struct error err;
    if (c->kind == COMMAND_SET && c->session.assignment_count == 0) {
        assert(variables_reset(variables, &err) != STATUS_INTERNAL);
    } else if (c->kind == COMMAND_SET || c->kind == COMMAND_BEGIN) {
        assign(variables, &c->session);
    } else if (c->kind == COMMAND_COMMIT || c->kind == COMMAND_ROLLBACK) {
        variables_end_transaction(variables, c->kind == COMMAND_COMMIT);
    } else if (c->kind == COMMAND_SAVEPOINT) {
        variables_mark_free(mark);
        *mark = variables_mark(variables);
    } else if (c->kind == COMMAND_ROLLBACK_TO) {
        variables_rewind(variables, mark);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct variables variables;
    struct variables_mark mark = {0};
    struct user user = {.name = "ada"};
    variables_init(&variables, &user);
    struct bytes script = bytes_of(data, size);
    for (struct bytes statement; sql_next_statement(&script, &statement);) {
        struct arena arena = {0};
        struct command command;
        struct error err;
        if (command_parse(statement, &arena, &command, &err) == STATUS_OK)
            run(&variables, &mark, &command);
        arena_free(&arena);
    }
    variables_mark_free(&mark);
    variables_free(&variables);
    return 0;
}
