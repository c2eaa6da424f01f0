#include "support/memfs.h"

#include <assert.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/block.h"
#include "base/fs_ops.h"

enum {
    SECTOR_SIZE = 512
};

struct node {
    bool is_folder;
    struct buffer contents, synced;
    size_t dirty_start, dirty_end; /* the two agree outside this range */
    size_t references;
};

struct name {
    char *path;
    struct node *node;
    struct name *next;
};

/* An unsynced change to a folder: a creation, a removal, or with both paths a renaming. */
struct change {
    char *from, *to;
    struct node *node;
    struct change *next;
};

struct memfs {
    struct fs fs;
    pthread_mutex_t mutex; /* guards the rest, and every node */
    pthread_cond_t hold_changed, sync_held;
    struct name *names, *synced_names; /* in order of path */
    struct change *changes;            /* oldest first */
    long countdown;
    int fault;
    bool lasting, struck;
    uint64_t capacity, random;
    const char *held_suffix;
    size_t held_syncs;
    struct memfs_counts counts;
};

struct memfile {
    struct file file;
    struct node *node;
    unsigned flags;
};

static void *must(void *allocated) {
    if (!allocated)
        abort();
    return allocated;
}

static void resize(struct buffer *b, size_t size) {
    if (size > b->size)
        buffer_add_zeros(b, size - b->size);
    assert(!b->failed);
    b->size = size;
}

static void release(struct node *node) {
    if (--node->references > 0)
        return;
    buffer_free(&node->contents);
    buffer_free(&node->synced);
    free(node);
}

/* The link to the name, or to where it belongs. */
static struct name **seek(struct name **link, const char *path) {
    while (*link && strcmp((*link)->path, path) < 0)
        link = &(*link)->next;
    return link;
}

static struct node *find(struct name **names, const char *path) {
    struct name *name = *seek(names, path);
    return name && strcmp(name->path, path) == 0 ? name->node : NULL;
}

static void drop(struct name **link) {
    struct name *name = *link;
    *link = name->next;
    release(name->node);
    free(name->path);
    free(name);
}

static void bind_name(struct name **names, const char *path, struct node *node) {
    struct name **link = seek(names, path), *name = must(malloc(sizeof *name));
    node->references++;
    if (find(link, path))
        drop(link);
    *name = (struct name){must(strdup(path)), node, *link};
    *link = name;
}

static void apply(struct name **names, const struct change *change) {
    if (change->from && find(names, change->from) == change->node)
        drop(seek(names, change->from));
    if (change->to)
        bind_name(names, change->to, change->node);
}

static void record(struct memfs *m, const char *from, const char *to, struct node *node) {
    struct change **link = &m->changes;
    while (*link)
        link = &(*link)->next;
    *link = must(malloc(sizeof **link));
    **link = (struct change){from ? must(strdup(from)) : NULL, to ? must(strdup(to)) : NULL, node};
    node->references++;
    apply(&m->names, *link);
}

static void settle(struct memfs *m, struct change **link, bool keep) {
    struct change *change = *link;
    if (keep)
        apply(&m->synced_names, change);
    *link = change->next;
    release(change->node);
    free(change->from);
    free(change->to);
    free(change);
}

/* The name within `folder`, if that is the path's parent; else NULL. */
static const char *name_in(const char *path, const char *folder) {
    size_t size = strcmp(folder, "/") == 0 ? 0 : strlen(folder);
    bool inside = strncmp(path, folder, size) == 0 && strrchr(path, '/') == path + size;
    return inside ? path + size + 1 : NULL;
}

static bool has_parent(struct name *names, const char *path) {
    for (; names; names = names->next)
        if (names->node->is_folder && name_in(path, names->path))
            return true;
    return name_in(path, "/") != NULL;
}

