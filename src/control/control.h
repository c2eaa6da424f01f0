/* Who the users are and which catalogs exist, in a database with numbered migrations. Changes are
 * durable when they return. Calls block; any thread. */
#pragma once

#include "base/arena.h"
#include "base/error.h"
#include "base/random.h"

enum {
    CONTROL_MAX_NAME_SIZE = 63,
    CONTROL_KEY_SIZE = 32,
};

struct user {
    int64_t id; /* never reused */
    char name[CONTROL_MAX_NAME_SIZE + 1];
    bool administrator;
};

/* Recorded before the files are touched, so that a start can finish what a crash interrupted. */
enum catalog_state {
    CATALOG_CREATING,
    CATALOG_LIVE,
    CATALOG_DROPPING
};

struct catalog_record {
    char id[UUID_TEXT_SIZE];
    const char *name, *description;
    int64_t owner;
    int64_t created_at; /* microseconds */
    bool streaming;
    enum catalog_state state;
};

struct control;

/* Creates or migrates the SQLite file; refuses one from a newer Weir. */
MUST_CHECK enum status control_open(const char *path, struct control **out, struct error *err);
/* Accepts NULL. */
void control_close(struct control *control);

/* Random bytes, made on first use and the same ever after. */
MUST_CHECK enum status control_key(struct control *control, const char *purpose,
                                   uint8_t out[CONTROL_KEY_SIZE], struct error *err);

/* `verifier` is a SCRAM verifier as text. STATUS_EXISTS if a user has the name, ignoring ASCII
 * case: their personal catalogs would otherwise clash. */
MUST_CHECK enum status control_add_user(struct control *control, const char *name,
                                        const char *verifier, bool administrator, struct user *out,
                                        struct error *err);
/* By exact name; STATUS_NOT_FOUND. The caller frees *verifier; pass NULL to do without. */
MUST_CHECK enum status control_find_user(struct control *control, const char *name,
                                         struct user *out, char **verifier, struct error *err);

/* STATUS_EXISTS if a catalog that is not being dropped has the name, ignoring ASCII case. */
MUST_CHECK enum status control_add_catalog(struct control *control,
                                           const struct catalog_record *record, struct error *err);
MUST_CHECK enum status control_set_catalog_state(struct control *control, const char *id,
                                                 enum catalog_state state, struct error *err);
MUST_CHECK enum status control_describe_catalog(struct control *control, const char *id,
                                                const char *description, struct error *err);
MUST_CHECK enum status control_remove_catalog(struct control *control, const char *id,
                                              struct error *err);
/* Oldest first, allocated from `arena`. */
MUST_CHECK enum status control_list_catalogs(struct control *control, struct arena *arena,
                                             struct catalog_record **out, size_t *count,
                                             struct error *err);
