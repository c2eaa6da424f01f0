/* The one way rows get into streams. An append is atomic across any of one catalog's tables.
 * One thread at a time. */
#pragma once

#include "columnar/conform.h"
#include "lake/consignment.h"
#include "lake/lake.h"

enum {
    APPEND_MAX_KEY_SIZE = 255
};

/* Makes a retry harmless: the same key, from the same user for the same table, is stored once. */
struct append_key {
    int64_t user;
    uint64_t table;
    struct bytes text;
};

/* A hash of the request, which tells a retry from a key's misuse. */
struct append_digest {
    uint8_t bytes[16];
};

enum {
    /* In one value, at all depths together. A Parquet page, which holds whole rows, has room for
     * this many of the widest type, or beside the most text that the log takes in a batch. */
    APPEND_MAX_ELEMENTS = 100 * 1000 * 1000
};

/* What an append stores. */
struct append_tally {
    uint64_t rows;
    uint64_t dead_letters; /* which are not among the rows */
};

struct append;

/* Retains the lake. `key` may be NULL. Does not block. */
MUST_CHECK enum status append_begin(struct lake *lake, const struct append_key *key,
                                    struct append **out, struct error *err);
/* For the one writer that may fill the table `derived`, or that keeps its bookmark (see
 * bookmarks.h). Give it one before it commits, which is stored with the rows even if there are
 * none. Neither blocks. */
MUST_CHECK enum status append_begin_derived(struct lake *lake, uint64_t derived,
                                            struct append **out, struct error *err);
MUST_CHECK enum status append_set_bookmark(struct append *append, struct bytes bookmark,
                                           struct error *err);
/* For an append of producers' shipments, which has no key. The consignment is the append's, and
 * ends with it. Before the commit give it the numbering, which it borrows until it reports, and say
 * how many offsets that skips: each is a dead letter. Neither blocks. */
MUST_CHECK enum status append_consign(struct append *append, struct producer_scope scope,
                                      uint64_t sender, struct consignment **out, struct error *err);
void append_number(struct append *append, struct log_numbering *numbering, uint64_t dead_letters);
/* See producers_last_sequence. */
int64_t append_last_sequence(const struct lake *lake, struct producer_scope scope,
                             struct bytes name);
/* See log_is_crowded. */
bool append_is_crowded(const struct lake *lake);
/* Whether the key was already committed, so that only the digest matters and no row need be added.
 */
bool append_is_repeat(const struct append *append);

/* Conforms a borrowed batch (see conform_batch) and stages it. May block on the disk. After a
 * failure the append can only be aborted. */
MUST_CHECK enum status append_add(struct append *append, struct lake_table *table,
                                  struct batch *batch, uint64_t rows_before,
                                  const struct defaults *defaults, struct error *err);
/* So far. */
struct append_tally append_staged(const struct append *append);
/* For dead_letters_add: the last row added is one that was set aside. */
void append_count_dead_letter(struct append *append);

/* Takes the append; does not block. Before `done` reports success the rows are durable and visible
 * and *tally (may be NULL) counts them. If the key was committed first by another append, or is
 * being, this one waits for it, stores nothing, and reports that one's tally, or STATUS_KEY_REUSED
 * if the digests differ. `digest` is NULL without a key. */
void append_commit(struct append *append, const struct append_digest *digest,
                   struct append_tally *tally, struct completion done);
/* May block. Accepts NULL. */
void append_abort(struct append *append);

/* For a writer that has itself dropped the table: the rest of its rows can still commit. */
void append_forget(struct append *append, uint64_t table);
/* For the holder of the write lock who stores the rows by other means: fails as a commit would, if
 * a table has gone or become NOT NULL since they were staged. */
MUST_CHECK enum status append_check(const struct append *append, struct error *err);

/* For savepoints: see log_write_mark and log_write_rewind. */
struct append_mark {
    size_t write;
    struct append_tally tally;
};
MUST_CHECK enum status append_mark(struct append *append, struct append_mark *out,
                                   struct error *err);
void append_rewind(struct append *append, struct append_mark mark);

/* Borrowed, so that a transaction can read its own rows. The write is NULL while there are none. */
struct lake *append_lake(const struct append *append);
struct log_write *append_write(const struct append *append);
