#include "formats/csv/csv_writer.h"

#include "columnar/text.h"

static bool needs_quotes(struct bytes field, bool alone, const struct csv_format *format) {
    /* Alone on its line, \. would end the data of a PostgreSQL COPY. */
    if (bytes_is(field, format->null) || (alone && bytes_is(field, "\\.")))
        return true;
    for (size_t i = 0; i < field.size; i++) {
        char c = (char)field.data[i];
        if (c == format->delimiter || c == format->quote || c == '\n' || c == '\r')
            return true;
    }
    return false;
}

static bool needs_escape(uint8_t c, const struct csv_format *format) {
    return (char)c == format->quote || (char)c == format->escape;
}

/* Quotes in place the field that begins at `start`, since most fields need no copy at all. */
static void finish_field(struct buffer *out, size_t start, bool alone, bool force,
                         const struct csv_format *format) {
    if (!buffer_reserve(out, 1))
        return;
    if (!force && !needs_quotes(bytes_of(out->data + start, out->size - start), alone, format))
        return;
    size_t end = out->size, extra = 2;
    for (size_t i = start; i < end; i++)
        extra += needs_escape(out->data[i], format);
    if (!buffer_reserve(out, extra))
        return;
    out->size += extra;
    uint8_t *to = out->data + out->size;
    *--to = (uint8_t)format->quote;
    while (end > start) {
        uint8_t c = out->data[--end];
        *--to = c;
        if (needs_escape(c, format))
            *--to = (uint8_t)format->escape;
    }
    *--to = (uint8_t)format->quote;
}

void csv_write_header(struct buffer *out, const struct schema *schema,
                      const struct csv_format *format) {
    for (size_t i = 0; i < schema->count; i++) {
        if (i > 0)
            buffer_add_byte(out, (uint8_t)format->delimiter);
        size_t start = out->size;
        buffer_add_string(out, schema->fields[i].name);
        finish_field(out, start, schema->count == 1, false, format);
    }
    buffer_add_byte(out, '\n');
}

void csv_write_row(struct buffer *out, const struct batch *batch, size_t row,
                   const struct csv_format *format) {
    size_t count = batch->schema->count;
    for (size_t i = 0; i < count; i++) {
        const struct array *column = &batch->columns[i];
        if (i > 0)
            buffer_add_byte(out, (uint8_t)format->delimiter);
        if (array_is_null(column, row)) {
            buffer_add_string(out, format->null);
            continue;
        }
        size_t start = out->size;
        (format->spell ? format->spell : text_format_in)(out, column, row, format->zone);
        finish_field(out, start, count == 1, format->force_quote && format->force_quote[i], format);
    }
    buffer_add_byte(out, '\n');
}

void csv_write_batch(struct buffer *out, const struct batch *batch,
                     const struct csv_format *format) {
    for (size_t row = 0; row < batch->rows; row++)
        csv_write_row(out, batch, row, format);
}
