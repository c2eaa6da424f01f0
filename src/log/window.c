#include "log/window.h"

#include <inttypes.h>

#include "base/metrics.h"
#include "columnar/pack.h"

METRIC(read_total, METRIC_COUNTER, "weir_log_read_bytes_total", "Bytes read back from logs.");

enum {
    READ_AHEAD = 256 * 1024
};

enum status window_open(struct window *window, const struct folder *folder, enum file_kind kind,
                        uint64_t id, struct error *err) {
    if (window->file && window->kind == kind && window->id == id)
        return STATUS_OK;
    window_close(window);
    *window = (struct window){.folder = folder, .kind = kind, .id = id};
    struct path path;
    enum status status = file_open(folder->fs, folder_file(folder, kind, id, &path),
                                   FILE_READ | FILE_DIRECT, &window->file, err);
    if (!status)
        status = file_size(window->file, &window->file_size, err);
    if (status)
        window_close(window);
    window->file_size -= window->file_size % BLOCK_ALIGNMENT;
    return status;
}

void window_close(struct window *window) {
    file_close(window->file);
    block_release(window->block);
    *window = (struct window){0};
}

enum status window_damage(const struct window *window, uint64_t at, const char *what,
                          struct error *err) {
    struct path path;
    return error_set(err, STATUS_CORRUPT, "%s is damaged at byte %" PRIu64 ": %s",
                     folder_file(window->folder, window->kind, window->id, &path), at, what);
}

/* Always into a new block, since batches may point into the last one. */
static enum status fill(struct window *window, uint64_t start, uint64_t end, struct error *err) {
    block_release(window->block);
    window->start = window->end = start;
    window->block = block_create(end - start);
    if (!window->block)
        return error_no_memory(err);
    enum status status = file_read(window->file, start, window->block->data, end - start, err);
    if (status)
        return status;
    window->end = end;
    metric_add(&read_total, (int64_t)(end - start));
    return STATUS_OK;
}

enum status window_read(struct window *window, uint64_t at, size_t size, uint64_t limit,
                        struct bytes *out, struct error *err) {
    if (at > window->file_size || size > window->file_size - at)
        return window_damage(window, at, "the file ends too soon", err);
    if (!window->block || at < window->start || at + size > window->end) {
        uint64_t ahead = MIN(at + READ_AHEAD, MIN(limit, window->file_size));
        enum status status = fill(window, at - at % BLOCK_ALIGNMENT,
                                  align_up(MAX(at + size, ahead), BLOCK_ALIGNMENT), err);
        if (status)
            return status;
    }
    *out = bytes_of(window->block->data + (at - window->start), size);
    return STATUS_OK;
}

enum status window_read_part(struct window *window, const struct part *part, uint64_t limit,
                             struct bytes *out, struct error *err) {
    enum status status = window_read(window, part->at, part->size, limit, out, err);
    if (!status && format_checksum(*out, part->table) != part->checksum)
        return window_damage(window, part->at, "a batch fails its checksum", err);
    return status;
}

enum status window_read_batch(struct window *window, const struct part *part, uint64_t limit,
                              struct schema *likely, struct batch **out, struct error *err) {
    struct bytes packed;
    struct batch *batch = NULL;
    enum status status = window_read_part(window, part, limit, &packed, err);
    if (!status)
        status = pack_read(window->block, packed, likely, &batch, err);
    if (status)
        return status;
    if (batch->rows != part->rows) {
        batch_release(batch);
        return window_damage(window, part->at, "a batch disagrees with its record", err);
    }
    *out = batch;
    return STATUS_OK;
}

enum status window_read_group(struct window *window, uint64_t seed, uint64_t at, uint64_t limit,
                              struct group *out, struct error *err) {
    struct bytes bytes;
    struct group_header header;
    enum status status = window_read(window, at, GROUP_HEADER_SIZE, limit, &bytes, err);
    if (status)
        return status;
    if (!group_header_read(bytes, seed, at, &header) || at + header.size > limit)
        return window_damage(window, at, "a group's header fails its checks", err);
    status = window_read(window, at + GROUP_HEADER_SIZE, header.records_size, limit, &bytes, err);
    if (status)
        return status;
    if (!records_check(bytes, &header, seed, at))
        return window_damage(window, at, "a group's records fail their checks", err);
    *out = (struct group){.header = header, .records = bytes, .block = block_retain(window->block)};
    return STATUS_OK;
}
