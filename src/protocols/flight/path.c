#include "protocols/flight/path.h"

#include "formats/arrow/ipc.h"
#include "sql/syntax/parser.h"

static enum status find_topic(const struct request *request, const char *name, enum topic_use use,
                              struct ingest_target *out, struct error *err) {
    struct topic topic = {0};
    if (topic_find(request->service->config.service, call_user(request->call),
                   bytes_of_string(name), use, &topic, err))
        return error_status(err);
    *out = topic.target;
    const char **names[] = {&out->catalog, &out->schema, &out->table};
    bool whole = true;
    for (size_t i = 0; i < COUNT_OF(names) && *names[i]; i++) {
        *names[i] = arena_string(call_arena(request->call), bytes_of_string(*names[i]));
        whole &= *names[i] != NULL;
    }
    topic_close(&topic);
    return whole ? STATUS_OK : error_no_memory(err);
}

enum status path_read(const struct request *request, enum topic_use use, struct ingest_target *out,
                      struct error *err) {
    const Pb__TableTicket *path = (const Pb__TableTicket *)request->command;
    const char *parts[3] = {0};
    size_t count = path->n_path;
    if (count > COUNT_OF(parts))
        return error_set(err, STATUS_INVALID,
                         "a path has at most three parts: [catalog, schema, table]");
    for (size_t i = 0; i < count; i++) {
        if (path->path[i].len == 0 || path->path[i].len > PARSER_MAX_NAME_SIZE)
            return error_set(err, STATUS_INVALID, "each part of a path must have 1 to %d bytes",
                             PARSER_MAX_NAME_SIZE);
        if (protobuf_text(path->path[i], "the path", call_arena(request->call), &parts[i], err))
            return error_status(err);
    }
    if (count == 1 && !request->database)
        return find_topic(request, parts[0], use, out, err);
    *out = (struct ingest_target){.catalog = count > 1 ? parts[0] : request->database,
                                  .schema = count == 3 ? parts[1] : NULL,
                                  .table = count > 0 ? parts[count - 1] : NULL};
    return STATUS_OK;
}

enum status path_describe(const struct request *request, const struct ingest_target *name,
                          const struct schema *columns, struct error *err) {
    Pb__TableTicket ticket = PB__TABLE_TICKET__INIT;
    Pb__Descriptor descriptor = PB__DESCRIPTOR__INIT;
    const char *parts[] = {name->catalog, name->schema, name->table};
    ProtobufCBinaryData path[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        if (parts[i])
            path[ticket.n_path++] = protobuf_field(bytes_of_string(parts[i]));
    ticket.path = descriptor.path = path;
    descriptor.n_path = ticket.n_path;
    PROTOBUF_SET(&descriptor, type, DESCRIPTOR_PATH);
    struct buffer schema = {0};
    ipc_write_schema(&schema, columns);
    enum status status = buffer_check(&schema, err);
    if (status == STATUS_OK)
        status = request_describe(request, request->verb == VERB_LIST ? &descriptor : NULL,
                                  buffer_bytes(&schema), &ticket.base, err);
    buffer_free(&schema);
    return status;
}
