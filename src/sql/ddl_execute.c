#include "sql/ddl.h"

enum status ddl_execute(struct call *call, struct error *err) {
    const struct command *command = call->command;
    if (command->stream_refusal || command->kind == COMMAND_CHANGE)
        return error_set(err, STATUS_UNSUPPORTED, "a streaming database does not support %s",
                         command->stream_refusal ? command->stream_refusal : command->tag);
    return command->kind == COMMAND_CREATE_TABLE ? ddl_create_table(call, err)
                                                 : ddl_drop_table(call, err);
}
