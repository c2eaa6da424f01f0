#include "sql/session/presence.h"

#include "auth/audit_record.h"
#include "base/clock.h"
#include "base/metrics.h"
#include "base/utf8.h"
#include "columnar/builder.h"
#include "sql/audit/trail.h"
#include "sql/session_state.h"
#include "sql/syntax/command_account.h"

/* A patrol visits every session, so deadlines that fall close together share one. */
#define PATROL_GAP (5 * MICROS_PER_MILLI)

METRIC(over_time, METRIC_COUNTER, "weir_share_queries_timed_out_total",
       "Statements cancelled at their tenant's limit on query time.");

static const char REVOKED[] =
    "canceling statement because access to a database that it reads has been revoked";
static const char STATEMENT_TIMEOUT[] = "canceling statement due to statement timeout";
static const char TENANTS_TIMEOUT[] = "canceling statement due to the tenant's max_query_time";
static const char LOCK_TIMEOUT[] = "canceling statement due to lock timeout";

const char *session_ending_message(enum session_ending why) {
    static const char *const messages[] = {
        [SESSION_TERMINATED] = "terminating connection due to administrator command",
        [SESSION_IDLE_TOO_LONG] = "terminating connection due to idle-session timeout",
        [SESSION_IDLE_IN_TRANSACTION_TOO_LONG] =
            "terminating connection due to idle-in-transaction timeout",
        [SESSION_HELD_TOO_LONG] = ("terminating connection because its transaction held a snapshot "
                                   "of streams for longer than the server's --hold-timeout"),
        [SESSION_REVOKED] = ("terminating connection because its user has been dropped, disabled "
                             "or given another role, or its token has been dropped or has expired"),
    };
    return messages[why];
}

/* ---- The roster. ---- */

void roster_init(struct roster *roster) {
    *roster = (struct roster){.mutex = PTHREAD_MUTEX_INITIALIZER, .due = INT64_MAX};
}

static struct session *find(const struct roster *roster, int64_t process) {
    struct session *session = roster->first;
    while (session && session->presence.process != process)
        session = session->presence.next;
    return session;
}

static void enlist(struct session *session) {
    struct roster *roster = &session->service->roster;
    struct presence *p = &session->presence;
    p->started = p->changed = clock_now();
    pthread_mutex_lock(&roster->mutex);
    do {
        roster->wrapped |= roster->last_process == INT32_MAX;
        roster->last_process = roster->last_process % INT32_MAX + 1;
    } while (roster->wrapped && find(roster, roster->last_process));
    p->process = roster->last_process;
    p->next = roster->first;
    if (p->next)
        p->next->presence.previous = session;
    roster->first = session;
    pthread_mutex_unlock(&roster->mutex);
}

void presence_leave(struct session *session) {
    struct roster *roster = &session->service->roster;
    const struct presence *p = &session->presence;
    pthread_mutex_lock(&roster->mutex);
    *(p->previous ? &p->previous->presence.next : &roster->first) = p->next;
    if (p->next)
        p->next->presence.previous = p->previous;
    pthread_mutex_unlock(&roster->mutex);
}

uint32_t session_process(const struct session *session) {
    return session->presence.process;
}

const char *presence_state(const struct presence *presence) {
    static const char *const idle[] = {[TRANSACTION_NONE] = "idle",
                                       [TRANSACTION_OPEN] = "idle in transaction",
                                       [TRANSACTION_FAILED] = "idle in transaction (aborted)"};
    return presence->idle ? idle[presence->transaction] : "active";
}

void presence_add_query(const struct presence *presence, struct builder *column) {
    char shown[sizeof presence->query];
    struct bytes safe = sql_without_secrets(bytes_of_string(presence->query));
    memcpy(shown, safe.data, safe.size);
    shown[safe.size] = '\0';
    audit_scrub(shown);
    builder_add_text(column, shown);
}

/* ---- Stopping a session, under its mutex. ---- */

static void end(struct session *session, enum session_ending why) {
    struct presence *p = &session->presence;
    if (p->ended)
        return;
    p->ended = true;
    p->cancel_reason = session_ending_message(why);
    if (p->host && p->host->end)
        p->host->end(p->host_context, why);
    session_set_cancelled(session, true);
}

enum status roster_signal(struct roster *roster, const struct user *user, int64_t process,
                          bool terminate, bool *found, struct error *err) {
    pthread_mutex_lock(&roster->mutex);
    struct session *session = find(roster, process);
    if (session && session->user.tenant != user->tenant && user->role != ROLE_SUPERUSER)
        session = NULL;
    bool allowed = !session || user_oversees(user, &session->user);
    *found = session;
    if (session && allowed) {
        pthread_mutex_lock(&session->mutex);
        if (terminate)
            end(session, SESSION_TERMINATED);
        else
            session_set_cancelled(session, true);
        pthread_mutex_unlock(&session->mutex);
    }
    pthread_mutex_unlock(&roster->mutex);
    return allowed ? STATUS_OK
                   : error_set(err, STATUS_FORBIDDEN, "that session belongs to another user");
}

