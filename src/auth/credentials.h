/* The Authorization header of HTTP and gRPC. Any thread. */
#pragma once

#include "base/buffer.h"

/* Each takes the header, or NULL. The token borrows it. */
bool credentials_are_basic(const char *header);
bool credentials_are_bearer(const char *header, struct bytes *token);

/* Zero-initialise it. The slices point into `text`. */
struct credentials {
    struct bytes name, password;
    struct buffer text;
};

/* A header of the Basic scheme (RFC 7617), or NULL. STATUS_UNAUTHENTICATED. Free *out even after a
 * failure. */
MUST_CHECK enum status credentials_parse(const char *header, struct credentials *out,
                                         struct error *err);
/* Wipes them too. */
void credentials_free(struct credentials *credentials);
