/* One request's SQL, from its text to the last of its rows.
 *
 * The call that asks for it drives it until all that must be done has been done and is durable.
 * What may be left then is a query that only reads. That goes on as its rows are wanted, outlives
 * the call, and is set aside if another call needs the session. */
#pragma once

#include "protocols/flight/outflow.h"
#include "protocols/flight/sql/backlog.h"
#include "protocols/flight/sql/loan.h"

struct execution;

enum execution_kind {
    EXECUTION_QUERY,  /* keeps the last statement's rows */
    EXECUTION_UPDATE, /* only counts them */
    EXECUTION_ACTION, /* likewise, for SQL of our own, which may end a named transaction */
};

/* Where its call begins. A COMMIT must not wait behind the queries that wait for its locks. */
static inline enum work execution_work(enum execution_kind kind) {
    return kind == EXECUTION_ACTION ? WORK_INGEST : WORK_QUERY;
}

/* Copies `sql`, which is any number of statements. Does not block. */
MUST_CHECK enum status execution_create(const struct request *request, enum execution_kind kind,
                                        enum loan_kind loan, const struct origin *origin,
                                        struct bytes sql, struct execution **out,
                                        struct error *err);
/* Any thread; does not block. */
void execution_cancel(struct execution *execution);
/* Any thread; does not block. Fails if its rows are no longer to be had. */
MUST_CHECK enum status execution_check(struct execution *execution, struct error *err);
/* Cancels it, and lets go of what it holds. On a worker, but during no execution_run. */
void execution_stop(struct execution *execution);
/* Stops it too. Accepts NULL. */
void execution_destroy(struct execution *execution);

/* ---- From the steps of the call that asks. ---- */

/* Before it runs: its one statement is to run once for each row that is added to the queue that
 * this returns, whose columns are `types`, until execution_end_parameters. */
struct backlog *execution_expect_parameters(struct execution *execution, struct schema *types);
void execution_end_parameters(struct execution *execution);
/* Those two, where all the rows are at hand. */
MUST_CHECK enum status execution_bind(struct execution *execution, struct schema *types,
                                      const struct backlog *rows, struct error *err);
/* Whether it gave CALL_WAIT for lack of them. */
bool execution_wants_parameters(const struct execution *execution);

/* Until it gives CALL_DONE or CALL_FAILED. */
enum call_next execution_run(struct execution *execution, struct call *call, struct error *err);
/* Then, unless a query is left: the rows that the last statement changed or gave. */
uint64_t execution_count(const struct execution *execution);
/* Likewise, for LOAN_BEGIN. */
struct transaction_id execution_transaction(const struct execution *execution);

/* What is known of the rows before they are read. */
struct forecast {
    struct schema *columns; /* borrowed; NULL if they are not known, or if !has_rows */
    bool has_rows;
    int64_t count; /* -1 if it is not known */
    size_t size;   /* what keeping it costs */
};

/* After execution_run, until it gives CALL_DONE or CALL_FAILED: starts a query that is left, and
 * waits for its first rows or its failure. If `hurries` it does not wait. */
enum call_next execution_forecast(struct execution *execution, struct call *call, bool hurries,
                                  struct forecast *out, struct error *err);

/* Any thread. What a query costs since its first rows came, which a forecast that hurried could not
 * know; until then 0. */
size_t execution_read_ahead_size(const struct execution *execution);

/* ---- From the steps of the one call that reads the rows, which may be another. ---- */

enum call_next execution_send(struct execution *execution, struct outflow *outflow,
                              struct error *err);

/* When a call that may have waited in either of those is destroyed. */
void execution_forget(struct execution *execution, const struct call *call);
/* Any thread. Unless a reader comes first, its rows are not worth setting aside. */
void execution_neglect(struct execution *execution);
