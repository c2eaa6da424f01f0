#include "protocols/flight/sql/execution.h"

#include <assert.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "base/sync.h"
#include "columnar/builder.h"
#include "protocols/flight/sql/charge.h"
#include "sql/host.h"
#include "sql/shares/metering.h"

/* After this long it lets others have the worker, and sends what rows it has. */
#define SLICE (50 * MICROS_PER_MILLI)
/* What a running query or a file counts as, beyond the rows in memory. */
#define OPEN_COST (1 * MIB)

METRIC(statements, METRIC_COUNTER, "weir_flight_sql_statements_total",
       "Statements run for Flight clients, once for each row of parameters.");
METRIC(set_aside, METRIC_COUNTER, "weir_flight_sql_results_set_aside_total",
       "Results whose unread rows were stored because their session was needed.");

enum stage {
    AT_TEXT,
    AT_LOAN,
    AT_STATEMENT,
    AT_PARAMETERS,
    AT_ROWS,
    AT_STATEMENT_END,
    AT_END,
};

enum progress {
    GOES_ON,
    SETTLES, /* leave it alone until on_settled */
    STARVES, /* of parameters */
    STREAMS, /* only a query is left */
    FINISHED,
    FAILED,
};

/* Unless stated, a member is for whoever has the loan's turn, and for the reader once that is over.
 */
struct execution {
    struct loan loan;
    atomic_uint references; /* its owner's, and one while the loan of a streaming one lasts */
    enum execution_kind kind;
    struct task task;

    struct charge charge;
    struct buffer sql;
    struct bytes next, rest; /* the statement to come, and what follows that */
    bool is_script;
    enum stage stage;
    struct statement *statement;
    struct result *result;

    struct schema *types; /* of the parameters; NULL for none */
    struct backlog parameters;
    struct batch *bound; /* whose row `bound_row` comes next */
    size_t bound_row;
    bool parameters_ended, has_run;

    struct call *settler;
    atomic_uint settling; /* of the settlement and the step that began it, how many are busy */

    struct schema *columns;
    struct backlog rows;
    struct footprint footprint;
    uint64_t count;
    bool is_set_aside;
    struct error error;      /* comes after the rows */
    bool spares_transaction; /* in spite of that */

    /* The asking call's; and then fixed. */
    bool streams, starves;
    bool has_turn;    /* of one that streams, which has yet to be given up for the first time */
    size_t open_size; /* what it costs while it runs, but for its rows */
    struct schema *described;

    atomic_size_t read_ahead_size;

    bool has_reader, sent_schema; /* the reader's */
    atomic_bool halted;           /* `error` is final, and comes instead of the rows */
};

static void look_ahead(struct execution *e) {
    if (!sql_next_statement(&e->rest, &e->next))
        e->next = (struct bytes){0};
}

static void release(struct execution *e) {
    if (atomic_fetch_sub(&e->references, 1) > 1)
        return;
    charge_free(&e->charge);
    buffer_free(&e->sql);
    schema_release(e->types);
    schema_release(e->columns);
    schema_release(e->described);
    backlog_free(&e->parameters);
    backlog_free(&e->rows);
    batch_release(e->bound);
    footprint_free(&e->footprint);
    free(e);
}

/* ---- Statements. With the turn. ---- */

static enum progress unless_failed(enum status status) {
    return status == STATUS_OK ? GOES_ON : FAILED;
}

static bool is_last(const struct execution *e) {
    return e->next.size == 0;
}

/* There is no tag here to tell a client that its COMMIT was a ROLLBACK. */
static enum status check_verdict(struct execution *e, struct bytes sql, bool *is_futile) {
    enum loan_verdict verdict = loan_verdict_of(sql);
    if (verdict != VERDICT_NONE && e->loan.in_named_transaction && e->kind != EXECUTION_ACTION) {
        e->spares_transaction = !e->is_script;
        return error_set(&e->error, STATUS_WRONG_STATE,
                         "a transaction that BeginTransaction began ends only by EndTransaction: "
                         "use the driver's commit or rollback");
    }
    *is_futile =
        verdict == VERDICT_COMMIT && session_transaction(e->loan.session) == TRANSACTION_FAILED;
    return STATUS_OK;
}

/* Whether the rest can wait for a reader: nothing is left to commit, or for later calls to find. */
static bool may_stream(const struct execution *e) {
    const struct session *session = e->loan.session;
    bool in_transaction = session_transaction(session) != TRANSACTION_NONE;
    return e->kind == EXECUTION_QUERY && is_last(e) && statement_only_reads(e->statement) &&
           (!e->is_script ||
            (!e->loan.is_lasting && !in_transaction && !session_has_writes(session)));
}

