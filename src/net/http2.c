/* HTTP/2 (RFC 9113). The connection's window is never the limit, so a stalled stream cannot starve
 * its neighbours. A stream's window is STREAM_WINDOW plus the memory that its handler has ready,
 * so it is large while that is useful, and a pause leaves little to keep. */
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "net/channel.h"

/* Until a stream has sent this much, since many new ones may have to wait for memory at once. */
#define FIRST_STREAM_WINDOW (128 * KIB)
#define STREAM_WINDOW (512 * KIB)
#define MAX_STREAM_WINDOW (64 * MIB)
#define CONNECTION_WINDOW (1 * GIB)
#define MAX_FRAME_SIZE (1 * MIB)
#define WRITE_SIZE (256 * KIB)
/* A shorter frame is cheaper to copy than to write by itself. */
#define SMALLEST_DIRECT_WRITE (64 * KIB)
/* After a DATA frame this long, another is likely, and its header is worth reading alone. */
#define LONG_FRAME_SIZE (128 * KIB)
enum {
    FRAME_HEADER_SIZE = 9,
    /* Counts streams that were reset while their work goes on, which a reset flood piles up. */
    MAX_EXCHANGES = 2 * EXCHANGE_MAX_STREAMS,
    /* Reading stops while a client leaves this many frames unread. */
    MAX_UNSENT_FRAMES = 1000,
    /* Heads this many times over the limit end the connection, not just the request. */
    HEAD_ABUSE_FACTOR = 8,
};

struct http2 {
    nghttp2_session *session;
    struct channel *channel;
    /* The DATA frame being read, so that its payload can go straight to the handler's memory. */
    int32_t data_stream;
    size_t data_left;
    bool data_is_long;
    uint8_t frame_header[FRAME_HEADER_SIZE];
    struct buffer out; /* frames that gather during a flush */
    bool gave_body;
};

static nghttp2_session *session_of(const struct exchange *exchange) {
    return ((struct http2 *)exchange->channel->framing)->session;
}

static struct exchange *find(nghttp2_session *session, int32_t stream) {
    return nghttp2_session_get_stream_user_data(session, stream);
}

/* nghttp2 only fails to queue a frame for want of memory, or for a stream that has ended. */
static void check(struct channel *channel, int code) {
    if (nghttp2_is_fatal(code))
        net_abort(channel->connection);
}

/* ---- Requests. ---- */

static int on_begin_frame(nghttp2_session *session, const nghttp2_frame_hd *frame, void *context) {
    (void)session;
    struct http2 *h = context;
    bool plain_data = frame->type == NGHTTP2_DATA && !(frame->flags & NGHTTP2_FLAG_PADDED);
    h->data_stream = frame->stream_id;
    h->data_left = plain_data ? frame->length : 0;
    h->data_is_long = h->data_left >= LONG_FRAME_SIZE;
    return 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    struct channel *channel = ((struct http2 *)context)->channel;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST)
        return 0;
    struct exchange *exchange =
        channel->exchange_count < MAX_EXCHANGES ? exchange_create(channel) : NULL;
    if (!exchange) {
        check(channel, nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                                 NGHTTP2_REFUSED_STREAM));
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    exchange->stream.id = frame->hd.stream_id;
    return nghttp2_session_set_stream_user_data(session, exchange->stream.id, exchange);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    (void)flags, (void)context;
    struct exchange *exchange = find(session, frame->hd.stream_id);
    if (!exchange)
        return 0;
    exchange->header_count += name[0] != ':';
    if (!exchange_count_head(exchange, name_size + value_size))
        return exchange->head_size > HEAD_ABUSE_FACTOR * EXCHANGE_MAX_HEAD_SIZE
                   ? NGHTTP2_ERR_CALLBACK_FAILURE
                   : 0;
    if (!exchange->begun) { /* nghttp2 terminates both */
        buffer_add(&exchange->head, name, name_size + 1);
        buffer_add(&exchange->head, value, value_size + 1);
    }
    return 0;
}

