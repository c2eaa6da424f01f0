/* The parsers of UPDATE, DELETE, TRUNCATE and MERGE, of time travel, and of maintenance calls. */
#include <assert.h>
#include <stdlib.h>

#include "sql/query/history.h"
#include "sql/query/moments.h"
#include "sql/write/change.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A clause is set into a query of Weir's, between brackets which it must not close. */
static void check_clause(struct bytes text) {
    int depth = 0;
    for (struct token token; (token = token_next(&text)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        assert(depth >= 0 && token.kind != TOKEN_UNTERMINATED);
    }
    assert(depth == 0);
}

static void check_change(const struct row_change *change) {
    assert(change->action_count > 0 && change->action_count <= CHANGE_MAX_ACTIONS);
    check_clause(change->source);
    check_clause(change->join);
    check_clause(change->where);
    for (size_t i = 0; i < change->action_count; i++) {
        const struct action *action = &change->actions[i];
        assert(action->kind != ACTION_UPDATE || action->assignments || action->whole_row);
        check_clause(action->condition);
        for (const struct assignment *a = action->assignments; a; a = a->next) {
            assert(a->value.size > 0);
            check_clause(a->value);
        }
    }
}

static size_t highest_parameter(struct bytes sql) {
    size_t highest = 0;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;)
        if (token.kind == TOKEN_PARAMETER)
            highest = MAX(highest, token_parameter(token));
    return highest;
}

static void settle_moments(const struct command *command) {
    struct field *types = calloc(command->parameter_count + 1, sizeof *types);
    struct buffer settled = {0};
    assert(types);
    moments_settle(&settled, command->text, NULL, types);
    assert(highest_parameter(buffer_bytes(&settled)) == command->parameter_count);
    buffer_free(&settled);
    free(types);
}

static enum status find_stream(void *context, struct qualified_name name, struct history_place *out,
                               struct error *err) {
    (void)context, (void)name, (void)err;
    *out = (struct history_place){"lake", "main"};
    return STATUS_OK;
}

/* Whatever the rewriting would change, the quick look must notice. */
static void rewrite_history(struct bytes text) {
    struct buffer sql = {0};
    struct error err;
    buffer_add_bytes(&sql, text);
    if (!history_rewrite(&sql, &(struct history_resolver){find_stream, NULL, "db"}, &err))
        assert(history_is_named(text) || bytes_equal(text, buffer_bytes(&sql)));
    buffer_free(&sql);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    struct command command;
    struct row_change change;
    struct error err;
    if (!command_parse(bytes_of(data, size), &arena, &command, &err) && command.text.size > 0) {
        if (command.kind == COMMAND_CHANGE && !command.defines &&
            !change_parse(&command, &arena, &change, &err))
            check_change(&change);
        settle_moments(&command);
        rewrite_history(command.text);
    }
    arena_free(&arena);
    return 0;
}
