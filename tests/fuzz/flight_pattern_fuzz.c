/* A pattern, a zero and a name. The matcher must agree with one that tries every way. */
#include <assert.h>
#include <ctype.h>

#include "base/utf8.h"
#include "protocols/flight/metadata/pattern.h"

enum {
    MOST = 128
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* `reached[i]` says whether the pattern so far can match the name's first i bytes. */
static bool matches_slowly(const char *pattern, const char *name) {
    size_t size = strlen(name);
    bool reached[MOST + 1] = {true};
    for (; *pattern; pattern++) {
        bool plain = *pattern == '\\' && pattern[1] && strchr("%_\\", pattern[1]);
        char c = *(pattern += plain);
        bool next[MOST + 1] = {false};
        for (size_t from = 0; from <= size; from++)
            for (size_t to = from, characters = 0; reached[from] && to <= size; to++) {
                bool whole = (name[to] & 0xC0) != 0x80;
                characters += whole && to > from;
                if (!plain && (c == '%' || c == '_'))
                    next[to] |= whole && (c == '%' || characters == 1);
                else
                    next[to] |=
                        to == from + 1 && tolower((uint8_t)c) == tolower((uint8_t)name[from]);
            }
        memcpy(reached, next, sizeof next);
    }
    return reached[size];
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char text[MOST + 2] = {0};
    if (size == 0 || size > MOST || !utf8_is_valid(bytes_of(data, size)))
        return 0;
    memcpy(text, data, size);
    const char *name = text + strlen(text) + 1;
    assert(pattern_matches(text, name) == matches_slowly(text, name));
    return 0;
}
