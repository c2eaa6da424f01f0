/* Time travel and DuckLake's functions on a streaming catalog. Its name belongs to a database of
 * views, so these are pointed at an attachment of its lake, and the hidden columns left out. */
#pragma once

#include "lake/attach.h"
#include "sql/syntax/parser.h"

struct history_place {
    char attachment[ATTACH_SIDE_NAME_SIZE]; /* stays empty unless the catalog is streaming */
    const char *schema;
    const char *database; /* NULL for a temporary object */
};

struct history_resolver {
    /* Where a table or a macro of that name would be. */
    enum status (*find)(void *context, struct qualified_name name, struct history_place *out,
                        struct error *err);
    void *context;
    const char *current_database;
    /* For a call that may turn on inlining for more than one table. `database` is NULL if it could
     * be any. May be NULL. */
    enum status (*check_inlining)(void *context, const char *database, struct error *err);
};

/* Whether the text may have time travel or one of DuckLake's functions. Those do their work as they
 * are prepared, so their plan is good for one execution. */
bool history_is_named(struct bytes sql);

/* Rewrites *sql in place. Text that does not parse is left for DuckDB to refuse. */
MUST_CHECK enum status history_rewrite(struct buffer *sql, const struct history_resolver *resolver,
                                       struct error *err);
