/* Running a statement, for either kind of query: its rows, its COPY data and its tag. */
#include <stdlib.h>

#include "base/metrics.h"
#include "base/thread.h"
#include "protocols/pgwire/backend_internal.h"
#include "protocols/pgwire/copy_writer.h"
#include "protocols/pgwire/encode.h"
#include "protocols/pgwire/rows.h"

METRIC(statements, METRIC_COUNTER, "weir_pgwire_statements_total",
       "Statements run for PostgreSQL clients.");
METRIC(rows_sent, METRIC_COUNTER, "weir_pgwire_rows_sent_total",
       "Rows sent to PostgreSQL clients, by COPY too.");
METRIC(rows_copied, METRIC_COUNTER, "weir_pgwire_copy_rows_received_total",
       "Rows read from COPY FROM STDIN, whether or not they were then committed.");

#define COPY_BATCH_SIZE (4 * MIB)

static void close_result(struct portal *portal) {
    batch_release(portal->batch);
    result_destroy(portal->result);
    portal->batch = NULL;
    portal->result = NULL;
}

static void destroy_portal(struct registry_entry *entry) {
    struct portal *portal = CONTAINER_OF(entry, struct portal, entry);
    close_result(portal);
    schema_release(portal->columns);
    batch_release(portal->parameters);
    statement_release(portal->statement);
    free(portal->binary);
    free(portal);
}

enum status portal_create(struct backend *b, const char *name, struct statement *statement,
                          size_t size, struct portal **out, struct error *err) {
    struct portal *portal = calloc(1, sizeof *portal);
    if (!portal)
        return error_no_memory(err);
    portal->entry = (struct registry_entry){.size = size, .destroy = destroy_portal};
    portal->statement = statement_retain(statement);
    portal->number = session_number_portal(b->session);
    if (registry_add(&b->portals, name, &portal->entry, err))
        return error_status(err);
    *out = portal;
    return STATUS_OK;
}

bool portals_are_light(const struct backend *b) {
    const struct registry *portals = &b->portals;
    return portals->count == 0 ||
           (portals->count == 1 && portals->size <= LIGHT_MAX_SIZE &&
            statement_is_light(CONTAINER_OF(portals->first, struct portal, entry)->statement));
}

static enum status set_formats(struct portal *portal, size_t count, bool binary,
                               struct error *err) {
    bool *flags = malloc(count + 1);
    if (!flags)
        return error_no_memory(err);
    memset(flags, binary, count);
    free(portal->binary);
    portal->binary = flags;
    portal->format_count = count;
    return STATUS_OK;
}

static enum status spread_formats(struct portal *portal, size_t count, struct error *err) {
    if (portal->format_count == count)
        return STATUS_OK;
    if (portal->format_count > 1)
        return error_set(err, STATUS_MALFORMED,
                         "Bind has %zu result formats, but the query has %zu columns",
                         portal->format_count, count);
    return set_formats(portal, count, portal->format_count == 1 && portal->binary[0], err);
}

void portal_describe_rows(struct backend *b, struct statement *statement,
                          const struct schema *columns, const bool *binary) {
    struct column_origin *origins = statement_origins(statement, columns);
    message_row_description(&b->out, columns, origins, binary);
    free(origins);
}

enum status portal_describe(struct backend *b, struct portal *portal, const struct schema *columns,
                            struct error *err) {
    if (columns && spread_formats(portal, columns->count, err))
        return error_status(err);
    if (columns)
        portal_describe_rows(b, portal->statement, columns, portal->binary);
    else if (!b->owes_ready) /* a simple query says nothing of what has no rows */
        message_empty(&b->out, SERVER_NO_DATA);
    return STATUS_OK;
}

/* ---- The end of a statement. ---- */

/* Statements and portals are the protocol's, so the SQL that drops them is carried out here. */
static enum status deallocate(struct backend *b, const struct portal *portal, struct error *err) {
    const char *command = result_command(portal->result);
    if (strcmp(command, "DEALLOCATE") == 0) {
        const char *name = result_subject(portal->result);
        if (!*name || !registry_remove(&b->statements, name))
            return error_set(err, STATUS_NO_STATEMENT, "prepared statement \"%s\" does not exist",
                             name);
    }
    bool discards = strcmp(command, "DISCARD ALL") == 0;
    if (discards || strcmp(command, "DEALLOCATE ALL") == 0)
        registry_clear(&b->statements, registry_find(&b->statements, ""));
    if (discards)
        registry_clear(&b->portals, &portal->entry);
    return STATUS_OK;
}

