/* How a handler works in the call's SQL session. README.md says which session that is. */
#pragma once

#include "protocols/flight/request.h"
#include "sql/session.h"

enum borrowing {
    /* In the transaction that is named. Without one it commits by itself, unless SQL's own BEGIN
     * has run in the session. */
    BORROW_TO_WRITE,
    /* The same, but where none is named, in any transaction that the session has. */
    BORROW_TO_JOIN,
    /* For what has no way to name a transaction, and only reads: in any that the session has. */
    BORROW_TO_LOOK,
    /* A new session, which knows only the user and the `database` header. */
    BORROW_APART,
};

struct session_job {
    /* As a call_job's, but only once the session is the call's alone, which it then is until the
     * call ends. Cancelling, session_resume, session_fail and session_rest are seen to. Destroy
     * every result before CALL_DONE. What writes must have called session_settle with `last` and
     * call_suspend before it acknowledges; what only reads need not. */
    enum call_next (*step)(struct call *call, struct session *session, void *state,
                           struct error *err);
    /* Exactly once, on a worker, even if no step ran. Statements and results must go here at the
     * latest, since the session is then given back. */
    void (*destroy)(void *state);
};

/* In place of call_attach. `transaction` is a command's transaction_id, or empty. After a failure
 * the state is still the caller's. */
MUST_CHECK enum status borrow_session(const struct request *request, enum borrowing how,
                                      struct bytes transaction, const struct session_job *job,
                                      void *state, enum work work, struct error *err);

/* From a step, with its `session`: refuses to `what` ("make a temporary table") in one that will
 * end with the call. */
MUST_CHECK enum status borrow_check_lasting(struct session *session, const char *what,
                                            struct error *err);

/* Answers a DoPut with the number of rows that it wrote. */
MUST_CHECK enum status acknowledge_count(const struct request *request, uint64_t rows,
                                         struct error *err);

/* In place of call_attach: answers a DoGet with the schema and rows of `sql`, which is copied. It
 * runs in constant memory, and does not keep the session from other calls. */
MUST_CHECK enum status borrow_stream(const struct request *request, enum borrowing how,
                                     struct bytes sql, struct error *err);
