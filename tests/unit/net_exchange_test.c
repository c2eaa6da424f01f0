#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <nghttp2/nghttp2.h>

#include "support/wire.h"

#define HOST " HTTP/1.1\r\nHost: h\r\n"

static struct net_connection wire;

/* The output, without the date headers. */
static const char *transcript(void) {
    char *text = (char *)buffer_string(&wire.output);
    for (char *date; (date = strstr(text, "date: "));) {
        const char *next = strchr(date, '\n') + 1;
        memmove(date, next, strlen(next) + 1);
    }
    return text;
}

static void send_text(const char *text) {
    wire_open(&wire);
    wire_feed(&wire, bytes_of_string(text), SIZE_MAX);
}

static const char pipeline[] =
    "POST /stream" HOST
    "Transfer-Encoding: chunked\r\n\r\n2\r\nab\r\n1;x=y\r\nc\r\n0\r\nT: v\r\n\r\n"
    "POST /early" HOST "Content-Length: 3\r\n\r\nxyz"
    "HEAD /head" HOST "\r\n"
    "PUT /wait" HOST "Expect: 100-continue \r\nContent-Length: 1\r\n\r\n!"
    "POST /up" HOST "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nhi"
    "GET /last" HOST "Connection: close\r\n\r\n"
    "GET /ignored" HOST "\r\n";

static void test_http1_is_the_same_however_it_is_split(void **state) {
    (void)state;
    struct bytes all = bytes_of_string(pipeline);
    for (size_t at = 0; at <= all.size; at++) {
        wire_open(&wire);
        wire_feed(&wire, bytes_of(all.data, at), SIZE_MAX);
        wire_feed(&wire, bytes_of(all.data + at, all.size - at), at > 0 ? SIZE_MAX : 1);
        assert_string_equal(
            transcript(),
            "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"
            "b\r\n/stream:abc\r\n0\r\noutcome: fine\r\n\r\n"
            "HTTP/1.1 404 Not Found\r\ncontent-length: 5\r\n\r\nearly"
            "HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n"
            "HTTP/1.1 100 Continue\r\n\r\n"
            "HTTP/1.1 200 OK\r\ncontent-length: 7\r\n\r\n/wait:!"
            "HTTP/1.1 200 OK\r\ncontent-length: 6\r\n\r\n/up:hi"
            "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-length: 6\r\n\r\n/last:");
        assert_true(wire.closed);
        assert_true(wire_close(&wire));
    }
}

static void test_http1_may_end_at_any_byte(void **state) {
    (void)state;
    for (size_t size = 0; size < sizeof pipeline; size++) {
        wire_open(&wire);
        wire_feed(&wire, bytes_of(pipeline, size), SIZE_MAX);
        assert_true(wire_close(&wire));
    }
}

static void expect_refusal(const char *request, const char *status) {
    send_text(request);
    assert_memory_equal(transcript() + strlen("HTTP/1.1 "), status, 3);
    assert_true(wire.closed);
    assert_true(wire_close(&wire));
}

