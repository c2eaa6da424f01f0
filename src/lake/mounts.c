/* Keeps an engine's attachments and views in step with the catalogs. What a view stands for is in
 * reading.c. */
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/logging.h"
#include "base/quote.h"
#include "lake/attach.h"
#include "lake/facade.h"
#include "lake/inventory.h"
#include "lake/mounted.h"

struct mount {
    struct lake *lake;
    uint64_t number;
    bool ready;       /* it is attached, */
    uint64_t version; /* and its views are those of this lake_version */
    struct lake_contents *shown;
    struct mount *next;
};

/* Lock order: `updating`, then `mutex`. */
struct mounts {
    pthread_mutex_t updating; /* guards everything, and is held while SQL runs */
    struct engine_connection *connection;
    uint64_t last_number;
    /* Also held to change the list, `ready` or `version`, so that reading them needs only this. */
    pthread_mutex_t mutex;
    struct mount *first;
};

void mounts_hidden_name(uint64_t number, char out[HIDDEN_NAME_SIZE]) {
    snprintf(out, HIDDEN_NAME_SIZE, ENGINE_HIDDEN_PREFIX "%" PRIu64, number);
}

enum status mounts_create(struct engine *engine, struct mounts **out, struct error *err) {
    struct mounts *mounts = calloc(1, sizeof *mounts);
    if (!mounts)
        return error_no_memory(err);
    pthread_mutex_init(&mounts->updating, NULL);
    pthread_mutex_init(&mounts->mutex, NULL);
    if (engine_add_streams(engine, err) || engine_connect(engine, NULL, &mounts->connection, err)) {
        mounts_destroy(mounts);
        return error_status(err);
    }
    *out = mounts;
    return STATUS_OK;
}

/* Takes `sql`. */
static enum status run(struct mounts *mounts, struct buffer *sql, struct error *err) {
    const char *text = buffer_string(sql);
    enum status status = buffer_check(sql, err);
    if (!status)
        status = engine_run(mounts->connection, text, err);
    buffer_free(sql);
    return status;
}

static enum status detach(struct mounts *mounts, const char *name, struct error *err) {
    struct buffer sql = {0};
    buffer_add_string(&sql, "DETACH DATABASE IF EXISTS ");
    quote_sql_name(&sql, name);
    return run(mounts, &sql, err);
}

static enum status detach_sides(struct mounts *mounts, const struct lake *lake, struct error *err) {
    struct buffer sql = {0};
    attach_write_detach_sides(&sql, lake_id(lake));
    return run(mounts, &sql, err);
}

static void mount_destroy(struct mount *mount) {
    lake_contents_release(mount->shown);
    lake_release(mount->lake);
    free(mount);
}

void mounts_destroy(struct mounts *mounts) {
    if (!mounts)
        return;
    for (struct mount *mount = mounts->first, *next; mount; mount = next) {
        next = mount->next;
        /* Until it is detached, a DuckLake in which a commit once failed keeps the engine alive. */
        struct error err;
        if (lake_is_streaming(mount->lake) ? detach_sides(mounts, mount->lake, &err)
                                           : detach(mounts, lake_name(mount->lake), &err))
            logging_warning("detach_failed", "%s", err.message);
        mount_destroy(mount);
    }
    engine_disconnect(mounts->connection);
    pthread_mutex_destroy(&mounts->updating);
    pthread_mutex_destroy(&mounts->mutex);
    free(mounts);
}

struct lake *mounts_find(struct mounts *mounts, uint64_t number) {
    pthread_mutex_lock(&mounts->mutex);
    struct mount *mount = mounts->first;
    while (mount && mount->number != number)
        mount = mount->next;
    struct lake *lake = mount ? lake_retain(mount->lake) : NULL;
    pthread_mutex_unlock(&mounts->mutex);
    return lake;
}

static enum status update_views(struct mounts *mounts, struct mount *mount, struct error *err) {
    struct lake_contents *contents = lake_contents(mount->lake);
    struct facade facade = {mounts->connection, lake_name(mount->lake), mount->number};
    enum status status = facade_update(&facade, mount->shown, contents, err);
    lake_contents_release(status ? contents : mount->shown);
    if (!status)
        mount->shown = contents;
    return status;
}

/* ---- Attachments. ---- */

