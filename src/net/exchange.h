/* One HTTP request and its response, each streamed, the same over HTTP/1.1 and HTTP/2.
 *
 * An exchange belongs to its connection's loop: make every call there. Handlers are never called
 * from inside an exchange_* call. Once the response has ended, or the client has left, calls are
 * allowed and do nothing. */
#pragma once

#include <stdatomic.h>

#include "net/net.h"

#define EXCHANGE_MAX_HEAD_SIZE (32 * KIB) /* the target, names and values; trailers count too */
#define EXCHANGE_UNKNOWN_LENGTH UINT64_MAX
enum {
    EXCHANGE_MAX_HEADERS = 100,
    EXCHANGE_MAX_STREAMS = 128, /* open at once on one HTTP/2 connection */
    EXCHANGE_MAX_RESPONSE_HEADERS = 16,
    EXCHANGE_TICK_MILLIS = 1000,
};

struct exchange;

/* Listen with `exchange_net_handler`, and one of these as the context. */
struct exchange_service {
    /* A request's head has arrived. Respond at once, or attach a handler. */
    void (*begin)(struct exchange_service *service, struct exchange *exchange);
    /* Must respond with `status` to a request that broke the protocol, a limit or a time-out. */
    void (*refuse)(struct exchange *exchange, int status, const char *reason);
    bool refuses_late;      /* even once the response has started, which it must then end */
    uint64_t header_millis; /* for a head to arrive */
    uint64_t idle_millis;   /* for a client that is being waited for to send or read anything */
    /* Input that was already on its way when its exchange paused is kept for it. Past this total,
     * the exchange that needs more is refused with 429. */
    size_t max_backlog;
    atomic_size_t backlog; /* starts at 0 */
};

extern const struct net_handler exchange_net_handler;

/* `closed` is required, and so are `body` and `end` if exchange_resume is ever called. */
struct exchange_handler {
    /* Consumes from the front of *input, which is borrowed: all of it, unless it pauses or ends
     * the exchange. */
    void (*body)(void *state, struct bytes *input);
    /* Where the next bytes of the body are wanted. They may then reach `body` already in place. On
     * HTTP/2 the stream's window grows by the room's size. */
    struct net_room (*room)(void *state);
    /* The whole body has been consumed. */
    void (*end)(void *state);
    /* Everything given to exchange_send has left. */
    void (*drained)(void *state);
    /* After `end`: the client shut down its side, so it has probably gone. At most once. */
    void (*hangup)(void *state);
    /* The server is stopping, so a response that would never end must end now. */
    void (*stopping)(void *state);
    /* About every EXCHANGE_TICK_MILLIS. */
    void (*tick)(void *state);
    /* The last call, made exactly once: the response has ended or the client has left. Answer it
     * with exchange_release, at once or when pending work has come back. */
    void (*closed)(void *state);
};

/* Replaces any earlier handler, which hears nothing more. Only from `begin`, or before `closed`. */
void exchange_attach(struct exchange *exchange, const struct exchange_handler *handler,
                     void *state);
void exchange_release(struct exchange *exchange);
/* False from the moment that `closed` is due. */
bool exchange_is_open(const struct exchange *exchange);
/* For its loop and its peer's address. */
const struct net_connection *exchange_connection(const struct exchange *exchange);
struct exchange_service *exchange_service_of(const struct exchange *exchange);

/* ---- The request. ---- */

/* The first header of that name in any case, or NULL; it lives as long as the exchange. ":method"
 * and ":path" are there on both versions. */
const char *exchange_header(const struct exchange *exchange, const char *name);
/* The last value of that cookie in any header, which lives as long; empty if there is none. */
struct bytes exchange_cookie(const struct exchange *exchange, const char *name);
/* The body's announced size, which is enforced, or EXCHANGE_UNKNOWN_LENGTH. */
uint64_t exchange_length(const struct exchange *exchange);

/* An exchange starts paused, and its first resume answers "Expect: 100-continue". A pause slows
 * only this request, never its neighbours on the connection. */
void exchange_resume(struct exchange *exchange);
void exchange_pause(struct exchange *exchange);
/* Counts its backlog in *total too, which may reach only half of `max_backlog`. Borrows that for as
 * long as the exchange lives. At most once. */
void exchange_share_backlog(struct exchange *exchange, atomic_size_t *total);

/* ---- The response. It may come before the body has been read, and still reaches the client. ----
 */

/* The name is in lower case. Neither may hold a line break. */
struct header {
    const char *name, *value;
};

/* A whole response. Takes the contents of `body`; a buffer that has failed breaks the response. */
void exchange_respond(struct exchange *exchange, int status, const struct header *headers,
                      size_t count, struct buffer *body);

/* A response of unknown length: exchange_start, any exchange_send, then _finish or _break. */
void exchange_start(struct exchange *exchange, int status, const struct header *headers,
                    size_t count);
bool exchange_has_started(const struct exchange *exchange);
/* Takes the contents of `data`. `drained` or `closed` will follow. */
void exchange_send(struct exchange *exchange, struct buffer *data);
/* The bytes that the client has yet to take. */
size_t exchange_queued(const struct exchange *exchange);
void exchange_finish(struct exchange *exchange, const struct header *trailers, size_t count);
/* Sends what is queued, then fails the response in a way that the client must notice. Allowed
 * before exchange_start too. */
void exchange_break(struct exchange *exchange);
/* After either: gives up on the client if it has yet to take all of the response. */
void exchange_drop_if_stalled(struct exchange *exchange);
/* For a response that its client may well fall behind: see net_limit_unsent. */
void exchange_limit_unsent(struct exchange *exchange);
