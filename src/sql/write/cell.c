#include "sql/write/cell.h"

#include "columnar/convert.h"
#include "columnar/text.h"

static bool at_cell_end(const struct parser *p) {
    return p->token.kind == TOKEN_END || token_is(p->token, ",") || token_nesting(p->token) < 0;
}

static bool is_numeric(const struct type *type) {
    return type->id >= TYPE_INT8 && type->id <= TYPE_DECIMAL;
}

/* PostgreSQL writes \x once, at the start, and DuckDB before each byte. */
static bool has_inner_hex_escape(struct token string) {
    return string.text.size > 2 && memmem(string.text.data + 2, string.text.size - 2, "\\x", 2);
}

static enum cell_kind take_simple(struct parser *p, const struct type *target, struct cell *cell) {
    cell->negative =
        is_numeric(target) && parser_peek(p).kind == TOKEN_NUMBER && parser_accept(p, "-");
    if (at_cell_end(p) || token_nesting(p->token) > 0)
        return CELL_EXPRESSION;
    struct token token = cell->token = parser_take(p);
    if (token.kind == TOKEN_PARAMETER)
        return CELL_PARAMETER;
    if (token.kind == TOKEN_NUMBER)
        return is_numeric(target) ? CELL_LITERAL : CELL_EXPRESSION;
    if (token.kind == TOKEN_STRING && target->id == TYPE_BLOB) {
        /* Drivers add this cast, which DuckDB would take for one of its own spelling. */
        (void)parser_accept(p, ":: bytea");
        return has_inner_hex_escape(token) ? CELL_BLOB_LITERAL : CELL_LITERAL;
    }
    if (token.kind == TOKEN_STRING ||
        (target->id == TYPE_BOOLEAN && TOKEN_IS_ANY(token, "TRUE", "FALSE")))
        return CELL_LITERAL;
    return token_is(token, "NULL")      ? CELL_NULL
           : token_is(token, "DEFAULT") ? CELL_DEFAULT
                                        : CELL_EXPRESSION;
}

struct cell cell_parse(struct parser *p, const struct type *target) {
    const uint8_t *start = p->token.text.data;
    if (at_cell_end(p))
        parser_fail_expecting(p, "a value");
    struct cell cell = {0};
    cell.kind = take_simple(p, target, &cell);
    for (; !at_cell_end(p); parser_skip(p))
        cell.kind = CELL_EXPRESSION;
    cell.text = parser_text_since(p, start);
    return cell;
}

/* As drivers and ORMs spell them. */
static const struct {
    const char *words;
    enum type_id id;
} CASTS[] = {
    {"BIGINT", TYPE_INT64},
    {"BOOLEAN", TYPE_BOOLEAN},
    {"DATE", TYPE_DATE},
    {"DOUBLE PRECISION", TYPE_DOUBLE},
    {"FLOAT8", TYPE_DOUBLE},
    {"INT", TYPE_INT32},
    {"INT4", TYPE_INT32},
    {"INT8", TYPE_INT64},
    {"INTEGER", TYPE_INT32},
    {"SMALLINT", TYPE_INT16},
    {"TEXT", TYPE_VARCHAR},
    {"TIMESTAMP WITH TIME ZONE", TYPE_TIMESTAMPTZ},
    {"TIMESTAMP WITHOUT TIME ZONE", TYPE_TIMESTAMP},
    {"TIMESTAMP", TYPE_TIMESTAMP},
    {"TIMESTAMPTZ", TYPE_TIMESTAMPTZ},
    {"UUID", TYPE_UUID},
    {"VARCHAR", TYPE_VARCHAR},
};

/* An open parameter takes its column's type. */
static bool is_unchanged_by_cast(enum type_id declared, enum type_id target) {
    bool widens = declared >= TYPE_INT8 && declared <= target && target <= TYPE_INT64;
    return declared == TYPE_NULL || declared == target || widens;
}

void cell_drop_idle_cast(struct cell *cell, const struct schema *declared,
                         const struct type *target) {
    if (cell->kind != CELL_EXPRESSION || cell->token.kind != TOKEN_PARAMETER ||
        !is_unchanged_by_cast(declared->fields[token_parameter(cell->token) - 1].type.id,
                              target->id))
        return;
    struct error unused;
    struct parser p = parser_of(cell->text, NULL, &unused);
    if (parser_take(&p).kind != TOKEN_PARAMETER || !parser_accept(&p, "::"))
        return;
    for (size_t i = 0; i < COUNT_OF(CASTS); i++) {
        struct parser ahead = p;
        if (CASTS[i].id == target->id && parser_accept(&ahead, CASTS[i].words) &&
            ahead.token.kind == TOKEN_END)
            cell->kind = CELL_PARAMETER;
    }
}

enum status cell_add_literal(const struct cell *cell, struct builder *out, struct buffer *scratch,
                             struct error *err) {
    scratch->size = 0;
    buffer_add_string(scratch, cell->negative ? "-" : "");
    token_decode(cell->token, scratch);
    return scratch->failed ? error_no_memory(err) : text_parse(out, buffer_bytes(scratch), err);
}

enum status cell_add(const struct cell *cell, const struct batch *parameters, struct builder *out,
                     struct buffer *scratch, struct error *err) {
    if (cell->kind == CELL_LITERAL)
        return cell_add_literal(cell, out, scratch, err);
    if (cell->kind == CELL_PARAMETER)
        return convert_value(out, &parameters->columns[token_parameter(cell->token) - 1], 0, err);
    builder_add_null(out);
    return STATUS_OK;
}
