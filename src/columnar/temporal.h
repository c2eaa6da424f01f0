/* Dates, times and intervals: their common form, and their text. Any thread. */
#pragma once

#include "columnar/calendar.h"
#include "columnar/type.h"
#include "columnar/zone.h"

#define NANOS_PER_MICRO INT64_C(1000)
#define NANOS_PER_SECOND INT64_C(1000000000)

/* A DATE or timestamp, counted from 1970 in UTC, or a time of day, counted from midnight. */
struct moment {
    int64_t seconds;
    int32_t nanos;        /* never negative */
    int32_t infinite;     /* -1, 0 or 1 */
    int32_t seconds_east; /* of a time of day, or the offset at which to show a TIMESTAMPTZ */
};

enum time_style {
    TIME_STYLE_POSTGRES,
    TIME_STYLE_ISO,
};

enum {
    TEMPORAL_TEXT_SIZE = 96 /* room for whatever a put_ function below writes */
};

static inline bool type_is_time_of_day(enum type_id id) {
    return id >= TYPE_TIME && id <= TYPE_TIMETZ;
}
static inline bool type_is_timestamp(enum type_id id) {
    return id >= TYPE_TIMESTAMP_S && id <= TYPE_TIMESTAMPTZ;
}
static inline bool type_is_on_calendar(enum type_id id) {
    return id == TYPE_DATE || type_is_timestamp(id);
}

/* How many of a time's or timestamp's units make a second. */
int64_t ticks_per_second(enum type_id id);
/* Element i of a buffer of dates, times or timestamps. */
struct moment moment_load(enum type_id id, const void *values, size_t i);
/* False when the type's unit is too coarse or its range too short. */
MUST_CHECK bool moment_store(struct moment moment, enum type_id id, void *out);

/* Between an instant and what the zone's clock reads then. */
struct moment moment_to_local(struct moment instant, struct zone zone);
struct moment moment_from_local(struct moment reading, struct zone zone);

/* Each takes trimmed text, and fails with STATUS_INEXACT or the family of STATUS_BAD_VALUE. */
MUST_CHECK enum status moment_parse(struct bytes text, enum type_id id, struct zone zone,
                                    void *out);
MUST_CHECK enum status interval_parse(struct bytes text, struct interval *out);

/* Each writes at `at`, without a terminator, and returns the end. */
char *put_moment(char *at, struct moment moment, enum type_id id, enum time_style style);
char *put_interval(char *at, struct interval interval, enum time_style style);
/* "HH:MM:SS", with as many digits of hours as it takes, then the fraction. */
char *put_clock(char *at, uint64_t seconds, int32_t nanos);
/* ".25"; nothing for zero. */
char *put_fraction(char *at, int32_t nanos);
