/* One whole message from a client. */
#pragma once

#include "base/block.h"
#include "base/buffer.h"

struct grpc_message {
    struct buffer fields; /* protobuf, but for FlightData's data_body */
    /* That, 8-byte aligned in the block, which is NULL if it is empty. A large one has the block to
     * itself, where the socket put it. */
    struct bytes body;
    struct block *block;
    size_t charge;             /* against the memory for requests */
    bool is_compressed;        /* so all of it is in `fields`; never once it has been received */
    struct grpc_message *next; /* for whoever holds it */
};

/* Accepts NULL. */
void grpc_message_free(struct grpc_message *message);
