/* Arrow data as it was sent, on its way to becoming a batch:
 *
 *   schema.c   makes a tree of nodes from the stream's schema;
 *   body.c     finds a message's buffers, decompressing them;
 *   bind.c     points the nodes at those, and checks that every position they hold is in bounds;
 *   gather.c   makes batch.h's arrays from bound nodes, sharing the buffers where it can;
 *   verify.c   checks that the values in those arrays are valid for their types.
 */
#pragma once

#include "columnar/builder.h"
#include "formats/arrow/flatbuffer.h"

enum node_kind {
    NODE_NULL,
    NODE_BITS,
    /* `width` bytes a value, in `values`. */
    NODE_PLAIN, /* already as in batch.h */
    NODE_BOOL8,
    NODE_HALF,
    NODE_DECIMAL, /* `factor` is a power of ten to multiply by */
    NODE_DATE_MILLIS,
    NODE_TIME32,   /* `factor` microseconds a tick */
    NODE_DURATION, /* the same, or 0 for nanoseconds */
    NODE_MONTHS,
    NODE_DAYS_MILLIS,
    NODE_MONTHS_DAYS_NANOS,
    NODE_FIXED_STRING,
    NODE_VIEW,
    NODE_DICTIONARY, /* the values are indices */
    /* `width` bytes an offset. */
    NODE_STRING,
    NODE_LIST,
    NODE_LIST_VIEW,
    /* Only children. */
    NODE_FIXED_LIST, /* of `width` elements */
    NODE_STRUCT,
    NODE_RUNS, /* ends, then values */
};

struct node {
    enum node_kind kind;
    size_t width;
    int64_t factor;
    enum type_id integer; /* of indices and run ends */
    size_t child_count;
    struct node *children;
    struct dictionary *dictionary;

    /* Set anew for each message. */
    size_t length;
    const uint8_t *validity; /* NULL when there is no null */
    const void *offsets, *sizes;
    const uint8_t *values;
    const struct bytes *view_buffers;
    bool transient; /* a dictionary's memory, which a batch must not point into */
};

struct dictionary {
    int64_t id;
    struct schema *schema; /* one field */
    struct node sent;      /* how its messages are laid out */
    struct builder values;
    struct node held; /* over `values` */
    struct arena held_arena;
    size_t size;
    struct dictionary *next;
};

/* A string of more than VIEW_INLINE bytes has only its first four here. */
struct view {
    int32_t size;
    uint8_t prefix[4];
    int32_t buffer, offset;
};

enum {
    VIEW_INLINE = 12
};

static inline int64_t offset_at(const void *offsets, size_t width, size_t i) {
    return width == sizeof(int32_t) ? ((const int32_t *)offsets)[i] : ((const int64_t *)offsets)[i];
}

/* An index or a run end. One beyond INT64_MAX reads as negative. */
static inline int64_t node_integer(const struct node *node, size_t i) {
    if (node->width >= sizeof(int32_t))
        return node->integer == TYPE_UINT32 ? ((const uint32_t *)node->values)[i]
                                            : offset_at(node->values, node->width, i);
    if (node->width == sizeof(int16_t))
        return node->integer == TYPE_INT16 ? ((const int16_t *)node->values)[i]
                                           : ((const uint16_t *)node->values)[i];
    return node->integer == TYPE_INT8 ? (int8_t)node->values[i] : node->values[i];
}

/* Zero-initialised, it is safe to free. */
struct stream_layout {
    struct schema *schema;
    struct node *columns;
    struct dictionary *dictionaries;
    struct arena arena;
};

MUST_CHECK enum status layout_read(struct stream_layout *layout, struct flat_table schema,
                                   struct error *err);
void layout_free(struct stream_layout *layout);
/* The value under `key` in a table's custom metadata; empty when there is none. */
MUST_CHECK enum status metadata_find(struct flat_table table, unsigned slot, const char *key,
                                     struct bytes *out, struct error *err);
MUST_CHECK enum status metadata_check(const struct flat_reader *reader, struct error *err);

/* The buffers of one message. Zero-initialise it, and reuse it from message to message. */
struct body {
    struct buffer buffers;    /* of struct bytes, each aligned to 8 */
    struct block *blocks[2];  /* where they lie: as sent, and decompressed. Either may be NULL. */
    struct ZSTD_DCtx_s *zstd; /* made when first needed */
    struct LZ4F_dctx_s *lz4;
};

/* `sent` lies in `block`, which is retained. The buffers may add up to `max_size`. */
MUST_CHECK enum status body_open(struct body *body, struct flat_table message,
                                 struct flat_table records, struct block *block, struct bytes sent,
                                 size_t max_size, struct error *err);
/* Lets go of the message's memory. */
void body_close(struct body *body);
void body_free(struct body *body);

/* One node for each of the schema's fields. */
MUST_CHECK enum status bind_columns(struct node *columns, const struct schema *schema,
                                    struct flat_table records, const struct body *body,
                                    size_t *rows, struct error *err);
/* The set bits among the first `count`. */
size_t bits_count(const uint8_t *bits, size_t count);

struct gatherer {
    struct batch *batch; /* gets what is allocated */
    size_t allowance;    /* bytes; past it, gathering fails with STATUS_TOO_LARGE */
    size_t bad_row;      /* of a value that was refused; else left alone */
};

/* Rows from `first` on, to fill an array whose type and length are set. */
MUST_CHECK enum status gather_column(struct gatherer *g, const struct node *node, size_t first,
                                     struct array *out, struct error *err);
/* A value of a kind from NODE_BITS to NODE_MONTHS_DAYS_NANOS, as batch.h lays it out. */
MUST_CHECK enum status value_translate(const struct node *node, size_t row, void *out,
                                       struct error *err);

MUST_CHECK enum status verify_array(const struct array *array, size_t *bad_row, struct error *err);

/* Takes `values` (checked, and of the dictionary's type) in place of those held, or after them. */
MUST_CHECK enum status dictionary_update(struct dictionary *dictionary, const struct array *values,
                                         bool delta, struct error *err);
/* The one of that id, made empty if there is none; `sent` and `field` describe its values. */
MUST_CHECK enum status dictionary_declare(struct stream_layout *layout, int64_t id,
                                          const struct field *field, const struct node *sent,
                                          struct dictionary **out, struct error *err);
struct dictionary *dictionary_find(const struct stream_layout *layout, int64_t id);
