/* Numbers the parameters of arbitrary text: every other token stays, and no other style is left. */
#include <assert.h>

#include "protocols/flight/sql/placeholders.h"
#include "sql/syntax/token.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void compare(struct bytes given, const struct placeholders *numbered) {
    struct bytes written = buffer_bytes(&numbered->sql);
    size_t highest = 0;
    for (struct token token; (token = token_next(&written)).kind != TOKEN_END;) {
        struct token source = token_next(&given);
        assert(!token_is(token, "?"));
        if (token.kind != TOKEN_PARAMETER) {
            assert(token.kind == source.kind && bytes_equal(token.text, source.text));
            continue;
        }
        size_t number = token_parameter(token);
        highest = MAX(highest, number);
        if (token_is(source, "$"))
            assert(placeholders_find(numbered, token_next(&given).text) == number);
        else if (source.kind == TOKEN_PARAMETER)
            assert(token_parameter(source) == number);
        else if (given.size > 0 && ascii_is_digit(given.data[0]))
            (void)token_next(&given);
    }
    assert(token_next(&given).kind == TOKEN_END && highest == numbered->count);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    struct placeholders numbered = {0};
    struct error err;
    if (placeholders_number(bytes_of(data, size), &numbered, &err) == STATUS_OK)
        compare(bytes_of(data, size), &numbered);
    placeholders_free(&numbered);
    return 0;
}
