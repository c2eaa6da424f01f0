/* Arrow Flight and Flight SQL, on one port. Call these from outside the loops. */
#pragma once

#include "auth/auth.h"
#include "net/net.h"
#include "sql/service.h"

/* Everything is borrowed until flight_destroy. */
struct flight_config {
    struct net *net;
    const char *address;
    uint16_t port; /* 0 picks a free one */

    struct sql_service *service;
    struct auth *auth;
    struct control *control;

    size_t max_message_size;
    size_t buffer_size;     /* requests held in memory, over all connections */
    uint64_t header_millis; /* for a call's headers to arrive */
    uint64_t idle_millis;   /* for a client that is being waited for */
    int64_t login_life;     /* microseconds for which a Handshake's token works */
};

struct flight;

/* Serves from now on. STATUS_EXISTS if the port is busy. */
MUST_CHECK enum status flight_start(const struct flight_config *config, struct flight **out,
                                    struct error *err);
uint16_t flight_port(const struct flight *flight);
/* Stops accepting and lets calls in flight finish for `grace_millis`. Does not wait. */
void flight_stop(struct flight *flight, uint64_t grace_millis);
/* Stops with no grace unless already stopping, and blocks until every call has ended. Before the
 * shares, the service and the loops are destroyed. Accepts NULL. */
void flight_destroy(struct flight *flight);
