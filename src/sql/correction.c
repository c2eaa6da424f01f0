#include "sql/correction.h"

#include <stdlib.h>

#include "base/metrics.h"
#include "base/quote.h"
#include "engine/input.h"
#include "lake/lease.h"
#include "sql/returning.h"
#include "sql/sides.h"

METRIC(corrections, METRIC_COUNTER, "weir_corrections_total",
       "Transactions that took a write lock to update or delete in streams.");

struct correction {
    struct overlay overlay;
    struct lease *lease;
    bool noted_insert;
};

/* ---- The lock. ---- */

static enum status take_lease(struct session *session, struct lake *lake, struct lease **out,
                              struct error *err) {
    struct sql_service *service = session->service;
    const struct sql_config *config = &service->config;
    /* Long enough to outlast a holder that runs out of time. */
    struct lake_wait wait = {config->correction_timeout + LAKE_LOCK_PATIENCE, &session->cancelled};
    enum status status =
        atomic_fetch_add(&service->lock_waiters, 1) < config->max_lock_waiters
            ? lease_take(lake, wait, config->correction_timeout, out, err)
            : error_set(err, STATUS_CONFLICT,
                        "%u statements are already waiting to update or delete in streams: retry",
                        config->max_lock_waiters);
    atomic_fetch_sub(&service->lock_waiters, 1);
    return status;
}

enum status correction_begin(struct session *session, struct lake *lake, struct error *err) {
    struct transaction *t = &session->transaction;
    /* It corrects this catalog already, or is refused before it waits for a second lock. */
    if (t->in_engine || (t->append && append_lake(t->append) != lake))
        return transaction_join_engine(session, lake, err);
    struct correction *correction = calloc(1, sizeof *correction);
    if (!correction)
        return error_no_memory(err);
    correction->overlay.lake = lake; /* the lease retains it */
    enum status status = take_lease(session, lake, &correction->lease, err);
    if (status == STATUS_OK)
        status = session_claim_engine(session, err);
    if (status == STATUS_OK)
        status = sides_attach(session, lake, ATTACH_FOR_CORRECTIONS, correction->overlay.attachment,
                              err);
    if (status == STATUS_OK)
        status = transaction_join_engine(session, lake, err);
    if (status != STATUS_OK) {
        correction_end(correction);
        return status;
    }
    t->correction = correction;
    metric_add(&corrections, 1);
    return STATUS_OK;
}

enum status correction_check(struct correction *correction, struct error *err) {
    return lease_check(correction->lease, err);
}

void correction_end(struct correction *correction) {
    if (!correction)
        return;
    lease_end(correction->lease);
    buffer_free(&correction->overlay.tables);
    free(correction);
}

enum status correction_forbid(const struct call *call, struct error *err) {
    const struct transaction *t = &call->session->transaction;
    if (!t->correction || t->state == TRANSACTION_NONE) /* an implicit one is committed first */
        return STATUS_OK;
    return error_set(err, STATUS_IN_TRANSACTION,
                     "%s cannot run in a transaction that has updated or deleted in a stream: "
                     "commit first",
                     call->command->tag);
}

enum status correction_admit(const struct call *call, struct error *err) {
    struct correction *correction = call->session->transaction.correction;
    enum command_kind kind = call->command->kind;
    if (!correction || kind == COMMAND_COMMIT || kind == COMMAND_ROLLBACK ||
        kind == COMMAND_ROLLBACK_TO)
        return STATUS_OK;
    if (kind == COMMAND_FLUSH && correction_forbid(call, err) != STATUS_OK)
        return error_status(err);
    return correction_check(correction, err);
}

/* ---- The streams. ---- */

const struct overlay *correction_overlay(const struct correction *correction) {
    return correction ? &correction->overlay : NULL;
}

static bool covers(const struct correction *correction, const struct lake_table *table) {
    return overlay_find(&correction->overlay, correction->overlay.lake, table->id) != NULL;
}

enum status correction_cover(struct correction *correction, struct lake_table *table,
                             struct error *err) {
    if (!covers(correction, table))
        buffer_add(&correction->overlay.tables, &table->id, sizeof table->id);
    return buffer_check(&correction->overlay.tables, err);
}

void correction_write_table(struct buffer *sql, const struct correction *correction,
                            const struct lake_table *table) {
    buffer_printf(sql, "%s.", correction->overlay.attachment);
    quote_sql_name(sql, table->schema_name);
    buffer_add_byte(sql, '.');
    quote_sql_name(sql, table->name);
}

/* ---- Inserted rows. ---- */

/* The log and the lake have no commit in common, and through the lake alone the rows would never
 * reach those who follow that stream. */
