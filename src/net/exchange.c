#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <time.h>

#include "base/clock.h"
#include "base/metrics.h"
#include "net/channel.h"

/* Many clients read nothing until they have sent everything, so the body of a request that has been
 * answered is discarded rather than cut off: for this long, and while it keeps coming. */
#define MAX_DISCARD_MICROS (30 * MICROS_PER_SECOND)
#define DISCARD_PATIENCE_MICROS (NET_LINGER_MILLIS * MICROS_PER_MILLI)

METRIC(in_flight, METRIC_GAUGE, "weir_http_requests", "HTTP requests in flight.");
METRIC(broken, METRIC_COUNTER, "weir_http_unfinished_total",
       "HTTP requests whose client left or whose response was broken off.");

static const struct dialect *dialect_of(const struct exchange *exchange) {
    return exchange->channel->dialect;
}

/* ---- Lifetime. ---- */

struct exchange *exchange_create(struct channel *channel) {
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return NULL;
    *exchange = (struct exchange){.channel = channel,
                                  .next = channel->exchanges,
                                  .length = EXCHANGE_UNKNOWN_LENGTH,
                                  .created_at = clock_steady(),
                                  .paused = true};
    channel->exchanges = exchange;
    channel->exchange_count++;
    channel->used = true;
    metric_add(&in_flight, 1);
    return exchange;
}

/* Whether the totals are still within their limits. */
static bool count_backlog(struct exchange *exchange, size_t size) {
    struct exchange_service *service = exchange->channel->service;
    size_t party =
        exchange->party_backlog ? atomic_fetch_add(exchange->party_backlog, size) + size : 0;
    size_t total = atomic_fetch_add(&service->backlog, size) + size;
    return total <= service->max_backlog && party <= service->max_backlog / 2;
}

static void discount_backlog(struct exchange *exchange, size_t size) {
    exchange->channel->service->backlog -= size;
    if (exchange->party_backlog)
        *exchange->party_backlog -= size;
}

void exchange_share_backlog(struct exchange *exchange, atomic_size_t *total) {
    exchange->party_backlog = total;
    *total += exchange->backlog.size;
}

static void drop_backlog(struct exchange *exchange) {
    if (exchange->backlog.size > 0)
        discount_backlog(exchange, exchange->backlog.size);
    buffer_free(&exchange->backlog);
    exchange->backlog_taken = 0;
}

void exchange_destroy(struct exchange *exchange) {
    drop_backlog(exchange);
    buffer_free(&exchange->head);
    buffer_free(&exchange->stream.output);
    buffer_free(&exchange->stream.trailers);
    free(exchange);
    metric_add(&in_flight, -1);
}

static void conclude(struct exchange *exchange, enum outcome outcome) {
    exchange->outcome = outcome;
    exchange->ended_at = exchange->active_at = clock_steady();
    if (outcome == OUTCOME_BROKEN)
        metric_add(&broken, 1);
    channel_wake(exchange->channel);
}

void exchange_retire(struct exchange *exchange) {
    if (exchange_is_open(exchange))
        conclude(exchange, OUTCOME_BROKEN);
    exchange->retired = true;
    channel_wake(exchange->channel);
}

void exchange_attach(struct exchange *exchange, const struct exchange_handler *handler,
                     void *state) {
    assert(!exchange->told_closed);
    exchange->handler = handler;
    exchange->state = state;
}

void exchange_release(struct exchange *exchange) {
    assert(exchange->told_closed);
    exchange->handler = NULL;
    channel_wake(exchange->channel);
}

bool exchange_is_open(const struct exchange *exchange) {
    return exchange->outcome == OUTCOME_PENDING;
}

const struct net_connection *exchange_connection(const struct exchange *exchange) {
    return exchange->channel->connection;
}

struct exchange_service *exchange_service_of(const struct exchange *exchange) {
    return exchange->channel->service;
}

void exchange_fail(struct exchange *exchange, int status, const char *reason) {
    if (exchange->started && !exchange->channel->service->refuses_late)
        exchange_break(exchange);
    else if (exchange_is_open(exchange))
        exchange->channel->service->refuse(exchange, status, reason);
}

/* ---- The request. ---- */

bool exchange_count_head(struct exchange *exchange, size_t size) {
    exchange->head_size += size;
    if (exchange->head_size > EXCHANGE_MAX_HEAD_SIZE)
        exchange_fail(exchange, 431, "the request's target and headers exceed 32 KiB");
    else if (exchange->header_count > EXCHANGE_MAX_HEADERS)
        exchange_fail(exchange, 431, "the request has more than 100 headers");
    else
        return true;
    return false;
}

const char *exchange_header(const struct exchange *exchange, const char *name) {
    struct reader r = reader_of(buffer_bytes(&exchange->head));
    while (r.left > 0) {
        const char *found = read_string(&r), *value = read_string(&r);
        if (r.failed)
            break;
        if (strcasecmp(found, name) == 0)
            return value;
    }
    return NULL;
}

