/* How a front end loads batches into any table through a session, making or replacing the table if
 * asked. It is one statement: session_settle follows bulk_finish, and session_fail any failure.
 * Nothing else may run in the session meanwhile. Calls may block, and wait as DDL does. */
#pragma once

#include "sql/session.h"

enum bulk_existing {
    BULK_REFUSE,
    BULK_APPEND,
    BULK_REPLACE,
};

struct bulk_target {
    const char *database, *schema; /* NULL for the session's current one */
    const char *table;
    bool temporary;
    bool creates; /* if there is no such table */
    enum bulk_existing existing;
};

/* By its flag, or by its database. */
bool bulk_is_temporary(const struct bulk_target *target);

struct bulk;

/* For batches with these columns, which match the table's by name. Copies the target. */
MUST_CHECK enum status bulk_begin(struct session *session, const struct bulk_target *target,
                                  struct schema *columns, struct bulk **out, struct error *err);
/* Borrows the batch. */
MUST_CHECK enum status bulk_add(struct bulk *bulk, struct batch *batch, struct error *err);
/* Where the next bulk_add should run. Does not block. */
enum work bulk_work(const struct bulk *bulk);
MUST_CHECK enum status bulk_finish(struct bulk *bulk, uint64_t *rows, struct error *err);
/* Before session_settle or session_fail. Without bulk_finish, a table that was to be made or
 * replaced is left as it was. Accepts NULL. */
void bulk_destroy(struct bulk *bulk);
