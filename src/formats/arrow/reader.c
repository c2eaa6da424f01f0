/* Frames a stream into messages, and hands their rows over in slices. node.h has the whole path. */
#include <assert.h>
#include <stdlib.h>

#include "columnar/refusal.h"
#include "formats/arrow/format.h"
#include "formats/arrow/ipc.h"
#include "formats/arrow/node.h"

/* A body's memory follows the bytes that have really come, not the size that was announced: a
 * first block of this size, then one this many times what has arrived. */
#define FIRST_BODY_ROOM (64 * KIB)
#define BODY_TRUST 128

struct ipc_reader {
    size_t max_message_size;
    struct stream_layout layout;
    bool ended, failed;

    /* The message being gathered. */
    struct buffer head;
    struct ipc_extent extent;
    struct block *block;
    size_t received;

    /* The record batch being handed over. */
    struct body body;
    size_t rows, next_row, slice_rows;
    size_t allowance;
    uint64_t rows_before, batches;
};

/* Since Arrow 0.15 a continuation marker comes before the length. */
static size_t framing_size(struct bytes head) {
    struct reader r = reader_of(head);
    return read_le(&r, ARROW_LENGTH_SIZE) == ARROW_CONTINUATION ? 2 * ARROW_LENGTH_SIZE
                                                                : ARROW_LENGTH_SIZE;
}

static enum status refuse_length(struct bytes prefix, size_t max_message_size, struct error *err) {
    if (bytes_is(bytes_of(prefix.data, ARROW_LENGTH_SIZE), "ARRO"))
        return error_set(err, STATUS_UNSUPPORTED,
                         "this is Arrow's file format (Feather): send the IPC stream format");
    if (framing_size(prefix) == ARROW_LENGTH_SIZE)
        return error_set(err, STATUS_MALFORMED, "this is not an Arrow IPC message");
    return error_set(err, STATUS_TOO_LARGE,
                     "an Arrow message is over the limit of %zu bytes: send smaller batches",
                     max_message_size);
}

enum status ipc_measure(struct bytes prefix, size_t max_message_size, struct ipc_extent *out,
                        struct error *err) {
    *out = (struct ipc_extent){.head = framing_size(prefix)};
    if (!prefix.data || prefix.size < out->head)
        return STATUS_OK;
    struct reader r = reader_of(prefix);
    read_bytes(&r, out->head - ARROW_LENGTH_SIZE);
    size_t size = read_le(&r, ARROW_LENGTH_SIZE);
    if (size > max_message_size)
        return refuse_length(prefix, max_message_size, err);
    out->head += size;
    struct flat_reader metadata = {read_bytes(&r, size), false};
    if (r.failed || size == 0)
        return STATUS_OK;
    int64_t body = flat_integer(flat_root(&metadata), MESSAGE_BODY_SIZE, 8, 0);
    metadata.failed |= body < 0;
    if (metadata_check(&metadata, err))
        return error_status(err);
    if ((size_t)body > max_message_size - size)
        return error_set(
            err, STATUS_TOO_LARGE,
            "an Arrow message of %zu bytes is over the limit of %zu: send smaller batches",
            size + (size_t)body, max_message_size);
    out->body = (size_t)body;
    return STATUS_OK;
}

enum status ipc_reader_create(size_t max_message_size, struct ipc_reader **out, struct error *err) {
    struct ipc_reader *reader = calloc(1, sizeof *reader);
    if (!reader)
        return error_no_memory(err);
    reader->max_message_size = max_message_size;
    reader->extent.head = ARROW_LENGTH_SIZE;
    reader->slice_rows = IPC_SLICE_ROWS;
    *out = reader;
    return STATUS_OK;
}

void ipc_reader_destroy(struct ipc_reader *reader) {
    if (!reader)
        return;
    layout_free(&reader->layout);
    body_free(&reader->body);
    buffer_free(&reader->head);
    block_release(reader->block);
    free(reader);
}

struct schema *ipc_reader_schema(const struct ipc_reader *reader) {
    return reader->layout.schema;
}

uint64_t ipc_reader_batches(const struct ipc_reader *reader) {
    return reader->batches;
}

size_t ipc_reader_rows_left(const struct ipc_reader *reader) {
    return reader->rows - reader->next_row;
}

size_t ipc_reader_held(const struct ipc_reader *reader) {
    return reader->head.capacity + (reader->block ? reader->extent.body : 0);
}

