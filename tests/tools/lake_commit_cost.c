/* Shows whether publishing slows down as commits add up: CPU time for each commit, and for an
 * outside reader of the progress table.
 *
 *     lake_commit_cost [COMMITS]
 */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "lake/attach.h"
#include "support/lake_fixture.h"

#define ROW                                                                             \
    "SELECT 1::BIGINT AS id, now()::TIMESTAMP AS ts, 2::BIGINT AS who, 'view' AS kind," \
    " 'FI' AS country, '/a' AS url, 1.5::DOUBLE AS amount, 3 AS qty"

enum {
    STEP = 500,
    READS = 10
};

static double cpu_millis(void) {
    struct timespec time;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

int main(int argc, char **argv) {
    long commits = argc > 1 ? strtol(argv[1], NULL, 10) : 4000;
    struct lake_fixture *f = lake_fixture_create(NULL);
    lake_fixture_table(f, "events", ROW);
    struct fixture_write write = {"events", lake_fixture_rows(f, ROW), 1};
    struct buffer read = {0};
    buffer_add_string(&read, "SELECT ");
    attach_write_next_offset(&read, "lake", 0);
    printf("commits  ms a commit  ms a read\n");
    for (long done = STEP; done <= commits; done += STEP) {
        double start = cpu_millis();
        for (int i = 0; i < STEP; i++) {
            assert_succeeds(lake_fixture_write(f->lake, write, NULL, &err));
            assert_succeeds(lake_fixture_flush(f->lake, &err));
        }
        double committed = cpu_millis();
        for (int i = 0; i < READS; i++)
            assert_succeeds(engine_run(f->outside, buffer_string(&read), &err));
        printf("%7ld %12.1f %10.1f\n", done, (committed - start) / STEP,
               (cpu_millis() - committed) / READS);
        (void)fflush(stdout);
    }
    buffer_free(&read);
    batch_release(write.batch);
    lake_fixture_destroy(f);
    return 0;
}