/* The results of several rows of parameters must have the same types, and that of none needs some.
 * With one row they follow its values. */
static enum status describe(struct execution *e) {
    struct schema *parameters, *columns = NULL;
    bool needs_columns = e->types ? e->parameters.rows != 1 : may_stream(e);
    if (e->kind != EXECUTION_QUERY || !needs_columns)
        return STATUS_OK;
    if (statement_describe(e->statement, &parameters, &columns, &e->error))
        return error_status(&e->error);
    if (columns && !e->types)
        e->described = schema_retain(columns);
    if (columns && e->types && e->parameters.rows == 0)
        e->columns = schema_retain(columns);
    return STATUS_OK;
}

static enum progress begin_statement(struct execution *e) {
    struct bytes sql = e->next;
    bool is_futile = false;
    look_ahead(e);
    e->is_script |= !is_last(e);
    e->has_run = false;
    e->count = 0;
    e->stage = AT_PARAMETERS;
    if (check_verdict(e, sql, &is_futile) ||
        session_prepare(e->loan.session, sql, e->types, &e->statement, &e->error))
        return FAILED;
    if (!statement_only_reads(e->statement) && loan_verdict_of(sql) != VERDICT_ROLLBACK &&
        dialog_report_restart(e->loan.sql, e->loan.user.id, &e->loan.origin, &e->error))
        return FAILED;
    if (is_futile) {
        if (session_execute(e->loan.session, e->statement, NULL, &e->result, &e->error))
            return FAILED;
        return unless_failed(error_set(&e->error, STATUS_ABORTED,
                                       "the transaction was rolled back, because one of its "
                                       "statements had failed"));
    }
    if (is_last(e) && statement_is_about_session(e->statement) &&
        loan_check_lasting(&e->loan, "change the session", &e->error))
        return FAILED;
    if (describe(e))
        return FAILED;
    return may_stream(e) ? STREAMS : GOES_ON;
}

static enum status execute(struct execution *e, struct batch *parameters) {
    metric_add(&statements, 1);
    if (session_execute(e->loan.session, e->statement, parameters, &e->result, &e->error))
        return error_status(&e->error);
    if (result_kind(e->result) == RESULT_COPY_IN)
        return error_set(&e->error, STATUS_UNSUPPORTED,
                         "COPY FROM STDIN needs a PostgreSQL connection; over Flight use DoPut");
    if (result_subject(e->result))
        return error_set(&e->error, STATUS_UNSUPPORTED, "DEALLOCATE needs a PostgreSQL connection");
    e->has_run = true;
    e->stage = AT_ROWS;
    struct schema *columns = result_columns(e->result);
    if (columns && e->kind == EXECUTION_QUERY && is_last(e) && !e->columns) {
        e->columns = schema_retain(columns);
        result_take_footprint(e->result, &e->footprint);
    }
    return STATUS_OK;
}

static enum progress execute_next(struct execution *e) {
    if (e->bound && e->bound_row == e->bound->rows) {
        batch_release(e->bound);
        e->bound = NULL;
        e->bound_row = 0;
    }
    if (!e->bound && backlog_take(&e->parameters, &e->bound, &e->error))
        return FAILED;
    if (e->types && !e->bound && !e->parameters_ended)
        return STARVES;
    if (e->types ? !e->bound : e->has_run) {
        e->stage = AT_STATEMENT_END;
        return GOES_ON;
    }
    struct batch *row = NULL;
    enum status status =
        e->bound ? batch_slice(e->bound, e->bound_row++, 1, &row, &e->error) : STATUS_OK;
    if (status == STATUS_OK)
        status = execute(e, row);
    batch_release(row);
    return unless_failed(status);
}

static void leave_settling(struct execution *e) {
    struct call *call = e->settler;
    if (atomic_fetch_sub(&e->settling, 1) == 1)
        call_release(call);
}

static void on_settled(void *context, const struct error *err) {
    struct execution *e = context;
    if (err)
        e->error = *err;
    leave_settling(e);
}

/* A query that streams has no call to wake, and nothing to wait for either. */
static enum progress settle(struct execution *e, bool last) {
    if (e->streams) {
        struct latch latch;
        bool waits = session_settle(e->loan.session, last, latch_start(&latch));
        return unless_failed(waits ? latch_wait(&latch, &e->error) : STATUS_OK);
    }
    e->error.status = STATUS_OK;
    e->settling = 2;
    if (!session_settle(e->loan.session, last, (struct completion){on_settled, e})) {
        e->settling = 0;
        return GOES_ON;
    }
    call_hold(e->settler);
    leave_settling(e);
    return SETTLES;
}

