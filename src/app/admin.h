/* The first user. */
#pragma once

#include "auth/auth.h"

#define ADMIN_NAME "admin"

/* Finds the administrator, or on the first start creates it: with `password` or, if that is NULL,
 * with a generated one that is saved to `password_path`. Blocks. */
MUST_CHECK enum status admin_ensure(struct control *control, struct auth *auth,
                                    const char *password, const char *password_path,
                                    struct user *out, struct error *err);