void roster_review(struct sql_service *service) {
    const struct directory *directory = control_directory(service->config.control);
    struct error why;
    pthread_mutex_lock(&service->roster.mutex);
    for (struct session *s = service->roster.first; s; s = s->presence.next) {
        if (directory_admit(directory, &s->user, &why) == STATUS_OK)
            continue;
        pthread_mutex_lock(&s->mutex);
        end(s, SESSION_REVOKED);
        pthread_mutex_unlock(&s->mutex);
    }
    pthread_mutex_unlock(&service->roster.mutex);
    directory_release(directory);
}

enum status session_check_cancel(struct session *session, struct error *err) {
    if (!session->cancelled)
        return STATUS_OK;
    error_format(err, STATUS_CANCELLED, "canceling statement due to user request");
    return session_explain(session, STATUS_CANCELLED, err);
}

bool session_has_timed_out(const struct session *session) {
    const char *reason = session->presence.cancel_reason;
    return reason == STATEMENT_TIMEOUT || reason == TENANTS_TIMEOUT;
}

enum status session_explain(struct session *session, enum status status, struct error *err) {
    trail_refusal(session, NULL, status, err);
    const char *reason = status == STATUS_CANCELLED ? session->presence.cancel_reason : NULL;
    if (!reason)
        return status;
    if (reason == REVOKED)
        status = STATUS_FORBIDDEN;
    return error_set(err, reason == LOCK_TIMEOUT ? STATUS_LOCKED : status, "%s", reason);
}

/* ---- Deadlines. ---- */

/* Whether it is now the earliest. */
static bool bring_forward(struct roster *roster, int64_t deadline) {
    int64_t due = roster->due;
    while (deadline < due)
        if (atomic_compare_exchange_weak(&roster->due, &due, deadline))
            return true;
    return false;
}

/* Under the session's mutex, so that a patrol sees either the deadline or nothing of this. */
static void set_deadline(struct session *session, int64_t *deadline, int64_t micros) {
    struct roster *roster = &session->service->roster;
    *deadline = micros > 0 ? clock_steady() + micros : 0;
    if (*deadline && bring_forward(roster, *deadline) && roster->alarm.wake)
        roster->alarm.wake(roster->alarm.context);
}

static bool has_passed(int64_t *deadline, int64_t now, int64_t *next) {
    bool passed = *deadline && *deadline <= now;
    if (passed)
        *deadline = 0;
    else if (*deadline)
        *next = MIN(*next, *deadline);
    return passed;
}

static void time_out(struct session *session, const char *reason) {
    if (session->cancelled)
        return;
    session->presence.cancel_reason = reason;
    session_set_cancelled(session, true);
}

void presence_revoke(struct session *session) {
    time_out(session, REVOKED);
}

void session_cancel_because(struct session *session, const char *reason) {
    pthread_mutex_lock(&session->mutex);
    if (session->presence.in_statement)
        time_out(session, reason);
    pthread_mutex_unlock(&session->mutex);
}

static void enforce(struct session *session, int64_t now, int64_t *next) {
    struct presence *p = &session->presence;
    pthread_mutex_lock(&session->mutex);
    if (has_passed(&p->idle_deadline, now, next))
        end(session, p->transaction == TRANSACTION_NONE ? SESSION_IDLE_TOO_LONG
                                                        : SESSION_IDLE_IN_TRANSACTION_TOO_LONG);
    if (has_passed(&p->hold_deadline, now, next))
        end(session, SESSION_HELD_TOO_LONG);
    if (has_passed(&p->token_deadline, now, next))
        end(session, SESSION_REVOKED);
    if (has_passed(&p->statement_deadline, now, next)) {
        metric_add(&over_time, p->at_tenants_limit);
        time_out(session, p->at_tenants_limit ? TENANTS_TIMEOUT : STATEMENT_TIMEOUT);
    }
    if (has_passed(&p->lock_deadline, now, next))
        time_out(session, LOCK_TIMEOUT);
    pthread_mutex_unlock(&session->mutex);
}

void sql_service_set_alarm(struct sql_service *service, struct sql_alarm alarm) {
    service->roster.alarm = alarm;
}

int64_t sql_service_patrol(struct sql_service *service) {
    struct roster *roster = &service->roster;
    int64_t now = clock_steady(), next = INT64_MAX;
    if (now < roster->due)
        return roster->due;
    roster->due = INT64_MAX;
    pthread_mutex_lock(&roster->mutex);
    for (struct session *session = roster->first; session; session = session->presence.next)
        enforce(session, now, &next);
    pthread_mutex_unlock(&roster->mutex);
    (void)bring_forward(roster, MAX(next, now + PATROL_GAP));
    return roster->due;
}

