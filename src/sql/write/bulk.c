/* An append is a COPY. A new table must appear with all its rows or not at all, which each kind of
 * table achieves in its own way:
 *
 *     a stream      is a draft until the last row has come
 *     a plain one   is made and filled in one transaction of DuckDB's
 *     a temporary   has its rows held, and is made from them by one statement */
#include "sql/bulk.h"

#include <stdlib.h>

#include "base/quote.h"
#include "columnar/builder.h"
#include "lake/change.h"
#include "lake/facade.h"
#include "sql/audit/trail.h"
#include "sql/ddl/ddl.h"
#include "sql/ddl/ddl_state.h"
#include "sql/loading/typed_columns.h"
#include "sql/session/transaction.h"
#include "sql/survey.h"
#include "sql/write/correction.h"
#include "sql/write/held.h"

struct bulk {
    struct session *session;
    struct lake *lake; /* NULL for a temporary table */
    const char *database;
    char *schema;
    struct buffer name; /* in full, as SQL */
    uint64_t rows;
    bool replaces;

    struct result *copy;
    bool began; /* a transaction of its own, which is still open */

    struct statement *create;
    struct draft_rows draft;
    bool draft_in_transaction, named;
    struct held held;
};

/* ---- Statements. ---- */

/* Of `before`, the table's name and `after`, which it frees. */
static enum status prepare(struct bulk *bulk, const char *before, struct buffer *after,
                           struct statement **out, struct error *err) {
    struct buffer sql = {0};
    buffer_printf(&sql, "%s %s %s", before, buffer_string(&bulk->name), buffer_string(after));
    sql.failed |= after->failed;
    buffer_free(after);
    enum status status = sql.failed || bulk->name.failed
                             ? error_no_memory(err)
                             : session_prepare(bulk->session, buffer_bytes(&sql), NULL, out, err);
    buffer_free(&sql);
    return status;
}

static enum status execute(struct statement *statement, struct error *err) {
    struct result *result = NULL;
    enum status status = session_execute(statement->session, statement, NULL, &result, err);
    result_destroy(result);
    return status;
}

static enum status run(struct session *session, const char *sql, struct error *err) {
    struct statement *statement = NULL;
    enum status status = session_prepare(session, bytes_of_string(sql), NULL, &statement, err);
    if (status == STATUS_OK)
        status = execute(statement, err);
    statement_release(statement);
    return status;
}

static enum status start_copy(struct bulk *bulk, const struct schema *columns, struct error *err) {
    struct buffer rest = {0};
    for (size_t i = 0; i < columns->count; i++) {
        buffer_add_string(&rest, i == 0 ? "(" : ", ");
        quote_sql_name(&rest, columns->fields[i].name);
    }
    buffer_add_string(&rest, ") FROM STDIN");
    struct statement *statement = NULL;
    enum status status = prepare(bulk, "COPY", &rest, &statement, err);
    if (status == STATUS_OK)
        status = session_execute(bulk->session, statement, NULL, &bulk->copy, err);
    statement_release(statement);
    return status;
}

static enum status prepare_create(struct bulk *bulk, const char *command,
                                  const struct schema *columns, struct error *err) {
    struct buffer definitions = {0};
    if (ddl_write_definitions(&definitions, columns->fields, columns->count, (struct name_list){0},
                              err))
        return error_status(err);
    return prepare(bulk, command, &definitions, &bulk->create, err);
}

/* ---- Finding the table. ---- */

bool bulk_is_temporary(const struct bulk_target *target) {
    return target->temporary ||
           (target->database && strcasecmp(target->database, SURVEY_TEMPORARY) == 0);
}

static bool is_one_of(const char *name, const char *a, const char *b) {
    return !name || strcasecmp(name, a) == 0 || strcasecmp(name, b) == 0;
}

static enum status locate_temporary(struct bulk *bulk, const struct bulk_target *target,
                                    struct error *err) {
    if (!is_one_of(target->database, "temp", "temp") ||
        !is_one_of(target->schema, "main", "pg_temp"))
        return error_set(err, STATUS_INVALID,
                         "a temporary table is always in temp.main: name no catalog or schema");
    bulk->database = SURVEY_TEMPORARY;
    bulk->schema = strdup("main");
    return bulk->schema ? STATUS_OK : error_no_memory(err);
}

