/* A call's life. Its one task goes to a worker to hash a password, to begin, to step and to destroy
 * the job, and each time comes back to call_advance. */
#include <stdlib.h>

#include "base/clock.h"
#include "base/fair.h"
#include "base/metrics.h"
#include "protocols/flight/grpc/state.h"

/* A longer request is decoded on a worker. */
#define MAX_LOOP_REQUEST (16 * KIB)

METRIC(in_flight, METRIC_GAUGE, "weir_flight_calls", "Flight calls in progress.");

/* ---- For the job. ---- */

void call_attach(struct call *call, const struct call_job *job, void *state, enum work work) {
    call->job = job;
    call->state = state;
    call->next_work = work;
}

void call_set_work(struct call *call, enum work work) {
    call->next_work = work;
}

const struct user *call_user(const struct call *call) {
    return &call->user;
}

uint64_t call_login(const struct call *call) {
    return call->login;
}

bool call_login_is_inherited(const struct call *call) {
    return call->login && call->login - call->service->first_login >= call->service->logins;
}

const char *call_header(const struct call *call, const char *name) {
    return exchange_header(call->exchange, name);
}

struct bytes call_cookie(const struct call *call, const char *name) {
    return exchange_cookie(call->exchange, name);
}

struct arena *call_arena(struct call *call) {
    return &call->arena;
}

struct seat *call_seat(struct call *call) {
    return &call->seat;
}

enum status call_meter(struct call *call, struct error *err) {
    if (seat_take(call->service->config.shares, &call->user, &call->metered_seat, err))
        return error_status(err);
    return seat_admit_write(&call->metered_seat, SEAT_SHORT_PATIENCE, err);
}

bool call_is_stopping(const struct call *call) {
    return call->is_stopping;
}

void call_unlock_and_poke(struct call *call) {
    bool was_poked = call->is_poked;
    call->is_poked = true; /* which keeps the call alive */
    pthread_mutex_unlock(&call->mutex);
    if (!was_poked)
        net_post(call->loop, &call->poke);
}

void call_wake(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    call->is_woken = true;
    call_unlock_and_poke(call);
}

void call_hold(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    call->holds++;
    pthread_mutex_unlock(&call->mutex);
}

void call_release(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    call->holds--;
    call->is_woken = true;
    call_unlock_and_poke(call);
}

static void resume(void *context, const struct error *err) {
    struct call *call = context;
    pthread_mutex_lock(&call->mutex);
    if (err)
        call->held_error = *err;
    call->is_suspended = false;
    pthread_mutex_unlock(&call->mutex);
    call_release(call);
}

struct completion call_suspend(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    call->holds++;
    call->is_suspended = true;
    pthread_mutex_unlock(&call->mutex);
    return (struct completion){resume, call};
}

/* ---- On a worker. ---- */

static void came_back(struct task *task);

static void go_back(struct call *call) {
    call->task.run = came_back;
    net_post(call->loop, &call->task);
}

static void hash_password(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, task);
    if (!call->is_abandoned && login_hash(call, &call->step_error))
        call->next = CALL_FAILED;
    go_back(call);
}

/* Or on the loop. */
static void begin(struct call *call) {
    const struct grpc_method *method = call->method;
    const struct grpc_message *first = &(struct grpc_message){0};
    struct error *err = &call->step_error;
    if ((method->input != GRPC_ANY_MESSAGES && input_peek(call, &first, err)) ||
        method->begin(call->service, call, buffer_bytes(&first->fields), err))
        call->next = CALL_FAILED;
    else
        call->next = call->job ? CALL_AGAIN : CALL_DONE;
    if (method->input == GRPC_ONE_MESSAGE && call->next == CALL_AGAIN)
        call_discard(call, call_receive(call));
}

static void begin_away(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, task);
    if (!call->is_abandoned)
        begin(call);
    go_back(call);
}

static void step(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->taken = 0;
    if (!call->is_abandoned && clock_steady() < call->deadline)
        call->next = call->job->step(call, call->state, &call->step_error);
    go_back(call);
}

static void destroy_job(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->job->destroy(call->state);
    go_back(call);
}

/* ---- On the loop: ending. ---- */

static void conclude(struct call *call, enum grpc_code code, const struct error *err) {
    if (call->phase >= PHASE_ENDING)
        return;
    call->phase = PHASE_ENDING;
    call->code = code;
    if (err)
        call->error = *err;
    input_close(call);
}

static void fail(struct call *call, const struct error *err) {
    conclude(call, grpc_code_of(err->status), err);
}

/* Whether the job exists, and `begin` and `destroy` are not at work on it. */
static bool has_job(const struct call *call) {
    return call->has_begun && call->job && !call->is_destroyed;
}

