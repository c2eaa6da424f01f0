/* Sockets are polled rather than wrapped in libuv streams: that lets a handler choose where input
 * lands, and lets a paused connection notice that its peer has left. */
#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/logging.h"
#include "base/metrics.h"
#include "net/internal.h"

/* What one connection may read before its neighbours get their turn. */
#define BYTES_PER_TURN (2 * MIB)
enum {
    PARTS_PER_SEND = 32,
    MAX_UNSENT = 64 * 1024,
    MAX_LINGER_MILLIS = 30 * 1000, /* for a peer that goes on sending */
    /* Pooled clients never notice a close, and must not hold up a stop. */
    STOPPING_LINGER_MILLIS = 100,
};

METRIC(open_sockets, METRIC_GAUGE, "weir_connections", "Open client connections.");
METRIC(bytes_in, METRIC_COUNTER, "weir_network_received_bytes_total", "Bytes read from clients.");
METRIC(bytes_out, METRIC_COUNTER, "weir_network_sent_bytes_total", "Bytes sent to clients.");

enum phase {
    PHASE_OPEN,
    PHASE_FLUSHING,  /* closed for the handler; output is still queued */
    PHASE_LINGERING, /* our side is shut down; waiting for the peer's */
    PHASE_SHUT,
};

struct chunk {
    struct chunk *next;
    struct buffer data;
    size_t sent;
};

struct net_connection {
    uv_poll_t poll;
    uv_timer_t timer;
    struct task task;   /* first the move to its loop, last the call of `closed` */
    struct task reread; /* for input that TLS holds, of which polling says nothing */
    struct shard *shard;
    struct net_connection *previous, *next;
    const struct net_handler *handler;
    void *state;     /* NULL when there is no handler to tell */
    struct tls *tls; /* NULL in the clear */
    struct chunk *first, *last;
    size_t queued;
    uint64_t linger_until;
    union socket_address peer;
    int fd;
    int watching;   /* UV_READABLE and the like */
    int references; /* the two libuv handles, the handler and `reread` */
    enum phase phase;
    bool paused, hung_up, input_ended, refused, reread_posted;
};

static bool would_block(void) {
    return errno == EAGAIN || errno == EINTR;
}

/* ---- Ending. ---- */

static void connection_free(struct net_connection *c) {
    struct net_listener *listener = c->shard->listener;
    tls_destroy(c->tls);
    free(c);
    listener_unhold(listener);
}

static atomic_size_t *tally_of(const struct net_connection *c) {
    struct net *net = c->shard->listener->net;
    return c->refused ? &net->refused : &net->admitted;
}

static void close_socket(struct net_connection *c) {
    atomic_fetch_sub(tally_of(c), 1);
    metric_add(&open_sockets, -1);
    close(c->fd);
}

void net_release(struct net_connection *c) {
    if (--c->references == 0)
        connection_free(c);
}

static void handle_closed(uv_handle_t *handle) {
    net_release(handle->data);
}

static void tell_closed(struct task *task) {
    struct net_connection *c = CONTAINER_OF(task, struct net_connection, task);
    c->handler->closed(c->state);
}

static void enter_phase(struct net_connection *c, enum phase phase) {
    if (c->phase == PHASE_OPEN && c->state) {
        c->task.run = tell_closed;
        net_post(c->shard->loop, &c->task);
    }
    c->phase = phase;
}

static void drop_chunk(struct net_connection *c) {
    struct chunk *chunk = c->first;
    c->first = chunk->next;
    buffer_free(&chunk->data);
    free(chunk);
}

static void shut(struct net_connection *c) {
    enter_phase(c, PHASE_SHUT);
    uv_close((uv_handle_t *)&c->poll, handle_closed);
    uv_close((uv_handle_t *)&c->timer, handle_closed);
    close_socket(c);
    while (c->first)
        drop_chunk(c);
    c->queued = 0;
    *(c->previous ? &c->previous->next : &c->shard->connections) = c->next;
    if (c->next)
        c->next->previous = c->previous;
    if (!c->shard->connections)
        shard_emptied(c->shard);
}

