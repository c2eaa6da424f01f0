/* Creating and dropping streams and databases. Each commits by itself. */
#include "sql/columns.h"
#include "sql/session_state.h"

/* With IF EXISTS or IF NOT EXISTS, the failure `excused` is only worth a notice. */
static enum status excuse(struct call *call, enum status status, enum status excused,
                          const struct error *err) {
    if (status != excused || !call->command->if_exists)
        return status;
    buffer_free(&call->result->notice);
    result_add_notice(call->result, "%s, skipping", err->message);
    return STATUS_OK;
}

enum status ddl_create_table(struct call *call, struct error *err) {
    const struct route *route = &call->route;
    if (strcasecmp(route->schema, "main") != 0)
        return error_set(err, STATUS_NOT_FOUND, "there is no schema or database \"%s\"",
                         route->schema);
    struct schema *columns = NULL;
    struct buffer definitions = {0}, notice = {0};
    query_write_typed(&definitions, call->statement, call->command->body);
    struct link *link = NULL; /* not the session's, whose transaction and results must not notice */
    enum status status = buffer_check(&definitions, err);
    if (status == STATUS_OK)
        status = link_open(call->session->service->workspaces, &call->session->user, &link, err);
    if (status == STATUS_OK)
        status =
            columns_define(link->connection, buffer_bytes(&definitions), &columns, &notice, err);
    link_release(link);
    buffer_free(&definitions);
    if (status == STATUS_OK)
        status = lake_create_table(route->lake, "main", route->name, columns, err);
    if (notice.size > 0)
        result_add_notice(call->result, "%s", buffer_string(&notice));
    buffer_free(&notice);
    schema_release(columns);
    return excuse(call, status, STATUS_EXISTS, err);
}

enum status ddl_drop_table(struct call *call, struct error *err) {
    const struct route *route = &call->route;
    struct lake_table *table = NULL;
    enum status status = lake_find_table(route->lake, route->schema, route->name, &table, err);
    if (status == STATUS_OK)
        status = lake_drop_table(route->lake, table, err);
    lake_table_release(table);
    return excuse(call, status, STATUS_NO_TABLE, err);
}

enum status ddl_create_database(struct call *call, struct error *err) {
    struct session *session = call->session;
    enum status status =
        catalogs_create(session->service->catalogs, &session->user, call->command->name, err);
    return excuse(call, status, STATUS_EXISTS, err);
}

static void unmount_everywhere(void *workspaces) {
    workspaces_refresh(workspaces);
}

enum status ddl_drop_database(struct call *call, struct error *err) {
    struct session *session = call->session;
    const char *name = call->command->name;
    char personal[PERSONAL_NAME_SIZE];
    catalogs_personal_name(&session->user, personal);
    if (strcasecmp(name, personal) == 0)
        return error_set(err, STATUS_INVALID, "a personal database cannot be dropped");
    if (strcasecmp(name, session->catalog) == 0)
        return error_set(err, STATUS_INVALID, "cannot drop the currently open database");
    enum status status = catalogs_drop(session->service->catalogs, &session->user, name,
                                       unmount_everywhere, session->service->workspaces, err);
    return excuse(call, status, STATUS_NO_CATALOG, err);
}