static void abandon(struct call *call, enum grpc_code code, const struct error *err) {
    if (call->phase >= PHASE_ENDING)
        return;
    call->is_abandoned = true;
    conclude(call, code, err);
    if (call->is_away && call->is_queued && seat_withdraw(&call->seat, call->work, &call->task))
        call->is_away = false;
    if (has_job(call) && call->job->cancel)
        call->job->cancel(call->state);
}

/* Before the client hears, and so before its next call. */
static void leave(struct call *call) {
    input_free(call);
    seat_leave(&call->metered_seat);
    if (!call->is_counted)
        return;
    call->service->calls--;
    seat_holding(&call->seat, STOCK_FLIGHT_CALLS)->amount--;
}

static void wind_up(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    bool is_held = call->holds > 0;
    if (call->held_error.status && call->code == GRPC_OK) {
        call->error = call->held_error;
        call->code = grpc_code_of(call->error.status);
    }
    pthread_mutex_unlock(&call->mutex);
    if (is_held || call->is_away)
        return;
    if (has_job(call) && call->job->destroy) {
        /* Without waiting for the tenant's turn, since it may hold a lock. */
        call->is_away = call->is_destroyed = true;
        call->is_queued = false;
        call->task.run = destroy_job;
        pool_submit(shares_pool(call->service->config.shares, WORK_INGEST), &call->task);
        return;
    }
    call->phase = PHASE_OVER;
    leave(call);
    output_end(call);
}

static void free_if_unused(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    bool is_poked = call->is_poked;
    pthread_mutex_unlock(&call->mutex);
    if (is_poked || !call->is_closed || call->input.is_waiting)
        return;
    exchange_release(call->exchange);
    login_free(call);
    output_free(call);
    arena_free(&call->arena);
    pthread_mutex_destroy(&call->mutex);
    free(call);
    metric_add(&in_flight, -1);
}

/* ---- On the loop: running. ---- */

static void send_away(struct call *call, void (*run)(struct task *task), enum work work) {
    call->is_away = true;
    call->is_queued = !call->method->is_public;
    call->work = work;
    call->task.run = run;
    if (call->is_queued)
        seat_run(&call->seat, work, &call->task);
    else
        pool_submit(shares_pool(call->service->config.shares, work), &call->task);
}

static enum status take_place(struct call *call, struct error *err) {
    if (seat_take_uncounted(call->service->config.shares, &call->user, &call->seat, err))
        return error_status(err);
    struct holding *own = seat_holding(&call->seat, STOCK_FLIGHT_CALLS);
    if (!fair_allows(own->contended ? own->amount : 0, call->service->calls, GRPC_MAX_CALLS))
        return error_set(err, STATUS_BUSY, "%zu of this tenant's calls are already in flight",
                         (size_t)own->amount);
    own->amount++;
    call->service->calls++;
    call->is_counted = true;
    return STATUS_OK;
}

static void admit(struct call *call) {
    struct error err;
    if (!call->method->is_public && (login_give_pass(call, &err) || take_place(call, &err))) {
        fail(call, &err);
        return;
    }
    login_free(call);
    call->phase = PHASE_OPENING;
    input_init(call);
}

static void take_outcome(struct call *call) {
    if (call->is_beginning) {
        call->has_begun = true;
        call->input.is_metered = call->metered_seat.share != NULL;
    }
    call->is_beginning = false;
    if (call->next == CALL_FAILED)
        fail(call, &call->step_error);
    else if (call->next == CALL_DONE)
        conclude(call, GRPC_OK, NULL);
    else if (call->phase == PHASE_SIGNING_IN)
        admit(call);
}

static void came_back(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, task);
    call->is_away = false;
    take_outcome(call);
    call_advance(call);
}

static void try_to_begin(struct call *call) {
    struct error err = {0};
    pthread_mutex_lock(&call->mutex);
    const struct grpc_message *first = call->first;
    bool is_heavy = first && (first->is_compressed || first->fields.size > MAX_LOOP_REQUEST);
    if (call->input_error.status)
        err = call->input_error;
    pthread_mutex_unlock(&call->mutex);
    if (!first && call->method->input != GRPC_ANY_MESSAGES) {
        if (!err.status && call->is_stopping)
            error_format(&err, STATUS_UNAVAILABLE, "the server is stopping");
        if (err.status)
            fail(call, &err);
        return;
    }
    call->phase = PHASE_RUNNING;
    call->is_beginning = true;
    if (is_heavy) {
        send_away(call, begin_away, WORK_INGEST);
    } else {
        begin(call);
        take_outcome(call);
    }
}

