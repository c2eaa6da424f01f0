#include "base/sync.h"
#include "sql/correction.h"
#include "sql/session_state.h"
#include "sql/writers.h"

enum transaction_state session_transaction(const struct session *session) {
    return session->transaction.state;
}

static enum status refuse_second_catalog(struct error *err) {
    return error_set(
        err, STATUS_UNSUPPORTED,
        "a transaction can write to only one database; commit before writing to another");
}

enum status transaction_append(struct session *session, const struct destination *to,
                               struct batch *batch, uint64_t rows_before, struct error *err) {
    struct transaction *t = &session->transaction;
    if (session->cancelled)
        return error_set(err, STATUS_CANCELLED, "canceling statement due to user request");
    if ((t->in_engine && t->in_engine != to->lake) ||
        (t->append && append_lake(t->append) != to->lake))
        return refuse_second_catalog(err);
    if (correction_admit_append(t->correction, to, err) != STATUS_OK)
        return error_status(err);
    enum status status = t->append ? STATUS_OK : append_begin(to->lake, NULL, &t->append, err);
    struct defaults defaults = evaluator_defaults(&session->evaluator);
    return status != STATUS_OK
               ? status
               : append_add(t->append, to->table, batch, rows_before, &defaults, err);
}

enum status transaction_join_engine(struct session *session, struct lake *lake, struct error *err) {
    struct transaction *t = &session->transaction;
    if ((t->append && append_lake(t->append) != lake) || (t->in_engine && t->in_engine != lake))
        return refuse_second_catalog(err);
    if (t->in_engine)
        return STATUS_OK;
    enum status status = session_claim_engine(session, err);
    if (status == STATUS_OK && !lake_is_streaming(lake))
        status = writer_enter(session, lake, &t->writer, err);
    if (status == STATUS_OK)
        status = lake_mark_files(lake, &t->files_before, err);
    if (status == STATUS_OK)
        status = engine_run(session->link->connection, "BEGIN", err);
    if (status == STATUS_OK) {
        t->in_engine = lake_retain(lake);
        return STATUS_OK;
    }
    writer_leave(t->writer);
    t->writer = NULL;
    buffer_free(&t->files_before);
    return status;
}

static enum status end_in_engine(struct session *session, const char *sql, struct error *err) {
    /* A cancel that stopped this would leave the transaction open. */
    struct engine_connection *connection = session->link->connection;
    engine_resume(connection);
    enum status status = engine_run(connection, sql, err);
    if (status == STATUS_CANCELLED) {
        struct error ignored;
        (void)end_in_engine(session, "ROLLBACK", &ignored);
    }
    correction_end(session->transaction.correction);
    session->transaction.correction = NULL;
    writer_leave(session->transaction.writer);
    session->transaction.writer = NULL;
    lake_release(session->transaction.in_engine);
    session->transaction.in_engine = NULL;
    buffer_free(&session->transaction.files_before);
    if (session->cancelled)
        engine_interrupt(connection);
    return status;
}

/* DuckDB would commit to a dropped catalog's files, which it still has open. */
static enum status commit_in_engine(struct session *session, struct error *err) {
    struct lake *written = session->transaction.in_engine;
    struct lake *found = NULL;
    bool exists = catalogs_find(session->service->catalogs, &session->user, lake_name(written),
                                &found, err) == STATUS_OK &&
                  found == written;
    lake_release(found);
    if (!exists)
        error_format(err, STATUS_NO_CATALOG, "database \"%s\" has been dropped",
                     lake_name(written));
    /* DuckLake writes its files as statements run, and at COMMIT only the metadata. */
    else if (correction_settle(session, err) == STATUS_OK &&
             lake_sync_files(written, buffer_bytes(&session->transaction.files_before), err) ==
                 STATUS_OK)
        return end_in_engine(session, "COMMIT", err);
    struct error ignored;
    append_abort(session->transaction.append);
    session->transaction.append = NULL;
    (void)end_in_engine(session, "ROLLBACK", &ignored);
    return err->status;
}

/* False if nothing was written, and then `done` does not run. */
static bool commit(struct session *session, struct completion done) {
    struct append *append = session->transaction.append;
    session->transaction.commit_due = false;
    if (append && !session->transaction.correction) {
        session->transaction.append = NULL;
        append_commit(append, NULL, NULL, done);
        return true;
    }
    if (!session->transaction.in_engine)
        return false;
    struct error err;
    completion_run(done, commit_in_engine(session, &err) == STATUS_OK ? NULL : &err);
    return true;
}

enum status transaction_commit_implicit(struct session *session, struct error *err) {
    const struct transaction *t = &session->transaction;
    if (t->state != TRANSACTION_NONE || (!t->append && !t->in_engine))
        return STATUS_OK;
    if (session->streaming)
        result_park(session->streaming);
    struct latch latch;
    (void)commit(session, latch_start(&latch));
    return latch_wait(&latch, err);
}

void transaction_roll_back(struct session *session) {
    struct transaction *t = &session->transaction;
    if (session->streaming)
        result_abandon(session->streaming);
    append_abort(t->append);
    struct error ignored; /* a failed rollback has nothing left to undo */
    if (t->in_engine)
        (void)end_in_engine(session, "ROLLBACK", &ignored);
    *t = (struct transaction){0};
    session->flush_due = false;
}

void session_fail(struct session *session) {
    bool explicit = session->transaction.state != TRANSACTION_NONE;
    transaction_roll_back(session);
    if (explicit)
        session->transaction.state = TRANSACTION_FAILED;
}

bool session_settle(struct session *session, bool last, struct completion done) {
    const struct transaction *t = &session->transaction;
    if (session->flush_due) { /* FLUSH committed any implicit transaction before it */
        session->flush_due = false;
        lake_flush(session->flushing, done);
        return true;
    }
    lake_release(session->flushing);
    session->flushing = NULL;
    if (!t->commit_due && (!last || t->state != TRANSACTION_NONE))
        return false;
    if (session->streaming)
        result_abandon(session->streaming);
    return commit(session, done);
}
