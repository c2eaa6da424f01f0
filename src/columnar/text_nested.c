/* Nested values as text. The type says what comes next, so one parser reads all three dialects,
 * and its depth is the type's, whatever the text holds:
 *
 *              LIST           STRUCT           MAP
 *   JSON       [1, "a"]       {"k": 1}         {"k": 1}
 *   DuckDB     [1, 'a']       {'k': 1}         {k=1}
 *   PostgreSQL {1,"a"}        (1,"a")
 */
#include "columnar/text_nested.h"

#include "columnar/conform.h"
#include "columnar/json.h"
#include "columnar/map_keys.h"
#include "columnar/refusal.h"
#include "columnar/scanner.h"
#include "columnar/text.h"

enum {
    ITEMS_PER_WEIGHING = 256
};

struct parser {
    struct reader input;
    struct buffer unquoted;
    struct bytes whole; /* for messages */
    const struct builder *root;
    size_t items; /* counts on from the root's length, so that short values are weighed too */
};

/* What surrounds an item decides how it is quoted and where it ends. */
enum place {
    IN_BRACKETS, /* JSON's or DuckDB's */
    AS_KEY,
    IN_POSTGRES_ARRAY,
    IN_PARENTHESES,
};

static enum status parse_item(struct parser *p, struct builder *out, enum place place,
                              struct error *err);

static enum status malformed(const struct parser *p, struct error *err) {
    return refuse_text(err, STATUS_BAD_VALUE, p->whole, COMPLAINT_INVALID, p->root->type);
}

static bool take(struct parser *p, uint8_t c) {
    scan_spaces(&p->input);
    return scan_char(&p->input, c);
}

/* A backslash or a doubled quote escapes. */
static bool read_sql_string(struct reader *r, struct buffer *out) {
    uint8_t quote = (uint8_t)read_le(r, 1);
    while (!r->failed) {
        uint8_t c = (uint8_t)read_le(r, 1);
        if (c == quote && !scan_char(r, quote))
            return true;
        buffer_add_byte(out, c == '\\' ? (uint8_t)read_le(r, 1) : c);
    }
    return false;
}

static struct bytes read_bare(struct reader *r, enum place place) {
    static const char *const stops[] = {
        [IN_BRACKETS] = ",[]{}\"",
        [AS_KEY] = ",[]{}\":=",
        [IN_POSTGRES_ARRAY] = ",{}\"\\",
        [IN_PARENTHESES] = ",()\"\\",
    };
    size_t size = 0;
    while (size < r->left && !strchr(stops[place], r->at[size]))
        size++;
    return bytes_trim(read_bytes(r, size));
}

/* An element of a PostgreSQL array without quotes, but with a backslash. */
static void read_escaped(struct reader *r, struct buffer *out) {
    size_t kept = 0; /* without the spaces after it */
    while (r->left > 0 && !r->failed && !strchr(",{}\"", *r->at)) {
        uint8_t c = (uint8_t)read_le(r, 1);
        buffer_add_byte(out, c == '\\' ? (uint8_t)read_le(r, 1) : c);
        kept = ascii_is_space(c) ? kept : out->size;
    }
    out->size = kept;
}

/* The text of one item, valid until the next; or *null. */
static enum status read_token(struct parser *p, enum place place, struct bytes *text, bool *null,
                              struct error *err) {
    struct reader *r = &p->input;
    scan_spaces(r);
    bool single = scan_peek(r) == '\'' && place != IN_POSTGRES_ARRAY;
    bool json = !single && (place == IN_BRACKETS || place == AS_KEY);
    p->unquoted.size = 0;
    if (!single && scan_peek(r) != '"') {
        struct reader start = *r;
        *text = read_bare(r, place);
        *null = text->size == 0 || bytes_is_nocase(*text, "null");
        if (place != IN_POSTGRES_ARRAY || scan_peek(r) != '\\')
            return text->size == 0 && place != IN_PARENTHESES ? malformed(p, err) : STATUS_OK;
        *r = start;
        read_escaped(r, &p->unquoted);
    } else if (!(json ? json_read_string(r, &p->unquoted) : read_sql_string(r, &p->unquoted))) {
        return malformed(p, err);
    }
    *text = buffer_bytes(&p->unquoted);
    *null = false;
    return buffer_check(&p->unquoted, err);
}

static enum status parse_list(struct parser *p, struct builder *out, uint8_t closer,
                              struct error *err) {
    if (take(p, closer))
        return STATUS_OK;
    size_t index = 0;
    do {
        if (parse_item(p, out->children, closer == '}' ? IN_POSTGRES_ARRAY : IN_BRACKETS, err))
            return refusal_step(err, out->type, index);
        index++;
    } while (take(p, ','));
    return take(p, closer) ? STATUS_OK : malformed(p, err);
}

static enum status parse_entries(struct parser *p, struct builder *out, struct error *err) {
    if (take(p, '}'))
        return STATUS_OK;
    struct builder *entries = out->children;
    size_t index = 0;
    do {
        if (parse_item(p, &entries->children[0], AS_KEY, err))
            return refusal_step(err, out->type, index);
        if (!take(p, ':') && !take(p, '='))
            return malformed(p, err);
        if (parse_item(p, &entries->children[1], IN_BRACKETS, err))
            return refusal_step(err, out->type, index);
        builder_close_value(entries);
        index++;
    } while (take(p, ','));
    return take(p, '}') ? STATUS_OK : malformed(p, err);
}