struct bytes exchange_cookie(const struct exchange *exchange, const char *name) {
    struct bytes found = {0};
    size_t name_size = strlen(name);
    for (struct reader r = reader_of(buffer_bytes(&exchange->head)); r.left > 0 && !r.failed;) {
        const char *header = read_string(&r), *at = read_string(&r);
        for (; strcasecmp(header, "cookie") == 0 && *(at += strspn(at, "; "));
             at += strcspn(at, ";"))
            if (strncmp(at, name, name_size) == 0 && at[name_size] == '=')
                found = bytes_trim(bytes_of(at + name_size + 1, strcspn(at + name_size + 1, ";")));
    }
    return found;
}

uint64_t exchange_length(const struct exchange *exchange) {
    return exchange->length;
}

void exchange_begin(struct exchange *exchange) {
    const char *method = exchange_header(exchange, ":method");
    const char *expect = exchange_header(exchange, "expect");
    exchange->begun = true;
    exchange->is_head = method && strcmp(method, "HEAD") == 0;
    exchange->expects_continue = expect && strcasecmp(expect, "100-continue") == 0;
    if (exchange->head.failed)
        exchange_fail(exchange, 503, "out of memory");
    else if (!method || !exchange_header(exchange, ":path"))
        exchange_fail(exchange, 400, "the request has no path");
    else if (exchange->channel->stopping)
        exchange_fail(exchange, 503, "the server is stopping");
    else if (exchange_is_open(exchange))
        exchange->channel->service->begin(exchange->channel->service, exchange);
}

static bool is_flowing(const struct exchange *exchange) {
    return !exchange->paused && exchange_is_open(exchange);
}

bool exchange_wants_input(const struct exchange *exchange) {
    return !exchange_is_open(exchange) || (!exchange->paused && exchange->backlog.size == 0);
}

struct net_room exchange_room(struct exchange *exchange) {
    if (!is_flowing(exchange) || exchange->backlog.size > 0 || !exchange->handler->room)
        return (struct net_room){0};
    return exchange->handler->room(exchange->state);
}

static void deliver(struct exchange *exchange, struct bytes *input) {
    while (input->size > 0 && is_flowing(exchange))
        exchange->handler->body(exchange->state, input);
}

static void keep_for_later(struct exchange *exchange, struct bytes input) {
    if (count_backlog(exchange, input.size)) {
        buffer_add_bytes(&exchange->backlog, input);
        if (!exchange->backlog.failed)
            return;
    }
    discount_backlog(exchange, input.size);
    exchange_fail(exchange, 429, "too many request bodies are waiting to be read");
}

void exchange_take_body(struct exchange *exchange, struct bytes input) {
    exchange->active_at = clock_steady();
    exchange->expects_continue = false;
    if (exchange->backlog.size == 0)
        deliver(exchange, &input);
    if (input.size > 0 && exchange_is_open(exchange))
        keep_for_later(exchange, input);
}

static void deliver_backlog(struct exchange *exchange) {
    struct bytes rest = {exchange->backlog.data + exchange->backlog_taken,
                         exchange->backlog.size - exchange->backlog_taken};
    deliver(exchange, &rest);
    exchange->backlog_taken = exchange->backlog.size - rest.size;
    if (rest.size == 0 || !exchange_is_open(exchange))
        drop_backlog(exchange);
}

void exchange_resume(struct exchange *exchange) {
    if (!exchange_is_open(exchange) || !exchange->paused)
        return;
    if (exchange->expects_continue && !exchange->started)
        dialect_of(exchange)->send_continue(exchange);
    exchange->paused = exchange->expects_continue = false;
    exchange->active_at = clock_steady();
    channel_wake(exchange->channel);
}

void exchange_pause(struct exchange *exchange) {
    exchange->paused = true;
    channel_wake(exchange->channel);
}

/* ---- The response. ---- */

/* The time as RFC 9110, 5.6.7 spells it, valid until this thread's next call. */
static const char *http_date(void) {
    static _Thread_local char text[32];
    static _Thread_local time_t shown;
    time_t now = (time_t)(clock_now() / MICROS_PER_SECOND);
    struct tm parts;
    if (now != shown && gmtime_r(&now, &parts)) {
        strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", &parts);
        shown = now;
    }
    return text;
}

static void send_head(struct exchange *exchange, int status, const struct header *headers,
                      size_t count, struct buffer *body) {
    assert(!exchange->started && count <= EXCHANGE_MAX_RESPONSE_HEADERS);
    struct response_head head = {.status = status, .sized = body != NULL};
    for (; head.count < count; head.count++)
        head.headers[head.count] = headers[head.count];
    head.headers[head.count++] = (struct header){"date", http_date()};
    char length[24];
    if (body) {
        snprintf(length, sizeof length, "%zu", body->size);
        head.headers[head.count++] = (struct header){"content-length", length};
    }
    struct buffer none = {0};
    exchange->started = true;
    dialect_of(exchange)->send_head(exchange, &head, body && !exchange->is_head ? body : &none);
    channel_wake(exchange->channel);
}

