/* Whatever is taken for a SELECT of constants has literals that fit the types chosen for them. */
#include <assert.h>

#include "sql/query/constants.h"
#include "sql/session_state.h"
#include "sql/write/cell.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_literals(const struct statement *statement) {
    struct error err;
    struct batch_builder row = {0};
    struct buffer scratch = {0};
    enum status status = batch_builder_init(&row, statement->columns, &err);
    for (size_t i = 0; status == STATUS_OK && i < statement->columns->count; i++) {
        assert(*statement->columns->fields[i].name);
        if (statement->constants[i].kind != CELL_PARAMETER)
            status = cell_add(&statement->constants[i], NULL, &row.columns[i], &scratch, &err);
    }
    assert(status == STATUS_OK);
    buffer_free(&scratch);
    batch_builder_free(&row);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    static const struct field declared[] = {
        {"", {TYPE_INT32}}, {"", {TYPE_VARCHAR}}, {"", {TYPE_NULL}}};
    static struct session session;
    session.variables.digest.postgres_dialect = size % 2;
    struct statement statement = {.session = &session};
    struct command *command = &statement.command;
    struct error err;
    if (command_parse(bytes_of(data, size), &statement.arena, command, &err) == STATUS_OK &&
        command->kind == COMMAND_QUERY && command->parameter_count <= COUNT_OF(declared) &&
        schema_create(declared, COUNT_OF(declared), &statement.declared, &err) == STATUS_OK &&
        constants_recognise(&statement, &err) == STATUS_OK && statement.constants)
        check_literals(&statement);
    schema_release(statement.columns);
    schema_release(statement.declared);
    arena_free(&statement.arena);
    return 0;
}
