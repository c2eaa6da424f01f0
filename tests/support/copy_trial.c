#include "support/copy_trial.h"

#include <assert.h>
#include <stdlib.h>

#include "protocols/pgwire/copy_writer.h"
#include "protocols/pgwire/encode.h"

enum {
    MAX_COLUMNS = 4
};

struct copy_options copy_trial_options(enum copy_format format) {
    bool csv = format == COPY_CSV;
    return (struct copy_options){.format = format,
                                 .delimiter = csv ? ',' : '\t',
                                 .quote = '"',
                                 .escape = '"',
                                 .null = csv ? "" : "\\N"};
}

struct sink {
    const struct copy_options *options;
    struct buffer *out;
};

static enum status write_batch(void *context, struct batch *batch, struct error *err) {
    static const bool BINARY[MAX_COLUMNS] = {true, true, true, true};
    const struct sink *sink = context;
    assert(batch->rows > 0 && batch->schema->count <= MAX_COLUMNS);
    for (size_t row = 0; row < batch->rows; row++) {
        if (sink->options->format != COPY_BINARY)
            copy_write_line(sink->out, batch, row, sink->options, (struct zone){0});
        else if (pg_encode_row(sink->out, batch, row, BINARY, (struct zone){0}, err))
            return error_status(err);
    }
    return STATUS_OK;
}

/* From a copy of exactly that size, so that a sanitizer sees any read beyond it. */
static enum status feed(struct copy_reader *reader, struct bytes piece, struct error *err) {
    uint8_t *copy = malloc(MAX(piece.size, 1));
    assert(copy);
    if (piece.size > 0)
        memcpy(copy, piece.data, piece.size);
    enum status status = copy_reader_feed(reader, bytes_of(copy, piece.size), err);
    free(copy);
    return status;
}

enum status copy_trial_run(const struct copy_trial *trial, struct bytes input, size_t first,
                           size_t step, struct buffer *out, struct error *err) {
    struct sink sink = {&trial->to, out};
    struct copy_reader_config config = {
        trial->columns, &trial->from, trial->max_row_size, trial->batch_size, SIZE_MAX,
        write_batch,    &sink};
    struct copy_reader *reader;
    if (copy_reader_create(&config, &reader, err))
        return error_status(err);
    out->size = 0;
    copy_write_header(out, trial->columns, &trial->to);
    struct reader r = reader_of(input);
    enum status status = feed(reader, read_bytes(&r, MIN(first, r.left)), err);
    while (!status && r.left > 0)
        status = feed(reader, read_bytes(&r, MIN(step, r.left)), err);
    if (!status)
        status = copy_reader_finish(reader, err);
    copy_write_trailer(out, &trial->to);
    copy_reader_destroy(reader);
    return status;
}

static struct schema *choose_columns(unsigned choice) {
    static const struct field TEXT = {"element", {TYPE_VARCHAR}};
    static const struct field COLUMNS[] = {
        {"a", {TYPE_VARCHAR}},
        {"b", {TYPE_VARCHAR}},
        {"c", {TYPE_INT32}},
        {"d", {TYPE_BLOB}},
        {"e", {TYPE_DECIMAL, 9, 2}},
        {"f", {TYPE_TIMESTAMPTZ}},
        {"g", {TYPE_LIST, .child_count = 1, .children = &TEXT}},
        {"h", {TYPE_UINT8}},
        {"i", {TYPE_BOOLEAN}},
        {"j", {TYPE_JSON}},
        {"k", {TYPE_DATE}},
    };
    struct schema *columns;
    struct error err;
    if (schema_create(COLUMNS + choice / MAX_COLUMNS % 8, 1 + choice % MAX_COLUMNS, &columns, &err))
        abort();
    return columns;
}

void copy_trial_fuzz(enum copy_format format, struct bytes input) {
    static const bool FORCED[MAX_COLUMNS] = {true, false, true};
    struct reader r = reader_of(input);
    unsigned layout = (unsigned)read_le(&r, 1), flags = (unsigned)read_le(&r, 1);
    if (r.failed)
        return;
    input = read_bytes(&r, r.left);
    struct copy_trial trial = {choose_columns(layout), copy_trial_options(format),
                               .max_row_size = 512, .batch_size = 64};
    if (format == COPY_CSV && flags & 4)
        trial.from.escape = '\\';
    trial.to = trial.from;
    if (format != COPY_BINARY)
        trial.from.header = flags % 4 % 3;
    if (format == COPY_CSV) {
        trial.from.force_null = flags & 8 ? FORCED : NULL;
        trial.from.force_not_null = flags & 16 ? FORCED : NULL;
    }

    struct buffer whole = {0}, other = {0};
    struct error err, split_err;
    enum status status = copy_trial_run(&trial, input, SIZE_MAX, 1, &whole, &err);
    enum status split = copy_trial_run(&trial, input, 0, 1 + (flags >> 5), &other, &split_err);
    assert(status == split);
    if (status) {
        assert(strcmp(err.message, split_err.message) == 0);
    } else {
        assert(bytes_equal(buffer_bytes(&whole), buffer_bytes(&other)));
        trial.from = trial.to;
        trial.max_row_size = SIZE_MAX;
        status = copy_trial_run(&trial, buffer_bytes(&whole), SIZE_MAX, 1, &other, &err);
        assert(!status && bytes_equal(buffer_bytes(&whole), buffer_bytes(&other)));
    }
    buffer_free(&whole);
    buffer_free(&other);
    schema_release(trial.columns);
}
