/* Cursors that SQL declares. One reads its query's result as it is fetched from, so its rows go to
 * disk only if it scrolls, outlasts its transaction, or has to make way for another query. */
#pragma once

#include "sql/session_state.h"

enum {
    SESSION_MAX_CURSORS = 1000
};

/* The session's list changes under its mutex, since __weir_cursors() reads it. */
struct cursor {
    struct cursor *next; /* older */
    unsigned references; /* a FETCH's result may outlast it */
    struct statement *declaration;
    int64_t created;
    uint64_t number; /* rises within a session */
    bool committed;  /* it has outlasted its transaction */

    struct schema *columns;
    struct result *source; /* NULL once it is closed */
    bool exhausted;
    uint64_t produced; /* rows taken from the source */
    uint64_t position; /* 0 before the first row, n on the nth, and produced + 1 past the last */
    struct batch *window;
    uint64_t window_start;
    struct spool *history; /* for SCROLL: every batch so far */
    struct buffer index;   /* a struct landmark for each of them */
};

/* What a FETCH has yet to give. */
struct fetch {
    struct cursor *cursor;
    uint64_t left;
    bool backward;
};

MUST_CHECK enum status run_declare(struct call *call, struct error *err);
MUST_CHECK enum status run_fetch(struct call *call, struct error *err);
MUST_CHECK enum status run_close(struct call *call, struct error *err);

/* *out is NULL at the end. */
MUST_CHECK enum status fetch_next(struct fetch *fetch, struct batch **out, struct error *err);
/* Accepts NULL. */
void fetch_destroy(struct fetch *fetch);

/* Closes those that were declared after the session's `cursors_declared` had this value. */
void cursors_close_since(struct session *session, uint64_t number);
/* Before a commit: has those WITH HOLD read the rest of their rows. If one fails it says so when it
 * is fetched from. */
void cursors_hold(struct session *session);
void cursors_end_transaction(struct session *session, bool commits);

/* cursor_move.c */
/* Goes to where a FETCH's rows begin, and says which they are. */
MUST_CHECK enum status fetch_aim(struct fetch *fetch, enum fetch_direction direction, int64_t count,
                                 struct error *err);
/* Passes over its rows, and counts them. */
MUST_CHECK enum status fetch_skip(struct fetch *fetch, uint64_t *rows, struct error *err);
