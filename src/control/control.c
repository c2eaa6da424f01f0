#include "control/control.h"

#include <stdio.h>
#include <stdlib.h>

#include "base/base64.h"
#include "base/utf8.h"
#include "control/database.h"

/* Only ever append: a file's version is how many of these it has had. */
static const char *const migrations[] = {
    "CREATE TABLE keys (purpose TEXT PRIMARY KEY, key TEXT NOT NULL);"
    "CREATE TABLE users ("
    "  id INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  name TEXT NOT NULL UNIQUE COLLATE NOCASE,"
    "  verifier TEXT NOT NULL,"
    "  administrator INTEGER NOT NULL);"
    "CREATE TABLE catalogs ("
    "  number INTEGER PRIMARY KEY AUTOINCREMENT,"
    "  id TEXT NOT NULL UNIQUE,"
    "  name TEXT NOT NULL COLLATE NOCASE,"
    "  description TEXT NOT NULL,"
    "  owner INTEGER NOT NULL,"
    "  created_at INTEGER NOT NULL,"
    "  streaming INTEGER NOT NULL,"
    "  state TEXT NOT NULL CHECK (state IN ('creating', 'live', 'dropping')));"
    "CREATE UNIQUE INDEX catalog_names ON catalogs (name) WHERE state <> 'dropping';",
};

static const char *const state_names[] = {
    [CATALOG_CREATING] = "creating", [CATALOG_LIVE] = "live", [CATALOG_DROPPING] = "dropping"};

struct control {
    struct database *database;
};

enum status control_open(const char *path, struct control **out, struct error *err) {
    struct control *control = calloc(1, sizeof *control);
    if (!control)
        return error_no_memory(err);
    enum status status =
        database_open(path, migrations, COUNT_OF(migrations), &control->database, err);
    if (status == STATUS_OK)
        *out = control;
    else
        free(control);
    return status;
}

void control_close(struct control *control) {
    if (control)
        database_close(control->database);
    free(control);
}

/* ---- Keys. ---- */

static enum status read_key(sqlite3_stmt *row, void *context, struct error *err) {
    enum status status = STATUS_OK;
    struct buffer key = {0};
    if (base64_decode(&key, database_text(row, 0)) && key.size == CONTROL_KEY_SIZE)
        memcpy(context, key.data, CONTROL_KEY_SIZE);
    else if (key.failed)
        status = error_no_memory(err);
    else
        status = error_set(err, STATUS_CORRUPT, "control database: a stored key is damaged");
    buffer_free(&key);
    return status;
}

enum status control_key(struct control *control, const char *purpose, uint8_t out[CONTROL_KEY_SIZE],
                        struct error *err) {
    uint8_t fresh[CONTROL_KEY_SIZE];
    struct buffer text = {0};
    random_fill(fresh, sizeof fresh);
    base64_encode(&text, bytes_of(fresh, sizeof fresh));
    struct query add = {"INSERT OR IGNORE INTO keys VALUES (?, ?)",
                        {{purpose}, {buffer_string(&text)}}};
    struct query find = {"SELECT key FROM keys WHERE purpose = ?", {{purpose}}, read_key, out};
    enum status status = buffer_check(&text, err);
    if (status == STATUS_OK)
        status = database_run(control->database, &add, err);
    if (status == STATUS_OK)
        status = database_run(control->database, &find, err);
    buffer_free(&text);
    return status;
}

/* ---- Users. ---- */

struct account {
    struct user user;
    char *verifier;
};

#define ACCOUNT_COLUMNS "id, administrator, name, verifier"

static enum status read_account(sqlite3_stmt *row, void *context, struct error *err) {
    struct account *account = context;
    struct bytes name = database_text(row, 2), verifier = database_text(row, 3);
    if (!name.data || !verifier.data || !(account->verifier = bytes_to_string(verifier)))
        return error_no_memory(err);
    account->user.id = sqlite3_column_int64(row, 0);
    account->user.administrator = sqlite3_column_int(row, 1);
    snprintf(account->user.name, sizeof account->user.name, "%.*s", BYTES_ARG(name));
    return STATUS_OK;
}

enum status control_add_user(struct control *control, const char *name, const char *verifier,
                             bool administrator, struct user *out, struct error *err) {
    struct bytes spelled = bytes_of_string(name);
    if (spelled.size == 0 || spelled.size > CONTROL_MAX_NAME_SIZE || !utf8_is_valid(spelled))
        return error_set(err, STATUS_INVALID, "a user's name must be 1 to %d bytes of UTF-8",
                         CONTROL_MAX_NAME_SIZE);
    struct account account = {0};
    struct query query = {"INSERT INTO users (name, verifier, administrator) VALUES (?, ?, ?) "
                          "RETURNING " ACCOUNT_COLUMNS,
                          {{name}, {verifier}, {.integer = administrator}},
                          read_account,
                          &account};
    enum status status = database_run(control->database, &query, err);
    free(account.verifier);
    if (status == STATUS_EXISTS)
        return error_set(err, STATUS_EXISTS, "user \"%s\" already exists", name);
    if (status == STATUS_OK)
        *out = account.user;
    return status;
}

