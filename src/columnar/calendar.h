/* The proleptic Gregorian calendar, in days since 1970. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SECONDS_PER_DAY INT64_C(86400)

enum {
    DAYS_PER_ERA = 146097,  /* 400 years */
    DAYS_TO_EPOCH = 719468, /* from 1 March of the year 0 */
};

/* divisor is positive. */
static inline int64_t divide_down(int64_t value, int64_t divisor) {
    return value / divisor - (value % divisor < 0);
}
static inline int64_t remainder_up(int64_t value, int64_t divisor) {
    return value % divisor + (value % divisor < 0 ? divisor : 0);
}

/* The year 0 is 1 BC. */
struct date {
    int64_t year;
    int month, day;
};

/* Both directions count years from March, which puts the leap day last. */
static inline int64_t days_of(struct date date) {
    int64_t year = date.year - (date.month <= 2), era = divide_down(year, 400);
    unsigned in_era = (unsigned)(year - era * 400), month = (unsigned)(date.month + 9) % 12;
    unsigned days = in_era * 365 + in_era / 4 - in_era / 100 + (153 * month + 2) / 5;
    return era * DAYS_PER_ERA + days + date.day - 1 - DAYS_TO_EPOCH;
}

static inline struct date date_of(int64_t days) {
    int64_t era = divide_down(days + DAYS_TO_EPOCH, DAYS_PER_ERA);
    unsigned day = (unsigned)(days + DAYS_TO_EPOCH - era * DAYS_PER_ERA);
    unsigned year = (day - day / 1460 + day / 36524 - day / (DAYS_PER_ERA - 1)) / 365;
    day -= year * 365 + year / 4 - year / 100;
    unsigned month = (5 * day + 2) / 153;
    return (struct date){era * 400 + year + (month >= 10), (int)(month + 2) % 12 + 1,
                         (int)(day - (153 * month + 2) / 5) + 1};
}

static inline bool date_exists(struct date date) {
    static const int lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (date.month < 1 || date.month > 12 || date.day < 1 || date.day > lengths[date.month - 1])
        return false;
    return date.month != 2 || date.day < 29 ||
           (date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0));
}