static enum status attach(struct mounts *mounts, const struct mount *mount, struct error *err) {
    const struct lake *lake = mount->lake;
    struct buffer sql = {0};
    if (!lake_is_streaming(lake)) {
        attach_write(&sql, lake_metadata_path(lake), lake_name(lake), ATTACH_READ_WRITE);
        return run(mounts, &sql, err);
    }
    char hidden[HIDDEN_NAME_SIZE];
    mounts_hidden_name(mount->number, hidden);
    attach_write(&sql, lake_metadata_path(lake), hidden, ATTACH_HIDDEN);
    buffer_add_string(&sql, "; ATTACH ':memory:' AS ");
    quote_sql_name(&sql, lake_name(lake));
    enum status status = run(mounts, &sql, err);
    struct error later;
    if (status && detach(mounts, hidden, &later))
        return error_prefix(err, "%s, after", later.message);
    return status;
}

/* Queries that are using it keep DuckDB's side alive, and their readings keep the lake. */
static enum status unmount(struct mounts *mounts, struct mount **link, struct error *err) {
    struct mount *mount = *link;
    char hidden[HIDDEN_NAME_SIZE];
    mounts_hidden_name(mount->number, hidden);
    if (detach(mounts, lake_name(mount->lake), err) || detach(mounts, hidden, err) ||
        detach_sides(mounts, mount->lake, err))
        return error_prefix(err, "closing catalog \"%s\"", lake_name(mount->lake));
    pthread_mutex_lock(&mounts->mutex);
    *link = mount->next;
    pthread_mutex_unlock(&mounts->mutex);
    mount_destroy(mount);
    return STATUS_OK;
}

/* The link to the lake's mount, or the NULL that ends the list. */
static struct mount **find_link(struct mounts *mounts, const struct lake *lake) {
    struct mount **link = &mounts->first;
    while (*link && (*link)->lake != lake)
        link = &(*link)->next;
    return link;
}

static enum status add_mount(struct mounts *mounts, struct lake *lake, struct mount **link,
                             struct error *err) {
    struct mount *mount = malloc(sizeof *mount);
    if (!mount)
        return error_no_memory(err);
    *mount = (struct mount){
        .lake = lake_retain(lake), .number = ++mounts->last_number, .shown = inventory_empty()};
    if (attach(mounts, mount, err)) {
        mount_destroy(mount);
        return error_status(err);
    }
    pthread_mutex_lock(&mounts->mutex);
    *link = mount;
    pthread_mutex_unlock(&mounts->mutex);
    return STATUS_OK;
}

static bool is_current(const struct mount *mount) {
    return mount && mount->ready && mount->version == lake_version(mount->lake);
}

static enum status update_mount(struct mounts *mounts, struct lake *lake, struct error *err) {
    struct mount **link = find_link(mounts, lake);
    if (is_current(*link))
        return STATUS_OK;
    /* Read first, so that a change made meanwhile brings another update. */
    uint64_t version = lake_version(lake);
    if ((!*link && add_mount(mounts, lake, link, err)) ||
        (lake_is_streaming(lake) && update_views(mounts, *link, err)))
        return error_prefix(err, "opening catalog \"%s\"", lake_name(lake));
    pthread_mutex_lock(&mounts->mutex);
    (*link)->ready = true;
    (*link)->version = version;
    pthread_mutex_unlock(&mounts->mutex);
    return STATUS_OK;
}

static bool nothing_changed(struct mounts *mounts, struct lake *const *lakes, size_t count) {
    pthread_mutex_lock(&mounts->mutex);
    /* Callers keep to one order as a rule, which spares the search. */
    struct mount *mount = mounts->first;
    size_t matched = 0;
    for (; mount && matched < count; mount = mount->next, matched++)
        if (!is_current(mount->lake == lakes[matched] ? mount : *find_link(mounts, lakes[matched])))
            break;
    pthread_mutex_unlock(&mounts->mutex);
    return !mount && matched == count;
}

static bool is_listed(const struct lake *lake, struct lake *const *lakes, size_t count) {
    while (count > 0 && lakes[count - 1] != lake)
        count--;
    return count > 0;
}

enum status mounts_update(struct mounts *mounts, struct lake *const *lakes, size_t count,
                          struct error *err) {
    if (nothing_changed(mounts, lakes, count))
        return STATUS_OK;
    enum status status = STATUS_OK;
    pthread_mutex_lock(&mounts->updating);
    /* Unmounting comes first, as a new catalog may have a dropped one's name. */
    for (struct mount **link = &mounts->first; !status && *link;) {
        if (is_listed((*link)->lake, lakes, count))
            link = &(*link)->next;
        else
            status = unmount(mounts, link, err);
    }
    for (size_t i = 0; !status && i < count; i++)
        status = update_mount(mounts, lakes[i], err);
    pthread_mutex_unlock(&mounts->updating);
    return status;
}
