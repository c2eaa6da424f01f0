/* The inside of a call. Its loop makes every decision: other threads change what the mutex guards,
 * and poke it. The mutex is never held with another. */
#pragma once

#include "auth/credentials.h"
#include "protocols/flight/grpc/deframer.h"
#include "protocols/flight/grpc/headers.h"
#include "protocols/flight/grpc/service.h"

enum call_phase {
    PHASE_SIGNING_IN,
    PHASE_OPENING, /* until the method can begin */
    PHASE_RUNNING,
    PHASE_ENDING, /* the outcome is known, and the job is yet to be destroyed */
    PHASE_OVER,
};

/* The loop's side of reading. */
struct call_input {
    struct deframer deframer;
    size_t charge;    /* of the deframer's message */
    bool is_finished; /* nothing more will be read */
    bool has_message;
    bool is_metered, is_paced; /* the second until a tick finds it within the tenant's rate */
    uint64_t received, metered, received_at_check;
    struct quota_waiter waiter;
    struct task granted;
    bool is_waiting; /* in the quota's queue, or `granted` is on its way */
    unsigned ticks;
};

struct call {
    /* Fixed once the method begins. */
    struct grpc_service *service;
    const struct grpc_method *method;
    struct exchange *exchange;
    struct net_loop *loop;
    struct user user;
    uint64_t login;
    int64_t pass_expiry; /* 0 for other credentials */
    struct seat seat;
    int64_t deadline;      /* in clock_steady time */
    bool takes_compressed; /* messages */
    bool compresses;

    /* The loop's. */
    enum call_phase phase;
    bool is_away;   /* `task` is with a worker, */
    bool is_queued; /* to which it went by the seat, as this kind of work */
    enum work work;
    bool is_counted, is_beginning, has_begun, is_destroyed;
    bool is_closed;      /* the exchange has said so */
    enum grpc_code code; /* with `error`, from PHASE_ENDING */
    struct error error;
    struct call_input input;
    struct task poke;

    /* Whoever runs the task's. */
    struct task task;
    struct credentials credentials;
    const struct directory *directory; /* from before they were checked */
    const struct call_job *job;
    void *state;
    enum work next_work;
    struct seat metered_seat; /* zeroed without call_meter; the loop's after `begin` */
    enum call_next next;
    struct error step_error;
    struct arena arena;
    size_t kept;  /* of the memory for small messages, on the arena's account */
    size_t taken; /* of messages, by this step */

    atomic_bool is_abandoned, is_stopping;

    pthread_mutex_t mutex; /* guards the rest */
    struct grpc_message *first, *last;
    size_t held_count, held_small, held_large; /* of messages that are yet to be discarded */
    uint64_t inflated;                         /* and not yet metered */
    bool has_all_input, wants_room;
    struct error input_error; /* STATUS_OK if there is none; likewise the next */
    struct error held_error;
    size_t holds;
    bool is_suspended, is_woken, is_poked;
    struct buffer outbox;
    struct header headers[GRPC_MAX_EXTRA_HEADERS]; /* each value is allocated */
    size_t header_count;
};

/* call.c */
/* For a request whose headers are in order. */
void call_open(struct grpc_service *service, const struct grpc_method *method,
               struct exchange *exchange);
/* On the loop: does whatever is now due. May free the call. */
void call_advance(struct call *call);
/* Unlocks the mutex, and has the loop advance. */
void call_unlock_and_poke(struct call *call);

/* login.c. On the loop. */
/* Sets the user, unless *needs_hashing: then queue login_hash. */
MUST_CHECK enum status login_begin(struct call *call, bool *needs_hashing, struct error *err);
/* On a worker. */
MUST_CHECK enum status login_hash(struct call *call, struct error *err);
/* Once signed in: unless the call came with a pass that has half of its life left. */
MUST_CHECK enum status login_give_pass(struct call *call, struct error *err);
/* Safe to repeat. */
void login_free(struct call *call);

/* input.c. On the loop, unless stated. */
void input_init(struct call *call);
void input_take(void *state, struct bytes *input);
struct net_room input_room(void *state);
void input_end(void *state);
void input_tick(struct call *call);
/* Resumes reading if there is room again. */
void input_advance(struct call *call);
/* Discards the rest. Safe to repeat. */
void input_close(struct call *call);
/* For `begin`: the first message, still to be received. */
MUST_CHECK enum status input_peek(struct call *call, const struct grpc_message **out,
                                  struct error *err);
/* Once the job is gone. */
void input_free(struct call *call);

/* output.c. On the loop. */
/* Passes on what waits, if the client has taken the rest. */
void output_flush(struct call *call);
void output_end(struct call *call);
/* With the mutex held: whether a step may add more. */
bool output_has_room(const struct call *call);
void output_free(struct call *call);