static void add_tag(struct backend *b, const char *command, uint64_t rows) {
    b->tag_start = b->out.size;
    message_command_complete(&b->out, command, rows);
    b->tag_end = b->out.size;
}

static void retire(struct backend *b, struct portal *portal) {
    bool empty = result_kind(portal->result) == RESULT_EMPTY;
    const char *command = empty ? "" : result_command(portal->result);
    b->running = NULL;
    bool rolled_back =
        strcmp(command, "ROLLBACK") == 0 && session_transaction(b->session) == TRANSACTION_NONE;
    if (rolled_back || strcmp(command, "COMMIT") == 0) {
        registry_clear(&b->portals, NULL);
    } else if (b->owes_ready || portal->for_cursor) {
        registry_remove(&b->portals, portal->entry.name);
    } else {
        close_result(portal);
        portal->state = empty ? PORTAL_BOUND : PORTAL_DONE; /* an empty one may run again */
    }
}

static enum status complete(struct backend *b, struct portal *portal, struct error *err) {
    const struct result *result = portal->result;
    if (result_notice(result))
        message_notice(&b->out, result_notice_cause(result), result_notice(result));
    if (result_kind(result) == RESULT_COMMAND && deallocate(b, portal, err))
        return error_status(err);
    if (result_kind(result) == RESULT_EMPTY) {
        message_empty(&b->out, SERVER_EMPTY_QUERY);
    } else {
        /* A portal that was read in parts counts the last part only. */
        add_tag(b, portal->for_cursor ? "SELECT" : result_command(result),
                portal->columns ? portal->rows_sent : result_rows(result));
    }
    retire(b, portal);
    backend_settle(b, b->owes_ready && b->statement.size == 0);
    return STATUS_OK;
}

/* ---- Rows out. ---- */

static const struct copy_options *copy_out_options(const struct portal *portal) {
    return result_kind(portal->result) == RESULT_COPY_OUT ? result_copy_options(portal->result)
                                                          : NULL;
}

static void drop_if_empty(struct buffer *out, size_t start) {
    message_end(out, start);
    if (out->size == start + MESSAGE_HEADER_SIZE)
        out->size = start;
}

/* As in PostgreSQL, the binary header shares a message with the first row, and clients count on it.
 */
static size_t begin_copy_data(struct backend *b, const struct portal *portal,
                              const struct copy_options *copy) {
    size_t start = message_begin(&b->out, SERVER_COPY_DATA);
    if (copy->format == COPY_BINARY && portal->rows_sent == 0)
        copy_write_header(&b->out, result_columns(portal->result), copy);
    return start;
}

static enum status send_copy_row(struct backend *b, struct portal *portal,
                                 const struct copy_options *copy, struct error *err) {
    struct buffer *out = &b->out;
    size_t start = begin_copy_data(b, portal, copy);
    enum status status = STATUS_OK;
    if (copy->format != COPY_BINARY)
        copy_write_line(out, portal->batch, portal->next_row, copy, portal->zone);
    else
        status =
            pg_encode_row(out, portal->batch, portal->next_row, portal->binary, portal->zone, err);
    if (!status && out->size - start > INT32_MAX)
        status = error_set(err, STATUS_TOO_LARGE, "a row is too large for PostgreSQL's protocol");
    if (status || buffer_check(out, err)) {
        out->size = start; /* what came before is whole, so the connection can go on */
        out->failed = false;
        return error_status(err);
    }
    message_end(out, start);
    portal->next_row++;
    portal->rows_sent++;
    return STATUS_OK;
}

/* Any that have a message to themselves, as DataRow or in binary COPY. */
static enum status send_rows(struct backend *b, struct portal *portal, enum server_message message,
                             struct error *err) {
    size_t first = portal->next_row;
    size_t count = MIN(portal->batch->rows - first, portal->row_limit - portal->rows_sent);
    struct pg_rows rows = {portal->batch, portal->binary, portal->zone,
                           message,       first,          first + count};
    enum status status = pg_encode_rows(&b->out, &rows, BACKEND_HIGH_WATER, err);
    portal->next_row = rows.next;
    portal->rows_sent += rows.next - first;
    return status;
}

