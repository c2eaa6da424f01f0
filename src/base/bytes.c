#include "base/bytes.h"

#include <stdlib.h>

static uint8_t fold(uint8_t c) {
    return c >= 'A' && c <= 'Z' ? c | 0x20 : c;
}

bool bytes_is_nocase(struct bytes a, const char *string) {
    for (size_t i = 0; i < a.size; i++)
        if (!string[i] || fold(a.data[i]) != fold((uint8_t)string[i]))
            return false;
    return !string[a.size];
}

struct bytes bytes_trim(struct bytes text) {
    while (text.size > 0 && ascii_is_space(text.data[0]))
        text.data++, text.size--;
    while (text.size > 0 && ascii_is_space(text.data[text.size - 1]))
        text.size--;
    return text;
}

char *bytes_to_string(struct bytes text) {
    char *copy = malloc(text.size + 1);
    if (!copy)
        return NULL;
    if (text.size > 0)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}

const char *read_string(struct reader *r) {
    const uint8_t *end = r->failed || r->left == 0 ? NULL : memchr(r->at, 0, r->left);
    if (!end) {
        r->failed = true;
        return "";
    }
    return (const char *)read_bytes(r, (size_t)(end - r->at) + 1).data;
}
