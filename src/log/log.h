/* A catalog's log: the order and the durability of its writes, and the hot tier of its tables.
 * README.md in this folder has the format and the invariants. Any thread unless stated; a write, a
 * scan's rows and a cursor each belong to one thread at a time. */
#pragma once

#include "base/fs.h"
#include "columnar/batch.h"

/* ---- The service: budgets and sync threads, shared by all logs. ---- */

struct log_config {
    struct fs *fs;
    uint64_t memory_budget;    /* staged and cached rows; beyond it they are only on disk */
    uint64_t disk_budget;      /* beyond it commits wait for the publisher, then get STATUS_BUSY */
    int64_t backpressure_wait; /* microseconds */
    uint64_t segment_size;
    uint64_t replay_size; /* how much of each log is kept after it is published */
    int64_t replay_age;   /* and for how many microseconds */
    /* A file that holds `reserve_size` bytes for the publisher until the disk fills. May be NULL.
     */
    const char *reserve_path;
    uint64_t reserve_size;
};

struct log_service;

struct log_config log_config_defaults(void);
MUST_CHECK enum status log_service_create(const struct log_config *config, struct log_service **out,
                                          struct error *err);
/* After every log has closed. Accepts NULL. */
void log_service_destroy(struct log_service *service);
/* For whoever finds the disk full: gives up the reserve and every replay window. Blocks. */
void log_service_make_room(struct log_service *service);

/* ---- Logs. ---- */

/* Of a commit. Each opening of a log raises the epoch. {0, 0} is before every commit. */
struct log_position {
    uint64_t epoch, sequence;
};

static inline bool log_position_before(struct log_position a, struct log_position b) {
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.sequence < b.sequence;
}

/* How far a table has come: its rows have offsets below `next_offset`, and there are `rows`. */
struct log_progress {
    uint64_t table;
    uint64_t next_offset, rows;
};

struct log_options {
    /* What the lake holds, for every live table. A new or restored log starts above all of it, and
     * recovery forgets the rows of tables that are not listed. */
    struct log_position published;
    const struct log_progress *tables;
    size_t table_count;
    /* Called after commits became durable, and when the log wants space back. Must not block. */
    void (*changed)(void *context);
    void *context;
    /* Tables that are gone. Recovery raises each one's `next_offset` past the rows that it finds of
     * it, and forgets. */
    struct log_progress *gone;
    size_t gone_count;
    int64_t tenant; /* the logs of one tenant always leave part of each budget to the others */
};

struct log;

/* Creates or recovers the log in `folder`. Blocks. */
MUST_CHECK enum status log_open(struct log_service *service, const char *folder,
                                const struct log_options *options, struct log **out,
                                struct error *err);
/* Waits for commits under way. No write, pin, scan or cursor may remain. Accepts NULL. */
void log_close(struct log *log);

/* Tables take rows from log_add_table, or the opening, until log_drop_table, which frees their
 * rows and returns how many were unpublished. A commit that names any other table fails with
 * STATUS_NO_TABLE. */
MUST_CHECK enum status log_add_table(struct log *log, uint64_t table, struct error *err);
uint64_t log_drop_table(struct log *log, uint64_t table);

/* The last durable commit. */
struct log_position log_end(struct log *log);
/* OK, or why the log refuses writes. */
MUST_CHECK enum status log_health(struct log *log, struct error *err);
/* Whether commits wait, or soon will, for publication to free disk space or index memory. */
bool log_wants_space(struct log *log);

/* The steady time until which the disk counts as what large commits wait for: they have been coming
 * faster than they are written, and the queue has not been empty for more than a moment since. */
int64_t log_backed_up_until(struct log *log);
/* Whether staged writes take so much memory that a writer who can wait should stage no more. */
bool log_is_crowded(const struct log *log);

struct log_backlog {
    struct log_progress durable, published;
    uint64_t size;       /* bytes of the unpublished rows, as stored: perhaps squeezed */
    int64_t oldest_time; /* arrival of the first unpublished row; 0 if there is none */
};

/* A table as of a durable position at or after its published progress. False if it is unknown. */
bool log_table_backlog(struct log *log, uint64_t table, struct log_position end,
                       struct log_backlog *out);

/* The offset that the table's next commit would start at, which is past any that were skipped after
 * its last row. 0 if it is unknown. */
uint64_t log_table_next_offset(struct log *log, uint64_t table);

/* The lake now durably holds these tables' rows so far, and the notes of all commits up to and
 * including `notes`. Frees what nobody else holds. Blocks. A cursor can always start at `notes`,
 * so later commits stay on disk until it passes them, even those of dropped tables. */
void log_mark_published(struct log *log, const struct log_progress *tables, size_t count,
                        struct log_position notes);

/* ---- Writing. ---- */

enum {
    LOG_MAX_NOTE_SIZE = 4096,
    LOG_MAX_BATCH_SIZE = 1 << 30, /* packed */
    LOG_MAX_PARTS = 1 << 20,      /* of one write, after its small batches are merged */
};

struct log_write;

MUST_CHECK enum status log_write_begin(struct log *log, struct log_write **out, struct error *err);
/* Stages a batch, which it may retain, in memory or in a side file. May block on the disk, never on
 * another writer. STATUS_BUSY or STATUS_DISK_FULL when there is no room. After a failure the write
 * can only be aborted. */
MUST_CHECK enum status log_write_add(struct log_write *write, uint64_t table, struct batch *batch,
                                     struct error *err);
/* Takes the write and copies `note`, which is stored atomically with it: a producer's identity or a
 * source's cursor. On success all its rows are durable and visible before `done` runs. On failure
 * none is visible, and only after STATUS_IO may recovery still find the write, whole. Does not
 * block. Commits take their order from this call, except that one with a side file takes its
 * order once that is synced. */