static void warn_of_nanoseconds(struct backend *b, struct portal *portal) {
    const struct field *column = pg_find_nanoseconds(portal->batch);
    if (!column)
        return;
    struct buffer text = {0};
    buffer_printf(&text,
                  "column \"%s\" is cut to microseconds, which is all that PostgreSQL's types "
                  "hold; cast it to VARCHAR for every digit",
                  column->name);
    message_notice(&b->out, STATUS_OK, buffer_string(&text));
    buffer_free(&text);
    portal->warned_of_nanoseconds = true;
}

static enum status fetch(struct backend *b, struct portal *portal, const struct copy_options *copy,
                         struct error *err) {
    batch_release(portal->batch);
    portal->batch = NULL;
    portal->next_row = 0;
    if (result_next(portal->result, &portal->batch, err))
        return error_status(err);
    if (portal->batch && !portal->warned_of_nanoseconds && (!copy || copy->format == COPY_BINARY))
        warn_of_nanoseconds(b, portal);
    return STATUS_OK;
}

static void end_copy_out(struct backend *b, const struct portal *portal,
                         const struct copy_options *copy) {
    size_t start = begin_copy_data(b, portal, copy);
    copy_write_trailer(&b->out, copy);
    drop_if_empty(&b->out, start);
    message_empty(&b->out, SERVER_COPY_DONE);
}

enum status portal_send_rows(struct backend *b, struct error *err) {
    struct portal *portal = b->running;
    const struct copy_options *copy = copy_out_options(portal);
    if (portal->rows_sent == portal->row_limit) {
        message_empty(&b->out, SERVER_SUSPENDED);
        if (portal->for_cursor)
            registry_remove(&b->portals, portal->entry.name);
        b->running = NULL;
        b->phase = PHASE_MESSAGES;
        return STATUS_OK;
    }
    if (backend_check_cancel(b, err))
        return error_status(err);
    if ((!portal->batch || portal->next_row == portal->batch->rows) && fetch(b, portal, copy, err))
        return error_status(err);
    if (!portal->batch) {
        if (copy)
            end_copy_out(b, portal, copy);
        return complete(b, portal, err);
    }
    uint64_t before = portal->rows_sent;
    while (portal->next_row < portal->batch->rows && portal->rows_sent < portal->row_limit &&
           b->out.size < BACKEND_HIGH_WATER && !b->out.failed) {
        bool alone = !copy || (copy->format == COPY_BINARY && portal->rows_sent > 0);
        if (alone ? send_rows(b, portal, copy ? SERVER_COPY_DATA : SERVER_DATA_ROW, err)
                  : send_copy_row(b, portal, copy, err))
            return error_status(err);
    }
    metric_add(&rows_sent, (int64_t)(portal->rows_sent - before));
    return STATUS_OK;
}

static enum status begin_copy_out(struct backend *b, struct portal *portal, struct error *err) {
    const struct copy_options *copy = result_copy_options(portal->result);
    const struct schema *columns = result_columns(portal->result);
    if (set_formats(portal, columns->count, true, err))
        return error_status(err);
    message_copy_response(&b->out, SERVER_COPY_OUT, columns->count, copy->format == COPY_BINARY);
    if (copy->format != COPY_BINARY) {
        size_t start = message_begin(&b->out, SERVER_COPY_DATA);
        copy_write_header(&b->out, columns, copy);
        drop_if_empty(&b->out, start);
    }
    portal->row_limit = UINT64_MAX;
    b->phase = PHASE_ROWS;
    return STATUS_OK;
}

/* ---- Rows in. ---- */

static enum status append_batch(void *context, struct batch *batch, struct error *err) {
    metric_add(&rows_copied, (int64_t)batch->rows);
    return result_append(context, batch, err);
}

