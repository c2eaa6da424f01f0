/* Acknowledgements that wait for their client to read. Most clients read none until they have sent
 * everything, so these must neither hold up the call nor grow with it. They are kept as runs that
 * rise evenly. Each counts the whole call, so when even the runs are too many, the newest takes the
 * place of the one before. Zero-initialise it; one thread at a time. */
#pragma once

#include "base/buffer.h"

enum {
    PUT_MAX_ACK_RUNS = 4096
};

enum ack_kind {
    ACK_PLAIN,
    ACK_STORED,    /* with a sequence */
    ACK_DUPLICATE, /* likewise */
    ACK_ANSWER,    /* to a question: the producer's last sequence, or -1 */
};

struct ack {
    uint64_t rows, dead_letters; /* of the call so far */
    int64_t sequence;
    enum ack_kind kind;
    bool has_dead_letters; /* even if they are 0 */
};

struct put_acks {
    struct buffer runs;
    size_t first; /* those before it have been taken */
};

MUST_CHECK enum status put_acks_add(struct put_acks *acks, struct ack ack, struct error *err);
/* The oldest. There must be one. */
struct ack put_acks_take(struct put_acks *acks);
bool put_acks_are_empty(const struct put_acks *acks);
/* Leaves only the newest. */
void put_acks_collapse(struct put_acks *acks);
void put_acks_free(struct put_acks *acks);

/* As JSON. */
void put_ack_write(struct buffer *out, struct ack ack);
