/* Thrift field ids are parquet.thrift's. */
#include "formats/parquet/footer.h"

#include <assert.h>
#include <float.h>

#include "base/clock.h"

enum {
    FORMAT_VERSION = 1,
    CODEC_ZSTD = 6,
    DAY_OF_YEAR_1 = -719162,
    DAY_OF_YEAR_10000 = 2932897,
};

/* DuckLake rounds a bounding box to six decimals. */
#define BOX_MARGIN 1e-6

struct pq_footer_group {
    struct pq_footer_group *next;
    uint64_t rows;
    struct pq_summary chunks[];
};

enum status pq_footer_init(struct pq_footer *footer, struct schema *schema, struct error *err) {
    *footer = (struct pq_footer){.schema = schema_retain(schema)};
    return pq_leaves_init(&footer->leaves, schema, err);
}

void pq_footer_free(struct pq_footer *footer) {
    arena_free(&footer->arena);
    pq_leaves_free(&footer->leaves);
    schema_release(footer->schema);
}

static bool own(struct arena *arena, struct bytes *bytes) {
    bytes->data = (const uint8_t *)arena_string(arena, *bytes);
    return bytes->data != NULL;
}

enum status pq_footer_add(struct pq_footer *footer, const struct parquet_row_group *group,
                          struct error *err) {
    assert(group->chunk_count == footer->leaves.count);
    struct pq_footer_group *copy =
        arena_alloc(&footer->arena, 1, sizeof *copy + group->chunk_count * sizeof *copy->chunks);
    if (!copy)
        return error_no_memory(err);
    copy->rows = group->rows;
    for (size_t i = 0; i < group->chunk_count; i++) {
        copy->chunks[i] = group->chunks[i].summary;
        struct pq_statistics *statistics = &copy->chunks[i].statistics;
        if (!own(&footer->arena, &statistics->min) || !own(&footer->arena, &statistics->max))
            return error_no_memory(err);
    }
    *(footer->last ? &footer->last->next : &footer->first) = copy;
    footer->last = copy;
    footer->group_count++;
    footer->rows += group->rows;
    return STATUS_OK;
}

static int64_t integer_of(struct bytes bound) {
    struct reader r = reader_of(bound);
    return bound.size == 4 ? (int32_t)read_le(&r, 4) : (int64_t)read_le(&r, 8);
}

/* 0 for a type whose values' years always have four digits, or that has no years. */
static int64_t units_per_day(enum type_id id) {
    switch (id) {
    case TYPE_DATE:
        return 1;
    case TYPE_TIMESTAMP_S:
    case TYPE_TIMESTAMP_MS:
        return MICROS_PER_DAY / MICROS_PER_MILLI;
    case TYPE_TIMESTAMP:
    case TYPE_TIMESTAMPTZ:
        return MICROS_PER_DAY;
    default:
        return 0;
    }
}

/* Widens `whole` to the file's range, and says whether that needs years of other than four digits.
 */
static bool has_odd_years(const struct pq_footer *footer, size_t leaf,
                          struct pq_statistics *whole) {
    int64_t day = units_per_day(footer->leaves.items[leaf].type->id);
    if (day == 0)
        return false;
    for (const struct pq_footer_group *group = footer->first; group; group = group->next) {
        const struct pq_statistics *part = &group->chunks[leaf].statistics;
        if (part->any && integer_of(part->min) < integer_of(whole->min))
            whole->min = part->min;
        if (part->any && integer_of(part->max) > integer_of(whole->max))
            whole->max = part->max;
    }
    return integer_of(whole->min) < DAY_OF_YEAR_1 * day ||
           integer_of(whole->max) >= DAY_OF_YEAR_10000 * day;
}

/* DuckLake derives a file's range, and from that its table's, from the row groups' bounds. It would
 * get them wrong, and so skip rows that match a filter, in two cases, which looser bounds avoid:
 *
 *  - One group of only nulls, having no bounds, leaves the file with none. It borrows another's.
 *  - Dates and timestamps are compared as text, which misorders years before 1 and after 9999.
 *    With any of those, every group gets the whole file's range. */
static void reconcile_bounds(struct pq_footer *footer, size_t leaf) {
    struct pq_statistics shared = {0};
    for (struct pq_footer_group *group = footer->first; group && !shared.any; group = group->next)
        shared = group->chunks[leaf].statistics;
    if (!shared.any)
        return;
    shared.min_exact = shared.max_exact = false;
    bool everywhere = has_odd_years(footer, leaf, &shared) && footer->group_count > 1;
    for (struct pq_footer_group *group = footer->first; group; group = group->next) {
        if (everywhere || !group->chunks[leaf].statistics.any)
            group->chunks[leaf].statistics = shared;
    }
}

static void describe_statistics(struct thrift out, const struct pq_summary *chunk) {
    thrift_i64(&out, 3, (int64_t)(chunk->level_count - chunk->value_count));
    if (chunk->statistics.any) {
        thrift_binary(&out, 5, chunk->statistics.max);
        thrift_binary(&out, 6, chunk->statistics.min);
        thrift_bool(&out, 7, chunk->statistics.max_exact);
        thrift_bool(&out, 8, chunk->statistics.min_exact);
    }
    thrift_end(&out);
}

/* When a filter's box contains the chunk's, DuckDB takes every row for a match, even a null or an
 * empty one. With no box at all, DuckLake would bound the table by its other files alone. So such
 * a chunk claims the whole plane. */
