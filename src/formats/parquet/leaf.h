/* How Weir's types map onto Parquet's. A leaf is one column of primitive values in the file. */
#pragma once

#include "columnar/type.h"
#include "formats/parquet/thrift.h"

/* The numbers are parquet.thrift's. */
enum pq_physical {
    PQ_BOOLEAN = 0,
    PQ_INT32 = 1,
    PQ_INT64 = 2,
    PQ_FLOAT = 4,
    PQ_DOUBLE = 5,
    PQ_BYTE_ARRAY = 6,
    PQ_FIXED_BYTE_ARRAY = 7,
};

struct pq_leaf {
    const struct type *type;
    enum pq_physical physical;
    size_t width;                       /* of a value in dense; 0 for PQ_BYTE_ARRAY */
    size_t field;                       /* the schema's field that it belongs to */
    size_t depth;                       /* steps from that field's array down to the leaf's */
    uint16_t steps[TYPE_MAX_DEPTH + 1]; /* the child to take at each */
    unsigned max_definition, max_repetition;
    size_t path_length;
    const char **path;
};

/* In file order. They borrow the schema. */
struct pq_leaves {
    struct pq_leaf *items;
    size_t count;
    size_t element_count; /* nodes in the file's schema, with the root */
    struct arena arena;
};

/* STATUS_UNSUPPORTED for a type that no table has. Free `out` even after a failure. */
MUST_CHECK enum status pq_leaves_init(struct pq_leaves *out, const struct schema *schema,
                                      struct error *err);
void pq_leaves_free(struct pq_leaves *leaves);

static inline bool pq_leaf_is_integer(const struct pq_leaf *leaf) {
    return leaf->physical == PQ_INT32 || leaf->physical == PQ_INT64;
}

static inline bool pq_leaf_is_bytes(const struct pq_leaf *leaf) {
    return leaf->physical == PQ_BYTE_ARRAY || leaf->physical == PQ_FIXED_BYTE_ARRAY;
}

/* Appends element_count SchemaElements. */
void pq_schema_write(struct buffer *out, const struct schema *schema);
