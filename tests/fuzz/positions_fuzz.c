/* What finds places in SQL without parsing it stays within the text. The input is a statement, a
 * NUL, and either its respelling or DuckDB's complaint about it. */
#include <assert.h>

#include "engine/internal.h"
#include "sql/query/numerics.h"
#include "sql/syntax/operand.h"
#include "sql/syntax/position.h"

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

/* Absorbing casts may only blank, and leaves every parameter where it was. */
static void check_casts(struct bytes sql, struct arena *arena) {
    static const struct field given[] = {{"", {TYPE_NULL}}, {"", {TYPE_INT32}}, {"", {TYPE_NULL}}};
    struct bytes rest = sql;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;)
        if (token.kind == TOKEN_PARAMETER && token_parameter(token) - 1 >= COUNT_OF(given))
            return;
    uint8_t *text = (uint8_t *)arena_string(arena, sql);
    struct schema *declared = NULL;
    struct error err;
    enum status status = schema_create(given, COUNT_OF(given), &declared, &err);
    if (status == STATUS_OK)
        status = numerics_absorb_casts(text, sql.size, &declared, &err);
    assert(status == STATUS_OK && declared->fields[1].type.id == TYPE_INT32);
    for (size_t i = 0; i < sql.size; i++)
        assert(text[i] == sql.data[i] || text[i] == ' ');
    rest = sql;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;)
        assert(token.kind != TOKEN_PARAMETER || text[token.text.data - sql.data] == '$');
    schema_release(declared);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct arena arena = {0};
    const char *sql = arena_string(&arena, bytes_of(data, MIN(size, 1024)));
    size_t length = strlen(sql);
    const char *other = length < size ? sql + MIN(length + 1, 1024) : "";
    check_operands(bytes_of_string(sql), &arena);
    check_casts(bytes_of_string(sql), &arena);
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
