/* Logins. A wrong password and an unknown user fail alike, with STATUS_UNAUTHENTICATED. Any thread;
 * calls block unless stated. */
#pragma once

#include "base/buffer.h"
#include "control/control.h"

enum {
    AUTH_MAX_PASSWORD_SIZE = 1024
};

struct auth;

/* Borrows control. */
MUST_CHECK enum status auth_create(struct control *control, struct auth **out, struct error *err);
/* Accepts NULL. */
void auth_destroy(struct auth *auth);

MUST_CHECK enum status auth_add_user(struct auth *auth, const char *name, struct bytes password,
                                     bool administrator, struct user *out, struct error *err);

/* Hashes the password, which takes milliseconds, and remembers a success. */
MUST_CHECK enum status auth_check_password(struct auth *auth, struct bytes name,
                                           struct bytes password, struct user *out,
                                           struct error *err);
/* Whether these credentials are remembered as good. Takes a microsecond and does not block. */
bool auth_recall_password(struct auth *auth, struct bytes name, struct bytes password,
                          struct user *out);

/* The server's side of one SCRAM-SHA-256 exchange (RFC 5802, RFC 7677), without channel binding.
 * One thread at a time. Each step appends its answer to `reply`. */
struct scram;

/* `name` overrides the one in the message, as in PostgreSQL; NULL takes the message's. */
MUST_CHECK enum status scram_begin(struct auth *auth, const char *name, struct bytes client_first,
                                   struct buffer *reply, struct scram **out, struct error *err);
MUST_CHECK enum status scram_finish(struct scram *scram, struct bytes client_final,
                                    struct buffer *reply, struct user *out, struct error *err);
/* Accepts NULL. */
void scram_destroy(struct scram *scram);
