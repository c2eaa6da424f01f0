/* A connection made of memory, with an echo service on top, for driving HTTP byte by byte.
 *
 * This defines the net_* calls that net/exchange.h is built on, so the linker never takes the real
 * ones: include it in one file, of a program that opens no socket. */
#pragma once

#include <assert.h>
#include <stdlib.h>

#include "net/exchange.h"

struct net_connection {
    struct exchange_service service;
    void *channel;
    struct task *posted;
    struct buffer output;
    bool paused, closed, released;
    size_t in_place; /* body bytes that arrived without a copy */
};

struct net_loop *net_connection_loop(const struct net_connection *connection) {
    return (struct net_loop *)connection;
}
void net_post(struct net_loop *loop, struct task *task) {
    struct net_connection *connection = (struct net_connection *)loop;
    assert(!connection->posted);
    connection->posted = task;
}
void net_pause(struct net_connection *connection) {
    connection->paused = true;
}
void net_resume(struct net_connection *connection) {
    connection->paused = false;
}
void net_write(struct net_connection *connection, struct buffer *data) {
    if (!connection->closed)
        buffer_add_bytes(&connection->output, buffer_bytes(data));
    buffer_free(data);
}
void net_write_with(struct net_connection *connection, struct buffer *data, struct bytes more) {
    buffer_add_bytes(data, more);
    net_write(connection, data);
}
size_t net_queued(const struct net_connection *connection) {
    (void)connection;
    return 0;
}
void net_limit_unsent(struct net_connection *connection) {
    (void)connection;
}
void net_set_timer(struct net_connection *connection, uint64_t millis) {
    (void)connection, (void)millis;
}
void net_close(struct net_connection *connection) {
    connection->closed = true;
}
void net_abort(struct net_connection *connection) {
    connection->closed = true;
}
bool net_is_open(const struct net_connection *connection) {
    return !connection->closed;
}
void net_release(struct net_connection *connection) {
    connection->released = true;
}

/* Answers "<path>:<body>": whole, or for /stream with a trailer, or for /break broken off. It never
 * reads the body of /hold, and refuses /early before reading. */
struct echo {
    struct exchange *exchange;
    struct buffer text;
};

static void echo_body(void *state, struct bytes *input) {
    struct echo *echo = state;
    if (input->data == echo->text.data + echo->text.size) {
        ((struct net_connection *)exchange_connection(echo->exchange))->in_place += input->size;
        echo->text.size += input->size;
    } else {
        buffer_add_bytes(&echo->text, *input);
    }
    input->size = 0;
}

static struct net_room echo_room(void *state) {
    struct echo *echo = state;
    return (struct net_room){buffer_reserve(&echo->text, 64 * KIB), 64 * KIB};
}

static void echo_end(void *state) {
    struct echo *echo = state;
    const char *path = exchange_header(echo->exchange, ":path");
    if (strcmp(path, "/stream") != 0 && strcmp(path, "/break") != 0) {
        exchange_respond(echo->exchange, 200, NULL, 0, &echo->text);
        return;
    }
    exchange_start(echo->exchange, 200, NULL, 0);
    exchange_send(echo->exchange, &echo->text);
    if (strcmp(path, "/break") == 0)
        exchange_break(echo->exchange);
    exchange_finish(echo->exchange, &(struct header){"outcome", "fine"}, 1);
}

static void echo_closed(void *state) {
    struct echo *echo = state;
    exchange_release(echo->exchange);
    buffer_free(&echo->text);
    free(echo);
}

static void echo_refuse(struct exchange *exchange, int status, const char *reason) {
    struct buffer body = {0};
    buffer_add_string(&body, reason);
    exchange_respond(exchange, status, NULL, 0, &body);
}

static void echo_begin(struct exchange_service *service, struct exchange *exchange) {
    static const struct exchange_handler handler = {
        .body = echo_body, .room = echo_room, .end = echo_end, .closed = echo_closed};
    (void)service;
    const char *path = exchange_header(exchange, ":path");
    if (strcmp(path, "/early") == 0) {
        echo_refuse(exchange, 404, "early");
        return;
    }
    struct echo *echo = calloc(1, sizeof *echo);
    echo->exchange = exchange;
    buffer_printf(&echo->text, "%s:", path);
    exchange_attach(exchange, &handler, echo);
    if (strcmp(path, "/hold") != 0)
        exchange_resume(exchange);
}

static void wire_open(struct net_connection *wire) {
    *wire = (struct net_connection){.service = {.begin = echo_begin,
                                                .refuse = echo_refuse,
                                                .header_millis = INT32_MAX,
                                                .idle_millis = INT32_MAX,
                                                .max_backlog = 256 * KIB}};
    wire->channel = exchange_net_handler.accept(&wire->service, wire);
}

static void wire_run_posted(struct net_connection *wire) {
    for (struct task *task; (task = wire->posted);) {
        wire->posted = NULL;
        task->run(task);
    }
}

/* Delivers input in reads of at most `step` bytes, for as long as the connection takes any. */
static void wire_feed(struct net_connection *wire, struct bytes input, size_t step) {
    for (struct reader r = reader_of(input); r.left > 0 && !wire->closed && !wire->paused;) {
        struct net_room room = exchange_net_handler.room(wire->channel);
        size_t size = MIN(r.left, step);
        struct bytes piece = read_bytes(&r, room.size > 0 ? MIN(size, room.size) : size);
        if (room.size > 0)
            piece.data = memcpy(room.data, piece.data, piece.size);
        exchange_net_handler.read(wire->channel, piece);
        wire_run_posted(wire);
    }
}

/* The client leaves. Returns whether everything was let go. */
static bool wire_close(struct net_connection *wire) {
    wire->closed = true;
    exchange_net_handler.closed(wire->channel);
    wire_run_posted(wire);
    buffer_free(&wire->output);
    return wire->released && atomic_load(&wire->service.backlog) == 0;
}