void log_write_commit(struct log_write *write, struct bytes note, struct completion done);

/* So many offsets in all are skipped before this row, which counts from 0. */
struct log_gap {
    uint32_t row, skipped;
};

/* How a write takes the offsets of one table, of which it need have no row. */
struct log_numbering {
    uint64_t table;
    /* Both numbers rise. A gap after the write's last row of the table has their count as its row.
     */
    const struct log_gap *gaps;
    size_t gap_count;
    /* Optional: makes one more batch, for another table, once first_offset is known. That may
     * change, and then it is called again. It holds up the log, and must not block. */
    enum status (*make_last)(struct log_numbering *numbering, struct batch **out,
                             struct error *err);
    uint64_t last_table;

    /* Set by a commit that succeeds. */
    uint64_t first_offset; /* whether a row has it or not */
    int64_t time;
};

/* Just before the commit, which borrows it until it reports. */
void log_write_number(struct log_write *write, struct log_numbering *numbering);

/* A place in a write, for a savepoint. Does not block. */
MUST_CHECK enum status log_write_mark(struct log_write *write, size_t *mark, struct error *err);
/* Forgets what was added after the mark, and any failure since. Later marks are void. May block. */
void log_write_rewind(struct log_write *write, size_t mark);
/* Leaves that table's rows out of the commit. Marks stay good. Does not block. */
void log_write_forget(struct log_write *write, uint64_t table);
/* Leaves nothing behind. May block. Accepts NULL. */
void log_write_abort(struct log_write *write);
/* Whether it is all in memory and takes little, so that aborting it does not block. */
bool log_write_is_small(const struct log_write *write);

/* ---- Reading a table. ---- */

/* Keeps readable every row that was unpublished when the pin was taken, and all later ones. Taking
 * one is cheap and does not block. */
struct log_pin;

MUST_CHECK enum status log_pin(struct log *log, struct log_pin **out, struct error *err);
/* Its open scans keep their own rows, and no others. Accepts NULL. */
void log_unpin(struct log_pin *pin);

/* Rows of one commit whose offsets are consecutive. The next run's need not follow on. */
struct log_run {
    uint64_t first_offset;
    uint64_t rows;
    int64_t time; /* of arrival; never falls within a log */
    struct log_position position;
};

/* Consecutive rows of a table; the runs cover the batch in order. */
struct log_rows {
    struct batch *batch;        /* the caller releases it */
    const struct log_run *runs; /* live as long as the batch */
    size_t run_count;
};

struct log_scan_options {
    uint64_t table;
    /* Batches come in this schema, projected by column id: see project.h.
     */
    struct schema *schema;
    uint64_t from_offset;    /* raised to what was published when the pin was taken */
    struct log_position end; /* inclusive, and durable */
    /* Its staged rows follow the committed ones, with offsets from 2^62 up. May be NULL. The scan
     * keeps what it needs of them, so the write may grow, commit or abort meanwhile. */
    struct log_write *pending;
};

/* A fixed list of pieces that any threads may read in any order. A piece is one large batch, or
 * many small writes coalesced into one. */
struct log_scan;

struct log_piece {
    uint64_t rows, size;
    uint64_t next_offset; /* past its last row */
    bool ends_commit;     /* false inside a write of several batches */
    uint64_t first_offset;
};

MUST_CHECK enum status log_scan_open(struct log_pin *pin, const struct log_scan_options *options,
                                     struct log_scan **out, struct error *err);
/* Accepts NULL. */
void log_scan_close(struct log_scan *scan);
size_t log_scan_count(const struct log_scan *scan);
/* The offset past the table's committed rows, as of the scan's end. */
uint64_t log_scan_next_offset(const struct log_scan *scan);
struct log_piece log_scan_piece(const struct log_scan *scan, size_t index);
/* From memory, else from disk. */
MUST_CHECK enum status log_scan_read(struct log_scan *scan, size_t index, struct log_rows *out,
                                     struct error *err);

/* ---- Following the commits. ---- */

/* The earliest position after which the log still has every commit. */
struct log_position log_replay_start(struct log *log);
/* False if the log has not come so far, or has been put back since and went another way. */
bool log_has_passed(struct log *log, struct log_position position);

/* Valid until the cursor's next call. */
struct log_commit {
    struct log_position position;
    int64_t time;
    struct bytes note;
    size_t part_count;     /* batches; a table's small ones may have been merged */
    uint64_t first_offset; /* of its log_numbering, or else 0 */
};

/* Holds nothing back: one that falls behind the replay window gets STATUS_NOT_FOUND, never a gap.
 */
struct log_cursor;

/* At the first commit after `after`. */
MUST_CHECK enum status log_cursor_open(struct log *log, struct log_position after,
                                       struct log_cursor **out, struct error *err);
/* Accepts NULL. */
void log_cursor_close(struct log_cursor *cursor);
/* *found is false at the durable end; call again later. May block on the disk. */
MUST_CHECK enum status log_cursor_next(struct log_cursor *cursor, struct log_commit *out,
                                       bool *found, struct error *err);

struct log_part {
    uint64_t table, rows;
    /* Past the table's row before these, and past the last of these. */
    uint64_t from_offset, next_offset;
};

/* What a part of the current commit holds, which takes no reading. */
struct log_part log_cursor_part(const struct log_cursor *cursor, size_t index);
/* A part of the current commit, in the schema that it was written with. */
MUST_CHECK enum status log_cursor_read(struct log_cursor *cursor, size_t index, uint64_t *table,
                                       struct log_rows *out, struct error *err);
