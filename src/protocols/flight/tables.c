/* To a user who has signed in, a path is SELECT * of a table or a view. */
#include "protocols/flight/tables.h"

#include "lake/facade.h"
#include "protocols/flight/metadata/pattern.h"
#include "protocols/flight/metadata/walk.h"
#include "protocols/flight/path.h"
#include "protocols/flight/sql/borrow.h"

static enum token_purpose purpose_of(const struct request *request) {
    const struct directory *directory = control_directory(request->service->config.control);
    int64_t id = call_user(request->call)->token;
    const struct token_record *token = directory_token(directory, id);
    /* One that has just been dropped is refused by subscription_open. */
    enum token_purpose purpose = token ? token->purpose : id ? PURPOSE_STREAM : PURPOSE_LOGIN;
    directory_release(directory);
    return purpose;
}

/* ---- ListFlights. ---- */

struct flights {
    const struct request *request;
    const char *pattern;
    struct walk walk;
};

static enum status add_flight(void *context, struct survey *survey,
                              const struct survey_entry *entry, bool *pauses, struct error *err) {
    const struct flights *flights = context;
    struct ingest_target name = {survey->database, entry->schema, entry->name};
    if (!name.table ||
        !pattern_matches_table(flights->pattern, name.catalog, name.schema, name.table))
        return STATUS_OK;
    struct survey_columns columns;
    enum status status = survey_columns(survey, entry, &columns, err);
    if (status == STATUS_OK && columns.schema)
        status = path_describe(flights->request, &name, columns.schema, err);
    survey_columns_free(&columns);
    *pauses = call_is_behind(flights->request->call);
    return status;
}

static enum call_next step_list(struct call *call, struct session *session, void *state,
                                struct error *err) {
    (void)call;
    return walk_step(&((struct flights *)state)->walk, session, err);
}

static void destroy_list(void *state) {
    walk_free(&((struct flights *)state)->walk);
}

enum status tables_list(const struct request *request, struct error *err) {
    static const struct session_job job = {step_list, destroy_list};
    const Pb__Criteria *criteria = (const void *)request->command;
    struct flights *flights = arena_alloc(call_arena(request->call), 1, sizeof *flights);
    if (!flights)
        return error_no_memory(err);
    *flights = (struct flights){request, .walk = {add_flight, flights}};
    if (pattern_read(request, criteria->expression.len > 0, criteria->expression, "the criteria",
                     &flights->pattern, err))
        return error_status(err);
    if (purpose_of(request) != PURPOSE_LOGIN)
        return tables_list_by_token(request, flights->pattern, err);
    return borrow_session(request, BORROW_APART, (struct bytes){0}, &job, flights, WORK_QUERY, err);
}

/* ---- One table. ---- */

struct lookup {
    const struct request *request;
    struct ingest_target target;
    struct buffer sql;
};

/* SQL does not know the other names of a user's personal database. */
static enum status write_query(struct lookup *lookup, struct error *err) {
    const struct request *request = lookup->request;
    struct ingest_target *target = &lookup->target;
    if (!target->table)
        return error_set(err, STATUS_INVALID,
                         "the path is empty, and only a token for one table names its own");
    if (survey_name(request->service->config.service, call_user(request->call), target->catalog,
                    call_arena(request->call), &target->catalog, err))
        return error_status(err);
    buffer_add_string(&lookup->sql, "SELECT * FROM ");
    facade_write_name(&lookup->sql, target->catalog, target->schema ? target->schema : "main",
                      target->table);
    return buffer_check(&lookup->sql, err);
}

static enum call_next step_describe(struct call *call, struct session *session, void *state,
                                    struct error *err) {
    struct lookup *lookup = state;
    struct statement *statement = NULL;
    struct schema *parameters = NULL, *columns = NULL;
    (void)call;
    bool failed = session_prepare(session, buffer_bytes(&lookup->sql), NULL, &statement, err) ||
                  statement_describe(statement, &parameters, &columns, err) ||
                  path_describe(lookup->request, &lookup->target, columns, err);
    statement_release(statement);
    return failed ? CALL_FAILED : CALL_DONE;
}

static void destroy_lookup(void *state) {
    buffer_free(&((struct lookup *)state)->sql);
}

enum status tables_read(const struct request *request, struct error *err) {
    static const struct session_job job = {step_describe, destroy_lookup};
    enum token_purpose purpose = purpose_of(request);
    if (purpose != PURPOSE_LOGIN)
        return tables_read_by_token(request, purpose, err);
    struct lookup *lookup = arena_alloc(call_arena(request->call), 1, sizeof *lookup);
    if (!lookup)
        return error_no_memory(err);
    lookup->request = request;
    enum status status = path_read(request, TOPIC_READ, &lookup->target, err);
    if (status == STATUS_OK)
        status = write_query(lookup, err);
    if (status == STATUS_OK)
        status = request->verb == VERB_GET
                     ? borrow_stream(request, BORROW_APART, buffer_bytes(&lookup->sql), err)
                     : borrow_session(request, BORROW_APART, (struct bytes){0}, &job, lookup,
                                      WORK_QUERY, err);
    if (status != STATUS_OK || request->verb == VERB_GET)
        destroy_lookup(lookup);
    return status;
}
