/* COPY's text and CSV formats. A first pass, which can stop and resume at any byte, finds the end
 * of a line; a second splits the whole line into fields. */
#include <assert.h>

#include "base/quote.h"
#include "columnar/text.h"
#include "protocols/pgwire/copy_reader_internal.h"

static bool is_csv(const struct copy_reader *reader) {
    return reader->config.options->format == COPY_CSV;
}

void copy_text_begin(struct copy_reader *reader) {
    reader->text.null = bytes_of_string(reader->config.options->null);
    reader->text.header_read = reader->config.options->header == COPY_NO_HEADER;
    reader->text.plain = true;
}

/* ---- Fields. ---- */

struct line {
    const uint8_t *at, *end;
    bool more; /* whether a field is left, be it empty */
};

struct text_field {
    struct bytes value;
    bool is_null, quoted;
};

static struct bytes take_until(struct line *line, const uint8_t *stop) {
    struct bytes taken = bytes_of(line->at, (size_t)(stop - line->at));
    line->more = stop < line->end;
    line->at = stop + line->more;
    return taken;
}

static inline void take_plain(const struct copy_reader *reader, struct line *line,
                              struct text_field *out) {
    const uint8_t *stop =
        memchr(line->at, reader->config.options->delimiter, (size_t)(line->end - line->at));
    out->value = take_until(line, stop ? stop : line->end);
    out->is_null = bytes_equal(out->value, reader->text.null);
}

/* *at is just past a backslash, and before `end`. */
static uint8_t read_escape(const uint8_t **at, const uint8_t *end) {
    static const char letters[] = "bfnrtv", meanings[] = "\b\f\n\r\t\v";
    unsigned c = *(*at)++;
    if (c >= '0' && c <= '7') {
        c -= '0';
        for (int i = 0; i < 2 && *at < end && **at >= '0' && **at <= '7'; i++)
            c = c * 8 + (*(*at)++ - '0');
    } else if (c == 'x' && *at < end && hex_digit_value(**at) >= 0) {
        c = (unsigned)hex_digit_value(*(*at)++);
        if (*at < end && hex_digit_value(**at) >= 0)
            c = c * 16 + (unsigned)hex_digit_value(*(*at)++);
    } else {
        const char *letter = memchr(letters, (int)c, sizeof letters - 1);
        c = letter ? (unsigned)meanings[letter - letters] : c;
    }
    return (uint8_t)c;
}

/* `room` holds a whole line. */
static enum status take_escaped(const struct copy_reader *reader, struct line *line, uint8_t *room,
                                struct text_field *out, struct error *err) {
    uint8_t delimiter = (uint8_t)reader->config.options->delimiter;
    const uint8_t *at = line->at;
    size_t size = 0;
    bool has_marker = false;
    while (at < line->end && *at != delimiter) {
        if (*at++ != '\\') {
            room[size++] = at[-1];
        } else if (at < line->end) {
            has_marker |= *at == '.';
            room[size++] = read_escape(&at, line->end);
        }
    }
    if (has_marker)
        return copy_refuse(reader, err, STATUS_MALFORMED,
                           "the end marker \\. is not alone on its line");
    out->is_null = bytes_equal(take_until(line, at), reader->text.null);
    out->value = bytes_of(room, size);
    return STATUS_OK;
}

/* Quotes may open and close anywhere in a field. The first pass saw to it that they do close. */
static void take_quoted(const struct copy_reader *reader, struct line *line, uint8_t *room,
                        struct text_field *out) {
    const struct copy_options *options = reader->config.options;
    uint8_t quote = (uint8_t)options->quote, escape = (uint8_t)options->escape;
    uint8_t delimiter = (uint8_t)options->delimiter;
    const uint8_t *at = line->at, *end = line->end;
    size_t size = 0;
    bool inside = false;
    while (at < end && (inside || *at != delimiter)) {
        uint8_t c = *at++;
        if (inside && c == escape && at < end && (*at == quote || *at == escape)) {
            room[size++] = *at++;
        } else if (c == quote) {
            inside = !inside;
            out->quoted = true;
        } else {
            room[size++] = c;
        }
    }
    take_until(line, at);
    out->value = bytes_of(room, size);
    out->is_null = !out->quoted && bytes_equal(out->value, reader->text.null);
}

