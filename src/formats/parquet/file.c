/* Strings row groups into a file and writes its footer. Field ids are parquet.thrift's. */
#include <assert.h>
#include <stdlib.h>

#include "formats/parquet/leaf.h"
#include "formats/parquet/row_group.h"

#define MAGIC "PAR1"

enum {
    MAGIC_SIZE = 4,
    FORMAT_VERSION = 1,
    CODEC_ZSTD = 6,
};

struct parquet_file {
    struct schema *schema;
    struct pq_leaves leaves;
    struct parquet_sink sink;
    uint64_t size, rows;
    size_t group_count;
    struct buffer groups; /* their descriptions, in Thrift */
    struct buffer parts;  /* a struct iovec for each piece of the next write */
};

enum status parquet_file_create(struct schema *schema, struct parquet_sink sink,
                                struct parquet_file **out, struct error *err) {
    struct parquet_file *file = calloc(1, sizeof *file);
    if (!file)
        return error_no_memory(err);
    file->schema = schema_retain(schema);
    file->sink = sink;
    enum status status = pq_leaves_init(&file->leaves, schema, err);
    if (status)
        parquet_file_destroy(file);
    else
        *out = file;
    return status;
}

void parquet_file_destroy(struct parquet_file *file) {
    if (!file)
        return;
    buffer_free(&file->groups);
    buffer_free(&file->parts);
    pq_leaves_free(&file->leaves);
    schema_release(file->schema);
    free(file);
}

uint64_t parquet_file_size(const struct parquet_file *file) {
    return file->size;
}

static void add_part(struct parquet_file *file, struct iovec part) {
    if (part.iov_len > 0)
        buffer_add(&file->parts, &part, sizeof part);
}

/* Returns the offset at which the next part will land. */
static uint64_t begin_write(struct parquet_file *file) {
    file->parts.size = 0;
    if (file->size > 0)
        return file->size;
    add_part(file, (struct iovec){MAGIC, MAGIC_SIZE});
    return MAGIC_SIZE;
}

static enum status end_write(struct parquet_file *file, struct error *err) {
    if (file->parts.failed || file->groups.failed)
        return error_no_memory(err);
    const struct iovec *parts = (const void *)file->parts.data;
    size_t count = file->parts.size / sizeof *parts;
    enum status status = file->sink.write(file->sink.context, parts, count, err);
    for (size_t i = 0; !status && i < count; i++)
        file->size += parts[i].iov_len;
    return status;
}

static void describe_chunk(struct buffer *out, const struct pq_leaf *leaf,
                           const struct pq_chunk *chunk, uint64_t offset) {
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
    thrift_i64(&meta, 9, (int64_t)(offset + chunk->dictionary.iov_len));
    if (chunk->dictionary.iov_len > 0)
        thrift_i64(&meta, 11, (int64_t)offset);
    thrift_struct(&meta, 12);
    buffer_add_bytes(out, buffer_bytes(&chunk->statistics));
    thrift_end(&meta);
    thrift_end(&column);
}

static void describe_group(struct parquet_file *file, const struct parquet_row_group *group,
                           uint64_t start) {
    struct thrift description = {&file->groups};
    uint64_t size = 0, uncompressed_size = 0;
    thrift_list(&description, 1, THRIFT_STRUCT, group->chunk_count);
    for (size_t i = 0; i < group->chunk_count; i++) {
        describe_chunk(&file->groups, &file->leaves.items[i], &group->chunks[i], start + size);
        size += group->chunks[i].size;
        uncompressed_size += group->chunks[i].uncompressed_size;
    }
    thrift_i64(&description, 2, (int64_t)uncompressed_size);
    thrift_i64(&description, 3, (int64_t)group->rows);
    thrift_i64(&description, 5, (int64_t)start);
    thrift_i64(&description, 6, (int64_t)size);
    thrift_end(&description);
    file->group_count++;
    file->rows += group->rows;
}

enum status parquet_file_add(struct parquet_file *file, const struct parquet_row_group *group,
                             struct error *err) {
    assert(group->chunk_count == file->leaves.count);
    describe_group(file, group, begin_write(file));
    for (size_t i = 0; i < group->chunk_count; i++) {
        add_part(file, group->chunks[i].dictionary);
        buffer_add_bytes(&file->parts, buffer_bytes(&group->chunks[i].pages));
    }
    return end_write(file, err);
}

static void write_metadata(struct buffer *out, const struct parquet_file *file) {
    struct thrift meta = {out};
    thrift_i32(&meta, 1, FORMAT_VERSION);
    thrift_list(&meta, 2, THRIFT_STRUCT, file->leaves.element_count);
    pq_schema_write(out, file->schema);
    thrift_i64(&meta, 3, (int64_t)file->rows);
    thrift_list(&meta, 4, THRIFT_STRUCT, file->group_count);
    buffer_add_bytes(out, buffer_bytes(&file->groups));
    /* parquet-java ignores strings' statistics unless it can parse this. */
    thrift_binary(&meta, 6, bytes_of_string("weir version " WEIR_VERSION " (build 0)"));
    /* Without a column order, bounds have no meaning. */
    thrift_list(&meta, 7, THRIFT_STRUCT, file->leaves.count);
    for (size_t i = 0; i < file->leaves.count; i++) {
        struct thrift order = {out};
        thrift_empty_struct(&order, 1);
        thrift_end(&order);
    }
    thrift_end(&meta);
}

enum status parquet_file_finish(struct parquet_file *file, struct error *err) {
    struct buffer footer = {0};
    write_metadata(&footer, file);
    buffer_add_le(&footer, footer.size, 4);
    buffer_add_string(&footer, MAGIC);
    enum status status = buffer_check(&footer, err);
    if (!status && footer.size > INT32_MAX)
        status = error_set(err, STATUS_TOO_LARGE, "a Parquet footer is over 2 GiB");
    if (!status) {
        begin_write(file);
        add_part(file, (struct iovec){footer.data, footer.size});
        status = end_write(file, err);
    }
    buffer_free(&footer);
    return status;
}
