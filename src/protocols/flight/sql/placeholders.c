#include "protocols/flight/sql/placeholders.h"

#include "sql/session.h"
#include "sql/syntax/token.h"

enum style {
    STYLE_NONE,
    STYLE_ANONYMOUS,
    STYLE_NUMBERED,
    STYLE_NAMED
};

size_t placeholders_find(const struct placeholders *placeholders, struct bytes name) {
    struct reader names = reader_of(buffer_bytes(&placeholders->names));
    for (size_t number = 1; names.left > 0; number++)
        if (bytes_is_nocase(name, read_string(&names)))
            return number;
    return 0;
}

static size_t parse_number(struct bytes digits) {
    size_t number = 0;
    for (size_t i = 0; i < digits.size && number <= SESSION_MAX_PARAMETERS; i++) {
        if (!ascii_is_digit(digits.data[i]))
            return 0;
        number = number * 10 + (digits.data[i] - '0');
    }
    return number;
}

/* The style of the placeholder that `token` begins, and the digits or name that end it. */
static enum style read_placeholder(struct token token, struct bytes *rest, struct bytes *label) {
    if (token.kind == TOKEN_PARAMETER) {
        *label = bytes_of(token.text.data + 1, token.text.size - 1);
        return STYLE_NUMBERED;
    }
    bool asks = token_is(token, "?");
    if (!asks && !token_is(token, "$"))
        return STYLE_NONE;
    struct bytes after = *rest;
    struct token next = token_next(&after);
    bool is_label = asks ? next.kind == TOKEN_NUMBER || next.kind == TOKEN_GROUPED_NUMBER
                         : next.kind == TOKEN_WORD;
    if (next.text.data != rest->data || !is_label)
        return asks ? STYLE_ANONYMOUS : STYLE_NONE;
    *rest = after;
    *label = next.text;
    return asks ? STYLE_NUMBERED : STYLE_NAMED;
}

static enum status choose_number(struct placeholders *p, enum style style, struct bytes label,
                                 size_t *out, struct error *err) {
    size_t number = style == STYLE_NUMBERED ? parse_number(label) : p->count + 1;
    size_t known = style == STYLE_NAMED ? placeholders_find(p, label) : 0;
    if (known) {
        number = known;
    } else if (style == STYLE_NAMED) {
        if (number > PLACEHOLDERS_MAX_NAMES)
            return error_set(err, STATUS_TOO_LARGE, "a statement has at most %d named parameters",
                             PLACEHOLDERS_MAX_NAMES);
        buffer_add_bytes(&p->names, label);
        buffer_add_byte(&p->names, 0);
    }
    if (number < 1 || number > SESSION_MAX_PARAMETERS)
        return error_set(err, STATUS_INVALID, "parameters are numbered from $1 to $%d",
                         SESSION_MAX_PARAMETERS);
    p->count = MAX(p->count, number);
    *out = number;
    return buffer_check(&p->names, err);
}

enum status placeholders_number(struct bytes sql, struct placeholders *out, struct error *err) {
    enum style chosen = STYLE_NONE;
    struct bytes uncopied = sql;
    for (struct token token; (token = token_next(&sql)).kind != TOKEN_END;) {
        struct bytes label = {0};
        size_t number;
        enum style style = read_placeholder(token, &sql, &label);
        if (style == STYLE_NONE)
            continue;
        if (chosen != STYLE_NONE && chosen != style)
            return error_set(err, STATUS_SYNTAX,
                             "a statement cannot mix ?, $1 and $name as parameters");
        chosen = style;
        if (choose_number(out, style, label, &number, err))
            return error_status(err);
        /* The spaces keep it from joining a word before or after. */
        buffer_add(&out->sql, uncopied.data, (size_t)(token.text.data - uncopied.data));
        buffer_printf(&out->sql, " $%zu ", number);
        uncopied = sql;
    }
    buffer_add_bytes(&out->sql, uncopied);
    buffer_shrink(&out->sql);
    return buffer_check(&out->sql, err);
}

void placeholders_free(struct placeholders *placeholders) {
    buffer_free(&placeholders->sql);
    buffer_free(&placeholders->names);
}
