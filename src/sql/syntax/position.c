#include "sql/syntax/position.h"

#include "sql/syntax/token.h"

/* Of the tokens spelled so: how many there are, and where the one of that index is. */
struct occurrences {
    size_t count;
    unsigned position;
};

static struct occurrences find(struct bytes sql, struct bytes spelling, size_t index) {
    struct occurrences found = {0};
    struct bytes rest = sql;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;)
        if (bytes_equal(token.text, spelling) && found.count++ == index)
            found.position = (unsigned)(token.text.data - sql.data) + 1;
    return found;
}

/* Respelling never reorders tokens, so the nth of a kind is still the nth unless some came or went.
 */
void position_restore(struct error *err, struct bytes respelled, struct bytes original) {
    size_t offset = err->position - 1;
    err->position = 0;
    if (offset >= respelled.size)
        return;
    struct bytes rest = bytes_of(respelled.data + offset, respelled.size - offset);
    struct bytes spelling = token_next(&rest).text;
    size_t index = find(bytes_of(respelled.data, offset), spelling, SIZE_MAX).count;
    struct occurrences found = find(original, spelling, index);
    if (found.count == find(respelled, spelling, SIZE_MAX).count)
        err->position = found.position;
}

void position_guess(struct error *err, struct bytes sql) {
    static const char NEAR[] = " at or near \"";
    if (err->status != STATUS_SYNTAX || err->position > 0)
        return;
    const char *near = strstr(err->message, NEAR);
    if (near) {
        struct bytes quoted = bytes_of_string(near + strlen(NEAR));
        const char *end = strstr((const char *)quoted.data, "\": expected ");
        quoted.size =
            end ? (size_t)((const uint8_t *)end - quoted.data) : quoted.size - (quoted.size > 0);
        struct occurrences found = find(sql, token_next(&quoted).text, 0);
        err->position = found.count == 1 ? found.position : 0;
    } else if (strstr(err->message, "syntax error at end of input")) {
        err->position = (unsigned)sql.size + 1;
    }
}
