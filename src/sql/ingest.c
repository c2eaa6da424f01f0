#include "sql/ingest.h"

#include <stdlib.h>

#include "auth/audit.h"
#include "base/clock.h"
#include "base/thread.h"
#include "lake/contents.h"
#include "lake/dead_letters.h"
#include "sql/loading/ingest_state.h"
#include "sql/service_state.h"
#include "sql/workspace/temp_file.h"

/* As in SQL, public is main unless another program has made a schema of that name. */
const char *ingest_schema(struct lake *lake, const char *name) {
    if (!name || strcasecmp(name, "public") != 0)
        return name ? name : "main";
    struct lake_contents *contents = lake_contents(lake);
    bool exists = lake_contents_schema(contents, name);
    lake_contents_release(contents);
    return exists ? name : "main";
}

static enum status find_named(struct ingest *ingest, const struct ingest_target *target,
                              struct lake **lake, struct error *err) {
    struct catalogs *catalogs = ingest->service->catalogs;
    if (!target->table)
        return error_set(err, STATUS_FORBIDDEN, "only an ingest token names a table");
    if (catalogs_find_database(catalogs, &ingest->user, target->catalog, lake, err) ||
        catalogs_require(catalogs, &ingest->user, *lake, ACCESS_WRITE, err))
        return error_status(err);
    if (!lake_is_streaming(*lake))
        return error_set(err, STATUS_INVALID,
                         "database \"%s\" has no streams: those are in databases named *__stream",
                         catalogs_name(catalogs, &ingest->user, *lake));
    ingest->schema_name =
        arena_string(&ingest->arena, bytes_of_string(ingest_schema(*lake, target->schema)));
    ingest->name = arena_string(&ingest->arena, bytes_of_string(target->table));
    if (!ingest->schema_name || !ingest->name)
        return error_no_memory(err);
    return lake_find_table(*lake, ingest->schema_name, ingest->name, &ingest->table, err);
}

/* Its bearer learns nothing of other tables, not even whether they exist. */
static enum status find_by_token(struct ingest *ingest, const struct token_record *token,
                                 const struct ingest_target *target, struct lake **lake,
                                 struct error *err) {
    struct catalogs *catalogs = ingest->service->catalogs;
    if (token->purpose != PURPOSE_INGEST)
        return error_set(err, STATUS_FORBIDDEN, "this token is not for ingest");
    if (target->table) {
        if (find_named(ingest, target, lake, err) || strcmp(lake_id(*lake), token->catalog) != 0 ||
            ingest->table->id != (uint64_t)token->table)
            return error_set(err, STATUS_FORBIDDEN, "this token may not write to that table");
        return STATUS_OK;
    }
    if (catalogs_find_id(catalogs, &ingest->user, token->catalog, lake, err) ||
        catalogs_access(catalogs, &ingest->user, *lake) < ACCESS_WRITE)
        return error_set(err, STATUS_FORBIDDEN,
                         "the user who made this token may no longer write to its table");
    struct lake_contents *contents = lake_contents(*lake);
    struct lake_table *table = lake_contents_table_by_id(contents, (uint64_t)token->table);
    ingest->table = table ? lake_table_retain(table) : NULL;
    lake_contents_release(contents);
    return table ? STATUS_OK
                 : error_set(err, STATUS_NO_TABLE, "this token's table has been dropped");
}

static enum status require_admin(struct ingest *ingest, bool has_table_token, struct error *err) {
    ingest->needs = ACCESS_ADMIN;
    if (has_table_token)
        return error_set(
            err, STATUS_FORBIDDEN,
            "a token for one table may not ask for evolve: set that option on the table");
    return catalogs_require(ingest->service->catalogs, &ingest->user, ingest->lake, ACCESS_ADMIN,
                            err);
}

/* A time zone may have to be read from the disk, which is left to ingest_warm_up. */
static enum status set_option(struct ingest *ingest, enum input_option option, const char *value,
                              struct error *err) {
    enum status status = input_option_set(&ingest->options, option, value, err);
    ingest->is_cold |= thread_declined(status);
    return thread_declined(status) ? STATUS_OK : status;
}

