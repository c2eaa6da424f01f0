#include <inttypes.h>
#include <stdlib.h>

#include "protocols/pgwire/copy_reader_internal.h"

/* Weighing the builder visits every column, so it is done this many times a batch, not each row. */
enum {
    WEIGHINGS_PER_BATCH = 64
};

static bool is_binary(const struct copy_reader *reader) {
    return reader->config.options->format == COPY_BINARY;
}

enum status copy_reader_create(const struct copy_reader_config *config, struct copy_reader **out,
                               struct error *err) {
    struct copy_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory(err);
    reader->config = *config;
    reader->line = 1;
    if (batch_builder_init(&reader->builder, config->columns, err) ||
        (is_binary(reader) && copy_binary_begin(reader, err))) {
        copy_reader_destroy(reader);
        return error_status(err);
    }
    batch_builder_set_zone(&reader->builder, config->zone);
    if (!is_binary(reader))
        copy_text_begin(reader);
    *out = reader;
    return STATUS_OK;
}

void copy_reader_destroy(struct copy_reader *reader) {
    if (!reader)
        return;
    batch_builder_free(&reader->builder);
    buffer_free(&reader->carried);
    buffer_free(&reader->text.field);
    free(reader->binary.types);
    free(reader);
}

static enum status deliver(struct copy_reader *reader, struct error *err) {
    struct batch *batch;
    if (batch_builder_finish(&reader->builder, reader->rows, &batch, err))
        return error_status(err);
    reader->rows = 0;
    enum status status = reader->config.deliver(reader->config.context, batch, err);
    batch_release(batch);
    return status;
}

enum status copy_end_row(struct copy_reader *reader, size_t size, struct error *err) {
    if (++reader->rows == reader->config.batch_rows)
        return deliver(reader, err);
    reader->unweighed += size + 1;
    if (reader->unweighed < reader->config.batch_size / WEIGHINGS_PER_BATCH)
        return STATUS_OK;
    reader->unweighed = 0;
    if (batch_builder_size(&reader->builder) < reader->config.batch_size)
        return STATUS_OK;
    return deliver(reader, err);
}

enum status copy_blame_line(const struct copy_reader *reader, struct error *err) {
    return error_prefix(err, "COPY %s %" PRIu64, is_binary(reader) ? "row" : "line", reader->line);
}

enum status copy_blame_column(const struct copy_reader *reader, size_t column, struct error *err) {
    return error_prefix(err, "COPY %s %" PRIu64 ", column \"%s\"",
                        is_binary(reader) ? "row" : "line", reader->line,
                        reader->config.columns->fields[column].name);
}

enum status copy_check_row_size(const struct copy_reader *reader, size_t size, struct error *err) {
    if (size <= reader->config.max_row_size)
        return STATUS_OK;
    return copy_refuse(reader, err, STATUS_TOO_LARGE, "the row is over the limit of %zu bytes",
                       reader->config.max_row_size);
}

enum status copy_reader_feed(struct copy_reader *reader, struct bytes data, struct error *err) {
    return is_binary(reader) ? copy_binary_feed(reader, data, err)
                             : copy_text_feed(reader, data, err);
}

enum status copy_reader_finish(struct copy_reader *reader, struct error *err) {
    if (is_binary(reader) ? copy_binary_finish(reader, err) : copy_text_finish(reader, err))
        return error_status(err);
    return reader->rows > 0 ? deliver(reader, err) : STATUS_OK;
}
