#include "protocols/flight/sql/loan.h"

#include <strings.h>

#include "base/clock.h"
#include "sql/host.h"
#include "sql/syntax/token.h"

enum loan_verdict loan_verdict_of(struct bytes statement) {
    struct token first = token_next(&statement);
    if (TOKEN_IS_ANY(first, "COMMIT", "END"))
        return VERDICT_COMMIT;
    if (!TOKEN_IS_ANY(first, "ROLLBACK", "ABORT"))
        return VERDICT_NONE;
    struct token second = token_next(&statement);
    return token_is(second, "TO") || token_is(token_next(&statement), "TO") ? VERDICT_NONE
                                                                            : VERDICT_ROLLBACK;
}

void loan_init(struct loan *loan, const struct request *request, enum loan_kind kind,
               const struct origin *origin, enum work work) {
    *loan = (struct loan){.sql = request->service->sql,
                          .user = *call_user(request->call),
                          .origin = *origin,
                          .kind = kind,
                          .work = work};
}

/* ---- Finding the session. Under the mutex. ---- */

struct place {
    struct dialog *dialog; /* may be NULL */
    bool joins;            /* the dialog's transaction, even if it has an id */
    struct desk *desk;     /* NULL for a new one */
};

static enum status find_dialog(struct loan *loan, struct place *out, struct error *err) {
    const struct origin *origin = &loan->origin;
    bool is_named = origin->transaction.serial != 0;
    out->joins = is_named || origin->joins || loan->kind == LOAN_LOOK || loan->kind == LOAN_OPTIONS;
    if (is_named)
        out->dialog = dialog_find_transaction(loan->sql, loan->user.id, origin->transaction);
    if (is_named && !out->dialog && !origin->follows)
        return origin_refuse_transaction(err);
    if (is_named && !out->dialog && origin->transaction.key != origin->key)
        return error_set(err, STATUS_NOT_FOUND,
                         "the statement was prepared in a transaction that has ended; prepare it "
                         "again");
    if (!out->dialog)
        out->dialog = dialog_find(loan->sql, loan->user.id, origin);
    if (!out->dialog && origin->kind == ORIGIN_COOKIE && !origin->is_new) {
        origin_withdraw_cookie(loan->call);
        return error_set(err, STATUS_NOT_FOUND,
                         "no such session: the cookie's has been closed, has expired, or is "
                         "another user's");
    }
    if (out->dialog && *origin->database &&
        strcasecmp(origin->database, out->dialog->database) != 0)
        return error_set(err, STATUS_INVALID,
                         "the database header names \"%s\", but the %s began with %s",
                         origin->database, is_named ? "transaction" : "session",
                         *out->dialog->database ? "another" : "none");
    return STATUS_OK;
}

/* A client must hear that its session was cut short. If that was in a transaction it must also end
 * that, or its next statements would commit one by one. */
static enum status face_loss(const struct loan *loan, struct dialog *dialog, struct error *err) {
    const char *why = dialog->loss;
    bool in_transaction = dialog->lost_transaction;
    if (!why || loan->kind == LOAN_LOOK || loan->kind == LOAN_OPTIONS)
        return STATUS_OK;
    bool starts_over = loan->kind == LOAN_BEGIN && dialog->serial;
    if (in_transaction && loan->verdict == VERDICT_NONE && !starts_over)
        return error_set(err, STATUS_ABORTED,
                         "the session's transaction and any temporary objects are gone (%s); roll "
                         "back to go on",
                         why);
    dialog->loss = NULL;
    dialog->serial = 0;
    if (in_transaction && loan->verdict != VERDICT_COMMIT)
        return STATUS_OK;
    return error_set(err, STATUS_ABORTED,
                     in_transaction ? "the transaction was rolled back (%s)"
                                    : "the session's temporary objects are gone (%s)",
                     why);
}

