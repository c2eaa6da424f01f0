/* One session's values of the variables in variable.h, and of custom ones. Like rows, they are
 * rolled back with their transaction or savepoint. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "columnar/zone.h"
#include "sql/session/variable.h"

/* Of the names and values that are set at once. */
#define VARIABLES_MAX_SIZE (64 * KIB)

enum variable_scope {
    SCOPE_LOCAL, /* until the transaction ends */
    SCOPE_SESSION,
    SCOPE_START, /* and RESET goes back to it */
};

enum isolation {
    ISOLATION_READ_COMMITTED,
    ISOLATION_REPEATABLE_READ,
    ISOLATION_SERIALIZABLE,
};

/* The values that differ from the standard ones. Immutable and refcounted; NULL holds none. */
struct assignments;

/* What statements consult. */
struct variables_digest {
    int64_t statement_timeout, lock_timeout; /* microseconds, or 0 */
    int64_t idle_timeout, idle_in_transaction_timeout;
    enum isolation isolation;
    bool read_only;
    bool quiet; /* the client wants no warnings */
    bool postgres_dialect;
    struct zone zone;
};

/* set_config runs on DuckDB's threads, so the session's own thread reads `seen`, which changes only
 * in its own calls. */
struct variables {
    const struct user *user;
    struct assignments *seen;
    struct variables_digest digest; /* of `seen` */
    uint64_t version;               /* likewise */
    atomic_bool modes_fixed;        /* the transaction has read or written */

    pthread_mutex_t mutex; /* guards the rest */
    struct assignments *start;
    struct assignments *committed; /* as the transaction found them */
    struct assignments *lasting;   /* as its commit will leave them */
    struct assignments *current;
    atomic_bool changed; /* since `seen` */
};

struct variables_mark {
    struct assignments *lasting, *current;
};

/* What another session can go on with. */
struct variables_saved {
    struct assignments *start, *committed;
};

/* Borrows the user. */
void variables_init(struct variables *variables, const struct user *user);
void variables_free(struct variables *variables);

/* ---- Any thread. ---- */

/* `value` NULL resets it. */
MUST_CHECK enum status variables_set(struct variables *variables, const char *name,
                                     const char *value, enum variable_scope scope,
                                     struct error *err);
/* Appends the value that it has, or with `at_start` that RESET gives it. False for no such name. */
bool variables_copy(struct variables *variables, const char *name, bool at_start,
                    struct buffer *out);

MUST_CHECK enum status variables_refuse_unknown(const char *name, struct error *err);

/* ---- The session's thread. ---- */

/* Brings `seen` up to date. The calls below do so themselves. */
void variables_look(struct variables *variables);
/* Borrowed until `seen` changes; NULL for an unknown name. */
const char *variables_get(const struct variables *variables, const char *name);

/* RESET ALL, which leaves the transaction's modes. */
MUST_CHECK enum status variables_reset(struct variables *variables, struct error *err);
void variables_end_transaction(struct variables *variables, bool commits);

struct variables_mark variables_mark(struct variables *variables);
void variables_rewind(struct variables *variables, const struct variables_mark *mark);
/* The bytes that it keeps alive and `earlier` (may be NULL) does not. */
size_t variables_mark_size(const struct variables_mark *mark, const struct variables_mark *earlier);
void variables_mark_free(struct variables_mark *mark);

/* Steps through what has been set. Start with *name NULL; false after the last. */
bool variables_next(struct variables *variables, const char **name, const char **value);

struct variables_saved variables_save(struct variables *variables);
/* Outside a transaction. */
void variables_adopt(struct variables *variables, const struct variables_saved *saved);
/* Any thread. */
size_t variables_saved_size(const struct variables_saved *saved);
void variables_saved_free(struct variables_saved *saved);
