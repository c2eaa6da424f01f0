/* One use of a session, from finding it to giving it back. README.md has the rules.
 *
 * Whoever has a loan's turn may use its session. A loan that has paused has a result open, and its
 * turn can then be taken by any thread: for its reader, or to get it out of the way. */
#pragma once

#include "protocols/flight/sql/state.h"

enum loan_kind {
    LOAN_STATEMENT, /* as BORROW_TO_WRITE */
    LOAN_LOOK,
    LOAN_APART,
    LOAN_BEGIN,   /* for BeginTransaction: a transaction that it leaves open gets an id */
    LOAN_OPTIONS, /* always in the session itself, whatever its transaction */
};

/* What the first statement does to a transaction. */
enum loan_verdict {
    VERDICT_NONE,
    VERDICT_COMMIT,
    VERDICT_ROLLBACK
};

enum loan_verdict loan_verdict_of(struct bytes statement);

struct loan {
    struct flight_sql *sql;
    struct user user;
    struct origin origin;
    enum loan_kind kind;
    enum loan_verdict verdict;
    enum work work;
    /* For one that pauses. Called with the turn, which it must give up by loan_pause or
     * loan_return. If `keeps`, it sets some more of its rows aside; else it discards them, and
     * ends. */
    void (*vacate)(struct loan *loan, bool keeps);

    /* For whoever has the turn. */
    struct session *session;
    bool is_lasting;           /* what it does to the session is there for later calls */
    bool in_named_transaction; /* which only EndTransaction may end */
    bool has_borrowed_worker;  /* a query worker, to set another's rows aside */

    /* Under the mutex. */
    atomic_bool cancelled;
    bool is_reading;               /* all that is left of it is a query that will pause */
    bool is_neglected, has_reader; /* see loan_neglect */
    bool is_fragile; /* an interrupt would spoil a transaction, so it gets a moment to stop */
    unsigned rounds_cancelled;
    struct desk *desk, *queue; /* where it is, and where it waits */
    struct call *call;         /* to wake, while it waits */
    struct loan *next;         /* in the queue */
};

void loan_init(struct loan *loan, const struct request *request, enum loan_kind kind,
               const struct origin *origin, enum work work);

/* From a step, until it gives CALL_DONE: the loan then has its session and the turn. */
enum call_next loan_take(struct loan *loan, struct call *call, struct error *err);
/* Refuses to `what` ("make a temporary table") unless the loan is lasting. */
MUST_CHECK enum status loan_check_lasting(const struct loan *loan, const char *what,
                                          struct error *err);
/* With the turn, once its statements and results are gone and it has settled or failed. Blocks. It
 * fails if what it left in the session cannot be kept. For LOAN_BEGIN it sets the origin's
 * transaction. */
MUST_CHECK enum status loan_return(struct loan *loan, struct error *err);
/* When its call is destroyed, unless it has ever paused: leaves the queue, or fails and ends. */
void loan_abandon(struct loan *loan);

/* Any thread; does not block. Interrupts what it is running, and all that it runs later. */
void loan_cancel(struct loan *loan);

/* Any thread; does not block. For a call that has the turn while it waits for its client or for a
 * worker: fails once the session has been cancelled, timed out or ended. */
MUST_CHECK enum status loan_check(struct loan *loan, struct error *err);

/* Tells a timeout from a cancel in a failure of the session's, since pyarrow turns CANCELLED into a
 * KeyboardInterrupt. */
void loan_explain(const struct session *session, struct error *err);

/* ---- Pausing. ---- */

enum loan_turn {
    TURN_TAKEN,
    TURN_BUSY,
    TURN_OVER /* the loan has ended */
};

/* With the turn, before a query that will pause. */
void loan_begin_reading(struct loan *loan);
/* Any thread. Unless it has a reader by then, it is dropped as soon as it is in somebody's way. */
void loan_neglect(struct loan *loan);
void loan_note_reader(struct loan *loan);
/* Gives up the turn. False if it has been cancelled, and must end instead. */
MUST_CHECK bool loan_pause(struct loan *loan);
/* After TURN_BUSY the call is woken, until loan_forget. Calls that wait for the session go first.
 * With `call` NULL nobody does: after loan_cancel, TURN_BUSY then means that another will end it.
 */
enum loan_turn loan_resume(struct loan *loan, struct call *call);
void loan_forget(struct loan *loan, const struct call *call);