static void test_ambiguous_requests_are_refused_and_end_the_connection(void **state) {
    (void)state;
    expect_refusal("POST /" HOST "Content-Length: 1\r\nContent-Length: 2\r\n\r\n", "400");
    expect_refusal("POST /" HOST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", "400");
    expect_refusal("POST /" HOST "Transfer-Encoding: gzip, chunked\r\n\r\n", "400");
    expect_refusal("POST /" HOST "Transfer-Encoding: chunked\r\n\r\nzz\r\n", "400");
    expect_refusal("POST /" HOST "Content-Length: -1\r\n\r\n", "400");
    expect_refusal("GET /" HOST "A : b\r\n\r\n", "400");
    expect_refusal("GET / HTTP/1.1\r\n\r\n", "400");
    expect_refusal("\x16\x03\x01", "400");
    expect_refusal("GET / HTTP/2.0\r\n\r\n", "505");
    /* The client may or may not go on to send these bodies. */
    expect_refusal("POST /early" HOST "Expect: 100-continue\r\nContent-Length: 1\r\n\r\n", "404");
    expect_refusal("POST /early" HOST "Content-Length: 9999999\r\n\r\n", "404");
}

static void test_heads_are_limited(void **state) {
    (void)state;
    struct buffer text = {0};
    buffer_add_string(&text, "GET /" HOST);
    for (int i = 1; i < EXCHANGE_MAX_HEADERS; i++)
        buffer_add_string(&text, "a:\r\n");
    send_text(buffer_string(&text));
    assert_false(wire.closed);
    assert_true(wire_close(&wire));
    buffer_add_string(&text, "a:\r\n\r\n");
    expect_refusal(buffer_string(&text), "431");
    text.size = 0;
    buffer_printf(&text, "GET /%0*d", (int)EXCHANGE_MAX_HEAD_SIZE, 0);
    expect_refusal(buffer_string(&text), "431");
    buffer_free(&text);
}

static void test_a_broken_response_lacks_its_last_chunk(void **state) {
    (void)state;
    send_text("GET /break" HOST "\r\nGET /next" HOST "\r\n");
    assert_string_equal(transcript(),
                        "HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n7\r\n/break:\r\n");
    assert_true(wire.closed);
    assert_true(wire_close(&wire));
}

static void test_http1_reads_a_long_body_in_place(void **state) {
    (void)state;
    static const uint8_t body[256 * KIB];
    send_text("POST /" HOST "Content-Length: 262144\r\n\r\n");
    wire_feed(&wire, bytes_of(body, sizeof body), SIZE_MAX);
    assert_int_equal(wire.in_place, sizeof body);
    assert_true(wire_close(&wire));
}

/* ---- HTTP/2, with nghttp2 as the client. ---- */

struct call {
    size_t unsent, received;
    struct buffer headers;
    bool closed;
    uint32_t code;
};

static nghttp2_session *client;

static ssize_t supply(nghttp2_session *session, int32_t id, uint8_t *out, size_t room,
                      uint32_t *flags, nghttp2_data_source *source, void *context) {
    (void)session, (void)id, (void)context;
    struct call *call = source->ptr;
    size_t size = MIN(room, call->unsent);
    memset(out, 'x', size);
    if ((call->unsent -= size) == 0)
        *flags |= NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

static ssize_t longest_frame(nghttp2_session *session, uint8_t type, int32_t id, int32_t window,
                             int32_t stream_window, uint32_t most, void *context) {
    (void)session, (void)type, (void)id, (void)window, (void)stream_window, (void)context;
    return most;
}

static int got_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                      size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                      void *context) {
    (void)name_size, (void)value_size, (void)flags, (void)context;
    struct call *call = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
    if (name[0] == ':' || name[0] == 'o')
        buffer_printf(&call->headers, "%s=%s;", name, value);
    return 0;
}

static int got_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                    size_t size, void *context) {
    (void)flags, (void)data, (void)context;
    ((struct call *)nghttp2_session_get_stream_user_data(session, id))->received += size;
    return 0;
}

static int got_close(nghttp2_session *session, int32_t id, uint32_t code, void *context) {
    (void)context;
    struct call *call = nghttp2_session_get_stream_user_data(session, id);
    call->closed = true;
    call->code = code;
    return 0;
}

/* Until neither side has anything to say. */
static void converse(size_t step) {
    for (ssize_t size = 1; size > 0;) {
        const uint8_t *frame;
        size = nghttp2_session_mem_send(client, &frame);
        assert_true(size >= 0);
        wire_feed(&wire, bytes_of(frame, (size_t)size), step);
        if (wire.output.size > 0)
            assert_true(nghttp2_session_mem_recv(client, wire.output.data, wire.output.size) > 0);
        wire.output.size = 0;
    }
}

static void connect_client(void) {
    nghttp2_session_callbacks *callbacks;
    assert_int_equal(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, got_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, got_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, got_close);
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, longest_frame);
    assert_int_equal(nghttp2_session_client_new(&client, callbacks, NULL), 0);
    nghttp2_session_callbacks_del(callbacks);
    assert_int_equal(nghttp2_submit_settings(client, 0, NULL, 0), 0);
    wire_open(&wire);
    converse(1);
}

