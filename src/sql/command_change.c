/* Parses statements that change rows which are already stored. */
#include "sql/command.h"

void command_parse_row_change(struct parser *p, struct command *c) {
    (void)(parser_accept(p, "TABLE") || parser_accept(p, "ONLY"));
    c->target = parser_qualified_name(p);
}

/* Finds ducklake_<function>('catalog', ...) and [catalog.]<function>(...). */
void command_find_maintenance(struct parser *p, struct command *c) {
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
