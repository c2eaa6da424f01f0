/* What passes between a session and a front end whose connections last, besides statements. */
#pragma once

#include "columnar/zone.h"
#include "sql/session.h"

enum session_ending {
    SESSION_TERMINATED, /* by pg_terminate_backend */
    SESSION_IDLE_TOO_LONG,
    SESSION_IDLE_IN_TRANSACTION_TOO_LONG,
    SESSION_HELD_TOO_LONG, /* see sql_config.hold_timeout */
    SESSION_REVOKED,       /* see directory_admit */
};

/* In PostgreSQL's words. */
const char *session_ending_message(enum session_ending why);

/* Any may be NULL. SQL shares the names of statements and portals with the protocol, so the front
 * end keeps them. */
struct session_host {
    /* Tell the client why, and destroy the session. At most once, on any thread and under a lock,
     * until session_destroy returns: it must neither block nor call the session. */
    void (*end)(void *context, enum session_ending why);
    /* For EXECUTE. Borrowed; NULL if there is none. */
    struct statement *(*find_statement)(void *context, const char *name);
    /* For PREPARE, of a name that is free. Retains the statement, whose text has `size` bytes. */
    enum status (*add_statement)(void *context, const char *name, struct statement *statement,
                                 size_t size, struct error *err);
    /* For MOVE: passes over up to `count` of a portal's rows. STATUS_NOT_FOUND. */
    enum status (*move_portal)(void *context, const char *name, uint64_t count, uint64_t *moved,
                               struct error *err);
    /* For CLOSE: whether there was one. NULL means all but the one that is running. */
    bool (*close_portal)(void *context, const char *name);
    /* For ROLLBACK TO: closes those with a greater session_number_portal, but the running one. */
    void (*close_portals_since)(void *context, uint64_t number);
};

/* Closes the cursor that DECLARE made, if there is one. */
void session_close_cursor(struct session *session, const char *name);

struct column_origin {
    uint32_t table;  /* its OID, or 0 */
    uint16_t column; /* from 1 */
};
/* One for each of the columns that the statement has, for the caller to free. NULL if none is
 * known. */
struct column_origin *statement_origins(struct statement *statement, const struct schema *columns);

/* None of the rest blocks. */

/* For a new portal: greater than any before. */
uint64_t session_number_portal(struct session *session);

/* STATUS_CANCELLED, with the reason, if it has been. For whatever waits or loops. Any thread. */
MUST_CHECK enum status session_check_cancel(struct session *session, struct error *err);

/* Whether that is because its statement took too long. Any thread. */
bool session_has_timed_out(const struct session *session);

/* Borrows both. */
void session_set_host(struct session *session, const struct session_host *host, void *context);
void *session_host_context(const struct session *session);

/* What pg_backend_pid() gives: positive, and no other living session's. */
uint32_t session_process(const struct session *session);

/* The request is answered, and the session is idle until session_resume. */
void session_rest(struct session *session);

/* Differs from its last value if session_get may answer differently for any variable. */
uint64_t session_variables_version(const struct session *session);

/* In which text without an offset is read, and TIMESTAMPTZ is written. */
struct zone session_zone(const struct session *session);

/* Shows a named statement in pg_prepared_statements. Unlist it, listed or not, before releasing it.
 * The name is borrowed until then. */
void statement_list(struct statement *statement, const char *name, bool from_sql);
void statement_unlist(struct statement *statement);

/* Of the cursor that DECLARE made; NULL if there is none. Borrowed. */
struct schema *session_cursor_columns(struct session *session, const char *name);
/* Whether FETCH from a BINARY cursor made it, which a simple query then sends in binary. */
bool result_is_binary(const struct result *result);
bool statement_is_query(const struct statement *statement);
