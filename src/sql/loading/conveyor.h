/* A long write of typed batches, each of which is stored whole or not at all, and only if all
 * before it are. README.md says how. One thread at a time; calls may block unless stated. */
#pragma once

#include "sql/ingest.h"

/* Each commit is between a `hold` and a `release`, which come on any thread and must not block.
 * After a release there may be something to take, or room for more. */
struct conveyor_host {
    void (*hold)(void *context);
    void (*release)(void *context);
    void *context;
};

/* What makes a batch's resend harmless: see consignment_judge_serial. */
struct stamp {
    struct bytes producer; /* empty for none */
    int64_t sequence;      /* -1 for none */
};

/* A batch that is durable. */
struct conveyed {
    struct append_tally tally; /* a duplicate's rows are all those that it has */
    int64_t sequence;
    bool is_duplicate;
    bool sets_aside; /* a bad row would have been a dead letter */
};

struct conveyor;

/* Fails as ingest_begin does. Does not block. */
MUST_CHECK enum status conveyor_create(struct sql_service *service, const struct user *user,
                                       const struct ingest_target *target,
                                       struct conveyor_host host, struct conveyor **out,
                                       struct error *err);
/* After the last release. What is not durable by then is dropped. Accepts NULL. */
void conveyor_destroy(struct conveyor *conveyor);

/* After any of these six has failed, only conveyor_halt may stage or commit. */

/* Once, before any batch: see typed_create. */
MUST_CHECK enum status conveyor_describe(struct conveyor *conveyor, struct schema *columns,
                                         struct error *err);
/* Begins a batch, unless another writer has some of its producer's under way: then *is_open is
 * false, and it can be tried again later. `is_sliced` if conveyor_add may follow more than once. */
MUST_CHECK enum status conveyor_begin(struct conveyor *conveyor, struct stamp stamp, bool is_sliced,
                                      bool *is_open, struct error *err);
/* Borrows the rows. */
MUST_CHECK enum status conveyor_add(struct conveyor *conveyor, struct batch *rows,
                                    struct error *err);
MUST_CHECK enum status conveyor_finish(struct conveyor *conveyor, struct error *err);
/* Before each wait, and after each release: commits the finished batches, unless they can go on
 * gathering behind another commit. */
MUST_CHECK enum status conveyor_dispatch(struct conveyor *conveyor, struct error *err);
/* See ingest_check_rights. */
MUST_CHECK enum status conveyor_check_rights(struct conveyor *conveyor, struct error *err);

/* Drops the batch that is begun, and commits the finished ones if it can. */
void conveyor_halt(struct conveyor *conveyor);

/* The next batch, in order, that has become durable. False if there is none now. */
bool conveyor_take(struct conveyor *conveyor, struct conveyed *out);

enum conveyor_state {
    CONVEYOR_EMPTY,  /* every finished batch has been taken, or dropped by conveyor_halt */
    CONVEYOR_MOVING, /* some have not */
    CONVEYOR_FULL,   /* begin no other yet */
    CONVEYOR_FAILED, /* the batch after the last that was taken is not stored, nor any later one */
};

/* Fills `err` for CONVEYOR_FAILED. */
enum conveyor_state conveyor_state(struct conveyor *conveyor, struct error *err);

/* The last of the producer's sequences that is durable, or -1. */
int64_t conveyor_last_sequence(const struct conveyor *conveyor, struct bytes producer);
/* A hint that conveyor_check_rights would fail. Any thread, at any time; does not block. */
bool conveyor_is_barred(const struct conveyor *conveyor);
