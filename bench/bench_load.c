/* bench_load PORT 1|2 CONNECTIONS ROUNDS PATH FILE...: posts each file ROUNDS times as an Arrow
 * stream to a server on loopback, over HTTP/1.1 or HTTP/2, with BENCH_AUTHORIZATION as credentials.
 * Any answer but 200 ends the program.
 *
 * With `flight` for the protocol, each connection makes one DoPut. Each file is then gRPC messages,
 * and PATH is the file that every call starts with. Prints how many rows were acknowledged. */
#include <fcntl.h>
#include <llhttp.h>
#include <nghttp2/nghttp2.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/buffer.h"
#include "client.h"

#define CONTENT_TYPE "application/vnd.apache.arrow.stream"
#define DO_PUT "/arrow.flight.protocol.FlightService/DoPut"
#define ROWS_KEY "\"rows\":"

enum {
    MAX_CONNECTIONS = 64,
    FRAME_HEADER_SIZE = 9,
};

struct plan {
    uint16_t port;
    bool http2, flight;
    const char *path, *authorization;
    char **files;
    size_t file_count, request_count;
    atomic_size_t next_request, acknowledged;
};

struct client {
    struct plan *plan;
    int socket;
    nghttp2_session *session;
    /* The request in flight. */
    int body;
    off_t size, framed, sent;
    long status;
    bool answered, grpc_ok;
    struct buffer answer, grpc_message;
};

/* NULL once all are taken. */
static const char *next_file(struct plan *plan) {
    size_t i = atomic_fetch_add(&plan->next_request, 1);
    return i < plan->request_count ? plan->files[i % plan->file_count] : NULL;
}

static void open_body(struct client *client, const char *file) {
    client->body = open(file, O_RDONLY);
    require_call(client->body >= 0, file);
    client->size = lseek(client->body, 0, SEEK_END);
    client->framed = client->sent = 0;
}

static void require_nghttp2(ssize_t result) {
    require(result >= 0, "HTTP/2", nghttp2_strerror((int)result));
}

static void send_bytes(struct client *client, const void *data, size_t size, int flags) {
    require_call(send(client->socket, data, size, flags) == (ssize_t)size, "send");
}

static void send_body(struct client *client, off_t size) {
    send_from_file(client->socket, client->body, &client->sent, size);
}

static int on_http1_body(llhttp_t *parser, const char *data, size_t size) {
    buffer_add(&((struct client *)parser->data)->answer, data, size);
    return 0;
}

static int on_http1_end(llhttp_t *parser) {
    struct client *client = parser->data;
    client->status = parser->status_code;
    client->answered = true;
    return 0;
}

static void post_http1(struct client *client) {
    struct buffer head = {0};
    buffer_printf(&head,
                  "POST %s HTTP/1.1\r\nHost: localhost\r\nAuthorization: %s\r\n"
                  "Content-Type: " CONTENT_TYPE "\r\nContent-Length: %lld\r\n\r\n",
                  client->plan->path, client->plan->authorization, (long long)client->size);
    require(!head.failed, "request", "out of memory");
    send_bytes(client, head.data, head.size, MSG_MORE);
    buffer_free(&head);
    send_body(client, client->size);

    llhttp_settings_t settings = {.on_body = on_http1_body, .on_message_complete = on_http1_end};
    llhttp_t parser;
    llhttp_init(&parser, HTTP_RESPONSE, &settings);
    parser.data = client;
    for (char input[4096]; !client->answered;) {
        llhttp_errno_t result =
            llhttp_execute(&parser, input, receive_some(client->socket, input, sizeof input));
        require(result == HPE_OK, "HTTP/1.1", llhttp_errno_name(result));
    }
}

/* nghttp2 fixes these callbacks' parameters. */
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"

static ssize_t on_send(nghttp2_session *session, const uint8_t *data, size_t size, int flags,
                       void *client) {
    send_bytes(client, data, size, 0);
    return (ssize_t)size;
}

static ssize_t on_frame_size(nghttp2_session *session, uint8_t type, int32_t stream,
                             int32_t session_window, int32_t stream_window, uint32_t largest,
                             void *client) {
    return largest;
}

static ssize_t on_frame_wanted(nghttp2_session *session, int32_t stream, uint8_t *into, size_t room,
                               uint32_t *flags, nghttp2_data_source *source, void *context) {
    struct client *client = context;
    if (client->framed == client->size) { /* between the files of a DoPut */
        const char *file = next_file(client->plan);
        if (!file) {
            *flags = NGHTTP2_DATA_FLAG_EOF;
            return 0;
        }
        close(client->body);
        open_body(client, file);
    }
    off_t size = MIN((off_t)room, client->size - client->framed);
    client->framed += size;
    bool last = client->framed == client->size && !client->plan->flight;
    *flags = NGHTTP2_DATA_FLAG_NO_COPY | (last ? NGHTTP2_DATA_FLAG_EOF : 0);
    return size;
}

