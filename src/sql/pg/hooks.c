#include "sql/pg/hooks.h"

#include "sql/pg/facts.h"
#include "sql/pg/layer.h"

static enum status provide(struct link *link, struct bytes sql, struct error *err) {
    return engine_in_transaction(link->connection) ? pg_layer_complete(link->layer, err)
                                                   : pg_layer_provide(link->layer, sql, err);
}

enum status pg_prepare(struct session *session, const char *sql, struct engine_statement **out,
                       struct error *err) {
    struct link *link = session->link;
    struct bytes text = bytes_of_string(sql);
    if (pg_layer_is_named(text) && provide(link, text, err))
        return error_status(err);
    enum status status = engine_prepare(link->connection, sql, out, err);
    while (status != STATUS_OK && pg_layer_mend(link->layer, err))
        status = engine_prepare(link->connection, sql, out, err);
    return status;
}

static enum status gather(struct session *session, struct error *err) {
    const struct lake *written = session->transaction.in_engine;
    struct pg_private private = {.temporary = session->has_temporary,
                                 .uncommitted = written && written == session->link->current &&
                                                !lake_is_streaming(written)};
    return pg_facts_gather(session->link, private, err);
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
