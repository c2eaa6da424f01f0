/* Makes arrays from bound nodes, a column at a time. Every indirection (a dictionary, a run, a list
 * view, a null parent) only changes which rows are asked of the node beneath, so each layout is
 * read in one place; and rows that already lie as batch.h wants them are shared, not copied. */
#include "columnar/refusal.h"
#include "formats/arrow/node.h"

/* Which of a node's rows fill an array. */
struct selection {
    size_t first;          /* consecutive rows from here, */
    const uint32_t *picks; /* unless these name each */
    const uint8_t *mask;   /* if set: null where its bit is clear, and the pick is meaningless */
};

/* In a string's bytes or a list's elements. */
struct extent {
    size_t start, size;
};

static enum status gather(struct gatherer *g, const struct node *node, struct selection rows,
                          struct array *out, struct error *err);

static inline size_t row_at(struct selection rows, size_t i) {
    return rows.picks ? rows.picks[i] : rows.first + i;
}

static inline bool is_present(const uint8_t *validity, size_t i) {
    return !validity || bit_get(validity, i);
}

static bool can_share(const struct node *node, struct selection rows) {
    return !rows.picks && !node->transient;
}

static enum status spend(struct gatherer *g, size_t size, struct error *err) {
    if (size > g->allowance)
        return error_set(err, STATUS_TOO_LARGE, "it expands past the limit on an Arrow message");
    g->allowance -= size;
    return STATUS_OK;
}

/* NULL with `err` filled. */
static void *allocate(struct gatherer *g, size_t count, size_t size, struct error *err) {
    if (spend(g, count * size, err))
        return NULL;
    void *memory = batch_alloc(g->batch, count * size);
    if (!memory)
        error_format(err, STATUS_NO_MEMORY, "out of memory");
    return memory;
}

static enum status gather_validity(struct gatherer *g, const struct node *node,
                                   struct selection rows, struct array *out, struct error *err) {
    const uint8_t *validity = rows.mask;
    if (node->validity && !rows.mask && can_share(node, rows) && rows.first % 8 == 0) {
        validity = node->validity + rows.first / 8;
    } else if (node->validity) {
        size_t size = (out->length + 7) / 8;
        uint8_t *bits = allocate(g, size, 1, err);
        if (!bits)
            return error_status(err);
        memset(bits, 0, size);
        for (size_t i = 0; i < out->length; i++)
            if (is_present(rows.mask, i) && bit_get(node->validity, row_at(rows, i)))
                bits[i / 8] |= (uint8_t)(1 << i % 8);
        validity = bits;
    }
    out->null_count = validity ? out->length - bits_count(validity, out->length) : 0;
    out->validity = out->null_count > 0 ? validity : NULL;
    return STATUS_OK;
}

static enum status gather_fixed(struct gatherer *g, const struct node *node, struct selection rows,
                                struct array *out, struct error *err) {
    size_t width = type_width(out->type->id);
    if (node->kind == NODE_PLAIN && can_share(node, rows) && out->length > 0 &&
        (uintptr_t)node->values % width == 0) {
        out->values = node->values + rows.first * width;
        return STATUS_OK;
    }
    uint8_t *values = allocate(g, out->length, width, err);
    if (!values)
        return error_status(err);
    out->values = values;
    if (out->validity)
        memset(values, 0, out->length * width);
    for (size_t i = 0; i < out->length; i++)
        if (is_present(out->validity, i) &&
            value_translate(node, row_at(rows, i), values + i * width, err)) {
            g->bad_row = i;
            return error_status(err);
        }
    return STATUS_OK;
}

static inline struct extent extent_at(const struct node *node, size_t row) {
    if (node->kind == NODE_VIEW) /* which has no start of this kind */
        return (struct extent){SIZE_MAX / 2, (size_t)((const struct view *)node->values)[row].size};
    if (node->kind == NODE_FIXED_STRING || node->kind == NODE_FIXED_LIST)
        return (struct extent){row * node->width, node->width};
    int64_t start = offset_at(node->offsets, node->width, row);
    int64_t size = node->kind == NODE_LIST_VIEW
                       ? offset_at(node->sizes, node->width, row)
                       : offset_at(node->offsets, node->width, row + 1) - start;
    return (struct extent){(size_t)start, (size_t)size};
}

