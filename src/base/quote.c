#include "base/quote.h"

#include "base/utf8.h"

static void quote_doubling(struct buffer *out, const char *text, char mark) {
    buffer_add_byte(out, (uint8_t)mark);
    for (const char *found; (found = strchr(text, mark)); text = found + 1) {
        buffer_add(out, text, (size_t)(found - text) + 1);
        buffer_add_byte(out, (uint8_t)mark);
    }
    buffer_add_string(out, text);
    buffer_add_byte(out, (uint8_t)mark);
}

void quote_sql_name(struct buffer *out, const char *name) {
    quote_doubling(out, name, '"');
}

void quote_sql_string(struct buffer *out, const char *text) {
    quote_doubling(out, text, '\'');
}

static void escape_json(struct buffer *out, struct bytes text) {
    static const char letters['\\' + 1] = {
        ['"'] = '"',  ['\\'] = '\\', ['\b'] = 'b', ['\f'] = 'f',
        ['\n'] = 'n', ['\r'] = 'r',  ['\t'] = 't',
    };
    size_t plain = 0;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        buffer_add(out, text.data + plain, i - plain);
        plain = i + 1;
        if (letters[c])
            buffer_add(out, (char[]){'\\', letters[c]}, 2);
        else
            buffer_printf(out, "\\u%04x", c);
    }
    buffer_add(out, text.data + plain, text.size - plain);
}

void quote_json(struct buffer *out, struct bytes text) {
    buffer_add_byte(out, '"');
    for (struct reader r = reader_of(text); r.left > 0;) {
        escape_json(out, read_bytes(&r, utf8_valid_prefix(bytes_of(r.at, r.left))));
        if (r.left > 0) {
            (void)read_bytes(&r, 1);
            utf8_encode(out, 0xFFFD);
        }
    }
    buffer_add_byte(out, '"');
}

void quote_hex(struct buffer *out, struct bytes bytes) {
    static const uint8_t digits[] = "0123456789abcdef";
    uint8_t *room = buffer_reserve(out, bytes.size * 2);
    if (!room)
        return;
    for (size_t i = 0; i < bytes.size; i++) {
        room[2 * i] = digits[bytes.data[i] >> 4];
        room[2 * i + 1] = digits[bytes.data[i] & 15];
    }
    out->size += bytes.size * 2;
}
