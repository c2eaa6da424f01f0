#include <inttypes.h>

#include "lake/catalog_state.h"

struct table_change {
    struct change change;
    uint64_t id;
    const char *schema_name, *name;
    const struct schema *columns;
};

static enum status create_table(struct catalog *c, struct change *base, bool *done,
                                struct error *err) {
    struct table_change *change = CONTAINER_OF(base, struct table_change, change);
    struct metadata *m = &c->metadata;
    *done = change->id != 0 && catalog_listing_find(&c->listing, change->id);
    if (*done)
        return STATUS_OK;
    /* A table gets its id only as it commits. Being the only new thing in the very next snapshot,
     * it will get this one. */
    int64_t id = 0;
    buffer_printf(&m->sql,
                  "SELECT next_catalog_id FROM %s.ducklake_snapshot WHERE snapshot_id = %" PRId64,
                  m->tables, c->snapshot);
    enum status status = metadata_query_number(m, &id, err);
    change->id = (uint64_t)id;
    if (status == STATUS_OK) {
        definition_write_create(m, change->schema_name, change->name, change->columns);
        status = metadata_run(m, err);
    }
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "INSERT INTO %s." LAKE_PROGRESS_TABLE " VALUES (%" PRId64 ", 0, 0)",
                               m->lake, id);
    return status;
}

enum status catalog_create_table(struct catalog *c, const char *schema_name, const char *name,
                                 const struct schema *columns, struct error *err) {
    struct table_change change = {
        {create_table}, .schema_name = schema_name, .name = name, .columns = columns};
    return catalog_change(c, &change.change, err);
}

static enum status drop_table(struct catalog *c, struct change *base, bool *done,
                              struct error *err) {
    struct table_change *change = CONTAINER_OF(base, struct table_change, change);
    struct metadata *m = &c->metadata;
    const struct catalog_stream *stream = catalog_listing_find(&c->listing, change->id);
    *done = !stream;
    if (*done)
        return STATUS_OK;
    buffer_add_string(&m->sql, "DROP TABLE ");
    definition_write_name(m, stream->table->schema_name, stream->table->name);
    enum status status = metadata_run(m, err);
    if (status == STATUS_OK)
        status = metadata_runf(m, err,
                               "DELETE FROM %s." LAKE_PROGRESS_TABLE " WHERE table_id = %" PRIu64,
                               m->lake, change->id);
    return status;
}

enum status catalog_drop_table(struct catalog *c, uint64_t id, struct error *err) {
    return catalog_change(c, &(struct table_change){{drop_table}, .id = id}.change, err);
}
