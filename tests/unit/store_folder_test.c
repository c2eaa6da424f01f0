#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <unistd.h>

#include "base/logging.h"
#include "store/store.h"
#include "support/alloc_faults.h"
#include "support/memfs.h"

#define ROOT "/no-such-folder/lake"
#define KEY "t/1/a.parquet"

static struct error err;

static enum status put(struct store *store, const char *key) {
    struct iovec parts[] = {{"one ", 4}, {"two ", 4}, {"three", 5}};
    struct store_upload *upload = NULL;
    enum status status = store_upload_begin(store, key, &upload, &err);
    if (!status)
        status = store_upload_write(upload, parts, 2, &err);
    if (!status)
        status = store_upload_write(upload, parts + 2, 1, &err);
    if (!status)
        status = store_upload_finish(upload, &err);
    store_upload_destroy(upload);
    return status;
}

static size_t count_keys(struct store *store, const char *prefix, const char *wanted) {
    struct buffer keys = {0};
    size_t count = 0;
    assert_int_equal(store_list(store, prefix, &keys, &err), STATUS_OK);
    for (struct reader r = reader_of(buffer_bytes(&keys)); r.left > 0;) {
        const char *key = read_string(&r);
        count += !wanted || strcmp(key, wanted) == 0;
    }
    buffer_free(&keys);
    return count;
}

struct scratch {
    char folder[32];
    struct store *store;
};

static int open_scratch(void **state) {
    static struct scratch scratch;
    char path[64];
    strcpy(scratch.folder, "/tmp/weir-store-XXXXXX");
    snprintf(path, sizeof path, "%s/./new//lake/", mkdtemp(scratch.folder));
    *state = &scratch;
    return (int)store_open(path, fs_system(), &scratch.store, &err);
}

static int close_scratch(void **state) {
    struct scratch *scratch = *state;
    store_close(scratch->store);
    return (int)fs_remove(fs_system(), scratch->folder, &err);
}

static void objects_are_listed_located_and_removed(void **state) {
    struct store *store = ((struct scratch *)*state)->store;
    assert_int_equal(count_keys(store, "t/", NULL), 0);
    static const char *const keys[] = {KEY, "t/b", "t2/c"};
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        assert_int_equal(put(store, keys[i]), STATUS_OK);
    assert_int_equal(count_keys(store, "t/", NULL), 2);
    assert_int_equal(count_keys(store, "t/", KEY), 1);

    struct buffer path = {0}, contents = {0};
    store_locate(store, KEY, &path);
    char *canonical = realpath(buffer_string(&path), NULL);
    assert_string_equal(buffer_string(&path), canonical);
    assert_int_equal(fs_load(fs_system(), canonical, &contents, &err), STATUS_OK);
    assert_string_equal(buffer_string(&contents), "one two three");
    free(canonical);
    buffer_free(&path);
    buffer_free(&contents);

    for (int twice = 0; twice < 2; twice++)
        assert_int_equal(store_remove(store, "t/b", &err), STATUS_OK);
    assert_int_equal(count_keys(store, "t/", NULL), 1);
    assert_int_equal(store_remove(store, "t/", &err), STATUS_OK);
    assert_int_equal(count_keys(store, "t/", NULL), 0);
    assert_int_equal(count_keys(store, "t2/", NULL), 1);
}

static void an_object_appears_only_when_finished(void **state) {
    struct store *store = ((struct scratch *)*state)->store;
    struct store_upload *upload = NULL;
    assert_int_equal(store_upload_begin(store, KEY, &upload, &err), STATUS_OK);
    assert_int_equal(count_keys(store, "t/", NULL), 0);
    assert_int_equal(store_upload_finish(upload, &err), STATUS_OK);
    store_upload_destroy(upload);
    assert_int_equal(count_keys(store, "t/", KEY), 1);
}

static void bad_keys_and_urls_are_refused(void **state) {
    struct store *store = ((struct scratch *)*state)->store;
    static const char *const keys[] = {"", "/", "../a", "a/../b", "a//b", "a/.b", "/a", "a/./"};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_int_equal(put(store, keys[i]), STATUS_INVALID);
        assert_int_equal(store_remove(store, keys[i], &err), STATUS_INVALID);
    }
    assert_int_equal(put(store, "a/"), STATUS_INVALID);
    assert_int_equal(store_abandon_uploads(store, "a", &err), STATUS_INVALID);
    assert_int_equal(store_open("s3://bucket", fs_system(), &store, &err), STATUS_UNSUPPORTED);
    assert_int_equal(store_open("", fs_system(), &store, &err), STATUS_INVALID);
}