static enum status choose_desk(struct loan *loan, struct place *place, struct error *err) {
    struct dialog *dialog = place->dialog;
    loan->is_lasting = loan->origin.kind != ORIGIN_NONE;
    loan->in_named_transaction = false;
    if (!dialog)
        return STATUS_OK;
    dialog->used_at = clock_steady();
    if (face_loss(loan, dialog, err))
        return error_status(err);
    struct desk *desk = dialog->desk;
    bool in_transaction = desk && desk->transaction != TRANSACTION_NONE;
    /* ADBC then begins no other, yet its user takes it that nothing commits by itself. */
    if (dialog->end_failed && !in_transaction && loan->kind == LOAN_STATEMENT && place->joins)
        return error_set(err, STATUS_NO_TRANSACTION,
                         "the session has had no transaction since a commit or a rollback failed; "
                         "begin one, or with ADBC connect again");
    bool is_beside = desk && dialog->serial && !place->joins;
    if (is_beside && desk->has_temporaries) /* or a write might go to a table that one hides */
        return error_set(err, STATUS_IN_TRANSACTION,
                         "the session has both a transaction and temporary objects, so until that "
                         "ends every statement must name it");
    if (in_transaction && !is_beside && loan->kind == LOAN_BEGIN && !desk->holder)
        return error_set(err, STATUS_IN_TRANSACTION,
                         "the session is in a transaction that BEGIN began; end that first");
    if (is_beside || (desk && loan->kind == LOAN_LOOK && desk->transaction == TRANSACTION_FAILED)) {
        loan->is_lasting = false;
    } else if (desk) {
        place->desk = desk;
        loan->is_lasting = true;
        loan->in_named_transaction = dialog->serial != 0;
    }
    return STATUS_OK;
}

static void leave_queue(struct loan *loan) {
    struct desk *desk = loan->queue;
    if (!desk)
        return;
    struct loan **link = &desk->waiters;
    while (*link != loan)
        link = &(*link)->next;
    *link = loan->next;
    loan->queue = NULL;
    desk_announce(desk);
}

static void interrupt(struct loan *loan) {
    loan->cancelled = true;
    if (loan->desk && loan->desk->holder == loan && !loan->is_fragile)
        session_cancel(loan->desk->session);
    if (loan->call)
        call_wake(loan->call);
}

/* Whether a query's rows are worth waiting for and setting aside, to one that wants its session. */
static bool is_worth_keeping(const struct loan *reading, const struct loan *newcomer) {
    return newcomer->verdict != VERDICT_ROLLBACK && (!reading->is_neglected || reading->has_reader);
}

/* A rollback waits for nothing that it would undo. ADBC leaves an upload open when its source
 * fails, so that might never end. */
static bool must_give_way(const struct desk *desk, const struct loan *newcomer) {
    const struct loan *holder = desk->holder;
    if (holder->is_reading)
        return !is_worth_keeping(holder, newcomer);
    return newcomer->verdict == VERDICT_ROLLBACK && desk->transaction != TRANSACTION_NONE &&
           holder->verdict == VERDICT_NONE && holder->kind == LOAN_STATEMENT;
}

/* Whether it is the loan's turn, or would be but for an occupant. */
static bool queue_up(struct loan *loan, struct desk *desk) {
    if (!loan->queue) {
        struct loan **link = &desk->waiters;
        while (*link)
            link = &(*link)->next;
        *link = loan;
        loan->next = NULL;
        loan->queue = desk;
    }
    if (desk->holder && must_give_way(desk, loan))
        interrupt(desk->holder);
    return desk->waiters == loan && !desk->holder;
}

/* ---- Taking it. These let go of the mutex. ---- */

static enum call_next start(struct loan *loan, struct call *call) {
    loan->call = NULL;
    loan->session = loan->desk->session;
    session_resume(loan->session);
    if (loan->cancelled)
        session_cancel(loan->session);
    pthread_mutex_unlock(&loan->sql->mutex);
    if (loan->has_borrowed_worker)
        call_set_work(call, loan->work);
    return CALL_DONE;
}