void exchange_respond(struct exchange *exchange, int status, const struct header *headers,
                      size_t count, struct buffer *body) {
    if (body->failed)
        exchange_break(exchange);
    if (exchange_is_open(exchange)) {
        conclude(exchange, OUTCOME_COMPLETE);
        send_head(exchange, status, headers, count, body);
    }
    buffer_free(body);
}

void exchange_start(struct exchange *exchange, int status, const struct header *headers,
                    size_t count) {
    if (!exchange_is_open(exchange))
        return;
    if (exchange->is_head)
        conclude(exchange, OUTCOME_COMPLETE);
    send_head(exchange, status, headers, count, NULL);
}

bool exchange_has_started(const struct exchange *exchange) {
    return exchange->started;
}

void exchange_send(struct exchange *exchange, struct buffer *data) {
    if (data->failed)
        exchange_break(exchange);
    if (exchange_is_open(exchange)) {
        if (exchange_queued(exchange) == 0)
            exchange->active_at = clock_steady();
        if (data->size > 0)
            dialect_of(exchange)->send_body(exchange, data);
        exchange->owes_drained = true;
        channel_wake(exchange->channel);
    }
    buffer_free(data);
}

size_t exchange_queued(const struct exchange *exchange) {
    return exchange->retired ? 0 : dialect_of(exchange)->queued(exchange);
}

void exchange_finish(struct exchange *exchange, const struct header *trailers, size_t count) {
    if (!exchange_is_open(exchange))
        return;
    assert(exchange->started && count <= EXCHANGE_MAX_RESPONSE_HEADERS);
    conclude(exchange, OUTCOME_COMPLETE);
    dialect_of(exchange)->send_end(exchange, trailers, count);
}

void exchange_break(struct exchange *exchange) {
    if (!exchange_is_open(exchange))
        return;
    conclude(exchange, OUTCOME_BROKEN);
    dialect_of(exchange)->send_end(exchange, NULL, 0);
}

void exchange_drop_if_stalled(struct exchange *exchange) {
    if (exchange_queued(exchange) > 0)
        dialect_of(exchange)->cancel(exchange);
}

void exchange_limit_unsent(struct exchange *exchange) {
    net_limit_unsent(exchange->channel->connection);
}

/* ---- What is due. ---- */

void exchange_advance(struct exchange *exchange) {
    if (exchange->backlog.size > 0)
        deliver_backlog(exchange);
    if (!exchange->handler)
        return;
    if (exchange->received && !exchange->told_end && exchange->backlog.size == 0 &&
        is_flowing(exchange)) {
        exchange->told_end = true;
        exchange->handler->end(exchange->state);
    }
    if (exchange->channel->hung_up && exchange->told_end && !exchange->told_hangup &&
        exchange_is_open(exchange) && exchange->handler->hangup) {
        exchange->told_hangup = true;
        exchange->handler->hangup(exchange->state);
    }
    if (exchange->channel->stopping && exchange_is_open(exchange) && exchange->handler->stopping)
        exchange->handler->stopping(exchange->state);
    if (exchange->owes_drained && exchange_is_open(exchange) && exchange_queued(exchange) == 0) {
        exchange->owes_drained = false;
        if (exchange->handler->drained)
            exchange->handler->drained(exchange->state);
    }
    if (!exchange_is_open(exchange) && !exchange->told_closed) {
        exchange->told_closed = true;
        exchange->handler->closed(exchange->state);
    }
}

void exchange_tick(struct exchange *exchange, int64_t now) {
    if (exchange->retired)
        return;
    const struct exchange_service *service = exchange->channel->service;
    size_t queued = exchange_queued(exchange);
    if (queued != exchange->queued_at_tick)
        exchange->active_at = now;
    exchange->queued_at_tick = queued;
    int64_t quiet = now - exchange->active_at;
    bool idle = quiet >= (int64_t)service->idle_millis * MICROS_PER_MILLI;

    if (queued > 0) {
        if (idle)
            dialect_of(exchange)->cancel(exchange);
    } else if (!exchange_is_open(exchange)) {
        if (idle || (!exchange->received && (quiet >= DISCARD_PATIENCE_MICROS ||
                                             now - exchange->ended_at >= MAX_DISCARD_MICROS)))
            dialect_of(exchange)->cancel(exchange);
    } else if (!exchange->begun) {
        if (now - exchange->created_at >= (int64_t)service->header_millis * MICROS_PER_MILLI)
            exchange_fail(exchange, 408, "the request's headers took too long to arrive");
    } else if (idle && !exchange->received && !exchange->paused) {
        exchange_fail(exchange, 408, "the request's body stopped arriving");
    }
    if (exchange_is_open(exchange) && exchange->handler && exchange->handler->tick)
        exchange->handler->tick(exchange->state);
}
