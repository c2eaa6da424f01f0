#include "engine/feed.h"

void feed_replace(struct feed *feed, struct batch *batch) {
    batch_release(feed->batch);
    *feed = (struct feed){.batch = batch};
}

enum status feed_chunk(struct feed *feed, duckdb_data_chunk chunk, struct error *err) {
    size_t count = MIN(feed->batch->rows - feed->next_row, duckdb_vector_size());
    for (size_t i = 0; i < feed->batch->schema->count; i++)
        if (!fill_vector(duckdb_data_chunk_get_vector(chunk, i), &feed->batch->columns[i],
                         feed->next_row, count))
            return error_no_memory(err);
    feed->next_row += count;
    duckdb_data_chunk_set_size(chunk, count);
    return STATUS_OK;
}

enum status feed_declare(duckdb_bind_info info, const struct field *columns, size_t count,
                         struct error *err) {
    for (size_t i = 0; i < count; i++) {
        duckdb_logical_type logical = type_to_duckdb(&columns[i].type);
        if (!logical)
            return error_no_memory(err);
        duckdb_bind_add_result_column(info, columns[i].name, logical);
        duckdb_destroy_logical_type(&logical);
    }
    return STATUS_OK;
}

enum status feed_register(struct engine *engine, const char *name, duckdb_table_function function,
                          struct error *err) {
    struct engine_connection *connection = NULL;
    duckdb_table_function_set_name(function, name);
    enum status status = engine_connect(engine, NULL, &connection, err);
    if (!status && duckdb_register_table_function(connection->handle, function) != DuckDBSuccess)
        status = error_set(err, STATUS_INTERNAL, "DuckDB refuses the table function %s", name);
    engine_disconnect(connection);
    duckdb_destroy_table_function(&function);
    return status;
}
