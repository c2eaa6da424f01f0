/* Runs a request's SQL in a session and turns the last statement's result into chunks of an answer.
 * One thread at a time. */
#pragma once

#include "protocols/http/answer.h"
#include "sql/session.h"

enum script_step {
    SCRIPT_CHUNK,    /* `out` has a chunk, perhaps an empty one, and there is more to come */
    SCRIPT_SETTLING, /* leave the script alone until `settled` has run */
    SCRIPT_DONE,     /* `out` has the rest, and everything is durable */
    SCRIPT_FAILED,   /* see `error`; `out` has what came before it */
};

/* Set the first four members and zero the rest. */
struct script {
    struct session *session; /* owned */
    struct bytes sql;        /* borrowed; what is yet to run */
    enum answer_format format;
    struct completion settled; /* must call script_settled */

    struct buffer out; /* the caller takes its contents between steps */
    struct error error;
    /* Once done, if the last statement returned no rows: its tag and its count. */
    char command[64];
    uint64_t row_count;

    enum {
        SCRIPT_AT_STATEMENT,
        SCRIPT_AT_ROWS,
        SCRIPT_AT_END
    } stage;
    struct result *result;
    bool is_last, has_rows, settle_failed;
};

/* Works until there is something to hand over or to wait for. Blocks. */
enum script_step script_step(struct script *script);
/* `err` is a completion's. */
void script_settled(struct script *script, const struct error *err);
/* Rolls back whatever has not committed. Blocks. */
void script_free(struct script *script);
