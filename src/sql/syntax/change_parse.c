#include "sql/write/change.h"

static void *allocate(struct parser *p, size_t size) {
    void *memory = arena_alloc(p->arena, 1, size);
    if (!memory)
        parser_fail(p, STATUS_NO_MEMORY, "out of memory");
    return memory ? memset(memory, 0, size) : NULL;
}

/* Takes text up to a closing bracket, or one of `ends` that is not part of the text itself. */
static struct bytes take_until(struct parser *p, const char *const *ends) {
    const uint8_t *start = p->token.text.data;
    size_t cases = 0;
    for (struct token last = {0}; p->token.kind != TOKEN_END && token_nesting(p->token) >= 0;
         last = p->token, parser_skip(p)) {
        if (token_is(last, ".") || (token_is(last, "DISTINCT") && token_is(p->token, "FROM")))
            continue;
        if (cases == 0 && token_is_any(p->token, ends))
            break;
        cases += token_is(p->token, "CASE");
        cases -= cases > 0 && token_is(p->token, "END");
    }
    struct bytes text = parser_text_since(p, start);
    if (text.size == 0)
        parser_fail_expecting(p, "an expression");
    return text;
}

#define TAKE_UNTIL(p, ...) take_until(p, (const char *const[]){__VA_ARGS__, NULL})

static void parse_name(struct parser *p, struct change_target *target) {
    (void)parser_accept(p, "ONLY");
    target->name = parser_qualified_name(p);
    (void)parser_accept(p, "*");
}

static void parse_target(struct parser *p, struct row_change *c) {
    parse_name(p, &c->target);
    if (parser_accept(p, "AS") || (p->token.kind != TOKEN_END &&
                                   !TOKEN_IS_ANY(p->token, "SET", "USING", "WHERE", "RETURNING")))
        c->alias = parser_name(p);
}

/* Returns the link that follows the new assignment. */
static struct assignment **assign(struct parser *p, struct assignment **link, const char *column,
                                  struct bytes value) {
    if (!(*link = allocate(p, sizeof **link)))
        return link;
    **link = (struct assignment){column, value};
    return &(*link)->next;
}

/* (value, ...), for these columns or, if there are none, by position. */
static struct assignment **parse_row(struct parser *p, struct name_list columns,
                                     struct assignment **link) {
    size_t count = 0;
    parser_expect(p, "(");
    if (TOKEN_IS_ANY(p->token, "SELECT", "FROM", "WITH"))
        parser_fail(p, STATUS_UNSUPPORTED,
                    "several columns cannot be set from one subquery: use UPDATE ... FROM");
    do {
        const char *column = count < columns.count ? columns.names[count] : NULL;
        link = assign(p, link, column, TAKE_UNTIL(p, ","));
        count++;
    } while (parser_accept(p, ","));
    parser_expect(p, ")");
    if (columns.count > 0 && count != columns.count)
        parser_fail(p, STATUS_SYNTAX, "the number of columns does not match the number of values");
    return link;
}

static struct name_list accept_columns(struct parser *p) {
    if (!parser_accept(p, "("))
        return (struct name_list){0};
    struct name_list columns = parser_names(p);
    parser_expect(p, ")");
    return columns;
}

static void parse_set(struct parser *p, struct action *action) {
    struct assignment **link = &action->assignments;
    action->kind = ACTION_UPDATE;
    parser_expect(p, "SET");
    do {
        struct name_list columns = accept_columns(p);
        const char *column = columns.count > 0 ? NULL : parser_name(p);
        parser_expect(p, "=");
        if (column) {
            link =
                assign(p, link, column, TAKE_UNTIL(p, ",", "FROM", "WHERE", "RETURNING", "WHEN"));
        } else {
            (void)parser_accept(p, "ROW");
            link = parse_row(p, columns, link);
        }
    } while (parser_accept(p, ","));
}

static void parse_clauses(struct parser *p, struct row_change *c, const char *before_source) {
    if (parser_accept(p, before_source))
        c->source = TAKE_UNTIL(p, "WHERE", "RETURNING");
    if (parser_accept(p, "WHERE CURRENT OF"))
        parser_fail(p, STATUS_UNSUPPORTED, "WHERE CURRENT OF is not supported");
    if (parser_accept(p, "WHERE"))
        c->where = TAKE_UNTIL(p, "RETURNING");
    if (parser_accept(p, "RETURNING"))
        c->returning = command_parse_returning(p);
}

/* A stream has no sequences and nothing refers to it, so the options change nothing. */
static void parse_truncate(struct parser *p, struct row_change *c) {
    (void)parser_accept(p, "TABLE");
    struct change_target *target = &c->target;
    do
        parse_name(p, target);
    while (parser_accept(p, ",") && (target = target->next = allocate(p, sizeof *target)));
    (void)(parser_accept(p, "RESTART IDENTITY") || parser_accept(p, "CONTINUE IDENTITY"));
    (void)(parser_accept(p, "CASCADE") || parser_accept(p, "RESTRICT"));
}

/* ---- MERGE. ---- */

