#include "support/streams.h"

#include <assert.h>

#include "support/columns.h"

static enum status read_piece(struct stream_reading *reading, struct ipc_reader *reader,
                              struct bytes piece, struct error *err) {
    for (;;) {
        struct batch *batch = NULL;
        if (ipc_reader_next(reader, &piece, &batch, err))
            return error_status(err);
        if (reading->written && reading->written->size == 0 && ipc_reader_schema(reader))
            ipc_write_schema(reading->written, ipc_reader_schema(reader));
        if (!batch)
            break;
        assert(batch->rows > 0);
        columns_verify(batch);
        reading->rows += batch->rows;
        reading->batches++;
        reading->largest_batch = MAX(reading->largest_batch, batch_size(batch));
        if (reading->text)
            columns_format(reading->text, batch);
        enum status status =
            reading->written ? ipc_write_batch(reading->written, batch, err) : STATUS_OK;
        batch_release(batch);
        if (status)
            return status;
    }
    assert(piece.size == 0);
    return STATUS_OK;
}

enum status streams_read(struct stream_reading *reading, struct bytes stream, struct error *err) {
    struct reader r = reader_of(stream);
    struct ipc_reader *reader = NULL;
    enum status status = ipc_reader_create(reading->max_message_size, &reader, err);
    if (!status)
        status = read_piece(reading, reader, read_bytes(&r, reading->split), err);
    if (!status)
        status = read_piece(reading, reader, read_bytes(&r, r.left), err);
    if (!status)
        status = ipc_reader_finish(reader, err);
    ipc_reader_destroy(reader);
    return status;
}