/* Fills g->batch. On failure *column is the one at fault. */
static enum status fill_batch(struct gatherer *g, const struct node *nodes, size_t first,
                              size_t *column, struct error *err) {
    for (*column = 0; *column < g->batch->schema->count; ++*column) {
        struct array *array = &g->batch->columns[*column];
        if (gather_column(g, &nodes[*column], first, array, err) ||
            verify_array(array, &g->bad_row, err))
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status try_slice(struct ipc_reader *reader, size_t rows, struct batch **out,
                             struct error *err) {
    struct schema *schema = reader->layout.schema;
    size_t allowed = MIN(reader->max_message_size, reader->allowance), column = 0;
    struct gatherer g = {.allowance = allowed, .bad_row = SIZE_MAX};
    enum status status = batch_create(schema, rows, &g.batch, err);
    for (size_t i = 0; !status && i < COUNT_OF(reader->body.blocks); i++)
        if (reader->body.blocks[i] && !batch_hold_block(g.batch, reader->body.blocks[i]))
            status = error_no_memory(err);
    if (!status && fill_batch(&g, reader->layout.columns, reader->next_row, &column, err))
        status = refusal_locate(err, schema->fields[column].name, reader->rows_before, g.bad_row);
    reader->allowance -= allowed - g.allowance; /* a failed try's work counts too */
    if (status) {
        batch_release(g.batch);
        return status;
    }
    if (g.allowance > allowed - allowed / 4)
        reader->slice_rows = MIN(2 * reader->slice_rows, IPC_SLICE_ROWS);
    *out = g.batch;
    return STATUS_OK;
}

/* How far rows expand is only known by trying, so a slice that proves too large is halved. */
static enum status next_slice(struct ipc_reader *reader, struct batch **out, struct error *err) {
    size_t rows = MIN(reader->slice_rows, reader->rows - reader->next_row);
    enum status status;
    while ((status = try_slice(reader, rows, out, err)) == STATUS_TOO_LARGE && rows > 1 &&
           reader->allowance >= reader->max_message_size)
        reader->slice_rows = rows /= 2;
    if (status)
        return status;
    reader->next_row += rows;
    reader->rows_before += rows;
    if (reader->next_row == reader->rows)
        body_close(&reader->body);
    return STATUS_OK;
}

struct message {
    struct flat_table root, header;
    struct block *block;
    struct bytes body;
};

static enum status read_records(struct ipc_reader *reader, const struct message *m,
                                struct error *err) {
    size_t rows = 0;
    if (body_open(&reader->body, m->root, m->header, m->block, m->body, reader->max_message_size,
                  err) ||
        bind_columns(reader->layout.columns, reader->layout.schema, m->header, &reader->body, &rows,
                     err))
        return error_status(err);
    reader->batches++;
    reader->rows = rows;
    reader->next_row = 0;
    reader->allowance =
        MIN(reader->max_message_size, SIZE_MAX / IPC_MAX_EXPANSION) * IPC_MAX_EXPANSION;
    return STATUS_OK;
}

static enum status check_dictionaries_size(const struct ipc_reader *reader, struct error *err) {
    size_t size = 0;
    for (const struct dictionary *d = reader->layout.dictionaries; d; d = d->next)
        size += d->size;
    if (size > reader->max_message_size)
        return error_set(err, STATUS_TOO_LARGE, "the stream's dictionaries hold over %zu bytes",
                         reader->max_message_size);
    return STATUS_OK;
}

static enum status read_dictionary(struct ipc_reader *reader, const struct message *m,
                                   struct error *err) {
    int64_t id = flat_integer(m->header, DICTIONARY_ID, 8, 0);
    bool delta = flat_integer(m->header, DICTIONARY_IS_DELTA, 1, 0) != 0;
    struct flat_table records = flat_child(m->header, DICTIONARY_DATA);
    struct dictionary *d = dictionary_find(&reader->layout, id);
    if (!d)
        return error_set(err, STATUS_MALFORMED, "no column uses Arrow dictionary %lld",
                         (long long)id);
    struct gatherer g = {.allowance = reader->max_message_size, .bad_row = SIZE_MAX};
    size_t rows = 0, column = 0;
    if (body_open(&reader->body, m->root, records, m->block, m->body, reader->max_message_size,
                  err) ||
        bind_columns(&d->sent, d->schema, records, &reader->body, &rows, err) ||
        batch_create(d->schema, rows, &g.batch, err))
        return error_status(err);
    enum status status = fill_batch(&g, &d->sent, 0, &column, err);
    if (!status)
        status = dictionary_update(d, g.batch->columns, delta, err);
    batch_release(g.batch);
    if (status)
        return error_prefix(err, "the dictionary of column \"%s\"", d->schema->fields->name);
    return check_dictionaries_size(reader, err);
}

static enum status refuse_trailing(struct error *err) {
    return error_set(err, STATUS_MALFORMED, "bytes follow the end of the Arrow stream");
}

static enum status read_message(struct ipc_reader *reader, struct bytes head, struct block *block,
                                struct bytes body, struct error *err) {
    if (reader->ended)
        return refuse_trailing(err);
    size_t framing = framing_size(head);
    reader->ended = head.size == framing;
    if (reader->ended)
        return STATUS_OK;
    struct flat_reader metadata = {bytes_of(head.data + framing, head.size - framing), false};
    struct message m = {.root = flat_root(&metadata), .block = block, .body = body};
    int64_t version = flat_integer(m.root, MESSAGE_VERSION, 2, 0);
    int64_t kind = flat_integer(m.root, MESSAGE_KIND, 1, 0);
    m.header = flat_child(m.root, MESSAGE_HEADER);
    metadata.failed |= !m.header.at;
    if (metadata_check(&metadata, err))
        return error_status(err);
    if (version != ARROW_V4 && version != ARROW_V5)
        return error_set(err, STATUS_UNSUPPORTED, "Arrow metadata must be V4 or V5, not V%d",
                         (int)version + 1);
    if ((kind == ARROW_SCHEMA) != (reader->layout.schema == NULL))
        return error_set(err, STATUS_MALFORMED,
                         "an Arrow stream has one schema, which comes first");
    switch (kind) {
    case ARROW_SCHEMA:
        return layout_read(&reader->layout, m.header, err);
    case ARROW_DICTIONARY_BATCH:
        return read_dictionary(reader, &m, err);
    case ARROW_RECORD_BATCH:
        return read_records(reader, &m, err);
    default:
        return error_set(err, STATUS_UNSUPPORTED, "Arrow message type %d holds no rows", (int)kind);
    }
}

static enum status take_message(struct ipc_reader *reader, struct bytes head, struct block *block,
                                struct bytes body, struct error *err) {
    assert(reader->next_row == reader->rows && (uintptr_t)body.data % ARROW_ALIGNMENT == 0);
    enum status status = read_message(reader, head, block, body, err);
    if (reader->next_row == reader->rows)
        body_close(&reader->body);
    return status;
}

static struct bytes take_up_to(struct bytes *input, size_t size) {
    struct reader r = reader_of(*input);
    struct bytes taken = read_bytes(&r, MIN(size, r.left));
    *input = bytes_of(r.at, r.left);
    return taken;
}

static enum status gather_head(struct ipc_reader *reader, struct bytes *input, struct error *err) {
    buffer_add_bytes(&reader->head, take_up_to(input, reader->extent.head - reader->head.size));
    if (buffer_check(&reader->head, err))
        return error_status(err);
    return ipc_measure(buffer_bytes(&reader->head), reader->max_message_size, &reader->extent, err);
}

static enum status gather_body(struct ipc_reader *reader, struct bytes *input, struct error *err) {
    struct bytes piece = take_up_to(input, reader->extent.body - reader->received);
    size_t size = reader->received + piece.size;
    if (!reader->block || size > reader->block->capacity) {
        size_t trusted = size <= FIRST_BODY_ROOM ? FIRST_BODY_ROOM : size * BODY_TRUST;
        struct block *larger = block_create(MIN(reader->extent.body, trusted));
        if (!larger)
            return error_no_memory(err);
        if (reader->block)
            memcpy(larger->data, reader->block->data, reader->received);
        block_release(reader->block);
        reader->block = larger;
    }
    memcpy(reader->block->data + reader->received, piece.data, piece.size);
    reader->received = size;
    return STATUS_OK;
}

/* Consumes at least a byte, and reads the message if that completes it. */
static enum status gather_message(struct ipc_reader *reader, struct bytes *input,
                                  struct error *err) {
    if (reader->ended)
        return refuse_trailing(err);
    enum status status = reader->head.size < reader->extent.head ? gather_head(reader, input, err)
                                                                 : gather_body(reader, input, err);
    if (status || reader->head.size < reader->extent.head || reader->received < reader->extent.body)
        return status;
    struct bytes body = bytes_of(reader->block ? reader->block->data : NULL, reader->received);
    status = take_message(reader, buffer_bytes(&reader->head), reader->block, body, err);
    block_release(reader->block);
    reader->block = NULL;
    reader->head.size = reader->received = 0;
    reader->extent = (struct ipc_extent){.head = ARROW_LENGTH_SIZE};
    return status;
}

static enum status check_usable(const struct ipc_reader *reader, struct error *err) {
    return reader->failed ? error_set(err, STATUS_MALFORMED, "the Arrow stream has already failed")
                          : STATUS_OK;
}

enum status ipc_reader_next(struct ipc_reader *reader, struct bytes *input, struct batch **out,
                            struct error *err) {
    *out = NULL;
    enum status status = check_usable(reader, err);
    while (!status && reader->next_row == reader->rows && input->size > 0)
        status = gather_message(reader, input, err);
    if (!status && reader->next_row < reader->rows)
        status = next_slice(reader, out, err);
    reader->failed = status != STATUS_OK;
    return status;
}

enum status ipc_reader_take(struct ipc_reader *reader, struct bytes head, struct block *block,
                            struct bytes body, struct batch **out, struct error *err) {
    *out = NULL;
    reader->failed = check_usable(reader, err) || take_message(reader, head, block, body, err);
    return reader->failed ? error_status(err)
                          : ipc_reader_next(reader, &(struct bytes){0}, out, err);
}

enum status ipc_reader_finish(struct ipc_reader *reader, struct error *err) {
    if (check_usable(reader, err))
        return error_status(err);
    assert(reader->next_row == reader->rows);
    if (reader->head.size > 0)
        return error_set(err, STATUS_MALFORMED,
                         "the Arrow stream is truncated: it stops %zu bytes into a message",
                         reader->head.size + reader->received);
    if (!reader->layout.schema)
        return error_set(err, STATUS_MALFORMED, "the Arrow stream is empty: it needs a schema");
    return STATUS_OK;
}
