/* A call's messages, from the socket to the job. A message is read only once there is memory for
 * all of it; until then the stream's window stays shut, which is what slows the client. */
#include "base/clock.h"
#include "protocols/flight/grpc/state.h"

#define LARGE_MESSAGE (64 * KIB)
/* What the least message costs, with its block. */
#define MESSAGE_OVERHEAD (BLOCK_ALIGNMENT + 256)
/* One call reads this far ahead of its job, or else two messages. */
#define READ_AHEAD (8 * MIB)
/* A step gives way after this much, even if its job finds no work in the messages. */
#define STEP_SIZE (16 * MIB)
/* While others wait for memory, a call that holds some must keep filling it at this pace. */
#define LEAST_PROGRESS (64 * KIB)
/* Of a request that anybody may send. */
#define MAX_PUBLIC_SIZE KIB
/* A handshake waits for its client to read, and must hold no large message meanwhile. */
#define MAX_HANDSHAKE_SIZE (32 * KIB)
enum {
    PROGRESS_TICKS = 3,
    PUBLIC_TICKS = 3, /* for its message, which holds no more than a refused call does */
};

/* ---- Memory. Any thread. ---- */

static struct holding *small_holding(const struct call *call) {
    return seat_holding(&call->seat, STOCK_FLIGHT_SMALL);
}

/* Public calls' messages are tiny, so those are not counted. */
static size_t charge_for(const struct call *call, size_t size) {
    return call->method->is_public ? 0 : size + MESSAGE_OVERHEAD;
}

static void give_back(struct call *call, size_t charge) {
    if (charge >= LARGE_MESSAGE)
        quota_give(&call->service->large_messages, call->input.waiter.tenant, charge);
    else if (charge > 0)
        quota_give(&call->service->small_messages, small_holding(call), charge);
}

/* With the mutex held. */
static size_t *tally_of(struct call *call, size_t charge) {
    return charge >= LARGE_MESSAGE ? &call->held_large : &call->held_small;
}

static bool take_at_once(struct call *call, size_t charge, size_t held) {
    if (charge >= LARGE_MESSAGE)
        return quota_take(&call->service->large_messages, call->input.waiter.tenant, charge, held);
    return charge == 0 ||
           quota_take(&call->service->small_messages, small_holding(call), charge, held);
}

static enum status refuse_for_memory(struct error *err) {
    return error_set(err, STATUS_BUSY, "the memory for Flight's requests is all in use: try again");
}

/* ---- The job's side. ---- */

static void record_failure(struct call *call, const struct error *err) {
    pthread_mutex_lock(&call->mutex);
    call->input_error = *err;
    call->is_woken = true;
    call_unlock_and_poke(call);
}

static enum status inflate_message(struct call *call, struct grpc_message *message,
                                   struct error *err) {
    if (deframer_inflate(&call->input.deframer, message, err))
        return error_status(err);
    size_t before = message->charge;
    size_t after = charge_for(call, message->fields.size + message->body.size);
    if (!take_at_once(call, after,
                      (before >= LARGE_MESSAGE) == (after >= LARGE_MESSAGE) ? before : 0))
        return refuse_for_memory(err);
    give_back(call, before);
    pthread_mutex_lock(&call->mutex);
    *tally_of(call, before) -= before;
    *tally_of(call, after) += message->charge = after;
    call->inflated += after - MIN(after, before);
    pthread_mutex_unlock(&call->mutex);
    return STATUS_OK;
}

static struct grpc_message *pop(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    struct grpc_message *message = call->first;
    if (message) {
        call->first = message->next;
        message->next = NULL;
    }
    pthread_mutex_unlock(&call->mutex);
    return message;
}

void call_discard(struct call *call, struct grpc_message *message) {
    if (!message)
        return;
    size_t charge = message->charge;
    grpc_message_free(message);
    give_back(call, charge);
    pthread_mutex_lock(&call->mutex);
    call->held_count--;
    *tally_of(call, charge) -= charge;
    if (call->wants_room)
        call_unlock_and_poke(call);
    else
        pthread_mutex_unlock(&call->mutex);
}

static void discard_all(struct call *call) {
    for (struct grpc_message *message; (message = pop(call));)
        call_discard(call, message);
}

struct grpc_message *call_receive(struct call *call) {
    if (call->taken >= STEP_SIZE) {
        call_wake(call);
        return NULL;
    }
    struct grpc_message *message = pop(call);
    struct error err;
    if (!message || !message->is_compressed || !inflate_message(call, message, &err)) {
        call->taken += message ? message->charge : 0;
        return message;
    }
    call_discard(call, message);
    record_failure(call, &err); /* first, so that the loop adds no more */
    discard_all(call);
    return NULL;
}

