#include "sql/ingest.h"

#include <stdlib.h>

#include "lake/contents.h"
#include "sql/service_state.h"
#include "sql/write/defaults.h"

struct ingest {
    struct user user;
    struct lake_table *table;
    struct append *append;
    struct evaluator evaluator;
    uint64_t rows;
};

/* As in SQL, public is main unless another program has made a schema of that name. */
static const char *find_schema(struct lake *lake, const char *name) {
    if (!name || strcasecmp(name, "public") != 0)
        return name ? name : "main";
    struct lake_contents *contents = lake_contents(lake);
    bool exists = lake_contents_schema(contents, name);
    lake_contents_release(contents);
    return exists ? name : "main";
}

enum status ingest_begin(struct sql_service *service, const struct user *user,
                         const struct ingest_target *target, struct ingest **out,
                         struct error *err) {
    struct ingest *ingest = malloc(sizeof *ingest);
    if (!ingest)
        return error_no_memory(err);
    *ingest = (struct ingest){.user = *user, .evaluator = {service->evaluators, &ingest->user}};
    struct lake *lake = NULL;
    enum status status =
        catalogs_find_database(service->catalogs, user, target->catalog, &lake, err);
    if (status == STATUS_OK && !lake_is_streaming(lake))
        status = error_set(err, STATUS_INVALID,
                           "database \"%s\" has no streams: those are in databases named *__stream",
                           lake_name(lake));
    if (status == STATUS_OK)
        status = lake_find_table(lake, find_schema(lake, target->schema), target->table,
                                 &ingest->table, err);
    if (status == STATUS_OK) {
        struct append_key key = {user->id, ingest->table->id, target->idempotency_key};
        status = append_begin(lake, key.text.size > 0 ? &key : NULL, &ingest->append, err);
    }
    lake_release(lake);
    if (status == STATUS_OK)
        *out = ingest;
    else
        ingest_abort(ingest);
    return status;
}

bool ingest_is_repeat(const struct ingest *ingest) {
    return append_is_repeat(ingest->append);
}

enum status ingest_check(const struct ingest *ingest, const struct schema *input,
                         struct error *err) {
    return conform_check(input, ingest->table->columns, err);
}

enum status ingest_add(struct ingest *ingest, struct batch *batch, struct error *err) {
    struct defaults defaults = evaluator_defaults(&ingest->evaluator);
    enum status status =
        append_add(ingest->append, ingest->table, batch, ingest->rows, &defaults, err);
    ingest->rows += batch->rows;
    return status;
}

void ingest_commit(struct ingest *ingest, const struct append_digest *digest, uint64_t *rows,
                   struct completion done) {
    struct append *append = ingest->append;
    ingest->append = NULL;
    ingest_abort(ingest);
    append_commit(append, digest, rows, done);
}

void ingest_abort(struct ingest *ingest) {
    if (!ingest)
        return;
    append_abort(ingest->append);
    evaluator_disconnect(&ingest->evaluator);
    lake_table_release(ingest->table);
    free(ingest);
}
