/* Savepoints. Staged rows, variables and cursors go back to any of them. DuckDB has none, so what
 * was written through it can be undone only all together. */
#include <stdlib.h>

#include "sql/session/cursor.h"
#include "sql/session/transaction.h"

struct savepoint {
    struct savepoint *earlier;
    size_t size;
    uint64_t append; /* the transaction's `appends`; 0 if it had none in hand */
    struct append_mark rows;
    struct variables_mark variables;
    uint64_t cursors, engine_writes;
    char name[];
};

static void pop(struct transaction *t) {
    struct savepoint *savepoint = t->savepoints;
    t->savepoints = savepoint->earlier;
    t->savepoints_size -= savepoint->size;
    variables_mark_free(&savepoint->variables);
    free(savepoint);
}

void savepoints_free(struct transaction *t) {
    while (t->savepoints)
        pop(t);
}

static enum status check_in_block(const struct call *call, const char *what, struct error *err) {
    if (call->session->transaction.state != TRANSACTION_NONE)
        return STATUS_OK;
    return error_set(err, STATUS_NO_TRANSACTION, "%s can only be used in transaction blocks", what);
}

enum status run_savepoint(struct call *call, struct error *err) {
    struct session *session = call->session;
    struct transaction *t = &session->transaction;
    struct append_mark rows = {0};
    if (check_in_block(call, "SAVEPOINT", err) || (t->append && append_mark(t->append, &rows, err)))
        return error_status(err);
    size_t name_size = strlen(call->command->name) + 1;
    struct savepoint *s = malloc(sizeof *s + name_size);
    if (!s)
        return error_no_memory(err);
    *s = (struct savepoint){.earlier = t->savepoints,
                            .append = t->append ? t->appends : 0,
                            .rows = rows,
                            .variables = variables_mark(&session->variables),
                            .cursors = session->cursors_declared,
                            .engine_writes = t->engine_writes};
    memcpy(s->name, call->command->name, name_size);
    s->size = sizeof *s + name_size +
              variables_mark_size(&s->variables, s->earlier ? &s->earlier->variables : NULL);
    t->savepoints = s;
    t->savepoints_size += s->size;
    if (t->savepoints_size <= SAVEPOINTS_MAX_SIZE)
        return STATUS_OK;
    pop(t);
    return error_set(err, STATUS_TOO_LARGE,
                     "a transaction's savepoints take at most %zu MiB; RELEASE some",
                     SAVEPOINTS_MAX_SIZE / MIB);
}

static enum status find(const struct call *call, const char *what, struct savepoint **out,
                        struct error *err) {
    if (check_in_block(call, what, err))
        return error_status(err);
    for (*out = call->session->transaction.savepoints; *out; *out = (*out)->earlier)
        if (strcmp((*out)->name, call->command->name) == 0)
            return STATUS_OK;
    return error_set(err, STATUS_NO_SAVEPOINT, "savepoint \"%s\" does not exist",
                     call->command->name);
}

enum status run_release(struct call *call, struct error *err) {
    struct transaction *t = &call->session->transaction;
    struct savepoint *s = NULL;
    if (find(call, "RELEASE SAVEPOINT", &s, err))
        return error_status(err);
    for (const struct savepoint *kept = s->earlier; t->savepoints != kept;)
        pop(t);
    return STATUS_OK;
}

/* An error while a statement runs, unlike one while it is bound, spoils DuckDB's transaction. */
static bool engine_is_sound(struct session *session) {
    struct error ignored;
    if (session->streaming)
        result_park(session->streaming);
    return engine_run(session->link->connection, "SELECT 1", &ignored) == STATUS_OK;
}

static enum status rewind_engine(struct session *session, const struct savepoint *s,
                                 struct error *err) {
    struct transaction *t = &session->transaction;
    bool has_written = t->engine_writes != s->engine_writes;
    /* A correction moves the staged rows into DuckDB's transaction. */
    bool rows_moved = s->append && (!t->append || t->appends != s->append);
    if (!has_written && !rows_moved &&
        (!t->engine_open || t->state == TRANSACTION_OPEN || engine_is_sound(session)))
        return STATUS_OK;
    if (s->engine_writes > 0 || rows_moved)
        return error_set(err, STATUS_UNSUPPORTED,
                         "cannot go back to savepoint \"%s\": updates, deletes and writes to plain "
                         "databases are undone only with all that was written before; ROLLBACK",
                         s->name);
    if (session->variables.digest.isolation != ISOLATION_READ_COMMITTED)
        return error_set(err, STATUS_CONFLICT,
                         "cannot go back to savepoint \"%s\" and keep the transaction's snapshot; "
                         "ROLLBACK and retry",
                         s->name);
    return transaction_end_engine(session, false, err);
}

enum status run_rollback_to(struct call *call, struct error *err) {
    struct session *session = call->session;
    struct transaction *t = &session->transaction;
    struct savepoint *s = NULL;
    if (find(call, "ROLLBACK TO SAVEPOINT", &s, err))
        return error_status(err);
    while (t->savepoints != s)
        pop(t);
    cursors_close_since(session, s->cursors);
    const struct presence *p = &session->presence;
    if (p->host && p->host->close_portals_since)
        p->host->close_portals_since(p->host_context, s->cursors);
    if (rewind_engine(session, s, err))
        return error_status(err);
    if (s->append) {
        append_rewind(t->append, s->rows);
    } else {
        append_abort(t->append);
        t->append = NULL;
    }
    variables_rewind(&session->variables, &s->variables);
    t->state = TRANSACTION_OPEN;
    return STATUS_OK;
}
