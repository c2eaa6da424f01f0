/* Points nodes at a message's buffers. What passes here can be read without further checks: every
 * buffer is long enough, and every offset, view, index and run end stays inside what it names. */
#include "formats/arrow/format.h"
#include "formats/arrow/ipc.h"
#include "formats/arrow/node.h"

struct binder {
    struct flat_vector nodes, view_counts;
    const struct bytes *buffers;
    size_t buffer_count;
    size_t next_node, next_buffer, next_view_count;
};

#define malformed(err, ...) error_set(err, STATUS_MALFORMED, __VA_ARGS__)

size_t bits_count(const uint8_t *bits, size_t count) {
    size_t set = 0, i = 0;
    for (; i + 64 <= count; i += 64) {
        uint64_t word;
        memcpy(&word, bits + i / 8, sizeof word);
        set += (size_t)__builtin_popcountll(word);
    }
    for (; i < count; i++)
        set += bit_get(bits, i);
    return set;
}

static bool is_null(const struct node *node, size_t i) {
    return node->validity && !bit_get(node->validity, i);
}

static enum status take_buffer(struct binder *b, size_t least, const char *what, struct bytes *out,
                               struct error *err) {
    if (b->next_buffer == b->buffer_count)
        return malformed(err, "the Arrow batch has too few buffers");
    *out = b->buffers[b->next_buffer++];
    if (out->size < least)
        return malformed(err, "its buffer of %s has %zu bytes and needs %zu", what, out->size,
                         least);
    return STATUS_OK;
}

static enum status bind_validity(struct binder *b, struct node *node, size_t null_count,
                                 struct error *err) {
    struct bytes bits = {0};
    size_t size = (node->length + 7) / 8;
    if (take_buffer(b, null_count > 0 ? size : 0, "validity bits", &bits, err))
        return error_status(err);
    size_t found = bits.size >= size ? node->length - bits_count(bits.data, node->length) : 0;
    if (found != null_count)
        return malformed(err, "it declares %zu nulls and has %zu", null_count, found);
    node->validity = null_count > 0 ? bits.data : NULL;
    return STATUS_OK;
}

static bool offsets_rise(const struct node *node) {
    unsigned fell = 0;
    if (node->width == sizeof(int32_t)) {
        const int32_t *offsets = node->offsets;
        for (size_t i = 0; i < node->length; i++)
            fell |= offsets[i + 1] < offsets[i];
    } else {
        const int64_t *offsets = node->offsets;
        for (size_t i = 0; i < node->length; i++)
            fell |= offsets[i + 1] < offsets[i];
    }
    return fell == 0;
}

static enum status check_offsets(const struct node *node, size_t limit, struct error *err) {
    if (node->length == 0) /* and then there may be no offset at all */
        return STATUS_OK;
    if (offset_at(node->offsets, node->width, 0) < 0 || !offsets_rise(node))
        return malformed(err, "its offsets are negative or fall");
    if ((size_t)offset_at(node->offsets, node->width, node->length) > limit)
        return malformed(err, "its offsets run past the end of its values");
    return STATUS_OK;
}

static enum status check_list_views(const struct node *node, struct error *err) {
    size_t limit = node->children->length;
    for (size_t i = 0; i < node->length; i++) {
        size_t offset = (size_t)offset_at(node->offsets, node->width, i);
        size_t size = (size_t)offset_at(node->sizes, node->width, i);
        if (!is_null(node, i) && (offset > limit || size > limit - offset))
            return malformed(err, "list view %zu lies outside its values", i);
    }
    return STATUS_OK;
}

static bool view_is_sound(const struct view *view, const struct bytes *buffers, size_t count) {
    if (view->size <= VIEW_INLINE)
        return view->size >= 0;
    if ((size_t)view->buffer >= count || view->offset < 0)
        return false;
    struct bytes data = buffers[view->buffer];
    return (size_t)view->offset + (size_t)view->size <= data.size &&
           memcmp(view->prefix, data.data + view->offset, sizeof view->prefix) == 0;
}

static enum status bind_views(struct binder *b, struct node *node, struct error *err) {
    if (b->next_view_count == b->view_counts.count)
        return malformed(err, "the Arrow batch does not say how many buffers its views have");
    size_t count = (size_t)flat_word_at(b->view_counts, b->next_view_count++);
    if (count > b->buffer_count - b->next_buffer)
        return malformed(err, "the Arrow batch has too few buffers");
    node->view_buffers = b->buffers + b->next_buffer;
    b->next_buffer += count;
    const struct view *views = (const struct view *)node->values;
    for (size_t i = 0; i < node->length; i++)
        if (!is_null(node, i) && !view_is_sound(&views[i], node->view_buffers, count))
            return malformed(err, "view %zu lies outside its buffer or does not match it", i);
    return STATUS_OK;
}

static enum status check_indices(const struct node *node, struct error *err) {
    size_t limit = node->dictionary->held.length;
    for (size_t i = 0; i < node->length; i++) {
        int64_t index = node_integer(node, i);
        if ((size_t)index >= limit && !is_null(node, i))
            return malformed(err, "index %lld is outside its dictionary of %zu values",
                             (long long)index, limit);
    }
    return STATUS_OK;
}