/* DuckDB's short forms, which take the whole of the source's row. */
static bool accept_whole_row(struct parser *p, struct action *action) {
    if (parser_accept(p, "BY NAME"))
        action->whole_row = ROW_BY_NAME;
    else if (parser_accept(p, "BY POSITION") || parser_accept(p, "SET *") ||
             parser_accept(p, "*") || p->token.kind == TOKEN_END || token_is(p->token, "WHEN"))
        action->whole_row = ROW_BY_POSITION;
    if (action->whole_row)
        (void)parser_accept(p, "*");
    return action->whole_row != ROW_LISTED;
}

static void parse_insert(struct parser *p, struct action *action) {
    action->kind = ACTION_INSERT;
    if (parser_accept(p, "DEFAULT VALUES") || accept_whole_row(p, action))
        return;
    struct name_list columns = accept_columns(p);
    parser_expect(p, "VALUES");
    (void)parse_row(p, columns, &action->assignments);
}

static void parse_action(struct parser *p, struct action *action) {
    if (parser_accept(p, "NOT MATCHED BY SOURCE"))
        action->match = WHEN_ONLY_IN_TARGET;
    else if (parser_accept(p, "NOT MATCHED BY TARGET") || parser_accept(p, "NOT MATCHED"))
        action->match = WHEN_ONLY_IN_SOURCE;
    else
        parser_expect(p, "MATCHED");
    if (parser_accept(p, "AND"))
        action->condition = TAKE_UNTIL(p, "THEN");
    parser_expect(p, "THEN");
    if (parser_accept(p, "DO NOTHING"))
        return;
    if (action->match == WHEN_ONLY_IN_SOURCE) {
        parser_expect(p, "INSERT");
        parse_insert(p, action);
    } else if (parser_accept(p, "DELETE")) {
        action->kind = ACTION_DELETE;
    } else {
        parser_expect(p, "UPDATE");
        action->kind = ACTION_UPDATE;
        if (!accept_whole_row(p, action))
            parse_set(p, action);
    }
}

/* Its alias, or else the name of its table or function. */
static struct bytes name_source(struct bytes source) {
    struct bytes name = bytes_of_string("unnamed_subquery"); /* as DuckDB has it */
    struct error ignored;
    for (struct parser p = parser_of(source, NULL, &ignored); p.token.kind != TOKEN_END;
         parser_skip(&p)) {
        if (token_is(p.token, "JOIN"))
            return (struct bytes){0};
        if ((p.token.kind == TOKEN_WORD && !token_is(p.token, "AT")) ||
            p.token.kind == TOKEN_QUOTED_NAME)
            name = p.token.text;
    }
    return name;
}

/* The source may itself be a join, so the last condition is the one with the target. */
static void parse_source(struct parser *p, struct row_change *c) {
    const uint8_t *start = p->token.text.data;
    (void)TAKE_UNTIL(p, "ON", "USING", "WHEN");
    do {
        c->source = parser_text_since(p, start);
        const uint8_t *join = p->token.text.data;
        if (!parser_accept(p, "USING"))
            parser_expect(p, "ON");
        (void)TAKE_UNTIL(p, "ON", "USING", "WHEN");
        c->join = parser_text_since(p, join);
    } while (TOKEN_IS_ANY(p->token, "ON", "USING"));
}

static void parse_merge(struct parser *p, struct row_change *c) {
    parse_target(p, c);
    parser_expect(p, "USING");
    parse_source(p, c);
    c->source_name = name_source(c->source);
    parser_expect(p, "WHEN");
    c->action_count = 0;
    do {
        if (c->action_count == CHANGE_MAX_ACTIONS)
            parser_fail(p, STATUS_TOO_LARGE, "MERGE takes at most %d WHEN clauses",
                        CHANGE_MAX_ACTIONS);
        else
            parse_action(p, &c->actions[c->action_count++]);
    } while (parser_accept(p, "WHEN"));
    if (token_is(p->token, "RETURNING"))
        parser_fail(p, STATUS_UNSUPPORTED, "MERGE ... RETURNING is not supported");
}

enum status change_parse(const struct command *command, struct arena *arena, struct row_change *c,
                         struct error *err) {
    struct parser p = parser_of(command->text, arena, err);
    *c = (struct row_change){.action_count = 1};
    if (token_is(p.token, "WITH")) {
        for (struct token last = {0};
             p.token.kind != TOKEN_END &&
             !(token_is(last, "(") && TOKEN_IS_ANY(p.token, "UPDATE", "DELETE", "MERGE"));
             parser_skip(&p))
            last = p.token;
        c->with = parser_text_since(&p, command->text.data);
    }
    if (parser_accept(&p, "MERGE INTO")) {
        parse_merge(&p, c);
    } else if (parser_accept(&p, "UPDATE")) {
        parse_target(&p, c);
        parse_set(&p, &c->actions[0]);
        parse_clauses(&p, c, "FROM");
    } else if (parser_accept(&p, "DELETE FROM")) {
        c->actions[0].kind = ACTION_DELETE;
        parse_target(&p, c);
        parse_clauses(&p, c, "USING");
    } else {
        parser_expect(&p, "TRUNCATE");
        c->actions[0].kind = ACTION_DELETE;
        parse_truncate(&p, c);
    }
    parser_expect_end(&p);
    return p.status;
}
