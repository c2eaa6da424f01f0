/* Extended queries: Parse, Bind, Describe, Execute and Close. */
#include <stdlib.h>

#include "base/quote.h"
#include "base/thread.h"
#include "protocols/pgwire/backend_internal.h"
#include "protocols/pgwire/parameters.h"
#include "protocols/pgwire/sniff.h"
#include "sql/pg/types.h"

enum {
    TARGET_STATEMENT = 'S',
    TARGET_PORTAL = 'P',
};

struct prepared {
    struct registry_entry entry;
    struct statement *statement;
    const char *duplicate_sqlstate;
    size_t declared_count;
    uint32_t declared[];
};

static void destroy_prepared(struct registry_entry *entry) {
    struct prepared *prepared = CONTAINER_OF(entry, struct prepared, entry);
    if (prepared->statement)
        statement_unlist(prepared->statement);
    statement_release(prepared->statement);
    free(prepared);
}

static enum status check_thread(const struct prepared *prepared, struct error *err) {
    return statement_is_light(prepared->statement) ? STATUS_OK : thread_check_may_block(err);
}

enum status extended_drop_unnamed(struct backend *b, struct error *err) {
    struct registry_entry *entry = registry_find(&b->statements, "");
    if (!entry)
        return STATUS_OK;
    if (check_thread(CONTAINER_OF(entry, struct prepared, entry), err))
        return error_status(err);
    registry_remove(&b->statements, "");
    return STATUS_OK;
}

static enum status find_prepared(struct backend *b, const char *name, struct prepared **out,
                                 struct error *err) {
    struct registry_entry *entry = registry_find(&b->statements, name);
    if (!entry)
        return error_set(err, STATUS_NO_STATEMENT, "prepared statement \"%s\" does not exist",
                         name);
    *out = CONTAINER_OF(entry, struct prepared, entry);
    return check_thread(*out, err);
}

static enum status find_portal(struct backend *b, const char *name, struct portal **out,
                               struct error *err) {
    struct registry_entry *entry = registry_find(&b->portals, name);
    bool may_end_it = entry && CONTAINER_OF(entry, struct portal, entry)->state == PORTAL_BOUND;
    if (!may_end_it && session_transaction(b->session) == TRANSACTION_FAILED)
        return error_set(err, STATUS_ABORTED,
                         "the transaction has failed: statements are ignored until it ends");
    if (!entry)
        return error_set(err, STATUS_NO_CURSOR, "portal \"%s\" does not exist", name);
    *out = CONTAINER_OF(entry, struct portal, entry);
    return STATUS_OK;
}

static uint32_t declared_oid(const struct prepared *prepared, size_t i) {
    return i < prepared->declared_count ? prepared->declared[i] : OID_OPEN;
}

static const struct type *inferred_type(const struct schema *inferred, size_t i) {
    static const struct type OPEN = {.id = TYPE_NULL};
    return inferred && i < inferred->count ? &inferred->fields[i].type : &OPEN;
}

static size_t parameter_count(const struct prepared *prepared, const struct schema *inferred) {
    return MAX(prepared->declared_count, inferred ? inferred->count : 0);
}

struct statement *extended_find_statement(void *backend, const char *name) {
    struct registry_entry *entry = registry_find(&((struct backend *)backend)->statements, name);
    return entry && *name ? CONTAINER_OF(entry, struct prepared, entry)->statement : NULL;
}

enum status extended_add_statement(void *backend, const char *name, struct statement *statement,
                                   size_t size, struct error *err) {
    struct prepared *prepared = calloc(1, sizeof *prepared);
    if (!prepared)
        return error_no_memory(err);
    prepared->entry = (struct registry_entry){.size = size, .destroy = destroy_prepared};
    prepared->statement = statement_retain(statement);
    if (registry_add(&((struct backend *)backend)->statements, name, &prepared->entry, err))
        return error_status(err);
    statement_list(statement, prepared->entry.name, true);
    return STATUS_OK;
}

/* ---- Parse. ---- */

