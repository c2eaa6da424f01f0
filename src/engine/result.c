/* Results, and statements that are run without being prepared. */
#include <stdlib.h>

#include "base/thread.h"
#include "columnar/builder.h"
#include "engine/internal.h"

struct engine_result {
    struct engine_connection *connection;
    duckdb_result handle;
    struct schema *columns;
    enum engine_answer answer;
    uint64_t count;
    enum {
        RESULT_OPEN,
        RESULT_ENDED,
        RESULT_CUT_OFF
    } state;
};

static enum status check_interrupt(struct engine_connection *connection, struct error *err) {
    return atomic_load(&connection->interrupted) ? failure_report(connection, NULL, err)
                                                 : STATUS_OK;
}

void connection_abandon(struct engine_connection *connection) {
    thread_will_block();
    if (connection->streaming)
        connection->streaming->state = RESULT_CUT_OFF;
    connection->streaming = NULL;
    /* The next query waits for the last one's tasks, which the interrupt cuts short. Unlike
     * fetching the interruption, this leaves an open transaction usable. */
    duckdb_interrupt(connection->handle);
    relays_interrupt(connection);
    duckdb_query(connection->handle, "SELECT 1", NULL);
}

static enum status begin(struct engine_connection *connection, const char *sql, struct error *err) {
    thread_will_block();
    if (connection->streaming)
        connection_abandon(connection);
    scans_close(connection);
    connection->executions++;
    connection->thread = pthread_self();
    failure_forget(connection);
    atomic_store(&connection->was_interrupted, false);
    enum status status = check_interrupt(connection, err);
    return status ? status : fitness_check(connection, sql, err);
}

enum status connection_begin(struct engine_connection *connection, struct error *err) {
    return begin(connection, NULL, err);
}

static enum status read_columns(duckdb_result *handle, struct schema **out, struct error *err) {
    struct arena arena = {0};
    size_t count = duckdb_column_count(handle);
    struct field *fields = arena_alloc(&arena, count + 1, sizeof *fields);
    enum status status = fields ? STATUS_OK : error_no_memory(err);
    for (size_t i = 0; !status && i < count; i++) {
        fields[i].name = duckdb_column_name(handle, i);
        if (type_from_duckdb(duckdb_column_logical_type(handle, i), &arena, &fields[i].type, err))
            status = error_prefix(err, "column \"%s\"", fields[i].name);
    }
    if (!status)
        status = schema_create(fields, count, out, err);
    arena_free(&arena);
    return status;
}

static void read_answer(struct engine_result *result) {
    duckdb_result_type type = duckdb_result_return_type(result->handle);
    result->answer = type == DUCKDB_RESULT_TYPE_QUERY_RESULT ? ENGINE_ROWS : ENGINE_NOTHING;
    /* CREATE TABLE AS claims to answer nothing, yet has a count like any other change. */
    bool counts = type == DUCKDB_RESULT_TYPE_CHANGED_ROWS ||
                  duckdb_result_statement_type(result->handle) == DUCKDB_STATEMENT_TYPE_CREATE;
    if (!counts || duckdb_column_type(&result->handle, 0) != DUCKDB_TYPE_BIGINT)
        return;
    duckdb_data_chunk chunk = duckdb_result_get_chunk(result->handle, 0);
    if (chunk && duckdb_data_chunk_get_size(chunk) > 0) {
        result->answer = ENGINE_COUNT;
        result->count = *(uint64_t *)duckdb_vector_get_data(duckdb_data_chunk_get_vector(chunk, 0));
    } else if (type == DUCKDB_RESULT_TYPE_CHANGED_ROWS) {
        result->answer = ENGINE_COUNT;
    }
    duckdb_destroy_data_chunk(&chunk);
}

enum status result_wrap(struct engine_connection *connection, duckdb_result *handle,
                        struct engine_result **out, struct error *err) {
    const char *message = duckdb_result_error(handle);
    struct engine_result *result = message ? NULL : calloc(1, sizeof *result);
    if (!result) {
        enum status status =
            message ? failure_report(connection, message, err) : error_no_memory(err);
        duckdb_destroy_result(handle);
        connection_abandon(connection);
        return status;
    }
    *result = (struct engine_result){.connection = connection, .handle = *handle};
    if (duckdb_result_is_streaming(*handle))
        connection->streaming = result;
    read_answer(result);
    if (read_columns(&result->handle, &result->columns, err)) {
        engine_result_destroy(result);
        return error_status(err);
    }
    *out = result;
    return STATUS_OK;
}

