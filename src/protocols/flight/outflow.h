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
    size_t rows, size, messages;
};

void outflow_send_schema(struct outflow *outflow, const struct schema *schema);
/* Borrows the batch. Sets *is_full if the step should return: the client is behind, or others are
 * due a turn. */
MUST_CHECK enum status outflow_add(struct outflow *outflow, struct batch *batch, bool *is_full,
                                   struct error *err);
/* Sends the rows that wait. */
MUST_CHECK enum status outflow_flush(struct outflow *outflow, struct error *err);
void outflow_free(struct outflow *outflow);

/* Sends whole messages of the IPC stream format, for what a batch cannot hold. */
void outflow_send_stream(struct call *call, struct bytes stream);