static enum status prepare(struct backend *b, struct bytes sql, struct prepared *prepared,
                           struct error *err) {
    struct bytes query = sql, first, second;
    if (simple_check_encoding(sql, err))
        return error_status(err);
    if (!sql_next_statement(&sql, &first))
        first = bytes_of(query.data, 0);
    else if (sql_next_statement(&sql, &second))
        return error_set(err, STATUS_SYNTAX,
                         "cannot insert multiple commands into a prepared statement");
    struct schema *declared = NULL;
    if (prepared->declared_count > 0 &&
        pg_parameters_declare(prepared->declared, prepared->declared_count, &declared, err))
        return error_status(err);
    prepared->duplicate_sqlstate = sniff_duplicate_sqlstate(first);
    enum status status = session_prepare(b->session, first, declared, &prepared->statement, err);
    schema_release(declared);
    return status ? backend_locate(b, query, first, err) : STATUS_OK;
}

enum status extended_parse(struct backend *b, struct reader *r, struct error *err) {
    size_t size = r->left;
    const char *name = read_string(r);
    struct bytes sql = bytes_of_string(read_string(r));
    size_t count = read_be(r, 2);
    struct reader oids = reader_of(read_bytes(r, 4 * count));
    if (backend_check_message(r, "Parse", err))
        return error_status(err);
    if (!*name && extended_drop_unnamed(b, err))
        return error_status(err);
    if (*name && registry_find(&b->statements, name))
        return error_set(err, STATUS_STATEMENT_EXISTS, "prepared statement \"%s\" already exists",
                         name);

    struct prepared *prepared = calloc(1, sizeof *prepared + count * sizeof(uint32_t));
    if (!prepared)
        return error_no_memory(err);
    prepared->entry = (struct registry_entry){.size = size, .destroy = destroy_prepared};
    prepared->declared_count = count;
    for (size_t i = 0; i < count; i++)
        prepared->declared[i] = (uint32_t)read_be(&oids, 4);
    if (prepare(b, sql, prepared, err)) {
        destroy_prepared(&prepared->entry);
        return error_status(err);
    }
    if (registry_add(&b->statements, name, &prepared->entry, err))
        return error_status(err);
    if (*name)
        statement_list(prepared->statement, prepared->entry.name, false);
    message_empty(&b->out, SERVER_PARSE_COMPLETE);
    return STATUS_OK;
}

/* ---- Bind. ---- */

/* Format codes: none for all text, one for all, or one each. */
struct formats {
    size_t count;
    const uint8_t *codes;
};

struct bind {
    const char *portal, *statement;
    struct formats parameter_formats, result_formats;
    size_t count;
    struct reader values;
};

static struct formats read_formats(struct reader *r) {
    size_t count = read_be(r, 2);
    return (struct formats){count, read_bytes(r, 2 * count).data};
}

static bool formats_are_known(struct formats formats) {
    for (size_t i = 0; i < formats.count; i++)
        if (formats.codes[2 * i] != 0 || formats.codes[2 * i + 1] > 1)
            return false;
    return true;
}

static bool is_binary(struct formats formats, size_t i) {
    return formats.count > 0 && formats.codes[2 * (formats.count > 1 ? i : 0) + 1];
}

static struct pg_parameter read_value(struct reader *r) {
    size_t size = read_be(r, 4);
    if (size == UINT32_MAX)
        return (struct pg_parameter){.is_null = true};
    return (struct pg_parameter){.value = read_bytes(r, size)};
}

static enum status read_bind(struct reader *r, struct bind *bind, struct error *err) {
    bind->portal = read_string(r);
    bind->statement = read_string(r);
    bind->parameter_formats = read_formats(r);
    bind->count = read_be(r, 2);
    bind->values = *r;
    for (size_t i = 0; i < bind->count && !r->failed; i++)
        read_value(r);
    bind->result_formats = read_formats(r);
    if (backend_check_message(r, "Bind", err))
        return error_status(err);
    if (bind->parameter_formats.count > 1 && bind->parameter_formats.count != bind->count)
        return error_set(err, STATUS_MALFORMED, "Bind has %zu parameter formats but %zu parameters",
                         bind->parameter_formats.count, bind->count);
    if (!formats_are_known(bind->parameter_formats) || !formats_are_known(bind->result_formats))
        return error_set(err, STATUS_INVALID, "a format code must be 0 (text) or 1 (binary)");
    return STATUS_OK;
}

