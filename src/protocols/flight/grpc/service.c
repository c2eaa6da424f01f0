/* Finds a request's method, or says why it is no call. */
#include "base/metrics.h"
#include "base/random.h"
#include "protocols/flight/grpc/state.h"

METRIC(buffered, METRIC_GAUGE, "weir_flight_buffered_bytes", "Memory held for Flight's requests.");
METRIC(waiting, METRIC_GAUGE, "weir_flight_calls_waiting", "Calls paused for want of memory.");

/* HTTP/1.1 has no such header. */
static bool is_grpc(const struct exchange *exchange) {
    return exchange_header(exchange, ":scheme") &&
           grpc_is_content_type(exchange_header(exchange, "content-type"));
}

static void refuse_in_http(struct exchange *exchange, int status, const char *reason) {
    struct buffer body = {0};
    buffer_printf(&body, "%s\n", reason);
    exchange_respond(exchange, status, &(struct header){"content-type", "text/plain"}, 1, &body);
}

static void refuse(struct exchange *exchange, int status, const char *reason) {
    if (!exchange_has_started(exchange) && !is_grpc(exchange)) {
        refuse_in_http(exchange, status, reason);
        return;
    }
    struct error err;
    error_format(&err,
                 status == 400   ? STATUS_MALFORMED
                 : status == 431 ? STATUS_TOO_LARGE
                 : status == 429 ? STATUS_BUSY
                                 : STATUS_UNAVAILABLE,
                 "%s", reason);
    grpc_end(exchange, NULL, 0, grpc_code_of(err.status), &err);
}

static void dispatch(struct exchange_service *exchanges, struct exchange *exchange) {
    struct grpc_service *service = CONTAINER_OF(exchanges, struct grpc_service, exchanges);
    const char *path = exchange_header(exchange, ":path");
    if (!is_grpc(exchange) || strcmp(exchange_header(exchange, ":method"), "POST") != 0) {
        refuse_in_http(
            exchange, 415,
            "This port takes Arrow Flight, which is gRPC. Weir's HTTP API is on the port "
            "that --http-port gives.");
        return;
    }
    for (size_t i = 0; i < service->config.method_count; i++)
        if (strcmp(service->config.methods[i].path, path) == 0) {
            call_open(service, &service->config.methods[i], exchange);
            return;
        }
    struct error err;
    error_format(&err, STATUS_UNSUPPORTED, "there is no method %s", path);
    grpc_end(exchange, NULL, 0, GRPC_UNIMPLEMENTED, &err);
}

void grpc_service_init(struct grpc_service *service, const struct grpc_config *config) {
    size_t quarter = config->buffer_size / 4;
    *service = (struct grpc_service){.config = *config,
                                     .exchanges = {.begin = dispatch,
                                                   .refuse = refuse,
                                                   .refuses_late = true,
                                                   .header_millis = config->header_millis,
                                                   .idle_millis = config->idle_millis,
                                                   .max_backlog = quarter}};
    random_fill(&service->first_login, sizeof service->first_login);
    service->first_login = service->first_login / 2 + 1; /* so that none is 0 */
    struct quota_gauges gauges = {&buffered, &waiting};
    quota_init(&service->large_messages, 2 * quarter, gauges);
    quota_init(&service->small_messages, quarter, gauges);
}

void grpc_service_free(struct grpc_service *service) {
    quota_free(&service->large_messages);
    quota_free(&service->small_messages);
}