static enum status check_runs(const struct node *node, struct error *err) {
    const struct node *ends = &node->children[0];
    if (ends->validity || ends->length > node->children[1].length)
        return malformed(err, "a run has no end or no value");
    int64_t last = 0;
    for (size_t i = 0; i < ends->length; i++) {
        if (node_integer(ends, i) <= last)
            return malformed(err, "its run ends do not rise");
        last = node_integer(ends, i);
    }
    return (size_t)last < node->length ? malformed(err, "its runs end before it does") : STATUS_OK;
}

/* For a string, *data_size is how many bytes it has. */
static enum status bind_buffers(struct binder *b, struct node *node, size_t *data_size,
                                struct error *err) {
    struct bytes values = {0}, offsets = {0}, sizes = {0};
    size_t each = node->length * node->width;
    enum status status = STATUS_OK;
    if (node->kind == NODE_BITS)
        status = take_buffer(b, (node->length + 7) / 8, "values", &values, err);
    else if (node->kind <= NODE_DICTIONARY)
        status = take_buffer(b, each, "values", &values, err);
    else if (node->kind == NODE_LIST_VIEW)
        status = take_buffer(b, each, "offsets", &offsets, err);
    else if (node->kind == NODE_STRING || node->kind == NODE_LIST)
        status = take_buffer(b, each > 0 ? each + node->width : 0, "offsets", &offsets, err);

    if (!status && node->kind == NODE_STRING)
        status = take_buffer(b, 0, "values", &values, err);
    if (!status && node->kind == NODE_LIST_VIEW)
        status = take_buffer(b, each, "sizes", &sizes, err);
    node->values = values.data;
    node->offsets = offsets.data;
    node->sizes = sizes.data;
    *data_size = values.size;
    return !status && node->kind == NODE_VIEW ? bind_views(b, node, err) : status;
}

/* `least` is how many values its parent needs of it. */
static enum status bind_node(struct binder *b, struct node *node, size_t least, struct error *err) {
    if (b->next_node == b->nodes.count)
        return malformed(err, "the Arrow batch has too few arrays");
    node->length = (size_t)flat_word_at(b->nodes, 2 * b->next_node);
    size_t null_count = (size_t)flat_word_at(b->nodes, 2 * b->next_node++ + 1), data_size = 0;
    if (node->length > INT32_MAX || node->length < least || null_count > node->length)
        return malformed(err, "an array's length or null count is wrong");
    if (node->kind != NODE_NULL && node->kind != NODE_RUNS &&
        (bind_validity(b, node, null_count, err) || bind_buffers(b, node, &data_size, err)))
        return error_status(err);

    size_t each = node->kind == NODE_FIXED_LIST ? node->width : node->kind == NODE_STRUCT;
    for (size_t i = 0; i < node->child_count; i++)
        if (bind_node(b, &node->children[i], node->length * each, err))
            return error_status(err);
    switch (node->kind) {
    case NODE_STRING:
        return check_offsets(node, data_size, err);
    case NODE_LIST:
        return check_offsets(node, node->children->length, err);
    case NODE_LIST_VIEW:
        return check_list_views(node, err);
    case NODE_DICTIONARY:
        return check_indices(node, err);
    case NODE_RUNS:
        return null_count > 0 ? malformed(err, "its runs declare nulls") : check_runs(node, err);
    default:
        return STATUS_OK;
    }
}

enum status bind_columns(struct node *columns, const struct schema *schema,
                         struct flat_table records, const struct body *body, size_t *rows,
                         struct error *err) {
    struct binder b = {
        .nodes = flat_vector(records, RECORDS_NODES, ARROW_PAIR_SIZE),
        .view_counts = flat_vector(records, RECORDS_VIEW_COUNTS, sizeof(int64_t)),
        .buffers = (const struct bytes *)body->buffers.data,
        .buffer_count = body->buffers.size / sizeof(struct bytes),
    };
    int64_t length = flat_integer(records, RECORDS_LENGTH, 8, 0);
    if (metadata_check(records.reader, err))
        return error_status(err);
    if (length < 0 || length > IPC_MAX_BATCH_ROWS)
        return error_set(err, length < 0 ? STATUS_MALFORMED : STATUS_TOO_LARGE,
                         "an Arrow batch declares %lld rows, and may have 0 to %d",
                         (long long)length, IPC_MAX_BATCH_ROWS);
    *rows = (size_t)length;
    for (size_t i = 0; i < schema->count; i++) {
        enum status status = bind_node(&b, &columns[i], 0, err);
        if (!status && columns[i].length != *rows)
            status = malformed(err, "it has %zu rows in a batch of %zu", columns[i].length, *rows);
        if (status)
            return error_prefix(err, "column \"%s\"", schema->fields[i].name);
    }
    if (b.next_node < b.nodes.count || b.next_buffer < b.buffer_count)
        return malformed(err, "an Arrow batch has more arrays or buffers than its schema");
    return STATUS_OK;
}
