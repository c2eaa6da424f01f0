/* Well-known text, laid out as DuckDB does it. */
#include <assert.h>
#include <math.h>

#include "columnar/geometry.h"
#include "columnar/numeral.h"
#include "columnar/scanner.h"
#include "columnar/text.h"

enum {
    MAX_DIMENSIONS = 4
};

static const char *const kind_names[] = {
    [GEOMETRY_POINT] = "POINT",
    [GEOMETRY_LINESTRING] = "LINESTRING",
    [GEOMETRY_POLYGON] = "POLYGON",
    [GEOMETRY_MULTIPOINT] = "MULTIPOINT",
    [GEOMETRY_MULTILINESTRING] = "MULTILINESTRING",
    [GEOMETRY_MULTIPOLYGON] = "MULTIPOLYGON",
    [GEOMETRY_COLLECTION] = "GEOMETRYCOLLECTION",
};

/* ---- Reading. ---- */

struct parser {
    struct reader input;
    struct buffer *out;
    bool inexact;
};

static bool accept_word(struct parser *p, const char *word) {
    scan_spaces(&p->input);
    return !p->input.failed && scan_word(&p->input, word);
}

static void expect_word(struct parser *p, const char *word) {
    if (!accept_word(p, word))
        p->input.failed = true;
}

static void parse_coordinate(struct parser *p) {
    scan_spaces(&p->input);
    size_t size = 0;
    for (const uint8_t *at = p->input.at; size < p->input.left; size++)
        if (ascii_is_space(at[size]) || at[size] == ',' || at[size] == ')')
            break;
    double value = 0;
    enum status status = text_parse_double(read_bytes(&p->input, size), &value);
    p->inexact |= status == STATUS_INEXACT;
    p->input.failed |= status == STATUS_BAD_VALUE;
    buffer_add(p->out, &value, sizeof value);
}

static void parse_vertex(struct parser *p, struct geometry_shape shape) {
    for (size_t i = 0; i < geometry_dimensions(shape); i++)
        parse_coordinate(p);
}

/* WKB has no count for a point, so an empty one is all NaN. */
static void parse_point(struct parser *p, struct geometry_shape shape, bool may_be_bare) {
    if (accept_word(p, "EMPTY")) {
        for (size_t i = 0; i < geometry_dimensions(shape); i++)
            buffer_add(p->out, &(double){NAN}, sizeof(double));
        return;
    }
    bool enclosed = accept_word(p, "(");
    p->input.failed |= !enclosed && !may_be_bare;
    parse_vertex(p, shape);
    if (enclosed)
        expect_word(p, ")");
}

static struct geometry_shape parse_tag(struct parser *p) {
    struct geometry_shape shape = {GEOMETRY_POINT};
    while (shape.kind < GEOMETRY_COLLECTION && !accept_word(p, kind_names[shape.kind]))
        shape.kind++;
    if (shape.kind == GEOMETRY_COLLECTION)
        expect_word(p, kind_names[shape.kind]);
    shape.extras |= accept_word(p, "Z") ? GEOMETRY_HAS_Z : 0;
    shape.extras |= accept_word(p, "M") ? GEOMETRY_HAS_M : 0;
    geometry_add_header(p->out, shape);
    return shape;
}

static void parse_body(struct parser *p, struct geometry_shape shape, size_t depth);

static void parse_element(struct parser *p, struct geometry_shape parent, size_t depth) {
    struct geometry_shape part = geometry_part(parent);
    if (geometry_is_multi(parent))
        geometry_add_header(p->out, part);
    if (parent.kind == GEOMETRY_LINESTRING) {
        parse_vertex(p, parent);
    } else if (parent.kind == GEOMETRY_MULTIPOINT) {
        parse_point(p, part, true);
    } else if (parent.kind != GEOMETRY_COLLECTION) {
        parse_body(p, part, depth);
    } else {
        part = parse_tag(p);
        p->input.failed |= part.extras != parent.extras || depth == GEOMETRY_MAX_DEPTH;
        parse_body(p, part, depth + 1);
    }
}