bool call_input_ended(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    bool ended = call->has_all_input && !call->first && !call->input_error.status;
    pthread_mutex_unlock(&call->mutex);
    return ended;
}

enum status call_check_input(struct call *call, struct error *err) {
    pthread_mutex_lock(&call->mutex);
    enum status status = call->first ? STATUS_OK : call->input_error.status;
    if (status)
        *err = call->input_error;
    pthread_mutex_unlock(&call->mutex);
    return status;
}

enum status input_peek(struct call *call, const struct grpc_message **out, struct error *err) {
    struct grpc_message *message = pop(call);
    enum status status = message->is_compressed ? inflate_message(call, message, err) : STATUS_OK;
    pthread_mutex_lock(&call->mutex);
    if (!(message->next = call->first))
        call->last = message;
    *out = call->first = message;
    pthread_mutex_unlock(&call->mutex);
    return status;
}

enum status call_decode(struct call *call, const ProtobufCMessageDescriptor *type,
                        struct bytes input, void *out, struct error *err) {
    size_t size;
    if (protobuf_decode_counted(type, input, &call->arena, out, &size, err))
        return error_status(err);
    if (call->method->is_public)
        return STATUS_OK;
    if (!quota_take(&call->service->small_messages, small_holding(call), size, call->kept))
        return refuse_for_memory(err);
    call->kept += size;
    return STATUS_OK;
}

/* ---- The loop's side. ---- */

/* Not by pausing: the window may be open for all of a large message, which would fill the backlog
 * that calls share. */
void input_close(struct call *call) {
    struct call_input *in = &call->input;
    if (in->is_waiting && quota_stop_waiting(&call->service->large_messages, &in->waiter))
        in->is_waiting = false;
    in->is_finished = true;
    deframer_free(&in->deframer);
    give_back(call, in->charge);
    in->charge = 0;
    exchange_resume(call->exchange);
}

/* The messages before it are still the job's to take. */
static void fail(struct call *call, const struct error *err) {
    input_close(call);
    pthread_mutex_lock(&call->mutex);
    if (!call->input_error.status)
        call->input_error = *err;
    call->is_woken = true;
    call_unlock_and_poke(call);
}

static void meter(struct call *call) {
    struct call_input *in = &call->input;
    if (!in->is_metered)
        return;
    pthread_mutex_lock(&call->mutex);
    in->received += call->inflated;
    call->inflated = 0;
    pthread_mutex_unlock(&call->mutex);
    seat_charge(&call->metered_seat, in->received - in->metered);
    in->metered = in->received;
    in->is_paced = seat_pause(&call->metered_seat) > 0;
}

static void deliver(struct call *call) {
    struct call_input *in = &call->input;
    struct grpc_message *message = deframer_take(&in->deframer);
    message->charge = in->charge;
    in->has_message = true;
    pthread_mutex_lock(&call->mutex);
    if (call->input_error.status) {
        pthread_mutex_unlock(&call->mutex);
        grpc_message_free(message);
        input_close(call);
        return;
    }
    *(call->first ? &call->last->next : &call->first) = message;
    call->last = message;
    call->held_count++;
    *tally_of(call, in->charge) += in->charge;
    in->charge = 0;
    call->is_woken = true;
    call_unlock_and_poke(call);
    meter(call);
}

static void open_message(struct call *call, size_t charge) {
    struct call_input *in = &call->input;
    struct error err;
    in->charge = charge;
    in->ticks = 0;
    in->received_at_check = in->received;
    if (in->is_finished)
        input_close(call);
    else if (deframer_open(&in->deframer, &err))
        fail(call, &err);
    else if (in->deframer.stage == DEFRAMER_WHOLE)
        deliver(call);
}

static void stop_waiting(struct task *task) {
    struct call *call = CONTAINER_OF(task, struct call, input.granted);
    call->input.is_waiting = false;
    open_message(call, call->input.waiter.size);
    call_advance(call);
}

static void memory_granted(void *context, const struct error *err) {
    (void)err;
    struct call *call = context;
    net_post(call->loop, &call->input.granted);
}

static enum status check_message(const struct call *call, struct error *err) {
    if (call->input.deframer.prefix[0] && !call->takes_compressed)
        return error_set(err, STATUS_MALFORMED,
                         "a message is compressed, but the call has no grpc-encoding");
    if (call->input.has_message && call->method->input == GRPC_ONE_MESSAGE)
        return error_set(err, STATUS_MALFORMED, "this method takes only one message");
    return STATUS_OK;
}

