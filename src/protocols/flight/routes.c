#include "protocols/flight/routes.h"

const struct route flight_routes[] = {
    {0},
};

const struct action flight_actions[] = {
    {0},
};