/* The rows of earlier statements are read too, since one of them may be an error. */
static enum progress read_rows(struct execution *e) {
    struct batch *batch = NULL;
    if (result_columns(e->result) && result_next(e->result, &batch, &e->error))
        return FAILED;
    if (batch) {
        enum status status =
            e->columns ? backlog_add(&e->rows, batch, e->loan.session, &e->error) : STATUS_OK;
        batch_release(batch);
        /* For want of room, which must not fail the COMMIT that the rows are making way for. */
        e->spares_transaction = status != STATUS_OK && e->streams;
        return unless_failed(status);
    }
    e->count += result_rows(e->result);
    result_destroy(e->result);
    e->result = NULL;
    e->stage = AT_PARAMETERS;
    return settle(e, false);
}

static enum progress end_statement(struct execution *e) {
    statement_release(e->statement);
    e->statement = NULL;
    e->stage = is_last(e) ? AT_END : AT_STATEMENT;
    return is_last(e) ? settle(e, true) : GOES_ON;
}

static enum progress take_stride(struct execution *e) {
    if (e->error.status != STATUS_OK)
        return FAILED;
    if (e->stage == AT_END)
        return FINISHED;
    /* Not all statements look for themselves. */
    if (!e->streams && session_check_cancel(e->loan.session, &e->error))
        return FAILED;
    switch (e->stage) {
    case AT_STATEMENT:
        return begin_statement(e);
    case AT_PARAMETERS:
        return execute_next(e);
    case AT_ROWS:
        return read_rows(e);
    default:
        return end_statement(e);
    }
}

/* What succeeds may still have written to `error`. */
static enum progress advance(struct execution *e) {
    enum progress progress = take_stride(e);
    if (progress == FAILED)
        loan_explain(e->loan.session, &e->error);
    else if (progress != SETTLES)
        e->error.status = STATUS_OK;
    return progress;
}

/* Gives the session back, having finished or with `error` set. */
static void conclude(struct execution *e) {
    struct session *session = e->loan.session;
    bool streams = e->streams;
    struct error err;
    result_destroy(e->result);
    statement_release(e->statement);
    e->result = NULL;
    e->statement = NULL;
    buffer_free(&e->sql);
    backlog_free(&e->parameters);
    batch_release(e->bound);
    e->bound = NULL;
    charge_free(&e->charge);
    if (e->error.status != STATUS_OK &&
        !(e->spares_transaction && session_transaction(session) != TRANSACTION_NONE))
        session_fail(session);
    if (loan_return(&e->loan, &err) && !streams && e->error.status == STATUS_OK)
        e->error = err;
    if (streams) { /* the loan's reference, which the caller's outlasts */
        unsigned before = atomic_fetch_sub(&e->references, 1);
        assert(before > 1);
    }
}

/* ---- A query that streams. With the turn, and a reference besides the loan's. ---- */

static enum status refuse_cancelled(struct error *err) {
    return error_set(err, STATUS_CANCELLED, "the query was cancelled");
}

/* A query that is merely dropped has done its transaction no harm. */
static void discard(struct execution *e) {
    if (e->loan.cancelled)
        (void)refuse_cancelled(&e->error);
    else if (session_check_cancel(e->loan.session, &e->error) == STATUS_OK)
        error_format(&e->error, STATUS_WRONG_STATE,
                     "the result was dropped unread, because its transaction was rolled back, or "
                     "its session or prepared statement was closed or used again");
    loan_explain(e->loan.session, &e->error);
    e->spares_transaction = true;
    e->halted = true;
    backlog_free(&e->rows);
    conclude(e);
}

static void rest(struct execution *e) {
    if (!loan_pause(&e->loan))
        discard(e);
}

/* Reads on until `rows` has that much in memory, or the deadline. False once it has concluded. */
static bool pump(struct execution *e, size_t enough, int64_t deadline) {
    enum progress progress = GOES_ON;
    while (progress == GOES_ON && !e->loan.cancelled && e->rows.memory < enough) {
        progress = advance(e);
        if (clock_steady() >= deadline)
            break;
    }
    if (progress == GOES_ON && !e->loan.cancelled)
        return true;
    if (progress == FAILED)
        e->spares_transaction |= e->loan.cancelled && e->error.status == STATUS_CANCELLED &&
                                 !session_is_fragile(e->loan.session);
    if (progress == GOES_ON)
        discard(e);
    else
        conclude(e);
    return false;
}

