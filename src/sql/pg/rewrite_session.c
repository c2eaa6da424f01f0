#include "sql/pg/rewrite_session.h"

#include "base/quote.h"
#include "sql/pg/hooks.h"
#include "sql/pg/names.h"
#include "sql/pg/rewrite.h"

/* The database is listed only if the statement has a name that may be either side's. */
struct lookup {
    struct session *session;
    const struct pg_contents *contents;
    enum status status;
    struct error *err;
};

static bool list(struct lookup *lookup) {
    if (!lookup->contents && lookup->status == STATUS_OK)
        lookup->status = pg_session_contents(lookup->session, &lookup->contents, lookup->err);
    return lookup->status == STATUS_OK;
}

/* Only binds: to list functions would read every built-in one. */
static bool has_temporary_macro(struct lookup *lookup, const char *name) {
    struct buffer sql = {0};
    buffer_add_string(&sql, "DROP MACRO temp.main.");
    quote_sql_name(&sql, name);
    const char *text = buffer_string(&sql);
    struct engine_statement *probe = NULL;
    struct error absent;
    if (sql.failed)
        lookup->status = error_no_memory(lookup->err);
    bool found = !sql.failed && engine_prepare(lookup->session->link->connection, text, &probe,
                                               &absent) == STATUS_OK;
    engine_statement_destroy(probe);
    buffer_free(&sql);
    return found;
}

static bool is_users(void *context, const char *name, bool macro) {
    struct lookup *lookup = context;
    struct link *link = lookup->session->link;
    if (macro && lookup->session->has_temporary && has_temporary_macro(lookup, name))
        return true;
    if ((macro && link->current && lake_is_streaming(link->current)) || !list(lookup))
        return false;
    bool found = pg_contents_by_name(lookup->contents, PG_TEMP_OID, name, macro);
    const char *schema;
    for (size_t i = 0; !found && (schema = pg_search_path(link, i)); i++) {
        uint32_t oid = pg_contents_schema(lookup->contents, bytes_of_string(schema));
        found = oid != 0 && oid != PG_CATALOG_OID &&
                pg_contents_by_name(lookup->contents, oid, name, macro);
    }
    return found;
}

enum status pg_translate(struct session *session, struct buffer *sql, bool *changed,
                         struct error *err) {
    struct lookup lookup = {session, .err = err};
    const struct lake *current = session->link->current;
    const char *dialect = variables_get(&session->variables, "weir.dialect");
    struct pg_rewrite_options options = {.postgres = strcmp(dialect, "postgres") == 0,
                                         .public_is_main = session->link->public_is_main,
                                         .is_variable = variable_is_known,
                                         .is_users = is_users,
                                         .context = &lookup,
                                         .database = current ? lake_name(current) : NULL};
    struct buffer respelled = {0};
    struct bytes text;
    enum status status = buffer_check(sql, err);
    if (status == STATUS_OK)
        status = pg_rewrite(buffer_bytes(sql), &options, &respelled, &text, err);
    if (status == STATUS_OK)
        status = lookup.status;
    *changed = status == STATUS_OK && text.data != sql->data;
    if (*changed) {
        buffer_free(sql);
        *sql = buffer_move(&respelled);
    }
    buffer_free(&respelled);
    return status;
}