static void reset(struct net_connection *c) {
    struct linger at_once = {.l_onoff = 1};
    setsockopt(c->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    shut(c);
}

void net_abort(struct net_connection *c) {
    if (c->phase == PHASE_OPEN)
        reset(c);
}

static void on_events(uv_poll_t *poll, int status, int events);

static void watch(struct net_connection *c) {
    int events = c->first ? UV_WRITABLE : 0;
    if (c->phase == PHASE_OPEN ? !c->paused : !c->input_ended)
        events |= UV_READABLE;
    else if (c->phase == PHASE_OPEN && !c->hung_up)
        events |= UV_DISCONNECT;
    if (c->phase != PHASE_SHUT && events != c->watching)
        uv_poll_start(&c->poll, c->watching = events, on_events);
}

static void on_timer(uv_timer_t *timer) {
    struct net_connection *c = timer->data;
    if (c->phase == PHASE_OPEN)
        c->handler->timeout(c->state);
    else if (c->phase == PHASE_FLUSHING)
        reset(c);
    else
        shut(c);
}

/* Takes a closing connection as far as it can go. Called whenever its peer shows signs of life. */
static void wind_down(struct net_connection *c) {
    uint64_t now = uv_now(&c->shard->loop->uv), patience = NET_LINGER_MILLIS;
    if (c->phase == PHASE_FLUSHING && !c->first) {
        shutdown(c->fd, SHUT_WR);
        c->phase = PHASE_LINGERING;
        c->linger_until = now + MAX_LINGER_MILLIS;
    }
    if (c->phase == PHASE_LINGERING) {
        if (c->input_ended || now >= c->linger_until) {
            shut(c);
            return;
        }
        if (c->shard->stopping)
            patience = STOPPING_LINGER_MILLIS;
    }
    uv_timer_start(&c->timer, on_timer, patience, 0);
    watch(c);
}

static void send_records(struct net_connection *c);

void net_close(struct net_connection *c) {
    if (c->phase == PHASE_OPEN && c->tls) {
        tls_finish(c->tls);
        send_records(c);
    }
    if (c->phase != PHASE_OPEN)
        return;
    enter_phase(c, PHASE_FLUSHING);
    wind_down(c);
}

void connections_stop(struct shard *shard) {
    for (struct net_connection *c = shard->connections, *next; c; c = next) {
        next = c->next;
        if (c->phase != PHASE_OPEN)
            wind_down(c);
        else if (c->handler->stopping)
            c->handler->stopping(c->state);
        else
            net_close(c);
    }
}

void connections_abort(struct shard *shard) {
    while (shard->connections) {
        if (shard->connections->phase == PHASE_LINGERING)
            shut(shard->connections);
        else
            reset(shard->connections);
    }
}

/* ---- Output. ---- */

/* The bytes that the socket took, or -1 once the connection has been shut. */
static ssize_t transmit(struct net_connection *c, struct iovec *parts, size_t count) {
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = count};
    ssize_t sent = sendmsg(c->fd, &message, MSG_NOSIGNAL);
    if (sent >= 0)
        metric_add(&bytes_out, sent);
    else if (would_block())
        sent = 0;
    else
        shut(c);
    return sent;
}

static void enqueue(struct net_connection *c, struct buffer *data, size_t sent) {
    struct chunk *chunk = malloc(sizeof *chunk);
    if (!chunk) {
        reset(c);
        return;
    }
    c->queued += data->size - sent;
    *chunk = (struct chunk){.data = buffer_move(data), .sent = sent};
    *(c->first ? &c->last->next : &c->first) = chunk;
    c->last = chunk;
    watch(c);
}

