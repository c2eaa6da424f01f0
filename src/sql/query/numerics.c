#include "sql/query/numerics.h"

#include <stdlib.h>

#include "sql/syntax/parser.h"

static bool is_decimal(const struct type *type, bool list) {
    if (list && type->id != TYPE_LIST)
        return false;
    return (list ? &type->children[0].type : type)->id == TYPE_DECIMAL;
}

static struct field *copy_fields(const struct schema *schema) {
    struct field *fields = calloc(schema->count + 1, sizeof *fields);
    return fields ? memcpy(fields, schema->fields, schema->count * sizeof *fields) : NULL;
}

static void blank(uint8_t *text, struct bytes part) {
    memset(text + (part.data - text), ' ', part.size);
}

/* `p` is just after a parameter. Returns the rest of its cast, or nothing. */
static struct bytes read_cast(struct parser p, bool in_call, bool *list) {
    const uint8_t *start = p.token.text.data;
    if (!parser_accept(&p, in_call && token_is(p.token, "AS") ? "AS" : "::") ||
        !(parser_accept(&p, "NUMERIC") || parser_accept(&p, "DECIMAL")))
        return (struct bytes){0};
    *list = parser_accept(&p, "[ ]");
    return TOKEN_IS_ANY(p.token, "(", "[", "ARRAY") ? (struct bytes){0}
                                                    : parser_text_since(&p, start);
}

enum status numerics_absorb_casts(uint8_t *text, size_t size, struct schema **declared,
                                  struct error *err) {
    const struct field element = {"element", NUMERIC_UNSIZED};
    struct field *fields = NULL;
    struct token call = {TOKEN_END}, before = {TOKEN_END}, token;
    struct bytes rest = bytes_of(text, size);
    for (; (token = token_next(&rest)).kind != TOKEN_END; call = before, before = token) {
        if (token.kind != TOKEN_PARAMETER)
            continue;
        struct error unused;
        bool in_call = token_is(call, "CAST") && token_is(before, "("), list = false;
        struct bytes cast = read_cast(parser_of(rest, NULL, &unused), in_call, &list);
        if (cast.size == 0)
            continue;
        if (!fields && !(fields = copy_fields(*declared)))
            return error_no_memory(err);
        struct type *type = &fields[token_parameter(token) - 1].type;
        if (type->id == TYPE_NULL)
            *type = list ? (struct type){TYPE_LIST, .child_count = 1, .children = &element}
                         : element.type;
        if (!is_decimal(type, list))
            continue;
        if (cast.data[0] != ':')
            blank(text, call.text);
        blank(text, cast);
    }
    struct schema *given = *declared;
    enum status status = fields ? schema_create(fields, given->count, declared, err) : STATUS_OK;
    if (fields && status == STATUS_OK)
        schema_release(given);
    free(fields);
    return status;
}

enum status numerics_follow_values(const struct schema *parameters, struct schema *described,
                                   const struct schema *actual, struct schema **out,
                                   struct error *err) {
    bool any = false;
    for (size_t i = 0; i < parameters->count; i++) {
        const struct type *type = &parameters->fields[i].type;
        any |= is_decimal(type, type->id == TYPE_LIST);
    }
    if (!any) {
        *out = schema_retain(described);
        return STATUS_OK;
    }
    struct field *fields = copy_fields(described);
    if (!fields)
        return error_no_memory(err);
    for (size_t i = 0; i < described->count; i++) {
        bool list = fields[i].type.id == TYPE_LIST;
        if (is_decimal(&fields[i].type, list) && is_decimal(&actual->fields[i].type, list))
            fields[i].type = actual->fields[i].type;
    }
    enum status status = schema_create(fields, described->count, out, err);
    free(fields);
    return status;
}