/* The table's, with the request's over them. */
static enum status choose_options(struct ingest *ingest, struct error *err) {
    ingest->options = (struct input_options){0};
    ingest->is_cold = false;
    for (enum input_option i = 0; i < INPUT_OPTION_COUNT; i++) {
        const char *value = ingest->given[i] ? ingest->given[i] : ingest->of_table[i];
        if (value && set_option(ingest, i, value, err))
            return error_status(err);
    }
    return STATUS_OK;
}

/* Copies, since evolving replaces the table's definition. */
static enum status copy_table_options(struct ingest *ingest, struct error *err) {
    struct lake_options options = ingest->table->options;
    for (enum input_option i = OPTION_CREATE + 1; i < INPUT_OPTION_COUNT; i++) {
        const char *value = lake_options_find(options, input_option_names[i]);
        ingest->of_table[i] = NULL;
        if (value && !(ingest->of_table[i] = arena_string(&ingest->arena, bytes_of_string(value))))
            return error_no_memory(err);
    }
    return lake_options_check(options, err);
}

enum status ingest_warm_up(struct ingest *ingest, struct error *err) {
    return ingest->is_cold ? choose_options(ingest, err) : STATUS_OK;
}

enum status ingest_refresh(struct ingest *ingest, struct error *err) {
    struct lake_contents *contents = lake_contents(ingest->lake);
    struct lake_table *table = lake_contents_table_by_id(contents, ingest->table->id);
    if (table) {
        lake_table_release(ingest->table);
        ingest->table = lake_table_retain(table);
    }
    lake_contents_release(contents);
    if (!table)
        return error_set(err, STATUS_NO_TABLE, "table \"%s\" has been dropped",
                         ingest->table->name);
    return copy_table_options(ingest, err) ? error_status(err) : choose_options(ingest, err);
}

static enum status find_target(struct ingest *ingest, const struct ingest_target *target,
                               struct error *err) {
    struct lake **lake = &ingest->lake;
    const struct directory *directory = control_directory(ingest->service->config.control);
    const struct token_record *token = directory_token(directory, ingest->user.token);
    enum status status = directory_admit(directory, &ingest->user, err);
    bool has_table_token = ingest->has_table_token = token && token->purpose != PURPOSE_LOGIN;
    if (status == STATUS_OK)
        status = has_table_token ? find_by_token(ingest, token, target, lake, err)
                                 : find_named(ingest, target, lake, err);
    directory_release(directory);
    bool creates = status == STATUS_NO_TABLE && ingest->options.creates && !has_table_token;
    if (creates || (status == STATUS_OK && ingest->options.evolves))
        status = require_admin(ingest, has_table_token, err);
    if (status == STATUS_FORBIDDEN && target->table)
        audit_write(&ingest->user, "ingest", err, "%s.%s.%s",
                    target->catalog ? target->catalog : "",
                    target->schema ? target->schema : "main", target->table);
    else if (status == STATUS_FORBIDDEN)
        audit_write(&ingest->user, "ingest", err, "the token's table");
    return status;
}

static enum status copy_request(struct ingest *ingest, const struct ingest_target *target,
                                struct error *err) {
    struct bytes key = target->idempotency_key;
    if (key.size > 0 && !(ingest->key = bytes_of(arena_string(&ingest->arena, key), key.size)).data)
        return error_no_memory(err);
    for (size_t i = 0; i < INPUT_OPTION_COUNT; i++)
        if (target->options[i] &&
            !(ingest->given[i] = arena_string(&ingest->arena, bytes_of_string(target->options[i]))))
            return error_no_memory(err);
    return choose_options(ingest, err);
}

enum status ingest_start(struct ingest *ingest, struct error *err) {
    const struct lake_table *table = ingest->table;
    struct append_key key = {ingest->user.id, table->id, ingest->key};
    if (copy_table_options(ingest, err) || choose_options(ingest, err))
        return error_status(err);
    if (ingest->options.evolves && (table->derivation || dead_letters_is(table)))
        return error_set(err, STATUS_WRONG_KIND, "Weir writes \"%s\", so it cannot evolve",
                         table->name);
    return append_begin(ingest->lake, key.text.size > 0 ? &key : NULL, &ingest->append, err);
}

