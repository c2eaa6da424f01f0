/* Respells PostgreSQL's SQL for DuckDB, token by token. docs/catalog.md lists the rewrites.
 *
 * A statement that reads pg_catalog or information_schema takes PostgreSQL's meaning wherever the
 * dialects differ. Any other keeps DuckDB's, and only what DuckDB would refuse is respelled. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum {
    PG_REWRITE_MAX_DEPTH = 500 /* of brackets and CASE, in a statement that needs rewriting */
};

struct pg_rewrite_options {
    /* The text defines columns, and writers that lack our catalog will evaluate their defaults. */
    bool stored;
    bool postgres; /* PostgreSQL's meaning holds whatever the statement reads */
    bool public_is_main;
    /* Whether a setting is the session's and not DuckDB's. May be NULL. */
    bool (*is_variable)(const char *name);
    /* Whether a bare name that pg_catalog has is also the user's relation or macro. May be NULL. */
    bool (*is_users)(void *context, const char *name, bool macro);
    void *context;
    const char *database; /* the one that the catalog describes; NULL for any */
};

/* `sql` is a statement, an expression or a list of columns. *out is then `sql` itself, at no more
 * cost than reading its tokens, or else the contents of `scratch`, which the caller frees. Takes
 * time in proportion to the text. Text that does not parse is left for DuckDB to refuse. */
MUST_CHECK enum status pg_rewrite(struct bytes sql, const struct pg_rewrite_options *options,
                                  struct buffer *scratch, struct bytes *out, struct error *err);

/* `SELECT … INTO name …` as the CREATE TABLE AS that it stands for, in the arena. Any other
 * statement is returned as it is. No data means no memory. */
struct bytes pg_rewrite_select_into(struct bytes sql, struct arena *arena);

/* Takes the names that pg_rewrite put in back out of DuckDB's complaint. */
void pg_rewrite_restore_names(struct error *err);
