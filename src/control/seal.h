/* Encrypts what must be stored and read back, under a key that is kept apart from the database.
 * Sealed text is "1:", then in base64 a 12-byte nonce, AES-256-GCM's ciphertext and its tag. */
#pragma once

#include "base/buffer.h"
#include "control/control.h"

/* Derives the key from the server's secret. Once, before other threads use the rest. Blocks. */
MUST_CHECK enum status control_unlock(struct control *control, struct bytes secret,
                                      struct error *err);

/* The record's user and name are authenticated too, so sealed text cannot be moved to another. */
MUST_CHECK enum status control_seal(const struct control *control,
                                    const struct secret_record *record, struct bytes plain,
                                    struct buffer *out, struct error *err);
/* STATUS_CORRUPT if it is damaged, or was sealed under another key. The caller wipes `out`. */
MUST_CHECK enum status control_unseal(const struct control *control,
                                      const struct secret_record *record, struct buffer *out,
                                      struct error *err);

enum {
    SIGNATURE_SIZE = 32
};

/* HMAC-SHA-256, under a key for that purpose alone. False when memory is exhausted. */
MUST_CHECK bool control_sign(const struct control *control, const char *purpose,
                             struct bytes message, uint8_t out[SIGNATURE_SIZE]);