static bool ends_with(const char *text, const char *suffix) {
    return strlen(text) >= strlen(suffix) &&
           strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static uint64_t used(const struct memfs *m, const char *suffix) {
    uint64_t size = 0;
    for (const struct name *name = m->names; name; name = name->next)
        size += ends_with(name->path, suffix) ? name->node->contents.size : 0;
    return size;
}

/* Locks, and returns the fault that this operation meets, or 0. */
static int enter(struct memfs *m) {
    pthread_mutex_lock(&m->mutex);
    if (m->fault == 0 || m->countdown-- > 0 || (m->struck && !m->lasting))
        return 0;
    m->struck = true;
    return m->fault;
}

static int leave(struct memfs *m, int code) {
    pthread_mutex_unlock(&m->mutex);
    return code;
}

static struct memfs *memfs_of(struct fs *fs) {
    return CONTAINER_OF(fs, struct memfs, fs);
}

static struct node *node_of(struct file *file) {
    return CONTAINER_OF(file, struct memfile, file)->node;
}

static int create(struct memfs *m, const char *path, bool is_folder) {
    if (strcmp(path, "/") == 0 || find(&m->names, path))
        return EEXIST;
    if (!has_parent(m->names, path))
        return ENOENT;
    struct node *node = must(malloc(sizeof *node));
    *node = (struct node){.is_folder = is_folder, .dirty_start = SIZE_MAX};
    record(m, NULL, path, node);
    return 0;
}

static int mem_open(struct fs *fs, const char *path, unsigned flags, struct file **out) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    if (code == 0 && flags & FILE_CREATE)
        code = create(m, path, false);
    struct node *node = find(&m->names, path);
    if (code != 0 || !node)
        return leave(m, code ? code : ENOENT);
    struct memfile *file = must(malloc(sizeof *file));
    *file = (struct memfile){.node = node, .flags = flags};
    node->references++;
    *out = &file->file;
    return leave(m, 0);
}

static void mem_close(struct file *file) {
    struct memfs *m = memfs_of(file->fs);
    pthread_mutex_lock(&m->mutex);
    release(node_of(file));
    pthread_mutex_unlock(&m->mutex);
    free(CONTAINER_OF(file, struct memfile, file));
}

static void check_alignment(struct file *file, uint64_t offset, const void *data, size_t size) {
    bool direct = CONTAINER_OF(file, struct memfile, file)->flags & FILE_DIRECT;
    assert(!direct || (offset | (uintptr_t)data | size) % BLOCK_ALIGNMENT == 0);
}

static int mem_read(struct file *file, uint64_t offset, void *data, size_t size) {
    struct memfs *m = memfs_of(file->fs);
    const struct buffer *contents = &node_of(file)->contents;
    check_alignment(file, offset, data, size);
    int code = enter(m);
    if (code != 0 || offset + size > contents->size)
        return leave(m, code ? code : ENODATA);
    if (size > 0)
        memcpy(data, contents->data + offset, size);
    m->counts.bytes_read += size;
    return leave(m, 0);
}

static int grow(struct memfs *m, struct node *node, uint64_t size) {
    if (size <= node->contents.size)
        return 0;
    if (used(m, "") + (size - node->contents.size) > m->capacity)
        return ENOSPC;
    resize(&node->contents, size);
    return 0;
}

static int mem_write(struct file *file, uint64_t offset, const struct iovec *parts, size_t count) {
    struct memfs *m = memfs_of(file->fs);
    struct node *node = node_of(file);
    size_t left = 0;
    for (size_t i = 0; i < count; i++) {
        check_alignment(file, offset, parts[i].iov_base, parts[i].iov_len);
        left += parts[i].iov_len;
    }
    int code = enter(m);
    if (code != 0 && m->countdown < -1)
        return leave(m, code);
    if (code == ENOSPC)
        left = left / 2 / BLOCK_ALIGNMENT * BLOCK_ALIGNMENT;
    if (left == 0 || grow(m, node, offset + left) != 0)
        return leave(m, left == 0 ? code : ENOSPC);
    node->dirty_start = MIN(node->dirty_start, offset);
    node->dirty_end = MAX(node->dirty_end, offset + left);
    for (size_t i = 0; left > 0; i++) {
        size_t size = MIN(left, parts[i].iov_len);
        if (size > 0)
            memcpy(node->contents.data + offset, parts[i].iov_base, size);
        offset += size;
        left -= size;
    }
    return leave(m, code);
}

static int mem_size(struct file *file, uint64_t *out) {
    struct memfs *m = memfs_of(file->fs);
    int code = enter(m);
    *out = node_of(file)->contents.size;
    return leave(m, code);
}

