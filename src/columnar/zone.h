/* Time zones, from the system's time zone database. Times are seconds since 1970. Any thread. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* A plain value, which is UTC when zeroed. */
struct zone {
    const struct zone_rules *rules; /* lives as long as the process; NULL for a fixed offset */
    int32_t seconds_east;           /* the fixed offset */
};

/* A name in the database, in any case ("europe/berlin"), or a fixed offset as POSIX spells it, with
 * west positive ("UTC+3", "<+05:30>-05:30", "-02:00"). STATUS_INVALID for anything else. The first
 * use of a name reads a small file under $TZDIR, or else /usr/share/zoneinfo; UTC needs none. */
MUST_CHECK enum status zone_find(struct bytes name, struct zone *out, struct error *err);
/* As the database spells it, "Europe/Berlin"; NULL for a fixed offset. */
const char *zone_name(struct zone zone);

/* Seconds east of UTC at an instant. */
int32_t zone_offset_at(struct zone zone, int64_t utc);
/* The same for a reading of the local clock. As in PostgreSQL and DuckDB, a reading that was
 * skipped takes the offset from before the change, and a repeated one that from after it. */
int32_t zone_offset_of_local(struct zone zone, int64_t local);

static inline bool zone_is_utc(struct zone zone) {
    return !zone.rules && zone.seconds_east == 0;
}
