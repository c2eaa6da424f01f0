/* What finds places in SQL without parsing it stays within the text. The input is a statement, a
 * NUL, and either its respelling or DuckDB's complaint about it. */
#include <assert.h>

#include "engine/internal.h"
#include "sql/operand.h"
#include "sql/position.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_operands(struct bytes sql, struct arena *arena) {
    struct token_list tokens;
    bool read = token_list_read(sql, arena, &tokens);
    assert(read);
    for (size_t at = 0; at < tokens.count; at++) {
        struct token_range range = operand_opposite(&tokens, at);
        if (range.start == range.end)
            continue;
        assert(range.start < range.end && range.end <= tokens.count);
        assert(range.end == at - 1 || range.start == at + 2);
        int depth = 0;
        for (size_t i = range.start; i < range.end; i++)
            depth += token_nesting(tokens.items[i]);
        assert(depth == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    const char *sql = arena_string(&arena, bytes_of(data, MIN(size, 1024)));
    size_t length = strlen(sql);
    const char *other = length < size ? sql + MIN(length + 1, 1024) : "";
    check_operands(bytes_of_string(sql), &arena);
    assert(failure_locate(other, sql) <= length + 1);

    struct error err;
    error_format(&err, STATUS_SYNTAX, "%s", other);
    position_guess(&err, bytes_of_string(sql));
    assert(err.position <= length + 1);
    err.position = (unsigned)(size % (strlen(other) + 2));
    position_restore(&err, bytes_of_string(other), bytes_of_string(sql));
    assert(err.position <= length);
    arena_free(&arena);
    return 0;
}