static int mem_allocate(struct file *file, uint64_t size) {
    struct memfs *m = memfs_of(file->fs);
    int code = enter(m);
    return leave(m, code ? code : grow(m, node_of(file), size));
}

static void make_durable(struct node *node) {
    resize(&node->synced, node->contents.size);
    size_t end = MIN(node->dirty_end, node->contents.size);
    if (node->dirty_start < end)
        memcpy(node->synced.data + node->dirty_start, node->contents.data + node->dirty_start,
               end - node->dirty_start);
    node->dirty_start = SIZE_MAX;
    node->dirty_end = 0;
}

static int mem_sync(struct file *file) {
    struct memfs *m = memfs_of(file->fs);
    int code = enter(m);
    while (m->held_suffix && ends_with(file->path, m->held_suffix)) {
        m->held_syncs++;
        pthread_cond_broadcast(&m->sync_held);
        pthread_cond_wait(&m->hold_changed, &m->mutex);
        m->held_syncs--;
    }
    if (code == 0)
        make_durable(node_of(file));
    m->counts.syncs++;
    return leave(m, code);
}

static int mem_make_folder(struct fs *fs, const char *path) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    return leave(m, code ? code : create(m, path, true));
}

static int mem_sync_folder(struct fs *fs, const char *path) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    for (struct change **link = &m->changes; code == 0 && *link;) {
        if (name_in((*link)->to ? (*link)->to : (*link)->from, path))
            settle(m, link, true);
        else
            link = &(*link)->next;
    }
    return leave(m, code);
}

static int mem_rename(struct fs *fs, const char *from, const char *to) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    struct node *node = find(&m->names, from);
    if (code != 0 || !node || !has_parent(m->names, to))
        return leave(m, code ? code : ENOENT);
    assert(!node->is_folder);
    record(m, from, to, node);
    return leave(m, 0);
}

static int mem_remove(struct fs *fs, const char *path) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    struct node *node = find(&m->names, path);
    if (code != 0 || !node)
        return leave(m, code ? code : ENOENT);
    for (const struct name *name = m->names; name; name = name->next)
        if (name_in(name->path, path))
            return leave(m, ENOTEMPTY);
    record(m, path, NULL, node);
    return leave(m, 0);
}

static int mem_list(struct fs *fs, const char *path, struct buffer *names) {
    struct memfs *m = memfs_of(fs);
    int code = enter(m);
    if (code != 0 || (strcmp(path, "/") != 0 && !find(&m->names, path)))
        return leave(m, code ? code : ENOENT);
    if (strcmp(path, "/") != 0 && !find(&m->names, path)->is_folder)
        return leave(m, ENOTDIR);
    for (const struct name *name = m->names; name; name = name->next) {
        const char *inner = name_in(name->path, path);
        if (inner)
            buffer_add(names, inner, strlen(inner) + 1);
    }
    return leave(m, 0);
}

struct memfs *memfs_create(void) {
    static const struct fs_ops ops = {
        .open = mem_open,
        .close = mem_close,
        .read = mem_read,
        .write = mem_write,
        .size = mem_size,
        .allocate = mem_allocate,
        .sync = mem_sync,
        .make_folder = mem_make_folder,
        .sync_folder = mem_sync_folder,
        .rename = mem_rename,
        .remove = mem_remove,
        .list = mem_list,
    };
    struct memfs *m = must(malloc(sizeof *m));
    *m = (struct memfs){.fs = {&ops}, .capacity = UINT64_MAX};
    pthread_mutex_init(&m->mutex, NULL);
    pthread_cond_init(&m->hold_changed, NULL);
    pthread_cond_init(&m->sync_held, NULL);
    return m;
}

void memfs_destroy(struct memfs *m) {
    while (m->changes)
        settle(m, &m->changes, false);
    while (m->names)
        drop(&m->names);
    while (m->synced_names)
        drop(&m->synced_names);
    pthread_cond_destroy(&m->sync_held);
    pthread_cond_destroy(&m->hold_changed);
    pthread_mutex_destroy(&m->mutex);
    free(m);
}

struct fs *memfs_fs(struct memfs *m) {
    return &m->fs;
}