/* Whether the node's own offsets describe these rows, but for where they start. */
static bool offsets_suit(const struct node *node, struct selection rows, const struct array *out) {
    if ((node->kind != NODE_STRING && node->kind != NODE_LIST) || !can_share(node, rows) ||
        out->length == 0)
        return false;
    for (size_t i = 0; out->validity && i < out->length; i++)
        if (!bit_get(out->validity, i) && extent_at(node, rows.first + i).size != 0)
            return false;
    return true;
}

/* The loops below take the node by value, so that compilers know their stores leave it alone. The
 * first two fill `offsets` and return where the contents lie; `start` is SIZE_MAX if they are
 * scattered. */

static struct extent shift_offsets(struct node node, size_t first, size_t count, int32_t *offsets) {
    int64_t start = offset_at(node.offsets, node.width, first);
    for (size_t i = 0; i <= count; i++)
        offsets[i] = (int32_t)(offset_at(node.offsets, node.width, first + i) - start);
    return (struct extent){(size_t)start,
                           (size_t)(offset_at(node.offsets, node.width, first + count) - start)};
}

static struct extent sum_sizes(struct node node, struct selection rows, const uint8_t *validity,
                               size_t count, int32_t *offsets) {
    size_t total = 0, first = 0;
    bool adjacent = node.kind != NODE_VIEW && !rows.picks;
    offsets[0] = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_present(validity, i)) {
            struct extent extent = extent_at(&node, row_at(rows, i));
            if (adjacent) {
                first = total == 0 ? extent.start : first;
                adjacent = extent.start == first + total;
            }
            total += extent.size;
        }
        offsets[i + 1] = (int32_t)total;
    }
    return (struct extent){adjacent ? first : SIZE_MAX, total};
}

/* Sets out->offsets, and *all as those loops return it. */
static enum status gather_offsets(struct gatherer *g, const struct node *node,
                                  struct selection rows, struct array *out, struct extent *all,
                                  struct error *err) {
    bool suit = offsets_suit(node, rows, out);
    if (suit && node->width == sizeof(int32_t) && extent_at(node, rows.first).start == 0) {
        out->offsets = (const int32_t *)node->offsets + rows.first;
        *all = (struct extent){0, (size_t)out->offsets[out->length]};
        return STATUS_OK;
    }
    int32_t *offsets = allocate(g, out->length + 1, sizeof *offsets, err);
    if (!offsets)
        return error_status(err);
    *all = suit ? shift_offsets(*node, rows.first, out->length, offsets)
                : sum_sizes(*node, rows, out->validity, out->length, offsets);
    out->offsets = offsets;
    return all->size > INT32_MAX ? spend(g, SIZE_MAX, err) : STATUS_OK;
}

/* `bytes` has VIEW_INLINE to spare, so that a short view is one move of a fixed size. */
static void copy_strings(struct node node, struct selection rows, const int32_t *offsets,
                         size_t count, uint8_t *bytes) {
    for (size_t i = 0; i < count; i++) {
        size_t size = (size_t)(offsets[i + 1] - offsets[i]), row = row_at(rows, i);
        uint8_t *to = bytes + offsets[i];
        if (size == 0)
            continue;
        if (node.kind == NODE_VIEW) {
            const struct view *view = (const struct view *)node.values + row;
            if (size <= VIEW_INLINE)
                memcpy(to, (const uint8_t *)view + sizeof view->size, VIEW_INLINE);
            else
                memcpy(to, node.view_buffers[view->buffer].data + view->offset, size);
        } else {
            memcpy(to, node.values + extent_at(&node, row).start, size);
        }
    }
}

static enum status gather_strings(struct gatherer *g, const struct node *node,
                                  struct selection rows, struct array *out, struct error *err) {
    struct extent all = {0};
    if (gather_offsets(g, node, rows, out, &all, err))
        return error_status(err);
    if (all.start != SIZE_MAX && all.size > 0 && can_share(node, rows)) {
        out->values = node->values + all.start;
        return STATUS_OK;
    }
    uint8_t *bytes = allocate(g, all.size + VIEW_INLINE, 1, err);
    if (!bytes)
        return error_status(err);
    copy_strings(*node, rows, out->offsets, out->length, bytes);
    out->values = bytes;
    return STATUS_OK;
}

