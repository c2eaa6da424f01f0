/* The schemas in which a session looks for bare names. As in PostgreSQL, those that do not exist
 * are passed over. "public" means main, unless the database has a schema of that name. */
#pragma once

#include "control/control.h"
#include "sql/syntax/parser.h"

enum {
    SEARCH_PATH_MAX_SCHEMAS = 32
};

struct lake;
struct session;

/* Zero-initialise it. The names last until the variable changes. */
struct search_path {
    struct name_list schemas; /* those that exist */
    bool public_is_main;
    uint64_t version; /* rises when those two may have changed */

    /* What they were worked out from. */
    struct arena arena;
    const char *text;
    struct name_list written;
    uint64_t variables_version, schemas_version;
    char lake_id[UUID_TEXT_SIZE];
};

/* Checks a value of the variable, and appends it. */
MUST_CHECK enum status search_path_spell(const char *text, const struct user *user,
                                         struct buffer *out, struct error *err);
/* Appends a name as it stands in such a value. */
void search_path_write_name(struct buffer *out, const char *name);

/* Brings session->path up to date for its current catalog. For a plain one the session's engine
 * must be free, since DuckDB is asked. */
MUST_CHECK enum status search_path_resolve(struct session *session, struct lake *lake,
                                           struct error *err);
/* Under the same condition. */
MUST_CHECK enum status search_path_has_schema(struct session *session, struct lake *lake,
                                              const char *name, bool *found, struct error *err);
void search_path_free(struct search_path *path);