/* Its name is always written in full, so that no temporary table hides it. */
static enum status locate(struct bulk *bulk, const struct bulk_target *target, struct error *err) {
    struct session *session = bulk->session;
    if (bulk_is_temporary(target))
        return locate_temporary(bulk, target, err);
    if (target->database ? catalogs_find_database(session->service->catalogs, &session->user,
                                                  target->database, &bulk->lake, err)
                         : session_current_lake(session, &bulk->lake, err))
        return error_status(err);
    /* As in SQL, a refusal comes before any look inside, and so tells nothing of what is there. */
    if (session_require(session, bulk->lake, ACCESS_WRITE, err)) {
        struct command refused = {.tag = "INGEST", .name = lake_name(bulk->lake)};
        trail_refusal(session, &refused, err->status, err);
        return error_status(err);
    }
    bulk->database = session_lake_name(session, bulk->lake);
    struct command creation = {
        COMMAND_CREATE_TABLE, .object = OBJECT_TABLE, .creates = true,
        .target = {{bulk->database, target->schema ? target->schema : "main", target->table}, 3}};
    if (!target->schema && strcmp(lake_id(bulk->lake), session->catalog_id) == 0)
        creation.target = (struct qualified_name){{target->table}, 1};
    struct route route;
    enum status status = session_route(session, &creation, &route, err);
    if (status == STATUS_OK && !(bulk->schema = strdup(route.schema)))
        status = error_no_memory(err);
    lake_release(route.lake);
    return status;
}

/* A query could not tell, since DuckDB takes a missing "t.csv" for a file. */
static enum status find_table(struct bulk *bulk, const char *name, bool *found, struct error *err) {
    if (bulk->lake && lake_is_streaming(bulk->lake)) {
        struct lake_contents *contents = lake_contents(bulk->lake);
        *found = lake_contents_table(contents, bulk->schema, name) ||
                 lake_contents_view(contents, bulk->schema, name);
        lake_contents_release(contents);
        return STATUS_OK;
    }
    struct survey survey = {0};
    enum status status = bulk->lake || bulk->session->has_temporary
                             ? survey_open(bulk->session, bulk->database, &survey, err)
                             : STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < survey.count; i++) {
        const struct survey_entry *entry = &survey.entries[i];
        *found |= entry->name && strcasecmp(entry->name, name) == 0 &&
                  strcasecmp(entry->schema, bulk->schema) == 0;
    }
    survey_close(&survey);
    return status;
}

/* ---- New tables. ---- */

static enum status start_draft(struct bulk *bulk, struct error *err) {
    struct session *session = bulk->session;
    struct call call = {session, bulk->create, &bulk->create->command};
    bool replaces = false;
    enum status status = STATUS_OK;
    if (transaction_admit(&call, true, err) || correction_forbid(&call, err) ||
        result_create(bulk->create, &call.result, err) ||
        session_route(session, call.command, &call.route, err))
        status = error_status(err);
    else if (call.route.lake != bulk->lake)
        status = error_set(err, STATUS_CONFLICT, "the database has been dropped");
    else
        status = ddl_begin_draft(&call, &bulk->draft.draft, &replaces, err);
    if (status != STATUS_OK)
        trail_call(&call, status, err);
    result_destroy(call.result);
    lake_release(call.route.lake);
    bulk->draft.lake = bulk->lake;
    /* A stream's DDL cannot be rolled back. Were a replacement's rows left to the transaction,
     * others would find the table empty meanwhile, and a rollback would leave it so. */
    bulk->draft_in_transaction = session->transaction.state == TRANSACTION_OPEN && !replaces;
    return session_explain(session, status, err);
}

static enum status start_plain(struct bulk *bulk, const struct schema *input, struct error *err) {
    if (session_transaction(bulk->session) == TRANSACTION_NONE) {
        if (run(bulk->session, "BEGIN", err))
            return error_status(err);
        bulk->began = true;
    }
    return execute(bulk->create, err) ? error_status(err) : start_copy(bulk, input, err);
}

