/* The audit log over a disk that fills, stalls and loses power. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>

#include "auth/audit.h"
#include "auth/audit_fold.h"
#include "auth/audit_reader.h"
#include "base/logging.h"
#include "memfs.h"

static const struct user root = {1, DEFAULT_TENANT, ROLE_SUPERUSER, 0, "root", "127.0.0.1:1"};
static const struct error forbidden = {STATUS_FORBIDDEN, "no"};

static struct memfs *disk;
static struct control *control;
static struct error err;

static void open_log(uint64_t size) {
    struct audit_config config = {memfs_fs(disk), "/audit", control, size, AUDIT_DEFAULT_FILE_SIZE};
    assert_int_equal(audit_open(&config, &err), STATUS_OK);
}

static int set_up(void **state) {
    (void)state;
    disk = memfs_create();
    return control_open(":memory:", &control, &err);
}

static int tear_down(void **state) {
    (void)state;
    audit_close();
    control_close(control);
    (void)remove(":memory:"); /* made empty by control_open, though SQLite never uses it */
    memfs_destroy(disk);
    return 0;
}

struct tally {
    int64_t records, events;
};

static struct tally tally(const char *event) {
    struct audit_reader *reader;
    struct tally sum = {0};
    assert_int_equal(audit_reader_create(&root, &reader, &err), STATUS_OK);
    for (const struct audit_record *record;;) {
        assert_int_equal(audit_reader_next(reader, &record, &err), STATUS_OK);
        if (!record)
            break;
        if (strcmp(record->texts[AUDIT_EVENT], event) == 0) {
            sum.records++;
            sum.events += record->count;
        }
    }
    audit_reader_destroy(reader);
    return sum;
}

static void write_grants(int count) {
    for (int i = 0; i < count; i++)
        audit_write(&root, "grant", NULL, "number %d", i);
}

static void *flood(void *unused) {
    struct user user = root;
    for (int i = 0; i < 5000; i++) {
        (void)snprintf(user.address, sizeof user.address, "127.0.0.1:%d", i);
        audit_write(&user, "select", &forbidden, "t");
    }
    return unused;
}

static void a_flood_from_one_source_is_folded_and_counted(void **state) {
    (void)state;
    open_log(AUDIT_DEFAULT_SIZE);
    pthread_t threads[4];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_create(&threads[i], NULL, flood, NULL);
    audit_write(&root, "insert", &forbidden, "t");
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(tally("select").events, 20000);
    assert_in_range(tally("select").records, AUDIT_FOLD_BURST + 1, 10 * AUDIT_FOLD_BURST);
    assert_int_equal(tally("insert").records, 1);
}

static void a_flood_from_many_stays_in_bounds_and_spares_the_grants(void **state) {
    (void)state;
    open_log(128 * KIB);
    /* The flood is written in one round, or a later one could prune an earlier one's count. */
    memfs_hold_syncs(disk, ".jsonl");
    write_grants(20);
    memfs_await_held_sync(disk);
    struct user user = root;
    for (user.id = 1; user.id <= 3000; user.id++) {
        audit_write(&user, "select", &forbidden, "t");
        audit_write(&user, "create_table", NULL, "t");
    }
    memfs_hold_syncs(disk, NULL);
    int64_t kept = tally("select").events + tally("create_table").events;
    assert_in_range(memfs_used(disk, ".jsonl"), 48 * KIB, 2 * 128 * KIB / 4 + 8 * KIB);
    assert_int_equal(tally("grant").records, 20);
    assert_in_range(kept, 100, 400);
    assert_true(kept + tally("audit_pruned").events >= 6000);
}

static void a_full_disk_loses_only_what_it_counts(void **state) {
    (void)state;
    open_log(AUDIT_DEFAULT_SIZE);
    write_grants(10);
    assert_int_equal(audit_flush(&err), STATUS_OK);
    memfs_set_capacity(disk, 10 * KIB);
    for (int round = 0; round < 3; round++) {
        write_grants(12000);
        assert_int_equal(audit_flush(&err), STATUS_DISK_FULL);
    }
    assert_true(tally("grant").records >= 10);
    memfs_set_capacity(disk, GIB);
    int64_t dropped = tally("audit_dropped").events;
    assert_true(dropped > 0);
    assert_int_equal(tally("grant").records + dropped, 36010);
}

static void writing_does_not_wait_for_a_stalled_disk(void **state) {
    (void)state;
    open_log(AUDIT_DEFAULT_SIZE);
    memfs_hold_syncs(disk, ".jsonl");
    write_grants(1);
    memfs_await_held_sync(disk); /* which nothing but time has asked for */
    write_grants(100);
    memfs_hold_syncs(disk, NULL);
    assert_int_equal(tally("grant").records, 101);
}

static void no_single_fault_loses_or_repeats_a_record(void **state) {
    (void)state;
    for (long countdown = 0, struck = true; struck; countdown++) {
        assert_int_equal(fs_remove(memfs_fs(disk), "/audit", &err), STATUS_OK);
        open_log(128 * KIB);
        memfs_fail(disk, countdown, ENOSPC, false);
        write_grants(100); /* a few files' worth */
        enum status status = audit_flush(&err);
        struck = memfs_heal(disk);
        assert_true(struck || status == STATUS_OK);
        audit_close();
        memfs_cut_power(disk, (uint64_t)countdown);
        open_log(128 * KIB);
        assert_int_equal(tally("grant").records, 100);
        audit_close();
    }
}

static void a_torn_line_spoils_no_other(void **state) {
    (void)state;
    open_log(AUDIT_DEFAULT_SIZE);
    write_grants(3);
    audit_close();
    memfs_contents(disk, "/audit/rights-00000001.jsonl")->size -= 9;
    open_log(AUDIT_DEFAULT_SIZE);
    write_grants(1);
    assert_int_equal(tally("grant").records, 3);
}

static void what_looks_like_a_secret_is_blanked(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"read s3://key:s3/cr@t@bucket/a?sig=abcd now", "read s3://***@bucket/a?*** now"},
        {"host=h PASSWORD=hunter2 port=1", "host=h PASSWORD=*** port=1"},
        {"password='two words' x", "password=***"},
        {"a 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef", "a <redacted>"},
        {"https://", "https://"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[128];
        (void)snprintf(text, sizeof text, "%s", cases[i][0]);
        audit_scrub(text);
        assert_string_equal(text, cases[i][1]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_flood_from_one_source_is_folded_and_counted),
        TEST(a_flood_from_many_stays_in_bounds_and_spares_the_grants),
        TEST(a_full_disk_loses_only_what_it_counts),
        TEST(writing_does_not_wait_for_a_stalled_disk),
        TEST(no_single_fault_loses_or_repeats_a_record),
        TEST(a_torn_line_spoils_no_other),
        TEST(what_looks_like_a_secret_is_blanked),
    };
    logging_configure(LOGGING_ERROR + 1, false); /* the faults are meant */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