static enum status gather_children(struct gatherer *g, const struct node *node,
                                   struct selection rows, size_t length, struct array *out,
                                   struct error *err) {
    struct array *children = batch_alloc(g->batch, node->child_count * sizeof *children);
    if (!children)
        return error_no_memory(err);
    out->children = children;
    for (size_t i = 0; i < node->child_count; i++) {
        children[i] = (struct array){.type = &out->type->children[i].type, .length = length};
        if (gather(g, &node->children[i], rows, &children[i], err))
            return refusal_climb(err, out, i, &g->bad_row);
    }
    return STATUS_OK;
}

static void pick_elements(const struct node *node, struct selection rows, const struct array *list,
                          size_t total, uint32_t *picks) {
    for (size_t i = 0, done = 0; done < total; i++) {
        struct extent extent = {0};
        if (is_present(list->validity, i))
            extent = extent_at(node, row_at(rows, i));
        for (size_t j = 0; j < extent.size; j++)
            picks[done++] = (uint32_t)(extent.start + j);
    }
}

static enum status gather_list(struct gatherer *g, const struct node *node, struct selection rows,
                               struct array *out, struct error *err) {
    struct extent all = {0};
    if (gather_offsets(g, node, rows, out, &all, err))
        return error_status(err);
    struct selection elements = {.first = all.start};
    /* Whatever may be read more than once is copied, and so paid for. */
    if (all.start == SIZE_MAX || node->kind == NODE_LIST_VIEW) {
        uint32_t *picks = allocate(g, all.size, sizeof *picks, err);
        if (!picks)
            return error_status(err);
        pick_elements(node, rows, out, all.size, picks);
        elements = (struct selection){.picks = picks};
    }
    return gather_children(g, node, elements, all.size, out, err);
}

/* The run that holds `row`, which is usually the one that held the row before. */
static size_t find_run(const struct node *ends, int64_t row, size_t likely) {
    if (row < node_integer(ends, likely) && (likely == 0 || row >= node_integer(ends, likely - 1)))
        return likely;
    size_t low = 0, high = ends->length - 1;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (node_integer(ends, middle) > row)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static enum status gather_indirect(struct gatherer *g, const struct node *node,
                                   struct selection rows, struct array *out, struct error *err) {
    uint32_t *picks = allocate(g, out->length, sizeof *picks, err);
    if (!picks)
        return error_status(err);
    bool runs = node->kind == NODE_RUNS;
    size_t pick = 0;
    for (size_t i = 0; i < out->length; i++) {
        if (is_present(out->validity, i))
            pick = runs ? find_run(node->children, (int64_t)row_at(rows, i), pick)
                        : (size_t)node_integer(node, row_at(rows, i));
        picks[i] = (uint32_t)pick;
    }
    return gather(g, runs ? &node->children[1] : &node->dictionary->held,
                  (struct selection){.picks = picks, .mask = out->validity}, out, err);
}

static enum status gather(struct gatherer *g, const struct node *node, struct selection rows,
                          struct array *out, struct error *err) {
    if (out->type->id == TYPE_NULL) /* free here, but not once it has a column's type */
        return spend(g, out->length, err);
    if (gather_validity(g, node, rows, out, err))
        return error_status(err);
    switch (node->kind) {
    case NODE_STRING:
    case NODE_FIXED_STRING:
    case NODE_VIEW:
        return gather_strings(g, node, rows, out, err);
    case NODE_LIST:
    case NODE_LIST_VIEW:
    case NODE_FIXED_LIST:
        return gather_list(g, node, rows, out, err);
    case NODE_STRUCT:
        rows.mask = out->validity;
        return gather_children(g, node, rows, out->length, out, err);
    case NODE_DICTIONARY:
    case NODE_RUNS:
        return gather_indirect(g, node, rows, out, err);
    default:
        return gather_fixed(g, node, rows, out, err);
    }
}

enum status gather_column(struct gatherer *g, const struct node *node, size_t first,
                          struct array *out, struct error *err) {
    return gather(g, node, (struct selection){.first = first}, out, err);
}
