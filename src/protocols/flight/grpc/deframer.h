/* Cuts a call's input into gRPC's messages, wherever it is split, cheaply enough for an event loop.
 * It can also take FlightData's body out of each, into a block that the socket fills and a batch
 * then points into. One thread at a time. */
#pragma once

#include "net/net.h"
#include "protocols/flight/grpc/message.h"

enum {
    GRPC_PREFIX_SIZE = 5, /* whether it is compressed, and its size */
    FLIGHT_BODY_FIELD = 1000,
};

enum deframer_stage {
    DEFRAMER_PREFIX,
    DEFRAMER_SIZED, /* `left` bytes are to come: call deframer_open */
    DEFRAMER_WHOLE, /* call deframer_take */
    /* Inside a message. */
    DEFRAMER_TAG,
    DEFRAMER_NUMBER,
    DEFRAMER_LENGTH,
    DEFRAMER_BYTES,
    DEFRAMER_BODY,
};

/* Set the first two members and zero the rest. */
struct deframer {
    size_t max_message_size;
    bool splits_body;

    enum deframer_stage stage;
    uint8_t prefix[GRPC_PREFIX_SIZE];
    size_t prefix_size;
    size_t left, wanted; /* of the message, and of its present field */
    uint64_t varint;
    unsigned varint_bits;
    size_t field_start;
    bool in_body_field;
    struct grpc_message *message;
};

/* Consumes from the front of *input until the stage needs the caller. A failure is final. */
MUST_CHECK enum status deframer_feed(struct deframer *deframer, struct bytes *input,
                                     struct error *err);
MUST_CHECK enum status deframer_open(struct deframer *deframer, struct error *err);
struct grpc_message *deframer_take(struct deframer *deframer);
/* Where deframer_feed would put the next bytes, if that is a block. */
struct net_room deframer_room(const struct deframer *deframer);
bool deframer_is_between_messages(const struct deframer *deframer);
/* Drops a message that has not been taken. */
void deframer_free(struct deframer *deframer);

/* Gives a compressed message the form that it would have had otherwise. Takes a while. */
MUST_CHECK enum status deframer_inflate(const struct deframer *settings,
                                        struct grpc_message *message, struct error *err);