static void describe_geometries(struct thrift out, const struct pq_summary *chunk) {
    const struct geometry_extent *extent = &chunk->statistics.extent;
    bool tight = extent->any && !extent->has_gaps && chunk->value_count == chunk->level_count;
    struct thrift box = thrift_struct(&out, 1);
    for (int axis = 0; axis < 2; axis++) {
        thrift_double(&box, 2 * axis + 1, tight ? extent->low[axis] - BOX_MARGIN : -DBL_MAX);
        thrift_double(&box, 2 * axis + 2, tight ? extent->high[axis] + BOX_MARGIN : DBL_MAX);
    }
    thrift_end(&box);
    thrift_list(&out, 2, THRIFT_I32, (size_t)__builtin_popcount(extent->shapes));
    for (uint32_t left = extent->shapes; left; left &= left - 1) {
        int bit = __builtin_ctz(left);
        thrift_element_i32(&out, bit % GEOMETRY_KIND_BITS +
                                     bit / GEOMETRY_KIND_BITS * GEOMETRY_CODE_STEP);
    }
    thrift_end(&out);
}

static void describe_chunk(struct buffer *out, const struct pq_leaf *leaf,
                           const struct pq_summary *chunk, uint64_t offset) {
    struct thrift column = {out};
    thrift_i64(&column, 2, 0); /* file_offset: required, but deprecated in favour of 0 */
    struct thrift meta = thrift_struct(&column, 3);
    thrift_i32(&meta, 1, (int32_t)leaf->physical);
    thrift_list(&meta, 2, THRIFT_I32, (size_t)__builtin_popcount(chunk->encodings));
    for (unsigned left = chunk->encodings; left; left &= left - 1)
        thrift_element_i32(&meta, __builtin_ctz(left));
    thrift_list(&meta, 3, THRIFT_BINARY, leaf->path_length);
    for (size_t i = 0; i < leaf->path_length; i++)
        thrift_element_binary(&meta, bytes_of_string(leaf->path[i]));
    thrift_i32(&meta, 4, CODEC_ZSTD);
    thrift_i64(&meta, 5, (int64_t)chunk->level_count);
    thrift_i64(&meta, 6, (int64_t)chunk->uncompressed_size);
    thrift_i64(&meta, 7, (int64_t)chunk->size);
    thrift_i64(&meta, 9, (int64_t)(offset + chunk->dictionary_size));
    if (chunk->dictionary_size > 0)
        thrift_i64(&meta, 11, (int64_t)offset);
    describe_statistics(thrift_struct(&meta, 12), chunk);
    if (leaf->type->id == TYPE_GEOMETRY)
        describe_geometries(thrift_struct(&meta, 17), chunk);
    thrift_end(&meta);
    thrift_end(&column);
}

/* Returns the group's size. */
static uint64_t describe_group(struct buffer *out, const struct pq_leaves *leaves,
                               const struct pq_footer_group *group, uint64_t start) {
    struct thrift description = {out};
    uint64_t size = 0, uncompressed_size = 0;
    thrift_list(&description, 1, THRIFT_STRUCT, leaves->count);
    for (size_t i = 0; i < leaves->count; i++) {
        describe_chunk(out, &leaves->items[i], &group->chunks[i], start + size);
        size += group->chunks[i].size;
        uncompressed_size += group->chunks[i].uncompressed_size;
    }
    thrift_i64(&description, 2, (int64_t)uncompressed_size);
    thrift_i64(&description, 3, (int64_t)group->rows);
    thrift_i64(&description, 5, (int64_t)start);
    thrift_i64(&description, 6, (int64_t)size);
    thrift_end(&description);
    return size;
}

static void describe_file(struct buffer *out, const struct pq_footer *footer) {
    struct thrift meta = {out};
    thrift_i32(&meta, 1, FORMAT_VERSION);
    thrift_list(&meta, 2, THRIFT_STRUCT, footer->leaves.element_count);
    pq_schema_write(out, footer->schema);
    thrift_i64(&meta, 3, (int64_t)footer->rows);
    thrift_list(&meta, 4, THRIFT_STRUCT, footer->group_count);
    uint64_t offset = PQ_MAGIC_SIZE;
    for (const struct pq_footer_group *group = footer->first; group; group = group->next)
        offset += describe_group(out, &footer->leaves, group, offset);
    /* parquet-java ignores strings' statistics unless it can parse this. */
    thrift_binary(&meta, 6, bytes_of_string("weir version " WEIR_VERSION " (build 0)"));
    /* Without a column order, bounds have no meaning. */
    thrift_list(&meta, 7, THRIFT_STRUCT, footer->leaves.count);
    for (size_t i = 0; i < footer->leaves.count; i++) {
        struct thrift order = {out};
        thrift_empty_struct(&order, 1);
        thrift_end(&order);
    }
    thrift_end(&meta);
}

enum status pq_footer_write(struct pq_footer *footer, struct buffer *out, struct error *err) {
    for (size_t i = 0; i < footer->leaves.count; i++)
        reconcile_bounds(footer, i);
    describe_file(out, footer);
    if (out->size > INT32_MAX)
        return error_set(err, STATUS_TOO_LARGE, "a Parquet footer is over 2 GiB");
    buffer_add_le(out, out->size, 4);
    buffer_add_string(out, PQ_MAGIC);
    return buffer_check(out, err);
}
