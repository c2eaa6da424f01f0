#include <arpa/inet.h>
#include <errno.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/logging.h"
#include "base/metrics.h"
#include "base/sync.h"
#include "net/internal.h"

enum {
    BACKLOG = 4096,
    ACCEPTS_PER_TURN = 64,
    BACKOFF_MILLIS = 250,
    /* Clients over the limit that may be waiting for their refusal; any more are just dropped. */
    MAX_REFUSED = 128,
    /* A peer that has vanished is noticed within two minutes. */
    PROBE_AFTER_SECONDS = 60,
    PROBE_EVERY_SECONDS = 10,
    PROBE_COUNT = 6,
};

METRIC(accepted, METRIC_COUNTER, "weir_connections_accepted_total", "Connections accepted.");
METRIC(refusals, METRIC_COUNTER, "weir_connections_refused_total",
       "Connections refused for being over the limit.");

void listener_hold(struct net_listener *listener) {
    pthread_mutex_lock(&listener->mutex);
    listener->holds++;
    pthread_mutex_unlock(&listener->mutex);
}

void listener_unhold(struct net_listener *listener) {
    pthread_mutex_lock(&listener->mutex);
    if (--listener->holds == 0)
        pthread_cond_signal(&listener->released);
    pthread_mutex_unlock(&listener->mutex);
}

/* ---- Accepting. ---- */

static void accept_clients(uv_poll_t *poll, int status, int events);

static void accept_again(uv_timer_t *timer) {
    struct net_listener *listener = timer->data;
    uv_poll_start(&listener->poll, UV_READABLE, accept_clients);
}

static void admit(struct net_listener *listener, int fd, const union socket_address *peer) {
    struct net *net = listener->net;
    bool refused = atomic_load(&net->admitted) >= net->max_connections;
    metric_add(refused ? &refusals : &accepted, 1);
    if (refused && atomic_load(&net->refused) >= MAX_REFUSED)
        close(fd);
    else
        connection_start(&listener->shards[listener->next_shard++ % net->loop_count], fd, peer,
                         refused);
}

static void accept_clients(uv_poll_t *poll, int status, int events) {
    (void)status, (void)events;
    struct net_listener *listener = poll->data;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        union socket_address peer = {0};
        socklen_t size = sizeof peer;
        int fd = accept4(listener->fd, &peer.any, &size, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(listener, fd, &peer);
            continue;
        }
        if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM) {
            /* The socket stays readable, so trying again at once would spin. */
            logging_warning("accept_failed", "port %u: %s", listener->config.port, strerror(errno));
            uv_poll_stop(poll);
            uv_timer_start(&listener->backoff, accept_again, BACKOFF_MILLIS, 0);
        }
        return;
    }
}

/* ---- Starting. ---- */

static bool set_option(int fd, int level, int name, int value) {
    return setsockopt(fd, level, name, &value, sizeof value) == 0;
}

/* Accepted sockets inherit these. */
static bool set_options(int fd) {
    return set_option(fd, SOL_SOCKET, SO_REUSEADDR, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_NODELAY, 1) &&
           set_option(fd, SOL_SOCKET, SO_KEEPALIVE, 1) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPIDLE, PROBE_AFTER_SECONDS) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPINTVL, PROBE_EVERY_SECONDS) &&
           set_option(fd, IPPROTO_TCP, TCP_KEEPCNT, PROBE_COUNT);
}

static enum status open_socket(struct net_listener *listener, struct error *err) {
    const char *name = listener->config.address;
    const char *numeric = strcmp(name, "localhost") == 0 ? "127.0.0.1" : name;
    unsigned port = listener->config.port;
    union socket_address address;
    if (uv_ip4_addr(numeric, (int)port, &address.v4) &&
        uv_ip6_addr(numeric, (int)port, &address.v6))
        return error_set(err, STATUS_INVALID, "\"%s\" is not an IPv4 or IPv6 address", name);
    bool v4 = address.any.sa_family == AF_INET;
    socklen_t size = v4 ? sizeof address.v4 : sizeof address.v6;
    int fd = listener->fd =
        socket(address.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && set_options(fd) && bind(fd, &address.any, size) == 0 &&
        listen(fd, BACKLOG) == 0 && getsockname(fd, &address.any, &size) == 0) {
        listener->config.port = ntohs(v4 ? address.v4.sin_port : address.v6.sin6_port);
        return STATUS_OK;
    }
    if (errno == EADDRINUSE)
        return error_set(err, STATUS_EXISTS, "port %u on %s is in use", port, name);
    if (errno == EADDRNOTAVAIL)
        return error_set(err, STATUS_INVALID, "%s is not an address of this machine", name);
    return error_errno(err, errno, "listening on port %u of %s", port, name);
}