/* Left to itself nghttp2 drops such a header, which might be an idempotency key. */
static int on_invalid_header(nghttp2_session *session, const nghttp2_frame *frame,
                             const uint8_t *name, size_t name_size, const uint8_t *value,
                             size_t value_size, uint8_t flags, void *context) {
    (void)name, (void)name_size, (void)value, (void)value_size, (void)flags, (void)context;
    struct exchange *exchange = find(session, frame->hd.stream_id);
    if (exchange)
        exchange_fail(exchange, 400, "a header holds characters that HTTP/2 forbids");
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
    (void)context;
    if (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)
        return 0;
    struct exchange *exchange = find(session, frame->hd.stream_id);
    if (!exchange)
        return 0;
    exchange->received = frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
    if (!exchange->begun) {
        const char *length = exchange_header(exchange, "content-length");
        if (length || exchange->received) /* nghttp2 has checked the digits */
            exchange->length = length ? strtoull(length, NULL, 10) : 0;
        exchange_begin(exchange);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *context) {
    (void)flags;
    struct http2 *h = context;
    h->data_left -= MIN(size, h->data_left);
    check(h->channel, nghttp2_session_consume_connection(session, size));
    struct exchange *exchange = find(session, stream);
    if (exchange) {
        exchange->stream.arrived += size;
        exchange_take_body(exchange, bytes_of(data, size));
    }
    return 0;
}

static int on_stream_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context) {
    (void)code, (void)context;
    struct exchange *exchange = find(session, stream);
    if (exchange) {
        nghttp2_session_set_stream_user_data(session, stream, NULL);
        exchange_retire(exchange);
    }
    return 0;
}

/* Writes the frames that are ready, until the socket is full. */
static void flush(struct http2 *h) {
    struct net_connection *connection = h->channel->connection;
    while (net_queued(connection) == 0 && net_is_open(connection)) {
        const uint8_t *frame;
        h->gave_body = false;
        ssize_t size = nghttp2_session_mem_send(h->session, &frame);
        h->out.failed |= size < 0;
        if (size > 0)
            buffer_add(&h->out, frame, (size_t)size);
        else if (!h->gave_body)
            break;
        if (h->out.size >= WRITE_SIZE)
            net_write(connection, &h->out);
    }
    net_write(connection, &h->out);
}

static void say_goodbye(struct http2 *h, uint32_t code) {
    check(h->channel, nghttp2_session_terminate_session(h->session, code));
    flush(h);
    net_close(h->channel->connection);
}

static void http2_read(struct channel *channel, struct bytes input) {
    struct http2 *h = channel->framing;
    if (h->data_left == 0)
        h->data_is_long = false;
    ssize_t code = nghttp2_session_mem_recv(h->session, input.data, input.size);
    if (code < 0)
        say_goodbye(h, code == NGHTTP2_ERR_BAD_CLIENT_MAGIC ? NGHTTP2_PROTOCOL_ERROR
                                                            : NGHTTP2_ENHANCE_YOUR_CALM);
}

static struct net_room http2_room(struct channel *channel) {
    struct http2 *h = channel->framing;
    bool between_frames = h->data_left == 0 && h->data_is_long;
    if (h->data_left < SMALLEST_DIRECT_READ && !between_frames)
        return (struct net_room){0};
    struct exchange *exchange = find(h->session, h->data_stream);
    struct net_room room = exchange ? exchange_room(exchange) : (struct net_room){0};
    if (between_frames && room.size > 0)
        return (struct net_room){h->frame_header, sizeof h->frame_header};
    room.size = MIN(room.size, h->data_left);
    return room;
}

static void open_window(struct http2 *h, struct exchange *exchange) {
    if (exchange->retired || exchange->received || !exchange_wants_input(exchange))
        return;
    int32_t id = exchange->stream.id;
    int64_t open = nghttp2_session_get_stream_local_window_size(h->session, id);
    size_t base =
        exchange->stream.arrived < FIRST_STREAM_WINDOW ? FIRST_STREAM_WINDOW : STREAM_WINDOW;
    size_t room = exchange_room(exchange).size;
    int64_t more = (int64_t)MIN(base + room, MAX_STREAM_WINDOW) - open;
    /* Some clients wait for a window even to send the empty frame that ends their body. */
    bool enough = open > 0 && (uint64_t)open > exchange->length - exchange->stream.arrived;
    if (open >= 0 && !enough && more >= (int64_t)base / 2)
        check(h->channel,
              nghttp2_submit_window_update(h->session, NGHTTP2_FLAG_NONE, id, (int32_t)more));
}

