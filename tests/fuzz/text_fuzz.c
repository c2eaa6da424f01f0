/* Parses the input as every type. A refusal must add nothing, and a value must survive being
 * written, as text and as JSON, and read again. */
#include <assert.h>

#include "columnar/json.h"
#include "columnar/text.h"
#include "columnar/text_nested.h"
#include "support/columns.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char declaration[] =
    "a BOOLEAN, b TINYINT, c BIGINT, d UBIGINT, e HUGEINT, f FLOAT, g DOUBLE, h DECIMAL(38,10),"
    "i DECIMAL(4,4), j DATE, k TIME, l TIME_NS, m TIMETZ, n TIMESTAMP_S, o TIMESTAMP_NS,"
    "p TIMESTAMPTZ, q INTERVAL, r UUID, s VARCHAR, t BLOB, u LIST<LIST<INTEGER>>, v LIST<VARCHAR>,"
    "w MAP<DOUBLE,LIST<DATE>>, x STRUCT<a BIGINT,b STRUCT<c BLOB,d MAP<VARCHAR,INTERVAL>>>,"
    "y MAP<LIST<INTEGER>,VARCHAR>, json JSON, jsons LIST<JSON>,"
    "shape GEOMETRY, shapes LIST<GEOMETRY>";

/* Replaces the contents of both buffers. */
static void format_last(struct builder *b, struct buffer *text, struct buffer *json) {
    struct arena arena = {0};
    struct array array;
    struct error err;
    enum status status = builder_peek(b, &arena, &array, &err);
    assert(status == STATUS_OK);
    text->size = json->size = 0;
    text_format(text, &array, array.length - 1);
    text_format_json(json, &array, array.length - 1);
    assert(json_is_valid(buffer_bytes(json)));
    arena_free(&arena);
}

static void check_round_trip(struct builder *b) {
    struct buffer text = {0}, json = {0}, again = {0}, unused = {0};
    struct error err;
    format_last(b, &text, &json);
    enum status status = text_parse(b, buffer_bytes(&text), &err);
    assert(status == STATUS_OK);
    format_last(b, &again, &unused);
    assert(bytes_equal(buffer_bytes(&text), buffer_bytes(&again)));
    if (b->type->id != TYPE_JSON) { /* whose null is not NULL */
        status = text_parse_literal(b, buffer_bytes(&json), &err);
        assert(status == STATUS_OK);
        format_last(b, &again, &unused);
        assert(bytes_equal(buffer_bytes(&text), buffer_bytes(&again)));
    }
    buffer_free(&text);
    buffer_free(&json);
    buffer_free(&again);
    buffer_free(&unused);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static struct schema *schema;
    if (!schema)
        schema = columns_schema(declaration);
    /* Deeper JSON could pass on its own and be too deep inside a list. */
    struct bytes input = bytes_of(data, MIN(size, JSON_MAX_DEPTH));
    for (size_t i = 0; i < schema->count; i++) {
        struct builder b;
        struct error err;
        enum status status = builder_init(&b, &schema->fields[i].type, &err);
        assert(status == STATUS_OK);
        status = text_parse(&b, input, &err);
        assert(b.length == (status == STATUS_OK));
        if (status == STATUS_OK)
            check_round_trip(&b);
        else
            assert(b.values.size == 0 && (!b.children || b.children->length == 0));
        builder_free(&b);
    }
    return 0;
}
