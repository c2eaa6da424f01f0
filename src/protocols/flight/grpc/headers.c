#include "protocols/flight/grpc/headers.h"

#include <assert.h>
#include <stdio.h>
#include <strings.h>

#include "base/clock.h"
#include "base/logging.h"
#include "base/metrics.h"

#define CONTENT_TYPE "application/grpc"
enum {
    MAX_TIMEOUT_DIGITS = 8
};

#define CALLS_HELP "Flight calls that have been answered."
METRIC(successes, METRIC_COUNTER, "weir_flight_calls_total{result=\"ok\"}", CALLS_HELP);
METRIC(refusals, METRIC_COUNTER, "weir_flight_calls_total{result=\"refused\"}", CALLS_HELP);
METRIC(failures, METRIC_COUNTER, "weir_flight_calls_total{result=\"failed\"}", CALLS_HELP);

enum grpc_code grpc_code_of(enum status status) {
    if (status == STATUS_TIMED_OUT)
        return GRPC_DEADLINE_EXCEEDED;
    if (status == STATUS_TOO_MANY_CONNECTIONS || status == STATUS_OVER_RATE)
        return GRPC_RESOURCE_EXHAUSTED;
    if (status == STATUS_READ_ONLY || status == STATUS_IN_TRANSACTION ||
        status == STATUS_NO_TRANSACTION || status == STATUS_WRONG_STATE ||
        status == STATUS_DEPENDED_ON)
        return GRPC_FAILED_PRECONDITION;
    switch (status_family(status)) {
    case STATUS_OK:
        return GRPC_OK;
    case STATUS_UNSUPPORTED:
        return GRPC_UNIMPLEMENTED;
    case STATUS_TOO_LARGE:
    case STATUS_DISK_FULL:
        return GRPC_RESOURCE_EXHAUSTED;
    case STATUS_NO_CATALOG:
    case STATUS_NO_TABLE:
    case STATUS_NOT_FOUND:
        return GRPC_NOT_FOUND;
    case STATUS_EXISTS:
        return GRPC_ALREADY_EXISTS;
    case STATUS_KEY_REUSED:
    case STATUS_ABORTED:
        return GRPC_FAILED_PRECONDITION;
    case STATUS_UNAUTHENTICATED:
        return GRPC_UNAUTHENTICATED;
    case STATUS_FORBIDDEN:
        return GRPC_PERMISSION_DENIED;
    case STATUS_CANCELLED:
        return GRPC_CANCELLED;
    case STATUS_CONFLICT:
        return GRPC_ABORTED;
    case STATUS_BUSY:
    case STATUS_UNAVAILABLE:
    case STATUS_NO_MEMORY:
        return GRPC_UNAVAILABLE;
    case STATUS_CORRUPT:
        return GRPC_DATA_LOSS;
    case STATUS_IO:
    case STATUS_INTERNAL:
        return GRPC_INTERNAL;
    default:
        return GRPC_INVALID_ARGUMENT;
    }
}

/* ---- The request. ---- */

bool grpc_is_content_type(const char *value) {
    if (!value || strncasecmp(value, CONTENT_TYPE, strlen(CONTENT_TYPE)) != 0)
        return false;
    const char *rest = value + strlen(CONTENT_TYPE);
    return *rest == '\0' || *rest == ';' || strcasecmp(rest, "+proto") == 0;
}

enum status grpc_read_timeout(const char *value, int64_t *out, struct error *err) {
    static const char units[] = "HMSmun";
    static const int64_t micros[] = {3600 * MICROS_PER_SECOND,
                                     60 * MICROS_PER_SECOND,
                                     MICROS_PER_SECOND,
                                     MICROS_PER_MILLI,
                                     1,
                                     0};
    *out = -1;
    if (!value)
        return STATUS_OK;
    int64_t count = 0;
    size_t digits = 0;

    for (; digits < MAX_TIMEOUT_DIGITS && ascii_is_digit((uint8_t)value[digits]); digits++)
        count = 10 * count + value[digits] - '0';
    const char *unit = digits > 0 && value[digits] ? strchr(units, value[digits]) : NULL;
    if (!unit || value[digits + 1])
        return error_set(err, STATUS_MALFORMED, "grpc-timeout is not a number and a unit: %s",
                         value);
    *out = *unit == 'n' ? count / 1000 : count * micros[unit - units];
    return STATUS_OK;
}

enum status grpc_read_encoding(const char *value, bool *is_compressed, struct error *err) {
    *is_compressed = value && (strcmp(value, "gzip") == 0 || strcmp(value, "deflate") == 0);
    if (!value || *is_compressed || strcmp(value, "identity") == 0)
        return STATUS_OK;
    return error_set(err, STATUS_UNSUPPORTED, "grpc-encoding must be gzip or deflate, not %s",
                     value);
}

/* ---- The response. ---- */

struct head {
    struct header headers[EXCHANGE_MAX_RESPONSE_HEADERS];
    size_t count;
};

static void add(struct head *head, const char *name, const char *value) {
    head->headers[head->count++] = (struct header){name, value};
}

static struct head opening(const struct header *extra, size_t count) {
    assert(count <= GRPC_MAX_EXTRA_HEADERS);
    struct head head = {0};
    add(&head, "content-type", CONTENT_TYPE);
    add(&head, "grpc-accept-encoding", "identity,gzip,deflate");
    for (size_t i = 0; i < count; i++)
        add(&head, extra[i].name, extra[i].value);
    return head;
}

void grpc_start(struct exchange *exchange, const struct header *extra, size_t count) {
    if (exchange_has_started(exchange))
        return;
    struct head head = opening(extra, count);
    exchange_start(exchange, 200, head.headers, head.count);
}

/* Spaces at either end are spelled out too, since HTTP/2 forbids them there. */
static void percent_encode(const char *text, char out[3 * ERROR_MESSAGE_SIZE]) {
    for (const char *c = text; *c; c++) {
        if ((*c > ' ' && *c <= '~' && *c != '%') || (*c == ' ' && c != text && c[1]))
            *out++ = *c;
        else
            out += snprintf(out, 4, "%%%02X", (uint8_t)*c);
    }
    *out = '\0';
}

void grpc_end(struct exchange *exchange, const struct header *extra, size_t count,
              enum grpc_code code, const struct error *err) {
    if (!exchange_is_open(exchange))
        return;
    bool is_ours = code == GRPC_INTERNAL || code == GRPC_DATA_LOSS;
    metric_add(is_ours ? &failures : err ? &refusals : &successes, 1);
    if (err && is_ours)
        logging_error("flight_call_failed", "%s", err->message);
    if (!err) /* clients look for a token or a cookie only among headers proper */
        grpc_start(exchange, extra, count);

    struct head head = exchange_has_started(exchange) ? (struct head){0} : opening(extra, count);
    char number[4], message[3 * ERROR_MESSAGE_SIZE];
    (void)snprintf(number, sizeof number, "%d", (int)code);
    add(&head, "grpc-status", number);
    if (err) {
        percent_encode(err->message, message);
        add(&head, "grpc-message", message);
        add(&head, "x-weir-code", status_name(err->status));
    }
    if (exchange_has_started(exchange))
        exchange_finish(exchange, head.headers, head.count);
    else
        exchange_respond(exchange, 200, head.headers, head.count, &(struct buffer){0});
}
