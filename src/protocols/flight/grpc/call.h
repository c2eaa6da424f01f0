/* One gRPC call, whose work is done in steps on the tenant's workers. Between steps it holds no
 * thread. The call does the rest: framing, flow control, memory, the deadline, and the status.
 *
 * A method's `begin` may run on the loop, so it must not block. It fails, or attaches a job, or
 * else has answered with call_reply. Unless stated, the calls below are for `begin` and the job. */
#pragma once

#include "protocols/flight/grpc/message.h"
#include "protocols/flight/grpc/protobuf.h"
#include "sql/shares/seat.h"

struct call;

enum call_next {
    CALL_AGAIN,  /* step again after others' turns, once the client has taken most of the output */
    CALL_WAIT,   /* step again after a message, the end of input, call_wake or a completion */
    CALL_DONE,   /* end with OK */
    CALL_FAILED, /* end with `err`, after what has been sent */
};

struct call_job {
    /* On a worker, one at a time. It may also run with nothing new, and never runs once the client
     * has left or the deadline has passed. While the client is far behind in reading, it waits. */
    enum call_next (*step)(struct call *call, void *state, struct error *err);
    /* May be NULL. On the loop, perhaps during a step, which should then return soon: nobody wants
     * the answer. At most once, and never after `destroy` has started. Must not block. */
    void (*cancel)(void *state);
    /* May be NULL. On the loop about once a second, perhaps during a step. A failure ends the call
     * wherever it is waiting, as if the client had left. Must not block. */
    enum status (*check)(void *state, struct error *err);
    /* May be NULL. Exactly once, on a worker that does not wait for the tenant's turn, after the
     * last step and every completion. After CALL_DONE or CALL_FAILED the client hears the status
     * only when this has returned, so that its next call finds everything let go. May block
     * briefly. */
    void (*destroy)(void *state);
};

/* From `begin`, which must then succeed. The first step follows. */
void call_attach(struct call *call, const struct call_job *job, void *state, enum work work);
/* From a step: where the later ones run. */
void call_set_work(struct call *call, enum work work);

/* Any thread, until `destroy` returns. Does not block. */
void call_wake(struct call *call);
/* For work that reports later: `destroy` waits until each hold has had its call_release, which
 * wakes the call too. Releasing is for any thread, and must be the last use of the job's state. */
void call_hold(struct call *call);
void call_release(struct call *call);
/* A hold as a completion, for one piece of work at a time, such as session_settle. No step runs
 * until it has reported, and if that is a failure the call ends with it. Return CALL_WAIT, or else
 * run it yourself. */
struct completion call_suspend(struct call *call);

/* ---- The request. All of it is borrowed until `destroy` returns. ---- */

const struct user *call_user(const struct call *call);
/* Unique to the Handshake whose token the call carries; 0 for other credentials. */
uint64_t call_login(const struct call *call);
/* Whether that was before the server last started. */
bool call_login_is_inherited(const struct call *call);
/* NULL if it is absent. */
const char *call_header(const struct call *call, const char *name);
/* A cookie's value, from any of the cookie headers; empty if there is none. */
struct bytes call_cookie(const struct call *call, const char *name);
/* Lives as long as the call. */
struct arena *call_arena(struct call *call);
/* protobuf_decode into that arena, at the cost of the memory for requests. */
MUST_CHECK enum status call_decode(struct call *call, const ProtobufCMessageDescriptor *type,
                                   struct bytes input, void *out, struct error *err);
/* Does not count as a connection, since a session does. */
struct seat *call_seat(struct call *call);
/* For a write that has no session: the call counts as a connection, and its input towards the
 * tenant's rate, by which it is paced. From `begin`. */
MUST_CHECK enum status call_meter(struct call *call, struct error *err);

/* The next message of a method that takes several, starting with the first; or NULL for now, which
 * it also is once a step has had its fill. The client is held up while too many have not been given
 * to call_discard. */
struct grpc_message *call_receive(struct call *call);
/* Any thread. Frees it; batches may go on holding its block. Accepts NULL. */
void call_discard(struct call *call, struct grpc_message *message);
/* Whether the client has finished sending, and call_receive has given everything. Input that breaks
 * off or is malformed never ends: the call fails once the job waits with nothing held. */
bool call_input_ended(struct call *call);
/* For a job that would sooner end the call itself: fails once call_receive has given everything
 * before such a fault. */
MUST_CHECK enum status call_check_input(struct call *call, struct error *err);
/* Whether the job should finish what it has taken and wait for no more input. */
bool call_is_stopping(const struct call *call);

/* ---- The response. Any thread, until `destroy` returns; nothing blocks. ---- */

/* Copies both. Only before the first message, and for at most four. */
void call_add_header(struct call *call, const char *name, const char *value);
void call_reply(struct call *call, const ProtobufCMessage *message);
/* Takes the contents, which are whole messages, each between grpc_open_frame and _close_frame. */
void call_send(struct call *call, struct buffer *frames);

/* Whether the client has left much unread. The call is woken when it catches up. */
bool call_is_behind(struct call *call);

/* Returns what the other takes. */
size_t grpc_open_frame(struct buffer *out);
void grpc_close_frame(struct buffer *out, size_t start);
