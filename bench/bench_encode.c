/* bench_encode INPUT OUTPUT: loads an Arrow stream, writes it as Parquet on one thread, and prints
 * the CPU seconds that the writing took. */
#include <stdio.h>
#include <time.h>

#include "base/fs.h"
#include "formats/arrow/ipc.h"
#include "formats/parquet/parquet.h"

struct output {
    struct file *file;
    uint64_t size;
};

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* Fills `batches` with a struct batch * for each. */
static enum status load(const char *path, struct buffer *batches, struct error *err) {
    struct buffer stream = {0};
    struct ipc_reader *reader = NULL;
    enum status status = fs_load(fs_system(), path, &stream, err);
    if (!status)
        status = ipc_reader_create(IPC_MAX_MESSAGE_SIZE, &reader, err);
    for (struct bytes left = buffer_bytes(&stream); !status;) {
        struct batch *batch = NULL;
        if ((status = ipc_reader_next(reader, &left, &batch, err)) || !batch)
            break;
        buffer_add(batches, &batch, sizeof batch);
    }
    if (!status && batches->size == 0)
        status = error_set(err, STATUS_INVALID, "%s has no rows", path);
    ipc_reader_destroy(reader);
    buffer_free(&stream);
    return status ? status : buffer_check(batches, err);
}

static enum status append(void *context, const struct iovec *parts, size_t count,
                          struct error *err) {
    struct output *output = context;
    enum status status = file_write(output->file, output->size, parts, count, err);
    for (size_t i = 0; i < count; i++)
        output->size += parts[i].iov_len;
    return status;
}

/* Takes a row group's worth of batches from *next on. */
static enum status write_group(struct parquet_encoder *encoder, struct parquet_file *file,
                               struct batch ***next, struct batch **end, struct error *err) {
    size_t rows = 0, size = 0;
    for (; *next < end && rows < PARQUET_ROW_GROUP_ROWS && size < PARQUET_ROW_GROUP_SIZE; ++*next) {
        if (parquet_encoder_add(encoder, **next, err))
            return err->status;
        rows += (**next)->rows;
        size += batch_size(**next);
    }
    struct parquet_row_group *group = NULL;
    enum status status = parquet_encoder_finish(encoder, &group, err);
    if (!status)
        status = parquet_file_add(file, group, err);
    parquet_row_group_destroy(group);
    return status;
}

static enum status encode(struct batch **next, struct batch **end, const char *path,
                          struct error *err) {
    struct output output = {0};
    struct parquet_sink sink = {append, &output};
    struct parquet_encoder *encoder = NULL;
    struct parquet_file *file = NULL;
    enum status status = file_open(fs_system(), path, FILE_CREATE, &output.file, err);
    if (!status)
        status = parquet_encoder_create((*next)->schema, &encoder, err);
    if (!status)
        status = parquet_file_create((*next)->schema, sink, &file, err);
    while (!status && next < end)
        status = write_group(encoder, file, &next, end, err);
    if (!status)
        status = parquet_file_finish(file, err);
    parquet_file_destroy(file);
    parquet_encoder_destroy(encoder);
    file_close(output.file);
    return status;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        fputs("usage: bench_encode INPUT OUTPUT\n", stderr);
        return 2;
    }
    struct buffer list = {0};
    struct error err;
    enum status status = load(argv[1], &list, &err);
    struct batch **batches = (void *)list.data;
    size_t count = list.size / sizeof *batches;
    double start = cpu_seconds();
    if (!status)
        status = encode(batches, batches + count, argv[2], &err);
    if (status)
        fprintf(stderr, "%s\n", err.message);
    else
        printf("%.6f\n", cpu_seconds() - start);
    for (size_t i = 0; i < count; i++)
        batch_release(batches[i]);
    buffer_free(&list);
    return status != STATUS_OK;
}
