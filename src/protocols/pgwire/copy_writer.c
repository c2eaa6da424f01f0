#include "protocols/pgwire/copy_writer.h"

#include "formats/csv/csv_writer.h"
#include "protocols/pgwire/copy_reader.h"
#include "protocols/pgwire/encode.h"

static struct csv_format csv_format_of(const struct copy_options *options) {
    return (struct csv_format){.delimiter = options->delimiter,
                               .quote = options->quote,
                               .escape = options->escape,
                               .null = options->null,
                               .force_quote = options->force_quote,
                               .spell = pg_encode_text};
}

/* What follows a backslash to stand for the byte, or 0 if it needs none. */
static uint8_t escape_of(uint8_t c, char delimiter) {
    if (c >= '\b' && c <= '\r')
        return (uint8_t) "btnvfr"[c - '\b'];
    return c == '\\' || (char)c == delimiter ? c : 0;
}

/* Escapes in place the field that begins at `start`. */
static void escape_field(struct buffer *out, size_t start, char delimiter) {
    size_t end = out->size, extra = 0;
    for (size_t i = start; i < end; i++)
        extra += escape_of(out->data[i], delimiter) != 0;
    if (extra == 0 || !buffer_reserve(out, extra))
        return;
    out->size += extra;
    for (uint8_t *to = out->data + out->size; end > start;) {
        uint8_t c = out->data[--end], escape = escape_of(c, delimiter);
        *--to = escape ? escape : c;
        if (escape)
            *--to = '\\';
    }
}

void copy_write_header(struct buffer *out, const struct schema *columns,
                       const struct copy_options *options) {
    if (options->format == COPY_BINARY) {
        buffer_add(out, COPY_BINARY_SIGNATURE, sizeof COPY_BINARY_SIGNATURE);
        buffer_add_zeros(out, 8); /* no flags, no extension */
        return;
    }
    if (options->header == COPY_NO_HEADER)
        return;
    if (options->format == COPY_CSV) {
        struct csv_format format = csv_format_of(options);
        csv_write_header(out, columns, &format);
        return;
    }
    for (size_t i = 0; i < columns->count; i++) {
        size_t start = out->size;
        buffer_add_string(out, columns->fields[i].name);
        escape_field(out, start, options->delimiter);
        buffer_add_byte(out, i + 1 < columns->count ? (uint8_t)options->delimiter : '\n');
    }
}

void copy_write_trailer(struct buffer *out, const struct copy_options *options) {
    if (options->format == COPY_BINARY)
        buffer_add_be(out, UINT16_MAX, 2);
}

void copy_write_line(struct buffer *out, const struct batch *batch, size_t row,
                     const struct copy_options *options, struct zone zone) {
    if (options->format == COPY_CSV) {
        struct csv_format format = csv_format_of(options);
        format.zone = zone;
        csv_write_row(out, batch, row, &format);
        return;
    }
    size_t count = batch->schema->count;
    for (size_t i = 0; i < count; i++) {
        size_t start = out->size;
        if (array_is_null(&batch->columns[i], row)) {
            buffer_add_string(out, options->null);
        } else {
            pg_encode_text(out, &batch->columns[i], row, zone);
            escape_field(out, start, options->delimiter);
        }
        buffer_add_byte(out, i + 1 < count ? (uint8_t)options->delimiter : '\n');
    }
}