static void parse_body(struct parser *p, struct geometry_shape shape, size_t depth) {
    if (shape.kind == GEOMETRY_POINT) {
        parse_point(p, shape, false);
        return;
    }
    size_t count_at = p->out->size, count = 0;
    buffer_add_le(p->out, 0, 4);
    if (accept_word(p, "EMPTY"))
        return;
    expect_word(p, "(");
    for (bool more = !p->input.failed; more; more = accept_word(p, ",")) {
        parse_element(p, shape, depth);
        count++;
    }
    expect_word(p, ")");
    buffer_set_le(p->out, count_at, count, 4);
}

enum status geometry_from_wkt(struct buffer *out, struct bytes text) {
    size_t start = out->size;
    struct parser p = {.input = reader_of(text), .out = out};
    if (accept_word(&p, "SRID=")) {
        p.inexact = scan_digits(&p.input, 1, 10) != 0; /* which means none */
        expect_word(&p, ";");
    }
    parse_body(&p, parse_tag(&p), 1);
    scan_spaces(&p.input);
    if (reader_finished(&p.input) && !p.inexact)
        return STATUS_OK;
    out->size = start;
    return reader_finished(&p.input) ? STATUS_INEXACT : STATUS_BAD_VALUE;
}

/* ---- Writing. ---- */

static void write_vertex(struct buffer *out, struct reader *r, struct geometry_shape shape) {
    char text[MAX_DIMENSIONS * (NUMERAL_TEXT_SIZE + 1)], *at = text;
    for (size_t i = 0; i < geometry_dimensions(shape); i++) {
        double value;
        memcpy(&value, &(uint64_t){read_le(r, sizeof value)}, sizeof value);
        at = put_real(i > 0 ? put_text(at, " ") : at, value, TYPE_DOUBLE);
    }
    buffer_add(out, text, (size_t)(at - text));
}

static bool skip_empty_point(struct reader *r, struct geometry_shape shape) {
    struct reader ahead = *r;
    for (size_t i = 0; i < geometry_dimensions(shape); i++) {
        double value;
        memcpy(&value, &(uint64_t){read_le(&ahead, sizeof value)}, sizeof value);
        if (!isnan(value))
            return false;
    }
    *r = ahead;
    return true;
}

static struct geometry_shape read_header(struct reader *r) {
    read_bytes(r, 1);
    uint32_t code = (uint32_t)read_le(r, 4);
    return (struct geometry_shape){code % GEOMETRY_CODE_STEP, code / GEOMETRY_CODE_STEP};
}

static void write_tagged(struct buffer *out, struct reader *r);

static void write_body(struct buffer *out, struct reader *r, struct geometry_shape shape,
                       bool bare) {
    size_t count = shape.kind == GEOMETRY_POINT ? !skip_empty_point(r, shape) : read_le(r, 4);
    buffer_add_string(out, count == 0 ? "EMPTY" : bare ? "" : "(");
    for (size_t i = 0; i < count; i++) {
        buffer_add_string(out, i > 0 ? ", " : "");
        if (shape.kind <= GEOMETRY_LINESTRING)
            write_vertex(out, r, shape);
        else if (shape.kind == GEOMETRY_POLYGON)
            write_body(out, r, geometry_part(shape), false);
        else if (geometry_is_multi(shape))
            write_body(out, r, read_header(r), shape.kind == GEOMETRY_MULTIPOINT);
        else
            write_tagged(out, r);
    }
    buffer_add_string(out, count == 0 || bare ? "" : ")");
}

static void write_tagged(struct buffer *out, struct reader *r) {
    static const char *const extras[] = {" ", " Z ", " M ", " ZM "};
    struct geometry_shape shape = read_header(r);
    assert(shape.kind >= GEOMETRY_POINT && shape.kind <= GEOMETRY_COLLECTION);
    buffer_add_string(out, kind_names[shape.kind]);
    buffer_add_string(out, extras[shape.extras]);
    write_body(out, r, shape, false);
}

void geometry_to_wkt(struct buffer *out, struct bytes value) {
    struct reader r = reader_of(value);
    write_tagged(out, &r);
}
