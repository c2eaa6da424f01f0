/* What commands travel in: protobuf's Any, and Weir's tickets. Any thread. */
#pragma once

#include "control/control.h"
#include "flight.pb-c.h"
#include "protocols/flight/grpc/protobuf.h"

/* An Any, under the name that Flight SQL gives the message. */
void envelope_write(struct buffer *out, const ProtobufCMessage *message);
/* Tells an Any from SQL text. */
bool envelope_is_meant(struct bytes input);
/* Its type's, without the package; borrowed. */
MUST_CHECK enum status envelope_name(const Pb__Any *any, struct bytes *name, struct error *err);

/* A ticket is "\0w1", a signature, and an Any. The signature covers the user's id too. */
void ticket_write(struct buffer *out, const struct control *control, const struct user *user,
                  const ProtobufCMessage *message);
bool ticket_is_meant(struct bytes input);
/* Borrows *envelope from the ticket. STATUS_FORBIDDEN unless it was written for this user. */
MUST_CHECK enum status ticket_read(struct bytes ticket, const struct control *control,
                                   const struct user *user, struct bytes *envelope,
                                   struct error *err);
