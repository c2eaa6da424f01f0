/* The four commands about keys. DuckLake has none, so only temporary tables ever answer. */
#include "protocols/flight/metadata/answer.h"
#include "protocols/flight/metadata/metadata.h"
#include "protocols/flight/metadata/pattern.h"
#include "protocols/flight/sql/borrow.h"
#include "sql/survey.h"

/* FlightSql.proto's comment has the last two the other way round, but Arrow's libraries for C++,
 * Java and Go all have this order. */
static const struct field primary_fields[] = {
    {"catalog_name", {TYPE_VARCHAR}},     {"db_schema_name", {TYPE_VARCHAR}},
    {"table_name", {TYPE_VARCHAR}, true}, {"column_name", {TYPE_VARCHAR}, true},
    {"key_sequence", {TYPE_INT32}, true}, {"key_name", {TYPE_VARCHAR}},
};
static const struct field foreign_fields[] = {
    {"pk_catalog_name", {TYPE_VARCHAR}},     {"pk_db_schema_name", {TYPE_VARCHAR}},
    {"pk_table_name", {TYPE_VARCHAR}, true}, {"pk_column_name", {TYPE_VARCHAR}, true},
    {"fk_catalog_name", {TYPE_VARCHAR}},     {"fk_db_schema_name", {TYPE_VARCHAR}},
    {"fk_table_name", {TYPE_VARCHAR}, true}, {"fk_column_name", {TYPE_VARCHAR}, true},
    {"key_sequence", {TYPE_INT32}, true},    {"fk_key_name", {TYPE_VARCHAR}},
    {"pk_key_name", {TYPE_VARCHAR}},         {"update_rule", {TYPE_UINT8}, true},
    {"delete_rule", {TYPE_UINT8}, true},
};

struct keys {
    struct answer_shape shape;
    const char *parent, *child; /* NULL for any */
    bool elsewhere;             /* than among temporary tables */
};

static enum call_next step(struct call *call, struct session *session, void *state,
                           struct error *err) {
    const struct keys *keys = state;
    struct batch *rows = NULL;
    enum status status = keys->shape.fields == primary_fields
                             ? survey_primary_key(session, keys->parent, &rows, err)
                             : survey_foreign_keys(session, keys->parent, keys->child, &rows, err);
    if (status == STATUS_OK)
        status = answer_send_schema(call, keys->shape, err);
    if (status == STATUS_OK && rows && rows->rows > 0)
        status = answer_send_batch(call, rows, err);
    batch_release(rows);
    return status == STATUS_OK ? CALL_DONE : CALL_FAILED;
}

static enum status begin(const struct request *request, struct keys wanted, struct error *err) {
    static const struct session_job job = {step};
    if (request->verb != VERB_GET)
        return answer_describe(request, wanted.shape, err);
    if (wanted.elsewhere)
        return answer_send_schema(request->call, wanted.shape, err);
    struct keys *keys = arena_alloc(call_arena(request->call), 1, sizeof *keys);
    if (!keys)
        return error_no_memory(err);
    *keys = wanted;
    return borrow_session(request, BORROW_TO_LOOK, (struct bytes){0}, &job, keys, WORK_QUERY, err);
}

static bool differs(bool present, ProtobufCBinaryData field, const char *name) {
    return present && !bytes_is_nocase(protobuf_bytes(field), name);
}

#define IS_ELSEWHERE(command, catalog, schema)                                  \
    (differs((command)->has_##catalog, (command)->catalog, SURVEY_TEMPORARY) || \
     differs((command)->has_##schema, (command)->schema, "main"))

static enum status read_table(const struct request *request, ProtobufCBinaryData field,
                              const char **out, struct error *err) {
    return pattern_read(request, true, field, "the table's name", out, err);
}

enum status metadata_primary_keys(const struct request *request, struct error *err) {
    const Pb__CommandGetPrimaryKeys *command = (const void *)request->command;
    struct keys keys = {ANSWER_SHAPE(primary_fields),
                        .elsewhere = IS_ELSEWHERE(command, catalog, db_schema)};
    return read_table(request, command->table, &keys.parent, err) ? error_status(err)
                                                                  : begin(request, keys, err);
}

enum status metadata_imported_keys(const struct request *request, struct error *err) {
    const Pb__CommandGetImportedKeys *command = (const void *)request->command;
    struct keys keys = {ANSWER_SHAPE(foreign_fields),
                        .elsewhere = IS_ELSEWHERE(command, catalog, db_schema)};
    return read_table(request, command->table, &keys.child, err) ? error_status(err)
                                                                 : begin(request, keys, err);
}

enum status metadata_exported_keys(const struct request *request, struct error *err) {
    const Pb__CommandGetExportedKeys *command = (const void *)request->command;
    struct keys keys = {ANSWER_SHAPE(foreign_fields),
                        .elsewhere = IS_ELSEWHERE(command, catalog, db_schema)};
    return read_table(request, command->table, &keys.parent, err) ? error_status(err)
                                                                  : begin(request, keys, err);
}

enum status metadata_cross_reference(const struct request *request, struct error *err) {
    const Pb__CommandGetCrossReference *command = (const void *)request->command;
    struct keys keys = {ANSWER_SHAPE(foreign_fields),
                        .elsewhere = IS_ELSEWHERE(command, pk_catalog, pk_db_schema) ||
                                     IS_ELSEWHERE(command, fk_catalog, fk_db_schema)};
    if (read_table(request, command->pk_table, &keys.parent, err) ||
        read_table(request, command->fk_table, &keys.child, err))
        return error_status(err);
    return begin(request, keys, err);
}