static int on_send_frame(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                         size_t size, nghttp2_data_source *source, void *client) {
    send_bytes(client, header, FRAME_HEADER_SIZE, MSG_MORE);
    send_body(client, (off_t)size);
    return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    struct client *client = context;
    if (bytes_is(bytes_of(name, name_size), ":status"))
        client->status = strtol((const char *)value, NULL, 10);
    else if (bytes_is(bytes_of(name, name_size), "grpc-status"))
        client->grpc_ok = bytes_is(bytes_of(value, value_size), "0");
    else if (bytes_is(bytes_of(name, name_size), "grpc-message"))
        buffer_add(&client->grpc_message, value, value_size);
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t stream, const uint8_t *data,
                   size_t size, void *client) {
    buffer_add(&((struct client *)client)->answer, data, size);
    return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *client) {
    ((struct client *)client)->answered = true;
    return 0;
}

#pragma GCC diagnostic pop

static void start_http2(struct client *client) {
    nghttp2_session_callbacks *callbacks = NULL;
    require_nghttp2(nghttp2_session_callbacks_new(&callbacks));
    nghttp2_session_callbacks_set_send_callback(callbacks, on_send);
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, on_frame_size);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_frame);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    require_nghttp2(nghttp2_session_client_new(&client->session, callbacks, client));
    nghttp2_session_callbacks_del(callbacks);
    require_nghttp2(nghttp2_submit_settings(client->session, NGHTTP2_FLAG_NONE, NULL, 0));
}

static nghttp2_nv header_of(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static void post_http2(struct client *client, const char *path, const char *content_type) {
    nghttp2_nv headers[] = {
        header_of(":method", "POST"),
        header_of(":scheme", "http"),
        header_of(":authority", "localhost"),
        header_of(":path", path),
        header_of("authorization", client->plan->authorization),
        header_of("content-type", content_type),
        header_of("te", "trailers"),
    };
    nghttp2_data_provider body = {.read_callback = on_frame_wanted};
    require_nghttp2(
        nghttp2_submit_request(client->session, NULL, headers, COUNT_OF(headers), &body, NULL));
    for (uint8_t input[4096]; !client->answered;) {
        require_nghttp2(nghttp2_session_send(client->session));
        size_t size = receive_some(client->socket, input, sizeof input);
        require_nghttp2(nghttp2_session_mem_recv(client->session, input, size));
    }
}

static void post(struct client *client, const char *file) {
    *client = (struct client){client->plan, client->socket, client->session};
    open_body(client, file);
    if (client->plan->http2)
        post_http2(client, client->plan->path, CONTENT_TYPE);
    else
        post_http1(client);
    require(client->status == 200, "the server refused a request", buffer_string(&client->answer));
    buffer_free(&client->answer);
    close(client->body);
}

/* Each acknowledgement counts the call's rows so far. */
static size_t last_acknowledged(struct buffer *answer) {
    const char *start = buffer_string(answer), *end = start + answer->size;
    size_t rows = 0, key_size = strlen(ROWS_KEY);
    for (const char *at = start; (at = memmem(at, (size_t)(end - at), ROWS_KEY, key_size));)
        rows = strtoul(at += key_size, NULL, 10);
    return rows;
}

static void put(struct client *client) {
    open_body(client, client->plan->path);
    post_http2(client, DO_PUT, "application/grpc");
    require(client->grpc_ok, "the server refused a DoPut", buffer_string(&client->grpc_message));
    atomic_fetch_add(&client->plan->acknowledged, last_acknowledged(&client->answer));
    buffer_free(&client->answer);
    buffer_free(&client->grpc_message);
    close(client->body);
}

static void *run_connection(void *context) {
    struct plan *plan = context;
    struct client client = {.plan = plan, .socket = connect_to_loopback(plan->port)};
    if (plan->http2)
        start_http2(&client);
    if (plan->flight)
        put(&client);
    else
        for (const char *file; (file = next_file(plan));)
            post(&client, file);
    nghttp2_session_del(client.session);
    close(client.socket);
    return NULL;
}

int main(int argc, char **argv) {
    const char *authorization = getenv("BENCH_AUTHORIZATION");
    require(argc > 6 && authorization, "usage",
            "BENCH_AUTHORIZATION=... bench_load PORT 1|2|flight CONNECTIONS ROUNDS PATH FILE...");
    size_t connections = strtoul(argv[3], NULL, 10), file_count = (size_t)argc - 6;
    require(connections >= 1 && connections <= MAX_CONNECTIONS, "CONNECTIONS", "give 1 to 64");
    struct plan plan = {
        .port = (uint16_t)strtoul(argv[1], NULL, 10),
        .http2 = strcmp(argv[2], "1") != 0,
        .flight = strcmp(argv[2], "flight") == 0,
        .path = argv[5],
        .authorization = authorization,
        .files = argv + 6,
        .file_count = file_count,
        .request_count = file_count * strtoul(argv[4], NULL, 10),
    };
    signal(SIGPIPE, SIG_IGN);
    pthread_t threads[MAX_CONNECTIONS];
    for (size_t i = 0; i < connections; i++) {
        errno = pthread_create(&threads[i], NULL, run_connection, &plan);
        require_call(errno == 0, "pthread_create");
    }
    for (size_t i = 0; i < connections; i++)
        pthread_join(threads[i], NULL);
    if (plan.flight)
        printf("%zu\n", atomic_load(&plan.acknowledged));
    return 0;
}
