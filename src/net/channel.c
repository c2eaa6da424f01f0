#include "net/channel.h"

#include <stdlib.h>

#include "base/clock.h"

/* How HTTP/2 opens (RFC 9113, 3.4), and no HTTP/1.1 request does. */
static const uint8_t preface[] = "PRI ";

static void free_ended_exchanges(struct channel *channel) {
    for (struct exchange **link = &channel->exchanges, *exchange; (exchange = *link);) {
        if (!exchange->retired || exchange->handler) {
            link = &exchange->next;
            continue;
        }
        *link = exchange->next;
        channel->exchange_count--;
        channel->idle_since = clock_steady();
        channel->unsettled = true;
        exchange_destroy(exchange);
    }
}

static void close_idle(struct channel *channel) {
    if (channel->dialect)
        channel->dialect->close(channel);
    else
        net_close(channel->connection);
}

/* A channel ticks while it has exchanges; an idle one sleeps until its time is up. */
static void watch_time(struct channel *channel) {
    const struct exchange_service *service = channel->service;
    if (channel->ticking)
        return;
    if (channel->exchanges) {
        uint64_t shortest = MIN(service->header_millis, service->idle_millis);
        net_set_timer(channel->connection, MIN(shortest, (uint64_t)EXCHANGE_TICK_MILLIS));
        channel->ticking = true;
        return;
    }
    uint64_t allowed = channel->used ? service->idle_millis : service->header_millis;
    uint64_t idle = (uint64_t)((clock_steady() - channel->idle_since) / MICROS_PER_MILLI);
    if (idle < allowed)
        net_set_timer(channel->connection, allowed - idle);
    else
        close_idle(channel);
}

/* May free the channel. */
static void settle(struct channel *channel) {
    channel->settling = true;
    do {
        channel->unsettled = false;
        for (struct exchange *exchange = channel->exchanges; exchange; exchange = exchange->next)
            exchange_advance(exchange);
        if (channel->dialect && net_is_open(channel->connection))
            channel->dialect->advance(channel);
        free_ended_exchanges(channel);
    } while (channel->unsettled);
    channel->settling = false;

    if (net_is_open(channel->connection)) {
        if (channel->stopping && !channel->exchanges)
            close_idle(channel);
        else
            watch_time(channel);
    } else if (channel->closed && !channel->exchanges && !channel->wake_posted) {
        net_release(channel->connection);
        free(channel);
    }
}

static void woken(struct task *task) {
    struct channel *channel = CONTAINER_OF(task, struct channel, wake);
    channel->wake_posted = false;
    settle(channel);
}

void channel_wake(struct channel *channel) {
    channel->unsettled = true;
    if (channel->settling || channel->wake_posted)
        return;
    channel->wake_posted = true;
    net_post(net_connection_loop(channel->connection), &channel->wake);
}

static void *on_accept(void *context, struct net_connection *connection) {
    struct channel *channel = malloc(sizeof *channel);
    if (!channel)
        return NULL;
    *channel = (struct channel){.service = context,
                                .connection = connection,
                                .wake.run = woken,
                                .idle_since = clock_steady()};
    net_set_timer(connection, channel->service->header_millis);
    return channel;
}

/* Consumes what matches the preface, and passes it on once the version is known. */
static void choose_dialect(struct channel *channel, struct bytes *input) {
    size_t matched = channel->preface_matched, whole = sizeof preface - 1;
    for (; matched < whole && input->size > 0 && *input->data == preface[matched]; matched++)
        *input = bytes_of(input->data + 1, input->size - 1);
    channel->preface_matched = (uint8_t)matched;
    if (matched < whole && input->size == 0)
        return;
    const struct dialect *dialect = matched == whole ? &http2_dialect : &http1_dialect;
    if (!dialect->create(channel)) {
        net_abort(channel->connection);
        return;
    }
    channel->dialect = dialect;
    if (matched > 0)
        dialect->read(channel, bytes_of(preface, matched));
}

static void on_read(void *state, struct bytes input) {
    struct channel *channel = state;
    channel->settling = true;
    if (!channel->dialect)
        choose_dialect(channel, &input);
    if (channel->dialect && input.size > 0)
        channel->dialect->read(channel, input);
    settle(channel);
}

static struct net_room on_room(void *state) {
    struct channel *channel = state;
    return channel->dialect ? channel->dialect->room(channel) : (struct net_room){0};
}

static void on_drained(void *state) {
    settle(state);
}

static void on_timeout(void *state) {
    struct channel *channel = state;
    channel->settling = true;
    channel->ticking = false;
    int64_t now = clock_steady();
    for (struct exchange *exchange = channel->exchanges; exchange; exchange = exchange->next)
        exchange_tick(exchange, now);
    settle(channel);
}

static void on_hangup(void *state) {
    struct channel *channel = state;
    channel->hung_up = true;
    settle(channel);
}

static void on_ended(void *state) {
    struct channel *channel = state;
    channel->settling = true;
    for (struct exchange *exchange = channel->exchanges; exchange; exchange = exchange->next) {
        if (!exchange->received)
            exchange_fail(exchange, 400,
                          "the request is truncated: the connection ended inside it");
    }
    settle(channel);
}

static void on_stopping(void *state) {
    struct channel *channel = state;
    channel->stopping = true;
    settle(channel);
}

static void on_closed(void *state) {
    struct channel *channel = state;
    channel->settling = channel->closed = true;
    for (struct exchange *exchange = channel->exchanges; exchange; exchange = exchange->next)
        exchange_retire(exchange);
    if (channel->dialect)
        channel->dialect->destroy(channel);
    settle(channel);
}

const struct net_handler exchange_net_handler = {
    .accept = on_accept,
    .read = on_read,
    .closed = on_closed,
    .drained = on_drained,
    .timeout = on_timeout,
    .hangup = on_hangup,
    .stopping = on_stopping,
    .room = on_room,
    .ended = on_ended,
};
