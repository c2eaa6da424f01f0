/* A call's answer. One buffer is with the socket while the job fills the next, the outbox, and the
 * job waits when that is full too: so memory does not depend on the client's speed. */
#include <stdlib.h>
#include <zlib.h>

#include "protocols/flight/grpc/state.h"

#define BEHIND_SIZE (64 * KIB)
#define FULL_SIZE MIB
#define LEAST_COMPRESSED KIB
enum {
    GZIP_WINDOW = MAX_WBITS + 16,
    GZIP_MEMORY_LEVEL = 8
};

size_t grpc_open_frame(struct buffer *out) {
    size_t start = out->size;
    buffer_add_zeros(out, GRPC_PREFIX_SIZE);
    return start;
}

void grpc_close_frame(struct buffer *out, size_t start) {
    buffer_set_be(out, start + 1, out->size - start - GRPC_PREFIX_SIZE, GRPC_PREFIX_SIZE - 1);
}

/* False, adding nothing, unless that makes it smaller. */
static bool add_compressed(struct buffer *out, struct bytes message) {
    z_stream z = {.next_in = (Bytef *)message.data, .avail_in = (uInt)message.size};
    if (!(z.next_out = buffer_reserve(out, message.size)) ||
        deflateInit2(&z, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return false;
    z.avail_out = z.avail_in;
    bool fits = deflate(&z, Z_FINISH) == Z_STREAM_END;
    out->size += fits ? z.total_out : 0;
    deflateEnd(&z);
    return fits;
}

static void compress_frames(struct buffer *frames) {
    struct buffer out = {.failed = frames->failed};
    for (struct reader r = reader_of(buffer_bytes(frames)); r.left > 0 && !out.failed;) {
        read_le(&r, 1);
        struct bytes message = read_bytes(&r, read_be(&r, GRPC_PREFIX_SIZE - 1));
        size_t start = grpc_open_frame(&out);
        if (message.size >= LEAST_COMPRESSED && add_compressed(&out, message))
            buffer_set_be(&out, start, 1, 1);
        else
            buffer_add_bytes(&out, message);
        grpc_close_frame(&out, start);
    }
    buffer_free(frames);
    *frames = out;
}

void call_send(struct call *call, struct buffer *frames) {
    if (call->compresses && frames->size >= LEAST_COMPRESSED)
        compress_frames(frames);
    pthread_mutex_lock(&call->mutex);
    bool failed = call->outbox.failed || frames->failed;
    if (call->outbox.data)
        buffer_add_bytes(&call->outbox, buffer_bytes(frames));
    else
        call->outbox = buffer_move(frames);
    call->outbox.failed |= failed;
    call_unlock_and_poke(call);
    buffer_free(frames);
}

void call_reply(struct call *call, const ProtobufCMessage *message) {
    struct buffer out = {0};
    size_t start = grpc_open_frame(&out);
    protobuf_encode(&out, message);
    grpc_close_frame(&out, start);
    call_send(call, &out);
}

void call_add_header(struct call *call, const char *name, const char *value) {
    size_t value_size = strlen(value) + 1, name_size = strlen(name) + 1;
    char *text = malloc(value_size + name_size);
    pthread_mutex_lock(&call->mutex);
    if (text && call->header_count < COUNT_OF(call->headers)) {
        memcpy(text, value, value_size);
        memcpy(text + value_size, name, name_size);
        call->headers[call->header_count++] = (struct header){text + value_size, text};
    } else {
        call->outbox.failed = true;
        free(text);
    }
    pthread_mutex_unlock(&call->mutex);
}

bool call_is_behind(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    bool is_behind = call->outbox.size >= BEHIND_SIZE;
    pthread_mutex_unlock(&call->mutex);
    return is_behind;
}

bool output_has_room(const struct call *call) {
    return call->outbox.size < (call->next == CALL_AGAIN ? BEHIND_SIZE : FULL_SIZE);
}

/* Returns how many headers there are, which never change once they are counted. */
static size_t send_outbox(struct call *call) {
    pthread_mutex_lock(&call->mutex);
    struct buffer out = buffer_move(&call->outbox);
    size_t count = call->header_count;
    call->is_woken |= out.size >= BEHIND_SIZE;
    pthread_mutex_unlock(&call->mutex);
    if (out.size > 0 || out.failed) {
        grpc_start(call->exchange, call->headers, count);
        exchange_send(call->exchange, &out);
    }
    buffer_free(&out);
    return count;
}

void output_flush(struct call *call) {
    if (exchange_queued(call->exchange) == 0)
        (void)send_outbox(call);
}

void output_end(struct call *call) {
    size_t count = send_outbox(call);
    grpc_end(call->exchange, call->headers, count, call->code, call->code ? &call->error : NULL);
}

void output_free(struct call *call) {
    buffer_free(&call->outbox);
    for (size_t i = 0; i < call->header_count; i++)
        free((void *)call->headers[i].value);
}
