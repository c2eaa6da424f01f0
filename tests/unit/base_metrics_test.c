#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/metrics.h"

/* Declared out of order, with a name that sorts between two members of a family. */
METRIC(rows_http, METRIC_COUNTER, "test_rows{via=\"http\"}", "Rows.");
METRIC(rows_held, METRIC_GAUGE, "test_rows_held", "Held.");
METRIC(rows_copy, METRIC_COUNTER, "test_rows{via=\"copy\"}", "Rows.");
METRIC(waits, METRIC_DURATION, "test_wait_seconds{at=\"sync\"}", "Waits.");

static void assert_renders(const char *expected) {
    struct buffer text = {0};
    metrics_render(&text);
    if (!strstr(buffer_string(&text), expected))
        fail_msg("no\n%s\nin\n%s", expected, buffer_string(&text));
    buffer_free(&text);
}

static void a_family_shares_one_heading(void **state) {
    (void)state;
    metric_add(&rows_http, 2);
    metric_add(&rows_http, 3);
    metric_set(&rows_held, -4);
    assert_renders("# HELP test_rows Rows.\n# TYPE test_rows counter\n"
                   "test_rows{via=\"copy\"} 0\ntest_rows{via=\"http\"} 5\n"
                   "# HELP test_rows_held Held.\n# TYPE test_rows_held gauge\ntest_rows_held -4\n");
}

static void buckets_accumulate_and_include_their_bound(void **state) {
    (void)state;
    metric_observe(&waits, 100);
    metric_observe(&waits, 101);
    metric_observe(&waits, 31000000);
    assert_renders("# TYPE test_wait_seconds histogram\n"
                   "test_wait_seconds_bucket{at=\"sync\",le=\"0.0001\"} 1\n"
                   "test_wait_seconds_bucket{at=\"sync\",le=\"0.00025\"} 2\n");
    assert_renders("test_wait_seconds_bucket{at=\"sync\",le=\"30\"} 2\n"
                   "test_wait_seconds_bucket{at=\"sync\",le=\"+Inf\"} 3\n"
                   "test_wait_seconds_sum{at=\"sync\"} 31.000201\n"
                   "test_wait_seconds_count{at=\"sync\"} 3\n");
}

static void the_process_is_described(void **state) {
    (void)state;
    assert_renders("\nprocess_cpu_seconds_total ");
    assert_renders("\nprocess_resident_memory_bytes ");
    assert_renders("\nprocess_open_fds ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_family_shares_one_heading),
        cmocka_unit_test(buckets_accumulate_and_include_their_bound),
        cmocka_unit_test(the_process_is_described),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
