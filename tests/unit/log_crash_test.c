/* One script of appends, spills, rotations, reuse, retention and restarts, with a fault at each of
 * its I/O operations in turn. */
#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/log_rig.h"

static enum status write_across_tables(struct rig *rig, size_t batches, size_t rows) {
    struct rig_write write = rig_begin(rig);
    for (size_t i = 0; i < batches; i++)
        rig_add(rig, &write, i % 2, rows);
    return rig_commit(rig, &write, "note");
}

static void note(enum status *first, enum status status) {
    *first = *first ? *first : status;
}

/* Returns the first failure. Table 2 is never published. */
static enum status run_script(struct rig *rig) {
    struct error err;
    enum status status = rig_try_open(rig, &err);
    if (status)
        return status;
    note(&status, rig_append(rig, 2, 1));
    note(&status, write_across_tables(rig, 2, 3));
    note(&status, write_across_tables(rig, 3, 12)); /* spills */
    for (size_t i = 0; i < 7; i++) {
        note(&status, write_across_tables(rig, 2, 9));
        if (i == 3 || i == 5)
            rig_publish(rig, 3); /* frees a segment for reuse, and seals the active one */
    }
    note(&status, write_across_tables(rig, 2, 30));
    rig_publish(rig, 3); /* removes that side file with its segment */
    note(&status, write_across_tables(rig, 2, 1));
    rig_publish(rig, 1);
    if (status)
        return status;
    rig_close(rig);
    status = rig_try_open(rig, &err);
    return status ? status : rig_append(rig, 1, 2);
}

static struct rig *small_rig(void) {
    struct rig *rig = rig_create();
    rig->config.segment_size = 56 * KIB;
    return rig;
}

static void check_and_go_on(struct rig *rig) {
    rig_open(rig);
    rig_check(rig);
    assert_int_equal(rig_append(rig, 0, 1), STATUS_OK);
    rig_kill(rig);
    rig_open(rig);
    rig_check(rig);
    rig_destroy(rig);
}

static void the_script_covers_every_kind_of_step(void **state) {
    (void)state;
    struct rig *rig = small_rig();
    assert_int_equal(run_script(rig), STATUS_OK);
    assert_true(rig_metric("weir_log_spilled_bytes_total") > 0);
    assert_true(rig_metric("weir_log_segments_total{file=\"reused\"}") > 0);
    assert_true(rig_metric("weir_log_segments_total{file=\"new\"}") >
                (int64_t)memfs_file_count(rig->disk, ".segment"));
    rig_check(rig);
    rig_destroy(rig);
}

/* Runs the script into a fault and closes the log. Sets *struck if the script got that far. */
static struct rig *crash_at(long step, bool *struck) {
    struct rig *rig = small_rig();
    memfs_fail(rig->disk, step, EIO, true);
    (void)run_script(rig);
    rig_close(rig);
    *struck = memfs_heal(rig->disk);
    return rig;
}

static void a_power_cut_at_any_step_loses_and_doubles_nothing(void **state) {
    (void)state;
    bool struck = true;
    for (long step = 0; struck; step++) {
        for (uint64_t round = 0; round < 2; round++) {
            struct rig *rig = crash_at(step, &struck);
            memfs_cut_power(rig->disk, (uint64_t)step * 3 + round);
            check_and_go_on(rig);
        }
    }
}

static void what_recovery_serves_after_a_kill_survives_a_power_cut(void **state) {
    (void)state;
    bool struck = true;
    for (long step = 0; struck; step++) {
        struct rig *rig = crash_at(step, &struck);
        rig_open(rig);
        rig_check(rig); /* from here on a doubtful write counts as acknowledged, or as absent */
        rig_kill(rig);
        memfs_cut_power(rig->disk, (uint64_t)step);
        check_and_go_on(rig);
    }
}

/* Retention trusts the manifest that recovery read, which the killed process may not have synced.
 */
static void retention_after_a_kill_survives_a_power_cut(void **state) {
    (void)state;
    bool struck = true;
    for (long step = 0; struck; step++) {
        for (uint64_t seed = 0; seed < 8; seed++) {
            struct rig *rig = small_rig();
            rig_open(rig);
            assert_int_equal(rig_append(rig, 0, 1), STATUS_OK);
            memfs_fail(rig->disk, step, EIO, true);
            rig_close(rig);
            struck = memfs_heal(rig->disk);
            rig_open(rig);
            rig_publish(rig, 1);
            log_service_make_room(rig->service);
            rig_kill(rig);
            memfs_cut_power(rig->disk, seed);
            check_and_go_on(rig);
        }
    }
}

static void a_power_cut_during_recovery_is_harmless(void **state) {
    (void)state;
    bool struck = true;
    for (long step = 0; struck; step++) {
        struct error err;
        struct rig *rig = small_rig();
        assert_int_equal(run_script(rig), STATUS_OK);
        assert_int_equal(write_across_tables(rig, 3, 12), STATUS_OK);
        rig_kill(rig);
        memfs_fail(rig->disk, step, EIO, true);
        enum status status = rig_try_open(rig, &err);
        assert_true(status == STATUS_OK || status == STATUS_IO);
        rig_close(rig);
        struck = memfs_heal(rig->disk);
        memfs_cut_power(rig->disk, (uint64_t)step);
        check_and_go_on(rig);
    }
}

static void fail_each_operation(int code) {
    bool struck = true;
    for (long step = 0; struck; step++) {
        struct error err;
        struct rig *rig = small_rig();
        memfs_fail(rig->disk, step, code, false);
        enum status status = run_script(rig);
        struck = memfs_heal(rig->disk);
        assert_true(struck || status == STATUS_OK);
        if (rig->log) {
            rig_check(rig);
            bool healthy = log_health(rig->log, &err) == STATUS_OK;
            assert_int_equal(rig_append(rig, 0, 1), healthy ? STATUS_OK : STATUS_UNAVAILABLE);
            assert_true(healthy || code == EIO || status == STATUS_IO);
        }
        rig_kill(rig);
        check_and_go_on(rig);
    }
}

static void any_operation_may_fail(void **state) {
    (void)state;
    fail_each_operation(EIO);
}

static void any_operation_may_find_the_disk_full(void **state) {
    (void)state;
    fail_each_operation(ENOSPC);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_script_covers_every_kind_of_step),
        cmocka_unit_test(a_power_cut_at_any_step_loses_and_doubles_nothing),
        cmocka_unit_test(what_recovery_serves_after_a_kill_survives_a_power_cut),
        cmocka_unit_test(retention_after_a_kill_survives_a_power_cut),
        cmocka_unit_test(a_power_cut_during_recovery_is_harmless),
        cmocka_unit_test(any_operation_may_fail),
        cmocka_unit_test(any_operation_may_find_the_disk_full),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
