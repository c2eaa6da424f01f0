#include "protocols/flight/metadata/pattern.h"

#include <stdio.h>

static int fold(char c) {
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

static const char *next_character(const char *text) {
    do
        text++;
    while ((*text & 0xC0) == 0x80);
    return text;
}

/* Only the latest % need ever take more, so there is one place to go back to. */
bool pattern_matches(const char *pattern, const char *name) {
    const char *after_run = NULL, *run_end = NULL;
    if (!pattern)
        return true;
    while (*name) {
        bool escapes =
            pattern[0] == '\\' && (pattern[1] == '%' || pattern[1] == '_' || pattern[1] == '\\');
        if (*pattern == '%') {
            after_run = ++pattern;
            run_end = name;
        } else if (*pattern == '_') {
            pattern++;
            name = next_character(name);
        } else if (fold(pattern[escapes]) == fold(*name)) {
            pattern += 1 + escapes;
            name++;
        } else if (after_run) {
            pattern = after_run;
            name = run_end = next_character(run_end);
        } else {
            return false;
        }
    }
    while (*pattern == '%')
        pattern++;
    return !*pattern;
}

bool pattern_matches_table(const char *pattern, const char *catalog, const char *schema,
                           const char *table) {
    char name[PATTERN_MAX_SIZE]; /* of which each part takes at most a quarter */
    (void)snprintf(name, sizeof name, "%s.%s.%s", catalog, schema, table);
    return pattern_matches(pattern, name);
}

enum status pattern_read(const struct request *request, bool present, ProtobufCBinaryData field,
                         const char *what, const char **out, struct error *err) {
    *out = NULL;
    if (field.len > PATTERN_MAX_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "%s is over %d bytes long", what, PATTERN_MAX_SIZE);
    return present ? protobuf_text(field, what, call_arena(request->call), out, err) : STATUS_OK;
}
