/* The read-range half of storage: verified reads from one segment or side file, through a window
 * of whole blocks. Zero-initialised, it is closed. One thread at a time. */
#pragma once

#include "log/folder.h"
#include "log/format.h"

struct window {
    const struct folder *folder;
    enum file_kind kind;
    uint64_t id;
    struct file *file;
    uint64_t file_size;
    struct block *block; /* holds what was last read; retain it to keep that past the next read */
    uint64_t start, end; /* of the block, in the file */
};

/* Does nothing if the window is already on that file, which it otherwise leaves. */
MUST_CHECK enum status window_open(struct window *window, const struct folder *folder,
                                   enum file_kind kind, uint64_t id, struct error *err);
void window_close(struct window *window);

/* In each read, the window may take in bytes up to `limit` for the reads to come, so nothing before
 * `limit` may still change. Whatever fails its checks is STATUS_CORRUPT. */
MUST_CHECK enum status window_read(struct window *window, uint64_t at, size_t size, uint64_t limit,
                                   struct bytes *out, struct error *err);
/* The packed bytes of a part. */
MUST_CHECK enum status window_read_part(struct window *window, const struct part *part,
                                        uint64_t limit, struct bytes *out, struct error *err);
/* A part as a batch; `likely` is as for pack_read. */
MUST_CHECK enum status window_read_batch(struct window *window, const struct part *part,
                                         uint64_t limit, struct schema *likely, struct batch **out,
                                         struct error *err);

struct group {
    struct group_header header;
    struct bytes records; /* checked */
    struct block *block;  /* holds the records; the caller releases it */
};

/* The group at `at`, which must end by `limit`. Its parts are not read. */
MUST_CHECK enum status window_read_group(struct window *window, uint64_t seed, uint64_t at,
                                         uint64_t limit, struct group *out, struct error *err);

/* STATUS_CORRUPT, naming the file and the byte. */
MUST_CHECK enum status window_damage(const struct window *window, uint64_t at, const char *what,
                                     struct error *err);