/* Leaves *out NULL where the declarations say it all, since inferring takes planning. */
static enum status infer(const struct prepared *prepared, size_t supplied, struct schema **out,
                         struct error *err) {
    bool open = supplied == 0 || supplied != prepared->declared_count;
    for (size_t i = 0; i < prepared->declared_count; i++)
        open |= pg_parameter_is_open(prepared->declared[i]);
    return open ? statement_describe(prepared->statement, out, NULL, err) : STATUS_OK;
}

static enum status decode_parameters(struct backend *b, const struct prepared *prepared,
                                     struct bind *bind, struct batch **out, struct error *err) {
    struct schema *inferred = NULL;
    if (infer(prepared, bind->count, &inferred, err))
        return error_status(err);
    if (bind->count != parameter_count(prepared, inferred))
        return error_set(err, STATUS_MALFORMED,
                         "Bind supplies %zu parameters, but the statement requires %zu",
                         bind->count, parameter_count(prepared, inferred));
    if (bind->count == 0)
        return STATUS_OK;
    struct pg_parameter *parameters = calloc(bind->count, sizeof *parameters);
    if (!parameters)
        return error_no_memory(err);
    for (size_t i = 0; i < bind->count; i++) {
        parameters[i] = read_value(&bind->values);
        parameters[i].oid = declared_oid(prepared, i);
        parameters[i].inferred = inferred_type(inferred, i);
        parameters[i].zone = session_zone(b->session);
        parameters[i].is_binary = is_binary(bind->parameter_formats, i);
    }
    enum status status = pg_parameters_decode(parameters, bind->count, out, err);
    if (status == STATUS_MALFORMED)
        b->sqlstate = "22P03"; /* invalid_binary_representation */
    free(parameters);
    return status;
}

enum status extended_bind(struct backend *b, struct reader *r, struct error *err) {
    size_t size = r->left;
    struct bind bind;
    struct prepared *prepared;
    struct portal *portal;
    if (read_bind(r, &bind, err) || find_prepared(b, bind.statement, &prepared, err))
        return error_status(err);
    if (!*bind.portal)
        registry_remove(&b->portals, bind.portal);
    else if (registry_find(&b->portals, bind.portal))
        return error_set(err, STATUS_CURSOR_EXISTS, "portal \"%s\" already exists", bind.portal);
    struct batch *parameters = NULL;
    if (decode_parameters(b, prepared, &bind, &parameters, err) ||
        portal_create(b, bind.portal, prepared->statement, size, &portal, err)) {
        batch_release(parameters);
        return error_status(err);
    }
    portal->parameters = parameters;
    b->running = portal; /* so that an error drops it */
    portal->duplicate_sqlstate = prepared->duplicate_sqlstate;
    portal->format_count = bind.result_formats.count;
    if (portal->format_count > 0 && !(portal->binary = calloc(portal->format_count, sizeof(bool))))
        return error_no_memory(err);
    for (size_t i = 0; i < portal->format_count; i++)
        portal->binary[i] = is_binary(bind.result_formats, i);
    b->running = NULL;
    message_empty(&b->out, SERVER_BIND_COMPLETE);
    return STATUS_OK;
}

/* ---- Describe, Execute and Close. ---- */

static enum status read_target(struct reader *r, const char *message, bool *is_portal,
                               const char **name, struct error *err) {
    uint64_t kind = read_be(r, 1);
    *name = read_string(r);
    *is_portal = kind == TARGET_PORTAL;
    if (kind != TARGET_STATEMENT && kind != TARGET_PORTAL)
        return error_set(err, STATUS_MALFORMED, "%s names neither a statement nor a portal",
                         message);
    return backend_check_message(r, message, err);
}

