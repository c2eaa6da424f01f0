/* One zone's history, as a TZif file (RFC 8536) records it. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* A change that comes every year, in one of POSIX's three notations. */
struct zone_change {
    enum {
        CHANGE_ON_WEEKDAY,   /* Mm.w.d; week 5 is the last */
        CHANGE_ON_FIXED_DAY, /* Jn, from 1, never counting 29 February */
        CHANGE_ON_DAY,       /* n, from 0 */
    } kind;
    int month, week, day;
    int32_t clock; /* seconds after local midnight, before the change */
};

struct zone_rules {
    const char *name;
    size_t count;
    const int64_t *instants; /* rising */
    const int32_t
        *offsets; /* count + 1: the one before each instant, then the one after the last */

    /* From the last instant on. */
    bool has_summer;
    int32_t winter_east, summer_east;
    struct zone_change summer_start, summer_end;
};

/* Fills all but the name, from `arena`. STATUS_MALFORMED, also for a file with leap seconds. */
MUST_CHECK enum status zone_rules_parse(struct bytes tzif, struct arena *arena,
                                        struct zone_rules *out, struct error *err);
/* A POSIX zone without summer time, whose abbreviation may be missing. */
MUST_CHECK bool zone_parse_fixed(struct bytes text, int32_t *seconds_east);
int32_t zone_rules_offset(const struct zone_rules *rules, int64_t utc);
