/* A log on a file system in memory, beside a model of what it must hold. Failed expectations abort,
 * so that any thread and the fuzzer may use it. */
#pragma once

#include "log/log.h"
#include "support/memfs.h"

#define RIG_FOLDER "/data/log"
/* Aborts, with the error, unless the call returns STATUS_OK. Needs `struct error err` in scope. */
#define RIG_OK(call) rig_expect((call) == STATUS_OK, &err, #call, __FILE__, __LINE__)
#define RIG_EXPECT(condition) rig_expect(condition, NULL, #condition, __FILE__, __LINE__)

enum {
    RIG_TABLES = 3,      /* with the ids 0, 1 and 2 */
    RIG_ROW_SIZE = 1000, /* roughly, of the rows of rig_add */
};

struct rig {
    struct memfs *disk;
    struct log_config config; /* may be changed before rig_open */
    struct log_service *service;
    struct log *log;
    struct schema *schema; /* id BIGINT, text VARCHAR */
    atomic_uint changes;   /* calls of the log's `changed` */

    struct log_position notes; /* the lake */
    struct log_progress lake[RIG_TABLES];
    struct buffer rows[RIG_TABLES];     /* the int64_t ids of the acknowledged rows */
    struct buffer doubtful[RIG_TABLES]; /* those of a commit that failed with STATUS_IO */
    int64_t next_id;
};

struct rig_write {
    struct log_write *write;
    enum status status; /* the first failure */
    struct buffer rows[RIG_TABLES];
};

void rig_expect(bool holds, const struct error *err, const char *what, const char *file, int line);

/* With 128 KiB segments, no replay window and no waiting. */
struct rig *rig_create(void);
void rig_destroy(struct rig *rig);
/* As cmocka's fixtures. */
int rig_set_up(void **state);
int rig_tear_down(void **state);

MUST_CHECK enum status rig_try_open(struct rig *rig, struct error *err);
void rig_open(struct rig *rig);
/* Does nothing if it is closed. */
void rig_close(struct rig *rig);
/* Closes it as kill -9 would: nothing more is written, and nothing is lost. */
void rig_kill(struct rig *rig);

/* Ids count up from `first`; each text is `width` bytes that follow from the id, or else NULL. */
struct batch *rig_batch(struct schema *schema, int64_t first, size_t rows, size_t width);
/* Checks each text against its id, and appends the ids. */
void rig_take_ids(const struct batch *batch, struct buffer *ids);

struct rig_write rig_begin(struct rig *rig);
void rig_add(struct rig *rig, struct rig_write *write, uint64_t table, size_t rows);
/* Commits and waits, or aborts after a failure. */
enum status rig_commit(struct rig *rig, struct rig_write *write, const char *note);
void rig_abort(struct rig_write *write);
/* A write of one batch. */
enum status rig_append(struct rig *rig, uint64_t table, size_t rows);
/* Publishes every note, and the rows of the tables whose bits are set. */
void rig_publish(struct rig *rig, unsigned tables);

/* Appends the ids that a scan yields, checking its pieces and runs. Closes the scan. */
MUST_CHECK enum status rig_drain(struct log_scan *scan, struct buffer *ids, struct error *err);
/* Checks that a scan yields the table's rows [from, to) of the model. */
void rig_expect_rows(struct rig *rig, struct log_pin *pin, struct log_scan_options options,
                     size_t from, size_t to);
/* Checks that the log holds exactly the unpublished rows, and the doubtful write whole or not. */
void rig_check(struct rig *rig);

/* The value of a metric, by its name and labels. */
int64_t rig_metric(const char *name);

#define RIG_TEST(test) cmocka_unit_test_setup_teardown(test, rig_set_up, rig_tear_down)
