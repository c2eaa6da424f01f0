#include "sql/pg/quoting.h"

#include "engine/scalar.h"
#include "sql/pg/functions.h"
#include "sql/syntax/token.h"

/* Those that PostgreSQL quotes, and then those that only DuckDB reserves. */
static const char keywords[] =
    " all analyse analyze and any array as asc asymmetric authorization between bigint binary bit"
    " boolean both case cast char character check coalesce collate collation column concurrently"
    " constraint create cross current_catalog current_date current_role current_schema"
    " current_time current_timestamp current_user dec decimal default deferrable desc distinct do"
    " else end except exists extract false fetch float for foreign freeze from full grant greatest"
    " group grouping having ilike in initially inner inout int integer intersect interval into is"
    " isnull join lateral leading least left like limit localtime localtimestamp national natural"
    " nchar none normalize not notnull null nullif numeric offset on only or order out outer"
    " overlaps overlay placing position precision primary real references returning right row"
    " select session_user setof similar smallint some substring symmetric table tablesample then"
    " time timestamp to trailing treat trim true union unique user using values varchar variadic"
    " verbose when where window with xmlattributes xmlconcat xmlelement xmlexists xmlforest"
    " xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable"
    " anti asof at by describe glob lambda pivot pivot_longer pivot_wider positional qualify semi"
    " show summarize unpack unpivot ";

static bool is_plain(struct bytes name) {
    char word[32] = " ";
    for (size_t i = 0; i < name.size; i++) {
        uint8_t c = name.data[i];
        if ((c < 'a' || c > 'z') && c != '_' && (i == 0 || !ascii_is_digit(c)))
            return false;
    }
    if (name.size == 0 || name.size + 3 > sizeof word)
        return name.size > 0;
    memcpy(word + 1, name.data, name.size);
    word[name.size + 1] = ' ';
    return !strstr(keywords, word);
}

static void add_doubling(struct buffer *out, struct bytes text, const char *doubled) {
    for (size_t i = 0; i < text.size; i++) {
        if (text.data[i] != 0 && strchr(doubled, text.data[i]))
            buffer_add_byte(out, text.data[i]);
        buffer_add_byte(out, text.data[i]);
    }
}

void pg_quote_name(struct buffer *out, struct bytes name) {
    if (is_plain(name)) {
        buffer_add_bytes(out, name);
        return;
    }
    buffer_add_byte(out, '"');
    add_doubling(out, name, "\"");
    buffer_add_byte(out, '"');
}

static void quote_literal(struct buffer *out, struct bytes text) {
    buffer_add_string(out, memchr(text.data, '\\', text.size) ? "E'" : "'");
    add_doubling(out, text, "'\\");
    buffer_add_byte(out, '\'');
}

enum status pg_split_name(struct builder *parts, struct bytes text, struct error *err) {
    struct bytes rest = text;
    struct token token;
    do {
        token = token_next(&rest);
        if (token.kind != TOKEN_WORD && token.kind != TOKEN_QUOTED_NAME)
            break;
        size_t start = parts->values.size;
        token_decode(token, &parts->values);
        for (size_t i = start; token.kind == TOKEN_WORD && i < parts->values.size; i++)
            if (parts->values.data[i] >= 'A' && parts->values.data[i] <= 'Z')
                parts->values.data[i] += 'a' - 'A';
        builder_close_value(parts);
        token = token_next(&rest);
        if (token.kind == TOKEN_END)
            return STATUS_OK;
    } while (token_is(token, "."));
    return error_set(err, STATUS_INVALID, "string is not a valid identifier: \"%.*s\"",
                     BYTES_ARG(text));
}

static enum status format_value(struct buffer *out, uint8_t type, const struct array *values,
                                size_t index, struct error *err) {
    bool null = array_is_null(values, index);
    struct bytes text = array_string(values, index);
    if (type == 'I' && null)
        return error_set(err, STATUS_INVALID,
                         "null values cannot be formatted as an SQL identifier");
    if (type == 'I')
        pg_quote_name(out, text);
    else if (type == 'L' && !null)
        quote_literal(out, text);
    else
        buffer_add_bytes(out, type == 'L' ? bytes_of_string("NULL") : text);
    return STATUS_OK;
}

enum status pg_format(struct buffer *out, struct bytes template, const struct array *values,
                      size_t first, size_t count, struct error *err) {
    struct reader r = reader_of(template);
    for (size_t next = 0; r.left > 0;) {
        uint8_t c = (uint8_t)read_le(&r, 1);
        if (c != '%' || (c = (uint8_t)read_le(&r, 1)) == '%') {
            buffer_add_byte(out, c);
            continue;
        }
        if (ascii_is_digit(c) && r.left > 0 && *r.at == '$') {
            next = (size_t)(c - '1');
            c = (uint8_t)read_be(&r, 2);
        }
        if (c != 's' && c != 'I' && c != 'L')
            return error_set(err, STATUS_INVALID,
                             "format() takes %%s, %%I, %%L and %%%%, with a position but no width");
        if (next >= count)
            return error_set(err, STATUS_INVALID, "too few arguments for format()");
        if (format_value(out, c, values, first + next++, err))
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status compute_name(void *context, const struct array *arguments, size_t row,
                                struct builder *out, struct error *err) {
    (void)context, (void)err;
    pg_quote_name(&out->values, array_string(arguments, row));
    builder_close_value(out);
    return STATUS_OK;
}

static enum status compute_parts(void *context, const struct array *arguments, size_t row,
                                 struct builder *out, struct error *err) {
    (void)context;
    enum status status = pg_split_name(out->children, array_string(arguments, row), err);
    builder_close_value(out);
    return status;
}

static enum status compute_format(void *context, const struct array *arguments, size_t row,
                                  struct builder *out, struct error *err) {
    (void)context;
    const int32_t *range = &arguments[1].offsets[row];
    enum status status =
        pg_format(&out->values, array_string(arguments, row), arguments[1].children,
                  (size_t)range[0], (size_t)(range[1] - range[0]), err);
    builder_close_value(out);
    return status;
}

enum status pg_add_quoting(struct engine *engine, struct error *err) {
    static const struct engine_scalar scalars[] = {
        {"__weir_pg_quote", compute_name, TEXT, {TEXT}, .pure = true},
        {"__weir_pg_split", compute_parts, TEXTS, {TEXT}, .pure = true},
        {"__weir_pg_format", compute_format, TEXT, {TEXT, TEXTS}, .pure = true},
    };
    enum status status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < COUNT_OF(scalars); i++)
        status = engine_add_scalar(engine, &scalars[i], err);
    return status;
}
