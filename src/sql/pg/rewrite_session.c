#include "sql/pg/rewrite_session.h"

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

static bool is_users(void *context, const char *name, bool macro) {
    struct lookup *lookup = context;
    struct link *link = lookup->session->link;
    if (!lookup->contents && lookup->status == STATUS_OK)
        lookup->status = pg_before_execute(lookup->session, true, lookup->err);
    if (!lookup->contents && lookup->status == STATUS_OK)
        lookup->status = pg_facts_get(link, &lookup->contents, lookup->err);
    if (lookup->status != STATUS_OK)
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
    struct pg_rewrite_options options = {.public_is_main = session->link->public_is_main,
                                         .is_variable = variable_is_known,
                                         .is_users = is_users,
                                         .context = &lookup};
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