/* Does some of the occupant's work for it. The loan stays first in the queue. */
static enum call_next move_occupant(struct loan *loan, struct desk *desk, struct call *call) {
    struct loan *occupant = desk->occupant;
    bool keeps = is_worth_keeping(occupant, loan);
    bool needs_worker = keeps && loan->work != WORK_QUERY && !loan->has_borrowed_worker;
    if (!needs_worker)
        desk->holder = occupant;
    pthread_mutex_unlock(&loan->sql->mutex);
    loan->has_borrowed_worker |= needs_worker;
    if (needs_worker)
        call_set_work(call, WORK_QUERY);
    else
        occupant->vacate(occupant, keeps);
    return CALL_AGAIN;
}

static enum call_next take_new(struct loan *loan, struct dialog *dialog, struct call *call,
                               struct error *err) {
    struct session_settings *settings = dialog ? session_settings_retain(dialog->settings) : NULL;
    if (dialog) {
        memcpy(loan->origin.database, dialog->database, sizeof dialog->database);
        dialog_tidy(loan->sql, dialog);
    }
    pthread_mutex_unlock(&loan->sql->mutex);
    if (desk_open(loan->sql, loan, settings, err))
        return CALL_FAILED;
    pthread_mutex_lock(&loan->sql->mutex);
    return start(loan, call);
}

/* It looks afresh each time, since the session may have changed hands or ended meanwhile. */
enum call_next loan_take(struct loan *loan, struct call *call, struct error *err) {
    struct flight_sql *sql = loan->sql;
    struct place place = {0};
    pthread_mutex_lock(&sql->mutex);
    loan->call = call;
    if (loan->kind == LOAN_APART)
        return take_new(loan, NULL, call, err);
    enum status status = find_dialog(loan, &place, err);
    const char *ending = place.dialog && place.dialog->desk ? place.dialog->desk->ending : NULL;
    if (status == STATUS_OK && ending) {
        struct desk *ended = dialog_lose_desk(sql, place.dialog, ending);
        pthread_mutex_unlock(&sql->mutex);
        desk_clear(sql, ended);
        return CALL_AGAIN;
    }
    if (status == STATUS_OK)
        status = choose_desk(loan, &place, err);
    if (loan->queue != place.desk)
        leave_queue(loan);
    if (status == STATUS_OK && !place.desk)
        return take_new(loan, place.dialog, call, err);
    if (status != STATUS_OK && place.dialog)
        dialog_tidy(sql, place.dialog);
    if (status != STATUS_OK || !queue_up(loan, place.desk)) {
        pthread_mutex_unlock(&sql->mutex);
        return status == STATUS_OK ? CALL_WAIT : CALL_FAILED;
    }
    if (place.desk->occupant)
        return move_occupant(loan, place.desk, call);
    place.desk->holder = loan;
    loan->desk = place.desk;
    leave_queue(loan);
    for (const struct loan *waiter = place.desk->waiters; waiter; waiter = waiter->next)
        if (waiter->verdict == VERDICT_ROLLBACK)
            call_wake(waiter->call);
    return start(loan, call);
}

enum status loan_check_lasting(const struct loan *loan, const char *what, struct error *err) {
    if (loan->is_lasting)
        return STATUS_OK;
    return error_set(err, STATUS_WRONG_STATE, "cannot %s, which would end with this call: %s", what,
                     loan->origin.kind == ORIGIN_NONE
                         ? "get a session by a Handshake, or by SetSessionOptions and its cookie"
                         : "the session is in a transaction that the call does not name");
}

/* ---- Giving it back. ---- */

struct leavings {
    bool has_settings; /* new ones */
    bool has_state;
    bool begins; /* a transaction that gets an id */
};