void memfs_fail(struct memfs *m, long countdown, int code, bool lasting) {
    pthread_mutex_lock(&m->mutex);
    m->countdown = countdown;
    m->fault = code;
    m->lasting = lasting;
    m->struck = false;
    pthread_mutex_unlock(&m->mutex);
}

bool memfs_heal(struct memfs *m) {
    pthread_mutex_lock(&m->mutex);
    bool struck = m->struck;
    m->fault = 0;
    m->struck = false;
    pthread_mutex_unlock(&m->mutex);
    return struck;
}

/* 0 to 255. */
static unsigned roll(struct memfs *m) {
    m->random = m->random * 6364136223846793005u + 1442695040888963407u;
    return (unsigned)(m->random >> 56);
}

static void tear(struct memfs *m, struct node *node) {
    /* Losing nothing, or nearly nothing, must be as likely as losing half. */
    static const unsigned odds_of_loss[] = {0, 4, 128, 256};
    unsigned odds = odds_of_loss[roll(m) % COUNT_OF(odds_of_loss)];
    if (roll(m) < odds)
        resize(&node->contents, node->synced.size);
    resize(&node->synced, node->contents.size);
    size_t end = MIN(node->dirty_end, node->contents.size);
    for (size_t at = node->dirty_start / SECTOR_SIZE * SECTOR_SIZE; at < end; at += SECTOR_SIZE)
        if (roll(m) < odds)
            memcpy(node->contents.data + at, node->synced.data + at, MIN(SECTOR_SIZE, end - at));
    make_durable(node);
}

void memfs_cut_power(struct memfs *m, uint64_t seed) {
    pthread_mutex_lock(&m->mutex);
    m->random = seed * 0x9e3779b97f4a7c15u;
    while (m->changes)
        settle(m, &m->changes, roll(m) < 128);
    while (m->names)
        drop(&m->names);
    for (struct name **link = &m->synced_names; *link;) {
        if (!has_parent(m->names, (*link)->path)) {
            drop(link);
            continue;
        }
        tear(m, (*link)->node);
        bind_name(&m->names, (*link)->path, (*link)->node);
        link = &(*link)->next;
    }
    pthread_mutex_unlock(&m->mutex);
}

void memfs_set_capacity(struct memfs *m, uint64_t capacity) {
    pthread_mutex_lock(&m->mutex);
    m->capacity = capacity;
    pthread_mutex_unlock(&m->mutex);
}

void memfs_hold_syncs(struct memfs *m, const char *suffix) {
    pthread_mutex_lock(&m->mutex);
    m->held_suffix = suffix;
    pthread_cond_broadcast(&m->hold_changed);
    pthread_mutex_unlock(&m->mutex);
}

void memfs_await_held_sync(struct memfs *m) {
    pthread_mutex_lock(&m->mutex);
    while (m->held_syncs == 0)
        pthread_cond_wait(&m->sync_held, &m->mutex);
    pthread_mutex_unlock(&m->mutex);
}

struct memfs_counts memfs_counts(struct memfs *m) {
    pthread_mutex_lock(&m->mutex);
    struct memfs_counts counts = m->counts;
    pthread_mutex_unlock(&m->mutex);
    return counts;
}

const char *memfs_path(struct memfs *m, const char *suffix, size_t index) {
    pthread_mutex_lock(&m->mutex);
    const struct name *name = m->names;
    while (name && (name->node->is_folder || !ends_with(name->path, suffix) || index-- > 0))
        name = name->next;
    const char *path = name ? name->path : NULL;
    pthread_mutex_unlock(&m->mutex);
    return path;
}

size_t memfs_file_count(struct memfs *m, const char *suffix) {
    size_t count = 0;
    while (memfs_path(m, suffix, count))
        count++;
    return count;
}

uint64_t memfs_used(struct memfs *m, const char *suffix) {
    pthread_mutex_lock(&m->mutex);
    uint64_t size = used(m, suffix);
    pthread_mutex_unlock(&m->mutex);
    return size;
}

struct buffer *memfs_contents(struct memfs *m, const char *path) {
    pthread_mutex_lock(&m->mutex);
    struct node *node = must(find(&m->names, path));
    pthread_mutex_unlock(&m->mutex);
    return &node->contents;
}
