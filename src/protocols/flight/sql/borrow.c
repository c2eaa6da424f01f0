#include "protocols/flight/sql/borrow.h"

#include "base/sync.h"
#include "protocols/flight/sql/handlers.h"

struct borrower {
    struct loan loan;
    const struct session_job *job;
    void *state;
    bool is_done;
};

static enum call_next step(struct call *call, void *state, struct error *err) {
    struct borrower *borrower = state;
    struct loan *loan = &borrower->loan;
    enum call_next next = loan->session ? CALL_DONE : loan_take(loan, call, err);
    if (next == CALL_DONE)
        next = borrower->job->step(call, loan->session, borrower->state, err);
    if (next == CALL_FAILED && loan->session)
        loan_explain(loan->session, err);
    if (next != CALL_DONE)
        return next;
    /* This ends an implicit transaction that has only read, so there is nothing to wait for. */
    struct latch latch;
    if (session_settle(loan->session, true, latch_start(&latch)) && latch_wait(&latch, err))
        return CALL_FAILED;
    if (borrower->job->destroy)
        borrower->job->destroy(borrower->state);
    borrower->is_done = true;
    return loan_return(loan, err) ? CALL_FAILED : CALL_DONE;
}

static void cancel(void *state) {
    loan_cancel(&((struct borrower *)state)->loan);
}

static enum status check(void *state, struct error *err) {
    return loan_check(&((struct borrower *)state)->loan, err);
}

static void destroy(void *state) {
    struct borrower *borrower = state;
    if (!borrower->is_done && borrower->job->destroy)
        borrower->job->destroy(borrower->state);
    loan_abandon(&borrower->loan);
}

enum status borrow_loan(const struct request *request, enum loan_kind kind,
                        const struct origin *origin, const struct session_job *job, void *state,
                        enum work work, struct error *err) {
    static const struct call_job call_job = {step, cancel, check, destroy};
    struct borrower *borrower = arena_alloc(call_arena(request->call), 1, sizeof *borrower);
    if (!borrower)
        return error_no_memory(err);
    loan_init(&borrower->loan, request, kind, origin, work);
    borrower->job = job;
    borrower->state = state;
    call_attach(request->call, &call_job, borrower, work);
    return STATUS_OK;
}

enum status borrow_session(const struct request *request, enum borrowing how,
                           struct bytes transaction, const struct session_job *job, void *state,
                           enum work work, struct error *err) {
    struct origin origin;
    if (origin_of(request, transaction, &origin, err))
        return error_status(err);
    if (loan_kind_of(how) == LOAN_STATEMENT &&
        dialog_report_restart(request->service->sql, call_user(request->call)->id, &origin, err))
        return error_status(err);
    origin.joins = how == BORROW_TO_JOIN;
    return borrow_loan(request, loan_kind_of(how), &origin, job, state, work, err);
}

enum status borrow_check_lasting(struct session *session, const char *what, struct error *err) {
    return loan_check_lasting(desk_of(session)->holder, what, err);
}
