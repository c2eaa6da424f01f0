/* Tells programs and people where a ready server is. */
#pragma once

#include <stdint.h>

#include "app/data_folder.h"

struct endpoints {
    const char *address; /* as listened on */
    uint16_t pg_port, http_port, kafka_port, flight_port;
    const char *tls_cert; /* its path; NULL without TLS */
};

/* Writes server.json. */
MUST_CHECK enum status announce_to_programs(const struct data_folder *folder,
                                            const struct endpoints *endpoints, struct error *err);
/* Prints psql and curl lines that work as they stand, without showing the password. */
void announce_to_people(const struct data_folder *folder, const struct endpoints *endpoints);

/* The address itself, or loopback for one that means "every address". */
const char *announce_reachable(const char *address);