struct opening {
    struct task task;
    struct net_listener *listener;
    struct completion done;
};

static void start_accepting(struct task *task) {
    struct opening *opening = CONTAINER_OF(task, struct opening, task);
    struct net_listener *listener = opening->listener;
    uv_loop_t *uv = &listener->shards[0].loop->uv;
    struct error err;
    int code = -uv_poll_init(uv, &listener->poll, listener->fd);
    if (code) {
        error_format_errno(&err, code, "watching port %u", listener->config.port);
    } else {
        uv_timer_init(uv, &listener->backoff);
        listener->poll.data = listener->backoff.data = listener;
        accept_again(&listener->backoff);
    }
    completion_run(opening->done, code ? &err : NULL);
}

static void listener_free(struct net_listener *listener) {
    if (listener->fd >= 0)
        close(listener->fd);
    pthread_mutex_destroy(&listener->mutex);
    pthread_cond_destroy(&listener->released);
    free(listener);
}

enum status net_listen(struct net *net, const struct net_listener_config *config,
                       struct net_listener **out, struct error *err) {
    struct net_listener *listener =
        calloc(1, sizeof *listener + net->loop_count * sizeof listener->shards[0]);
    if (!listener)
        return error_no_memory(err);
    listener->net = net;
    listener->config = *config;
    listener->fd = -1;
    listener->holds = net->loop_count + 2; /* each shard's timer, the poll and the backoff */
    pthread_mutex_init(&listener->mutex, NULL);
    pthread_cond_init(&listener->released, NULL);
    for (size_t i = 0; i < net->loop_count; i++)
        listener->shards[i] = (struct shard){.listener = listener, .loop = &net->loops[i]};

    enum status status = open_socket(listener, err);
    if (!status) {
        struct latch latch;
        struct opening opening = {{.run = start_accepting}, listener, latch_start(&latch)};
        net_post(&net->loops[0], &opening.task);
        status = latch_wait(&latch, err);
    }
    if (status)
        listener_free(listener);
    else
        *out = listener;
    return status;
}

uint16_t net_listener_port(const struct net_listener *listener) {
    return listener->config.port;
}

/* ---- Stopping. ---- */

static void handle_closed(uv_handle_t *handle) {
    listener_unhold(handle->data);
}

void shard_emptied(struct shard *shard) {
    if (shard->stopping && !uv_is_closing((uv_handle_t *)&shard->grace))
        uv_close((uv_handle_t *)&shard->grace, handle_closed);
}

static void grace_ended(uv_timer_t *timer) {
    connections_abort(CONTAINER_OF(timer, struct shard, grace));
}

static void stop_shard(struct task *task) {
    struct shard *shard = CONTAINER_OF(task, struct shard, stop);
    struct net_listener *listener = shard->listener;
    if (shard == &listener->shards[0]) {
        uv_close((uv_handle_t *)&listener->poll, handle_closed);
        uv_close((uv_handle_t *)&listener->backoff, handle_closed);
        close(listener->fd);
        listener->fd = -1;
    }
    uv_timer_init(&shard->loop->uv, &shard->grace);
    shard->grace.data = listener;
    uv_timer_start(&shard->grace, grace_ended, listener->grace_millis, 0);
    shard->stopping = true;
    connections_stop(shard);
    if (!shard->connections)
        shard_emptied(shard);
}

void net_listener_stop(struct net_listener *listener, uint64_t grace_millis) {
    if (listener->stop_requested)
        return;
    listener->stop_requested = true;
    listener->grace_millis = grace_millis;
    for (size_t i = 0; i < listener->net->loop_count; i++) {
        listener->shards[i].stop.run = stop_shard;
        net_post(listener->shards[i].loop, &listener->shards[i].stop);
    }
}

void net_listener_destroy(struct net_listener *listener) {
    if (!listener)
        return;
    net_listener_stop(listener, 0);
    pthread_mutex_lock(&listener->mutex);
    while (listener->holds > 0)
        pthread_cond_wait(&listener->released, &listener->mutex);
    pthread_mutex_unlock(&listener->mutex);
    listener_free(listener);
}
