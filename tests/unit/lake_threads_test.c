/* Everything that may happen to a catalog at once, on storage that keeps failing. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/fs_ops.h"
#include "support/lake_fixture.h"

#define NOISE "SELECT hash(range) AS n FROM range(500)"

enum {
    WRITERS = 4,
    WRITES = 120,
    PUBLICATIONS = 6,
    FAULT_PERIOD = 41,
};

static struct lake_fixture *f;
static struct batch *batch;
static atomic_bool finished;

struct worker {
    pthread_t thread;
    const char *table;
    struct error err;
};

/* Storage on which every so many writes, syncs and renames fail. */
static struct fs_ops unsteady_ops;
static struct fs unsteady_fs = {&unsteady_ops};
static atomic_uint operations;

static bool stumbles(void) {
    return !finished && ++operations % FAULT_PERIOD == 0;
}

static int unsteady_write(struct file *file, uint64_t at, const struct iovec *parts, size_t count) {
    return stumbles() ? EIO : fs_system()->ops->write(file, at, parts, count);
}

static int unsteady_sync(struct file *file) {
    return stumbles() ? EIO : fs_system()->ops->sync(file);
}

static int unsteady_rename(struct fs *fs, const char *from, const char *to) {
    return stumbles() ? EIO : fs_system()->ops->rename(fs, from, to);
}

static enum status try_flush(struct error *err) {
    struct error problem;
    enum status status = lake_fixture_flush(f->lake, &problem);
    if (status == STATUS_OK || status == STATUS_IO)
        return STATUS_OK;
    *err = problem;
    return status;
}

/* Two writers for each table send the same keys, so that every write races its repeat. */
static void *write_keyed(void *argument) {
    struct worker *w = argument;
    for (unsigned i = 0; i < WRITES && !w->err.status; i++) {
        char key[16];
        uint64_t rows = 0;
        snprintf(key, sizeof key, "%u", i);
        struct fixture_write write = {w->table, batch, 1 + i % 3, key};
        if (!lake_fixture_write(f->lake, write, &rows, &w->err) && rows != 500 * write.copies)
            error_format(&w->err, STATUS_INTERNAL, "a repeat got another answer");
        if (!w->err.status && i % (WRITES / PUBLICATIONS) == 0 && try_flush(&w->err))
            break;
    }
    return NULL;
}

/* Its table comes and goes. */
static void *write_regardless(void *argument) {
    struct worker *w = argument;
    while (!finished) {
        struct error err;
        struct lake_stream *streams = NULL;
        size_t count = 0;
        enum status status =
            lake_fixture_write(f->lake, (struct fixture_write){w->table, batch, 2}, NULL, &err);
        if (status == STATUS_NO_TABLE)
            status = try_flush(&err);
        if (status || lake_streams(f->lake, &streams, &count, &err))
            w->err = err;
        lake_streams_free(streams, count);
    }
    return NULL;
}

static void publish_often(struct lake_fixture *fixture) {
    fixture->config.publish_size = 32 * KIB;
    fixture->config.publish_interval = 20 * MICROS_PER_MILLI;
    unsteady_ops = *fs_system()->ops;
    unsteady_ops.write = unsteady_write;
    unsteady_ops.sync = unsteady_sync;
    unsteady_ops.rename = unsteady_rename;
    store_close(fixture->config.store);
    assert_succeeds(store_open(fixture->folder, &unsteady_fs, &fixture->config.store, &err));
}

static void create_and_drop(void) {
    struct lake_table *table = NULL;
    lake_fixture_table(f, "passing", NOISE);
    lake_fixture_await_published(f, "passing", 1);
    assert_succeeds(lake_find_table(f->lake, "main", "passing", &table, &err));
    assert_succeeds(lake_drop_table(f->lake, table, &err));
    lake_table_release(table);
}

static void each_row_is_published_once(void **state) {
    (void)state;
    f = lake_fixture_create(publish_often);
    batch = lake_fixture_rows(f, NOISE);
    lake_fixture_table(f, "a", NOISE);
    lake_fixture_table(f, "b", NOISE);
    struct worker workers[WRITERS + 1] = {[WRITERS] = {.table = "passing"}};
    for (size_t i = 0; i < WRITERS; i++)
        workers[i].table = i % 2 ? "a" : "b";
    for (size_t i = 0; i <= WRITERS; i++)
        assert_int_equal(pthread_create(&workers[i].thread, NULL,
                                        i < WRITERS ? write_keyed : write_regardless, &workers[i]),
                         0);
    create_and_drop();
    for (size_t i = 0; i <= WRITERS; i++) {
        finished = i == WRITERS;
        pthread_join(workers[i].thread, NULL);
        if (workers[i].err.status)
            fail_msg("%s", workers[i].err.message);
    }
    assert_true(operations >= FAULT_PERIOD);
    assert_succeeds(lake_fixture_flush(f->lake, &err));
    lake_stop(f->lake, false);
    char files[32];
    snprintf(files, sizeof files, "%zu",
             lake_fixture_count_files(f, "a") + lake_fixture_count_files(f, "b") +
                 lake_fixture_count_files(f, "passing"));
    assert_answer(f->outside, "SELECT count(*) FROM metadata.ducklake_data_file", files);
    assert_answer(f->outside,
                  "SELECT count(*), count(DISTINCT _weir_offset), max(_weir_offset) FROM lake.a"
                  " UNION SELECT count(*), count(DISTINCT _weir_offset), max(_weir_offset)"
                  " FROM lake.b",
                  "120000,120000,119999");
    /* Only whole writes, which are of 500, 1,000 and 1,500 rows in turn. */
    assert_answer(f->outside,
                  "SELECT count(*) FROM lake._weir.progress WHERE next_offset % 3000 NOT IN"
                  " (0, 500, 1500)",
                  "0");
    batch_release(batch);
    lake_fixture_destroy(f);
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_row_is_published_once)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
