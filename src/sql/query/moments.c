#include "sql/query/moments.h"

#include "base/quote.h"
#include "columnar/text.h"
#include "sql/syntax/parser.h"

#define EARLIEST "CAST('1970-01-01' AS TIMESTAMPTZ)"
#define LATEST "CAST('9999-01-01' AS TIMESTAMPTZ)"

struct settling {
    struct buffer *out;
    const uint8_t *copied; /* the text before this is in `out` */
    const struct batch *values;
    struct field *types;
};

/* Copies what precedes the text; the caller then writes what replaces it. */
static void replace(struct settling *s, struct bytes text) {
    buffer_add(s->out, s->copied, (size_t)(text.data - s->copied));
    s->copied = text.data + text.size;
}

static struct bytes take_argument(struct parser *p) {
    const uint8_t *start = p->token.text.data;
    while (p->token.kind != TOKEN_END && !token_is(p->token, ",") && token_nesting(p->token) >= 0)
        parser_skip(p);
    return parser_text_since(p, start);
}

/* Whether it has a parameter. One that is all of it is of the type `id`, or as it is cast. */
static bool survey(struct settling *s, struct bytes text, enum type_id id) {
    struct token first = token_next(&text), token = token_next(&text);
    if (token_is(token, "::") && TOKEN_IS_ANY(token_next(&text), "TIMESTAMPTZ", "TIMESTAMP"))
        id = TYPE_TIMESTAMPTZ;
    if (first.kind == TOKEN_PARAMETER && (token.kind == TOKEN_END || token_is(token, "::")))
        s->types[token_parameter(first) - 1].type.id = id;
    while (token.kind != TOKEN_END && token.kind != TOKEN_PARAMETER)
        token = token_next(&text);
    return first.kind == TOKEN_PARAMETER || token.kind == TOKEN_PARAMETER;
}

static void write_stand_in(struct buffer *out, struct bytes text, const char *time) {
    buffer_printf(out, " CASE WHEN (%.*s) IS NULL THEN %s ELSE %s END", BYTES_ARG(text), time,
                  time);
}

static void write_values(struct settling *s, struct bytes text) {
    for (struct token token; (token = token_next(&text)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_PARAMETER)
            continue;
        const struct array *value = &s->values->columns[token_parameter(token) - 1];
        if (array_is_null(value, 0))
            continue;
        struct buffer spelled = {0};
        text_format(&spelled, value, 0);
        replace(s, token.text);
        buffer_printf(s->out, " CASE WHEN %.*s IS NULL OR true THEN CAST(", BYTES_ARG(token.text));
        quote_sql_string(s->out, buffer_string(&spelled));
        buffer_add_string(s->out, " AS ");
        type_write_sql(s->out, value->type);
        buffer_add_string(s->out, ") END ");
        s->out->failed |= spelled.failed;
        buffer_free(&spelled);
    }
}

/* At VERSION or TIMESTAMP. */
static void settle_clause(struct settling *s, struct parser *p) {
    struct token unit = parser_take(p);
    if (!parser_accept(p, "= >"))
        return;
    struct bytes time = take_argument(p);
    if (p->status || !survey(s, time, token_is(unit, "VERSION") ? TYPE_INT64 : TYPE_TIMESTAMPTZ))
        return;
    if (s->values) {
        write_values(s, time);
        return;
    }
    replace(s, parser_text_since(p, unit.text.data));
    buffer_add_string(s->out, "TIMESTAMP =>");
    write_stand_in(s->out, time, LATEST);
}

/* After the bracket. The bounds come last, and DuckDB binds them itself once it has values. */
static void settle_feed(struct settling *s, struct parser *p) {
    struct bytes start = {0}, end = {0};
    do {
        start = end;
        end = take_argument(p);
    } while (parser_accept(p, ","));
    if (p->status || start.size == 0 || end.size == 0)
        return;
    bool open = survey(s, start, TYPE_INT64);
    if (!(survey(s, end, TYPE_INT64) || open) || s->values)
        return;
    replace(s, start);
    write_stand_in(s->out, start, EARLIEST);
    replace(s, end);
    write_stand_in(s->out, end, LATEST);
}

void moments_settle(struct buffer *out, struct bytes sql, const struct batch *values,
                    struct field *types) {
    struct settling s = {out, sql.data, values, types};
    struct error ignored; /* what does not parse is left for DuckDB to refuse */
    for (struct parser p = parser_of(sql, NULL, &ignored); p.token.kind != TOKEN_END;) {
        struct token name = parser_take(&p);
        if (name.kind != TOKEN_WORD || !parser_accept(&p, "("))
            continue;
        if (token_is(name, "AT") && TOKEN_IS_ANY(p.token, "VERSION", "TIMESTAMP"))
            settle_clause(&s, &p);
        else if (TOKEN_IS_ANY(name, "table_changes", "table_insertions", "table_deletions",
                              "ducklake_table_changes", "ducklake_table_insertions",
                              "ducklake_table_deletions"))
            settle_feed(&s, &p);
    }
    replace(&s, bytes_of(sql.data + sql.size, 0));
}