static void failed_allocations_leave_nothing(void **state) {
    struct store *store = ((struct scratch *)*state)->store;
    for (size_t n = 1, met = true; met; n++) {
        struct buffer keys = {0};
        alloc_fault_arm(n);
        enum status stored = put(store, KEY), listed = store_list(store, "t/", &keys, &err);
        met = alloc_fault_disarm();
        assert_true(!stored || stored == STATUS_NO_MEMORY);
        assert_int_equal(count_keys(store, "t/", KEY), !stored);
        if (!listed)
            assert_int_equal(keys.size, stored ? 0 : sizeof KEY);
        else
            assert_int_equal(listed, STATUS_NO_MEMORY);
        assert_int_equal(store_remove(store, "t/", &err), STATUS_OK);
        buffer_free(&keys);
    }
}

static void assert_mixed_writes_survive(struct fs *fs, struct store *store) {
    static const size_t sizes[] = {4, 9 * MIB + 1, 4091, MIB, 100, 2 * MIB};
    struct buffer expected = {0}, stored = {0}, path = {0};
    struct store_upload *upload = NULL;
    assert_int_equal(store_upload_begin(store, KEY, &upload, &err), STATUS_OK);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint8_t *data = buffer_reserve(&expected, sizes[i]);
        for (size_t k = 0; k < sizes[i]; k++)
            data[k] = (uint8_t)(expected.size++ % 251);
        struct iovec parts[] = {{data, 3}, {data + 3, 0}, {data + 3, sizes[i] - 3}};
        assert_int_equal(store_upload_write(upload, parts, COUNT_OF(parts), &err), STATUS_OK);
    }
    assert_int_equal(store_upload_finish(upload, &err), STATUS_OK);
    store_upload_destroy(upload);
    store_locate(store, KEY, &path);
    assert_int_equal(fs_load(fs, buffer_string(&path), &stored, &err), STATUS_OK);
    assert_true(bytes_equal(buffer_bytes(&stored), buffer_bytes(&expected)));
    buffer_free(&expected);
    buffer_free(&stored);
    buffer_free(&path);
}

/* On a real disk, and on one that insists on the alignment of direct writes. */
static void large_and_small_writes_mix(void **state) {
    assert_mixed_writes_survive(fs_system(), ((struct scratch *)*state)->store);
    struct memfs *disk = memfs_create();
    struct store *store = NULL;
    assert_int_equal(store_open(ROOT, memfs_fs(disk), &store, &err), STATUS_OK);
    assert_mixed_writes_survive(memfs_fs(disk), store);
    store_close(store);
    memfs_destroy(disk);
}

/* Returns whether the upload met the fault. */
static bool upload_and_crash(long countdown, bool lasting, uint64_t seed) {
    struct memfs *disk = memfs_create();
    struct store *store = NULL;
    assert_int_equal(store_open(ROOT, memfs_fs(disk), &store, &err), STATUS_OK);
    memfs_fail(disk, countdown, EIO, lasting);
    enum status status = put(store, KEY);
    bool met = memfs_heal(disk);
    if (!lasting)
        assert_int_equal(memfs_file_count(disk, ""), status == STATUS_OK);

    memfs_cut_power(disk, seed);
    assert_int_equal(store_abandon_uploads(store, "t/", &err), STATUS_OK);
    size_t objects = count_keys(store, "t/", KEY);
    assert_true(objects == 1 || status != STATUS_OK);
    assert_int_equal(memfs_file_count(disk, ""), objects);
    if (objects)
        assert_true(bytes_is(buffer_bytes(memfs_contents(disk, ROOT "/" KEY)), "one two three"));
    store_close(store);
    memfs_destroy(disk);
    return met;
}

static void a_fault_or_power_cut_leaves_a_whole_object_or_none(void **state) {
    (void)state;
    for (uint64_t seed = 0; seed < 16; seed++) {
        long countdown = 0;
        while (upload_and_crash(countdown, seed % 2, seed))
            countdown++;
        assert_true(countdown > 5);
    }
}

#define SCRATCH_TEST(test) cmocka_unit_test_setup_teardown(test, open_scratch, close_scratch)

int main(void) {
    const struct CMUnitTest tests[] = {
        SCRATCH_TEST(objects_are_listed_located_and_removed),
        SCRATCH_TEST(an_object_appears_only_when_finished),
        SCRATCH_TEST(bad_keys_and_urls_are_refused),
        SCRATCH_TEST(failed_allocations_leave_nothing),
        SCRATCH_TEST(large_and_small_writes_mix),
        cmocka_unit_test(a_fault_or_power_cut_leaves_a_whole_object_or_none),
    };
    logging_configure(LOGGING_ERROR, false); /* failed clean-ups are warned of */
    return cmocka_run_group_tests(tests, NULL, NULL);
}
