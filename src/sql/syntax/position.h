/* Where in the user's text an error is. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* Takes err->position from `respelled` back to `original`, or forgets it if that is in doubt. */
void position_restore(struct error *err, struct bytes respelled, struct bytes original);
/* For a syntax error without a position, whose message quotes a token that `sql` has only once. */
void position_guess(struct error *err, struct bytes sql);
