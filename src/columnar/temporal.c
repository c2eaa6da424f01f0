#include "columnar/temporal.h"

#include "base/clock.h"

int64_t ticks_per_second(enum type_id id) {
    switch (id) {
    case TYPE_TIMESTAMP_S:
        return 1;
    case TYPE_TIMESTAMP_MS:
        return 1000;
    case TYPE_TIME_NS:
    case TYPE_TIMESTAMP_NS:
        return NANOS_PER_SECOND;
    default:
        return MICROS_PER_SECOND;
    }
}

static inline struct moment from_ticks(int64_t ticks, int64_t per_second) {
    return (struct moment){
        .seconds = divide_down(ticks, per_second),
        .nanos = (int32_t)(remainder_up(ticks, per_second) * (NANOS_PER_SECOND / per_second)),
        .infinite = (ticks == INT64_MAX) - (ticks == -INT64_MAX),
    };
}

struct moment moment_load(enum type_id id, const void *values, size_t i) {
    if (id == TYPE_DATE) {
        int32_t days = ((const int32_t *)values)[i];
        return (struct moment){.seconds = days * SECONDS_PER_DAY,
                               .infinite = (days == INT32_MAX) - (days == -INT32_MAX)};
    }
    if (id == TYPE_TIMETZ) {
        struct timetz time = ((const struct timetz *)values)[i];
        struct moment moment = from_ticks(time.micros, MICROS_PER_SECOND);
        moment.seconds_east = (int32_t)time.seconds_east;
        return moment;
    }
    int64_t ticks = ((const int64_t *)values)[i], per_second = ticks_per_second(id);
    /* The usual unit gets a division by a constant, which is a multiplication. */
    return per_second == MICROS_PER_SECOND ? from_ticks(ticks, MICROS_PER_SECOND)
                                           : from_ticks(ticks, per_second);
}

static bool store_date(struct moment moment, void *out) {
    int64_t days = moment.seconds / SECONDS_PER_DAY;
    if (moment.infinite)
        days = moment.infinite * (int64_t)INT32_MAX;
    else if (moment.nanos != 0 || days * SECONDS_PER_DAY != moment.seconds || days >= INT32_MAX ||
             days <= -INT32_MAX)
        return false;
    memcpy(out, &days, sizeof(int32_t));
    return true;
}

static inline bool to_ticks(struct moment moment, int64_t per_second, int64_t *out) {
    int32_t tick = (int32_t)(NANOS_PER_SECOND / per_second);
    int128 ticks = (int128)moment.seconds * per_second + moment.nanos / tick;
    *out = (int64_t)ticks;
    return moment.nanos % tick == 0 && ticks < INT64_MAX && ticks > -INT64_MAX;
}

bool moment_store(struct moment moment, enum type_id id, void *out) {
    if (id == TYPE_DATE)
        return store_date(moment, out);
    int64_t ticks = moment.infinite * INT64_MAX, per_second = ticks_per_second(id);
    if (!moment.infinite &&
        !(per_second == MICROS_PER_SECOND ? to_ticks(moment, MICROS_PER_SECOND, &ticks)
                                          : to_ticks(moment, per_second, &ticks)))
        return false;
    if (id == TYPE_TIMETZ) {
        memcpy(out, &(struct timetz){ticks, moment.seconds_east}, sizeof(struct timetz));
        return true;
    }
    memcpy(out, &ticks, sizeof ticks);
    return moment.seconds_east == 0;
}

struct moment moment_to_local(struct moment instant, struct zone zone) {
    if (!instant.infinite)
        instant.seconds += zone_offset_at(zone, instant.seconds);
    return instant;
}

struct moment moment_from_local(struct moment reading, struct zone zone) {
    if (!reading.infinite)
        reading.seconds -= zone_offset_of_local(zone, reading.seconds);
    return reading;
}
