/* A GEOMETRY is held as DuckDB holds it: ISO well-known binary (WKB), little-endian throughout,
 * whose parts have the kind and the dimensions that their parent calls for. Any thread. */
#pragma once

#include "base/buffer.h"

/* A WKB type code is a kind plus GEOMETRY_CODE_STEP times a set of extra dimensions. */
enum geometry_kind {
    GEOMETRY_POINT = 1,
    GEOMETRY_LINESTRING,
    GEOMETRY_POLYGON,
    GEOMETRY_MULTIPOINT,
    GEOMETRY_MULTILINESTRING,
    GEOMETRY_MULTIPOLYGON,
    GEOMETRY_COLLECTION,
};

enum {
    GEOMETRY_HAS_Z = 1,
    GEOMETRY_HAS_M = 2,
    GEOMETRY_CODE_STEP = 1000,
    GEOMETRY_KIND_BITS = 8,
    GEOMETRY_LITTLE_ENDIAN = 1,
    GEOMETRY_MAX_DEPTH = 16, /* DuckDB's: a geometry may lie within 15 collections */
};

struct geometry_shape {
    enum geometry_kind kind;
    unsigned extras; /* GEOMETRY_HAS_Z, GEOMETRY_HAS_M */
};

static inline size_t geometry_dimensions(struct geometry_shape shape) {
    return 2 + (size_t)__builtin_popcount(shape.extras);
}

static inline bool geometry_is_multi(struct geometry_shape shape) {
    return shape.kind >= GEOMETRY_MULTIPOINT && shape.kind <= GEOMETRY_MULTIPOLYGON;
}

/* What a MULTI kind is made of. A polygon's rings are laid out as lines without headers. */
static inline struct geometry_shape geometry_part(struct geometry_shape shape) {
    shape.kind = geometry_is_multi(shape) ? shape.kind - (GEOMETRY_MULTIPOINT - GEOMETRY_POINT)
                                          : GEOMETRY_LINESTRING;
    return shape;
}

static inline void geometry_add_header(struct buffer *out, struct geometry_shape shape) {
    buffer_add_byte(out, GEOMETRY_LITTLE_ENDIAN);
    buffer_add_le(out, shape.kind + GEOMETRY_CODE_STEP * shape.extras, 4);
}

bool geometry_is_valid(struct bytes value);

/* These two append the value, or else append nothing and return STATUS_BAD_VALUE, or STATUS_INEXACT
 * for an SRID or a coordinate that no DOUBLE holds. Exhaustion sticks in `out`. */

/* WKB in either byte order, with ISO's type codes or PostGIS's flags. */
MUST_CHECK enum status geometry_from_wkb(struct buffer *out, struct bytes wkb);
/* Well-known text (WKT). */
MUST_CHECK enum status geometry_from_wkt(struct buffer *out, struct bytes text);

/* A valid value as WKT, in ASCII that needs no escapes in JSON. */
void geometry_to_wkt(struct buffer *out, struct bytes value);

/* What a set of values covers. Zero-initialise it. */
struct geometry_extent {
    uint32_t shapes;        /* bit kind + GEOMETRY_KIND_BITS * extras, for each outermost shape */
    bool any;               /* whether there is a vertex, so that the bounds mean something */
    bool has_gaps;          /* some value has no vertex, or a NaN for X or Y */
    double low[2], high[2]; /* X and Y */
};

/* Takes in a valid value. */
void geometry_extend(struct geometry_extent *extent, struct bytes value);