static inline enum status take_field(struct copy_reader *reader, struct line *line,
                                     struct text_field *out, struct error *err) {
    out->quoted = false;
    if (reader->text.plain)
        take_plain(reader, line, out);
    else if (is_csv(reader))
        take_quoted(reader, line, reader->text.field.data, out);
    else
        return take_escaped(reader, line, reader->text.field.data, out, err);
    return STATUS_OK;
}

static inline bool means_null(const struct copy_reader *reader, size_t column,
                              const struct text_field *field) {
    const struct copy_options *options = reader->config.options;
    if (field->is_null)
        return !options->force_not_null || !options->force_not_null[column];
    return field->quoted && options->force_null && options->force_null[column] &&
           bytes_equal(field->value, reader->text.null);
}

/* ---- Whole lines. ---- */

static enum status read_row(struct copy_reader *reader, struct line line, struct error *err) {
    const struct schema *columns = reader->config.columns;
    size_t size = (size_t)(line.end - line.at);
    for (size_t i = 0; i < columns->count; i++) {
        struct text_field field;
        if (!line.more)
            return copy_refuse(reader, err, STATUS_MALFORMED, "missing data for column \"%s\"",
                               columns->fields[i].name);
        if (take_field(reader, &line, &field, err))
            return error_status(err);
        if (means_null(reader, i, &field))
            builder_add_null(&reader->builder.columns[i]);
        else if (text_parse(&reader->builder.columns[i], field.value, err))
            return copy_blame_column(reader, i, err);
    }
    if (line.more)
        return copy_refuse(reader, err, STATUS_MALFORMED, "extra data after the last column");
    return copy_end_row(reader, size, err);
}

static enum status match_header(struct copy_reader *reader, struct line line, struct error *err) {
    const struct schema *columns = reader->config.columns;
    size_t count = 0;
    for (; line.more; count++) {
        struct text_field field;
        if (take_field(reader, &line, &field, err))
            return error_status(err);
        if (count < columns->count &&
            (field.is_null || !bytes_is_nocase(field.value, columns->fields[count].name)))
            return copy_refuse(reader, err, STATUS_MALFORMED,
                               "field %zu of the header is \"%.*s\", not \"%s\"", count + 1,
                               (int)MIN(field.value.size, 100), (const char *)field.value.data,
                               columns->fields[count].name);
    }
    if (count != columns->count)
        return copy_refuse(reader, err, STATUS_MALFORMED, "the header has %zu fields, not %zu",
                           count, columns->count);
    return STATUS_OK;
}

/* `tail` completes whatever was carried over. */
static enum status read_line(struct copy_reader *reader, struct bytes tail, struct error *err) {
    struct copy_text_state *state = &reader->text;
    struct bytes text = tail;
    if (copy_check_row_size(reader, reader->carried.size + tail.size, err))
        return error_status(err);
    if (reader->carried.size > 0) {
        buffer_add_bytes(&reader->carried, tail);
        text = buffer_bytes(&reader->carried);
        reader->carried.size = 0;
    }
    if (reader->carried.failed || (!state->plain && !buffer_reserve(&state->field, text.size + 1)))
        return error_no_memory(err);

    assert(text.data);
    struct line line = {text.data, text.data + text.size, .more = true};
    enum status status = STATUS_OK;
    if (bytes_is(text, "\\."))
        reader->ended = true;
    else if (state->header_read)
        status = read_row(reader, line, err);
    else if (reader->config.options->header == COPY_HEADER_MATCH)
        status = match_header(reader, line, err);
    state->header_read = state->plain = true;
    reader->line += 1 + state->inner_lines;
    state->inner_lines = 0;
    return status;
}

/* ---- Finding lines. ---- */

typedef uint8_t byte_vector __attribute__((vector_size(16)));
typedef uint64_t word_vector __attribute__((vector_size(16)));

/* The first LF, CR, `a` or `b`; else `end`. Both x86-64 and arm64 always have 16-byte vectors. */
static inline const uint8_t *find_special(const uint8_t *at, const uint8_t *end, uint8_t a,
                                          uint8_t b) {
    for (; end - at >= (ptrdiff_t)sizeof(byte_vector); at += sizeof(byte_vector)) {
        byte_vector v;
        memcpy(&v, at, sizeof v);
        word_vector hits = (word_vector)((v == '\n') | (v == '\r') | (v == a) | (v == b));
        if (hits[0] | hits[1])
            return hits[0] ? at + __builtin_ctzll(hits[0]) / 8
                           : at + 8 + __builtin_ctzll(hits[1]) / 8;
    }
    while (at < end && *at != '\n' && *at != '\r' && *at != a && *at != b)
        at++;
    return at;
}

