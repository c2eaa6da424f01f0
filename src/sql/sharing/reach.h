/* The catalogs that a session's statement may read: the current one, those that it names, and those
 * that their views name in turn. They are mounted for it, and it fails if its user loses the right
 * to read one of them. */
#pragma once

#include <pthread.h>

#include "lake/lake.h"
#include "sql/sharing/outlook.h"

enum {
    REACH_MAX_CATALOGS = 64,
    REACH_MAX_LISTED = 32, /* a listing of all databases mounts no more of other users' */
};

struct command;
struct result;
struct session;
struct sql_service;

/* Catalogs, each with the access that the user had to it. Zero is empty. */
struct footprint {
    struct mark {
        const struct outlook *outlook; /* retained */
        const struct sight *sight;
    } * marks;
    size_t count;
};

struct reach {
    const struct outlook *outlook; /* as of the last look */
    struct footprint statement;    /* changes under the session's mutex */
    /* What was taken from the user during DuckDB's transaction, which would still find it. */
    struct footprint lost;
    struct bytes pending; /* the text of a running statement that has yet to be looked at */
    unsigned running;     /* statements, one inside another */
    bool stale_holds;     /* the link holds an earlier statement's catalogs */
    pthread_t claimer;    /* the thread that binds the statement */
    struct temporary_definition *temporaries;
};

void reach_free(struct reach *reach);
void footprint_free(struct footprint *footprint);

/* These go round each execution, and do not block. The second returns `status`, unless access was
 * lost meanwhile, and tells the result (may be NULL) what it reads. */
void reach_begin(struct session *session, const struct command *command);
MUST_CHECK enum status reach_end(struct session *session, struct result *result, enum status status,
                                 struct error *err);

/* For session_claim_engine, before link_use. */
MUST_CHECK enum status reach_claim(struct session *session, struct error *err);
/* After session_claim_engine: mounts what more text names, or one more catalog. */
MUST_CHECK enum status reach_text(struct session *session, struct bytes sql, struct error *err);
MUST_CHECK enum status reach_lake(struct session *session, const struct lake *lake,
                                  struct error *err);
/* For a query, or the name of a table or database, that DuckDB has computed while it binds. It is
 * too late to mount anything. */
MUST_CHECK enum status reach_computed(struct session *session, const char *value,
                                      struct error *err);
/* After session_claim_engine: puts the current database before each schema.table whose schema is
 * called like a database that someone else owns, so that no share can capture it. */
MUST_CHECK enum status reach_qualify(struct session *session, struct buffer *sql,
                                     struct error *err);

/* Before a view or macro is made or renamed that only the session sees, for good or until it
 * commits: what it names is reached by whatever names it. */
MUST_CHECK enum status reach_note_temporary(struct session *session, const struct command *command,
                                            struct error *err);

/* STATUS_FORBIDDEN if the user may no longer read all of it. Does not block. */
MUST_CHECK enum status footprint_check(struct session *session, const struct footprint *footprint,
                                       struct error *err);
/* The same without a session. Any thread. */
MUST_CHECK enum status footprint_check_user(struct sql_service *service, int64_t user,
                                            const struct footprint *footprint, struct error *err);
/* Any thread: cancels the user's running statements that read what they no longer may. */
void reach_cancel_lost(struct sql_service *service, int64_t user);
