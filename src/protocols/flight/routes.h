/* Which handler takes each command and action. */
#pragma once

#include "protocols/flight/request.h"

struct route {
    unsigned verbs;
    const ProtobufCMessageDescriptor *command;
    request_handler *run;
    bool takes_table_token; /* which the handler must then check */
};

struct action {
    const char *name, *description;
    const ProtobufCMessageDescriptor *body;
    request_handler *run;
};

/* Each ends with an entry that is zeroed. */
extern const struct route flight_routes[];
extern const struct action flight_actions[];
