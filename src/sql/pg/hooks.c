#include "sql/pg/hooks.h"

#include "base/quote.h"
#include "sql/pg/facts.h"
#include "sql/pg/layer.h"
#include "sql/syntax/token.h"

static enum status provide(struct link *link, struct bytes sql, struct error *err) {
    return engine_in_transaction(link->connection) ? pg_layer_complete(link->layer, err)
                                                   : pg_layer_provide(link->layer, sql, err);
}

static enum status prepare(struct link *link, const char *sql, struct engine_statement **out,
                           struct error *err) {
    struct bytes text = bytes_of_string(sql);
    if (pg_layer_is_named(text) && provide(link, text, err))
        return error_status(err);
    enum status status = engine_prepare(link->connection, sql, out, err);
    while (status != STATUS_OK && pg_layer_mend(link->layer, err))
        status = engine_prepare(link->connection, sql, out, err);
    return status;
}

/* The query of a CREATE TABLE AS, or NULL. */
static const char *find_query(const char *sql) {
    struct bytes rest = bytes_of_string(sql);
    if (!token_is(token_next(&rest), "CREATE"))
        return NULL;
    bool is_table = false;
    long depth = 0;
    for (struct token token; (token = token_next(&rest)).kind != TOKEN_END;) {
        depth += token_nesting(token);
        is_table |= token_is(token, "TABLE");
        if (depth == 0 && token_is(token, "AS"))
            return is_table ? (const char *)rest.data : NULL;
    }
    return NULL;
}

/* DuckLake refuses the engine's types for oid, name and the rest, so a table that is made from a
 * query gets the types that hold their values. Writes nothing if there is no need. */
static void write_storable(struct buffer *out, struct link *link, const char *sql) {
    const char *query = strstr(sql, ENGINE_HIDDEN_PREFIX) ? find_query(sql) : NULL;
    struct engine_statement *statement = NULL;
    struct error ignored; /* the whole statement will fail likewise */
    if (!query || prepare(link, query, &statement, &ignored) != STATUS_OK)
        return;
    const struct schema *columns = engine_statement_columns(statement);
    bool needed = false;
    buffer_add(out, sql, (size_t)(query - sql));
    for (size_t i = 0; columns && i < columns->count; i++) {
        const struct type *type = &columns->fields[i].type;
        bool is_ours = (type->id == TYPE_LIST ? &type->children[0].type : type)->alias;
        needed |= is_ours;
        buffer_printf(out, "%s #%zu%s", i == 0 ? " SELECT" : ",", i + 1, is_ours ? "::" : "");
        if (is_ours)
            type_write_sql(out, type);
        buffer_add_string(out, " AS ");
        quote_sql_name(out, columns->fields[i].name);
    }
    buffer_printf(out, " FROM (%s\n)", query);
    out->size = needed ? out->size : 0;
    engine_statement_destroy(statement);
}

enum status pg_prepare(struct session *session, const char *sql, struct engine_statement **out,
                       struct error *err) {
    struct buffer storable = {0};
    write_storable(&storable, session->link, sql);
    if (storable.size > 0)
        sql = buffer_string(&storable);
    enum status status =
        storable.failed ? error_no_memory(err) : prepare(session->link, sql, out, err);
    buffer_free(&storable);
    return status;
}

static enum status gather(struct session *session, struct error *err) {
    const struct transaction *t = &session->transaction;
    struct pg_private own = {.temporary = session->has_temporary,
                             .uncommitted = t->has_defined && t->in_engine &&
                                            t->in_engine == session->link->current &&
                                            !lake_is_streaming(t->in_engine)};
    if (own.temporary || own.uncommitted) /* a rollback changes only the last bit */
        own.version = 2 * session->definitions + t->has_defined;
    return pg_facts_gather(session->link, own, err);
}

enum status pg_before_execute(struct session *session, bool named, struct error *err) {
    struct link *link = session->link;
    pg_facts_expire(link);
    if (!named)
        return STATUS_OK;
    return provide(link, bytes_of("", 0), err) ? error_status(err) : gather(session, err);
}

enum status pg_session_contents(struct session *session, const struct pg_contents **out,
                                struct error *err) {
    pg_facts_expire(session->link);
    return gather(session, err) ? error_status(err) : pg_facts_get(session->link, out, err);
}
