/* Every chunk says ZSTD. A page that would not shrink becomes a frame of raw blocks, which costs
 * its writer and its readers a copy and lets each page decide for itself. */
#include "formats/parquet/page.h"

#include "formats/parquet/thrift.h"

enum {
    COMPRESSION_LEVEL = 1,
    WORTHWHILE_SAVING = 10, /* one part in this many */
    MAX_BACKOFF = 32,
    SMALLEST_TELLING_PAGE = 2048, /* a smaller one may fail to shrink whatever it holds */
    MAX_HEADER_SIZE = 64,
    MAX_PAGE_SIZE = 2000 * 1000 * 1000, /* sizes in a header are int32_t */
    DATA_PAGE = 0,
    DICTIONARY_PAGE = 2,
};

void pq_page_writer_free(struct pq_page_writer *writer) {
    buffer_free(&writer->body);
    buffer_free(&writer->header);
    ZSTD_freeCCtx(writer->zstd);
}

static uint8_t *put(uint8_t *out, const void *data, size_t size) {
    return (uint8_t *)memcpy(out, data, size) + size;
}

/* RFC 8878, section 3.1.1.2. */
static uint8_t *put_raw_blocks(uint8_t *out, struct bytes data, bool ends_frame) {
    for (struct reader r = reader_of(data); r.left > 0;) {
        struct bytes block = read_bytes(&r, MIN(r.left, ZSTD_BLOCKSIZE_MAX));
        uint32_t header = (uint32_t)block.size << 3 | (ends_frame && r.left == 0);
        out = put(put(out, &header, 3), block.data, block.size);
    }
    return out;
}

/* Section 3.1.1.1: a window of one block, and the content's size in four bytes. */
static size_t write_raw_frame(uint8_t *out, struct bytes body, struct bytes tail) {
    static const uint8_t start[] = {0x28, 0xb5, 0x2f,
                                    0xfd, 0x80, (ZSTD_BLOCKSIZELOG_MAX - 10) << 3};
    uint32_t size = (uint32_t)(body.size + tail.size);
    uint8_t *at = put(put(out, start, sizeof start), &size, sizeof size);
    at = put_raw_blocks(put_raw_blocks(at, body, tail.size == 0), tail, true);
    return (size_t)(at - out);
}

/* The frame's size, or 0 when memory is exhausted. */
static size_t write_frame(struct pq_page_writer *writer, struct bytes tail,
                          struct pq_backoff *backoff, uint8_t *out, size_t room) {
    struct buffer *body = &writer->body;
    bool is_telling = body->size + tail.size >= SMALLEST_TELLING_PAGE;
    if (is_telling && backoff->left > 0) {
        backoff->left--;
        return write_raw_frame(out, buffer_bytes(body), tail);
    }
    if (body->size > 0)
        buffer_add_bytes(body, tail);
    struct bytes input = body->size > 0 ? buffer_bytes(body) : tail;
    if (body->failed || (!writer->zstd && !(writer->zstd = ZSTD_createCCtx())))
        return 0;
    size_t size =
        ZSTD_compressCCtx(writer->zstd, out, room, input.data, input.size, COMPRESSION_LEVEL);
    if (ZSTD_isError(size))
        return 0;
    if (!is_telling)
        return size;
    bool worthwhile = size <= input.size - input.size / WORTHWHILE_SAVING;
    backoff->length = worthwhile ? 0 : MIN(4 * backoff->length + 1, MAX_BACKOFF);
    backoff->left = backoff->length;
    return size;
}

static void write_header(struct buffer *out, const struct pq_page *page, size_t size,
                         size_t frame_size) {
    struct thrift header = {out};
    out->size = 0;
    thrift_i32(&header, 1, page->is_dictionary ? DICTIONARY_PAGE : DATA_PAGE);
    thrift_i32(&header, 2, (int32_t)size);
    thrift_i32(&header, 3, (int32_t)frame_size);
    struct thrift detail = thrift_struct(&header, page->is_dictionary ? 7 : 5);
    thrift_i32(&detail, 1, (int32_t)page->count);
    thrift_i32(&detail, 2, (int32_t)page->encoding);
    if (!page->is_dictionary) {
        thrift_i32(&detail, 3, PQ_RLE);
        thrift_i32(&detail, 4, PQ_RLE);
    }
    thrift_end(&detail);
    thrift_end(&header);
}

enum status pq_page_write(struct pq_page_writer *writer, const struct pq_page *page,
                          struct pq_backoff *backoff, struct parquet_row_group *group,
                          struct pq_chunk *chunk, struct error *err) {
    size_t size = writer->body.size + page->tail.size;
    if (size > MAX_PAGE_SIZE || page->count > INT32_MAX)
        return error_set(err, STATUS_TOO_LARGE, "a row is too large for a Parquet page");
    size_t room = ZSTD_compressBound(size);
    uint8_t *start = pq_row_group_reserve(group, MAX_HEADER_SIZE + room);
    if (!start || writer->body.failed)
        return error_no_memory(err);

    if (backoff->encoding != page->encoding)
        *backoff = (struct pq_backoff){page->encoding};
    uint8_t *frame = start + MAX_HEADER_SIZE;
    size_t frame_size = write_frame(writer, page->tail, backoff, frame, room);
    struct buffer *header = &writer->header;
    write_header(header, page, size, frame_size);
    if (frame_size == 0 || header->failed)
        return error_no_memory(err);
    memcpy(frame - header->size, header->data, header->size);
    pq_row_group_commit(group, frame + frame_size);
    writer->body.size = 0;

    struct iovec stored = {frame - header->size, header->size + frame_size};
    if (page->is_dictionary)
        chunk->dictionary = stored;
    else
        buffer_add(&chunk->pages, &stored, sizeof stored);
    chunk->summary.size += stored.iov_len;
    chunk->summary.uncompressed_size += header->size + size;
    chunk->summary.encodings |= 1u << page->encoding | 1u << PQ_RLE;
    return buffer_check(&chunk->pages, err);
}
