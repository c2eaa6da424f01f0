/* Between the files that carry out transactions. */
#pragma once

#include "sql/session_state.h"

/* Of a transaction's savepoints, with the values of variables that they keep. */
#define SAVEPOINTS_MAX_SIZE (64 * MIB)

/* transaction.c */
/* Has DuckDB begin, unless it has. After session_claim_engine. */
MUST_CHECK enum status transaction_open_engine(struct session *session, struct error *err);
/* Ends DuckDB's transaction, and any correction, whatever the outcome. */
enum status transaction_end_engine(struct session *session, bool commits, struct error *err);

/* transaction_modes.c */
MUST_CHECK enum status run_begin(struct call *call, struct error *err);
MUST_CHECK enum status run_transaction_end(struct call *call, struct error *err);
/* Around each statement. */
MUST_CHECK enum status transaction_admit(const struct call *call, bool writes, struct error *err);
void transaction_after(struct call *call, enum status outcome);
/* Whether all its statements read one snapshot. */
bool transaction_is_steady(const struct session *session);
MUST_CHECK enum status transaction_before_reading(struct session *session, struct error *err);
/* With the catalog's write lock, before its streams are corrected. After session_claim_engine. */
MUST_CHECK enum status transaction_check_snapshot(struct session *session, const struct lake *lake,
                                                  struct error *err);
/* Remembers its modes, before they go with its variables, and whether another is to follow it. */
void transaction_note_modes(struct session *session, bool chains);
/* Begins that other. Does not block. */
void transaction_chain(struct session *session);

/* savepoint.c */
MUST_CHECK enum status run_savepoint(struct call *call, struct error *err);
MUST_CHECK enum status run_release(struct call *call, struct error *err);
MUST_CHECK enum status run_rollback_to(struct call *call, struct error *err);
void savepoints_free(struct transaction *t);