static enum status begin_copy_in(struct backend *b, struct portal *portal, struct error *err) {
    struct copy_reader_config config = {.columns = result_columns(portal->result),
                                        .options = result_copy_options(portal->result),
                                        .max_row_size = b->config->max_message_size,
                                        .batch_size = COPY_BATCH_SIZE,
                                        .batch_rows = result_batch_rows(portal->result),
                                        .deliver = append_batch,
                                        .context = portal->result,
                                        .zone = portal->zone};
    if (copy_reader_create(&config, &b->copy, err))
        return error_status(err);
    message_copy_response(&b->out, SERVER_COPY_IN, config.columns->count,
                          config.options->format == COPY_BINARY);
    backend_release(b);
    b->phase = PHASE_COPY_IN;
    return STATUS_OK;
}

static enum status blame_format(struct backend *b, enum status status) {
    if (status == STATUS_MALFORMED)
        b->sqlstate = "22P04"; /* bad_copy_file_format */
    return status;
}

enum status portal_copy_data(struct backend *b, struct bytes data, struct error *err) {
    if (backend_check_cancel(b, err))
        return error_status(err);
    return blame_format(b, copy_reader_feed(b->copy, data, err));
}

enum status portal_copy_done(struct backend *b, struct error *err) {
    if (backend_check_cancel(b, err) || blame_format(b, copy_reader_finish(b->copy, err)))
        return error_status(err);
    copy_reader_destroy(b->copy);
    b->copy = NULL;
    if (result_finish(b->running->result, err))
        return error_status(err);
    return complete(b, b->running, err);
}

/* ---- The start of a statement. ---- */

static enum status execute(struct backend *b, struct portal *portal, struct error *err) {
    /* A loop counts it afterwards, since it may leave it to a worker. */
    metric_add(&statements, thread_may_block());
    enum status status =
        session_execute(b->session, portal->statement, portal->parameters, &portal->result, err);
    metric_add(&statements, !thread_may_block() && !thread_declined(status));
    if (status) {
        if (err->status == STATUS_EXISTS)
            b->sqlstate = portal->duplicate_sqlstate;
        return error_status(err);
    }
    portal->state = PORTAL_OPEN;
    if (result_kind(portal->result) != RESULT_ROWS)
        return STATUS_OK;
    portal->columns = schema_retain(result_columns(portal->result));
    if (b->owes_ready && result_is_binary(portal->result))
        return set_formats(portal, portal->columns->count, true, err);
    return spread_formats(portal, portal->columns->count, err);
}

enum status portal_skip(struct backend *b, struct portal *portal, uint64_t count, uint64_t *skipped,
                        struct error *err) {
    if (portal->state == PORTAL_BOUND && execute(b, portal, err))
        return error_status(err);
    if (!portal->columns)
        return error_set(err, STATUS_WRONG_STATE, "portal \"%s\" has no rows", portal->entry.name);
    for (*skipped = 0; portal->state == PORTAL_OPEN && *skipped < count;) {
        if ((!portal->batch || portal->next_row == portal->batch->rows) &&
            fetch(b, portal, NULL, err))
            return error_status(err);
        if (!portal->batch)
            break;
        size_t rows = MIN(portal->batch->rows - portal->next_row, count - *skipped);
        portal->next_row += rows;
        *skipped += rows;
    }
    return STATUS_OK;
}

enum status portal_run(struct backend *b, struct portal *portal, uint64_t row_limit, bool describe,
                       struct error *err) {
    b->running = portal;
    if ((portal->state == PORTAL_BOUND && execute(b, portal, err)) ||
        (describe && portal_describe(b, portal, portal->columns, err)))
        return error_status(err);
    if (portal->state == PORTAL_DONE) {
        if (!portal->columns)
            return error_set(err, STATUS_WRONG_STATE, "portal \"%s\" has already run",
                             portal->entry.name);
        add_tag(b, "SELECT", 0);
        b->running = NULL;
        return STATUS_OK;
    }
    portal->rows_sent = 0;
    portal->zone = session_zone(b->session);
    portal->row_limit = row_limit ? row_limit : UINT64_MAX;
    switch (result_kind(portal->result)) {
    case RESULT_ROWS:
        b->phase = PHASE_ROWS;
        return STATUS_OK;
    case RESULT_COPY_OUT:
        return begin_copy_out(b, portal, err);
    case RESULT_COPY_IN:
        return begin_copy_in(b, portal, err);
    default:
        return complete(b, portal, err);
    }
}