static void send_bytes(struct net_connection *c, struct buffer *data) {
    if (data->failed)
        net_abort(c);
    if (c->phase == PHASE_OPEN && data->size > 0) {
        ssize_t sent = c->first ? 0 : transmit(c, &(struct iovec){data->data, data->size}, 1);
        if (sent >= 0 && (size_t)sent < data->size)
            enqueue(c, data, (size_t)sent);
    }
    buffer_free(data);
}

static void send_records(struct net_connection *c) {
    struct buffer records = tls_take_output(c->tls);
    send_bytes(c, &records);
}

void net_write(struct net_connection *c, struct buffer *data) {
    if (c->tls && c->phase == PHASE_OPEN && !data->failed && data->size > 0) {
        tls_write(c->tls, buffer_bytes(data));
        buffer_free(data);
        send_records(c);
    } else {
        send_bytes(c, data);
    }
}

void net_write_with(struct net_connection *c, struct buffer *data, struct bytes more) {
    if (c->phase == PHASE_OPEN && !c->tls && !c->first && !data->failed) {
        struct iovec parts[] = {{data->data, data->size}, {(void *)more.data, more.size}};
        ssize_t outcome = transmit(c, parts, COUNT_OF(parts));
        size_t sent = outcome > 0 ? (size_t)outcome : 0, beyond = sent - MIN(sent, data->size);
        buffer_consume(data, sent - beyond);
        more = bytes_of(more.data + beyond, more.size - beyond);
    }
    buffer_add_bytes(data, more);
    net_write(c, data);
}

size_t net_queued(const struct net_connection *c) {
    return c->queued;
}

void net_limit_unsent(struct net_connection *c) {
    if (c->phase == PHASE_OPEN)
        setsockopt(c->fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT}, sizeof(int));
}

static void send_queued(struct net_connection *c) {
    struct iovec parts[PARTS_PER_SEND];
    size_t count = 0;
    for (struct chunk *chunk = c->first; chunk && count < COUNT_OF(parts); chunk = chunk->next)
        parts[count++] =
            (struct iovec){chunk->data.data + chunk->sent, chunk->data.size - chunk->sent};
    ssize_t sent = transmit(c, parts, count);
    if (sent <= 0)
        return;
    c->queued -= (size_t)sent;
    for (size_t left = (size_t)sent; left > 0 && c->first;) {
        size_t step = MIN(left, c->first->data.size - c->first->sent);
        left -= step;
        if ((c->first->sent += step) == c->first->data.size)
            drop_chunk(c);
    }
    if (c->phase != PHASE_OPEN) {
        wind_down(c);
    } else if (!c->first) {
        if (c->handler->drained)
            c->handler->drained(c->state);
        watch(c);
    }
}

/* ---- Input. ---- */

static struct net_room choose_room(struct net_connection *c) {
    struct net_room room = {0};
    if (c->phase == PHASE_OPEN && c->handler->room)
        room = c->handler->room(c->state);
    return room.size > 0 ? room : (struct net_room){c->shard->loop->input, LOOP_INPUT_SIZE};
}

static void end_input(struct net_connection *c) {
    if (c->handler->ended)
        c->handler->ended(c->state);
    net_close(c);
}

static void break_tls(struct net_connection *c) {
    char peer[NET_ADDRESS_SIZE];
    net_peer_address(c, peer);
    logging_debug("tls_failed", "%s: %s", peer, tls_failure(c->tls));
    net_close(c);
}

static size_t receive_records(struct net_connection *c, struct net_room room) {
    size_t size = tls_read(c->tls, room);
    send_records(c);
    metric_add(&bytes_in, (int64_t)size);
    if (c->phase != PHASE_OPEN)
        return 0;
    if (size > 0)
        c->handler->read(c->state, bytes_of(room.data, size));
    else if (tls_input(c->tls) == TLS_ENDED)
        end_input(c);
    else if (tls_input(c->tls) == TLS_BROKEN)
        break_tls(c);
    return size == room.size ? size : 0;
}