static enum status start_new(struct bulk *bulk, const struct bulk_target *target,
                             struct schema *columns, struct error *err) {
    if (!bulk->lake) {
        held_init(&bulk->held, bulk->session, columns);
        /* Only so that the gate sees its names: finish_held runs another. */
        return prepare_create(bulk, "CREATE TEMP TABLE", columns, err);
    }
    /* Producers that start together must all end up appending to one table. */
    if (target->existing == BULK_APPEND)
        return prepare_create(bulk, "CREATE TABLE IF NOT EXISTS", columns, err) ||
                       execute(bulk->create, err)
                   ? error_status(err)
                   : start_copy(bulk, columns, err);
    if (prepare_create(bulk, bulk->replaces ? "CREATE OR REPLACE TABLE" : "CREATE TABLE", columns,
                       err))
        return error_status(err);
    return lake_is_streaming(bulk->lake) ? start_draft(bulk, err) : start_plain(bulk, columns, err);
}

static enum status start(struct bulk *bulk, const struct bulk_target *target,
                         const struct schema *input, struct error *err) {
    if (input->count == 0)
        return error_set(err, STATUS_INVALID, "the rows have no columns");
    for (size_t i = 0; i < input->count; i++)
        if (!*input->fields[i].name)
            return error_set(err, STATUS_INVALID, "column %zu has no name", i + 1);
    bool exists = false;
    if (locate(bulk, target, err) || find_table(bulk, target->table, &exists, err))
        return error_status(err);
    facade_write_name(&bulk->name, bulk->database, bulk->schema, target->table);
    if (exists && target->existing == BULK_REFUSE)
        return error_set(err, STATUS_TABLE_EXISTS, "table \"%s\" already exists", target->table);
    if (exists && target->existing == BULK_APPEND)
        return start_copy(bulk, input, err);
    if (!exists && !target->creates)
        return error_set(err, STATUS_NO_TABLE, "table \"%s.%s\" does not exist", bulk->schema,
                         target->table);
    struct schema *columns = NULL;
    enum status status = typed_columns_choose(input, &columns, err);
    if (status == STATUS_OK)
        status = start_new(bulk, target, columns, err);
    schema_release(columns);
    return status;
}

enum status bulk_begin(struct session *session, const struct bulk_target *target,
                       struct schema *columns, struct bulk **out, struct error *err) {
    struct bulk *bulk = malloc(sizeof *bulk);
    if (!bulk)
        return error_no_memory(err);
    *bulk = (struct bulk){session, .replaces = target->existing == BULK_REPLACE};
    if (start(bulk, target, columns, err)) {
        err->position = 0; /* in text that the user has not seen */
        bulk_destroy(bulk);
        return error_status(err);
    }
    *out = bulk;
    return STATUS_OK;
}

/* ---- Rows. ---- */

static enum status add_to_draft(struct bulk *bulk, struct batch *batch, struct error *err) {
    struct session *session = bulk->session;
    if (bulk->draft_in_transaction)
        return transaction_append(session, &(struct destination){bulk->lake, bulk->draft.draft},
                                  batch, bulk->rows, err);
    /* The statement that names it checks again, but by then the rows have filled the disk. */
    if (session_require(session, bulk->lake, ACCESS_ADMIN, err) ||
        session_admit_batch(session, bulk->rows == 0, err) ||
        draft_rows_add(&bulk->draft, batch, bulk->rows, err))
        return error_status(err);
    session_charge_batch(session, batch);
    return STATUS_OK;
}

/* A COPY into a temporary table takes only its own types. */
static enum status add_temporary(struct bulk *bulk, struct batch *batch, struct error *err) {
    struct schema *columns = bulk->copy ? result_columns(bulk->copy) : bulk->held.input.columns;
    struct batch *conformed = NULL;
    enum status status = conform_batch(batch, columns, bulk->rows, NULL, &conformed, err);
    if (status == STATUS_OK)
        status = bulk->copy ? result_append(bulk->copy, conformed, err)
                            : held_add(&bulk->held, conformed, err);
    batch_release(conformed);
    return status;
}

static enum status add(struct bulk *bulk, struct batch *batch, struct error *err) {
    enum status status = !bulk->lake  ? add_temporary(bulk, batch, err)
                         : bulk->copy ? result_append(bulk->copy, batch, err)
                                      : add_to_draft(bulk, batch, err);
    bulk->rows += batch->rows;
    return status;
}

