/* Strings row groups into a file. */
#include <stdlib.h>

#include "formats/parquet/footer.h"

struct parquet_file {
    struct parquet_sink sink;
    struct pq_footer footer;
    uint64_t size;
    struct buffer parts; /* a struct iovec for each piece of the next write */
};

static void add_part(struct parquet_file *file, struct iovec part) {
    if (part.iov_len > 0)
        buffer_add(&file->parts, &part, sizeof part);
}

static enum status write_parts(struct parquet_file *file, struct error *err) {
    const struct iovec *parts = (const void *)file->parts.data;
    size_t count = file->parts.size / sizeof *parts;
    enum status status = buffer_check(&file->parts, err);
    if (!status)
        status = file->sink.write(file->sink.context, parts, count, err);
    for (size_t i = 0; !status && i < count; i++)
        file->size += parts[i].iov_len;
    file->parts.size = 0;
    return status;
}

enum status parquet_file_create(struct schema *schema, struct parquet_sink sink,
                                struct parquet_file **out, struct error *err) {
    struct parquet_file *file = calloc(1, sizeof *file);
    if (!file)
        return error_no_memory(err);
    file->sink = sink;
    add_part(file, (struct iovec){PQ_MAGIC, PQ_MAGIC_SIZE});
    enum status status = pq_footer_init(&file->footer, schema, err);
    if (status)
        parquet_file_destroy(file);
    else
        *out = file;
    return status;
}

void parquet_file_destroy(struct parquet_file *file) {
    if (!file)
        return;
    buffer_free(&file->parts);
    pq_footer_free(&file->footer);
    free(file);
}

enum status parquet_file_add(struct parquet_file *file, const struct parquet_row_group *group,
                             struct error *err) {
    enum status status = pq_footer_add(&file->footer, group, err);
    if (status)
        return status;
    for (size_t i = 0; i < group->chunk_count; i++) {
        add_part(file, group->chunks[i].dictionary);
        buffer_add_bytes(&file->parts, buffer_bytes(&group->chunks[i].pages));
    }
    return write_parts(file, err);
}

enum status parquet_file_finish(struct parquet_file *file, struct error *err) {
    struct buffer footer = {0};
    enum status status = pq_footer_write(&file->footer, &footer, err);
    if (!status) {
        add_part(file, (struct iovec){footer.data, footer.size});
        status = write_parts(file, err);
    }
    buffer_free(&footer);
    return status;
}

uint64_t parquet_file_size(const struct parquet_file *file) {
    return file->size;
}