/* For a message whose size is known. */
static void seek_room(struct call *call) {
    struct call_input *in = &call->input;
    struct error err;
    if (check_message(call, &err)) {
        fail(call, &err);
        return;
    }
    if (in->is_waiting || in->is_paced)
        return;
    size_t charge = charge_for(call, in->deframer.left);
    pthread_mutex_lock(&call->mutex);
    size_t held_small = call->held_small;
    bool is_ahead = call->held_count >= 2 && held_small + call->held_large >= READ_AHEAD;
    call->wants_room = true; /* until there is, so that no discard goes unnoticed */
    pthread_mutex_unlock(&call->mutex);
    in->waiter.size = charge;
    if (is_ahead || (charge < LARGE_MESSAGE && !take_at_once(call, charge, held_small)))
        return;

    pthread_mutex_lock(&call->mutex);
    call->wants_room = false;
    pthread_mutex_unlock(&call->mutex);
    in->ticks = 0;
    if (charge < LARGE_MESSAGE || quota_take_or_wait(&call->service->large_messages, &in->waiter))
        open_message(call, charge);
    else
        in->is_waiting = true;
}

static bool can_read(const struct call *call) {
    return call->input.deframer.stage != DEFRAMER_SIZED;
}

void input_take(void *state, struct bytes *input) {
    struct call *call = state;
    struct call_input *in = &call->input;
    if (in->is_finished) {
        *input = (struct bytes){0};
        return;
    }
    size_t before = input->size;
    struct error err;
    enum status status = deframer_feed(&in->deframer, input, &err);
    in->received += before - input->size;
    if (status)
        fail(call, &err);
    else if (in->deframer.stage == DEFRAMER_WHOLE)
        deliver(call);
    else if (in->deframer.stage == DEFRAMER_SIZED)
        seek_room(call);
    if (!can_read(call))
        exchange_pause(call->exchange);
}

void input_advance(struct call *call) {
    if (call->input.deframer.stage == DEFRAMER_SIZED)
        seek_room(call);
    if (can_read(call))
        exchange_resume(call->exchange);
}

struct net_room input_room(void *state) {
    return deframer_room(&((struct call *)state)->input.deframer);
}

void input_end(void *state) {
    struct call *call = state;
    struct error err;
    if (call->input.is_finished)
        return;
    if (!deframer_is_between_messages(&call->input.deframer)) {
        error_format(&err, STATUS_MALFORMED, "the call's input ends inside a message");
        fail(call, &err);
    } else if (!call->input.has_message && call->method->input != GRPC_ANY_MESSAGES) {
        error_format(&err, STATUS_MALFORMED, "the call has no message");
        fail(call, &err);
    } else {
        call->input.is_finished = true;
        pthread_mutex_lock(&call->mutex);
        call->has_all_input = call->is_woken = true;
        call_unlock_and_poke(call);
    }
}

void input_tick(struct call *call) {
    struct call_input *in = &call->input;
    struct error err;
    meter(call);
    in->ticks++;
    if (call->method->is_public && !in->has_message && in->ticks >= PUBLIC_TICKS) {
        error_format(&err, STATUS_UNAVAILABLE, "the call's message took too long to arrive");
        fail(call, &err);
    }
    if (in->is_waiting) {
        if ((uint64_t)in->ticks * EXCHANGE_TICK_MILLIS > call->service->config.idle_millis &&
            refuse_for_memory(&err))
            fail(call, &err);
        return;
    }
    if (in->charge < LARGE_MESSAGE || in->ticks < PROGRESS_TICKS)
        return;
    if (in->received - in->received_at_check < LEAST_PROGRESS &&
        quota_is_wanted(&call->service->large_messages, in->waiter.tenant)) {
        error_format(&err, STATUS_BUSY,
                     "the call stalled inside a message while others needed its memory");
        fail(call, &err);
    }
    in->ticks = 0;
    in->received_at_check = in->received;
}

void input_init(struct call *call) {
    struct call_input *in = &call->input;
    in->deframer.splits_body = call->method->input == GRPC_FLIGHT_DATA;
    in->deframer.max_message_size = MAX_PUBLIC_SIZE;
    if (call->method->is_public)
        return;
    in->deframer.max_message_size = call->method->input == GRPC_ANY_MESSAGES
                                        ? MAX_HANDSHAKE_SIZE
                                        : call->service->config.max_message_size;
    in->waiter.tenant = seat_holding(&call->seat, STOCK_FLIGHT_LARGE);
    in->waiter.granted = (struct completion){memory_granted, call};
    in->granted.run = stop_waiting;
    struct holding *backlog = seat_holding(&call->seat, STOCK_BACKLOG);
    if (backlog->contended)
        exchange_share_backlog(call->exchange, &backlog->amount);
}

void input_free(struct call *call) {
    meter(call);
    discard_all(call);
    if (call->kept > 0)
        quota_give(&call->service->small_messages, small_holding(call), call->kept);
    call->kept = 0;
}