void engine_result_destroy(struct engine_result *result) {
    if (!result)
        return;
    if (result->connection->streaming == result)
        connection_abandon(result->connection);
    duckdb_destroy_result(&result->handle);
    schema_release(result->columns);
    free(result);
}

struct schema *engine_result_columns(const struct engine_result *result) {
    return result->columns;
}

enum engine_answer engine_result_answer(const struct engine_result *result) {
    return result->answer;
}

uint64_t engine_result_count(const struct engine_result *result) {
    return result->count;
}

/* DuckDB had no more chunks, which is also how it reports a failure. */
static enum status finish(struct engine_result *result, struct error *err) {
    const char *message = duckdb_result_error(&result->handle);
    if (message)
        return failure_report(result->connection, message, err);
    if (result->connection->streaming == result)
        result->connection->streaming = NULL;
    result->state = RESULT_ENDED;
    return STATUS_OK;
}

enum status engine_result_next(struct engine_result *result, struct batch **out,
                               struct error *err) {
    *out = NULL;
    if (result->state == RESULT_CUT_OFF)
        return error_set(err, STATUS_INVALID,
                         "the result was ended by a failure or by another statement");
    enum status status = STATUS_OK;
    while (!status && !*out && result->state == RESULT_OPEN) {
        if ((status = check_interrupt(result->connection, err)) ||
            (status = fitness_check_engine(result->connection->engine, err)))
            break;
        duckdb_data_chunk chunk = duckdb_fetch_chunk(result->handle);
        if (!chunk)
            status = finish(result, err);
        else if (duckdb_data_chunk_get_size(chunk) > 0)
            status = gather_chunk(chunk, result->columns, out, err);
        duckdb_destroy_data_chunk(&chunk);
    }
    if (status)
        result->state = RESULT_CUT_OFF;
    return status;
}

/* duckdb_query binds once, where preparing and executing binds a lake's tables twice. */
static enum status run(struct engine_connection *connection, const char *sql, duckdb_result *out,
                       struct error *err) {
    enum status status = begin(connection, sql, err);
    tether_note_binding(connection, true);
    bool failed = !status && duckdb_query(connection->handle, sql, out) != DuckDBSuccess;
    tether_note_binding(connection, false);
    if (failed) {
        status = failure_report(connection, duckdb_result_error(out), err);
        duckdb_destroy_result(out);
    }
    connection_settle(connection);
    return status;
}

enum status engine_run(struct engine_connection *connection, const char *sql, struct error *err) {
    duckdb_result handle;
    enum status status = run(connection, sql, &handle, err);
    if (!status)
        duckdb_destroy_result(&handle);
    return status;
}

static void add_rows(struct batch_builder *all, const struct batch *batch, size_t *rows) {
    for (size_t i = 0; i < batch->schema->count; i++)
        builder_add_range(&all->columns[i], &batch->columns[i], 0, batch->rows);
    *rows += batch->rows;
}

static enum status read_whole(struct engine_result *result, struct batch **out, struct error *err) {
    struct batch_builder all = {0};
    struct batch *batch = NULL, *next = NULL;
    size_t rows = 0;
    enum status status = engine_result_next(result, &batch, err);
    if (!status)
        status = engine_result_next(result, &next, err);
    if (!status && batch && !next) {
        *out = batch;
        return STATUS_OK;
    }
    if (!status)
        status = batch_builder_init(&all, result->columns, err);
    while (!status && batch) {
        add_rows(&all, batch, &rows);
        batch_release(batch);
        batch = next;
        status = engine_result_next(result, &next, err);
    }
    if (!status)
        status = batch_builder_finish(&all, rows, out, err);
    batch_release(batch);
    batch_release(next);
    batch_builder_free(&all);
    return status;
}

enum status engine_query(struct engine_connection *connection, const char *sql, struct batch **out,
                         struct error *err) {
    duckdb_result handle;
    struct engine_result *result = NULL;
    enum status status = run(connection, sql, &handle, err);
    if (!status)
        status = result_wrap(connection, &handle, &result, err);
    if (!status)
        status = read_whole(result, out, err);
    engine_result_destroy(result);
    return status;
}

enum status engine_query_buffer(struct engine_connection *connection, struct buffer *sql,
                                struct batch **out, struct error *err) {
    const char *text = buffer_string(sql);
    enum status status =
        sql->failed ? error_no_memory(err) : engine_query(connection, text, out, err);
    buffer_free(sql);
    return status;
}
