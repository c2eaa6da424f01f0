#include "protocols/flight/sql/backlog.h"

#include <stdlib.h>

#include "sql/query/spool.h"

static enum status add_to_file(struct backlog *backlog, const struct batch *batch,
                               const struct session *session, struct error *err) {
    if (!backlog->spool) {
        if (spool_create(session, &backlog->spool, err))
            return error_status(err);
        backlog->spooled = schema_retain(batch->schema);
    }
    enum status status = spool_write(backlog->spool, batch, err);
    if (status != STATUS_TOO_LARGE)
        return status;
    return error_set(err, STATUS_TOO_LARGE,
                     "over %zu GiB of a result had to be set aside; read it before the session's "
                     "next statement, or ask for it in a call of its own",
                     SPOOL_MAX_SIZE / GIB);
}

static enum status add_to_memory(struct backlog *backlog, struct batch *batch, struct error *err) {
    if (backlog->end == backlog->capacity) {
        size_t capacity = MAX(2 * backlog->capacity, (size_t)4);
        struct batch **batches = reallocarray(backlog->batches, capacity, sizeof(struct batch *));
        if (!batches)
            return error_no_memory(err);
        backlog->batches = batches;
        backlog->capacity = capacity;
    }
    backlog->batches[backlog->end++] = batch_retain(batch);
    backlog->memory += sizeof *batch + batch->footprint;
    return STATUS_OK;
}

enum status backlog_add(struct backlog *backlog, struct batch *batch, const struct session *session,
                        struct error *err) {
    bool spills = backlog->spool || (session && backlog->memory >= BACKLOG_MEMORY);
    if (spills ? add_to_file(backlog, batch, session, err) : add_to_memory(backlog, batch, err))
        return error_status(err);
    backlog->count++;
    backlog->rows += batch->rows;
    return STATUS_OK;
}

enum status backlog_copy(struct backlog *to, const struct backlog *from, struct error *err) {
    for (size_t i = from->first; i < from->end; i++)
        if (backlog_add(to, from->batches[i], NULL, err))
            return error_status(err);
    return STATUS_OK;
}

static void close_file(struct backlog *backlog) {
    spool_destroy(backlog->spool);
    schema_release(backlog->spooled);
    backlog->spool = NULL;
    backlog->spooled = NULL;
}

enum status backlog_take(struct backlog *backlog, struct batch **out, struct error *err) {
    *out = NULL;
    if (backlog->count == 0)
        return STATUS_OK;
    if (backlog->first < backlog->end) {
        *out = backlog->batches[backlog->first++];
        backlog->memory -= sizeof **out + (*out)->footprint;
    } else if (spool_read(backlog->spool, backlog->spooled, out, err)) {
        return error_status(err);
    }
    if (--backlog->count == 0) {
        backlog->first = backlog->end = 0;
        close_file(backlog);
    }
    return STATUS_OK;
}

void backlog_free(struct backlog *backlog) {
    for (size_t i = backlog->first; i < backlog->end; i++)
        batch_release(backlog->batches[i]);
    free(backlog->batches);
    close_file(backlog);
    *backlog = (struct backlog){0};
}
