#include "lake/lock.h"
#include "lake/state.h"

static enum status begin(struct lake *lake, struct error *err) {
    enum status status = lake_lock(lake, (struct lake_wait){LAKE_LOCK_PATIENCE}, err);
    if (status != STATUS_OK)
        return status;
    status = catalog_refresh(lake->catalog, err);
    if (status == STATUS_OK)
        status = follow_catalog(lake, err);
    if (status != STATUS_OK)
        lake_unlock(lake);
    return status;
}

enum status lake_create_table(struct lake *lake, const char *schema_name, const char *name,
                              const struct schema *columns, struct error *err) {
    if (definition_check(schema_name, name, columns, err) || begin(lake, err))
        return error_status(err);
    struct lake_contents *contents = lake_contents(lake);
    enum status status =
        lake_contents_table(contents, schema_name, name)
            ? error_set(err, STATUS_EXISTS, "table \"%s\" already exists", name)
            : follow_change(
                  lake, catalog_create_table(lake->catalog, schema_name, name, columns, err), err);
    lake_contents_release(contents);
    lake_unlock(lake);
    return status;
}

enum status lake_drop_table(struct lake *lake, const struct lake_table *table, struct error *err) {
    if (lake_lock(lake, (struct lake_wait){LAKE_LOCK_PATIENCE}, err))
        return error_status(err);
    struct lake_contents *contents = lake_contents(lake);
    enum status status =
        lake_contents_table_by_id(contents, table->id)
            ? follow_expect(lake, table->id, err)
            : error_set(err, STATUS_NO_TABLE, "table \"%s\" does not exist", table->name);
    if (status == STATUS_OK) {
        /* Its unpublished files go first, since nothing would know of them after a crash. */
        publisher_suspend(lake->publisher, table->id);
        status = follow_change(lake, catalog_drop_table(lake->catalog, table->id, err), err);
        publisher_resume(lake->publisher, table->id); /* if it is still there */
    }
    lake_contents_release(contents);
    lake_unlock(lake);
    return status;
}
