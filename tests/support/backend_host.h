/* Runs a PostgreSQL backend on the calling thread, in place of sockets and pools. */
#pragma once

#include "protocols/pgwire/backend.h"

struct backend_host {
    struct cancel_registry cancels;
    struct backend_config config;
    struct backend *backend;
    struct buffer input, output;
    size_t largest_output; /* of one step */
    bool settling;
};

/* Of the latest step. */
extern enum backend_lane backend_host_lane;

void backend_host_start(struct backend_host *host, size_t max_message_size);
void backend_host_stop(struct backend_host *host);

/* Adds input, and steps until the backend needs more, waits for a settlement or closes. */
enum backend_need backend_host_feed(struct backend_host *host, struct bytes input);
/* With scripted_session.h's SCRAM. Discards the output. */
void backend_host_sign_in(struct backend_host *host);
