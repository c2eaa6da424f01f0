#include "sql/light.h"

#include "sql/session_state.h"

bool session_is_light(const struct session *session) {
    const struct transaction *t = &session->transaction;
    const struct log_write *write = t->append ? append_write(t->append) : NULL;
    return !session->streaming && !session->flushing && !t->engine_open && !session->cursors &&
           (!write || log_write_is_small(write));
}

bool statement_is_light(const struct statement *statement) {
    const struct command *command = &statement->command;
    if (statement->prepared || command->text.size > LIGHT_MAX_SIZE)
        return false;
    switch (command->kind) {
    case COMMAND_QUERY:
        return statement->constants != NULL;
    case COMMAND_INSERT:
        return command->source == INSERT_VALUES && command->returning.size == 0;
    case COMMAND_EMPTY:
    case COMMAND_BEGIN:
    case COMMAND_COMMIT:
    case COMMAND_ROLLBACK:
    case COMMAND_SET:
    case COMMAND_SHOW:
        return true;
    default:
        return false;
    }
}
