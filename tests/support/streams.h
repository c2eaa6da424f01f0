/* Reads a whole Arrow stream, for the IPC reader's tests and its fuzz target. */
#pragma once

#include "formats/arrow/ipc.h"

struct stream_reading {
    size_t max_message_size;
    size_t split;           /* the input arrives in two pieces, cut here */
    struct buffer *text;    /* if set, gets the rows as columns_format writes them */
    struct buffer *written; /* if set, gets the stream as our writer writes it */
    size_t rows, batches, largest_batch;
};

/* Every batch goes through columns_verify. */
MUST_CHECK enum status streams_read(struct stream_reading *reading, struct bytes stream,
                                    struct error *err);
