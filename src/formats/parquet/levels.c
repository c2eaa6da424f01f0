/* Definition and repetition levels. */
#include "formats/parquet/packing.h"
#include "formats/parquet/values.h"

/* One array on the way down to a leaf. */
struct stage {
    const struct array *array;
    bool optional;
    uint32_t repetition; /* of a list's elements after the first; 0 for other types */
};

struct walk {
    struct stage stages[TYPE_MAX_DEPTH + 2];
    const struct stage *last;
    uint32_t *definitions, *repetitions;
    size_t count;
};

/* Returns a bound on the count of levels: each ends at an element of one of the arrays. */
static size_t plan_walk(struct walk *walk, const struct pq_leaf *leaf, struct pq_range range) {
    size_t bound = range.end - range.start;
    uint32_t lists = 0;
    for (size_t i = 0; i <= leaf->depth; i++) {
        bool is_entry = i >= 1 && walk->stages[i - 1].array->type->id == TYPE_MAP;
        bool is_key =
            i >= 2 && walk->stages[i - 2].array->type->id == TYPE_MAP && leaf->steps[i - 1] == 0;
        bool is_list = type_layout(range.array->type->id) == LAYOUT_LIST;
        walk->stages[i] = (struct stage){range.array, !is_entry && !is_key, is_list ? ++lists : 0};
        if (i < leaf->depth)
            range = pq_range_child(range, leaf->steps[i]);
        if (is_list)
            bound += range.end - range.start;
    }
    walk->last = &walk->stages[leaf->depth];
    return bound;
}

static void walk_element(struct walk *walk, const struct stage *stage, size_t i,
                         uint32_t definition, uint32_t repetition) {
    for (; !array_is_null(stage->array, i); stage++) {
        definition += stage->optional;
        if (stage == walk->last)
            break;
        if (stage->repetition == 0)
            continue;
        size_t first = (size_t)stage->array->offsets[i], end = (size_t)stage->array->offsets[i + 1];
        if (first == end)
            break;
        for (size_t k = first; k < end; k++)
            walk_element(walk, stage + 1, k, definition + 1,
                         k == first ? repetition : stage->repetition);
        return;
    }
    walk->definitions[walk->count] = definition;
    walk->repetitions[walk->count++] = repetition;
}

static size_t begin_levels(struct buffer *out) {
    buffer_add_le(out, 0, 4);
    return out->size;
}

static void end_levels(struct buffer *out, size_t start) {
    if (!out->failed)
        buffer_set_le(out, start - 4, out->size - start, 4);
}

static void write_levels(struct buffer *out, const uint32_t *levels, size_t count, unsigned max) {
    size_t start = begin_levels(out);
    pq_hybrid(out, levels, count, pq_bit_width(max));
    end_levels(out, start);
}

/* A column that is not nested has its validity bitmap for levels. */
static size_t write_flat_levels(struct buffer *out, struct pq_range rows, size_t present) {
    size_t count = rows.end - rows.start, start = begin_levels(out);
    if (present == 0 || present == count)
        pq_hybrid_repeat(out, present > 0, count, 1);
    else
        pq_hybrid_bitmap(out, rows.array->validity, rows.start, count);
    end_levels(out, start);
    return count;
}

size_t pq_shred_levels(struct pq_shredder *shredder, const struct pq_leaf *leaf,
                       struct pq_range rows, size_t present, struct buffer *out) {
    if (leaf->depth == 0)
        return write_flat_levels(out, rows, present);
    struct walk walk = {0};
    size_t room = plan_walk(&walk, leaf, rows) * sizeof(uint32_t);
    walk.definitions = (void *)buffer_reserve(&shredder->definitions, room);
    walk.repetitions = (void *)buffer_reserve(&shredder->repetitions, room);
    if (!walk.definitions || !walk.repetitions) {
        out->failed = true;
        return 0;
    }
    for (size_t i = rows.start; i < rows.end; i++)
        walk_element(&walk, walk.stages, i, 0, 0);
    if (leaf->max_repetition > 0)
        write_levels(out, walk.repetitions, walk.count, leaf->max_repetition);
    write_levels(out, walk.definitions, walk.count, leaf->max_definition);
    return walk.count;
}
