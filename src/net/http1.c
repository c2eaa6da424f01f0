/* HTTP/1.1 (RFC 9112): one exchange at a time, so pipelined requests wait their turn unparsed. */
#include <llhttp.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "net/channel.h"

/* To keep a connection after an early answer, this much of the body is read and thrown away. */
#define MAX_SKIPPED_BODY (1 * MIB)

struct http1 {
    llhttp_t parser;
    struct channel *channel;
    struct exchange *exchange;
    struct buffer pipelined; /* input after the end of the current request */
    size_t pipelined_taken;
    uint64_t body_left; /* of a sized body, or of the current chunk */
    bool keep_alive;    /* after the current exchange */
    bool unparsable;    /* so all further input is ignored */
    bool old_client;    /* HTTP/1.0, which knows neither chunks nor interim responses */
};

static struct http1 *framing_of(const struct exchange *exchange) {
    return exchange->channel->framing;
}

/* ---- Parsing. ---- */

static int reject(struct http1 *h, int status, const char *reason) {
    h->keep_alive = false;
    exchange_fail(h->exchange, status, reason);
    return -1;
}

static int on_message_begin(llhttp_t *parser) {
    struct http1 *h = parser->data;
    h->keep_alive = false;
    if (!(h->exchange = exchange_create(h->channel)))
        return -1;
    buffer_add(&h->exchange->head, ":path", sizeof ":path");
    return 0;
}

/* Trailers come this way too, and are only counted. */
static int on_head_text(llhttp_t *parser, const char *text, size_t size) {
    struct exchange *exchange = ((struct http1 *)parser->data)->exchange;
    if (!exchange_count_head(exchange, size))
        return -1;
    if (!exchange->begun)
        buffer_add(&exchange->head, text, size);
    return 0;
}

static int on_head_text_end(llhttp_t *parser) {
    struct exchange *exchange = ((struct http1 *)parser->data)->exchange;
    struct buffer *head = &exchange->head;
    if (exchange->begun)
        return 0;
    while (head->size > 0 &&
           (head->data[head->size - 1] == ' ' || head->data[head->size - 1] == '\t'))
        head->size--;
    buffer_add_byte(head, 0);
    return 0;
}

static int on_header_end(llhttp_t *parser) {
    struct exchange *exchange = ((struct http1 *)parser->data)->exchange;
    exchange->header_count++;
    return exchange_count_head(exchange, 0) ? on_head_text_end(parser) : -1;
}

static int on_headers_complete(llhttp_t *parser) {
    struct http1 *h = parser->data;
    struct exchange *exchange = h->exchange;
    const char *method = llhttp_method_name(parser->method);
    buffer_add(&exchange->head, ":method", sizeof ":method");
    buffer_add(&exchange->head, method, strlen(method) + 1);
    if (parser->http_major != 1)
        return reject(h, 505, "use HTTP/1.1, or HTTP/2 by prior knowledge");
    h->old_client = parser->http_minor == 0;
    if (!h->old_client && !exchange_header(exchange, "host"))
        return reject(h, 400, "the request has no Host header");
    const char *coding = exchange_header(exchange, "transfer-encoding");
    if (coding && (strcasecmp(coding, "chunked") != 0 || !(parser->flags & F_CHUNKED)))
        return reject(h, 400, "the only transfer coding understood is chunked");

    parser->upgrade = 0; /* a server may ignore Upgrade (RFC 9110, 7.8) */
    h->keep_alive = llhttp_should_keep_alive(parser);
    if (!coding)
        h->body_left = exchange->length = parser->content_length;
    exchange_begin(exchange);
    return 0;
}

static int on_chunk_header(llhttp_t *parser) {
    ((struct http1 *)parser->data)->body_left = parser->content_length;
    return 0;
}

static int on_body(llhttp_t *parser, const char *data, size_t size) {
    struct http1 *h = parser->data;
    h->body_left -= size;
    exchange_take_body(h->exchange, bytes_of(data, size));
    return 0;
}