static void http2_advance(struct channel *channel) {
    struct http2 *h = channel->framing;
    for (struct exchange *exchange = channel->exchanges; exchange; exchange = exchange->next)
        open_window(h, exchange);
    flush(h);
    if (!nghttp2_session_want_read(h->session) && !nghttp2_session_want_write(h->session))
        net_close(channel->connection);
    else if (nghttp2_session_get_outbound_queue_size(h->session) > MAX_UNSENT_FRAMES)
        net_pause(channel->connection);
    else
        net_resume(channel->connection);
}

/* ---- Responses. ---- */

static nghttp2_nv field_of(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static size_t http2_queued(const struct exchange *exchange) {
    return exchange->stream.output.size - exchange->stream.sent;
}

static int submit_trailers(struct exchange *exchange) {
    nghttp2_nv fields[EXCHANGE_MAX_RESPONSE_HEADERS];
    size_t count = 0;
    for (struct reader r = reader_of(buffer_bytes(&exchange->stream.trailers)); r.left > 0;) {
        const char *name = read_string(&r);
        fields[count++] = field_of(name, read_string(&r));
    }
    return nghttp2_submit_trailer(session_of(exchange), exchange->stream.id, fields, count);
}

static ssize_t choose_frame_size(nghttp2_session *session, uint8_t type, int32_t stream,
                                 int32_t connection_window, int32_t stream_window,
                                 uint32_t max_frame_size, void *context) {
    (void)type, (void)connection_window, (void)stream_window, (void)max_frame_size, (void)context;
    /* nghttp2 keeps to those, and reserves this much for good. */
    const struct exchange *exchange = find(session, stream);
    return (ssize_t)MIN(MAX(exchange ? http2_queued(exchange) : 0, (size_t)1), WRITE_SIZE);
}

/* Says what the next DATA frame holds; give_body follows at once. */
static ssize_t plan_body(nghttp2_session *session, int32_t stream, uint8_t *out, size_t room,
                         uint32_t *flags, nghttp2_data_source *source, void *context) {
    (void)out, (void)source, (void)context;
    struct exchange *exchange = find(session, stream);
    if (!exchange || exchange->stream.output.failed || exchange->stream.trailers.failed)
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE; /* which resets the stream */
    size_t size = MIN(room, http2_queued(exchange));
    if (size == 0 && exchange->outcome != OUTCOME_COMPLETE)
        return exchange_is_open(exchange) ? NGHTTP2_ERR_DEFERRED
                                          : NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    *flags |= size > 0 ? NGHTTP2_DATA_FLAG_NO_COPY : 0;
    if (size == http2_queued(exchange) && exchange->outcome == OUTCOME_COMPLETE) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        if (exchange->stream.trailers.size > 0) {
            *flags |= NGHTTP2_DATA_FLAG_NO_END_STREAM;
            if (submit_trailers(exchange) != 0)
                return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
    }
    return (ssize_t)size;
}

static int give_body(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                     size_t size, nghttp2_data_source *source, void *context) {
    (void)source;
    struct http2 *h = context;
    struct exchange *exchange = find(session, frame->hd.stream_id);
    struct bytes body = bytes_of(exchange->stream.output.data + exchange->stream.sent, size);
    buffer_add(&h->out, header, FRAME_HEADER_SIZE);
    if (size >= SMALLEST_DIRECT_WRITE)
        net_write_with(h->channel->connection, &h->out, body);
    else
        buffer_add_bytes(&h->out, body);
    h->gave_body = true;
    exchange->stream.sent += size;
    exchange->active_at = clock_steady();
    if (http2_queued(exchange) == 0) {
        buffer_free(&exchange->stream.output);
        exchange->stream.sent = 0;
        channel_wake(exchange->channel);
    }
    return NGHTTP2_ERR_PAUSE; /* so that flush sees whether the socket is full */
}

static void http2_send_continue(struct exchange *exchange) {
    nghttp2_nv status = field_of(":status", "100");
    check(exchange->channel, nghttp2_submit_headers(session_of(exchange), NGHTTP2_FLAG_NONE,
                                                    exchange->stream.id, NULL, &status, 1, NULL));
}

static void http2_send_head(struct exchange *exchange, const struct response_head *head,
                            struct buffer *body) {
    char status[4];
    snprintf(status, sizeof status, "%d", head->status);
    nghttp2_nv fields[1 + COUNT_OF(head->headers)] = {field_of(":status", status)};
    for (size_t i = 0; i < head->count; i++)
        fields[1 + i] = field_of(head->headers[i].name, head->headers[i].value);
    nghttp2_data_provider provider = {.read_callback = plan_body};
    bool has_body = body->size > 0 || exchange_is_open(exchange);
    exchange->stream.output = buffer_move(body);
    check(exchange->channel,
          nghttp2_submit_response(session_of(exchange), exchange->stream.id, fields,
                                  1 + head->count, has_body ? &provider : NULL));
}

static void resume_body(struct exchange *exchange) {
    check(exchange->channel,
          nghttp2_session_resume_data(session_of(exchange), exchange->stream.id));
}

static void http2_send_body(struct exchange *exchange, struct buffer *data) {
    struct buffer *output = &exchange->stream.output;
    if (!output->data) {
        *output = buffer_move(data);
    } else {
        buffer_consume(output, exchange->stream.sent);
        exchange->stream.sent = 0;
        buffer_add_bytes(output, buffer_bytes(data));
    }
    resume_body(exchange);
}

static void http2_cancel(struct exchange *exchange) {
    nghttp2_session *session = session_of(exchange);
    int32_t id = exchange->stream.id;
    /* NO_ERROR asks a client to stop sending and keep the answer that it has (RFC 9113, 8.1). */
    bool answered = nghttp2_session_get_stream_local_close(session, id) == 1;
    check(exchange->channel,
          nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id,
                                    answered ? NGHTTP2_NO_ERROR : NGHTTP2_INTERNAL_ERROR));
    nghttp2_session_set_stream_user_data(session, id, NULL);
    exchange_retire(exchange);
}

