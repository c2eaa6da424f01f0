/* Every fallible function returns a status and explains a failure in a caller-owned error. */
#pragma once

#include <stdarg.h>

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Causes, not protocol codes: only a front end turns these into SQLSTATEs or HTTP statuses. */
enum status {
    STATUS_OK = 0,
    /* The request is wrong. */
    STATUS_MALFORMED,   /* bytes that break their format or protocol */
    STATUS_BAD_VALUE,   /* text that does not spell a value of its type */
    STATUS_INEXACT,     /* a value that its column cannot hold exactly */
    STATUS_BAD_TYPE,    /* types with no conversion between them */
    STATUS_NOT_NULL,    /* NULL for a NOT NULL column */
    STATUS_SYNTAX,      /* SQL that does not parse */
    STATUS_INVALID,     /* any other request that cannot be right */
    STATUS_UNSUPPORTED, /* meaningful, but not something Weir does */
    STATUS_TOO_LARGE,   /* over a documented limit */
    STATUS_NO_CATALOG,
    STATUS_NO_TABLE,
    STATUS_NO_COLUMN,
    STATUS_NO_FUNCTION,
    STATUS_NOT_FOUND, /* any other missing thing */
    STATUS_EXISTS,
    STATUS_DIVISION_BY_ZERO,
    STATUS_KEY_REUSED, /* an idempotency key came back with another body */
    STATUS_ABORTED,    /* an earlier statement of this transaction failed */
    STATUS_UNAUTHENTICATED,
    STATUS_FORBIDDEN,
    /* Finer causes of the above, which SQL's clients tell apart: see status_family. */
    STATUS_BAD_DATETIME,
    STATUS_DATETIME_OVERFLOW, /* a field out of its range, such as month 13 */
    STATUS_BAD_ENCODING,      /* not UTF-8 */
    STATUS_NO_CAST,
    STATUS_NO_SCHEMA,
    STATUS_NO_CURSOR,
    STATUS_NO_SAVEPOINT,
    STATUS_NO_STATEMENT, /* a prepared one */
    STATUS_CATALOG_EXISTS,
    STATUS_SCHEMA_EXISTS,
    STATUS_TABLE_EXISTS, /* or view */
    STATUS_COLUMN_EXISTS,
    STATUS_CURSOR_EXISTS,
    STATUS_STATEMENT_EXISTS,
    STATUS_READ_ONLY,      /* a write in a read-only transaction */
    STATUS_IN_TRANSACTION, /* needs there to be none */
    STATUS_NO_TRANSACTION, /* needs one */
    STATUS_DEPENDED_ON,    /* other objects need it */
    STATUS_WRONG_KIND,     /* such as DROP TABLE of a view */
    STATUS_WRONG_STATE,    /* such as a backward FETCH */
    STATUS_FIXED_SETTING,
    STATUS_NO_PARAMETER,
    STATUS_AMBIGUOUS_COLUMN,
    STATUS_AMBIGUOUS_FUNCTION,
    STATUS_AMBIGUOUS_TABLE,
    STATUS_GROUPING, /* a misplaced aggregate or ungrouped column */
    STATUS_WINDOWING,
    STATUS_BAD_REFERENCE, /* such as ORDER BY 9 with three columns */
    STATUS_BAD_STATEMENT, /* any other that parses but has no meaning */
    STATUS_CARDINALITY,   /* several rows where one must be */
    STATUS_BAD_REGEX,
    STATUS_BAD_LIMIT,
    STATUS_NOT_UNIQUE,
    STATUS_CHECK_FAILED,
    /* The request was fine and may succeed later. */
    STATUS_CANCELLED,
    STATUS_CONFLICT,    /* lost a race with another writer */
    STATUS_BUSY,        /* over a budget: retry */
    STATUS_UNAVAILABLE, /* stopping, or refusing writes after a failed sync */
    STATUS_NO_MEMORY,
    STATUS_DISK_FULL,
    /* Finer causes of those. */
    STATUS_LOCKED, /* a lock was not got in time */
    STATUS_IN_USE,
    STATUS_IDLE_IN_TRANSACTION, /* for too long */
    STATUS_IDLE_SESSION,
    STATUS_TIMED_OUT, /* a statement, where a front end tells that from STATUS_CANCELLED */
    STATUS_TOO_MANY_CONNECTIONS, /* of one tenant */
    STATUS_OVER_RATE,            /* likewise */
    /* The fault is on our side. */
    STATUS_IO,
    STATUS_CORRUPT,
    STATUS_INTERNAL,
};

enum {
    ERROR_MESSAGE_SIZE = 1020
};

struct error {
    enum status status;
    char message[ERROR_MESSAGE_SIZE]; /* always valid UTF-8, whatever was formatted into it */
    unsigned position; /* of the fault in a statement's text, in bytes from 1; 0 if unknown */
};

void error_format(struct error *err, enum status status, const char *format, ...) PRINTF_LIKE(3, 4);
/* Returns `status`. */
enum status error_format_list(struct error *err, enum status status, const char *format,
                              va_list arguments) PRINTF_LIKE(3, 0);
void error_format_errno(struct error *err, int code, const char *format, ...) PRINTF_LIKE(3, 4);
void error_format_prefix(struct error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* Lets compilers and analysers see that the macros below never yield STATUS_OK. */
static inline enum status error_status(const struct error *err) {
    if (err->status == STATUS_OK)
        __builtin_unreachable();
    return err->status;
}

/* Each fills err and yields its status, so that a failure is `return error_set(...)`. */
#define error_set(err, status, ...) (error_format(err, status, __VA_ARGS__), error_status(err))
/* "<message>: <strerror(code)>", as STATUS_IO unless a closer status fits the code. */
#define error_errno(err, code, ...) (error_format_errno(err, code, __VA_ARGS__), error_status(err))
/* Adds context to a filled error: "<context>: <message>". */
#define error_prefix(err, ...) (error_format_prefix(err, __VA_ARGS__), error_status(err))
#define error_no_memory(err) error_set(err, STATUS_NO_MEMORY, "out of memory")

/* The general status behind a finer one, such as STATUS_EXISTS for STATUS_TABLE_EXISTS; else the
 * status itself. */
enum status status_family(enum status status);
/* A stable snake_case name of its family, such as "no_table". */
const char *status_name(enum status status);

/* How asynchronous work reports. `done` runs exactly once, on any thread (possibly the caller's,
 * before the call that took it returns), under no lock, and must not block. `err` is NULL on
 * success and is valid only during the call. */
struct completion {
    void (*done)(void *context, const struct error *err);
    void *context;
};

static inline void completion_run(struct completion completion, const struct error *err) {
    completion.done(completion.context, err);
}
