/* What the handlers of this folder share. */
#pragma once

#include "protocols/flight/sql/borrow.h"
#include "protocols/flight/sql/execution.h"
#include "protocols/flight/sql/placeholders.h"

/* In place of call_attach: runs a handler that answers at once, but may block briefly. */
MUST_CHECK enum status handle_on_worker(const struct request *request, request_handler *handler,
                                        struct error *err);
/* A PutResult with this as its app_metadata. */
MUST_CHECK enum status acknowledge_with(const struct request *request,
                                        const ProtobufCMessage *message, struct error *err);
/* As ipc_write_schema does, with Flight SQL's metadata. NULL has no columns. */
void describe_columns(struct buffer *out, const struct schema *columns);

/* Passes a job's `cancel` and `check`, which run on the loop, to an execution that its steps make,
 * find or give away. Any thread; nothing blocks. */
struct canceller {
    pthread_mutex_t mutex; /* guards the rest */
    struct execution *execution;
    bool has_fired;
};
#define CANCELLER_OF(execution) ((struct canceller){PTHREAD_MUTEX_INITIALIZER, execution, false})

void canceller_aim(struct canceller *canceller, struct execution *execution);
void canceller_fire(struct canceller *canceller);
MUST_CHECK enum status canceller_check(struct canceller *canceller, struct error *err);

/* ---- borrow.c ---- */

static inline enum loan_kind loan_kind_of(enum borrowing how) {
    return how == BORROW_APART ? LOAN_APART : how == BORROW_TO_LOOK ? LOAN_LOOK : LOAN_STATEMENT;
}

/* borrow_session, for any kind of loan. */
MUST_CHECK enum status borrow_loan(const struct request *request, enum loan_kind kind,
                                   const struct origin *origin, const struct session_job *job,
                                   void *state, enum work work, struct error *err);

/* ---- prepared.c. None of it is for a loop. ---- */

/* It is only text, prepared anew for each use, so that it ties up no session. */
struct prepared {
    struct locker_item item;
    struct origin origin;
    struct placeholders text;

    pthread_mutex_t mutex; /* guards the rest */
    struct schema *types;  /* of the bound parameters; NULL before any */
    bool binds_once, is_spent;
    struct backlog bound;
    uint8_t last_result[LOCKER_HANDLE_SIZE];
};

/* The caller gives out->item to locker_release. */
MUST_CHECK enum status prepared_find(const struct request *request, ProtobufCBinaryData handle,
                                     struct prepared **out, struct error *err);
/* Gives an execution that has not run the parameters that are bound. */
MUST_CHECK enum status prepared_supply(struct prepared *prepared, struct execution *execution,
                                       struct error *err);
void prepared_note_result(struct prepared *prepared, const struct locker_item *result);
/* Drivers drop a result that they have not begun to read without telling anybody. That its
 * statement is closed or runs again is the only sign. */
void prepared_neglect_result(struct flight_sql *sql, struct prepared *prepared);
void prepared_close_all(struct flight_sql *sql, int64_t user, const struct origin *origin);

/* ---- binding.c ---- */

/* How a client's columns stand for a statement's parameters. Zero it. */
struct binding {
    struct schema *types; /* in the parameters' order; NULL if the client sent no columns */
    size_t *sources;      /* each parameter's column */
};

MUST_CHECK enum status binding_init(struct binding *binding, const struct placeholders *text,
                                    const struct schema *columns, struct error *err);
/* Borrows a batch of those columns. */
MUST_CHECK enum status binding_add(const struct binding *binding, struct batch *batch,
                                   struct backlog *to, struct error *err);
void binding_free(struct binding *binding);
MUST_CHECK enum status binding_refuse_none(const struct placeholders *text, struct error *err);

/* ---- results.c ---- */

/* Keeps an execution's rows for a DoGet. Takes it, even if it fails. The caller gives *out to
 * locker_release. */
MUST_CHECK enum status results_keep(const struct request *request, struct execution *execution,
                                    size_t size, struct locker_item **out, struct error *err);
void results_neglect(struct flight_sql *sql, int64_t user, struct bytes handle);
/* Counts the rows that have come since their tickets were given. */
void results_remeasure(struct flight_sql *sql);

/* ---- schemas.c: GetSchema, which runs nothing. ---- */

request_handler statement_schema_handle, prepared_schema_handle;
