/* Keeps NOT NULL true of writes that were staged before it was declared. Every other change of a
 * table leaves such rows valid, since they are read by column id. Any thread. */
#pragma once

#include "lake/lock.h"

/* What an append has staged for one definition of a table. */
struct footprint {
    struct footprint *next;
    struct lake_table *table;
    bool has_null[]; /* for each column */
};

/* `batch` has the table's columns. Does not block. */
MUST_CHECK enum status footprint_add(struct footprint **first, struct lake_table *table,
                                     const struct batch *batch, struct error *err);
void footprints_forget(struct footprint **first, uint64_t table);
void footprints_free(struct footprint *first);

/* Guarded by the lake's mutex. */
struct fence {
    uint64_t table;
    struct schema *columns;     /* that it is about to have; NULL while the fence is down */
    const struct field *breach; /* one of them, which has since been given a NULL */
    bool sealed;                /* too late for that: the write is refused instead */
    unsigned turn, admitted[2]; /* commits under way, by the turn in which they began */
};

/* Around each commit. Neither blocks. */
MUST_CHECK enum status fence_admit(struct lake *lake, const struct footprint *first,
                                   unsigned *ticket, struct error *err);
void fence_leave(struct lake *lake, unsigned ticket);
/* Instead, for the holder of the write lock whose rows bypass the log. */
MUST_CHECK enum status fence_check(struct lake *lake, const struct footprint *first,
                                   struct error *err);

/* The rest are for the holder of the write lock. This returns once every write that the fence will
 * not see is visible to queries. */
MUST_CHECK enum status fence_raise(struct lake *lake, uint64_t table, struct schema *columns,
                                   struct lake_wait wait, struct error *err);
/* Before the change commits: fails if a NULL has passed. Harmless while the fence is down. */
MUST_CHECK enum status fence_seal(struct lake *lake, struct error *err);
/* Leaves a sealed one standing, until the next change: this one may yet turn out to be made. */
void fence_lower(struct lake *lake);
/* For whoever learns that change's outcome: unseals it. */
void fence_settle(struct lake *lake);
