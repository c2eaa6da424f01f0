/* Rewrites arbitrary text. What comes out must hang together as well as what went in. */
#include <assert.h>

#include "sql/pg/rewrite.h"
#include "sql/syntax/token.h"

enum {
    MAX_GROWTH = 400 /* the longest edit, over the shortest text that earns it */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* No string, name or comment is left open, and every bracket is closed. */
static bool hangs_together(struct bytes sql) {
    long depth = 0;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        if (token.kind == TOKEN_UNTERMINATED)
            return false;
    }
    return depth == 0;
}

static size_t count_statements(struct bytes sql) {
    size_t count = 1;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;)
        count += token_is(token, ";");
    return count;
}

static bool is_variable(const char *name) {
    return strlen(name) % 2 == 0;
}

static bool is_users(void *context, const char *name, bool macro) {
    (void)context;
    return strcmp(name, macro ? "quote_ident" : "pg_type") == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* Statements are refused before they get here if they hold a zero byte. */
    if (size == 0 || memchr(data, 0, size))
        return 0;
    struct bytes sql = bytes_of(data, size), out;
    struct pg_rewrite_options options = {size % 5 == 0, size % 3 == 0, size % 2 == 0, is_variable,
                                         is_users};
    struct buffer scratch = {0};
    struct error err;
    enum status status = pg_rewrite(sql, &options, &scratch, &out, &err);
    if (status == STATUS_OK && out.data != data) {
        assert(out.size <= MAX_GROWTH * size);
        assert(hangs_together(sql) && hangs_together(out));
        assert(count_statements(out) <= count_statements(sql));
    }
    buffer_free(&scratch);

    struct arena arena = {0};
    out = pg_rewrite_select_into(sql, &arena);
    assert(hangs_together(out) == hangs_together(sql) &&
           count_statements(out) == count_statements(sql));
    arena_free(&arena);
    return 0;
}
