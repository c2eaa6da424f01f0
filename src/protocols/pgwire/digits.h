/* The commonest values as text, exactly as text_format spells them but several times faster. Each
 * writes at `at` and returns the end, and may scribble on all of DIGITS_ROOM. Any thread. */
#pragma once

#include <math.h>

#include "base/clock.h"
#include "columnar/numeral.h"
#include "columnar/temporal.h"

enum {
    DIGITS_ROOM = TEMPORAL_TEXT_SIZE,
    MAX_QUICK_SCALE = 8,
    FIRST_PLAIN_DAY = -719162,
    END_OF_PLAIN_DAYS = 2932897,
};

#define EIGHT_DIGITS UINT64_C(100000000)
#define EIGHT_ZEROS UINT64_C(0x3030303030303030)

/* The digits of a number below 10^8, one to a byte, in the order of memory. Each step splits every
 * lane in two at once, dividing by a multiplication and a shift. */
static inline uint64_t spread_digits(uint32_t value) {
    uint64_t fours = value / 10000 | (uint64_t)(value % 10000) << 32;
    uint64_t hundreds = fours * 10486 >> 20 & UINT64_C(0x0000007F0000007F);
    uint64_t twos = hundreds | (fours - 100 * hundreds) << 16;
    uint64_t tens = twos * 103 >> 10 & UINT64_C(0x000F000F000F000F);
    return tens | (twos - 10 * tens) << 8;
}

static inline char *put_spread(char *at, uint64_t digits, int count) {
    digits |= EIGHT_ZEROS;
    memcpy(at, &digits, sizeof digits);
    return at + count;
}

/* Below 10^8. */
static inline char *put_short(char *at, uint32_t value) {
    uint64_t digits = spread_digits(value);
    int zeros = __builtin_ctzll(digits | UINT64_C(1) << 56) / 8;
    return put_spread(at, digits >> 8 * zeros, 8 - zeros);
}

static inline char *put_unsigned(char *at, uint64_t value) {
    if (value < EIGHT_DIGITS)
        return put_short(at, (uint32_t)value);
    uint64_t upper = value / EIGHT_DIGITS;
    if (upper < EIGHT_DIGITS) {
        at = put_short(at, (uint32_t)upper);
    } else {
        at = put_short(at, (uint32_t)(upper / EIGHT_DIGITS));
        at = put_spread(at, spread_digits((uint32_t)(upper % EIGHT_DIGITS)), 8);
    }
    return put_spread(at, spread_digits((uint32_t)(value % EIGHT_DIGITS)), 8);
}

static inline char *put_integer(char *at, int64_t value) {
    *at = '-';
    return put_unsigned(at + (value < 0), value < 0 ? -(uint64_t)value : (uint64_t)value);
}

/* ".25" for 250000; nothing for zero. */
static inline char *put_millionths(char *at, uint32_t millionths) {
    if (millionths == 0)
        return at;
    uint64_t digits = spread_digits(millionths) >> 16;
    *at = '.';
    return put_spread(at + 1, digits, 8 - __builtin_clzll(digits) / 8);
}

/* Measurements and prices have few places. No two decimals of 15 digits share a double, so one that
 * reads back as the value is its shortest spelling. Below 10^-4 that takes an exponent. */
static inline char *put_double(char *at, double value) {
    double size = fabs(value);
    bool plain = size >= 1e-4 && size < 1e9;
    int64_t millionths = plain ? (int64_t)(size * 1e6 + 0.5) : 0;
    if (!plain || (double)millionths / 1e6 != size)
        return put_real(at, value, TYPE_DOUBLE);
    *at = '-';
    at = put_unsigned(at + (value < 0), (uint64_t)millionths / 1000000);
    return put_millionths(at, (uint32_t)((uint64_t)millionths % 1000000));
}

/* A DECIMAL, where `unit` is 10^scale. */
static inline char *put_scaled(char *at, int64_t value, int scale, uint32_t unit) {
    uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;
    uint64_t whole = size <= UINT32_MAX ? (uint32_t)size / unit : size / unit; /* twice as fast */
    *at = '-';
    at = put_unsigned(at + (value < 0), whole);
    if (scale == 0)
        return at;
    *at = '.';
    uint64_t digits = spread_digits((uint32_t)(size - whole * unit));
    return put_spread(at + 1, digits >> 8 * (MAX_QUICK_SCALE - scale), scale);
}

/* The years 1 to 9999, whose dates all have one length. */
static inline bool is_plain_day(int64_t days) {
    return days >= FIRST_PLAIN_DAY && days < END_OF_PLAIN_DAYS;
}

static inline bool is_plain_timestamp(int64_t micros) {
    return micros >= FIRST_PLAIN_DAY * MICROS_PER_DAY &&
           micros < END_OF_PLAIN_DAYS * MICROS_PER_DAY;
}

static inline char *put_day(char *at, int64_t days) {
    struct date date = date_of(days);
    uint64_t digits = spread_digits((uint32_t)(date.year * 10000 + date.month * 100L + date.day));
    *put_spread(at, digits, 4) = '-';
    *put_spread(at + strlen("2000-"), digits >> 32, 2) = '-';
    return put_spread(at + strlen("2000-01-"), digits >> 48, 2);
}

/* Neighbouring rows tend to share a day. Zero-initialise it. */
struct last_day {
    int64_t start, end; /* in microseconds */
    char text[sizeof "2000-01-" + sizeof(uint64_t)];
};

/* A plain one, without a zone. */
static inline char *put_timestamp(char *at, int64_t micros, struct last_day *day) {
    if (micros < day->start || micros >= day->end) {
        int64_t days = divide_down(micros, MICROS_PER_DAY);
        day->start = days * MICROS_PER_DAY;
        day->end = day->start + MICROS_PER_DAY;
        *put_day(day->text, days) = ' ';
    }
    at = mempcpy(at, day->text, strlen("2000-01-01 "));
    uint64_t since = (uint64_t)(micros - day->start);
    uint32_t seconds = (uint32_t)(since / MICROS_PER_SECOND);
    /* HH0MM0SS, in which two zeros become colons. */
    uint64_t clock =
        spread_digits(seconds / 3600 * 1000000 + seconds / 60 % 60 * 1000 + seconds % 60);
    at = put_spread(at, clock | (uint64_t)(':' - '0') << 16 | (uint64_t)(':' - '0') << 40, 8);
    return put_millionths(at, (uint32_t)(since % MICROS_PER_SECOND));
}