static struct execution *retain(struct execution *e) {
    atomic_fetch_add(&e->references, 1);
    return e;
}

static void vacate(struct loan *loan, bool keeps) {
    struct execution *e = retain(CONTAINER_OF(loan, struct execution, loan));
    if (!keeps) {
        discard(e);
    } else {
        metric_add(&set_aside, !e->is_set_aside);
        e->is_set_aside = true;
        if (pump(e, SIZE_MAX, clock_steady() + SLICE))
            rest(e);
    }
    release(e);
}

static void read_ahead(struct task *task) {
    struct execution *e = retain(CONTAINER_OF(task, struct execution, task));
    bool goes_on = pump(e, BACKLOG_MEMORY, clock_steady() + SLICE);
    if (goes_on)
        e->read_ahead_size = e->open_size + e->rows.memory;
    if (goes_on && e->rows.memory < BACKLOG_MEMORY)
        seat_run(session_seat(e->loan.session), WORK_QUERY, task);
    else if (goes_on)
        rest(e);
    release(e);
}

/* ---- Its life. ---- */

enum status execution_create(const struct request *request, enum execution_kind kind,
                             enum loan_kind loan, const struct origin *origin, struct bytes sql,
                             struct execution **out, struct error *err) {
    if (sql.size > SESSION_MAX_SQL_SIZE)
        return error_set(err, STATUS_TOO_LARGE, "the SQL is longer than the limit of %zu bytes",
                         SESSION_MAX_SQL_SIZE);
    struct execution *e = calloc(1, sizeof *e);
    if (!e)
        return error_no_memory(err);
    e->references = 1;
    e->kind = kind;
    e->charge = charge_of(request);
    enum status status = charge_add(&e->charge, sql.size, err);
    if (status == STATUS_OK) {
        buffer_add_bytes(&e->sql, sql);
        status = buffer_check(&e->sql, err);
    }
    if (status != STATUS_OK) {
        release(e);
        return status;
    }
    loan_init(&e->loan, request, loan, origin, execution_work(kind));
    e->loan.vacate = vacate;
    e->rest = buffer_bytes(&e->sql);
    *out = e;
    return STATUS_OK;
}

void execution_cancel(struct execution *e) {
    loan_cancel(&e->loan);
}

enum status execution_check(struct execution *e, struct error *err) {
    if (e->halted) {
        *err = e->error;
        return error_status(err);
    }
    if (e->settling) /* the outcome of a commit is always worth waiting for */
        return STATUS_OK;
    return e->loan.cancelled ? refuse_cancelled(err) : loan_check(&e->loan, err);
}

void execution_stop(struct execution *e) {
    if (e->streams || !e->loan.session)
        loan_cancel(&e->loan);
    if (e->streams) {
        bool had_turn = e->has_turn;
        if (had_turn)
            e->has_turn = false;
        if (had_turn || loan_resume(&e->loan, NULL) == TURN_TAKEN)
            discard(e);
    } else if (e->loan.session) {
        if (e->stage != AT_END && e->error.status == STATUS_OK)
            (void)refuse_cancelled(&e->error);
        conclude(e);
    } else {
        loan_abandon(&e->loan);
    }
}

void execution_destroy(struct execution *e) {
    if (!e)
        return;
    execution_stop(e);
    release(e);
}

void execution_forget(struct execution *e, const struct call *call) {
    loan_forget(&e->loan, call);
}

void execution_neglect(struct execution *e) {
    loan_neglect(&e->loan);
}

/* ---- The call that asks. ---- */

struct backlog *execution_expect_parameters(struct execution *e, struct schema *types) {
    e->types = schema_retain(types);
    return &e->parameters;
}

enum status execution_bind(struct execution *e, struct schema *types, const struct backlog *rows,
                           struct error *err) {
    e->parameters_ended = true;
    if (charge_add(&e->charge, rows->memory, err))
        return error_status(err);
    return backlog_copy(execution_expect_parameters(e, types), rows, err);
}

void execution_end_parameters(struct execution *e) {
    e->parameters_ended = true;
}

bool execution_wants_parameters(const struct execution *e) {
    return e->starves;
}

uint64_t execution_count(const struct execution *e) {
    return e->count;
}

struct transaction_id execution_transaction(const struct execution *e) {
    return e->loan.origin.transaction;
}

static enum call_next report(const struct execution *e, struct error *err) {
    if (e->error.status == STATUS_OK)
        return CALL_DONE;
    *err = e->error;
    return CALL_FAILED;
}

