#include "columnar/batch.h"

#include <stdlib.h>

#include "base/utf8.h"

#define LARGEST_IN_ARENA ((size_t)256)
#define SMALLEST_IN_BLOCK (128 * KIB)

struct batch_holding {
    void *owner;
    void (*release)(void *owner);
    struct batch_holding *next;
};

size_t array_size(const struct array *array) {
    size_t size = array->length * type_width(array->type->id);
    if (array->validity)
        size += (array->length + 7) / 8;
    enum layout layout = type_layout(array->type->id);
    if (layout == LAYOUT_STRING || layout == LAYOUT_LIST)
        size += (array->length + 1) * sizeof(int32_t);
    if (layout == LAYOUT_STRING)
        size += (size_t)array->offsets[array->length];
    for (size_t i = 0; i < array->type->child_count; i++)
        size += array_size(&array->children[i]);
    return size;
}

/* Valid bytes make valid values if no value starts inside a character. */
size_t array_find_invalid_text(const struct array *array) {
    struct bytes all = bytes_of(array->values, (size_t)array->offsets[array->length]);
    if (utf8_is_ascii(all))
        return array->length;
    bool valid = utf8_is_valid(all);
    for (size_t i = 0; valid && (size_t)array->offsets[i] < all.size; i++)
        valid = (all.data[array->offsets[i]] & 0xC0) != 0x80;
    size_t row = valid ? array->length : 0;
    while (row < array->length && utf8_is_valid(array_string(array, row)))
        row++;
    return row;
}

size_t batch_size(const struct batch *batch) {
    size_t size = 0;
    for (size_t i = 0; i < batch->schema->count; i++)
        size += array_size(&batch->columns[i]);
    return size;
}

enum status batch_create(struct schema *schema, size_t rows, struct batch **out,
                         struct error *err) {
    size_t size = sizeof(struct batch) + schema->count * sizeof(struct array);
    struct batch *batch = malloc(size);
    if (!batch)
        return error_no_memory(err);
    *batch = (struct batch){
        .schema = schema_retain(schema),
        .rows = rows,
        .columns = (struct array *)(batch + 1),
        .footprint = size,
        .references = 1,
    };
    for (size_t i = 0; i < schema->count; i++)
        batch->columns[i] = (struct array){.type = &schema->fields[i].type, .length = rows};
    *out = batch;
    return STATUS_OK;
}

struct batch *batch_retain(struct batch *batch) {
    atomic_fetch_add_explicit(&batch->references, 1, memory_order_relaxed);
    return batch;
}

void batch_release(struct batch *batch) {
    if (!batch || atomic_fetch_sub_explicit(&batch->references, 1, memory_order_acq_rel) != 1)
        return;
    for (struct batch_holding *h = batch->holdings; h; h = h->next)
        h->release(h->owner);
    arena_free(&batch->arena);
    schema_release(batch->schema);
    free(batch);
}

static bool hold(struct batch *batch, void *owner, void (*release)(void *owner), size_t size) {
    struct batch_holding *holding = arena_alloc(&batch->arena, 1, sizeof *holding);
    if (!holding) {
        release(owner);
        return false;
    }
    *holding = (struct batch_holding){owner, release, batch->holdings};
    batch->holdings = holding;
    batch->footprint += size;
    return true;
}

bool batch_take_memory(struct batch *batch, void *memory, size_t size) {
    return hold(batch, memory, free, size);
}

static void release_block(void *block) {
    block_release(block);
}

static void release_batch(void *batch) {
    batch_release(batch);
}

bool batch_hold_block(struct batch *batch, struct block *block) {
    return hold(batch, block_retain(block), release_block, block->capacity);
}

bool batch_hold_batch(struct batch *batch, struct batch *other) {
    return hold(batch, batch_retain(other), release_batch, other->footprint);
}

void *batch_alloc(struct batch *batch, size_t size) {
    if (size <= LARGEST_IN_ARENA) {
        batch->footprint += size;
        return arena_alloc(&batch->arena, size, 1);
    }
    if (size < SMALLEST_IN_BLOCK) {
        void *memory = malloc(size);
        return memory && batch_take_memory(batch, memory, size) ? memory : NULL;
    }
    struct block *block = block_create(size);
    return block && hold(batch, block, release_block, block->capacity) ? block->data : NULL;
}
