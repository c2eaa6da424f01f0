/* What an implementation of fs.h supplies. Each operation returns 0 or an errno, and fs.c does the
 * rest: messages, recursion, atomic saves. */
#pragma once

#include "base/fs.h"

struct fs_ops {
    /* Allocates an object that starts with a `struct file`, which fs.c fills. */
    int (*open)(struct fs *fs, const char *path, unsigned flags, struct file **out);
    void (*close)(struct file *file);
    int (*read)(struct file *file, uint64_t offset, void *data,
                size_t size); /* ENODATA at the end */
    int (*write)(struct file *file, uint64_t offset, const struct iovec *parts, size_t count);
    int (*size)(struct file *file, uint64_t *out);
    int (*allocate)(struct file *file, uint64_t size);
    int (*sync)(struct file *file);

    int (*make_folder)(struct fs *fs, const char *path); /* ENOENT without a parent; EEXIST */
    int (*sync_folder)(struct fs *fs, const char *path);
    int (*rename)(struct fs *fs, const char *from, const char *to);
    int (*remove)(struct fs *fs,
                  const char *path); /* ENOTEMPTY for a folder that holds something */
    int (*list)(struct fs *fs, const char *path, struct buffer *names);
};

struct fs {
    const struct fs_ops *ops;
};

struct file {
    struct fs *fs;
    char *path;
};
