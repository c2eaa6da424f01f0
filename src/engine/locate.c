/* DuckDB shows where an error is only by quoting the line, or a part of it, above a caret:
 *
 *     LINE 2: ...a, b FROM FROM t...
 *                          ^
 */
#include <stdlib.h>

#include "engine/internal.h"

#define LINE_MARK "\n\nLINE "
#define ELLIPSIS "..."

static const char *start_of_line(const char *sql, unsigned long number) {
    for (; sql && number > 1; number--)
        sql = (sql = strchr(sql, '\n')) ? sql + 1 : NULL;
    return sql;
}

/* The bytes of so many columns. SIZE_MAX if a character may be wider or narrower than one. */
static size_t size_of_columns(struct bytes text, size_t columns) {
    enum {
        FIRST_COMBINING_LEAD = 0xCC /* U+0300 */
    };
    size_t size = 0;
    for (; columns > 0; columns--) {
        if (size >= text.size || text.data[size] >= FIRST_COMBINING_LEAD)
            return SIZE_MAX;
        size += text.data[size] < 0x80 ? 1 : 2;
    }
    return size;
}

unsigned failure_locate(const char *message, const char *sql) {
    const char *mark = message ? strstr(message, LINE_MARK) : NULL;
    const char *quote = mark ? strstr(mark, ": ") : NULL;
    const char *below = quote ? strchr(quote, '\n') : NULL;
    const char *caret = below ? strchr(below, '^') : NULL;
    if (!caret)
        return 0;
    quote += strlen(": ");
    if (strncmp(quote, ELLIPSIS, strlen(ELLIPSIS)) == 0)
        quote += strlen(ELLIPSIS);
    struct bytes part = bytes_of(quote, (size_t)(below - quote));
    if (part.size >= strlen(ELLIPSIS) &&
        bytes_is(bytes_of(below - strlen(ELLIPSIS), strlen(ELLIPSIS)), ELLIPSIS))
        part.size -= strlen(ELLIPSIS);
    size_t indent = (size_t)(quote - strstr(mark, "LINE"));
    size_t within = size_of_columns(part, (size_t)(caret - below - 1) - indent);
    const char *line = start_of_line(sql, strtoul(mark + strlen(LINE_MARK), NULL, 10));
    const char *found = line ? memmem(line, strcspn(line, "\n"), part.data, part.size) : NULL;
    return found && within != SIZE_MAX ? (unsigned)((size_t)(found - sql) + within + 1) : 0;
}