/* Under the mutex. For a desk that the loan has had to itself: where to leave what it has. */
static enum status find_keeper(struct loan *loan, struct leavings left, struct dialog **out,
                               struct error *err) {
    struct origin origin = loan->origin;
    struct dialog *dialog = dialog_find(loan->sql, loan->user.id, &origin);
    bool is_closed = !dialog && origin.kind == ORIGIN_COOKIE && !origin.is_new;
    bool is_taken = dialog && (dialog->desk || (dialog->loss && left.has_state));
    if (left.begins && (!loan->is_lasting || is_taken || is_closed)) {
        origin.kind = ORIGIN_TRANSACTION;
        origin.key = origin_new_key();
        dialog = NULL;
    } else if (is_taken || is_closed) {
        /* Not STATUS_CONFLICT, which clients retry: its writes may have committed. */
        return error_set(err, STATUS_WRONG_STATE,
                         "the call has run, but what it set or made in the session is gone, since "
                         "another call changed or closed the session meanwhile");
    }
    *out = dialog;
    return dialog ? STATUS_OK : dialog_create(loan->sql, loan->user.id, &origin, out, err);
}

/* Under the mutex. */
static enum status hand_over(struct loan *loan, struct leavings left, struct error *err) {
    struct flight_sql *sql = loan->sql;
    struct desk *desk = loan->desk;
    struct dialog *dialog = desk->dialog;
    bool leaves_something = left.has_settings || left.has_state || loan->origin.is_new;
    if (!dialog && !left.begins && !(loan->is_lasting && leaves_something))
        return desk->transaction == TRANSACTION_NONE
                   ? STATUS_OK
                   : loan_check_lasting(loan, "leave a transaction open", err);
    if (desk->retired)
        return error_set(err, STATUS_CANCELLED, "the session ended while this call ran");
    if (!dialog && find_keeper(loan, left, &dialog, err))
        return error_status(err);
    enum status status = STATUS_OK;
    if (left.has_settings)
        status = dialog_set_settings(sql, dialog, desk->settings, err);
    bool is_needed =
        dialog->kind == ORIGIN_TRANSACTION ? desk->transaction != TRANSACTION_NONE : left.has_state;
    if (status == STATUS_OK && is_needed && !desk->dialog)
        status = dialog_keep_desk(sql, dialog, desk, err);
    if (desk->dialog && left.begins) {
        dialog->serial = origin_new_key();
        dialog->end_failed = false;
        loan->origin.transaction = (struct transaction_id){dialog->key, dialog->serial};
    }
    if (desk->dialog && desk->transaction == TRANSACTION_NONE)
        dialog->serial = 0;
    if (desk->dialog && !is_needed)
        dialog_drop_desk(sql, dialog);
    dialog->used_at = clock_steady();
    dialog_tidy(sql, dialog);
    return status;
}

enum status loan_return(struct loan *loan, struct error *err) {
    struct flight_sql *sql = loan->sql;
    struct desk *desk = loan->desk;
    struct session *session = loan->session;
    enum transaction_state transaction = session_transaction(session);
    struct session_settings *before = session_settings_retain(desk->settings);
    enum status status = session_save(session, &desk->settings, err);
    struct leavings left = {desk->settings != before, session_has_state(session)};
    session_settings_release(before);
    session_rest(session);
    loan->session = NULL;

    pthread_mutex_lock(&sql->mutex);
    left.begins = loan->kind == LOAN_BEGIN && desk->transaction == TRANSACTION_NONE &&
                  transaction != TRANSACTION_NONE;
    desk->transaction = transaction;
    desk->has_temporaries = session_has_temporaries(session);
    if (hand_over(loan, left, err))
        status = error_status(err);
    loan->desk = NULL;
    desk->holder = desk->occupant = NULL;
    if (loan->call)
        call_wake(loan->call);
    desk_announce(desk);
    struct desk *spent = desk->dialog ? NULL : desk_retire(sql, desk);
    pthread_mutex_unlock(&sql->mutex);
    desk_clear(sql, spent);
    return status;
}

