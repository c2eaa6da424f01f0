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

enum status pg_before_execute(struct session *session, bool named, struct error *err) {
    struct link *link = session->link;
    pg_facts_expire(link);
    if (!named)
        return STATUS_OK;
    const struct lake *written = session->transaction.in_engine;
    struct pg_private private = {.temporary = session->has_temporary,
                                 .uncommitted = written && written == link->current &&
                                                !lake_is_streaming(written)};
    if (provide(link, bytes_of("", 0), err))
        return error_status(err);
    return pg_facts_gather(link, private, err);
}