static void try_to_step(struct call *call) {
    struct error err = {0};
    pthread_mutex_lock(&call->mutex);
    bool is_due = call->next == CALL_AGAIN || call->is_woken;
    bool can_step = is_due && !call->is_suspended && output_has_room(call);
    if (call->held_error.status)
        err = call->held_error;
    else if (call->input_error.status && !is_due && call->holds == 0)
        err = call->input_error;
    call->is_woken &= !can_step;
    pthread_mutex_unlock(&call->mutex);
    if (err.status)
        fail(call, &err);
    else if (can_step)
        send_away(call, step, call->next_work);
}

void call_advance(struct call *call) {
    struct error err;
    if (call->phase < PHASE_ENDING && call->deadline < INT64_MAX &&
        clock_steady() >= call->deadline) {
        error_format(&err, STATUS_TIMED_OUT, "the call's deadline has passed");
        abandon(call, GRPC_DEADLINE_EXCEEDED, &err);
    }
    if (call->phase == PHASE_OPENING || call->phase == PHASE_RUNNING)
        input_advance(call);
    if (call->phase == PHASE_OPENING)
        try_to_begin(call);
    if (call->phase == PHASE_RUNNING || call->phase == PHASE_ENDING)
        output_flush(call);
    if (call->phase == PHASE_RUNNING && !call->is_away)
        try_to_step(call);
    if (call->phase == PHASE_ENDING)
        wind_up(call);
    if (call->phase == PHASE_OVER)
        free_if_unused(call);
}

static void poked(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, poke);
    pthread_mutex_lock(&call->mutex);
    call->is_poked = false;
    pthread_mutex_unlock(&call->mutex);
    call_advance(call);
}

/* ---- On the loop: the exchange. ---- */

static void on_drained(void *state) {
    call_advance(state);
}

static void on_stopping(void *state) {
    struct call *call = state;
    if (!atomic_exchange(&call->is_stopping, true))
        call_wake(call);
}

static enum status check(struct call *call, struct error *err) {
    if (!call->method->is_public) {
        seat_refresh(&call->seat);
        if (control_admit(call->service->config.control, &call->user, err))
            return error_status(err);
    }
    return has_job(call) && call->job->check ? call->job->check(call->state, err) : STATUS_OK;
}

static void on_tick(void *state) {
    struct call *call = state;
    struct error err;
    if (call->phase == PHASE_OPENING || call->phase == PHASE_RUNNING) {
        input_tick(call);
        if (check(call, &err))
            abandon(call, grpc_code_of(err.status), &err);
    }
    call_advance(call);
}

static void on_closed(void *state) {
    struct call *call = state;
    struct error err;
    call->is_closed = true;
    error_format(&err, STATUS_CANCELLED, "the client has left");
    abandon(call, GRPC_CANCELLED, &err);
    call_advance(call);
}

static enum status read_headers(struct call *call, struct error *err) {
    const char *encoding = call_header(call, "grpc-encoding");
    int64_t timeout;
    if (grpc_read_timeout(call_header(call, "grpc-timeout"), &timeout, err) ||
        grpc_read_encoding(encoding, &call->takes_compressed, err))
        return error_status(err);
    call->deadline = timeout < 0 ? INT64_MAX : clock_steady() + timeout;
    /* Every client accepts gzip, but only one that sends it thinks its network slow. */
    if ((call->compresses = encoding && strcmp(encoding, "gzip") == 0))
        call_add_header(call, "grpc-encoding", encoding);
    return STATUS_OK;
}

static enum status sign_in(struct call *call, struct error *err) {
    bool needs_hashing = false;
    if (!call->method->is_public && login_begin(call, &needs_hashing, err))
        return error_status(err);
    if (!needs_hashing) {
        admit(call);
        return STATUS_OK;
    }
    call->task.run = hash_password;
    call->is_away =
        shares_queue_login(call->service->config.shares, call->user.address, &call->task);
    return call->is_away
               ? STATUS_OK
               : error_set(err, STATUS_BUSY, "too many passwords are waiting to be checked");
}

void call_open(struct grpc_service *service, const struct grpc_method *method,
               struct exchange *exchange) {
    static const struct exchange_handler handler = {.body = input_take,
                                                    .room = input_room,
                                                    .end = input_end,
                                                    .drained = on_drained,
                                                    .stopping = on_stopping,
                                                    .tick = on_tick,
                                                    .closed = on_closed};
    struct call *call = calloc(1, sizeof *call);
    struct error err;
    if (!call) {
        grpc_end(exchange, NULL, 0, grpc_code_of(error_no_memory(&err)), &err);
        return;
    }
    call->service = service;
    call->method = method;
    call->exchange = exchange;
    call->loop = net_connection_loop(exchange_connection(exchange));
    call->poke.run = poked;
    pthread_mutex_init(&call->mutex, NULL);
    metric_add(&in_flight, 1);
    exchange_attach(exchange, &handler, call);
    if (read_headers(call, &err) || sign_in(call, &err))
        fail(call, &err);
    call_advance(call);
}
