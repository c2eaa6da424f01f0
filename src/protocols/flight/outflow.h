/* Rows to a client, as FlightData. Small batches are joined and large ones cut, so that a message
 * stays under the 4 MiB that gRPC's clients take by default, unless one row is larger. For a step.
 */
#pragma once

#include "columnar/builder.h"
#include "protocols/flight/grpc/call.h"

/* Set the first, and zero the rest. */
struct outflow {
    struct call *call;
    struct batch_builder joined;
    size_t rows, size;
};

void outflow_send_schema(struct outflow *outflow, const struct schema *schema);
/* Borrows the batch. Sets *sent if a message has gone, after which the step should return. */
MUST_CHECK enum status outflow_add(struct outflow *outflow, struct batch *batch, bool *sent,
                                   struct error *err);
/* Sends the rows that wait. */
MUST_CHECK enum status outflow_flush(struct outflow *outflow, struct error *err);
void outflow_free(struct outflow *outflow);

/* Sends whole messages of the IPC stream format, for what a batch cannot hold. */
void outflow_send_stream(struct call *call, struct bytes stream);
