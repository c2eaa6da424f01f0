/* Expands aliases in arbitrary text: only names change, and only those of aliases. */
#include <assert.h>

#include "sql/session/aliases.h"
#include "sql/syntax/token.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct alias items[] = {{"a", "real"}, {"b c", "real"}};
    struct arena arena = {0};
    struct bytes sql = bytes_of(data, size);
    struct bytes expanded = aliases_expand(&(struct aliases){items, COUNT_OF(items)}, sql, &arena);
    assert(expanded.data);
    struct token given, written;
    do {
        given = token_next(&sql);
        written = token_next(&expanded);
        bool is_alias = bytes_is_nocase(given.text, "a") || bytes_is_nocase(given.text, "\"a\"") ||
                        bytes_is_nocase(given.text, "\"b c\"");
        assert(bytes_equal(given.text, written.text) ||
               (is_alias && bytes_is(written.text, "\"real\"")));
    } while (given.kind != TOKEN_END);
    arena_free(&arena);
    return 0;
}