enum call_next execution_run(struct execution *e, struct call *call, struct error *err) {
    if (e->settling)
        return CALL_WAIT;
    if (e->stage == AT_TEXT) {
        look_ahead(e);
        e->loan.verdict = loan_verdict_of(e->next);
        e->stage = AT_LOAN;
    }
    if (e->stage == AT_LOAN) {
        enum call_next next = loan_take(&e->loan, call, err);
        if (next != CALL_DONE)
            return next;
        e->stage = AT_STATEMENT;
    }
    int64_t deadline = clock_steady() + SLICE;
    enum progress progress;
    e->settler = call;
    do
        progress = advance(e);
    while (progress == GOES_ON && clock_steady() < deadline);
    e->starves = progress == STARVES;
    /* An acknowledgement must not wait behind the tenant's other queries. */
    if (progress == SETTLES && is_last(e) && (!e->types || e->stage == AT_END))
        call_set_work(call, WORK_INGEST);
    if (progress == GOES_ON)
        return CALL_AGAIN;
    if (progress == SETTLES || progress == STARVES)
        return CALL_WAIT;
    if (progress == STREAMS) {
        retain(e)->streams = e->has_turn = true;
        loan_begin_reading(&e->loan);
    } else {
        conclude(e);
    }
    return report(e, err);
}

enum call_next execution_forecast(struct execution *e, struct call *call, bool hurries,
                                  struct forecast *out, struct error *err) {
    if (e->has_turn) {
        /* On a task of its own, so that the call can answer while the query runs. */
        e->has_turn = false;
        e->open_size = e->charge.size + OPEN_COST;
        e->task.run = read_ahead;
        seat_run(session_seat(e->loan.session), WORK_QUERY, &e->task);
        call_set_work(call, WORK_INGEST);
    }
    enum loan_turn turn = e->streams ? loan_resume(&e->loan, call) : TURN_OVER;
    if (turn == TURN_BUSY) {
        *out = (struct forecast){e->described, true, -1, sizeof *e + e->open_size + BACKLOG_MEMORY};
        return hurries ? CALL_DONE : CALL_WAIT;
    }
    *out = (struct forecast){e->columns, e->columns != NULL, -1, sizeof *e + e->rows.memory};
    if (turn == TURN_TAKEN) {
        out->size += e->open_size;
        rest(e);
        return CALL_DONE;
    }
    out->count = (int64_t)e->count;
    out->size += e->rows.spool ? OPEN_COST : 0;
    return report(e, err);
}

size_t execution_read_ahead_size(const struct execution *e) {
    return e->read_ahead_size;
}

/* ---- The call that reads. ---- */

/* Sends until the client is behind or the slice is over. *live is whether it has the turn. */
static enum status send_rows(struct execution *e, struct outflow *outflow, bool *live,
                             struct error *err) {
    static const struct schema nothing;
    int64_t deadline = clock_steady() + SLICE;
    for (bool is_full = false; !is_full;) {
        if (*live && e->rows.count == 0)
            *live = pump(e, 1, deadline);
        if (!e->sent_schema && (e->columns || (!*live && e->error.status == STATUS_OK))) {
            outflow_send_schema(outflow, e->columns ? e->columns : &nothing);
            e->sent_schema = true;
        }
        struct batch *batch;
        if (backlog_take(&e->rows, &batch, err))
            return error_status(err);
        enum status status = batch ? outflow_add(outflow, batch, &is_full, err) : STATUS_OK;
        batch_release(batch);
        if (status != STATUS_OK)
            return status;
        if ((!*live && e->rows.count == 0) || (!is_full && clock_steady() >= deadline))
            return outflow_flush(outflow, err);
    }
    return STATUS_OK;
}

enum call_next execution_send(struct execution *e, struct outflow *outflow, struct error *err) {
    if (!e->has_reader)
        loan_note_reader(&e->loan);
    e->has_reader = true;
    if ((e->halted || e->loan.cancelled) && execution_check(e, err))
        return CALL_FAILED;
    enum loan_turn turn = e->streams ? TURN_TAKEN : TURN_OVER;
    if (e->has_turn)
        e->has_turn = false;
    else if (e->streams && (turn = loan_resume(&e->loan, outflow->call)) == TURN_BUSY)
        return CALL_WAIT;
    bool live = turn == TURN_TAKEN;
    enum status status =
        footprint_check_user(e->loan.sql->config->service, e->loan.user.id, &e->footprint, err);
    if (status == STATUS_OK)
        status = send_rows(e, outflow, &live, err);
    bool has_more = live || e->rows.count > 0;
    if (live)
        rest(e);
    if (status != STATUS_OK)
        return CALL_FAILED;
    return has_more ? CALL_AGAIN : report(e, err);
}