enum status control_find_user(struct control *control, const char *name, struct user *out,
                              char **verifier, struct error *err) {
    struct account account = {0};
    /* The first comparison uses the index, which ignores case. */
    struct query query = {"SELECT " ACCOUNT_COLUMNS
                          " FROM users WHERE name = ?1 AND name = ?1 COLLATE BINARY",
                          {{name}},
                          read_account,
                          &account};
    enum status status = database_run(control->database, &query, err);
    if (status == STATUS_OK && query.rows == 0)
        status = error_set(err, STATUS_NOT_FOUND, "user \"%s\" does not exist", name);
    if (status == STATUS_OK)
        *out = account.user;
    if (status == STATUS_OK && verifier)
        *verifier = account.verifier;
    else
        free(account.verifier);
    return status;
}

/* ---- Catalogs. ---- */

#define CATALOG_COLUMNS "id, name, description, owner, created_at, streaming, state"

enum status control_add_catalog(struct control *control, const struct catalog_record *record,
                                struct error *err) {
    struct query query = {"INSERT INTO catalogs (" CATALOG_COLUMNS ") VALUES (?, ?, ?, ?, ?, ?, ?)",
                          {{record->id},
                           {record->name},
                           {record->description ? record->description : ""},
                           {.integer = record->owner},
                           {.integer = record->created_at},
                           {.integer = record->streaming},
                           {state_names[record->state]}}};
    enum status status = database_run(control->database, &query, err);
    if (status == STATUS_EXISTS)
        return error_set(err, STATUS_EXISTS, "database \"%s\" already exists", record->name);
    return status;
}

static enum status update_catalog(struct control *control, const char *sql, const char *value,
                                  const char *id, struct error *err) {
    struct query query = {sql, {{value}, {id}}};
    enum status status = database_run(control->database, &query, err);
    if (status == STATUS_OK && query.rows == 0)
        return error_set(err, STATUS_NO_CATALOG, "no catalog has the id %s", id);
    return status;
}

enum status control_set_catalog_state(struct control *control, const char *id,
                                      enum catalog_state state, struct error *err) {
    return update_catalog(control, "UPDATE catalogs SET state = ? WHERE id = ? RETURNING 1",
                          state_names[state], id, err);
}

enum status control_describe_catalog(struct control *control, const char *id,
                                     const char *description, struct error *err) {
    return update_catalog(control, "UPDATE catalogs SET description = ? WHERE id = ? RETURNING 1",
                          description, id, err);
}

enum status control_remove_catalog(struct control *control, const char *id, struct error *err) {
    struct query query = {"DELETE FROM catalogs WHERE id = ?", {{id}}};
    return database_run(control->database, &query, err);
}

struct listing {
    struct arena *arena;
    struct catalog_record *records;
    size_t count;
};

static const char *copy_text(struct arena *arena, sqlite3_stmt *row, int column) {
    struct bytes text = database_text(row, column);
    return text.data ? arena_string(arena, text) : NULL;
}

/* Each row ends with the number of rows, so that the first can size the array. */
static enum status read_catalog(sqlite3_stmt *row, void *context, struct error *err) {
    struct listing *listing = context;
    if (!listing->records)
        listing->records = arena_alloc(listing->arena, (size_t)sqlite3_column_int64(row, 7),
                                       sizeof *listing->records);
    struct bytes id = database_text(row, 0), state = database_text(row, 6);
    struct catalog_record record = {
        .name = copy_text(listing->arena, row, 1),
        .description = copy_text(listing->arena, row, 2),
        .owner = sqlite3_column_int64(row, 3),
        .created_at = sqlite3_column_int64(row, 4),
        .streaming = sqlite3_column_int(row, 5),
    };
    if (!listing->records || !id.data || !state.data || !record.name || !record.description)
        return error_no_memory(err);
    snprintf(record.id, sizeof record.id, "%.*s", BYTES_ARG(id));
    for (size_t i = 0; i < COUNT_OF(state_names); i++)
        if (bytes_is(state, state_names[i]))
            record.state = (enum catalog_state)i;
    listing->records[listing->count++] = record;
    return STATUS_OK;
}

enum status control_list_catalogs(struct control *control, struct arena *arena,
                                  struct catalog_record **out, size_t *count, struct error *err) {
    struct listing listing = {arena};
    struct query query = {"SELECT " CATALOG_COLUMNS ", count(*) OVER () FROM catalogs "
                          "ORDER BY number",
                          .read_row = read_catalog, .context = &listing};
    enum status status = database_run(control->database, &query, err);
    if (status == STATUS_OK) {
        *out = listing.records;
        *count = listing.count;
    }
    return status;
}
