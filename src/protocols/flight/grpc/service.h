/* A gRPC server's methods, and what its calls share. */
#pragma once

#include "auth/auth.h"
#include "net/exchange.h"
#include "protocols/flight/grpc/call.h"
#include "sql/shares/quota.h"

enum {
    GRPC_MAX_CALLS = 4096 /* in flight, of users who have signed in */
};

enum grpc_input {
    GRPC_ONE_MESSAGE,
    GRPC_FLIGHT_DATA,  /* one or more, with their bodies kept apart */
    GRPC_ANY_MESSAGES, /* small ones; it begins at once */
};

struct grpc_service;

struct grpc_method {
    const char *path;
    enum grpc_input input;
    /* See call.h. `first` is borrowed, and is the first message's fields unless it begins at once.
     */
    enum status (*begin)(struct grpc_service *service, struct call *call, struct bytes first,
                         struct error *err);
    /* It needs no credentials. Its call has no user or seat, and must limit its own jobs. */
    bool is_public;
    bool gives_pass; /* even to a client that has a fresh one; see auth/pass.h */
};

/* Borrowed for as long as the service lives. */
struct grpc_config {
    const struct grpc_method *methods;
    size_t method_count;
    struct auth *auth;
    struct control *control;
    struct shares *shares;
    size_t max_message_size, buffer_size;
    uint64_t header_millis, idle_millis;
    int64_t login_life;
};

/* Listen with exchange_net_handler, and `exchanges` as the context. */
struct grpc_service {
    struct grpc_config config;
    struct exchange_service exchanges;
    struct quota large_messages; /* waited for, each message whole, so none is left half read */
    struct quota small_messages; /* and what requests are decoded into */
    atomic_size_t calls;
    /* Logins count up from a random number, which tells those of an earlier run. */
    uint64_t first_login;
    _Atomic uint64_t logins;
};

void grpc_service_init(struct grpc_service *service, const struct grpc_config *config);
/* After every call. */
void grpc_service_free(struct grpc_service *service);
