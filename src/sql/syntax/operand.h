/* Finds the operands of arithmetic among tokens, without parsing what surrounds them. Any thread.
 */
#pragma once

#include "base/arena.h"
#include "sql/syntax/token.h"

struct token_list {
    const struct token *items;
    size_t count;
};

struct token_range {
    size_t start, end;
};

/* False when memory is exhausted. */
MUST_CHECK bool token_list_read(struct bytes sql, struct arena *arena, struct token_list *out);

/* Past either end is TOKEN_END. */
static inline struct token token_at(const struct token_list *tokens, size_t at) {
    return at < tokens->count ? tokens->items[at] : (struct token){TOKEN_END};
}

/* What the token is added to, multiplied by, or the like; empty if nothing is. It is a good guess
 * and no more, since keywords and names look alike. */
struct token_range operand_opposite(const struct token_list *tokens, size_t at);