void loan_abandon(struct loan *loan) {
    pthread_mutex_lock(&loan->sql->mutex);
    loan->call = NULL;
    leave_queue(loan);
    pthread_mutex_unlock(&loan->sql->mutex);
    if (!loan->session)
        return;
    struct error ignored;
    /* A client does not expect a look at the catalog to cost it its transaction. */
    if (loan->kind == LOAN_STATEMENT || session_transaction(loan->session) == TRANSACTION_NONE ||
        (loan->kind == LOAN_LOOK && session_is_fragile(loan->session)))
        session_fail(loan->session);
    if (loan_return(loan, &ignored))
        return;
}

void loan_cancel(struct loan *loan) {
    pthread_mutex_lock(&loan->sql->mutex);
    interrupt(loan);
    pthread_mutex_unlock(&loan->sql->mutex);
}

enum status loan_check(struct loan *loan, struct error *err) {
    pthread_mutex_lock(&loan->sql->mutex);
    const struct desk *desk = loan->desk;
    enum status status =
        desk && desk->holder == loan ? session_check_cancel(desk->session, err) : STATUS_OK;
    if (status != STATUS_OK)
        loan_explain(desk->session, err);
    pthread_mutex_unlock(&loan->sql->mutex);
    return status == STATUS_OK ? status : error_status(err);
}

void loan_explain(const struct session *session, struct error *err) {
    if (err->status == STATUS_CANCELLED && session_has_timed_out(session))
        err->status = STATUS_TIMED_OUT;
}

/* ---- Pausing. ---- */

/* Under the mutex. One of them may now find that it need not wait for the holder. */
static void alert_waiters(const struct desk *desk) {
    for (const struct loan *waiter = desk ? desk->waiters : NULL; waiter; waiter = waiter->next)
        call_wake(waiter->call);
}

void loan_begin_reading(struct loan *loan) {
    pthread_mutex_lock(&loan->sql->mutex);
    loan->is_reading = true;
    loan->is_fragile = session_is_fragile(loan->session);
    alert_waiters(loan->desk);
    pthread_mutex_unlock(&loan->sql->mutex);
}

void loan_neglect(struct loan *loan) {
    pthread_mutex_lock(&loan->sql->mutex);
    loan->is_neglected = true;
    alert_waiters(loan->desk);
    pthread_mutex_unlock(&loan->sql->mutex);
}

void loan_note_reader(struct loan *loan) {
    pthread_mutex_lock(&loan->sql->mutex);
    loan->has_reader = true;
    pthread_mutex_unlock(&loan->sql->mutex);
}

bool loan_pause(struct loan *loan) {
    struct desk *desk = loan->desk;
    pthread_mutex_lock(&loan->sql->mutex);
    bool pauses = !loan->cancelled && !desk->retired;
    if (pauses) {
        loan->is_fragile = session_is_fragile(loan->session);
        desk->occupant = loan;
        desk->holder = NULL;
        desk_announce(desk);
    }
    pthread_mutex_unlock(&loan->sql->mutex);
    return pauses;
}

enum loan_turn loan_resume(struct loan *loan, struct call *call) {
    pthread_mutex_lock(&loan->sql->mutex);
    struct desk *desk = loan->desk;
    enum loan_turn turn = !desk                                     ? TURN_OVER
                          : desk->holder || (call && desk->waiters) ? TURN_BUSY
                                                                    : TURN_TAKEN;
    if (turn == TURN_TAKEN)
        desk->holder = loan;
    if (call)
        loan->call = turn == TURN_BUSY ? call : NULL;
    pthread_mutex_unlock(&loan->sql->mutex);
    return turn;
}

void loan_forget(struct loan *loan, const struct call *call) {
    pthread_mutex_lock(&loan->sql->mutex);
    if (loan->call == call)
        loan->call = NULL;
    pthread_mutex_unlock(&loan->sql->mutex);
}
