#include "sql/session/time_zone.h"

#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include "base/quote.h"
#include "base/thread.h"

enum {
    HOUR = 3600,
    MINUTE = 60,
};

/* DuckDB takes an offset only in whole hours. Each of these places has kept one of the other
 * offsets in use, without summer time, since 1986 or earlier. */
static const char *stand_in(int32_t seconds_east) {
    static const struct {
        int32_t minutes_east;
        const char *name;
    } places[] = {{-570, "Pacific/Marquesas"}, {270, "Asia/Kabul"},  {330, "Asia/Kolkata"},
                  {345, "Asia/Kathmandu"},     {390, "Asia/Yangon"}, {570, "Australia/Darwin"}};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i].minutes_east * MINUTE == seconds_east)
            return places[i].name;
    return NULL;
}

static bool engine_follows(struct zone zone) {
    int32_t east = zone.seconds_east;
    const char *name = zone_name(zone);
    if (name) /* the database's folder holds these too, but they are no zones */
        return strcmp(name, "localtime") != 0 && strcmp(name, "posixrules") != 0 &&
               strncmp(name, "posix/", 6) != 0 && strncmp(name, "right/", 6) != 0;
    return stand_in(east) || (east % HOUR == 0 && east >= -12 * HOUR && east <= 14 * HOUR);
}

void time_zone_write_sql(struct buffer *sql, struct zone zone) {
    const char *name = zone_is_utc(zone) ? "UTC"
                       : zone.rules      ? zone_name(zone)
                                         : stand_in(zone.seconds_east);
    if (name)
        quote_sql_string(sql, name);
    else
        buffer_printf(sql, "'Etc/GMT%+d'", -zone.seconds_east / HOUR);
}

/* A bare number is hours east of UTC, where POSIX's forms count westwards. */
static void respell(const char *text, struct buffer *out) {
    char *end = NULL;
    double hours = strtod(text, &end);
    if (end == text || *end || !(fabs(hours) < 24)) {
        buffer_add_string(out, strcasecmp(text, "Z") == 0 ? "UTC" : text);
        return;
    }
    long minutes = lround(fabs(hours) * 60);
    for (int part = 0; part < 2; part++) {
        buffer_printf(out, "%s%c%02ld", part ? ">" : "<", (hours < 0) == part ? '+' : '-',
                      minutes / 60);
        if (minutes % 60)
            buffer_printf(out, ":%02ld", minutes % 60);
    }
}

enum status time_zone_spell(const char *text, const struct user *user, struct buffer *out,
                            struct error *err) {
    (void)user;
    if (strcasecmp(text, "UTC") == 0) {
        buffer_add_string(out, "UTC");
        return STATUS_OK;
    }
    struct zone zone;
    respell(text, out);
    if (thread_check_may_block(err) || buffer_check(out, err) ||
        zone_find(buffer_bytes(out), &zone, err))
        return error_status(err);
    if (!engine_follows(zone))
        return error_set(err, STATUS_UNSUPPORTED,
                         "queries cannot follow the time zone \"%.64s\"; name a place instead, "
                         "such as 'America/St_Johns'",
                         text);
    if (zone_name(zone)) {
        out->size = 0;
        buffer_add_string(out, zone_name(zone));
    }
    return STATUS_OK;
}

struct zone time_zone_rules(const char *spelled) {
    struct zone zone = {0};
    struct error never;
    if (strcmp(spelled, "UTC") == 0 || zone_find(bytes_of_string(spelled), &zone, &never))
        return (struct zone){0};
    return zone;
}
