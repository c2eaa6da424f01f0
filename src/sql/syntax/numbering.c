#include "sql/syntax/numbering.h"

#include <stdio.h>
#include <stdlib.h>

#include "sql/syntax/token.h"

/* A new number is never longer than the old. */
static void renumber(uint8_t *text, size_t size, const size_t *numbers) {
    struct bytes rest = bytes_of(text, size);
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;) {
        if (token.kind != TOKEN_PARAMETER)
            continue;
        char name[24];
        int length = snprintf(name, sizeof name, "$%zu", numbers[token_parameter(token) - 1]);
        uint8_t *at = text + (token.text.data - text);
        memset(at, ' ', token.text.size);
        memcpy(at, name, (size_t)length);
    }
}

/* Gives the used parameters the first numbers, or else the unused ones the next. */
static size_t assign(size_t *numbers, size_t count, bool used, size_t *origins, size_t assigned) {
    for (size_t i = 0; i < count; i++) {
        if ((numbers[i] != 0) == used) {
            origins[assigned++] = i;
            numbers[i] = used ? assigned : 0;
        }
    }
    return assigned;
}

enum status numbering_close_gaps(uint8_t *text, size_t size, size_t *highest, struct arena *arena,
                                 struct numbering *out, struct error *err) {
    size_t count = *highest;
    if (count < 2)
        return STATUS_OK;
    size_t *numbers = arena_alloc(arena, 2 * count, sizeof *numbers);
    if (!numbers)
        return error_no_memory(err);
    size_t *origins = numbers + count;
    struct bytes rest = bytes_of(text, size);
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;)
        if (token.kind == TOKEN_PARAMETER)
            numbers[token_parameter(token) - 1] = 1;
    *highest = assign(numbers, count, true, origins, 0);
    if (*highest == count)
        return STATUS_OK;
    assign(numbers, count, false, origins, *highest);
    renumber(text, size, numbers);
    *out = (struct numbering){count, origins};
    return STATUS_OK;
}

static size_t origin_of(struct numbering numbering, size_t index) {
    return index < numbering.count ? numbering.origins[index] : index;
}

static enum status reorder(struct numbering numbering, const struct schema *from, bool inwards,
                           struct schema **out, struct error *err) {
    struct field *fields = calloc(from->count + 1, sizeof *fields);
    if (!fields)
        return error_no_memory(err);
    for (size_t i = 0; i < from->count; i++) {
        size_t origin = origin_of(numbering, i);
        fields[inwards ? i : origin] = from->fields[inwards ? origin : i];
    }
    enum status status = schema_create(fields, from->count, out, err);
    free(fields);
    return status;
}

enum status numbering_to_inner(struct numbering numbering, const struct schema *outer,
                               struct schema **out, struct error *err) {
    return reorder(numbering, outer, true, out, err);
}

enum status numbering_to_outer(struct numbering numbering, const struct schema *inner,
                               struct schema **out, struct error *err) {
    return reorder(numbering, inner, false, out, err);
}

enum status numbering_values(struct numbering numbering, struct batch *outer, struct batch **out,
                             struct error *err) {
    if (!outer || outer->schema->count < numbering.count)
        return error_set(err, STATUS_NO_PARAMETER, "there is no value for parameter $%zu",
                         numbering.count);
    struct schema *schema = NULL;
    struct batch *inner = NULL;
    enum status status = numbering_to_inner(numbering, outer->schema, &schema, err);
    if (status == STATUS_OK)
        status = batch_create(schema, outer->rows, &inner, err);
    if (status == STATUS_OK && !batch_hold_batch(inner, outer))
        status = error_no_memory(err);
    for (size_t i = 0; status == STATUS_OK && i < schema->count; i++)
        inner->columns[i] = outer->columns[origin_of(numbering, i)];
    schema_release(schema);
    if (status == STATUS_OK)
        *out = inner;
    else
        batch_release(inner);
    return status;
}
