/* Large batches, which the disk holds squeezed and the hot tier as they came. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/log_rig.h"

enum {
    ROWS = 1700,
    WIDTH = 160,               /* short enough for a dictionary, as rig_add's texts are not */
    PLAIN_SIZE = ROWS * WIDTH, /* a little under */
};

static struct batch *next_batch(struct rig *rig) {
    struct batch *batch = rig_batch(rig->schema, rig->next_id, ROWS, WIDTH);
    rig->next_id += (int64_t)batch->rows;
    return batch;
}

/* Takes the batch. */
static void add(struct rig_write *write, struct batch *batch) {
    struct error err;
    rig_take_ids(batch, &write->rows[0]);
    if (!write->status)
        write->status = log_write_add(write->write, 0, batch, &err);
    batch_release(batch);
}

static enum status append(struct rig *rig, size_t batches) {
    struct rig_write write = rig_begin(rig);
    for (size_t i = 0; i < batches; i++)
        add(&write, next_batch(rig));
    return rig_commit(rig, &write, "");
}

/* A write of one batch stays in memory, and one of three spills. */
static struct rig *roomy(struct rig *rig) {
    rig->config.segment_size = MIB;
    return rig;
}

static void the_disk_gets_few_bytes_and_the_hot_tier_is_charged_for_all(void **state) {
    struct rig *rig = roomy(*state);
    rig_open(rig);
    int64_t written = rig_metric("weir_log_written_bytes_total");
    struct rig_write write = rig_begin(rig);
    add(&write, next_batch(rig));
    assert_true(rig_metric("weir_log_staged_bytes") > PLAIN_SIZE);
    assert_int_equal(rig_commit(rig, &write, ""), STATUS_OK);
    assert_true(rig_metric("weir_log_written_bytes_total") - written < PLAIN_SIZE / 4);
    assert_true(rig_metric("weir_log_cached_bytes") > PLAIN_SIZE);

    uint64_t read = memfs_counts(rig->disk).bytes_read;
    rig_check(rig);
    assert_int_equal(memfs_counts(rig->disk).bytes_read, read);
    rig_close(rig);
    rig_open(rig);
    rig_check(rig);
}

static void a_batch_is_retained_unless_it_holds_much_else(void **state) {
    struct rig *rig = roomy(*state);
    rig_open(rig);
    for (size_t pieces = 0; pieces <= 4096; pieces += 4096) {
        struct batch *batch = next_batch(rig);
        for (size_t i = 0; i < pieces; i++) /* as a batch of many short columns has */
            assert_non_null(batch_alloc(batch, 256));
        struct rig_write write = rig_begin(rig);
        add(&write, batch_retain(batch));
        assert_int_equal(rig_commit(rig, &write, ""), STATUS_OK);
        assert_int_equal(batch->references > 1, pieces == 0);
        batch_release(batch);
    }
    assert_in_range(rig_metric("weir_log_cached_bytes"), 2 * PLAIN_SIZE, 3 * PLAIN_SIZE);
    rig_check(rig);
}

static void staged_rows_read_from_memory_and_from_a_side_file(void **state) {
    struct error err;
    struct rig *rig = roomy(*state);
    rig_open(rig);
    struct log_pin *pin = NULL;
    RIG_OK(log_pin(rig->log, &pin, &err));
    struct rig_write write = rig_begin(rig);
    for (size_t i = 1; i <= 3; i++) {
        add(&write, next_batch(rig));
        struct log_scan *scan = NULL;
        struct log_scan_options options = {.schema = rig->schema, .pending = write.write};
        struct buffer ids = {0};
        RIG_OK(log_scan_open(pin, &options, &scan, &err));
        RIG_OK(rig_drain(scan, &ids, &err));
        assert_true(bytes_equal(buffer_bytes(&ids), buffer_bytes(&write.rows[0])));
        buffer_free(&ids);
        if (i != 2)
            assert_int_equal(memfs_file_count(rig->disk, ".side"), i == 3);
    }
    rig_abort(&write);
    log_unpin(pin);
}

static void a_power_cut_at_any_step_loses_and_doubles_nothing(void **state) {
    (void)state;
    bool struck = true;
    for (long step = 0; struck; step++) {
        struct rig *rig = roomy(rig_create());
        rig_open(rig);
        memfs_fail(rig->disk, step, EIO, true);
        bool failed = append(rig, 1) || append(rig, 3);
        rig_close(rig);
        struck = memfs_heal(rig->disk);
        assert_true(struck || (!failed && memfs_file_count(rig->disk, ".side") == 1));
        memfs_cut_power(rig->disk, (uint64_t)step);
        rig_open(rig);
        rig_check(rig);
        rig_destroy(rig);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_disk_gets_few_bytes_and_the_hot_tier_is_charged_for_all),
        RIG_TEST(a_batch_is_retained_unless_it_holds_much_else),
        RIG_TEST(staged_rows_read_from_memory_and_from_a_side_file),
        cmocka_unit_test(a_power_cut_at_any_step_loses_and_doubles_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