enum status bulk_add(struct bulk *bulk, struct batch *batch, struct error *err) {
    size_t most = bulk->copy ? result_batch_rows(bulk->copy) : batch->rows;
    enum status status = session_check_cancel(bulk->session, err);
    /* Only filling in the columns that it lacks can make a batch much larger. */
    const struct lake_table *stream = bulk->copy ? bulk->copy->destination.table : NULL;
    if (status == STATUS_OK &&
        (batch->rows <= most || !stream || stream->columns->count == batch->schema->count))
        return session_explain(bulk->session, add(bulk, batch, err), err);
    for (size_t start = 0; status == STATUS_OK && start < batch->rows; start += most) {
        struct batch *slice = NULL;
        status = batch_slice(batch, start, MIN(most, batch->rows - start), &slice, err);
        if (status == STATUS_OK)
            status = add(bulk, slice, err);
        batch_release(slice);
    }
    return session_explain(bulk->session, status, err);
}

/* Only on a query's worker does session_admit_batch wait for the tenant's rate. */
enum work bulk_work(const struct bulk *bulk) {
    bool is_append =
        bulk->lake && lake_is_streaming(bulk->lake) && (bulk->copy || bulk->draft_in_transaction);
    return is_append && seat_pause(&bulk->session->seat) == 0 ? WORK_INGEST : WORK_QUERY;
}

/* ---- The end. ---- */

static enum status finish_draft(struct bulk *bulk, struct error *err) {
    if (draft_rows_commit(&bulk->draft, err))
        return error_status(err);
    bulk->create->draft = bulk->draft.draft;
    enum status status = execute(bulk->create, err);
    bulk->named = status == STATUS_OK;
    return status;
}

static enum status finish_held(struct bulk *bulk, struct error *err) {
    struct session *session = bulk->session;
    if (session_claim_engine(session, err))
        return error_status(err);
    struct link *link = link_retain(session->link);
    struct statement *statement = NULL;
    struct buffer sql = {0};
    buffer_printf(&sql, "CREATE %sTEMP TABLE %s AS FROM " ENGINE_INPUT,
                  bulk->replaces ? "OR REPLACE " : "", buffer_string(&bulk->name));
    engine_set_input(link->connection, &bulk->held.input);
    enum status status = buffer_check(&sql, err);
    if (status == STATUS_OK)
        status = session_prepare_part(session, buffer_bytes(&sql), NULL, &statement, err);
    if (status == STATUS_OK)
        status = execute(statement, err);
    statement_release(statement);
    engine_set_input(link->connection, NULL);
    link_release(link);
    buffer_free(&sql);
    return status;
}

static enum status finish_copy(struct bulk *bulk, struct error *err) {
    if (result_finish(bulk->copy, err) || (bulk->began && run(bulk->session, "COMMIT", err)))
        return error_status(err);
    bulk->began = false;
    return STATUS_OK;
}

enum status bulk_finish(struct bulk *bulk, uint64_t *rows, struct error *err) {
    enum status status = bulk->copy   ? finish_copy(bulk, err)
                         : bulk->lake ? finish_draft(bulk, err)
                                      : finish_held(bulk, err);
    err->position = 0;
    *rows = bulk->rows;
    return session_explain(bulk->session, status, err);
}

static void discard_draft(struct bulk *bulk) {
    struct append *own = bulk->session->transaction.append;
    if (own && append_lake(own) == bulk->lake)
        append_forget(own, bulk->draft.draft->id);
    lake_discard_draft(bulk->lake, bulk->draft.draft);
}

void bulk_destroy(struct bulk *bulk) {
    if (!bulk)
        return;
    result_destroy(bulk->copy);
    statement_release(bulk->create);
    if (bulk->began)
        transaction_roll_back(bulk->session);
    append_abort(bulk->draft.append);
    if (bulk->draft.draft && !bulk->named)
        discard_draft(bulk);
    lake_table_release(bulk->draft.draft);
    held_free(&bulk->held);
    lake_release(bulk->lake);
    free(bulk->schema);
    buffer_free(&bulk->name);
    free(bulk);
}
