#include "protocols/pgwire/parameters.h"

#include <stdlib.h>

#include "columnar/convert.h"
#include "columnar/text.h"
#include "protocols/pgwire/decode.h"
#include "sql/query/numerics.h"

enum {
    MAX_EXPONENT = 100000, /* far beyond any DECIMAL, and far from overflowing */
};

bool pg_parameter_is_open(uint32_t oid) {
    return !pg_type_by_oid(oid).scalar;
}

/* Wraps the type in `depth` lists. False when memory is exhausted. */
static bool nest(struct arena *arena, struct type *type, size_t depth) {
    for (; depth > 0; depth--) {
        struct field *element = arena_alloc(arena, 1, sizeof *element);
        if (!element)
            return false;
        *element = (struct field){.name = "element", .type = *type};
        *type = (struct type){.id = TYPE_LIST, .child_count = 1, .children = element};
    }
    return true;
}

enum status pg_parameters_declare(const uint32_t *oids, size_t count, struct schema **out,
                                  struct error *err) {
    struct arena arena = {0};
    struct field *fields = arena_alloc(&arena, count, sizeof *fields);
    bool allocated = fields != NULL;
    for (size_t i = 0; allocated && i < count; i++) {
        struct pg_type declared = pg_type_by_oid(oids[i]);
        struct type type = {.id = declared.scalar ? declared.scalar->id : TYPE_NULL};
        type.alias =
            declared.scalar && type.id != TYPE_VARCHAR ? declared.scalar->alias : ALIAS_NONE;
        if (type.id == TYPE_DECIMAL)
            type = NUMERIC_UNSIZED;
        allocated = nest(&arena, &type, declared.is_array);
        fields[i] = (struct field){.name = "", .type = type};
    }
    enum status status = allocated ? schema_create(fields, count, out, err) : error_no_memory(err);
    arena_free(&arena);
    return status;
}

/* ---- A numeric has no precision of its own, so it is read as text first and then measured. ----
 */

struct extent {
    long whole, fraction; /* digits before and after the point */
    long zeros;           /* those of the fraction that merely trail */
    bool finite; /* else it is NaN, an infinity or no number, which DOUBLE's parser decides */
};

static long read_exponent(struct bytes text, bool *valid) {
    bool negative = text.size > 0 && text.data[0] == '-';
    size_t at = negative || (text.size > 0 && text.data[0] == '+');
    long exponent = 0;
    *valid &= at < text.size;
    for (; *valid && at < text.size; at++) {
        *valid = ascii_is_digit(text.data[at]);
        exponent = MIN(exponent * 10 + (text.data[at] - '0'), MAX_EXPONENT);
    }
    return negative ? -exponent : exponent;
}

static struct extent measure(struct bytes text) {
    struct extent e = {0};
    bool after_point = false;
    text = bytes_trim(text);
    size_t at = text.size > 0 && (text.data[0] == '-' || text.data[0] == '+');
    for (; at < text.size && (text.data[at] | 0x20) != 'e'; at++) {
        uint8_t c = text.data[at];
        if (c == '.' && !after_point) {
            after_point = true;
            continue;
        }
        if (!ascii_is_digit(c))
            return (struct extent){0};
        e.finite = true;
        e.zeros = c == '0' ? e.zeros + 1 : 0;
        e.fraction += after_point;
        e.whole += !after_point && (c != '0' || e.whole > 0);
    }
    if (at < text.size) {
        long exponent = read_exponent(bytes_of(text.data + at + 1, text.size - at - 1), &e.finite);
        e.whole += exponent;
        e.fraction -= exponent;
    }
    return e;
}

static struct type fit_numerics(const struct array *texts) {
    long whole = 0, shown = 0, needed = 0;
    for (size_t i = 0; i < texts->length; i++) {
        if (array_is_null(texts, i))
            continue;
        struct extent e = measure(array_string(texts, i));
        if (!e.finite)
            return (struct type){.id = TYPE_DOUBLE};
        whole = MAX(whole, e.whole);
        shown = MAX(shown, e.fraction);
        needed = MAX(needed, e.fraction - e.zeros);
    }
    if (whole + needed > DECIMAL_MAX_PRECISION)
        return *texts->type; /* still exact, and convertible to whatever can hold it */
    long scale = MIN(shown, DECIMAL_MAX_PRECISION - whole);
    return (struct type){
        .id = TYPE_DECIMAL, .precision = (uint8_t)MAX(whole + scale, 1), .scale = (uint8_t)scale};
}

/* Replaces a value whose numerics are text with one where they are numbers. */
static enum status retype_numerics(struct arena *arena, struct builder *value, struct error *err) {
    struct array spelled;
    if (builder_peek(value, arena, &spelled, err))
        return error_status(err);
    const struct array *texts = &spelled;
    size_t depth = 0;
    for (; texts->type->id == TYPE_LIST; depth++)
        texts = &texts->children[0];
    struct type *type = arena_alloc(arena, 1, sizeof *type);
    if (!type)
        return error_no_memory(err);
    *type = fit_numerics(texts);
    if (!nest(arena, type, depth))
        return error_no_memory(err);
    struct builder numbers;
    if (builder_init(&numbers, type, err))
        return error_status(err);
    enum status status = convert_value(&numbers, &spelled, 0, err);
    builder_free(value);
    *value = numbers;
    return status;
}

