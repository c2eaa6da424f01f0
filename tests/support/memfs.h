/* A file system in memory that knows what has been synced, so that a test can fail any operation
 * and cut the power. Paths are absolute. Any thread. It aborts when memory is exhausted, and when
 * direct I/O is misaligned. */
#pragma once

#include "base/fs.h"

struct memfs;

struct memfs *memfs_create(void);
/* After every file is closed. */
void memfs_destroy(struct memfs *m);
struct fs *memfs_fs(struct memfs *m);

/* The operation after the next `countdown` fails with `code`, and with `lasting` so do all that
 * follow. A write that meets the fault first stores half of its bytes for ENOSPC, else all. */
void memfs_fail(struct memfs *m, long countdown, int code, bool lasting);
/* Ends any fault. Returns whether one had struck. */
bool memfs_heal(struct memfs *m);
/* Keeps what was synced, and a seeded subset of the other sectors, sizes and changes to folders.
 * No file may be open. */
void memfs_cut_power(struct memfs *m, uint64_t seed);
/* Files cannot grow beyond this in all: ENOSPC. */
void memfs_set_capacity(struct memfs *m, uint64_t capacity);

/* Syncs of files whose names end so block until it is called with NULL. */
void memfs_hold_syncs(struct memfs *m, const char *suffix);
/* Returns once a sync is blocked. */
void memfs_await_held_sync(struct memfs *m);

struct memfs_counts {
    uint64_t syncs, bytes_read; /* of files */
};

struct memfs_counts memfs_counts(struct memfs *m);
/* How many files have names that end so, and their total size. */
size_t memfs_file_count(struct memfs *m, const char *suffix);
uint64_t memfs_used(struct memfs *m, const char *suffix);
/* The path of the index-th of them in order of name, until it is removed or renamed; or NULL. */
const char *memfs_path(struct memfs *m, const char *suffix, size_t index);
/* A file's bytes, to look at or damage while nothing else uses it. */
struct buffer *memfs_contents(struct memfs *m, const char *path);
