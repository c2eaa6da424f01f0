/* PostgreSQL's spellings of bytes, arrays and row addresses. */
#include "base/quote.h"
#include "sql/pg/rewrite_state.h"
#include "sql/pg/types.h"

static void decode(struct rewriter *r, size_t at, struct buffer *out) {
    token_decode(rewrite_token(r, at), out);
    if (out->failed)
        rewrite_fail(r, STATUS_NO_MEMORY, "out of memory");
}

/* Of \x00ff, DuckDB would decode the first pair and keep the rest as letters. False, having written
 * nothing, for text of another shape. */
static bool write_blob(struct buffer *out, struct bytes text) {
    if (text.size < 2 || text.size % 2 != 0 || memcmp(text.data, "\\x", 2) != 0)
        return false;
    for (size_t i = 2; i < text.size; i++)
        if (hex_digit_value(text.data[i]) < 0)
            return false;
    buffer_add_byte(out, '\'');
    for (size_t i = 2; i < text.size; i += 2) {
        buffer_add_string(out, "\\x");
        buffer_add(out, text.data + i, 2);
    }
    buffer_add_byte(out, '\'');
    return true;
}

void rewrite_bytea(struct rewriter *r, size_t at) {
    struct buffer text = {0}, blob = {0};
    if (r->editing)
        decode(r, at, &text);
    if (write_blob(&blob, buffer_bytes(&text)))
        rewrite_replace(r, at, at, rewrite_keep(r, &blob));
    buffer_free(&text);
}

/* Section 8.15.6 of PostgreSQL's manual has the syntax. */
struct array_text {
    struct reader in;
    enum array_spelling spelling;
    struct buffer out, element;
    size_t dimensions, elements;
};

static uint8_t peek(const struct array_text *a) {
    return a->in.left > 0 && !a->in.failed ? *a->in.at : 0;
}

static bool accept(struct array_text *a, uint8_t c) {
    while (ascii_is_space(peek(a)))
        (void)read_bytes(&a->in, 1);
    return peek(a) == c && read_bytes(&a->in, 1).size == 1;
}

/* Returns whether it is NULL. */
static bool read_element(struct array_text *a) {
    bool quoted = accept(a, '"'), escaped = false;
    size_t kept = a->element.size = 0; /* without the spaces after it */
    for (uint8_t c; (c = peek(a)) && (quoted ? c != '"' : !strchr(",{}\"", c));) {
        (void)read_bytes(&a->in, 1);
        escaped |= c == '\\';
        buffer_add_byte(&a->element, c == '\\' ? (uint8_t)read_be(&a->in, 1) : c);
        if (quoted || !ascii_is_space(c))
            kept = a->element.size;
    }
    a->element.size = kept;
    a->in.failed |= quoted ? !accept(a, '"') : kept == 0;
    return !quoted && !escaped && bytes_is_nocase(buffer_bytes(&a->element), "NULL");
}

static void write_element(struct array_text *a) {
    struct bytes text = buffer_bytes(&a->element);
    if (a->spelling == ARRAY_AS_STRING) {
        buffer_add_byte(&a->out, '"');
        for (size_t i = 0; i < text.size; i++) {
            if (text.data[i] == '"' || text.data[i] == '\\')
                buffer_add_byte(&a->out, '\\');
            buffer_add_byte(&a->out, text.data[i]);
        }
        buffer_add_byte(&a->out, '"');
    } else if (a->spelling != ARRAY_AS_BLOBS || !write_blob(&a->out, text)) {
        quote_sql_string(&a->out, buffer_string(&a->element));
    }
}

/* After its opening brace. */
static void read_list(struct array_text *a, size_t depth) {
    bool flat = a->spelling == ARRAY_AS_VALUES;
    a->dimensions = MAX(a->dimensions, depth);
    a->in.failed |= depth > PG_MAX_DIMENSIONS;
    buffer_add_string(&a->out, flat ? "" : "[");
    for (bool more = !accept(a, '}'); more && !a->in.failed;) {
        if (accept(a, '{')) {
            read_list(a, depth + 1);
        } else {
            a->elements++;
            if (read_element(a))
                buffer_add_string(&a->out, "NULL");
            else
                write_element(a);
        }
        more = accept(a, ',');
        buffer_add_string(&a->out, more ? ", " : "");
        a->in.failed |= !more && !accept(a, '}');
    }
    buffer_add_string(&a->out, flat ? "" : "]");
}

size_t rewrite_array(struct rewriter *r, size_t at, enum array_spelling spelling) {
    if (!r->editing)
        return 0;
    struct buffer text = {0};
    decode(r, at, &text);
    struct array_text a = {reader_of(bytes_trim(buffer_bytes(&text))), spelling};
    if (accept(&a, '{'))
        read_list(&a, 1);
    a.out.failed |= a.element.failed;
    if (!reader_finished(&a.in) || (spelling == ARRAY_AS_VALUES && a.elements == 0))
        a.dimensions = 0;
    if (a.dimensions > 0 && spelling == ARRAY_AS_STRING) {
        struct buffer list = buffer_move(&a.out);
        quote_sql_string(&a.out, buffer_string(&list));
        a.out.failed |= list.failed;
        buffer_free(&list);
    }
    if (a.dimensions > 0)
        rewrite_replace(r, at, at, rewrite_keep(r, &a.out));
    buffer_free(&a.out);
    buffer_free(&a.element);
    buffer_free(&text);
    return a.dimensions;
}

static bool is_tid(const struct rewriter *r, size_t at) {
    struct token token = rewrite_token(r, at);
    return token.kind == TOKEN_STRING && token.text.data[1] == '(' && rewrite_is(r, at + 1, "::") &&
           rewrite_is(r, at + 2, "tid");
}

/* Whether '(page,slot)' is (0,0). */
static bool is_origin(struct bytes tid) {
    for (size_t i = 0; i < tid.size; i++)
        if (tid.data[i] > '0' && tid.data[i] <= '9')
            return false;
    return true;
}

/* A reader splits a table into ranges of pages that share their bounds, which is safe because no
 * row has slot 0. Rows have no address here, so all count as lying just after (0,0). */
bool rewrite_ctid_range(struct rewriter *r) {
    size_t word = r->at, low = word + 2, high = word + 6;
    if (!rewrite_is(r, word, "ctid") || !rewrite_is(r, word + 1, "BETWEEN") || !is_tid(r, low) ||
        !rewrite_is(r, low + 3, "AND") || !is_tid(r, high) || r->changes_rows)
        return false;
    bool all = is_origin(rewrite_token(r, low).text) && !is_origin(rewrite_token(r, high).text);
    rewrite_replace(r, word, high + 2, all ? "true" : "false");
    r->at = high + 3;
    return true;
}
