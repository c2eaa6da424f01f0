/* gRPC's headers and trailers (its PROTOCOL-HTTP2.md). Statuses become gRPC's here, and nowhere
 * else. */
#pragma once

#include "net/exchange.h"

enum grpc_code {
    GRPC_OK = 0,
    GRPC_CANCELLED = 1,
    GRPC_INVALID_ARGUMENT = 3,
    GRPC_DEADLINE_EXCEEDED = 4,
    GRPC_NOT_FOUND = 5,
    GRPC_ALREADY_EXISTS = 6,
    GRPC_PERMISSION_DENIED = 7,
    GRPC_RESOURCE_EXHAUSTED = 8,
    GRPC_FAILED_PRECONDITION = 9,
    GRPC_ABORTED = 10,
    GRPC_UNIMPLEMENTED = 12,
    GRPC_INTERNAL = 13,
    GRPC_UNAVAILABLE = 14,
    GRPC_DATA_LOSS = 15,
    GRPC_UNAUTHENTICATED = 16,
};

enum {
    GRPC_MAX_EXTRA_HEADERS = 6
};

enum grpc_code grpc_code_of(enum status status);

/* Each takes the header's value, or NULL. */
bool grpc_is_content_type(const char *value);
/* Microseconds, or -1 if there is none. */
MUST_CHECK enum status grpc_read_timeout(const char *value, int64_t *out, struct error *err);
MUST_CHECK enum status grpc_read_encoding(const char *value, bool *is_compressed,
                                          struct error *err);

/* The response's headers, unless they have been sent. */
void grpc_start(struct exchange *exchange, const struct header *extra, size_t count);
/* Its trailers, and before them the headers if need be. `err` is NULL for GRPC_OK. */
void grpc_end(struct exchange *exchange, const struct header *extra, size_t count,
              enum grpc_code code, const struct error *err);
