/* Well-known binary. One walk serves to check, to rewrite and to measure it. */
#include "columnar/geometry.h"

#include <math.h>

/* PostGIS's flags in a type code. */
#define EXTENDED_Z UINT32_C(0x80000000)
#define EXTENDED_M UINT32_C(0x40000000)
#define EXTENDED_SRID UINT32_C(0x20000000)

struct walk {
    struct reader input;
    struct buffer *out;             /* NULL unless rewriting */
    struct geometry_extent *extent; /* NULL unless measuring */
    bool big_endian;                /* as the latest header says */
    bool foreign;                   /* some header is not in our form */
    bool has_srid, has_vertex;
};

static uint64_t read_number(struct walk *w, size_t width) {
    return w->big_endian ? read_be(&w->input, width) : read_le(&w->input, width);
}

static uint64_t copy_number(struct walk *w, size_t width) {
    uint64_t number = read_number(w, width);
    if (w->out)
        buffer_add_le(w->out, number, width);
    return number;
}

static struct geometry_shape walk_header(struct walk *w) {
    uint64_t order = read_le(&w->input, 1);
    w->big_endian = order != GEOMETRY_LITTLE_ENDIAN;
    uint32_t code = (uint32_t)read_number(w, 4);
    uint32_t flags = code & (EXTENDED_Z | EXTENDED_M | EXTENDED_SRID);
    uint32_t kind = (code - flags) % GEOMETRY_CODE_STEP,
             extras = (code - flags) / GEOMETRY_CODE_STEP;
    w->foreign |= w->big_endian || flags;
    w->input.failed |= order > GEOMETRY_LITTLE_ENDIAN || kind < GEOMETRY_POINT ||
                       kind > GEOMETRY_COLLECTION || extras > (GEOMETRY_HAS_Z | GEOMETRY_HAS_M);
    if (w->input.failed)
        return (struct geometry_shape){GEOMETRY_POINT};
    if (flags & EXTENDED_SRID)
        w->has_srid |= read_number(w, 4) != 0; /* which means none */
    extras |= (flags & EXTENDED_Z ? GEOMETRY_HAS_Z : 0) | (flags & EXTENDED_M ? GEOMETRY_HAS_M : 0);
    struct geometry_shape shape = {(enum geometry_kind)kind, extras};
    if (w->out)
        geometry_add_header(w->out, shape);
    return shape;
}

static void measure_vertex(struct geometry_extent *extent, const uint8_t *vertex) {
    double xy[2];
    memcpy(xy, vertex, sizeof xy);
    if (!extent->any) {
        extent->low[0] = extent->low[1] = INFINITY;
        extent->high[0] = extent->high[1] = -INFINITY;
        extent->any = true;
    }
    for (size_t i = 0; i < COUNT_OF(xy); i++) {
        extent->has_gaps |= isnan(xy[i]) != 0;
        extent->low[i] = xy[i] < extent->low[i] ? xy[i] : extent->low[i];
        extent->high[i] = xy[i] > extent->high[i] ? xy[i] : extent->high[i];
    }
}

static void walk_vertices(struct walk *w, struct geometry_shape shape, size_t count) {
    size_t stride = geometry_dimensions(shape) * sizeof(double);
    struct bytes vertices = read_bytes(&w->input, count * stride);
    w->has_vertex |= vertices.size > 0;
    for (size_t at = 0; w->extent && at < vertices.size; at += stride)
        measure_vertex(w->extent, vertices.data + at);
    if (w->out && !w->big_endian)
        buffer_add_bytes(w->out, vertices);
    else if (w->out)
        for (struct reader r = reader_of(vertices); r.left > 0;)
            buffer_add_le(w->out, read_be(&r, sizeof(double)), sizeof(double));
}

static void walk_body(struct walk *w, struct geometry_shape shape, size_t depth) {
    size_t count = shape.kind == GEOMETRY_POINT ? 1 : copy_number(w, 4);
    if (shape.kind <= GEOMETRY_LINESTRING) {
        walk_vertices(w, shape, count);
        return;
    }
    bool collection = shape.kind == GEOMETRY_COLLECTION;
    for (size_t i = 0; i < count && !w->input.failed; i++) {
        struct geometry_shape expected = geometry_part(shape);
        struct geometry_shape part = shape.kind == GEOMETRY_POLYGON ? expected : walk_header(w);
        w->input.failed |= part.extras != shape.extras ||
                           (collection ? depth == GEOMETRY_MAX_DEPTH : part.kind != expected.kind);
        if (!w->input.failed)
            walk_body(w, part, depth + collection);
    }
}

static struct geometry_shape walk(struct walk *w) {
    struct geometry_shape shape = walk_header(w);
    walk_body(w, shape, 1);
    return shape;
}

bool geometry_is_valid(struct bytes value) {
    struct walk w = {.input = reader_of(value)};
    walk(&w);
    return reader_finished(&w.input) && !w.foreign;
}

enum status geometry_from_wkb(struct buffer *out, struct bytes wkb) {
    size_t start = out->size;
    struct walk w = {.input = reader_of(wkb), .out = out};
    walk(&w);
    if (reader_finished(&w.input) && !w.has_srid)
        return STATUS_OK;
    out->size = start;
    return reader_finished(&w.input) ? STATUS_INEXACT : STATUS_BAD_VALUE;
}

void geometry_extend(struct geometry_extent *extent, struct bytes value) {
    struct walk w = {.input = reader_of(value), .extent = extent};
    struct geometry_shape shape = walk(&w);
    extent->shapes |= UINT32_C(1) << (shape.kind + GEOMETRY_KIND_BITS * shape.extras);
    extent->has_gaps |= !w.has_vertex;
}