static enum status refuse_append(const struct lake_table *table, struct error *err) {
    return error_set(err, STATUS_UNSUPPORTED,
                     "a transaction that updates or deletes in streams can insert only into "
                     "those, and \"%s\" is not one: insert into it in another transaction",
                     table->name);
}

enum status correction_admit_append(struct correction *correction, const struct destination *to,
                                    struct error *err) {
    if (!correction)
        return STATUS_OK;
    if (!overlay_find(&correction->overlay, to->lake, to->table->id))
        return refuse_append(to->table, err);
    return correction_check(correction, err);
}

void correction_note_insert(struct call *call) {
    struct correction *correction = call->session->transaction.correction;
    if (!correction || correction->noted_insert)
        return;
    correction->noted_insert = true;
    result_add_notice(call->result,
                      "the rows that this transaction inserts are part of its correction: they go "
                      "straight to the lake, and derived streams and replay do not see them");
}

struct staged {
    struct engine_input input;
    struct log_scan *scan;
    size_t next_piece;
};

static enum status next_staged(struct engine_input *input, struct batch **out, struct error *err) {
    struct staged *staged = CONTAINER_OF(input, struct staged, input);
    struct log_rows rows = {0};
    enum status status = staged->next_piece < log_scan_count(staged->scan)
                             ? log_scan_read(staged->scan, staged->next_piece++, &rows, err)
                             : STATUS_OK;
    *out = rows.batch;
    return status;
}

/* The rows have no place in the log, so their offsets count down from below all others. */
static enum status store_staged(struct session *session, const struct lake_table *table,
                                struct staged *staged, struct error *err) {
    const struct correction *correction = session->transaction.correction;
    struct buffer sql = {0};
    buffer_add_string(&sql, "INSERT INTO ");
    correction_write_table(&sql, correction, table);
    buffer_add_string(&sql, " (");
    columns_write_list(&sql, table->columns, false);
    buffer_add_string(&sql, ", " LAKE_OFFSET_COLUMN ", " LAKE_TIME_COLUMN ") SELECT *, (SELECT "
                            "coalesce(system.main.min(" LAKE_OFFSET_COLUMN "), 0) FROM ");
    correction_write_table(&sql, correction, table);
    buffer_add_string(&sql, " WHERE " LAKE_OFFSET_COLUMN " < 0) - row_number() OVER (),"
                            " system.main.now() FROM " ENGINE_INPUT);
    uint64_t count = 0;
    return engine_change(session->link->connection, &sql, &staged->input, &count, err);
}

static enum status move_staged_of(struct session *session, struct log_pin *pin,
                                  const struct lake_table *table, struct error *err) {
    const struct transaction *t = &session->transaction;
    struct staged staged = {{.columns = table->columns, .next = next_staged}};
    struct log_scan_options options = {.table = table->id,
                                       .schema = table->columns,
                                       .from_offset = OVERLAY_STAGED_OFFSET,
                                       .pending = append_write(t->append)};
    enum status status = log_scan_open(pin, &options, &staged.scan, err);
    for (size_t i = 0; status == STATUS_OK && i < log_scan_count(staged.scan); i++)
        staged.input.rows += log_scan_piece(staged.scan, i).rows;
    if (staged.input.rows > 0)
        status = covers(t->correction, table) ? store_staged(session, table, &staged, err)
                                              : refuse_append(table, err);
    log_scan_close(staged.scan);
    return status;
}

static enum status move_staged(struct session *session, struct error *err) {
    struct transaction *t = &session->transaction;
    if (!t->append)
        return STATUS_OK;
    struct lake *lake = t->correction->overlay.lake;
    struct lake_stream *streams = NULL;
    size_t count = 0;
    struct log_pin *pin = NULL;
    enum status status = session_claim_engine(session, err);
    if (status == STATUS_OK)
        status = lake_streams(lake, &streams, &count, err);
    if (status == STATUS_OK)
        status = log_pin(lake_log(lake), &pin, err);
    for (size_t i = 0; status == STATUS_OK && i < count; i++)
        status = move_staged_of(session, pin, streams[i].table, err);
    log_unpin(pin);
    lake_streams_free(streams, count);
    append_abort(t->append);
    t->append = NULL;
    return status;
}

enum status correction_absorb(struct call *call, struct error *err) {
    if (call->session->transaction.append)
        correction_note_insert(call);
    return move_staged(call->session, err);
}

enum status correction_settle(struct session *session, struct error *err) {
    struct correction *correction = session->transaction.correction;
    if (!correction)
        return STATUS_OK;
    enum status status = correction_check(correction, err);
    if (status == STATUS_OK)
        status = move_staged(session, err);
    return status == STATUS_OK ? lease_secure(correction->lease, err) : status;
}