/* Returns the bytes read if more are likely to be waiting, else 0. */
static size_t receive(struct net_connection *c) {
    struct net_room room = choose_room(c);
    if (c->tls && c->phase == PHASE_OPEN) /* later input is discarded undecrypted */
        return receive_records(c, room);
    ssize_t size = recv(c->fd, room.data, room.size, 0);
    if (size < 0) {
        if (!would_block())
            shut(c);
        return 0;
    }
    metric_add(&bytes_in, size);
    c->input_ended = size == 0;
    if (c->phase == PHASE_OPEN && size > 0)
        c->handler->read(c->state, bytes_of(room.data, (size_t)size));
    else if (c->phase == PHASE_OPEN)
        end_input(c);
    else if (c->phase == PHASE_LINGERING || c->input_ended)
        wind_down(c);
    return (size_t)size == room.size ? room.size : 0;
}

static bool is_reading(const struct net_connection *c) {
    return c->phase == PHASE_OPEN ? !c->paused : c->phase != PHASE_SHUT && !c->input_ended;
}

static void reread_if_held(struct net_connection *c) {
    if (!c->tls || c->phase != PHASE_OPEN || c->paused || c->reread_posted ||
        !tls_holds_input(c->tls))
        return;
    c->reread_posted = true;
    c->references++;
    net_post(c->shard->loop, &c->reread);
}

static void take_turn(struct net_connection *c) {
    for (size_t total = 0, size = 1; size > 0 && total < BYTES_PER_TURN && is_reading(c);)
        total += size = receive(c);
    reread_if_held(c);
}

static void reread(struct task *task) {
    struct net_connection *c = CONTAINER_OF(task, struct net_connection, reread);
    c->reread_posted = false;
    take_turn(c);
    net_release(c);
}

static void on_events(uv_poll_t *poll, int status, int events) {
    struct net_connection *c = poll->data;
    if (status < 0) {
        shut(c);
        return;
    }
    if (events & UV_WRITABLE && c->first)
        send_queued(c);
    if (events & UV_DISCONNECT && c->phase == PHASE_OPEN && c->paused) {
        c->hung_up = true;
        if (c->handler->hangup)
            c->handler->hangup(c->state);
    }
    if (!is_reading(c))
        watch(c); /* only now does a pause reach the kernel */
    else if (events & UV_READABLE)
        take_turn(c);
}

void net_pause(struct net_connection *c) {
    c->paused = true;
}

void net_resume(struct net_connection *c) {
    bool was_paused = c->paused;
    c->paused = false;
    watch(c);
    if (was_paused)
        reread_if_held(c);
}

/* ---- Starting, and facts. ---- */

static void attach(struct net_connection *c, const struct net_handler *handler, void *context) {
    c->handler = handler;
    c->state = handler->accept(context, c);
    if (!c->state) {
        net_close(c);
        return;
    }
    c->references++;
    if (c->phase == PHASE_OPEN) {
        watch(c);
    } else { /* it closed before there was a state to tell */
        c->task.run = tell_closed;
        net_post(c->shard->loop, &c->task);
    }
}

void connection_serve(struct net_connection *c, struct bytes first) {
    const struct net_listener_config *config = &c->shard->listener->config;
    c->state = NULL;
    if (c->refused) {
        struct buffer refusal = {0};
        buffer_add_bytes(&refusal, config->refusal);
        net_write(c, &refusal);
        net_close(c);
        return;
    }
    attach(c, config->handler, config->context);
    if (c->phase == PHASE_OPEN && first.size > 0)
        c->handler->read(c->state, first);
}

void connection_encrypt(struct net_connection *c, const struct tls_config *config) {
    if (!(c->tls = tls_create(config, c->fd)))
        net_abort(c);
}

