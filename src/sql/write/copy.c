/* COPY between a client and a table. The front end reads and writes the bytes. */
#include "sql/write/load.h"

static enum status flag_columns(struct result *result, struct copy_columns named, const bool **out,
                                struct error *err) {
    const struct schema *columns = result->columns;
    if (!named.all && named.list.count == 0)
        return STATUS_OK;
    bool *flags = arena_alloc(&result->arena, columns->count, sizeof *flags);
    if (!flags)
        return error_no_memory(err);
    memset(flags, named.all, columns->count);
    for (size_t i = 0; i < named.list.count; i++) {
        const char *name = named.list.names[i];
        const struct field *column =
            fields_find(columns->fields, columns->count, bytes_of_string(name));
        if (!column)
            return error_set(err, STATUS_NO_COLUMN,
                             "column \"%s\" of a FORCE option is not among those copied", name);
        flags[column - columns->fields] = true;
    }
    *out = flags;
    return STATUS_OK;
}

static enum status start_copy(struct call *call, enum result_kind kind, struct error *err) {
    const struct command *command = call->command;
    struct result *result = call->result;
    result->kind = kind;
    result->copy = command->copy;
    enum status status = flag_columns(result, command->force_quote, &result->copy.force_quote, err);
    if (status == STATUS_OK)
        status = flag_columns(result, command->force_not_null, &result->copy.force_not_null, err);
    if (status == STATUS_OK)
        status = flag_columns(result, command->force_null, &result->copy.force_null, err);
    return status;
}

static enum status open_stream(struct call *call, struct error *err) {
    struct result *result = call->result;
    enum status status =
        destination_open(&call->route, call->command->columns, &result->destination, err);
    if (status == STATUS_OK)
        result->columns = schema_retain(result->destination.columns);
    return status;
}

enum status copy_in_execute(struct call *call, struct error *err) {
    enum status status =
        route_is_stream(&call->route) ? open_stream(call, err) : load_begin(call, err);
    return status == STATUS_OK ? start_copy(call, RESULT_COPY_IN, err) : status;
}

enum status copy_out_execute(struct call *call, struct error *err) {
    enum status status = query_execute(call, call->command->body, err);
    if (status == STATUS_OK && call->result->kind != RESULT_ROWS)
        status = error_set(err, STATUS_SYNTAX, "the source of a COPY must be a table or a query");
    return status == STATUS_OK ? start_copy(call, RESULT_COPY_OUT, err) : status;
}
