#include "sql/syntax/operand.h"

bool token_list_read(struct bytes sql, struct arena *arena, struct token_list *out) {
    size_t count = 0;
    for (struct bytes rest = sql; token_next(&rest).kind != TOKEN_END;)
        count++;
    struct token *items = arena_alloc(arena, count + 1, sizeof *items);
    for (size_t i = 0; items && i < count; i++)
        items[i] = token_next(&sql);
    *out = (struct token_list){items, count};
    return items != NULL;
}

enum binding {
    BINDS_NOT,
    BINDS_AS_SUM,
    BINDS_AS_PRODUCT,
};

static enum binding binding_of(struct token token) {
    if (TOKEN_IS_ANY(token, "+", "-"))
        return BINDS_AS_SUM;
    return TOKEN_IS_ANY(token, "*", "/", "%") ? BINDS_AS_PRODUCT : BINDS_NOT;
}

/* Names, literals and what joins them into one value. */
static bool is_part_of_value(struct token token) {
    if (token.kind == TOKEN_SYMBOL)
        return TOKEN_IS_ANY(token, ".", "::");
    return token.kind != TOKEN_END &&
           !TOKEN_IS_ANY(token, "ALL", "AND", "AS", "ASC", "BETWEEN", "BY", "CASE", "CROSS", "DESC",
                         "DISTINCT", "ELSE", "END", "EXCEPT", "FROM", "FULL", "GROUP", "HAVING",
                         "IN", "INNER", "INTERSECT", "IS", "JOIN", "LEFT", "LIKE", "LIMIT", "NOT",
                         "OFFSET", "ON", "OR", "ORDER", "RETURNING", "RIGHT", "SELECT", "THEN",
                         "UNION", "WHEN", "WHERE");
}

/* The tokens beyond the operator at `from`, in the direction of `step`, up to the end of the
 * expression or an operator that binds less tightly than `weakest`. */
static size_t operand_length(const struct token_list *tokens, size_t from, int step,
                             enum binding weakest) {
    size_t length = 0, whole = 0;
    for (int depth = 0;;) {
        struct token token = token_at(tokens, from += (size_t)step);
        int nesting = step * token_nesting(token);
        bool joins = depth == 0 && binding_of(token) >= weakest;
        if (token.kind == TOKEN_END ||
            (depth == 0 && nesting <= 0 && !joins && !is_part_of_value(token)))
            return whole;
        depth += nesting;
        length++;
        whole = depth == 0 && !joins ? length : whole;
    }
}

struct token_range operand_opposite(const struct token_list *tokens, size_t at) {
    enum binding before = binding_of(token_at(tokens, at - 1));
    enum binding after = binding_of(token_at(tokens, at + 1));
    size_t length = before && before >= after ? operand_length(tokens, at - 1, -1, before) : 0;
    if (length > 0)
        return (struct token_range){at - 1 - length, at - 1};
    /* Operators group from the left, so only a product is one operand on the right of a sum. */
    length = after ? operand_length(tokens, at + 1, 1, after + 1) : 0;
    return (struct token_range){at + 2, at + 2 + length};
}
