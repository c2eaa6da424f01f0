/* Rows from a client: a call's FlightData messages, read as an Arrow stream. Batches point into the
 * messages' bodies, which are not copied. For a step. */
#pragma once

#include "formats/arrow/ipc.h"
#include "protocols/flight/grpc/call.h"

enum inflow_event {
    INFLOW_WAIT,   /* nothing for now: return CALL_WAIT */
    INFLOW_SCHEMA, /* at most once, and before any batch */
    /* One record batch as the client sent it: a BEGIN, its rows in any number of slices (none if it
     * has no rows), and a FINISH. There is no WAIT among them. */
    INFLOW_BEGIN,
    INFLOW_ROWS,
    INFLOW_FINISH,
    INFLOW_NOTE, /* a message with nothing but app_metadata */
    INFLOW_END,  /* the client has finished, perhaps without having sent a schema; this repeats */
};

/* Set the first two, and zero the rest. */
struct inflow {
    struct call *call;
    size_t max_message_size;

    /* Borrowed. The app_metadata of the event's message lasts until the next message or wait. */
    struct schema *schema;
    struct bytes metadata;
    bool is_sliced; /* the record batch comes in more than one slice */

    struct ipc_reader *reader;
    struct grpc_message *message; /* until its batch is finished */
    struct arena arena;
    struct buffer head;
    struct batch *first;
    bool in_batch;
};

/* The caller releases *batch, which is NULL but for INFLOW_ROWS. A failure is final. */
MUST_CHECK enum status inflow_next(struct inflow *inflow, enum inflow_event *event,
                                   struct batch **batch, struct error *err);
void inflow_free(struct inflow *inflow);

/* The two halves of inflow_next, which need no call. The first borrows a message, and gives
 * INFLOW_WAIT if it only prepares for later ones. After INFLOW_BEGIN call the second until it gives
 * INFLOW_FINISH. */
MUST_CHECK enum status inflow_take(struct inflow *inflow, const struct grpc_message *message,
                                   enum inflow_event *event, struct error *err);
MUST_CHECK enum status inflow_slice(struct inflow *inflow, enum inflow_event *event,
                                    struct batch **batch, struct error *err);