static int on_message_complete(llhttp_t *parser) {
    ((struct http1 *)parser->data)->exchange->received = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_message_begin = on_message_begin,
    .on_url = on_head_text,
    .on_url_complete = on_head_text_end,
    .on_header_field = on_head_text,
    .on_header_field_complete = on_head_text_end,
    .on_header_value = on_head_text,
    .on_header_value_complete = on_header_end,
    .on_headers_complete = on_headers_complete,
    .on_chunk_header = on_chunk_header,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

/* Parses up to the end of one request, and returns how much that took. */
static size_t parse(struct http1 *h, struct bytes input) {
    if (h->unparsable)
        return input.size;
    const char *text = (const char *)input.data;
    llhttp_errno_t code = llhttp_execute(&h->parser, text, input.size);
    if (code == HPE_PAUSED) {
        size_t taken = (size_t)(llhttp_get_error_pos(&h->parser) - text);
        llhttp_resume(&h->parser);
        return taken;
    }
    if (code != HPE_OK) {
        char reason[128];
        snprintf(reason, sizeof reason, "the request is not valid HTTP: %s",
                 llhttp_get_error_reason(&h->parser));
        h->unparsable = true;
        if (h->exchange)
            reject(h, 400, reason);
        else
            net_close(h->channel->connection);
    }
    return input.size;
}

static void http1_read(struct channel *channel, struct bytes input) {
    struct http1 *h = channel->framing;
    size_t taken = parse(h, input);
    if (taken < input.size)
        buffer_add(&h->pipelined, input.data + taken, input.size - taken);
    if (h->pipelined.failed)
        net_abort(channel->connection);
}

static void parse_pipelined(struct http1 *h) {
    h->pipelined_taken += parse(h, bytes_of(h->pipelined.data + h->pipelined_taken,
                                            h->pipelined.size - h->pipelined_taken));
    if (h->pipelined_taken == h->pipelined.size) {
        buffer_free(&h->pipelined);
        h->pipelined_taken = 0;
    }
    channel_wake(h->channel);
}

static struct net_room http1_room(struct channel *channel) {
    struct http1 *h = channel->framing;
    if (!h->exchange || h->unparsable || h->body_left < SMALLEST_DIRECT_READ)
        return (struct net_room){0};
    struct net_room room = exchange_room(h->exchange);
    room.size = MIN(room.size, h->body_left);
    return room;
}

static void http1_advance(struct channel *channel) {
    struct http1 *h = channel->framing;
    struct exchange *exchange = h->exchange;
    if (exchange && !exchange_is_open(exchange) && net_queued(channel->connection) == 0 &&
        (exchange->received || !h->keep_alive)) {
        exchange_retire(exchange);
        h->exchange = NULL;
        if (!h->keep_alive) {
            net_close(channel->connection);
            return;
        }
    }
    if (!h->exchange && h->pipelined.size > 0)
        parse_pipelined(h);
    exchange = h->exchange;
    if (exchange && (exchange->received || (exchange->begun && !exchange_wants_input(exchange))))
        net_pause(channel->connection);
    else
        net_resume(channel->connection);
}

/* ---- Responding. ---- */

static void add_headers(struct buffer *out, const struct header *headers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buffer_add_string(out, headers[i].name);
        buffer_add_string(out, ": ");
        buffer_add_string(out, headers[i].value);
        buffer_add_string(out, "\r\n");
    }
    buffer_add_string(out, "\r\n");
}

static void http1_send_continue(struct exchange *exchange) {
    struct buffer out = {0};
    if (!framing_of(exchange)->old_client)
        buffer_add_string(&out, "HTTP/1.1 100 Continue\r\n\r\n");
    net_write(exchange->channel->connection, &out);
}

