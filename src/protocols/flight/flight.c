/* The listener, and the table of methods. */
#include <stdlib.h>

#include "protocols/flight/methods.h"
#include "protocols/flight/request.h"
#include "protocols/flight/sql/flight_sql.h"

#define FLIGHT(name) "/" FLIGHT_SERVICE_NAME "/" name
#define HEALTH(name) "/grpc.health.v1.Health/" name

static const struct grpc_method methods[] = {
    {FLIGHT("Handshake"), GRPC_ANY_MESSAGES, method_handshake, .gives_pass = true},
    {FLIGHT("ListFlights"), GRPC_ONE_MESSAGE, method_list_flights},
    {FLIGHT("GetFlightInfo"), GRPC_ONE_MESSAGE, method_get_flight_info},
    {FLIGHT("PollFlightInfo"), GRPC_ONE_MESSAGE, method_poll_flight_info},
    {FLIGHT("GetSchema"), GRPC_ONE_MESSAGE, method_get_schema},
    {FLIGHT("DoGet"), GRPC_ONE_MESSAGE, method_do_get},
    {FLIGHT("DoPut"), GRPC_FLIGHT_DATA, method_do_put},
    {FLIGHT("DoExchange"), GRPC_FLIGHT_DATA, method_do_exchange},
    {FLIGHT("DoAction"), GRPC_ONE_MESSAGE, method_do_action},
    {FLIGHT("ListActions"), GRPC_ONE_MESSAGE, method_list_actions},
    {HEALTH("Check"), GRPC_ONE_MESSAGE, method_check_health, .is_public = true},
    {HEALTH("Watch"), GRPC_ONE_MESSAGE, method_watch_health, .is_public = true},
};

/* HTTP/2's empty SETTINGS, then a GOAWAY with an error's code and a reason that clients show. */
#define TURN_AWAY(size, code, reason) \
    "\0\0\0\4\0\0\0\0\0"              \
    "\0\0" size "\7\0\0\0\0\0"        \
    "\0\0\0\0"                        \
    "\0\0\0" code reason
static const char too_many_connections[] =
    TURN_AWAY("\x2b", "\x07", "the server has too many connections");
static const char needs_tls[] =
    TURN_AWAY("\x45", "\x0c", "this server requires TLS from other machines: use grpc+tls://");

static void refuse_plaintext(struct buffer *reply) {
    buffer_add(reply, needs_tls, sizeof needs_tls - 1);
}

struct flight {
    struct flight_service service;
    struct net_listener *listener;
};

enum status flight_start(const struct flight_config *config, struct flight **out,
                         struct error *err) {
    struct flight *flight = calloc(1, sizeof *flight);
    if (!flight)
        return error_no_memory(err);
    struct flight_service *service = &flight->service;
    service->config = *config;
    grpc_service_init(&service->grpc,
                      &(struct grpc_config){.methods = methods,
                                            .method_count = COUNT_OF(methods),
                                            .auth = config->auth,
                                            .control = config->control,
                                            .shares = sql_service_shares(config->service),
                                            .max_message_size = config->max_message_size,
                                            .buffer_size = config->buffer_size,
                                            .header_millis = config->header_millis,
                                            .idle_millis = config->idle_millis,
                                            .login_life = config->login_life});
    struct net_listener_config listening = {
        .address = config->address,
        .port = config->port,
        .handler = &exchange_net_handler,
        .context = &service->grpc.exchanges,
        .refusal = bytes_of(too_many_connections, sizeof too_many_connections - 1),
        .encryption = {.alpn = "\002h2", .refuse = refuse_plaintext}};
    if (flight_sql_create(&service->config, &service->sql, err) ||
        net_listen(config->net, &listening, &flight->listener, err)) {
        flight_destroy(flight);
        return error_status(err);
    }
    *out = flight;
    return STATUS_OK;
}

uint16_t flight_port(const struct flight *flight) {
    return net_listener_port(flight->listener);
}

void flight_stop(struct flight *flight, uint64_t grace_millis) {
    net_listener_stop(flight->listener, grace_millis);
}

void flight_destroy(struct flight *flight) {
    if (!flight)
        return;
    net_listener_destroy(flight->listener);
    flight_sql_destroy(flight->service.sql);
    grpc_service_free(&flight->service.grpc);
    free(flight);
}
