/* The databases, tables and columns that a session's user may see, for a front end whose protocol
 * asks for them without SQL. To the session this is one statement. Calls may block. */
#pragma once

#include "sql/session.h"
#include "sql/syntax/parser.h"

#define SURVEY_TEMPORARY "temp" /* the database of a session's temporary objects */

/* In the order of their bytes. */
MUST_CHECK enum status survey_databases(struct session *session, struct arena *arena,
                                        struct name_list *out, struct error *err);

/* What the user's SQL calls the database that a client names (see catalogs_find_database). Does not
 * block. */
MUST_CHECK enum status survey_name(struct sql_service *service, const struct user *user,
                                   const char *database, struct arena *arena, const char **out,
                                   struct error *err);

struct survey_entry {
    const char *schema, *name; /* a schema's own entry has no name */
    bool is_view;              /* of any kind */
    bool is_writable;          /* by this user */
    uint64_t id;
    struct lake_table *stream; /* or NULL */
};

/* One database, as it was when this was opened. */
struct survey {
    const char *database;
    bool is_temporary;
    struct survey_entry *entries; /* by schema and then name, in the order of their bytes */
    size_t count;

    struct session *session;
    struct lake *lake;
    struct lake_contents *contents;
    bool in_engine;                      /* only the session's own connection knows what it holds */
    struct batch *definitions, *details; /* of tables and columns, once they have been read */
    struct arena arena;
};

/* STATUS_NO_CATALOG. *out must be closed whatever the outcome. */
MUST_CHECK enum status survey_open(struct session *session, const char *database,
                                   struct survey *out, struct error *err);
/* Accepts a zeroed one, and leaves one. */
void survey_close(struct survey *survey);

struct survey_columns {
    struct field *fields;  /* as SELECT * gives them, but with `not_null` */
    const char **comments; /* for each, or NULL in its place */
    size_t count;
    struct schema *schema;
    struct lake_table *table;
    struct arena arena;
};

/* None for a view that no longer works, or a table that has gone. *out must be freed whatever the
 * outcome, and before the survey is closed. */
MUST_CHECK enum status survey_columns(struct survey *survey, const struct survey_entry *entry,
                                      struct survey_columns *out, struct error *err);
void survey_columns_free(struct survey_columns *columns);

/* ---- Keys, which only temporary tables can have. *out may be NULL for none. ---- */

/* A row for each column, in order: the database, schema, table and column, the INTEGER place in the
 * key, and the key's name. */
MUST_CHECK enum status survey_primary_key(struct session *session, const char *table,
                                          struct batch **out, struct error *err);
/* Either table may be NULL, for any. A row for each column: the parent's database, schema, table
 * and column; the child's four; the INTEGER place; the names of the child's key and the parent's;
 * and XDBC's UTINYINT rules for updates and deletes. By the table that is not given, its key and
 * the place. */
MUST_CHECK enum status survey_foreign_keys(struct session *session, const char *parent,
                                           const char *child, struct batch **out,
                                           struct error *err);