static void http2_send_end(struct exchange *exchange, const struct header *trailers, size_t count) {
    for (size_t i = 0; i < count; i++) {
        buffer_add(&exchange->stream.trailers, trailers[i].name, strlen(trailers[i].name) + 1);
        buffer_add(&exchange->stream.trailers, trailers[i].value, strlen(trailers[i].value) + 1);
    }
    if (exchange->started)
        resume_body(exchange);
    else
        http2_cancel(exchange);
}

/* ---- Lifetime. ---- */

static bool create_session(struct http2 *h) {
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    bool created = false;
    if (nghttp2_session_callbacks_new(&callbacks) == 0 && nghttp2_option_new(&options) == 0) {
        nghttp2_session_callbacks_set_on_begin_frame_callback(callbacks, on_begin_frame);
        nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
        nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
        nghttp2_session_callbacks_set_on_invalid_header_callback(callbacks, on_invalid_header);
        nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
        nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
        nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
        nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks,
                                                                       choose_frame_size);
        nghttp2_session_callbacks_set_send_data_callback(callbacks, give_body);
        nghttp2_option_set_no_auto_window_update(options, 1);
        nghttp2_option_set_no_closed_streams(options, 1);
        created = nghttp2_session_server_new2(&h->session, callbacks, h, options) == 0;
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return created;
}

static bool http2_create(struct channel *channel) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, EXCHANGE_MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, FIRST_STREAM_WINDOW},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, MAX_FRAME_SIZE},
    };
    struct http2 *h = calloc(1, sizeof *h);
    if (!h || !create_session(h)) {
        free(h);
        return false;
    }
    h->channel = channel;
    channel->framing = h;
    check(channel,
          nghttp2_submit_settings(h->session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)));
    check(channel, nghttp2_session_set_local_window_size(h->session, NGHTTP2_FLAG_NONE, 0,
                                                         CONNECTION_WINDOW));
    return true;
}

/* A stop sends GOAWAY only here, after the last answer, because some clients take it for the end
 * and would lose their acknowledgements. Until then new requests get 503. */
static void http2_close(struct channel *channel) {
    say_goodbye(channel->framing, NGHTTP2_NO_ERROR);
}

static void http2_destroy(struct channel *channel) {
    struct http2 *h = channel->framing;
    nghttp2_session_del(h->session);
    free(h);
}

const struct dialect http2_dialect = {
    .create = http2_create,
    .destroy = http2_destroy,
    .read = http2_read,
    .room = http2_room,
    .advance = http2_advance,
    .close = http2_close,
    .send_continue = http2_send_continue,
    .send_head = http2_send_head,
    .send_body = http2_send_body,
    .send_end = http2_send_end,
    .queued = http2_queued,
    .cancel = http2_cancel,
};
