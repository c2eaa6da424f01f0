/* Finds the buffers in a message's body, and decompresses them. */
#include <errno.h>
#include <lz4frame.h>
#include <zstd.h>

#include "formats/arrow/format.h"
#include "formats/arrow/node.h"

enum {
    UNCOMPRESSED = -1, /* as a codec; also the size before a buffer that was not worth it */
    PLAIN_ALIGNMENT = 16,
};

static enum status read_codec(struct flat_table message, struct flat_table records, int64_t *codec,
                              struct error *err) {
    struct flat_table compression = flat_child(records, RECORDS_COMPRESSION);
    /* Arrow 0.17 named the codec here, and its bodies must not pass for plain ones. */
    struct bytes name;
    if (metadata_find(message, MESSAGE_METADATA, "ARROW:experimental_compression", &name, err))
        return error_status(err);
    bool known = true;
    if (compression.at) {
        *codec = flat_integer(compression, COMPRESSION_CODEC, 1, ARROW_LZ4_FRAME);
        known = (*codec == ARROW_LZ4_FRAME || *codec == ARROW_ZSTD) &&
                flat_integer(compression, COMPRESSION_METHOD, 1, 0) == 0;
    } else if (bytes_is_nocase(name, "zstd")) {
        *codec = ARROW_ZSTD;
    } else if (bytes_is_nocase(name, "lz4") || bytes_is_nocase(name, "lz4_frame")) {
        *codec = ARROW_LZ4_FRAME;
    } else {
        *codec = UNCOMPRESSED;
        known = name.size == 0;
    }
    return known ? metadata_check(message.reader, err)
                 : error_set(err, STATUS_UNSUPPORTED, "Arrow compression must be LZ4 or ZSTD");
}

static enum status locate_buffers(struct body *body, struct flat_vector pairs, struct bytes sent,
                                  struct error *err) {
    for (size_t i = 0; i < pairs.count; i++) {
        size_t offset = (size_t)flat_word_at(pairs, 2 * i);
        size_t size = (size_t)flat_word_at(pairs, 2 * i + 1);
        if (offset > sent.size || size > sent.size - offset)
            return error_set(err, STATUS_MALFORMED, "Arrow buffer %zu lies outside its message", i);
        errno = 0; /* LZ4 allocates as it goes, and its error codes are not public */
        if (size > 0 && offset % ARROW_ALIGNMENT != 0)
            return error_set(err, STATUS_MALFORMED, "Arrow buffer %zu is not aligned to %d bytes",
                             i, ARROW_ALIGNMENT);
        struct bytes buffer = {size > 0 ? sent.data + offset : NULL, size};
        buffer_add(&body->buffers, &buffer, sizeof buffer);
    }
    return buffer_check(&body->buffers, err);
}

/* Takes the size off the front of a buffer of a compressed body. Below UNCOMPRESSED is wrong. */
static int64_t take_plain_size(struct bytes *buffer) {
    if (buffer->size == 0)
        return 0;
    struct reader r = reader_of(*buffer);
    int64_t size = (int64_t)read_le(&r, sizeof size);
    *buffer = bytes_of(r.at, r.left);
    return r.failed ? INT64_MIN : size;
}

static bool inflate_lz4(LZ4F_dctx *context, struct bytes in, uint8_t *out, size_t size) {
    const LZ4F_decompressOptions_t options = {.stableDst = 1};
    size_t read = 0, written = 0, wanted = 1;
    while (read < in.size) {
        size_t from = in.size - read, to = size - written;
        wanted = LZ4F_decompress(context, out + written, &to, in.data + read, &from, &options);
        if (LZ4F_isError(wanted) || from + to == 0)
            return false;
        read += from;
        written += to;
    }
    return wanted == 0 && written == size;
}

static bool make_context(struct body *body, int64_t codec) {
    if (codec == ARROW_ZSTD)
        return body->zstd || (body->zstd = ZSTD_createDCtx());
    return body->lz4 || !LZ4F_isError(LZ4F_createDecompressionContext(&body->lz4, LZ4F_VERSION));
}

static enum status decompress(struct body *body, int64_t codec, struct bytes *buffers, size_t count,
                              size_t room, struct error *err) {
    if (!make_context(body, codec) || !(body->blocks[1] = block_create(MAX(room, 1))))
        return error_no_memory(err);
    uint8_t *at = body->blocks[1]->data;
    for (size_t i = 0; i < count; i++) {
        int64_t declared = take_plain_size(&buffers[i]);
        if (declared == UNCOMPRESSED)
            continue;
        struct bytes in = buffers[i];
        size_t size = (size_t)declared;
        errno = 0; /* LZ4 allocates as it goes, and its error codes are not public */
        if (size > 0 && !(codec == ARROW_ZSTD
                              ? ZSTD_decompressDCtx(body->zstd, at, size, in.data, in.size) == size
                              : inflate_lz4(body->lz4, in, at, size)))
            return errno == ENOMEM
                       ? error_no_memory(err)
                       : error_set(
                             err, STATUS_MALFORMED,
                             "Arrow buffer %zu does not decompress to the %zu bytes it declares", i,
                             size);
        buffers[i] = bytes_of(at, size);
        at += align_up(size, PLAIN_ALIGNMENT);
    }
    return STATUS_OK;
}

enum status body_open(struct body *body, struct flat_table message, struct flat_table records,
                      struct block *block, struct bytes sent, size_t max_size, struct error *err) {
    body->blocks[0] = block ? block_retain(block) : NULL;
    struct flat_vector pairs = flat_vector(records, RECORDS_BUFFERS, ARROW_PAIR_SIZE);
    int64_t codec = UNCOMPRESSED;
    if (read_codec(message, records, &codec, err) || locate_buffers(body, pairs, sent, err))
        return error_status(err);
    /* Summed even without compression, since buffers may overlap. */
    struct bytes *buffers = (struct bytes *)body->buffers.data;
    size_t total = 0, room = 0;
    for (size_t i = 0; i < pairs.count; i++) {
        struct bytes buffer = buffers[i];
        int64_t declared = codec == UNCOMPRESSED ? UNCOMPRESSED : take_plain_size(&buffer);
        if (declared < UNCOMPRESSED)
            return error_set(err, STATUS_MALFORMED, "Arrow buffer %zu has no valid size", i);
        total += declared == UNCOMPRESSED ? buffer.size : (size_t)declared;
        if (total > max_size)
            return error_set(err, STATUS_TOO_LARGE,
                             "an Arrow batch's buffers hold over the limit of %zu bytes: send "
                             "smaller batches",
                             max_size);
        room += align_up((size_t)MAX(declared, 0), PLAIN_ALIGNMENT);
    }
    return codec == UNCOMPRESSED ? STATUS_OK
                                 : decompress(body, codec, buffers, pairs.count, room, err);
}

void body_close(struct body *body) {
    for (size_t i = 0; i < COUNT_OF(body->blocks); i++) {
        block_release(body->blocks[i]);
        body->blocks[i] = NULL;
    }
    body->buffers.size = 0;
}

void body_free(struct body *body) {
    body_close(body);
    buffer_free(&body->buffers);
    ZSTD_freeDCtx(body->zstd);
    LZ4F_freeDecompressionContext(body->lz4);
}