/* ---- Values. ---- */

static bool is_decimal(const struct type *type) {
    return (pg_is_array(type) ? &type->children[0].type : type)->id == TYPE_DECIMAL;
}

/* How a parameter is read. */
struct reading {
    struct pg_type form;
    const struct type *type;
    bool by_measure; /* its numerics are read as text, for retype_numerics */
};

static enum status choose_reading(struct arena *arena, const struct pg_parameter *p,
                                  struct reading *out, struct error *err) {
    struct pg_type form = pg_type_by_oid(p->oid);
    if (!form.scalar) {
        if (p->is_binary && !p->is_null && p->oid != OID_OPEN && p->oid != OID_UNKNOWN)
            return error_set(err, STATUS_UNSUPPORTED,
                             "type %u is not supported in binary; send it as text", p->oid);
        bool known = p->inferred && p->inferred->id != TYPE_NULL;
        form = known ? pg_type_of(p->inferred) : pg_type_by_oid(OID_TEXT);
        /* As in PostgreSQL, a number compared with a column need not fit that column's scale. */
        if (known && !is_decimal(p->inferred)) {
            *out = (struct reading){form, p->inferred};
            return STATUS_OK;
        }
    }
    bool numeric = form.scalar->id == TYPE_DECIMAL;
    struct type *type = arena_alloc(arena, 1, sizeof *type);
    if (!type)
        return error_no_memory(err);
    type->id = numeric ? TYPE_VARCHAR : form.scalar->id;
    type->alias = type->id == TYPE_VARCHAR ? ALIAS_NONE : form.scalar->alias;
    if (form.is_array && !nest(arena, type, pg_array_depth(p->value, p->is_binary)))
        return error_no_memory(err);
    *out = (struct reading){form, type, numeric};
    return STATUS_OK;
}

/* "1 2 3". */
static enum status parse_vector(struct builder *out, struct bytes text, struct error *err) {
    for (text = bytes_trim(text); text.size > 0;) {
        const uint8_t *space = memchr(text.data, ' ', text.size);
        size_t size = space ? (size_t)(space - text.data) : text.size;
        if (text_parse(out->children, bytes_of(text.data, size), err))
            return error_status(err);
        text = bytes_trim(bytes_of(text.data + size, text.size - size));
    }
    builder_close_value(out);
    return STATUS_OK;
}

static enum status parse_text(struct builder *out, struct bytes text, struct error *err) {
    bool vector = pg_is_array(out->type) && pg_is_vector(out->type);
    return vector ? parse_vector(out, text, err) : text_parse(out, text, err);
}

static enum status decode_one(struct arena *arena, const struct pg_parameter *p,
                              struct builder *out, struct error *err) {
    struct reading reading;
    if (choose_reading(arena, p, &reading, err) || builder_init(out, reading.type, err))
        return error_status(err);
    builder_set_zone(out, p->zone);
    if (p->is_null)
        builder_add_null(out);
    else if (p->is_binary ? pg_decode_binary(out, reading.form, p->value, err)
                          : parse_text(out, p->value, err))
        return error_status(err);
    return reading.by_measure ? retype_numerics(arena, out, err) : STATUS_OK;
}

/* Points a builder at an equal type, one that will outlive what it built. */
static void adopt_type(struct builder *b, const struct type *type) {
    b->type = type;
    for (size_t i = 0; i < type->child_count; i++)
        adopt_type(&b->children[i], &type->children[i].type);
}

enum status pg_parameters_decode(const struct pg_parameter *parameters, size_t count,
                                 struct batch **out, struct error *err) {
    struct arena arena = {0};
    struct schema *schema = NULL;
    struct batch *batch = NULL;
    struct builder *values = arena_alloc(&arena, count, sizeof *values);
    struct field *fields = arena_alloc(&arena, count, sizeof *fields);
    enum status status = values && fields ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < count; i++) {
        if (decode_one(&arena, &parameters[i], &values[i], err))
            status = error_prefix(err, "parameter $%zu", i + 1);
        else
            fields[i] = (struct field){.name = "", .type = *values[i].type};
    }
    if (status || (status = schema_create(fields, count, &schema, err)) ||
        (status = batch_create(schema, 1, &batch, err)))
        goto done;
    for (size_t i = 0; i < count; i++) {
        adopt_type(&values[i], &schema->fields[i].type);
        if ((status = builder_finish(&values[i], batch, &batch->columns[i], err)))
            goto done;
    }
    *out = batch_retain(batch);
done:
    for (size_t i = 0; values && i < count; i++)
        builder_free(&values[i]);
    batch_release(batch);
    schema_release(schema);
    arena_free(&arena);
    return status;
}
