#include "protocols/flight/routes.h"

#include "protocols/flight/put.h"

const struct route flight_routes[] = {
    {VERB_PUT | VERB_EXCHANGE, &pb__table_ticket__descriptor, put_begin, true},
    {0},
};

const struct action flight_actions[] = {
    {0},
};
