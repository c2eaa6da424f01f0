#include "sql/roaming.h"

#include <stdlib.h>

#include "sql/session_state.h"

struct session_settings {
    atomic_uint references;
    char catalog_id[UUID_TEXT_SIZE], first_catalog_id[UUID_TEXT_SIZE];
    char catalog[CATALOG_NAME_SIZE]; /* for messages, once it has been dropped */
    struct variables_saved variables;
};

struct session_settings *session_settings_retain(struct session_settings *settings) {
    if (settings)
        atomic_fetch_add(&settings->references, 1);
    return settings;
}

void session_settings_release(struct session_settings *settings) {
    if (!settings || atomic_fetch_sub(&settings->references, 1) > 1)
        return;
    variables_saved_free(&settings->variables);
    free(settings);
}

size_t session_settings_size(const struct session_settings *settings) {
    return settings ? sizeof *settings + variables_saved_size(&settings->variables) : 0;
}

void session_adopt(struct session *session, const struct session_settings *settings) {
    if (!settings)
        return;
    memcpy(session->catalog_id, settings->catalog_id, UUID_TEXT_SIZE);
    memcpy(session->first_catalog_id, settings->first_catalog_id, UUID_TEXT_SIZE);
    pthread_mutex_lock(&session->mutex);
    memcpy(session->catalog, settings->catalog, CATALOG_NAME_SIZE);
    pthread_mutex_unlock(&session->mutex);
    variables_adopt(&session->variables, &settings->variables);
}

static bool are_true(const struct session_settings *settings, const struct session *session,
                     struct variables_saved variables) {
    if (!settings)
        return !variables.start && !variables.committed &&
               strcmp(session->catalog_id, session->given_catalog_id) == 0 &&
               strcmp(session->first_catalog_id, session->given_catalog_id) == 0;
    return variables.start == settings->variables.start &&
           variables.committed == settings->variables.committed &&
           strcmp(session->catalog_id, settings->catalog_id) == 0 &&
           strcmp(session->first_catalog_id, settings->first_catalog_id) == 0;
}

enum status session_save(struct session *session, struct session_settings **settings,
                         struct error *err) {
    struct variables_saved variables = variables_save(&session->variables);
    bool same = are_true(*settings, session, variables);
    struct session_settings *saved = same ? NULL : malloc(sizeof *saved);
    if (!saved) {
        variables_saved_free(&variables);
        return same ? STATUS_OK : error_no_memory(err);
    }
    *saved = (struct session_settings){.references = 1, .variables = variables};
    memcpy(saved->catalog_id, session->catalog_id, UUID_TEXT_SIZE);
    memcpy(saved->first_catalog_id, session->first_catalog_id, UUID_TEXT_SIZE);
    memcpy(saved->catalog, session->catalog, CATALOG_NAME_SIZE);
    session_settings_release(*settings);
    *settings = saved;
    return STATUS_OK;
}

/* ---- What else it holds. ---- */

bool session_has_state(const struct session *session) {
    return session->transaction.state != TRANSACTION_NONE || session->has_temporary ||
           session->has_variables || session->cursors || session->aliases.count > 0;
}

bool session_has_temporaries(const struct session *session) {
    return session->has_temporary;
}

bool session_has_writes(const struct session *session) {
    return session->transaction.append || session->transaction.in_engine;
}

bool session_is_fragile(const struct session *session) {
    return session->transaction.engine_open;
}

/* ---- Options. ---- */

enum status session_choose_variable(struct session *session, const char *name, const char *value,
                                    struct error *err) {
    const struct variable *variable = variable_find(name);
    if (variable && variable->role == VARIABLE_TRANSACTION)
        return error_set(err, STATUS_FIXED_SETTING,
                         "%s lasts for one transaction; set default_%s instead", variable->name,
                         variable->name);
    enum status status = variables_set(&session->variables, name, value, SCOPE_START, err);
    variables_look(&session->variables);
    return status;
}

enum status session_choose_database(struct session *session, const char *name, struct error *err) {
    struct lake *lake = NULL;
    if (name &&
        catalogs_find_database(session->service->catalogs, &session->user, name, &lake, err))
        return error_status(err);
    const char *id = lake ? lake_id(lake) : session->given_catalog_id;
    enum status status = STATUS_OK;
    /* Drivers repeat their catalog, which must not cost them their schema. */
    if (strcmp(id, session->catalog_id) != 0)
        status = session_choose_variable(session, "search_path", NULL, err);
    if (status == STATUS_OK) {
        session_set_catalog(session, id);
        memcpy(session->first_catalog_id, session->catalog_id, UUID_TEXT_SIZE);
    }
    lake_release(lake);
    return status;
}

enum status session_choose_schema(struct session *session, const char *name, struct error *err) {
    if (!name)
        return session_choose_variable(session, "search_path", NULL, err);
    struct lake *lake = NULL;
    struct buffer path = {0};
    search_path_write_name(&path, name);
    const char *value = buffer_string(&path);
    enum status status = buffer_check(&path, err);
    if (status == STATUS_OK)
        status = session_current_lake(session, &lake, err);
    if (status == STATUS_OK)
        status = session_check_schema(session, lake, name, err);
    if (status == STATUS_OK)
        status = session_choose_variable(session, "search_path", value, err);
    lake_release(lake);
    buffer_free(&path);
    return status;
}

enum status session_whereabouts(struct session *session, const char **database, const char **schema,
                                struct error *err) {
    if (session_claim_engine(session, err))
        return error_status(err);
    *database = session->catalog;
    *schema = session->path.schemas.count > 0 ? session->path.schemas.names[0] : "main";
    return STATUS_OK;
}

bool session_next_variable(struct session *session, const char **name, const char **value) {
    return variables_next(&session->variables, name, value);
}

/* ---- Statements and results. ---- */

bool statement_is_about_session(const struct statement *statement) {
    const struct command *command = &statement->command;
    struct bytes text = command->text;
    switch (command->kind) {
    case COMMAND_SET:
    case COMMAND_USE:
    case COMMAND_DECLARE:
    case COMMAND_ATTACH_DUCKLAKE:
        return true;
    case COMMAND_QUERY: /* SET VARIABLE */
        return token_is(token_next(&text), "SET");
    default:
        return command->creates && command->temporary;
    }
}

bool statement_only_reads(const struct statement *statement) {
    const struct command *command = &statement->command;
    return command->kind == COMMAND_QUERY && strcmp(command->tag, "SELECT") == 0 &&
           !command->maintained && !command->exports;
}

void result_take_footprint(struct result *result, struct footprint *out) {
    *out = result->footprint;
    result->footprint = (struct footprint){0};
}
