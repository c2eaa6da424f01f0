/* The Arrow IPC stream format, to batches and back. One thread at a time for each object. */
#pragma once

#include "columnar/batch.h"

/* One message as sent, and again once decompressed. Dictionaries together count as one more. */
#define IPC_MAX_MESSAGE_SIZE (64 * MIB)
/* A schema once read: its fields, names, metadata and empty dictionaries. */
#define IPC_MAX_SCHEMA_SIZE (32 * MIB)

enum {
    IPC_MAX_BATCH_ROWS = 1 << 26, /* in one message */
    /* Dictionaries, views and runs are written out in full. A message is handed over in slices of
     * at most IPC_SLICE_ROWS rows, each adding at most the message limit in memory, and may add
     * IPC_MAX_EXPANSION times that limit in all. */
    IPC_SLICE_ROWS = 1 << 18,
    IPC_MAX_EXPANSION = 16,
    IPC_MAX_NAME_SIZE = 4096,
    IPC_MAX_METADATA_PAIRS = 1000, /* on one field or message */
};

struct ipc_reader;

MUST_CHECK enum status ipc_reader_create(size_t max_message_size, struct ipc_reader **out,
                                         struct error *err);
void ipc_reader_destroy(struct ipc_reader *reader);

/* Consumes bytes from the front of *input, split anywhere, until it has a batch: call it until *out
 * is NULL, which means that *input is used up. The caller releases each batch; none is empty, and
 * none borrows from *input. Input is validated in full. A failure is final. */
MUST_CHECK enum status ipc_reader_next(struct ipc_reader *reader, struct bytes *input,
                                       struct batch **out, struct error *err);

/* For a caller that gathers messages itself, to save a copy. */
struct ipc_extent {
    size_t head; /* the marker, the length and the metadata */
    size_t body;
};

/* Sizes the message that starts with `prefix`. While prefix.size < out->head, that is only how many
 * bytes it takes to learn more, and out->body is 0. The end marker is a message. Any thread. */
MUST_CHECK enum status ipc_measure(struct bytes prefix, size_t max_message_size,
                                   struct ipc_extent *out, struct error *err);
/* One whole message, whose body is 8-byte aligned in `block` (which may be NULL for no body).
 * Batches hold the block and point into it. *out is the first, or NULL: take the others from
 * ipc_reader_next, with empty input, before the next message. */
MUST_CHECK enum status ipc_reader_take(struct ipc_reader *reader, struct bytes head,
                                       struct block *block, struct bytes body, struct batch **out,
                                       struct error *err);

/* NULL until the schema has arrived. Borrowed. */
struct schema *ipc_reader_schema(const struct ipc_reader *reader);
/* How many record batches it has opened, with rows or without. */
uint64_t ipc_reader_batches(const struct ipc_reader *reader);
/* The rows of the last one that it has yet to hand over. */
size_t ipc_reader_rows_left(const struct ipc_reader *reader);
/* The memory that it has for a message that is yet to be completed. */
size_t ipc_reader_held(const struct ipc_reader *reader);
/* At the end of input: refuses an empty or truncated stream. */
MUST_CHECK enum status ipc_reader_finish(struct ipc_reader *reader, struct error *err);

/* A stream is its schema, any batches, and the end marker. Failure sticks in `out`. */
void ipc_write_schema(struct buffer *out, const struct schema *schema);
/* Fails, writing nothing, for a value that Arrow cannot hold. */
MUST_CHECK enum status ipc_write_batch(struct buffer *out, const struct batch *batch,
                                       struct error *err);
void ipc_write_end(struct buffer *out);

/* For answers whose schema a protocol lays down. */
struct ipc_column {
    const struct ipc_pair { const char *key, *value; } * pairs; /* its metadata */
    size_t pair_count;
    bool is_union;    /* a STRUCT is declared as a dense union of its members */
    bool is_nullable; /* at any depth, whatever its fields say */
    bool in_millis;   /* times and timestamps are declared so, at any depth */
};

/* Unlike ipc_write_schema, it declares what is `not_null` so. Each field has one of `columns`. */
void ipc_write_exact_schema(struct buffer *out, const struct field *fields,
                            const struct ipc_column *columns, size_t count);

/* A dense union's rows: each has the value at its offset in the member of its kind. */
struct ipc_union {
    const int8_t *kinds;
    const int32_t *offsets;
    const struct array *members;
    size_t member_count;
};

/* The batch's columns, and then that one. */
MUST_CHECK enum status ipc_write_batch_with_union(struct buffer *out, const struct batch *batch,
                                                  const struct ipc_union *last, struct error *err);