static enum status parse_member(struct parser *p, struct builder *out, struct error *err) {
    struct bytes name;
    bool null;
    enum status status = read_token(p, AS_KEY, &name, &null, err);
    if (status)
        return status;
    if (!take(p, ':'))
        return malformed(p, err);
    const struct field *member = fields_find(out->type->children, out->type->child_count, name);
    if (!member)
        return refuse_text(err, STATUS_BAD_VALUE, name, "is not a member of", out->type);
    size_t index = (size_t)(member - out->type->children);
    if (out->children[index].length > out->length)
        return refuse_text(err, STATUS_BAD_VALUE, name, "is given twice for", out->type);
    return parse_item(p, &out->children[index], IN_BRACKETS, err)
               ? refusal_step(err, out->type, index)
               : STATUS_OK;
}

static enum status parse_named_members(struct parser *p, struct builder *out, struct error *err) {
    if (!take(p, '}')) {
        do {
            if (parse_member(p, out, err))
                return error_status(err);
        } while (take(p, ','));
        if (!take(p, '}'))
            return malformed(p, err);
    }
    for (size_t i = 0; i < out->type->child_count; i++)
        if (out->children[i].length == out->length)
            builder_add_null(&out->children[i]);
    return STATUS_OK;
}

static enum status parse_ordered_members(struct parser *p, struct builder *out, struct error *err) {
    for (size_t i = 0; i < out->type->child_count; i++) {
        if (i > 0 && !take(p, ','))
            return malformed(p, err);
        if (parse_item(p, &out->children[i], IN_PARENTHESES, err))
            return refusal_step(err, out->type, i);
    }
    return take(p, ')') ? STATUS_OK : malformed(p, err);
}

static bool opens(const struct type *type, uint8_t c) {
    if (type->id == TYPE_STRUCT)
        return c == '{' || c == '(';
    return type_layout(type->id) == LAYOUT_LIST && (c == '{' || c == '[');
}

bool text_opens(const struct type *type, struct bytes text) {
    text = bytes_trim(text);
    return text.size > 0 && opens(type, text.data[0]);
}

/* "[0:2]=" may come before a PostgreSQL array. Lists have no bounds of their own. */
static void skip_bounds(struct reader *input) {
    struct reader r = *input;
    while (!r.failed && scan_char(&r, '[')) {
        scan_minus(&r);
        scan_digits(&r, 1, 10);
        r.failed |= !scan_char(&r, ':');
        scan_minus(&r);
        scan_digits(&r, 1, 10);
        r.failed |= !scan_char(&r, ']');
    }
    if (!r.failed && scan_char(&r, '=') && scan_peek(&r) == '{')
        *input = r;
}

static enum status parse_nested(struct parser *p, struct builder *out, struct error *err) {
    if (out->type->id == TYPE_LIST)
        skip_bounds(&p->input);
    uint8_t opener = (uint8_t)read_le(&p->input, 1);
    size_t first = out->children[0].length;
    enum status status;
    if (out->type->id == TYPE_STRUCT)
        status =
            opener == '{' ? parse_named_members(p, out, err) : parse_ordered_members(p, out, err);
    else if (out->type->id == TYPE_MAP && opener == '{')
        status = parse_entries(p, out, err);
    else
        status = parse_list(p, out, opener == '{' ? '}' : ']', err);
    if (!status && out->type->id == TYPE_MAP)
        status = map_check_new_keys(out, first, err);
    if (!status)
        builder_close_value(out);
    return status;
}

/* JSON inside JSON stays as it was written, and so does an object or array given for a VARCHAR. */
static bool read_embedded_json(struct parser *p, enum type_id id, struct bytes *out) {
    struct reader ahead = p->input;
    uint8_t c = scan_peek(&ahead);
    bool wanted =
        c == '{' || c == '[' ? id == TYPE_JSON || id == TYPE_VARCHAR : c == '"' && id == TYPE_JSON;
    if (!wanted || !json_skip_value(&ahead))
        return false;
    *out = read_bytes(&p->input, p->input.left - ahead.left);
    return true;
}

/* "{}" or "null" fills every member of a STRUCT, so the text's size is no bound. */
static enum status check_size(struct parser *p, struct error *err) {
    if (++p->items % ITEMS_PER_WEIGHING != 0 || builder_size(p->root) <= CONFORM_MAX_BATCH_SIZE)
        return STATUS_OK;
    return error_set(err, STATUS_TOO_LARGE,
                     "a batch's nested values take over %zu MiB with all their members",
                     CONFORM_MAX_BATCH_SIZE / MIB);
}

static enum status parse_item(struct parser *p, struct builder *out, enum place place,
                              struct error *err) {
    if (out->type->child_count > 0 && check_size(p, err))
        return error_status(err);
    scan_spaces(&p->input);
    if (opens(out->type, scan_peek(&p->input)))
        return parse_nested(p, out, err);
    struct bytes text;
    bool null = false;
    if (!(place == IN_BRACKETS && read_embedded_json(p, out->type->id, &text)) &&
        read_token(p, place, &text, &null, err))
        return error_status(err);
    if (null) {
        builder_add_null(out);
        return STATUS_OK;
    }
    return text_parse(out, text, err);
}

enum status text_parse_literal(struct builder *out, struct bytes text, struct error *err) {
    struct parser p = {.input = reader_of(text), .whole = text, .root = out, .items = out->length};
    size_t length = out->length;
    enum status status = parse_item(&p, out, IN_BRACKETS, err);
    scan_spaces(&p.input);
    if (!status && !reader_finished(&p.input))
        status = malformed(&p, err);
    if (status)
        builder_truncate(out, length);
    buffer_free(&p.unquoted);
    return status;
}
