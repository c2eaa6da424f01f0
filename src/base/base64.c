#include "base/base64.h"

static const char alphabet[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct buffer *out, struct bytes data) {
    for (struct reader r = reader_of(data); r.left > 0;) {
        size_t count = MIN(r.left, 3);
        uint32_t group = (uint32_t)read_be(&r, count) << (8 * (3 - count));
        char text[4] = {'=', '=', '=', '='};
        for (size_t i = 0; i <= count; i++)
            text[i] = alphabet[(group >> (18 - 6 * i)) & 63];
        buffer_add(out, text, sizeof text);
    }
}

/* Four characters, of which those after the first `count + 1` are padding. */
static bool decode_group(struct buffer *out, const uint8_t *text, size_t count) {
    uint32_t group = 0;
    for (size_t i = 0; i <= count; i++) {
        const char *found = memchr(alphabet, text[i], 64);
        if (!found)
            return false;
        group |= (uint32_t)(found - alphabet) << (18 - 6 * i);
    }
    size_t spare_bits = 8 * (3 - count);
    buffer_add_be(out, group >> spare_bits, count);
    return (group & ((1U << spare_bits) - 1)) == 0;
}

bool base64_decode(struct buffer *out, struct bytes text) {
    size_t start = out->size;
    bool valid = text.size % 4 == 0;
    for (size_t at = 0; valid && at < text.size; at += 4) {
        const uint8_t *group = text.data + at;
        size_t count = 3;
        if (at + 4 == text.size && group[3] == '=')
            count = group[2] == '=' ? 1 : 2;
        valid = decode_group(out, group, count);
    }
    if (valid && !out->failed)
        return true;
    out->size = start;
    return false;
}
