/* Table functions whose rows come from a callback. */
#include <stdlib.h>

#include "engine/feed.h"

struct registration {
    struct engine *engine;
    const struct engine_function *function;
    struct schema *schema;
};

static void destroy_registration(void *data) {
    struct registration *registration = data;
    schema_release(registration->schema);
    free(registration);
}

static void destroy_feed(void *feed) {
    feed_replace(feed, NULL);
    free(feed);
}

/* Only binding is told which connection asks, so that is the bind data. */
static void bind(duckdb_bind_info info) {
    const struct registration *registration = duckdb_bind_get_extra_info(info);
    duckdb_client_context client = NULL;
    duckdb_table_function_get_client_context(info, &client);
    struct engine_connection *connection = connection_of_client(registration->engine, client);
    struct error err;
    duckdb_bind_set_bind_data(info, connection, NULL);
    if (!connection)
        duckdb_bind_set_error(info, "this function cannot be called from inside an extension");
    else if (feed_declare(info, registration->schema->fields, registration->schema->count, &err))
        duckdb_bind_set_error(info, failure_remember(connection, &err));
}

/* Unlike binding, this happens at every execution. */
static void start(duckdb_init_info info) {
    const struct registration *registration = duckdb_init_get_extra_info(info);
    struct engine_connection *connection = duckdb_init_get_bind_data(info);
    struct error err;
    struct feed *feed = calloc(1, sizeof *feed);
    if (feed)
        duckdb_init_set_init_data(info, feed, destroy_feed);
    if (feed ? registration->function->produce(connection->context, registration->schema,
                                               &feed->batch, &err)
             : error_no_memory(&err))
        duckdb_init_set_error(info, failure_remember(connection, &err));
}

static void produce(duckdb_function_info info, duckdb_data_chunk chunk) {
    struct feed *feed = duckdb_function_get_init_data(info);
    struct error err;
    if (!feed_is_empty(feed) && feed_chunk(feed, chunk, &err))
        duckdb_function_set_error(info,
                                  failure_remember(duckdb_function_get_bind_data(info), &err));
}

enum status engine_add_function(struct engine *engine, const struct engine_function *function,
                                struct error *err) {
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return error_no_memory(err);
    *registration = (struct registration){.engine = engine, .function = function};
    if (schema_create(function->columns, function->column_count, &registration->schema, err)) {
        free(registration);
        return error_status(err);
    }
    duckdb_table_function made = duckdb_create_table_function();
    duckdb_table_function_set_extra_info(made, registration, destroy_registration);
    duckdb_table_function_set_bind(made, bind);
    duckdb_table_function_set_init(made, start);
    duckdb_table_function_set_function(made, produce);
    return feed_register(engine, function->name, made, err);
}
