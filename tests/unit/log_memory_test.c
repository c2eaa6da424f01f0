/* Fails each allocation in turn. The disk is real, because the one in memory allocates too. The
 * log's threads allocate only while this one waits for them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/fs_ops.h"
#include "base/sync.h"
#include "log/state.h"
#include "support/alloc_faults.h"
#include "support/log_rig.h"

enum {
    TINY_BATCHES = 11, /* enough that some are merged */
    LARGE_ROWS = 600,
};

struct trial {
    struct rig *rig;
    char folder[32];
    struct batch *tiny, *large;
    uint64_t rows; /* acknowledged */
};

static int skip_sync(struct file *file) {
    (void)file;
    return 0;
}

static int skip_folder_sync(struct fs *fs, const char *path) {
    (void)fs, (void)path;
    return 0;
}

/* No power is cut here, and thousands of syncs would be slow. */
static struct fs *fs_without_syncs(void) {
    static struct fs_ops ops;
    static struct fs fs = {&ops};
    ops = *fs_system()->ops;
    ops.sync = skip_sync;
    ops.sync_folder = skip_folder_sync;
    return &fs;
}

static pthread_barrier_t all_started;

static void meet(struct task *task) {
    (void)task;
    pthread_barrier_wait(&all_started);
}

/* A thread that started later would allocate at a moment of its own. */
static void start_threads(struct log_service *service) {
    static struct task tasks[SYNC_THREADS + CHORE_THREADS];
    pthread_barrier_init(&all_started, NULL, COUNT_OF(tasks) + 1);
    for (size_t i = 0; i < COUNT_OF(tasks); i++) {
        tasks[i].run = meet;
        pool_submit(i < SYNC_THREADS ? service->syncs : service->chores, &tasks[i]);
    }
    meet(NULL);
}

static enum status open_log(struct trial *t, struct error *err) {
    struct log_options options = {.tables = t->rig->lake, .table_count = 1};
    return log_open(t->rig->service, t->folder, &options, &t->rig->log, err);
}

static enum status commit(struct trial *t, struct batch *batch, size_t times, struct error *err) {
    struct log_write *write = NULL;
    struct latch latch;
    enum status status = log_write_begin(t->rig->log, &write, err);
    for (size_t i = 0; !status && i < times; i++)
        status = log_write_add(write, 0, batch, err);
    if (status) {
        log_write_abort(write);
        return status;
    }
    log_write_commit(write, bytes_of_string("note"), latch_start(&latch));
    status = latch_wait(&latch, err);
    t->rows += status ? 0 : times * batch->rows;
    return status;
}

static enum status scan_all(struct trial *t, struct error *err) {
    struct log_pin *pin = NULL;
    struct log_scan *scan = NULL;
    struct log_scan_options options = {.schema = t->rig->schema, .end = log_end(t->rig->log)};
    enum status status = log_pin(t->rig->log, &pin, err);
    if (!status)
        status = log_scan_open(pin, &options, &scan, err);
    if (!status) {
        assert_int_equal(log_scan_piece(scan, log_scan_count(scan) - 1).next_offset, t->rows);
        status = rig_drain(scan, NULL, err);
    }
    log_unpin(pin);
    return status;
}

static enum status run_script(struct trial *t, struct error *err) {
    enum status status = open_log(t, err);
    if (!status)
        status = commit(t, t->tiny, TINY_BATCHES, err);
    if (!status)
        status = commit(t, t->large, 1, err);
    return status ? status : scan_all(t, err);
}

static void close_log(struct trial *t) {
    log_close(t->rig->log);
    t->rig->log = NULL;
}

static void exhaustion_fails_the_request_and_loses_nothing(void **state) {
    struct error err;
    struct trial t = {.rig = *state, .folder = "/tmp/weir-log-XXXXXX"};
    assert_non_null(mkdtemp(t.folder));
    t.tiny = rig_batch(t.rig->schema, 0, 1, 10);
    t.large = rig_batch(t.rig->schema, 0, LARGE_ROWS, 120);
    t.rig->config.fs = fs_without_syncs();
    RIG_OK(log_service_create(&t.rig->config, &t.rig->service, &err));
    start_threads(t.rig->service);
    RIG_OK(run_script(&t, &err));
    bool met = true;
    for (size_t nth = 1; met; nth++) {
        close_log(&t);
        RIG_OK(fs_remove(fs_system(), t.folder, &err));
        t.rows = 0;
        RIG_OK(open_log(&t, &err));
        RIG_OK(commit(&t, t.tiny, 2, &err));
        close_log(&t);

        alloc_fault_arm(nth);
        enum status status = run_script(&t, &err);
        met = alloc_fault_disarm();
        assert_true(status == STATUS_OK || (met && status == STATUS_NO_MEMORY));
        if (t.rig->log)
            RIG_OK(commit(&t, t.tiny, 1, &err));
        close_log(&t);
        RIG_OK(open_log(&t, &err));
        RIG_OK(scan_all(&t, &err));
    }
    close_log(&t);
    RIG_OK(fs_remove(fs_system(), t.folder, &err));
    batch_release(t.tiny);
    batch_release(t.large);
}

int main(void) {
    const struct CMUnitTest tests[] = {RIG_TEST(exhaustion_fails_the_request_and_loses_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