/* ---- A session's own news. ---- */

/* It looks only once it is on the roster, so that no review can pass it by. */
enum status presence_join(struct session *session, struct error *err) {
    enlist(session);
    const struct directory *directory = control_directory(session->service->config.control);
    const struct token_record *token = directory_token(directory, session->user.token);
    enum status status = directory_admit(directory, &session->user, err);
    if (status == STATUS_OK && token && token->purpose != PURPOSE_LOGIN)
        status = error_set(err, STATUS_FORBIDDEN, "permission denied: a token for %s runs no SQL",
                           purpose_name(token->purpose));
    if (status == STATUS_OK && token) {
        pthread_mutex_lock(&session->mutex);
        set_deadline(session, &session->presence.token_deadline,
                     MAX(token->expires_at - clock_now(), 1));
        pthread_mutex_unlock(&session->mutex);
    }
    directory_release(directory);
    return status;
}

void session_cancel(struct session *session) {
    pthread_mutex_lock(&session->mutex);
    session_set_cancelled(session, true);
    pthread_mutex_unlock(&session->mutex);
}

void session_resume(struct session *session) {
    struct presence *p = &session->presence;
    pthread_mutex_lock(&session->mutex);
    p->idle = false;
    p->idle_deadline = 0;
    if (session->cancelled && !p->ended) {
        p->cancel_reason = NULL;
        session_set_cancelled(session, false);
    }
    pthread_mutex_unlock(&session->mutex);
}

void session_rest(struct session *session) {
    struct presence *p = &session->presence;
    const struct variables_digest *wanted = &session->variables.digest;
    session_release_engine(session);
    pthread_mutex_lock(&session->mutex);
    p->idle = true;
    p->in_statement = false;
    p->statement_deadline = 0;
    p->changed = clock_now();
    p->transaction = session->transaction.state;
    set_deadline(session, &p->idle_deadline,
                 p->transaction == TRANSACTION_NONE ? wanted->idle_timeout
                                                    : wanted->idle_in_transaction_timeout);
    pthread_mutex_unlock(&session->mutex);
}

void presence_begin_statement(struct session *session, struct bytes sql) {
    struct presence *p = &session->presence;
    size_t size = utf8_valid_prefix(bytes_of(sql.data, MIN(sql.size, sizeof p->query - 1)));
    int64_t wanted = session->variables.digest.statement_timeout;
    int64_t ceiling = seat_query_time(&session->seat);
    pthread_mutex_lock(&session->mutex);
    if (size > 0)
        memcpy(p->query, sql.data, size);
    p->query[size] = '\0';
    if (!p->in_statement) {
        p->in_statement = true;
        p->changed = p->query_started = clock_now();
        if (!p->transaction_started)
            p->transaction_started = p->query_started;
        p->at_tenants_limit = ceiling > 0 && (wanted == 0 || wanted > ceiling);
        set_deadline(session, &p->statement_deadline, p->at_tenants_limit ? ceiling : wanted);
    }
    pthread_mutex_unlock(&session->mutex);
}

void presence_continue_statement(struct session *session, struct bytes sql) {
    if (!session->presence.in_statement)
        presence_begin_statement(session, sql);
}

void presence_end_statement(struct session *session) {
    struct presence *p = &session->presence;
    if (!p->in_statement)
        return;
    pthread_mutex_lock(&session->mutex);
    p->in_statement = false;
    p->statement_deadline = 0;
    pthread_mutex_unlock(&session->mutex);
}

static void set_lock_deadline(struct session *session, int64_t micros) {
    pthread_mutex_lock(&session->mutex);
    set_deadline(session, &session->presence.lock_deadline, micros);
    pthread_mutex_unlock(&session->mutex);
}

void presence_begin_wait(struct session *session) {
    set_lock_deadline(session, session->variables.digest.lock_timeout);
}

void presence_end_wait(struct session *session) {
    set_lock_deadline(session, 0);
}

void presence_hold(struct session *session) {
    struct presence *p = &session->presence;
    pthread_mutex_lock(&session->mutex);
    if (!p->hold_deadline)
        set_deadline(session, &p->hold_deadline, session->service->config.hold_timeout);
    pthread_mutex_unlock(&session->mutex);
}

void presence_let_go(struct session *session) {
    pthread_mutex_lock(&session->mutex);
    session->presence.hold_deadline = 0;
    pthread_mutex_unlock(&session->mutex);
}

void presence_end_transaction(struct session *session) {
    pthread_mutex_lock(&session->mutex);
    session->presence.transaction_started = 0;
    pthread_mutex_unlock(&session->mutex);
}
