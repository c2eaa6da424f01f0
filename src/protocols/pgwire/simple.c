/* Simple queries: a script whose statements run one after another, each in the unnamed portal. */
#include "base/utf8.h"
#include "protocols/pgwire/backend_internal.h"
#include "protocols/pgwire/sniff.h"

enum status simple_check_encoding(struct bytes sql, struct error *err) {
    size_t valid = utf8_valid_prefix(sql);
    if (valid == sql.size)
        return STATUS_OK;
    return error_set(err, STATUS_BAD_ENCODING,
                     "invalid byte sequence for encoding \"UTF8\": 0x%02x", sql.data[valid]);
}

/* Looking ahead tells whether the current statement is the last, with which the script commits. */
static void look_ahead(struct backend *b) {
    if (!sql_next_statement(&b->rest, &b->statement))
        b->statement = (struct bytes){0};
}

enum status simple_begin(struct backend *b, struct reader *r, struct error *err) {
    struct bytes sql = bytes_of_string(read_string(r));
    if (backend_check_message(r, "Query", err) || simple_check_encoding(sql, err) ||
        extended_drop_unnamed(b, err))
        return error_status(err);
    buffer_add_bytes(&b->script, sql);
    if (buffer_check(&b->script, err))
        return error_status(err);
    b->rest = buffer_bytes(&b->script);
    look_ahead(b);
    b->phase = PHASE_SCRIPT;
    if (b->statement.size == 0) {
        message_empty(&b->out, SERVER_EMPTY_QUERY);
        backend_settle(b, true);
    }
    return STATUS_OK;
}

enum status simple_run_next(struct backend *b, struct error *err) {
    struct bytes sql = b->statement;
    struct statement *statement;
    struct portal *portal;
    look_ahead(b);
    registry_remove(&b->portals, "");
    if (session_prepare(b->session, sql, NULL, &statement, err))
        return backend_locate(b, buffer_bytes(&b->script), sql, err);
    enum status status = portal_create(b, "", statement, 0, &portal, err);
    statement_release(statement);
    if (status)
        return status;
    portal->duplicate_sqlstate = sniff_duplicate_sqlstate(sql);
    if (portal_run(b, portal, 0, true, err) == STATUS_OK)
        return STATUS_OK;
    err->position = 0; /* it may be in a statement that was made of this one's parts */
    return backend_locate(b, buffer_bytes(&b->script), sql, err);
}
