/* A token that a client gets for its credentials, and sends in their place. It is signed rather
 * than stored, so making one costs no write and it outlasts a restart. It works until it expires,
 * or the password changes, or the token that it stands for stops. Any thread; nothing blocks. */
#pragma once

#include "base/buffer.h"
#include "control/control.h"

struct pass {
    struct user user;
    uint64_t login; /* the maker's own number for it */
    int64_t expires_at;
};

/* `directory` must be from before the credentials were checked, or one who had the old password
 * could get a pass for the new. */
MUST_CHECK enum status pass_write(const struct control *control, const struct directory *directory,
                                  const struct pass *pass, struct buffer *out, struct error *err);
/* Whether it is spelled as a pass is, and no other token. */
bool pass_is_meant(struct bytes text);
/* STATUS_UNAUTHENTICATED. */
MUST_CHECK enum status pass_read(struct control *control, struct bytes text, const char *address,
                                 struct pass *out, struct error *err);
