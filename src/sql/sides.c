#include "sql/sides.h"

/* DuckDB would show one connection's half-made attachment to another. */
static pthread_mutex_t attaching = PTHREAD_MUTEX_INITIALIZER;

enum status side_attach(struct session *session, const struct lake *lake, enum attach_side side,
                        char name[ATTACH_SIDE_NAME_SIZE], struct error *err) {
    attach_side_name(lake_id(lake), side, name);
    struct buffer sql = {0};
    attach_write_side(&sql, lake_metadata_path(lake), lake_id(lake), side);
    const char *text = buffer_string(&sql);
    struct link *link = NULL; /* not the session's, whose ROLLBACK would detach it */
    enum status status = buffer_check(&sql, err);
    if (status == STATUS_OK)
        status = link_open(session->service->workspaces, &session->user, &link, err);
    if (status == STATUS_OK) {
        pthread_mutex_lock(&attaching);
        status = engine_run(link->connection, text, err);
        pthread_mutex_unlock(&attaching);
    }
    link_release(link);
    buffer_free(&sql);
    return status;
}
