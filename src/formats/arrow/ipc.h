/* The Arrow IPC stream format, to batches and back. One thread at a time for each object. */
#pragma once

#include "columnar/batch.h"

/* One message as sent, and again once decompressed. Dictionaries together count as one more. */
#define IPC_MAX_MESSAGE_SIZE (64 * MIB)

struct ipc_reader;

MUST_CHECK enum status ipc_reader_create(size_t max_message_size, struct ipc_reader **out,
                                         struct error *err);
void ipc_reader_destroy(struct ipc_reader *reader);

/* Consumes bytes from the front of *input, split anywhere, until it has a batch: call it until *out
 * is NULL, which means that *input is used up. The caller releases each batch; none is empty, and
 * none borrows from *input. Input is validated in full. A failure is final. */
MUST_CHECK enum status ipc_reader_next(struct ipc_reader *reader, struct bytes *input,
                                       struct batch **out, struct error *err);
/* NULL until the schema has arrived. Borrowed. */
struct schema *ipc_reader_schema(const struct ipc_reader *reader);
/* At the end of input: refuses an empty or truncated stream. */
MUST_CHECK enum status ipc_reader_finish(struct ipc_reader *reader, struct error *err);

/* A stream is its schema, any batches, and the end marker. Failure sticks in `out`. */
void ipc_write_schema(struct buffer *out, const struct schema *schema);
/* Fails for a value that Arrow cannot hold. */
MUST_CHECK enum status ipc_write_batch(struct buffer *out, const struct batch *batch,
                                       struct error *err);
void ipc_write_end(struct buffer *out);
