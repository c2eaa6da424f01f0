/* Loaded under the server with LD_PRELOAD, so that it sees SQLite's and DuckDB's files as well as
 * Weir's own. tests/e2e/power_cut.py replays what it records.
 *
 *   DISK_SPY_ROOT       the folder to watch
 *   DISK_SPY_TRACE      a file that gets each change under it, each sync, and each reply sent
 *   DISK_SPY_FAIL_SYNC  while this file exists, syncs of paths that contain its text fail */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

enum event {
    CREATE,
    MAKE_FOLDER,
    REMOVE,
    RENAME,
    WRITE,
    RESIZE,
    GROW,
    SYNC_START,
    SYNC_END,
    SEND
};
enum {
    MOST_SENT = 512
};

static const char *root, *fail_sync;
static long trace = -1;

/* The calls go straight to the kernel, past a sanitizer's wrappers, which need setting up first. */
__attribute__((constructor)) static void start(void) {
    const char *path = getenv("DISK_SPY_TRACE");
    root = getenv("DISK_SPY_ROOT");
    fail_sync = getenv("DISK_SPY_FAIL_SYNC");
    if (path)
        trace =
            syscall(SYS_openat, AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

/* One append is atomic, so the trace's order is one in which the events could have happened. */
static void record(enum event event, uint64_t inode, uint64_t number, const void *data,
                   size_t size) {
    uint64_t head[] = {event, inode, number, size};
    struct iovec parts[] = {{head, sizeof head}, {(void *)data, size}};
    if (trace >= 0 && syscall(SYS_writev, trace, parts, 2) != (long)(sizeof head + size))
        abort();
}

static bool is_watched(const char *path) {
    return root && strncmp(path, root, strlen(root)) == 0;
}

/* 0 unless the descriptor is under the root. */
static uint64_t watched_inode(int fd, char path[PATH_MAX]) {
    char link[32];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t size = readlink(link, path, PATH_MAX - 1);
    path[size < 0 ? 0 : size] = '\0';
    struct stat facts;
    return is_watched(path) && fstat(fd, &facts) == 0 ? facts.st_ino : 0;
}

static int record_size(long result, enum event event, int fd, off_t size) {
    char path[PATH_MAX];
    uint64_t inode = result == 0 ? watched_inode(fd, path) : 0;
    if (inode)
        record(event, inode, (uint64_t)size, NULL, 0);
    return (int)result;
}

static int record_name(long result, enum event event, const char *path) {
    struct stat facts = {0};
    if (result >= 0 && is_watched(path) && (event == REMOVE || stat(path, &facts) == 0))
        record(event, facts.st_ino, 0, path, strlen(path));
    return (int)result;
}

static int spy_open(const char *path, int flags, va_list arguments) {
    int mode = flags & O_CREAT ? va_arg(arguments, int) : 0;
    bool is_new = flags & O_CREAT && is_watched(path) && access(path, F_OK) != 0;
    int fd = (int)syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (is_new)
        record_name(fd, CREATE, path);
    if (fd >= 0 && flags & O_TRUNC)
        record_size(0, RESIZE, fd, 0);
    return fd;
}

int open(const char *path, int flags, ...) {
    va_list arguments;
    va_start(arguments, flags);
    int fd = spy_open(path, flags, arguments);
    va_end(arguments);
    return fd;
}

int mkdir(const char *path, mode_t mode) {
    return record_name(syscall(SYS_mkdirat, AT_FDCWD, path, mode), MAKE_FOLDER, path);
}

int unlink(const char *path) {
    return record_name(syscall(SYS_unlinkat, AT_FDCWD, path, 0), REMOVE, path);
}

int rmdir(const char *path) {
    return record_name(syscall(SYS_unlinkat, AT_FDCWD, path, AT_REMOVEDIR), REMOVE, path);
}

int remove(const char *path) {
    return unlink(path) == 0 ? 0 : errno == EISDIR ? rmdir(path) : -1;
}

int rename(const char *from, const char *to) {
    int result = (int)syscall(SYS_renameat2, AT_FDCWD, from, AT_FDCWD, to, 0);
    char both[2 * PATH_MAX];
    if (result == 0 && is_watched(from))
        record(RENAME, 0, 0, both, (size_t)snprintf(both, sizeof both, "%s\n%s", from, to));
    return result;
}

int ftruncate(int fd, off_t size) {
    return record_size(syscall(SYS_ftruncate, fd, size), RESIZE, fd, size);
}

int fallocate(int fd, int mode, off_t offset, off_t size) {
    return record_size(syscall(SYS_fallocate, fd, mode, offset, size), GROW, fd, offset + size);
}

/* An offset of -1 is the file's own position, as for writev. */
ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
    char path[PATH_MAX];
    uint64_t inode = watched_inode(fd, path);
    uint64_t at = (uint64_t)(inode && offset < 0 ? lseek(fd, 0, SEEK_CUR) : offset);
    ssize_t wrote = syscall(SYS_pwritev2, fd, parts, count, offset, 0, 0);
    for (size_t left = inode && wrote > 0 ? (size_t)wrote : 0; left > 0; parts++) {
        size_t size = parts->iov_len < left ? parts->iov_len : left;
        record(WRITE, inode, at, parts->iov_base, size);
        at += size;
        left -= size;
    }
    return wrote;
}

ssize_t pwrite(int fd, const void *data, size_t size, off_t offset) {
    return pwritev(fd, &(struct iovec){(void *)data, size}, 1, offset);
}

ssize_t writev(int fd, const struct iovec *parts, int count) {
    return pwritev(fd, parts, count, -1);
}

ssize_t write(int fd, const void *data, size_t size) {
    return pwrite(fd, data, size, -1);
}

/* Recorded first, so that a reply is never later in the trace than it was for the client. */
ssize_t sendmsg(int fd, const struct msghdr *message, int flags) {
    for (size_t i = 0; i < message->msg_iovlen; i++) {
        struct iovec part = message->msg_iov[i];
        record(SEND, 0, 0, part.iov_base, part.iov_len < MOST_SENT ? part.iov_len : MOST_SENT);
    }
    return syscall(SYS_sendmsg, fd, message, flags);
}

static bool must_fail(const char *path) {
    char text[PATH_MAX];
    int fd = fail_sync ? open(fail_sync, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return false;
    ssize_t size = read(fd, text, sizeof text - 1);
    close(fd);
    text[size < 0 ? 0 : size] = '\0';
    return strstr(path, text);
}

int fsync(int fd) {
    char path[PATH_MAX];
    uint64_t inode = watched_inode(fd, path), thread = (uint64_t)gettid();
    if (inode && must_fail(path)) {
        errno = EIO;
        return -1;
    }
    if (inode)
        record(SYNC_START, inode, thread, NULL, 0);
    int result = (int)syscall(SYS_fsync, fd);
    if (inode && result == 0)
        record(SYNC_END, inode, thread, NULL, 0);
    return result;
}

#define SAME_AS(name) __attribute__((alias(#name)))
int fdatasync(int fd) SAME_AS(fsync);
int open64(const char *path, int flags, ...) SAME_AS(open);
int ftruncate64(int fd, off_t size) SAME_AS(ftruncate);
int fallocate64(int fd, int mode, off_t offset, off_t size) SAME_AS(fallocate);
ssize_t pwrite64(int fd, const void *data, size_t size, off_t offset) SAME_AS(pwrite);
ssize_t pwritev64(int fd, const struct iovec *parts, int count, off_t offset) SAME_AS(pwritev);