enum status ingest_begin(struct sql_service *service, const struct user *user,
                         const struct ingest_target *target, struct ingest **out,
                         struct error *err) {
    struct ingest *ingest = malloc(sizeof *ingest);
    if (!ingest)
        return error_no_memory(err);
    *ingest = (struct ingest){.service = service,
                              .user = *user,
                              .needs = ACCESS_WRITE,
                              .evaluator = {service->evaluators, &ingest->user}};
    if (copy_request(ingest, target, err) || find_target(ingest, target, err) ||
        (ingest->table && ingest_start(ingest, err))) {
        ingest_abort(ingest);
        return error_status(err);
    }
    *out = ingest;
    return STATUS_OK;
}

enum status ingest_check_rights(const struct ingest *ingest, struct error *err) {
    const struct lake_table *table = ingest->table;
    if (!control_admit(ingest->service->config.control, &ingest->user, err) &&
        !catalogs_require(ingest->service->catalogs, &ingest->user, ingest->lake, ingest->needs,
                          err))
        return STATUS_OK;
    audit_write(&ingest->user, "ingest", err, "%s.%s.%s", lake_name(ingest->lake),
                table ? table->schema_name : ingest->schema_name,
                table ? table->name : ingest->name);
    return error_status(err);
}

bool ingest_is_repeat(const struct ingest *ingest) {
    return ingest->append && append_is_repeat(ingest->append);
}

struct schema *ingest_columns(const struct ingest *ingest) {
    return ingest->table ? ingest->table->columns : NULL;
}

const struct input_options *ingest_options(const struct ingest *ingest) {
    return &ingest->options;
}

const char *const *ingest_request_options(const struct ingest *ingest) {
    return ingest->given;
}

struct defaults ingest_defaults(struct ingest *ingest) {
    return evaluator_defaults(&ingest->evaluator);
}

enum status ingest_open_temp_file(const struct ingest *ingest, struct temp_file *out,
                                  struct error *err) {
    return temp_file_open(ingest->service, ingest->user.tenant, out, err);
}

enum status ingest_set_aside(struct ingest *ingest, const char *source, const char *reason,
                             struct bytes payload, struct error *err) {
    struct buffer name = {0};
    if (!ingest->dead_letters && dead_letters_open(ingest->lake, &ingest->dead_letters, err))
        return error_status(err);
    dead_letters_write_name(&name, ingest->table);
    struct dead_letter letter = {buffer_string(&name), source, reason, payload, clock_now()};
    enum status status = name.failed
                             ? error_no_memory(err)
                             : dead_letters_add(ingest->append, ingest->dead_letters, &letter, err);
    buffer_free(&name);
    return status;
}

enum status ingest_add(struct ingest *ingest, struct batch *batch, struct error *err) {
    struct defaults defaults = ingest_defaults(ingest);
    enum status status =
        append_add(ingest->append, ingest->table, batch, ingest->rows, &defaults, err);
    if (status == STATUS_OK)
        ingest->rows += batch->rows;
    return status;
}

void ingest_commit(struct ingest *ingest, const struct append_digest *digest,
                   struct append_tally *tally, struct completion done) {
    struct append *append = ingest->append;
    struct error err;
    if (ingest_check_rights(ingest, &err)) {
        ingest_abort(ingest);
        completion_run(done, &err);
        return;
    }
    ingest->append = NULL;
    ingest_abort(ingest);
    append_commit(append, digest, tally, done);
}

void ingest_abort(struct ingest *ingest) {
    if (!ingest)
        return;
    append_abort(ingest->append);
    evaluator_disconnect(&ingest->evaluator);
    lake_table_release(ingest->table);
    lake_table_release(ingest->dead_letters);
    lake_release(ingest->lake);
    arena_free(&ingest->arena);
    free(ingest);
}
