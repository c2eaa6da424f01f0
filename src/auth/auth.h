/* Logins. A wrong password, an unknown user and a disabled one fail alike, with
 * STATUS_UNAUTHENTICATED, and are throttled alike, with STATUS_BUSY. An `address` is the client's
 * "host:port". Any thread; calls block unless stated. */
#pragma once

#include "base/buffer.h"
#include "control/control.h"

struct auth;

/* Borrows control. */
MUST_CHECK enum status auth_create(struct control *control, struct auth **out, struct error *err);
/* Accepts NULL. */
void auth_destroy(struct auth *auth);

/* One of the user's own tokens may stand for the password. */
struct claim {
    struct bytes name, password;
    const char *address;
    bool takes_any_token; /* whatever the name: for clients that have no other place for one */
};

/* Hashes the password, which takes milliseconds, and remembers a success. */
MUST_CHECK enum status auth_check_password(struct auth *auth, const struct claim *claim,
                                           struct user *out, struct error *err);
/* Whether the claim is remembered as good; if not, check it. Takes a microsecond and does not
 * block. */
bool auth_recall_password(struct auth *auth, const struct claim *claim, struct user *out);

/* A token of any purpose: what it is then used for is checked against out->token. Takes a
 * microsecond and does not block. */
MUST_CHECK enum status auth_check_token(struct auth *auth, struct bytes token, const char *address,
                                        struct user *out, struct error *err);

/* STATUS_FORBIDDEN if the user came with a token for one table. Does not block. */
MUST_CHECK enum status auth_check_general(struct auth *auth, const struct user *user,
                                          struct error *err);

/* Of an address's host, or of its /64 for IPv6, all of which one machine may have. Does not block.
 */
uint64_t auth_hash_host(const char *address, uint64_t key);

/* The server's side of one SCRAM-SHA-256 exchange (RFC 5802, RFC 7677).
 * It takes the user's password or any of their login tokens. One thread at a time. Each step
 * appends its answer to `reply`. */
struct scram;

/* The connection's tls-server-end-point (RFC 5929), if the -PLUS mechanism was offered. */
struct scram_binding {
    uint8_t data[64];
    size_t size;
    bool chosen; /* the client took that mechanism */
};

/* `name` overrides the one in the message, as in PostgreSQL; NULL takes the message's, as in
 * Kafka. `binding` may be NULL. */
MUST_CHECK enum status scram_begin(struct auth *auth, const char *name, const char *address,
                                   const struct scram_binding *binding, struct bytes client_first,
                                   struct buffer *reply, struct scram **out, struct error *err);
MUST_CHECK enum status scram_finish(struct scram *scram, struct bytes client_final,
                                    struct buffer *reply, struct user *out, struct error *err);
/* Accepts NULL. */
void scram_destroy(struct scram *scram);