static void adopt(struct task *task) {
    struct net_connection *c = CONTAINER_OF(task, struct net_connection, task);
    struct shard *shard = c->shard;
    if (shard->stopping || uv_poll_init(&shard->loop->uv, &c->poll, c->fd)) {
        close_socket(c);
        connection_free(c);
        return;
    }
    uv_timer_init(&shard->loop->uv, &c->timer);
    c->poll.data = c->timer.data = c;
    c->references = 2;
    if ((c->next = shard->connections))
        c->next->previous = c;
    shard->connections = c;

    if (shard->listener->net->certificate)
        attach(c, &greeting_handler, shard->listener);
    else
        connection_serve(c, (struct bytes){0});
}

void connection_start(struct shard *shard, int fd, const union socket_address *peer, bool refused) {
    struct net_connection *c = malloc(sizeof *c);
    if (!c) {
        close(fd);
        return;
    }
    *c = (struct net_connection){.task.run = adopt,
                                 .reread.run = reread,
                                 .shard = shard,
                                 .peer = *peer,
                                 .fd = fd,
                                 .refused = refused};
    atomic_fetch_add(tally_of(c), 1);
    metric_add(&open_sockets, 1);
    listener_hold(shard->listener);
    net_post(shard->loop, &c->task);
}

void net_set_timer(struct net_connection *c, uint64_t millis) {
    if (c->phase != PHASE_OPEN)
        return;
    if (millis > 0)
        uv_timer_start(&c->timer, on_timer, millis, 0);
    else
        uv_timer_stop(&c->timer);
}

bool net_is_open(const struct net_connection *c) {
    return c->phase == PHASE_OPEN;
}

struct net_loop *net_connection_loop(const struct net_connection *c) {
    return c->shard->loop;
}

void net_peer_address(const struct net_connection *c, char out[NET_ADDRESS_SIZE]) {
    char host[INET6_ADDRSTRLEN] = "";
    if (c->peer.any.sa_family == AF_INET) {
        inet_ntop(AF_INET, &c->peer.v4.sin_addr, host, sizeof host);
        snprintf(out, NET_ADDRESS_SIZE, "%s:%u", host, ntohs(c->peer.v4.sin_port));
    } else {
        inet_ntop(AF_INET6, &c->peer.v6.sin6_addr, host, sizeof host);
        snprintf(out, NET_ADDRESS_SIZE, "[%s]:%u", host, ntohs(c->peer.v6.sin6_port));
    }
}

void net_reached_host(const struct net_connection *c, char out[NET_HOST_SIZE]) {
    const char *name = c->tls ? tls_server_name(c->tls) : NULL;
    union socket_address own = {0};
    (void)snprintf(out, NET_HOST_SIZE, "%s", name ? name : "");
    if (name || getsockname(c->fd, &own.any, &(socklen_t){sizeof own}) != 0)
        return;
    if (own.any.sa_family == AF_INET)
        inet_ntop(AF_INET, &own.v4.sin_addr, out, NET_HOST_SIZE);
    else if (IN6_IS_ADDR_V4MAPPED(&own.v6.sin6_addr))
        inet_ntop(AF_INET, &own.v6.sin6_addr.s6_addr[12], out, NET_HOST_SIZE);
    else
        inet_ntop(AF_INET6, &own.v6.sin6_addr, out, NET_HOST_SIZE);
}

uint16_t net_reached_port(const struct net_connection *c) {
    return net_listener_port(c->shard->listener);
}

size_t net_channel_binding(const struct net_connection *c, uint8_t out[NET_MAX_BINDING_SIZE]) {
    return c->tls ? tls_channel_binding(c->tls, out) : 0;
}

bool net_peer_is_loopback(const struct net_connection *c) {
    if (c->peer.any.sa_family == AF_INET)
        return ntohl(c->peer.v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
    const struct in6_addr *address = &c->peer.v6.sin6_addr;
    return IN6_IS_ADDR_LOOPBACK(address) ||
           (IN6_IS_ADDR_V4MAPPED(address) && address->s6_addr[12] == IN_LOOPBACKNET);
}