/* The first LF or CR that is neither quoted nor escaped; else `end`. */
static const uint8_t *find_line_end(struct copy_reader *reader, const uint8_t *at,
                                    const uint8_t *end) {
    struct copy_text_state *state = &reader->text;
    bool csv = is_csv(reader);
    uint8_t quote = csv ? (uint8_t)reader->config.options->quote : '\\';
    uint8_t escape = csv ? (uint8_t)reader->config.options->escape : '\\';
    for (; at < end; at++) {
        if (!state->escaping && (at = find_special(at, end, quote, escape)) == end)
            break;
        bool is_break = *at == '\n' || *at == '\r';
        if (is_break && !state->escaping && !state->in_quotes)
            break;
        state->plain = false;
        state->inner_lines += *at == '\n';
        if (state->escaping)
            state->escaping = false;
        else if (csv && *at == quote)
            state->in_quotes = !state->in_quotes; /* a doubled quote closes and reopens */
        else if (*at == escape)
            state->escaping = !csv || state->in_quotes;
    }
    return at;
}

static enum status end_line(struct copy_reader *reader, struct bytes tail, enum line_ending ending,
                            struct error *err) {
    struct copy_text_state *state = &reader->text;
    if (state->ending == EOL_UNKNOWN)
        state->ending = ending;
    if (ending == state->ending)
        return read_line(reader, tail, err);
    if (copy_check_row_size(reader, reader->carried.size + tail.size, err))
        return error_status(err);
    return copy_refuse(reader, err, STATUS_MALFORMED,
                       "the line ends differently from the first; a %s within a value must be %s",
                       ending == EOL_LF ? "newline" : "carriage return",
                       is_csv(reader) ? "quoted" : "escaped");
}

static enum status carry(struct copy_reader *reader, struct bytes start, struct error *err) {
    if (copy_check_row_size(reader, reader->carried.size + start.size, err))
        return error_status(err);
    buffer_add_bytes(&reader->carried, start);
    return buffer_check(&reader->carried, err);
}

/* *at is just past a CR, and in the input. Passes over an LF that belongs to it. */
static enum line_ending ending_after_cr(const struct copy_reader *reader, const uint8_t **at) {
    if (**at != '\n' || reader->text.ending == EOL_CR)
        return EOL_CR;
    ++*at;
    return EOL_CRLF;
}

enum status copy_text_feed(struct copy_reader *reader, struct bytes data, struct error *err) {
    if (data.size == 0)
        return STATUS_OK;
    const uint8_t *at = data.data, *end = at + data.size;
    if (reader->text.after_cr) {
        reader->text.after_cr = false;
        if (end_line(reader, bytes_of("", 0), ending_after_cr(reader, &at), err))
            return error_status(err);
    }
    while (at < end && !reader->ended) {
        const uint8_t *stop = find_line_end(reader, at, end);
        struct bytes tail = bytes_of(at, (size_t)(stop - at));
        if (stop == end || (*stop == '\r' && stop + 1 == end)) {
            reader->text.after_cr = stop < end;
            return carry(reader, tail, err);
        }
        at = stop + 1;
        if (end_line(reader, tail, *stop == '\n' ? EOL_LF : ending_after_cr(reader, &at), err))
            return error_status(err);
    }
    /* The marker may have been meant as a value, so dropping what follows could lose rows. */
    if (bytes_trim(bytes_of(at, (size_t)(end - at))).size > 0)
        return error_set(err, STATUS_MALFORMED, "COPY data continues after its end marker \\.");
    return STATUS_OK;
}

enum status copy_text_finish(struct copy_reader *reader, struct error *err) {
    struct copy_text_state *state = &reader->text;
    if (state->after_cr)
        return end_line(reader, bytes_of("", 0), EOL_CR, err);
    if (state->in_quotes)
        return copy_refuse(reader, err, STATUS_MALFORMED, "a quoted field never ends");
    if (reader->carried.size > 0)
        return read_line(reader, bytes_of("", 0), err);
    if (!state->header_read && reader->config.options->header == COPY_HEADER_MATCH)
        return copy_refuse(reader, err, STATUS_MALFORMED, "the header is missing");
    return STATUS_OK;
}