static void disconnect_client(void) {
    nghttp2_session_del(client);
    assert_true(wire_close(&wire));
}

static void post(struct call *call, const char *path, size_t size) {
    const char *words[] = {":method", "POST", ":scheme", "http", ":authority", "h", ":path", path};
    nghttp2_nv fields[COUNT_OF(words) / 2];
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        fields[i] = (nghttp2_nv){(uint8_t *)words[2 * i], (uint8_t *)words[2 * i + 1],
                                 strlen(words[2 * i]), strlen(words[2 * i + 1]), 0};
    *call = (struct call){.unsent = size};
    nghttp2_data_provider body = {.source.ptr = call, .read_callback = supply};
    assert_true(nghttp2_submit_request(client, NULL, fields, COUNT_OF(fields), &body, call) > 0);
}

static void expect_call(struct call *call, const char *headers, uint32_t code) {
    assert_string_equal(buffer_string(&call->headers), headers);
    assert_true(call->closed);
    assert_int_equal(call->code, code);
    buffer_free(&call->headers);
}

static void test_http2_ends_each_stream_in_its_own_way(void **state) {
    (void)state;
    for (size_t step = 1; step < 40; step++) {
        struct call whole, streamed, broken;
        connect_client();
        post(&broken, "/break", 3);
        post(&streamed, "/stream", 3);
        post(&whole, "/", 3);
        converse(step);
        expect_call(&broken, ":status=200;", NGHTTP2_INTERNAL_ERROR);
        expect_call(&streamed, ":status=200;outcome=fine;", NGHTTP2_NO_ERROR);
        expect_call(&whole, ":status=200;", NGHTTP2_NO_ERROR);
        assert_int_equal(broken.received, strlen("/break:xxx"));
        assert_int_equal(streamed.received, strlen("/stream:xxx"));
        disconnect_client();
    }
}

static void test_a_paused_stream_holds_one_window_and_blocks_nobody(void **state) {
    (void)state;
    struct call held, moving, early;
    connect_client();
    post(&held, "/hold", 4 * MIB);
    post(&moving, "/", 4 * MIB);
    post(&early, "/early", 4 * MIB);
    converse(64 * KIB);
    expect_call(&moving, ":status=200;", NGHTTP2_NO_ERROR);
    expect_call(&early, ":status=404;", NGHTTP2_NO_ERROR);
    assert_int_equal(moving.received, 2 + 4 * MIB);
    assert_true(wire.in_place > 3 * MIB);
    assert_int_equal(held.unsent, 4 * MIB - 128 * KIB);
    assert_int_equal(atomic_load(&wire.service.backlog), 128 * KIB);
    disconnect_client();
}

static void test_the_backlog_of_all_streams_is_bounded(void **state) {
    (void)state;
    struct call calls[3];
    connect_client();
    for (size_t i = 0; i < COUNT_OF(calls); i++) {
        post(&calls[i], "/hold", MIB);
        converse(SIZE_MAX);
    }
    assert_false(calls[0].closed || calls[1].closed);
    expect_call(&calls[2], ":status=429;", NGHTTP2_NO_ERROR);
    disconnect_client();
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_http1_is_the_same_however_it_is_split),
        cmocka_unit_test(test_http1_may_end_at_any_byte),
        cmocka_unit_test(test_ambiguous_requests_are_refused_and_end_the_connection),
        cmocka_unit_test(test_heads_are_limited),
        cmocka_unit_test(test_a_broken_response_lacks_its_last_chunk),
        cmocka_unit_test(test_http1_reads_a_long_body_in_place),
        cmocka_unit_test(test_http2_ends_each_stream_in_its_own_way),
        cmocka_unit_test(test_a_paused_stream_holds_one_window_and_blocks_nobody),
        cmocka_unit_test(test_the_backlog_of_all_streams_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
