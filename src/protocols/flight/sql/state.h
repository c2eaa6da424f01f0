/* What Flight SQL keeps between calls, for this folder only. README.md explains the parts. */
#pragma once

#include <pthread.h>

#include "protocols/flight/sql/flight_sql.h"
#include "protocols/flight/sql/locker.h"
#include "protocols/flight/sql/origin.h"
#include "sql/roaming.h"
#include "sql/shares/quota.h"

#define REQUESTS_MEMORY (256 * MIB)
#define PREPARED_MEMORY (256 * MIB)
#define RESULTS_MEMORY (256 * MIB)
#define DIALOGS_MEMORY (64 * MIB)
enum {
    MAX_KEPT_DESKS = 4096,
    DIALOG_BUCKETS = 1 << 12,
};

/* What a client knows as its session. It exists only while there is something to remember. */
struct dialog {
    int64_t user;
    enum origin_kind kind;
    uint64_t key;
    char database[CATALOG_NAME_SIZE];
    int64_t used_at, seen_at; /* by a loan; by any call of its login */
    struct session_settings *settings;
    struct desk *desk; /* while the settings are not all */
    uint64_t serial;   /* of the transaction that BeginTransaction began, or 0 */
    /* Why the server took the desk away, until the client has been told; static. */
    const char *loss;
    bool lost_transaction;
    bool knows_of_restart; /* see origin.is_inherited */
    bool end_failed;       /* an EndTransaction did, and no BeginTransaction has followed */
    struct dialog *next;
};

/* A real session, at which loans take turns. It ends when no dialog, holder or occupant has it. */
struct desk {
    struct session *session;
    struct session_settings *settings; /* as last adopted or saved */
    struct dialog *dialog;             /* NULL while one loan has it to itself */
    struct loan *holder;               /* has the turn */
    struct loan *occupant;             /* has a result open, and is the only one that may hold it */
    struct loan *waiters;              /* the first is next */
    bool retired;                      /* no dialog may have it again */
    _Atomic(const char *) ending;      /* why the session itself wants to end; needs no mutex */
    /* As its last loan left it. */
    enum transaction_state transaction;
    bool has_temporaries;
    struct desk *previous, *next;
};

/* Lock order: `mutex`, then a session's own. */
struct flight_sql {
    const struct flight_config *config;
    struct locker *prepared, *results;
    struct quota requests; /* see charge.h */
    pthread_t sweeper;

    pthread_mutex_t mutex; /* guards the rest, and dialogs, desks and the places of loans */
    pthread_cond_t news;   /* `stopping` is set, or the last desk has gone since */
    bool stopping;
    struct desk *desks;
    size_t desk_count, kept_count; /* the first includes those that are being destroyed */
    size_t dialogs_size;
    struct dialog *dialogs[DIALOG_BUCKETS];
};

/* ---- dialog.c: under the mutex. ---- */

/* NULL if there is none. A login has one for each value of the `database` header. */
struct dialog *dialog_find(struct flight_sql *sql, int64_t user, const struct origin *origin);
struct dialog *dialog_find_transaction(struct flight_sql *sql, int64_t user,
                                       struct transaction_id id);
/* Follow it with dialog_tidy. */
MUST_CHECK enum status dialog_create(struct flight_sql *sql, int64_t user,
                                     const struct origin *origin, struct dialog **out,
                                     struct error *err);
MUST_CHECK enum status dialog_set_settings(struct flight_sql *sql, struct dialog *dialog,
                                           struct session_settings *settings, struct error *err);
MUST_CHECK enum status dialog_keep_desk(struct flight_sql *sql, struct dialog *dialog,
                                        struct desk *desk, struct error *err);
void dialog_drop_desk(struct flight_sql *sql, struct dialog *dialog);
/* Retires its desk, as desk_retire does, and remembers why. */
MUST_CHECK struct desk *dialog_lose_desk(struct flight_sql *sql, struct dialog *dialog,
                                         const char *why);
/* Removes it if it has nothing to remember. */
void dialog_tidy(struct flight_sql *sql, struct dialog *dialog);
/* Once it has no desk. */
void dialog_remove(struct flight_sql *sql, struct dialog *dialog);

/* Takes the mutex. Fails once for a login from before a restart: its client may think that it is
 * in a transaction, or in another database. */
MUST_CHECK enum status dialog_report_restart(struct flight_sql *sql, int64_t user,
                                             const struct origin *origin, struct error *err);
/* Takes the mutex. Sets `end_failed`, if there is room for a dialog. */
void dialog_note_failed_end(struct flight_sql *sql, int64_t user, const struct origin *origin);
/* Takes the mutex, and blocks. Ends the origin's dialogs; false if it had none. */
bool dialog_close(struct flight_sql *sql, int64_t user, const struct origin *origin);

/* ---- desk.c ---- */

/* Takes the settings, and the mutex. The desk is the holder's from the start. */
MUST_CHECK enum status desk_open(struct flight_sql *sql, struct loan *holder,
                                 struct session_settings *settings, struct error *err);

struct desk *desk_of(const struct session *session);

/* Under the mutex. Wakes whoever may now have the turn. */
void desk_announce(struct desk *desk);
/* Under the mutex. Takes it from its dialog, and stops what runs at it. Returns NULL if its holder
 * will destroy it, and else what the caller must give to desk_clear. */
MUST_CHECK struct desk *desk_retire(struct flight_sql *sql, struct desk *desk);
/* Without the mutex; blocks. Discards the result of the occupant, which has been made the holder,
 * or else destroys a desk that is retired. Accepts NULL. */
void desk_clear(struct flight_sql *sql, struct desk *desk);
