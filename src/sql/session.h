/* How every front end runs SQL. For each statement:
 *
 *     session_prepare, session_execute, read or feed the result, session_settle, report it done
 *
 * As in PostgreSQL, statements outside BEGIN form one implicit transaction, which commits at the
 * session_settle that has `last` set. Nothing may be reported durable before then. After any
 * failure, here or in the front end, call session_fail.
 *
 * A session and all that it makes belong to one thread at a time. Calls may block unless stated,
 * but never wait for a client, a sync or the publisher, except for DDL. */
#pragma once

#include "sql/service.h"
#include "sql/syntax/copy_options.h"

#define SESSION_MAX_SQL_SIZE (64 * MIB)
enum {
    SESSION_MAX_PARAMETERS = 65535
};

struct session;
struct statement;
struct result;

/* `database` NULL or empty is the user's personal catalog. Cheap, and does not block. */
MUST_CHECK enum status session_create(struct sql_service *service, const struct user *user,
                                      const char *database, struct session **out,
                                      struct error *err);
/* Rolls back. After its statements and results, and never while settling. Accepts NULL. */
void session_destroy(struct session *session);

/* Any thread, as long as the session lives; does not block. Fails the running statement, and later
 * ones, with STATUS_CANCELLED until session_resume, which a front end calls before each request. */
void session_cancel(struct session *session);
void session_resume(struct session *session);

enum transaction_state {
    TRANSACTION_NONE,
    TRANSACTION_OPEN,
    TRANSACTION_FAILED
};
/* Does not block. */
enum transaction_state session_transaction(const struct session *session);

/* Starts what the last statement left to wait for (COMMIT, FLUSH) and, if `last`, the implicit
 * transaction's commit. Returns false if there is nothing to wait for. Otherwise `done` reports the
 * outcome, and the session must be left alone until it has. */
MUST_CHECK bool session_settle(struct session *session, bool last, struct completion done);
/* Rolls back the implicit transaction, or marks an explicit one as failed. Safe to repeat. */
void session_fail(struct session *session);

/* Run-time parameters with PostgreSQL's names. Setting is for start-up values, which RESET goes
 * back to. The value is borrowed, and NULL for an unknown name. Getting does not block. */
MUST_CHECK enum status session_set(struct session *session, const char *name, const char *value,
                                   struct error *err);
const char *session_get(const struct session *session, const char *name);

/* Takes the first statement off the front of *script, passing over empty ones and comments. False
 * when none is left. Text that does not tokenize comes out whole, for session_prepare to refuse. */
bool sql_next_statement(struct bytes *script, struct bytes *statement);

/* ---- Statements. ---- */

/* `sql` is one statement, or none (RESULT_EMPTY). `declared` (may be NULL) gives the types of the
 * first parameters, TYPE_NULL where the client left one open. */
MUST_CHECK enum status session_prepare(struct session *session, struct bytes sql,
                                       const struct schema *declared, struct statement **out,
                                       struct error *err);
/* Its results stay usable. Accepts NULL. */
void statement_release(struct statement *statement);
struct statement *statement_retain(struct statement *statement);

/* A field for each parameter, declared or inferred, and the result's columns or else NULL. Both are
 * borrowed. A parameter whose type stays open is TYPE_NULL: pass its text as VARCHAR. With
 * `columns` NULL, the result's types are left to follow the parameters' values. */
MUST_CHECK enum status statement_describe(struct statement *statement, struct schema **parameters,
                                          struct schema **columns, struct error *err);

/* `parameters` is one row with a column, of any type, for each parameter; NULL if there are none.
 * Several results may be open at once; they end with their transaction. */
MUST_CHECK enum status session_execute(struct session *session, struct statement *statement,
                                       struct batch *parameters, struct result **out,
                                       struct error *err);

/* ---- Results. ---- */

enum result_kind {
    RESULT_EMPTY,    /* there was no statement */
    RESULT_COMMAND,  /* only a tag */
    RESULT_ROWS,     /* read it with result_next */
    RESULT_COPY_OUT, /* likewise */
    RESULT_COPY_IN,  /* feed it with result_append */
};

enum result_kind result_kind(const struct result *result);
/* Borrowed; NULL for RESULT_EMPTY and RESULT_COMMAND. Once a statement has been described, its
 * results have those columns' types. */
struct schema *result_columns(const struct result *result);
/* For the two COPY kinds. Borrowed. */
const struct copy_options *result_copy_options(const struct result *result);
/* The next batch, never empty, for the caller to release; NULL at the end. */
MUST_CHECK enum status result_next(struct result *result, struct batch **out, struct error *err);
/* Borrows a batch whose columns are matched by name. */
MUST_CHECK enum status result_append(struct result *result, struct batch *batch, struct error *err);
/* Must follow the last result_append. */
MUST_CHECK enum status result_finish(struct result *result, struct error *err);
/* For RESULT_COPY_IN: the most rows that a batch should have, since a few narrow columns grow to
 * the table's whole width. */
size_t result_batch_rows(const struct result *result);
/* The rows read, fed or changed so far. */
uint64_t result_rows(const struct result *result);
/* The command's name as PostgreSQL tags it, without counts: "SELECT", "INSERT", "CREATE TABLE". */
const char *result_command(const struct result *result);
/* For DEALLOCATE, which the front end carries out: the name. Else NULL. Borrowed. */
const char *result_subject(const struct result *result);
/* Something that the user should be told, or NULL. Borrowed. */
const char *result_notice(const struct result *result);
/* What went amiss without failing the statement, if the notice tells of that; else STATUS_OK. */
enum status result_notice_cause(const struct result *result);
/* Accepts NULL. */
void result_destroy(struct result *result);
