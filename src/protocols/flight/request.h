/* What a client asks for, whichever of Flight's methods carried it, and the ways to answer. */
#pragma once

#include "columnar/type.h"
#include "flight.pb-c.h"
#include "flight_sql.pb-c.h"
#include "protocols/flight/flight.h"
#include "protocols/flight/grpc/service.h"

#define FLIGHT_SERVICE_NAME "arrow.flight.protocol.FlightService"

enum verb {
    VERB_LIST = 1 << 0,   /* ListFlights */
    VERB_INFO = 1 << 1,   /* GetFlightInfo */
    VERB_POLL = 1 << 2,   /* PollFlightInfo */
    VERB_SCHEMA = 1 << 3, /* GetSchema */
    VERB_GET = 1 << 4,
    VERB_PUT = 1 << 5,
    VERB_EXCHANGE = 1 << 6,
    VERB_ACTION = 1 << 7,
    VERB_DESCRIBE = VERB_INFO | VERB_POLL | VERB_SCHEMA, /* answer with request_describe */
};

enum {
    DESCRIPTOR_PATH = 1,
    DESCRIPTOR_COMMAND = 2
};

/* What all calls share. */
struct flight_service {
    struct flight_config config;
    struct grpc_service grpc;
    struct flight_sql *sql;
    atomic_size_t watches; /* of its health */
};

/* It lives as long as its call. */
struct request {
    struct flight_service *service;
    struct call *call;
    enum verb verb;
    /* Of the type that its route names. A descriptor's path arrives as a TableTicket. */
    const ProtobufCMessage *command;
    const Pb__Descriptor *descriptor; /* NULL if the method takes none */
    const char *database;             /* that header, or NULL */
};

/* A method's `begin`: see grpc/call.h. Unless its route says otherwise, the user has signed in with
 * a password or a login token. */
typedef enum status request_handler(const struct request *request, struct error *err);

/* Any thread. */

/* Answers any VERB_DESCRIBE, or adds one entry for VERB_LIST under `descriptor` (else NULL).
 * `schema` is as ipc_write_schema spells it. A DoGet of the ticket, which only this user can
 * redeem, is routed by `redeem`. */
MUST_CHECK enum status request_describe(const struct request *request,
                                        const Pb__Descriptor *descriptor, struct bytes schema,
                                        const ProtobufCMessage *redeem, struct error *err);
/* The same, where the number of rows is known. */
MUST_CHECK enum status request_describe_counted(const struct request *request,
                                                const Pb__Descriptor *descriptor,
                                                struct bytes schema, int64_t rows,
                                                const ProtobufCMessage *redeem, struct error *err);
/* What a ticket of this user's was made from, in the call's arena. STATUS_FORBIDDEN for another's.
 */
MUST_CHECK enum status request_open_ticket(const struct request *request, struct bytes ticket,
                                           const ProtobufCMessage **out, struct error *err);
/* One result of an action, in an Any if it is Flight SQL's. */
void request_give_result(const struct request *request, const ProtobufCMessage *result);
/* The app_metadata of a PutResult, or for VERB_EXCHANGE of a FlightData. */
void request_acknowledge(const struct request *request, struct bytes metadata);
