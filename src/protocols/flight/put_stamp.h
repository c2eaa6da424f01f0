/* The producer and sequence in a FlightData's app_metadata. Any thread. */
#pragma once

#include "sql/loading/conveyor.h"

enum {
    PUT_MAX_PRODUCER_SIZE = 255,
    PUT_MAX_STAMP_SIZE = 2048, /* room for a name that is all escapes */
};

struct put_stamp {
    char producer[PUT_MAX_PRODUCER_SIZE];
    size_t producer_size; /* 0 for none */
    int64_t sequence;     /* -1 for none */
};

/* Metadata that does not begin as a JSON object is the client's own affair, and gives no stamp. A
 * batch's has both parts or neither; otherwise it may name only a producer, to ask about it. */
MUST_CHECK enum status put_stamp_read(struct bytes metadata, bool has_batch, struct put_stamp *out,
                                      struct error *err);

static inline struct stamp put_stamp_view(const struct put_stamp *stamp) {
    return (struct stamp){bytes_of(stamp->producer, stamp->producer_size), stamp->sequence};
}
