/* What both kinds of login check against. Private to this folder. */
#pragma once

#include "auth/auth.h"
#include "auth/verifier.h"

struct account {
    bool exists;
    struct user user; /* the name is set either way, cut to fit */
    struct verifier verifier;
};

/* An unknown name gets a decoy verifier, so that its login looks and costs like any other. */
MUST_CHECK enum status account_find(struct auth *auth, struct bytes name, struct account *out,
                                    struct error *err);
/* Ends a login: the user if the credentials matched, else the one refusal that all failures share.
 */
MUST_CHECK enum status account_admit(const struct account *account, bool matched, struct user *out,
                                     struct error *err);
