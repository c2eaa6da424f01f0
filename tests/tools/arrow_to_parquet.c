/* arrow_to_parquet INPUT OUTPUT ROWS: encodes an Arrow stream, ending each row group once it has
 * that many rows. */
#include <stdio.h>
#include <stdlib.h>

#include "base/fs.h"
#include "formats/arrow/ipc.h"
#include "formats/parquet/parquet.h"

struct job {
    struct ipc_reader *reader;
    struct parquet_encoder *encoder;
    struct parquet_file *file;
    struct buffer input, output;
    size_t rows; /* in the open row group */
};

static enum status collect(void *context, const struct iovec *parts, size_t count,
                           struct error *err) {
    for (size_t i = 0; i < count; i++)
        buffer_add(context, parts[i].iov_base, parts[i].iov_len);
    return buffer_check(context, err);
}

static enum status start(struct job *job, struct error *err) {
    struct schema *schema = ipc_reader_schema(job->reader);
    struct parquet_sink sink = {collect, &job->output};
    if (parquet_encoder_create(schema, &job->encoder, err))
        return err->status;
    return parquet_file_create(schema, sink, &job->file, err);
}

static enum status end_group(struct job *job, struct error *err) {
    struct parquet_row_group *group = NULL;
    enum status status = parquet_encoder_finish(job->encoder, &group, err);
    if (!status)
        status = parquet_file_add(job->file, group, err);
    parquet_row_group_destroy(group);
    job->rows = 0;
    return status;
}

static enum status add(struct job *job, const struct batch *batch, size_t group_rows,
                       struct error *err) {
    if ((!job->encoder && start(job, err)) || parquet_encoder_add(job->encoder, batch, err))
        return err->status;
    job->rows += batch->rows;
    return job->rows >= group_rows ? end_group(job, err) : STATUS_OK;
}

static enum status encode(struct job *job, size_t group_rows, struct error *err) {
    for (struct bytes left = buffer_bytes(&job->input);;) {
        struct batch *batch = NULL;
        if (ipc_reader_next(job->reader, &left, &batch, err))
            return err->status;
        if (!batch)
            break;
        enum status status = add(job, batch, group_rows, err);
        batch_release(batch);
        if (status)
            return status;
    }
    if (ipc_reader_finish(job->reader, err) || (!job->encoder && start(job, err)) ||
        (job->rows > 0 && end_group(job, err)))
        return err->status;
    return parquet_file_finish(job->file, err);
}

int main(int argc, char **argv) {
    if (argc != 4) {
        fputs("usage: arrow_to_parquet INPUT OUTPUT ROWS\n", stderr);
        return 2;
    }
    struct job job = {0};
    struct error err;
    bool failed = fs_load(fs_system(), argv[1], &job.input, &err) ||
                  ipc_reader_create(IPC_MAX_MESSAGE_SIZE, &job.reader, &err) ||
                  encode(&job, strtoul(argv[3], NULL, 10), &err) ||
                  fs_save(fs_system(), argv[2], buffer_bytes(&job.output), &err);
    if (failed)
        fprintf(stderr, "%s\n", err.message);
    parquet_file_destroy(job.file);
    parquet_encoder_destroy(job.encoder);
    ipc_reader_destroy(job.reader);
    buffer_free(&job.input);
    buffer_free(&job.output);
    return failed;
}
