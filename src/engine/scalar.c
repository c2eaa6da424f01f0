#include "engine/scalar.h"

#include <stdlib.h>

#include "engine/internal.h"

struct registration {
    struct engine *engine;
    const struct engine_scalar *scalar;
    struct schema *parameters;
};

static void destroy_registration(void *data) {
    struct registration *registration = data;
    schema_release(registration->parameters);
    free(registration);
}

static void *share(void *connection) {
    return connection;
}

/* Only binding is told which connection asks, so that is the bind data. */
static void bind(duckdb_bind_info info) {
    const struct registration *registration = duckdb_scalar_function_bind_get_extra_info(info);
    duckdb_client_context client = NULL;
    duckdb_scalar_function_get_client_context(info, &client);
    duckdb_scalar_function_set_bind_data(info, connection_of_client(registration->engine, client),
                                         NULL);
    duckdb_scalar_function_set_bind_data_copy(info, share);
}

/* fill_vector leaves long strings pointing into the array, which DuckDB's vector outlives. */
static void copy_strings(duckdb_vector vector, const struct array *source) {
    enum layout layout = type_layout(source->type->id);
    for (size_t i = 0; layout == LAYOUT_STRING && i < source->length; i++) {
        struct bytes text = array_string(source, i);
        duckdb_unsafe_vector_assign_string_element_len(vector, i, (const char *)text.data,
                                                       text.size);
    }
    if (layout == LAYOUT_LIST)
        copy_strings(duckdb_list_vector_get_child(vector), source->children);
    for (size_t i = 0; layout == LAYOUT_STRUCT && i < source->type->child_count; i++)
        copy_strings(duckdb_struct_vector_get_child(vector, i), &source->children[i]);
}

static bool has_null(const struct batch *arguments, size_t row) {
    for (size_t i = 0; i < arguments->schema->count; i++)
        if (array_is_null(&arguments->columns[i], row))
            return true;
    return false;
}

static enum status compute_chunk(const struct registration *registration, void *context,
                                 duckdb_data_chunk input, duckdb_vector output, struct error *err) {
    const struct engine_scalar *scalar = registration->scalar;
    struct batch *arguments = NULL;
    struct builder values = {0};
    struct arena arena = {0};
    struct array made;
    enum status status = gather_chunk(input, registration->parameters, &arguments, err);
    if (!status)
        status = builder_init(&values, &scalar->result, err);
    for (size_t row = 0; !status && row < arguments->rows; row++) {
        if (!scalar->sees_nulls && has_null(arguments, row))
            builder_add_null(&values);
        else
            status = scalar->compute(context, arguments->columns, row, &values, err);
    }
    if (!status)
        status = builder_peek(&values, &arena, &made, err);
    if (!status && !fill_vector(output, &made, 0, made.length))
        status = error_no_memory(err);
    if (!status)
        copy_strings(output, &made);
    arena_free(&arena);
    builder_free(&values);
    batch_release(arguments);
    return status;
}

static void compute(duckdb_function_info info, duckdb_data_chunk input, duckdb_vector output) {
    const struct registration *registration = duckdb_scalar_function_get_extra_info(info);
    struct engine_connection *connection = duckdb_scalar_function_get_bind_data(info);
    bool pure = registration->scalar->pure;
    struct error err;
    if (!pure && (!connection || !connection->context))
        duckdb_scalar_function_set_error(info, "this function cannot be called from here");
    else if (compute_chunk(registration, pure ? NULL : connection->context, input, output, &err))
        duckdb_scalar_function_set_error(info, connection ? failure_remember(connection, &err)
                                                          : err.message);
}

static bool declare(duckdb_scalar_function function, const struct type *type,
                    void (*set)(duckdb_scalar_function, duckdb_logical_type)) {
    duckdb_logical_type logical = type_to_duckdb(type);
    bool made = logical;
    if (made)
        set(function, logical);
    duckdb_destroy_logical_type(&logical);
    return made;
}

static enum status describe(duckdb_scalar_function function, struct registration *registration,
                            struct error *err) {
    const struct engine_scalar *scalar = registration->scalar;
    struct field fields[ENGINE_SCALAR_MAX_PARAMETERS];
    size_t count = 0;
    bool declared = declare(function, &scalar->result, duckdb_scalar_function_set_return_type);
    for (; count < COUNT_OF(fields) && scalar->parameters[count].id != TYPE_NULL; count++) {
        fields[count] = (struct field){"", scalar->parameters[count]};
        declared &= declare(function, &fields[count].type, duckdb_scalar_function_add_parameter);
    }
    duckdb_scalar_function_set_name(function, scalar->name);
    duckdb_scalar_function_set_special_handling(function);
    if (!scalar->pure)
        duckdb_scalar_function_set_volatile(function);
    duckdb_scalar_function_set_bind(function, bind);
    duckdb_scalar_function_set_function(function, compute);
    return declared ? schema_create(fields, count, &registration->parameters, err)
                    : error_no_memory(err);
}

enum status engine_add_scalar(struct engine *engine, const struct engine_scalar *scalar,
                              struct error *err) {
    struct registration *registration = malloc(sizeof *registration);
    if (!registration)
        return error_no_memory(err);
    *registration = (struct registration){.engine = engine, .scalar = scalar};
    duckdb_scalar_function function = duckdb_create_scalar_function();
    duckdb_scalar_function_set_extra_info(function, registration, destroy_registration);
    struct engine_connection *connection = NULL;
    enum status status = describe(function, registration, err);
    if (!status)
        status = engine_connect(engine, NULL, &connection, err);
    if (!status && duckdb_register_scalar_function(connection->handle, function) != DuckDBSuccess)
        status = error_set(err, STATUS_INTERNAL, "DuckDB refuses the function %s", scalar->name);
    engine_disconnect(connection);
    duckdb_destroy_scalar_function(&function);
    return status;
}
