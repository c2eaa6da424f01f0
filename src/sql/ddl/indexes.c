#include "sql/ddl/indexes.h"

/* Writes a query that binds exactly when the index's table and keys exist. */
static void write_check(struct parser *p, struct buffer *query) {
    if (parser_accept(p, "CREATE UNIQUE"))
        parser_fail(p, STATUS_UNSUPPORTED, "a lake cannot enforce a UNIQUE index");
    while (p->token.kind != TOKEN_END && !parser_accept(p, "ON"))
        (void)parser_take(p);
    const uint8_t *start = p->token.text.data;
    (void)parser_qualified_name(p);
    buffer_printf(query, "FROM %.*s ORDER BY ", BYTES_ARG(parser_text_since(p, start)));
    if (parser_accept(p, "USING"))
        (void)parser_name(p);
    parser_expect(p, "(");
    start = p->token.text.data;
    while (p->token.kind != TOKEN_END && !token_is(p->token, ")"))
        parser_skip(p);
    buffer_add_bytes(query, parser_text_since(p, start));
    parser_expect(p, ")");
}

static enum status check_index(struct call *call, struct error *err) {
    struct buffer query = {0};
    struct statement *check = NULL;
    struct parser p = parser_of(call->command->text, &call->result->arena, err);
    write_check(&p, &query);
    enum status status = p.status == STATUS_OK ? buffer_check(&query, err) : p.status;
    if (status == STATUS_OK)
        status = session_prepare(call->session, buffer_bytes(&query), NULL, &check, err);
    statement_release(check);
    buffer_free(&query);
    return status;
}

enum status indexes_execute(struct call *call, struct error *err) {
    if (!call->command->creates && !call->command->if_exists)
        return error_set(err, STATUS_NOT_FOUND, "index \"%s\" does not exist: a lake has none",
                         call->route.name);
    enum status status = call->command->creates ? check_index(call, err) : STATUS_OK;
    if (status == STATUS_OK)
        result_add_notice(call->result, "a lake has no indexes, skipping");
    return status;
}
