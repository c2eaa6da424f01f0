/* The shipments that one commit stores in a table. Each is judged by Apache Kafka's rules against
 * those of its producer that are committed, and those that its own sender has under way. One thread
 * at a time; nothing blocks. */
#pragma once

#include "lake/producers.h"
#include "lake/shipment.h"

struct consignment;

/* `sender` is unique to a connection, whose consignments for a scope are filled in turn and
 * committed in turn. NULL when memory is exhausted. */
struct consignment *consignment_create(struct producers *producers, struct producer_scope scope,
                                       uint64_t sender);

/* The shipment must stay until the end. A new one takes the next offsets. STATUS_CONFLICT if an
 * earlier consignment has failed that this one goes on from. */
MUST_CHECK enum status consignment_judge(struct consignment *consignment, struct shipment *shipment,
                                         enum shipment_verdict *verdict, struct error *err);
/* A serial producer has a name, whatever the scope's topic, and numbers its batches one by one.
 * Any that is stored is a duplicate, however old. A new one counts only from consignment_advance
 * on, so the consignment can commit without it. Never SHIPMENT_FENCED. */
MUST_CHECK enum status consignment_judge_serial(struct consignment *consignment, struct bytes name,
                                                int64_t sequence, enum shipment_verdict *verdict,
                                                struct error *err);
/* The batch that was last judged to be new has been staged. */
void consignment_advance(struct consignment *consignment);

/* Whether its note has room for no other producer. */
bool consignment_is_full(const struct consignment *consignment);

/* Before a commit that will come after `floor`: appends the note. Fails as the judging does. */
MUST_CHECK enum status consignment_close(struct consignment *consignment, struct log_position floor,
                                         struct buffer *note, struct error *err);
/* Frees it, and accepts NULL. `committed` is NULL unless it was closed and is durable; then the
 * shipments get their offsets. */
void consignment_end(struct consignment *consignment, const struct log_numbering *committed);
