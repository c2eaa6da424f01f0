#include "protocols/http/script.h"

#include <stdio.h>

/* An answer shorter than this is sent whole, so any error in it gets a proper status. */
#define CHUNK_SIZE (256 * KIB)

static enum status start_statement(struct script *script, struct error *err) {
    struct bytes sql, rest, following;
    if (!sql_next_statement(&script->sql, &sql))
        return error_set(err, STATUS_INVALID, "the request's body holds no SQL statement");
    rest = script->sql;
    script->is_last = !sql_next_statement(&rest, &following);

    struct statement *statement;
    if (session_prepare(script->session, sql, NULL, &statement, err))
        return error_status(err);
    enum status status = session_execute(script->session, statement, NULL, &script->result, err);
    statement_release(statement);
    if (status)
        return status;
    enum result_kind kind = result_kind(script->result);
    if (kind == RESULT_COPY_IN)
        return error_set(err, STATUS_UNSUPPORTED,
                         "COPY FROM STDIN needs a PostgreSQL connection; over HTTP use /v1/ingest");
    script->has_rows = kind == RESULT_ROWS || kind == RESULT_COPY_OUT;
    if (script->has_rows && script->is_last)
        answer_open(&script->out, script->format, result_columns(script->result));
    script->stage = SCRIPT_AT_ROWS;
    return STATUS_OK;
}

/* The rows of earlier statements are read too, since one of them may be an error. */
static enum status read_rows(struct script *script, bool *ended, struct error *err) {
    *ended = !script->has_rows;
    while (!*ended && script->out.size < CHUNK_SIZE) {
        struct batch *batch;
        if (result_next(script->result, &batch, err))
            return error_status(err);
        *ended = !batch;
        enum status status = STATUS_OK;
        size_t before = script->out.size;
        if (batch && script->is_last) {
            status = answer_add(&script->out, script->format, batch, script->row_count == 0, err);
            script->row_count += batch->rows;
        }
        batch_release(batch);
        if (status) {
            script->out.size = before;
            return status;
        }
    }
    return STATUS_OK;
}

static void end_statement(struct script *script) {
    if (script->is_last && !script->has_rows) {
        snprintf(script->command, sizeof script->command, "%s", result_command(script->result));
        script->row_count = result_rows(script->result);
    }
    result_destroy(script->result);
    script->result = NULL;
    script->stage = script->is_last ? SCRIPT_AT_END : SCRIPT_AT_STATEMENT;
}

static enum status end_script(struct script *script, struct error *err) {
    if (session_transaction(script->session) != TRANSACTION_NONE)
        return error_set(err, STATUS_INVALID,
                         "the request ended inside a transaction, which was rolled back; "
                         "end it with COMMIT");
    if (script->has_rows)
        answer_close(&script->out, script->format);
    else
        answer_command(&script->out, script->format, script->command, script->row_count);
    return buffer_check(&script->out, err);
}

enum script_step script_step(struct script *script) {
    struct error *err = &script->error;
    while (!script->settle_failed) {
        bool ended;
        if (script->stage == SCRIPT_AT_END) {
            if (end_script(script, err))
                break;
            return SCRIPT_DONE;
        }
        if ((script->stage == SCRIPT_AT_STATEMENT && start_statement(script, err)) ||
            read_rows(script, &ended, err))
            break;
        if (!ended)
            return SCRIPT_CHUNK;
        end_statement(script);
        if (session_settle(script->session, script->is_last, script->settled))
            return SCRIPT_SETTLING;
    }
    result_destroy(script->result);
    script->result = NULL;
    session_fail(script->session);
    return SCRIPT_FAILED;
}

void script_settled(struct script *script, const struct error *err) {
    script->settle_failed = err != NULL;
    if (err)
        script->error = *err;
}

void script_free(struct script *script) {
    result_destroy(script->result);
    session_destroy(script->session);
    buffer_free(&script->out);
}
