#include "columnar/json.h"

#include "base/quote.h"
#include "base/utf8.h"
#include "columnar/scanner.h"

static void skip_spaces(struct reader *r) {
    while (scan_char(r, ' ') || scan_char(r, '\n') || scan_char(r, '\t') || scan_char(r, '\r'))
        continue;
}

/* Four hex digits, or -1. */
static int32_t read_code_unit(struct reader *r) {
    int32_t code = 0;
    for (int i = 0; i < 4; i++) {
        int digit = hex_digit_value((uint8_t)read_le(r, 1));
        if (digit < 0)
            return -1;
        code = code * 16 + digit;
    }
    return code;
}

/* What follows a backslash, or -1. Half a surrogate pair is no character, and DuckDB refuses it. */
static int32_t read_escape(struct reader *r) {
    static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
    if (!scan_char(r, 'u')) {
        const char *found = memchr(letters, (int)read_le(r, 1), sizeof letters - 1);
        return found ? meanings[found - letters] : -1;
    }
    int32_t high = read_code_unit(r);
    if (high < 0xD800 || high > 0xDFFF)
        return high;
    if (high >= 0xDC00 || !scan_char(r, '\\') || !scan_char(r, 'u'))
        return -1;
    int32_t low = read_code_unit(r);
    return low >= 0xDC00 && low <= 0xDFFF ? 0x10000 + (high - 0xD800) * 0x400 + (low - 0xDC00) : -1;
}

bool json_read_string(struct reader *r, struct buffer *out) {
    if (!scan_char(r, '"'))
        return false;
    for (;;) {
        size_t size = 0;
        while (size < r->left && r->at[size] >= ' ' && r->at[size] != '"' && r->at[size] != '\\')
            size++;
        struct bytes plain = read_bytes(r, size);
        if (out)
            buffer_add_bytes(out, plain);
        if (!scan_char(r, '\\'))
            return scan_char(r, '"');
        int32_t code = read_escape(r);
        if (code < 0)
            return false;
        if (out)
            utf8_encode(out, (uint32_t)code);
    }
}

static bool skip_digits(struct reader *r) {
    size_t before = r->left;
    for (; ascii_is_digit(scan_peek(r)); r->left--)
        r->at++;
    return r->left < before;
}

static bool skip_number(struct reader *r) {
    scan_char(r, '-');
    if ((!scan_char(r, '0') && !skip_digits(r)) || (scan_char(r, '.') && !skip_digits(r)))
        return false;
    if (!scan_char(r, 'e') && !scan_char(r, 'E'))
        return true;
    scan_minus(r);
    return skip_digits(r);
}

static bool skip_scalar(struct reader *r) {
    switch (scan_peek(r)) {
    case '"':
        return json_read_string(r, NULL);
    case 't':
        return bytes_is(read_bytes(r, 4), "true");
    case 'f':
        return bytes_is(read_bytes(r, 5), "false");
    case 'n':
        return bytes_is(read_bytes(r, 4), "null");
    default:
        return skip_number(r);
    }
}

static bool skip_key(struct reader *r) {
    skip_spaces(r);
    bool named = json_read_string(r, NULL);
    skip_spaces(r);
    return named && scan_char(r, ':');
}

bool json_skip_value(struct reader *r) {
    uint8_t closers[JSON_MAX_DEPTH];
    size_t depth = 0;
    do {
        if (depth > 0 && closers[depth - 1] == '}' && !skip_key(r))
            return false;
        skip_spaces(r);
        bool object = scan_char(r, '{');
        if (object || scan_char(r, '[')) {
            if (depth == JSON_MAX_DEPTH)
                return false;
            closers[depth++] = object ? '}' : ']';
            skip_spaces(r);
            if (scan_peek(r) != closers[depth - 1])
                continue;
        } else if (!skip_scalar(r)) {
            return false;
        }
        for (; depth > 0; depth--) {
            skip_spaces(r);
            if (scan_char(r, ','))
                break;
            if (!scan_char(r, closers[depth - 1]))
                return false;
        }
    } while (depth > 0);
    return true;
}

bool json_is_valid(struct bytes text) {
    struct reader r = reader_of(text);
    bool valid = json_skip_value(&r);
    skip_spaces(&r);
    return valid && reader_finished(&r) && utf8_is_valid(text);
}