static enum status describe_statement(struct backend *b, const char *name, struct error *err) {
    struct prepared *prepared;
    struct schema *inferred, *columns;
    if (find_prepared(b, name, &prepared, err) ||
        statement_describe(prepared->statement, &inferred, &columns, err))
        return error_status(err);
    size_t count = parameter_count(prepared, inferred);
    size_t start = message_begin(&b->out, SERVER_PARAMETER_DESCRIPTION);
    buffer_add_be(&b->out, count, 2);
    for (size_t i = 0; i < count; i++) {
        uint32_t oid = declared_oid(prepared, i);
        if (oid == OID_OPEN || oid == OID_UNKNOWN)
            oid = pg_type_oid(pg_type_of(inferred_type(inferred, i)));
        buffer_add_be(&b->out, oid, 4);
    }
    message_end(&b->out, start);
    if (columns)
        portal_describe_rows(b, prepared->statement, columns, NULL);
    else
        message_empty(&b->out, SERVER_NO_DATA);
    return STATUS_OK;
}

enum status extended_describe(struct backend *b, struct reader *r, struct error *err) {
    bool is_portal;
    const char *name;
    if (read_target(r, "Describe", &is_portal, &name, err))
        return error_status(err);
    /* A cursor that DECLARE made is a portal too. */
    struct schema *cursor = is_portal ? session_cursor_columns(b->session, name) : NULL;
    if (cursor) {
        message_row_description(&b->out, cursor, NULL, NULL);
        return STATUS_OK;
    }
    return is_portal ? find_portal(b, name, &b->describing, err) : describe_statement(b, name, err);
}

enum status extended_describe_portal(struct backend *b, struct error *err) {
    struct portal *portal = b->describing;
    struct schema *inferred, *columns = portal->columns;
    b->describing = NULL;
    if (portal->state == PORTAL_BOUND &&
        statement_describe(portal->statement, &inferred, &columns, err))
        return error_status(err);
    return portal_describe(b, portal, columns, err);
}

static enum status bind_to_cursor(struct backend *b, const char *name, int32_t limit,
                                  struct portal **out, struct error *err) {
    struct buffer sql = {0};
    struct statement *fetch = NULL;
    if (limit > 0)
        buffer_printf(&sql, "FETCH %d FROM ", limit);
    else
        buffer_add_string(&sql, "FETCH ALL FROM ");
    quote_sql_name(&sql, name);
    enum status status = buffer_check(&sql, err);
    if (status == STATUS_OK)
        status = session_prepare(b->session, buffer_bytes(&sql), NULL, &fetch, err);
    if (status == STATUS_OK)
        status = portal_create(b, name, fetch, 0, out, err);
    if (status == STATUS_OK)
        (*out)->for_cursor = true;
    statement_release(fetch);
    buffer_free(&sql);
    return status;
}

enum status extended_execute(struct backend *b, struct reader *r, struct error *err) {
    const char *name = read_string(r);
    int32_t limit = (int32_t)read_be(r, 4);
    struct portal *portal;
    if (backend_check_message(r, "Execute", err))
        return error_status(err);
    bool is_cursor = !registry_find(&b->portals, name) && session_cursor_columns(b->session, name);
    if (is_cursor ? bind_to_cursor(b, name, limit, &portal, err)
                  : find_portal(b, name, &portal, err))
        return error_status(err);
    bool describe = b->describing != NULL;
    b->describing = NULL;
    return portal_run(b, portal, (uint64_t)MAX(limit, 0), describe, err);
}

enum status extended_close(struct backend *b, struct reader *r, struct error *err) {
    bool is_portal;
    const char *name;
    if (read_target(r, "Close", &is_portal, &name, err))
        return error_status(err);
    if (is_portal)
        session_close_cursor(b->session, name);
    registry_remove(is_portal ? &b->portals : &b->statements, name);
    message_empty(&b->out, SERVER_CLOSE_COMPLETE);
    return STATUS_OK;
}
