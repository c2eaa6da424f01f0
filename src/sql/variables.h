/* The run-time parameters that PostgreSQL clients set and read. A value that Weir would not honour
 * is refused, never just remembered. */
#pragma once

#include "base/error.h"
#include "control/control.h"

/* One session's values. Zero-initialise it. */
struct variables {
    char **values; /* NULL until something is set */
};

/* As PostgreSQL capitalises it; NULL if there is no such variable. */
const char *variable_name(const char *name);

/* `value` NULL restores the default. */
MUST_CHECK enum status variables_set(struct variables *variables, const char *name,
                                     const char *value, struct error *err);
/* Borrowed until the next change; NULL for an unknown name. */
const char *variables_get(const struct variables *variables, const struct user *user,
                          const char *name);
/* Restores every default, which frees everything. */
void variables_reset(struct variables *variables);
