/* A few event loops that own every socket and never block.
 *
 * A connection belongs to one loop for life. Its handler is called only there, and never from
 * inside a net_* call; the calls that take a connection may be made only there. Handlers see plain
 * bytes and no descriptor, and TLS goes beneath them. */
#pragma once

#include "base/buffer.h"
#include "base/pool.h"

enum {
    NET_DEFAULT_MAX_CONNECTIONS = 20000,
    NET_DEFAULT_HANDSHAKE_MILLIS = 30 * 1000,
    NET_MAX_BINDING_SIZE = 64,
    NET_ADDRESS_SIZE = 56, /* "[<IPv6>]:<port>", terminated */
    NET_HOST_SIZE = 256,
    NET_LINGER_MILLIS = 5000 /* see net_close */
};

struct certificate;
struct net;
struct net_loop;
struct net_listener;
struct net_connection;

struct net_config {
    size_t loops;           /* 0 picks a number from the cores */
    size_t max_connections; /* over all listeners; 0 is the default */

    /* With one, every listener takes TLS, and also plaintext from loopback. Borrowed for good. */
    struct certificate *certificate;
    bool allow_plaintext;      /* from anywhere */
    uint64_t handshake_millis; /* from connecting to the first request; 0 is the default */
};

/* Starts the threads, and raises the process's limit on open files as far as it may. */
MUST_CHECK enum status net_create(const struct net_config *config, struct net **out,
                                  struct error *err);
/* After every listener has been destroyed. Accepts NULL. */
void net_destroy(struct net *net);

/* Runs the task on the loop, after those posted earlier. The task is borrowed until it starts. Any
 * thread; never allocates or blocks. A loop outlives every connection that is not yet released. */
void net_post(struct net_loop *loop, struct task *task);
/* The same for one of perhaps thousands. A few run in each turn of the loop, so that its sockets
 * and other tasks do not wait for them all. */
void net_post_bulk(struct net_loop *loop, struct task *task);

/* ---- Listeners. Call these from outside the loops. ---- */

/* Memory to be filled. */
struct net_room {
    uint8_t *data;
    size_t size;
};

/* `state` is what `accept` returned. Only the first three are required. */
struct net_handler {
    /* Reading starts once this returns; with a certificate, it is called only once there is input.
     * NULL drops the connection, with no `closed` or release. */
    void *(*accept)(void *context, struct net_connection *connection);
    /* Borrows the loop's buffer: copy what must outlive the call. */
    void (*read)(void *state, struct bytes input);
    /* The last call, made exactly once: the peer left, the socket failed, or net_close or net_abort
     * was called. Answer it with net_release, at once or when pending work has come back. */
    void (*closed)(void *state);
    /* What net_write had to queue has all been sent. */
    void (*drained)(void *state);
    /* See net_set_timer. */
    void (*timeout)(void *state);
    /* The peer finished sending while reading was paused. Input may still be waiting; `closed`
     * follows once it has been read. At most once. */
    void (*hangup)(void *state);
    /* The listener is stopping: finish what is in flight, then close. Left NULL, it just closes. */
    void (*stopping)(void *state);
    /* Offers memory for the next read, which saves a copy; an empty room takes the loop's. */
    struct net_room (*room)(void *state);
    /* All of the peer's input has been read: the last chance to write, before it is closed. */
    void (*ended)(void *state);
};

enum net_prelude {
    PRELUDE_INCOMPLETE,
    PRELUDE_NONE,     /* the client goes on in the clear */
    PRELUDE_HARMLESS, /* the same, and it may do so from anywhere */
    PRELUDE_AGREED,   /* the input was a request for TLS, which starts after the reply */
    PRELUDE_DECLINED, /* it was a request for something else, and another may follow */
    PRELUDE_BROKEN,   /* close after the reply */
};

/* How a protocol meets TLS, if there is a certificate. Each member is optional. */
struct net_encryption {
    const char *alpn; /* its names, best first, each after a byte that gives its length */
    /* For a protocol that asks for TLS in the clear: judges all that has arrived. A client may
     * skip the asking only if it uses ALPN. */
    enum net_prelude (*prelude)(struct bytes opening, struct buffer *reply);
    /* Tells a client that it should have used TLS. */
    void (*refuse)(struct buffer *reply);
};

struct net_listener_config {
    const char *address; /* numeric IPv4 or IPv6, or "localhost" */
    uint16_t port;       /* 0 picks a free one */
    const struct net_handler *handler;
    void *context;
    struct bytes refusal; /* sent to a client over the connection limit; borrowed for good */
    struct net_encryption encryption;
};

/* Accepts from now on. STATUS_EXISTS if the port is busy; STATUS_INVALID for a bad address. */
MUST_CHECK enum status net_listen(struct net *net, const struct net_listener_config *config,
                                  struct net_listener **out, struct error *err);
uint16_t net_listener_port(const struct net_listener *listener);
/* Stops accepting and tells each connection's handler; those still open after `grace_millis` are
 * aborted. Does not wait, so that several listeners can wind down together. Safe to repeat. */
void net_listener_stop(struct net_listener *listener, uint64_t grace_millis);
/* Stops with no grace unless already stopping, then blocks until every connection has been
 * released. Accepts NULL. */
void net_listener_destroy(struct net_listener *listener);

/* ---- Connections. Between closing and net_release, calls are allowed and do nothing. ---- */

struct net_loop *net_connection_loop(const struct net_connection *connection);
void net_peer_address(const struct net_connection *connection, char out[NET_ADDRESS_SIZE]);
/* The name that the client asked TLS for, or else the IP address that it reached. */
void net_reached_host(const struct net_connection *connection, char out[NET_HOST_SIZE]);
uint16_t net_reached_port(const struct net_connection *connection);
bool net_peer_is_loopback(const struct net_connection *connection);
/* RFC 5929's tls-server-end-point. Returns its size: 0 without TLS, or if the certificate's
 * signature defines none. */
size_t net_channel_binding(const struct net_connection *connection,
                           uint8_t out[NET_MAX_BINDING_SIZE]);

/* Pausing costs no system call unless input arrives meanwhile, so do it freely. */
void net_pause(struct net_connection *connection);
void net_resume(struct net_connection *connection);

/* Takes the contents, leaving `data` empty, sends what the socket accepts and queues the rest. A
 * buffer that has failed aborts the connection. */
void net_write(struct net_connection *connection, struct buffer *data);
/* The same with `more` after it, which is copied only if the socket does not take it at once. */
void net_write_with(struct net_connection *connection, struct buffer *data, struct bytes more);
/* The bytes waiting for a slow peer. If there are any, `drained` or `closed` will follow. */
size_t net_queued(const struct net_connection *connection);

/* Keeps the kernel from holding megabytes for a peer that has stopped reading. */
void net_limit_unsent(struct net_connection *connection);

/* Calls `timeout` once, replacing any earlier timer; 0 cancels it. */
void net_set_timer(struct net_connection *connection, uint64_t millis);

/* Sends what is queued, then discards input until the peer closes too, because closing on unread
 * input resets the connection and can destroy the last reply. Gives up when a peer takes nothing,
 * or does not close, for NET_LINGER_MILLIS. `closed` is the only further call and comes at once. */
void net_close(struct net_connection *connection);
/* Drops what is queued and resets the connection. `closed` is the only further call. */
void net_abort(struct net_connection *connection);
/* False from the moment that `closed` is due. */
bool net_is_open(const struct net_connection *connection);
/* Gives the connection up, during or after `closed`. */
void net_release(struct net_connection *connection);
