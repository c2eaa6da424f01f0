#include <math.h>

#include "base/quote.h"
#include "base/utf8.h"
#include "columnar/geometry.h"
#include "columnar/json.h"
#include "columnar/numeral.h"
#include "columnar/refusal.h"
#include "columnar/scanner.h"
#include "columnar/temporal.h"
#include "columnar/text.h"
#include "columnar/text_nested.h"

enum {
    UUID_SIZE = 16
};

union fixed_value {
    uint8_t bytes[UUID_SIZE];
    float single;
    double real;
    struct interval interval;
};

static enum status parse_boolean(struct bytes text, uint8_t *out) {
    /* False, then true. */
    static const char *const words[] = {"f",  "t",   "false", "true", "0",   "1",
                                        "no", "yes", "n",     "y",    "off", "on"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (bytes_is_nocase(text, words[i])) {
            *out = i % 2;
            return STATUS_OK;
        }
    return STATUS_BAD_VALUE;
}

static enum status parse_not_finite(struct bytes text, enum type_id id, union fixed_value *out) {
    struct reader r = reader_of(text);
    float value = scan_minus(&r) ? -INFINITY : INFINITY;
    if (scan_word(&r, "nan"))
        value = NAN;
    else if (!scan_word(&r, "infinity") && !scan_word(&r, "inf"))
        return STATUS_BAD_VALUE;
    if (id == TYPE_FLOAT)
        out->single = value;
    else
        out->real = value;
    return reader_finished(&r) ? STATUS_OK : STATUS_BAD_VALUE;
}

static enum status parse_number(struct bytes text, const struct type *type,
                                union fixed_value *out) {
    struct numeral n;
    enum status status = numeral_parse(text, &n);
    if (status == STATUS_BAD_VALUE && type_is_real(type->id))
        return parse_not_finite(text, type->id, out);
    return status || numeral_store(&n, type, out) ? status : STATUS_INEXACT;
}

enum status text_parse_double(struct bytes text, double *out) {
    union fixed_value value = {0};
    enum status status = parse_number(text, &(struct type){.id = TYPE_DOUBLE}, &value);
    *out = value.real;
    return status;
}

static uint8_t read_hex_byte(struct reader *r) {
    int high = hex_digit_value((uint8_t)read_le(r, 1));
    int low = hex_digit_value((uint8_t)read_le(r, 1));
    r->failed |= high < 0 || low < 0;
    return (uint8_t)(high * 16 + low);
}

/* Braces are optional, and so is a hyphen after any four digits. */
static enum status parse_uuid(struct bytes text, uint8_t *out) {
    struct reader r = reader_of(text);
    bool braced = scan_char(&r, '{');
    for (size_t i = 0; i < UUID_SIZE; i++) {
        if (i > 0 && i % 2 == 0)
            scan_char(&r, '-');
        out[i] = read_hex_byte(&r);
    }
    return (!braced || scan_char(&r, '}')) && reader_finished(&r) ? STATUS_OK : STATUS_BAD_VALUE;
}

static enum status parse_fixed(struct builder *out, struct bytes text) {
    if (text.size > 0 && (text.data[0] <= ' ' || text.data[text.size - 1] <= ' '))
        text = bytes_trim(text);
    enum type_id id = out->type->id;
    _Alignas(int128) union fixed_value value;
    enum status status;
    if (type_is_number(id))
        status = parse_number(text, out->type, &value);
    else if (id == TYPE_BOOLEAN)
        status = parse_boolean(text, value.bytes);
    else if (id == TYPE_INTERVAL)
        status = interval_parse(text, &value.interval);
    else if (id == TYPE_UUID)
        status = parse_uuid(text, value.bytes);
    else
        status = moment_parse(text, id, out->zone, &value);
    if (!status)
        builder_add_fixed(out, &value);
    return status;
}

/* bytea's hex form: \x00ff. Each decoder writes at most a byte for each that it reads. */
static bool decode_hex(struct reader r, uint8_t *out, size_t *size) {
    if (!scan_char(&r, '\\') || !scan_char(&r, 'x'))
        return false;
    for (*size = 0; r.left > 0 && !r.failed; scan_spaces(&r))
        out[(*size)++] = read_hex_byte(&r);
    return !r.failed;
}

static uint8_t read_escaped_byte(struct reader *r) {
    if (scan_char(r, '\\'))
        return '\\';
    if (scan_char(r, 'x'))
        return read_hex_byte(r);
    int64_t digits = scan_digits(r, 3, 3);
    r->failed |= digits > 377 || digits / 10 % 10 > 7 || digits % 10 > 7;
    return (uint8_t)(digits / 100 * 64 + digits / 10 % 10 * 8 + digits % 10);
}

/* bytea's escape form, a\000\\, and DuckDB's, a\x00. */
static bool decode_escapes(struct reader r, uint8_t *out, size_t *size) {
    for (*size = 0; r.left > 0 && !r.failed;)
        out[(*size)++] = scan_char(&r, '\\') ? read_escaped_byte(&r) : (uint8_t)read_le(&r, 1);
    return !r.failed;
}

/* The hex form with a digit missing, which the escape form would take for a byte and some letters.
 */
static bool is_odd_hex(struct bytes text) {
    size_t at = 2;
    while (at < text.size && hex_digit_value(text.data[at]) >= 0)
        at++;
    return at == text.size && text.size % 2 == 1 && memcmp(text.data, "\\x", 2) == 0;
}

static enum status parse_blob(struct builder *out, struct bytes text) {
    uint8_t *room = buffer_reserve(&out->values, text.size);
    size_t size = 0;
    if (room && !decode_hex(reader_of(text), room, &size) &&
        (is_odd_hex(text) || !decode_escapes(reader_of(text), room, &size)))
        return STATUS_BAD_VALUE;
    out->values.size += size;
    builder_close_value(out);
    return STATUS_OK;
}

/* As PostGIS prints a geometry, or as bytea's hex form. */
static enum status parse_hex_geometry(struct buffer *out, struct bytes text) {
    struct reader r = reader_of(text);
    struct buffer wkb = {0};
    scan_word(&r, "\\x");
    while (r.left > 0 && !r.failed)
        buffer_add_byte(&wkb, read_hex_byte(&r));
    enum status status = r.failed ? STATUS_BAD_VALUE : STATUS_OK;
    out->failed |= wkb.failed;
    if (!status && !wkb.failed)
        status = geometry_from_wkb(out, buffer_bytes(&wkb));
    buffer_free(&wkb);
    return status;
}

static enum status parse_geometry(struct builder *out, struct bytes text) {
    text = bytes_trim(text);
    bool hex = text.size > 0 && (text.data[0] == '0' || text.data[0] == '\\');
    enum status status =
        hex ? parse_hex_geometry(&out->values, text) : geometry_from_wkt(&out->values, text);
    if (!status)
        builder_close_value(out);
    return status;
}

static enum status parse_string(struct builder *out, struct bytes text) {
    if (out->type->id == TYPE_GEOMETRY)
        return parse_geometry(out, text);
    if (out->type->id == TYPE_BLOB)
        return parse_blob(out, text);
    if (!(out->type->id == TYPE_JSON ? json_is_valid(text) : utf8_is_valid(text)))
        return STATUS_BAD_VALUE;
    builder_add_string(out, text);
    return STATUS_OK;
}

enum status text_parse(struct builder *out, struct bytes text, struct error *err) {
    enum layout layout = type_layout(out->type->id);
    enum status status = STATUS_BAD_VALUE;
    if (layout == LAYOUT_FIXED)
        status = parse_fixed(out, text);
    else if (layout == LAYOUT_STRING)
        status = parse_string(out, text);
    else if (text_opens(out->type, text))
        return text_parse_literal(out, text, err);
    if (!status)
        return STATUS_OK;
    if (out->type->id == TYPE_VARCHAR)
        return refuse_text(err, STATUS_BAD_ENCODING, text, "is not valid UTF-8", NULL);
    if (out->type->id == TYPE_GEOMETRY && status == STATUS_INEXACT)
        return refuse_text(err, status, text,
                           "has an SRID, which DuckLake does not keep, or a coordinate that no "
                           "DOUBLE holds exactly",
                           NULL);
    return refuse_text(err, status, text,
                       status == STATUS_INEXACT ? COMPLAINT_INEXACT : COMPLAINT_INVALID, out->type);
}
