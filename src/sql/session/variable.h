/* The run-time parameters that PostgreSQL clients set and read, and the values that each takes. A
 * value that would change something which Weir cannot change is refused, never just remembered. */
#pragma once

#include "base/buffer.h"
#include "control/control.h"

enum {
    VARIABLE_MAX_NAME_SIZE = 127,
    VARIABLE_MAX_VALUE_SIZE = 16384,
};

enum variable_type {
    VARIABLE_STRING,
    VARIABLE_BOOL,
    VARIABLE_INTEGER,
    VARIABLE_REAL,
    VARIABLE_ENUM,
};

enum variable_role {
    VARIABLE_HONOURED,
    VARIABLE_IDLE,        /* any value is taken, since no answer depends on it */
    VARIABLE_CONSTANT,    /* a fact about the server */
    VARIABLE_TRANSACTION, /* lasts for one, and starts as default_<name> */
    VARIABLE_ENGINE,      /* DuckDB's own, for this session's connection */
};

struct variable {
    const char *name;
    const char *standard; /* as SHOW gives it; NULL if it is the user's to say */
    enum variable_type type;
    enum variable_role role;
    const char *description;
    const char *unit; /* of an integer: "ms", "s" or "kB" */
    int64_t min, max;
    const char *const *choices; /* of an enum, ending with NULL */
    bool only_standard;         /* other values are valid, but not something Weir does */
    /* Of a string: checks it, and appends it as SHOW gives it. */
    enum status (*spell)(const char *text, const struct user *user, struct buffer *out,
                         struct error *err);
};

extern const struct variable variable_table[];
extern const size_t variable_count;

/* Ignores ASCII case. NULL for an unknown name or a custom one. */
const struct variable *variable_find(const char *name);
/* Whether it is in the table, or has the dot that makes it a custom one. */
bool variable_is_known(const char *name);
const char *variable_standard(const struct variable *variable, const struct user *user);

/* Checks a value, and appends it as SHOW gives it. */
MUST_CHECK enum status variable_spell(const struct variable *variable, const char *text,
                                      const struct user *user, struct buffer *out,
                                      struct error *err);
/* An integer variable's valid value, in its unit. */
int64_t variable_integer(const struct variable *variable, const char *text);

/* variable_strings.c */
MUST_CHECK enum status spell_date_style(const char *text, const struct user *user,
                                        struct buffer *out, struct error *err);
MUST_CHECK enum status spell_encoding(const char *text, const struct user *user, struct buffer *out,
                                      struct error *err);
MUST_CHECK enum status spell_role(const char *text, const struct user *user, struct buffer *out,
                                  struct error *err);
MUST_CHECK enum status spell_user(const char *text, const struct user *user, struct buffer *out,
                                  struct error *err);
