/* GetCatalogs, GetDbSchemas, GetTables and GetTableTypes. */
#include "protocols/flight/metadata/answer.h"
#include "protocols/flight/metadata/metadata.h"
#include "protocols/flight/metadata/pattern.h"
#include "protocols/flight/metadata/table_schema.h"
#include "protocols/flight/metadata/walk.h"
#include "protocols/flight/sql/borrow.h"

static const struct field catalog_fields[] = {{"catalog_name", {TYPE_VARCHAR}, true}};
static const struct field schema_fields[] = {
    {"catalog_name", {TYPE_VARCHAR}},
    {"db_schema_name", {TYPE_VARCHAR}, true},
};
static const struct field table_fields[] = {
    {"catalog_name", {TYPE_VARCHAR}},     {"db_schema_name", {TYPE_VARCHAR}},
    {"table_name", {TYPE_VARCHAR}, true}, {"table_type", {TYPE_VARCHAR}, true},
    {"table_schema", {TYPE_BLOB}, true},
};
static const struct field type_fields[] = {{"table_type", {TYPE_VARCHAR}, true}};

enum {
    CATALOG,
    SCHEMA,
    NAME,
    KIND,
    COLUMNS
};

/* In the order of their names. Tools list only the kinds that they know, so streaming and
 * materialized views have none of their own. */
enum kind {
    KIND_TEMPORARY,
    KIND_TABLE,
    KIND_VIEW,
    KIND_COUNT
};
static const char *const kind_names[KIND_COUNT] = {"LOCAL TEMPORARY", "TABLE", "VIEW"};

struct listing {
    struct answer_shape shape;
    const char *tables; /* a pattern */
    bool leaves_out[KIND_COUNT];
    struct walk walk;
    struct answer answer;
};

static enum status add_catalogs(struct listing *l, struct session *session, struct error *err) {
    struct name_list names;
    if (survey_databases(session, &l->walk.arena, &names, err))
        return error_status(err);
    for (size_t i = 0; i < names.count; i++) {
        builder_add_text(&l->answer.rows.columns[CATALOG], names.names[i]);
        if (answer_is_full(&l->answer) && answer_flush(&l->answer, err))
            return error_status(err);
    }
    return STATUS_OK;
}

static enum status end_row(struct listing *l, const struct survey *survey,
                           const struct survey_entry *entry, bool *pauses, struct error *err) {
    builder_add_text(&l->answer.rows.columns[CATALOG], survey->database);
    builder_add_text(&l->answer.rows.columns[SCHEMA], entry->schema);
    *pauses = answer_is_full(&l->answer);
    return *pauses ? answer_flush(&l->answer, err) : STATUS_OK;
}

static enum status add_schema(void *context, struct survey *survey,
                              const struct survey_entry *entry, bool *pauses, struct error *err) {
    return entry->name ? STATUS_OK : end_row(context, survey, entry, pauses, err);
}

static enum status add_table(void *context, struct survey *survey, const struct survey_entry *entry,
                             bool *pauses, struct error *err) {
    struct listing *l = context;
    struct builder *columns = l->answer.rows.columns;
    enum kind kind = entry->is_view         ? KIND_VIEW
                     : survey->is_temporary ? KIND_TEMPORARY
                                            : KIND_TABLE;
    if (!entry->name || l->leaves_out[kind] || !pattern_matches(l->tables, entry->name))
        return STATUS_OK;
    if (l->shape.count > COLUMNS) {
        struct buffer schema = {0};
        enum status status = table_schema_write(&schema, survey, entry, err);
        builder_add_string(&columns[COLUMNS], buffer_bytes(&schema));
        buffer_free(&schema);
        if (status != STATUS_OK)
            return status;
    }
    builder_add_text(&columns[NAME], entry->name);
    builder_add_text(&columns[KIND], kind_names[kind]);
    return end_row(l, survey, entry, pauses, err);
}

static enum call_next step(struct call *call, struct session *session, void *state,
                           struct error *err) {
    struct listing *l = state;
    if (!l->answer.call && answer_start(&l->answer, call, l->shape, err))
        return CALL_FAILED;
    enum call_next next = l->walk.visit                   ? walk_step(&l->walk, session, err)
                          : add_catalogs(l, session, err) ? CALL_FAILED
                                                          : CALL_DONE;
    return next == CALL_DONE && answer_flush(&l->answer, err) ? CALL_FAILED : next;
}

static void destroy(void *state) {
    struct listing *l = state;
    walk_free(&l->walk);
    answer_free(&l->answer);
}

static enum status begin(const struct request *request, struct listing wanted, struct error *err) {
    static const struct session_job job = {step, destroy};
    if (request->verb != VERB_GET)
        return answer_describe(request, wanted.shape, err);
    struct listing *l = arena_alloc(call_arena(request->call), 1, sizeof *l);
    if (!l)
        return error_no_memory(err);
    *l = wanted;
    l->walk.context = l;
    return borrow_session(request, BORROW_TO_LOOK, (struct bytes){0}, &job, l, WORK_QUERY, err);
}

enum status metadata_catalogs(const struct request *request, struct error *err) {
    return begin(request, (struct listing){ANSWER_SHAPE(catalog_fields)}, err);
}

enum status metadata_schemas(const struct request *request, struct error *err) {
    const Pb__CommandGetDbSchemas *command = (const void *)request->command;
    struct listing l = {ANSWER_SHAPE(schema_fields), .walk = {add_schema}};
    if (PATTERN_READ(request, command, catalog, &l.walk.database, err) ||
        PATTERN_READ(request, command, db_schema_filter_pattern, &l.walk.schemas, err))
        return error_status(err);
    return begin(request, l, err);
}

enum status metadata_tables(const struct request *request, struct error *err) {
    const Pb__CommandGetTables *command = (const void *)request->command;
    struct listing l = {ANSWER_SHAPE(table_fields), .walk = {add_table}};
    if (PATTERN_READ(request, command, catalog, &l.walk.database, err) ||
        PATTERN_READ(request, command, db_schema_filter_pattern, &l.walk.schemas, err) ||
        PATTERN_READ(request, command, table_name_filter_pattern, &l.tables, err))
        return error_status(err);
    l.shape.count -= !command->include_schema;
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        l.leaves_out[kind] = command->n_table_types > 0;
        for (size_t i = 0; l.leaves_out[kind] && i < command->n_table_types; i++)
            l.leaves_out[kind] =
                !bytes_is_nocase(protobuf_bytes(command->table_types[i]), kind_names[kind]);
    }
    return begin(request, l, err);
}

enum status metadata_table_types(const struct request *request, struct error *err) {
    if (request->verb != VERB_GET)
        return answer_describe(request, ANSWER_SHAPE(type_fields), err);
    struct answer answer = {0};
    enum status status = answer_start(&answer, request->call, ANSWER_SHAPE(type_fields), err);
    for (size_t i = 0; status == STATUS_OK && i < KIND_COUNT; i++)
        builder_add_text(answer.rows.columns, kind_names[i]);
    if (status == STATUS_OK)
        status = answer_flush(&answer, err);
    answer_free(&answer);
    return status;
}