/* llhttp spells them as NOT_FOUND. */
static void add_reason_phrase(struct buffer *out, int status) {
    const char *name = llhttp_status_name((llhttp_status_t)status);
    for (size_t i = 0; name[i]; i++) {
        bool initial = i == 0 || name[i - 1] == '_' || status == HTTP_STATUS_OK;
        buffer_add_byte(out, name[i] == '_' ? ' ' : initial ? name[i] : name[i] | 0x20);
    }
}

static bool can_skip_body(const struct http1 *h, const struct exchange *exchange) {
    return exchange->length != EXCHANGE_UNKNOWN_LENGTH && h->body_left <= MAX_SKIPPED_BODY &&
           !exchange->expects_continue;
}

static void http1_send_head(struct exchange *exchange, const struct response_head *head,
                            struct buffer *body) {
    struct http1 *h = framing_of(exchange);
    if (h->channel->stopping || (h->old_client && !head->sized) ||
        (!exchange->received && !can_skip_body(h, exchange)))
        h->keep_alive = false;
    struct buffer out = {0};
    buffer_printf(&out, "HTTP/1.1 %d ", head->status);
    add_reason_phrase(&out, head->status);
    buffer_add_string(&out, "\r\n");
    if (!h->keep_alive)
        buffer_add_string(&out, "connection: close\r\n");
    else if (h->old_client)
        buffer_add_string(&out, "connection: keep-alive\r\n");
    if (!head->sized && !h->old_client)
        buffer_add_string(&out, "transfer-encoding: chunked\r\n");
    add_headers(&out, head->headers, head->count);
    buffer_add_bytes(&out, buffer_bytes(body));
    net_write(h->channel->connection, &out);
}

static void http1_send_body(struct exchange *exchange, struct buffer *data) {
    struct buffer out = {0};
    if (framing_of(exchange)->old_client) {
        out = buffer_move(data);
    } else {
        buffer_printf(&out, "%zx\r\n", data->size);
        buffer_add_bytes(&out, buffer_bytes(data));
        buffer_add_string(&out, "\r\n");
    }
    net_write(exchange->channel->connection, &out);
}

static void http1_send_end(struct exchange *exchange, const struct header *trailers, size_t count) {
    struct http1 *h = framing_of(exchange);
    if (exchange->outcome == OUTCOME_BROKEN) {
        /* The last chunk's absence tells; without chunks, only a reset does. */
        h->keep_alive = false;
        if (h->old_client)
            net_abort(h->channel->connection);
    } else if (!h->old_client) {
        struct buffer out = {0};
        buffer_add_string(&out, "0\r\n");
        add_headers(&out, trailers, count);
        net_write(h->channel->connection, &out);
    }
}

static size_t http1_queued(const struct exchange *exchange) {
    return net_queued(exchange->channel->connection);
}

static void http1_cancel(struct exchange *exchange) {
    if (http1_queued(exchange) > 0)
        net_abort(exchange->channel->connection);
    else
        net_close(exchange->channel->connection);
}

/* ---- Lifetime. ---- */

static bool http1_create(struct channel *channel) {
    struct http1 *h = calloc(1, sizeof *h);
    if (!h)
        return false;
    llhttp_init(&h->parser, HTTP_REQUEST, &settings);
    h->parser.data = channel->framing = h;
    h->channel = channel;
    return true;
}

static void http1_close(struct channel *channel) {
    net_close(channel->connection);
}

static void http1_destroy(struct channel *channel) {
    struct http1 *h = channel->framing;
    buffer_free(&h->pipelined);
    free(h);
}

const struct dialect http1_dialect = {
    .create = http1_create,
    .destroy = http1_destroy,
    .read = http1_read,
    .room = http1_room,
    .advance = http1_advance,
    .close = http1_close,
    .send_continue = http1_send_continue,
    .send_head = http1_send_head,
    .send_body = http1_send_body,
    .send_end = http1_send_end,
    .queued = http1_queued,
    .cancel = http1_cancel,
};
