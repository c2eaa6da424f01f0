/* Finding zones by name. Each file is read once and kept: the database has only some hundreds. */
#include "columnar/zone.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/fs.h"
#include "base/thread.h"
#include "columnar/calendar.h"
#include "columnar/zone_rules.h"

enum {
    MAX_NAME_SIZE = 64
};

struct known_zone {
    struct known_zone *next;
    struct arena arena;
    struct zone_rules rules;
};

/* Held while a zone is loaded. The list is read without it, so that no event loop waits. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct known_zone *_Atomic known;

/* Adds "/" and the entry of the folder `path` that has this name in some case. Only listed entries
 * reach the path, so no name leads out of the database. */
static enum status descend(struct buffer *path, struct bytes name, struct error *err) {
    struct buffer listing = {0};
    const char *folder = buffer_string(path);
    enum status status =
        path->failed ? error_no_memory(err) : fs_list(fs_system(), folder, &listing, err);
    const char *found = NULL;
    for (struct reader r = reader_of(buffer_bytes(&listing)); !status && !found && r.left > 0;) {
        const char *entry = read_string(&r);
        if (entry[0] != '.' && bytes_is_nocase(name, entry))
            found = entry;
    }
    if (found)
        buffer_printf(path, "/%s", found);
    buffer_free(&listing);
    if (!status && !found)
        return error_set(err, STATUS_NOT_FOUND, "the time zone database does not list it");
    return status ? status : buffer_check(path, err);
}

static enum status locate(struct buffer *path, struct bytes name, struct error *err) {
    for (const uint8_t *slash; (slash = memchr(name.data, '/', name.size));) {
        size_t size = (size_t)(slash - name.data);
        if (descend(path, bytes_of(name.data, size), err))
            return error_status(err);
        name = bytes_of(slash + 1, name.size - size - 1);
    }
    return descend(path, name, err);
}

static enum status load(struct bytes name, struct known_zone *zone, struct error *err) {
    const char *folder = getenv("TZDIR");
    struct buffer path = {0}, file = {0};
    buffer_add_string(&path, folder && *folder ? folder : "/usr/share/zoneinfo");
    enum status status = locate(&path, name, err);
    if (!status)
        status = fs_load(fs_system(), buffer_string(&path), &file, err);
    if (!status)
        status = zone_rules_parse(buffer_bytes(&file), &zone->arena, &zone->rules, err);
    if (!status) {
        struct bytes spelled = bytes_of(path.data + path.size - name.size, name.size);
        if (!(zone->rules.name = arena_string(&zone->arena, spelled)))
            status = error_no_memory(err);
    }
    buffer_free(&path);
    buffer_free(&file);
    return status;
}

static struct known_zone *find_known(struct bytes name) {
    struct known_zone *zone = known;
    while (zone && !bytes_is_nocase(name, zone->rules.name))
        zone = zone->next;
    return zone;
}

static enum status find_locked(struct bytes name, struct zone *out, struct error *err) {
    struct known_zone *zone = find_known(name);
    if (!zone) {
        if (!(zone = calloc(1, sizeof *zone)))
            return error_no_memory(err);
        if (load(name, zone, err)) {
            arena_free(&zone->arena);
            free(zone);
            return error_status(err);
        }
        zone->next = known;
        known = zone;
    }
    *out = (struct zone){.rules = &zone->rules};
    return STATUS_OK;
}

enum status zone_find(struct bytes name, struct zone *out, struct error *err) {
    if (name.size == 0 || name.size > MAX_NAME_SIZE)
        return error_set(err, STATUS_INVALID, "a time zone's name has 1 to %d bytes",
                         MAX_NAME_SIZE);
    int32_t east = 0;
    if (bytes_is_nocase(name, "UTC") || zone_parse_fixed(name, &east)) {
        *out = (struct zone){.seconds_east = east};
        return STATUS_OK;
    }
    const struct known_zone *zone = find_known(name);
    if (zone) {
        *out = (struct zone){.rules = &zone->rules};
        return STATUS_OK;
    }
    if (thread_check_may_block(err))
        return error_status(err);
    pthread_mutex_lock(&mutex);
    enum status status = find_locked(name, out, err);
    pthread_mutex_unlock(&mutex);
    if (!status || status == STATUS_NO_MEMORY || status == STATUS_BUSY)
        return status;
    return error_set(err, STATUS_INVALID, "time zone \"%.*s\" is not recognized: %s",
                     BYTES_ARG(name), err->message);
}

const char *zone_name(struct zone zone) {
    return zone.rules ? zone.rules->name : NULL;
}

int32_t zone_offset_at(struct zone zone, int64_t utc) {
    return zone.rules ? zone_rules_offset(zone.rules, utc) : zone.seconds_east;
}

/* No offset reaches a day, and no zone has changed twice within two. */
int32_t zone_offset_of_local(struct zone zone, int64_t local) {
    int32_t before = zone_offset_at(zone, local - SECONDS_PER_DAY);
    int32_t after = zone_offset_at(zone, local + SECONDS_PER_DAY);
    return before == after || zone_offset_at(zone, local - after) == after ? after : before;
}
