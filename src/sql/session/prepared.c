/* PREPARE and EXECUTE, and the statements that hold another. */
#include "base/clock.h"
#include "sql/session/cursor.h"

static struct statement *find(const struct session *session, const char *name) {
    const struct presence *p = &session->presence;
    return p->host && p->host->find_statement ? p->host->find_statement(p->host_context, name)
                                              : NULL;
}

static enum status find_executable(const struct statement *execute, struct statement **out,
                                   struct error *err) {
    const char *name = execute->command.name;
    if (!(*out = find(execute->session, name)))
        return error_set(err, STATUS_NO_STATEMENT, "prepared statement \"%s\" does not exist",
                         name);
    /* Only the protocol can prepare another kind, which might even execute itself. */
    enum command_kind kind = (*out)->command.kind;
    if (kind != COMMAND_QUERY && kind != COMMAND_INSERT && kind != COMMAND_CHANGE)
        return error_set(err, STATUS_UNSUPPORTED, "EXECUTE cannot run a prepared %s",
                         (*out)->command.tag);
    return STATUS_OK;
}

/* The one row of a query that the parser put together. */
static enum status evaluate(struct call *call, struct batch **out, struct error *err) {
    struct statement *query = NULL;
    struct result *result = NULL;
    enum status status = session_prepare(call->session, call->command->session.row,
                                         call->statement->declared, &query, err);
    if (status == STATUS_OK)
        status = statement_run(query, call->parameters, &result, err);
    if (status == STATUS_OK)
        status = result_next(result, out, err);
    if (status == STATUS_OK && (!*out || (*out)->rows != 1))
        status = error_set(err, STATUS_CARDINALITY, "each argument must be one value");
    result_destroy(result);
    statement_release(query);
    err->position = 0; /* it would be in text that the user did not write */
    return status;
}

enum status run_prepare(struct call *call, struct error *err) {
    const struct command *command = call->command;
    const struct presence *p = &call->session->presence;
    if (!p->host || !p->host->add_statement)
        return error_set(err, STATUS_UNSUPPORTED, "PREPARE needs a PostgreSQL connection");
    if (find(call->session, command->name))
        return error_set(err, STATUS_STATEMENT_EXISTS, "prepared statement \"%s\" already exists",
                         command->name);
    struct batch *nulls = NULL;
    struct statement *statement = NULL;
    struct schema *parameters = NULL;
    enum status status = command->session.row.size > 0 ? evaluate(call, &nulls, err) : STATUS_OK;
    if (status == STATUS_OK)
        status = session_prepare(call->session, command->body, nulls ? nulls->schema : NULL,
                                 &statement, err);
    if (status == STATUS_OK)
        status = statement_describe(statement, &parameters, NULL, err);
    if (status == STATUS_OK)
        status = p->host->add_statement(p->host_context, command->name, statement,
                                        command->body.size, err);
    statement_release(statement);
    batch_release(nulls);
    return status;
}

enum status run_execute(struct call *call, struct error *err) {
    struct statement *statement = NULL;
    struct batch *arguments = NULL;
    struct result *result = NULL;
    enum status status = find_executable(call->statement, &statement, err);
    if (status == STATUS_OK && call->command->session.row.size > 0)
        status = evaluate(call, &arguments, err);
    size_t given = arguments ? arguments->schema->count : 0;
    if (status == STATUS_OK && given != statement->declared->count)
        status = error_set(err, STATUS_SYNTAX,
                           "wrong number of parameters for prepared statement \"%s\": it takes "
                           "%zu, not %zu",
                           call->command->name, statement->declared->count, given);
    if (status == STATUS_OK)
        status = statement_run(statement, arguments, &result, err);
    if (status == STATUS_OK) {
        result_destroy(call->result);
        call->result = result;
    }
    batch_release(arguments);
    return status;
}

enum status statement_describe_indirect(struct statement *statement, struct schema **parameters,
                                        struct schema **columns, struct error *err) {
    const struct command *command = &statement->command;
    struct statement *target = NULL;
    struct schema *ignored = NULL;
    *parameters = statement->parameters;
    if (columns)
        *columns = NULL;
    if (command->kind == COMMAND_DECLARE)
        return statement_describe(statement->inner, parameters, NULL, err);
    if (command->kind == COMMAND_FETCH && columns && !command->session.moves)
        *columns = session_cursor_columns(statement->session, command->name);
    if (command->kind != COMMAND_EXECUTE || !columns || !find(statement->session, command->name))
        return STATUS_OK;
    return find_executable(statement, &target, err)
               ? error_status(err)
               : statement_describe(target, &ignored, columns, err);
}

bool statement_is_query(const struct statement *statement) {
    return statement->command.kind == COMMAND_QUERY;
}

/* ---- pg_prepared_statements. ---- */

void statement_list(struct statement *statement, const char *name, bool from_sql) {
    struct session *session = statement->session;
    struct schema *parameters =
        statement->callers_parameters ? statement->callers_parameters : statement->parameters;
    pthread_mutex_lock(&session->mutex);
    statement->listing = (struct listing){
        name, clock_now(), from_sql, schema_retain(parameters), session->listed, &session->listed};
    if (session->listed)
        session->listed->listing.link = &statement->listing.next;
    session->listed = statement;
    pthread_mutex_unlock(&session->mutex);
}

void statement_relist(struct statement *statement, struct schema *parameters) {
    struct schema *old = statement->listing.parameters;
    if (!old || old == parameters)
        return;
    pthread_mutex_lock(&statement->session->mutex);
    statement->listing.parameters = schema_retain(parameters);
    pthread_mutex_unlock(&statement->session->mutex);
    schema_release(old);
}

void statement_unlist(struct statement *statement) {
    struct listing *listing = &statement->listing;
    if (!listing->link)
        return;
    pthread_mutex_lock(&statement->session->mutex);
    *listing->link = listing->next;
    if (listing->next)
        listing->next->listing.link = listing->link;
    pthread_mutex_unlock(&statement->session->mutex);
    schema_release(listing->parameters);
    *listing = (struct listing){0};
}
