/* Dates, times and timestamps as text, in the proleptic Gregorian calendar. */
#include <time.h>

#include "columnar/numeral.h"
#include "columnar/scanner.h"
#include "columnar/temporal.h"

enum {
    MAX_OFFSET_HOURS = 15,
    MAX_YEAR_DIGITS = 9,
    NANO_DIGITS = 9,
};

/* Reading */

static struct date scan_date(struct reader *r) {
    bool negative = scan_minus(r);
    struct date date = {.year = scan_digits(r, 4, MAX_YEAR_DIGITS) * (negative ? -1 : 1)};
    uint8_t separator = scan_peek(r) == '/' ? '/' : '-';
    r->failed |= !scan_char(r, separator);
    date.month = (int)scan_digits(r, 1, 2);
    r->failed |= !scan_char(r, separator);
    date.day = (int)scan_digits(r, 1, 2);
    return date;
}

/* What is wrong with a well-formed clock: a field's range, or a fraction below a nanosecond. */
static enum status scan_clock(struct reader *r, struct moment *out) {
    static const int32_t scales[] = {0,     100000000, 10000000, 1000000, 100000,
                                     10000, 1000,      100,      10,      1};
    bool exact = true;
    int64_t hour = scan_digits(r, 1, 2), second = 0;
    r->failed |= !scan_char(r, ':');
    int64_t minute = scan_digits(r, 2, 2);
    if (scan_char(r, ':')) {
        second = scan_digits(r, 2, 2);
        if (scan_char(r, '.')) {
            size_t before = r->left;
            out->nanos = (int32_t)scan_digits(r, 1, NANO_DIGITS);
            out->nanos *= scales[before - r->left];
            while (ascii_is_digit(scan_peek(r)))
                exact &= scan_digits(r, 1, 1) == 0;
        }
    }
    out->seconds = (hour * 60 + minute) * 60 + second;
    if (minute > 59 || second > 59 || out->seconds + (out->nanos > 0) > SECONDS_PER_DAY)
        return STATUS_DATETIME_OVERFLOW;
    return exact ? STATUS_OK : STATUS_INEXACT;
}

/* False when there is none. Sets *east, which starts at 0. */
static bool scan_offset(struct reader *r, int32_t *east) {
    scan_spaces(r);
    if (scan_peek(r) != '+' && scan_peek(r) != '-')
        return r->left > 0 && (scan_word(r, "Z") || scan_word(r, "UTC") || scan_word(r, "GMT"));
    bool west = scan_minus(r);
    int64_t hours = scan_digits(r, 1, 2), minutes = 0, seconds = 0;
    if (scan_char(r, ':') || ascii_is_digit(scan_peek(r)))
        minutes = scan_digits(r, 2, 2);
    if (scan_char(r, ':'))
        seconds = scan_digits(r, 2, 2);
    r->failed |= hours > MAX_OFFSET_HOURS || minutes > 59 || seconds > 59;
    *east = (int32_t)((hours * 60 + minutes) * 60 + seconds) * (west ? -1 : 1);
    return true;
}

static bool parse_special(struct bytes text, struct moment *out) {
    struct reader r = reader_of(text);
    bool negative = scan_minus(&r);
    if (scan_word(&r, "infinity") && reader_finished(&r))
        out->infinite = negative ? -1 : 1;
    return out->infinite || bytes_is_nocase(text, "epoch");
}

static enum status parse_on_calendar(struct bytes text, enum type_id id, struct zone zone,
                                     struct moment *out) {
    struct reader r = reader_of(text);
    struct date date = scan_date(&r);
    if (r.failed)
        return parse_special(text, out) ? STATUS_OK : STATUS_BAD_DATETIME;
    scan_spaces(&r);
    bool before_era = scan_peek(&r) == '(' && scan_word(&r, "(BC)"); /* where DuckDB puts it */
    scan_spaces(&r);
    bool timed = scan_char(&r, 'T') || scan_char(&r, 't') || ascii_is_digit(scan_peek(&r));
    enum status status = timed ? scan_clock(&r, out) : STATUS_OK;
    int32_t east = 0;
    bool has_offset = scan_offset(&r, &east);
    scan_spaces(&r);
    if (r.left > 0 && !before_era && !scan_word(&r, "AD"))
        before_era = scan_word(&r, "BC");
    if (before_era) {
        r.failed |= date.year < 1;
        date.year = 1 - date.year;
    }
    if (!reader_finished(&r))
        return STATUS_BAD_DATETIME;
    if (!date_exists(date))
        return STATUS_DATETIME_OVERFLOW;
    /* JDBC and Node.js send a date with the client's offset, which does not make it another day. */
    bool only_date = id == TYPE_DATE && out->seconds == 0 && out->nanos == 0;
    out->seconds += days_of(date) * SECONDS_PER_DAY;
    if (has_offset && !only_date) {
        out->seconds -= east;
        if (id != TYPE_TIMESTAMPTZ)
            *out = moment_to_local(*out, zone);
    } else if (id == TYPE_TIMESTAMPTZ && !zone_is_utc(zone)) {
        *out = moment_from_local(*out, zone);
    }
    return status;
}

static int32_t current_offset(struct zone zone) {
    return zone_offset_at(zone, time(NULL));
}

static enum status parse_time_of_day(struct bytes text, enum type_id id, struct zone zone,
                                     struct moment *out) {
    struct reader r = reader_of(text);
    enum status status = scan_clock(&r, out);
    bool has_offset = scan_offset(&r, &out->seconds_east);
    if (id == TYPE_TIMETZ && !has_offset)
        out->seconds_east = current_offset(zone);
    /* JDBC sends a local time with the offset that the client's zone had in 1970, or has now. */
    else if (id != TYPE_TIMETZ && out->seconds_east != 0 &&
             (out->seconds_east == zone_offset_at(zone, 0) ||
              out->seconds_east == current_offset(zone)))
        out->seconds_east = 0;
    return reader_finished(&r) ? status : STATUS_BAD_DATETIME;
}

enum status moment_parse(struct bytes text, enum type_id id, struct zone zone, void *out) {
    struct moment moment = {0};
    enum status status = type_is_time_of_day(id) ? parse_time_of_day(text, id, zone, &moment)
                                                 : parse_on_calendar(text, id, zone, &moment);
    return status || moment_store(moment, id, out) ? status : STATUS_INEXACT;
}

/* Writing */

static char *put_two_after(char *at, char separator, unsigned value) {
    at[0] = separator;
    at[1] = (char)('0' + value / 10);
    at[2] = (char)('0' + value % 10);
    return at + 3;
}

char *put_fraction(char *at, int32_t nanos) {
    if (nanos == 0)
        return at;
    *at++ = '.';
    at = put_padded(at, (uint64_t)nanos, NANO_DIGITS);
    while (at[-1] == '0')
        at--;
    return at;
}

char *put_clock(char *at, uint64_t seconds, int32_t nanos) {
    at = put_padded(at, seconds / 3600, 2);
    at = put_two_after(at, ':', (unsigned)(seconds / 60 % 60));
    at = put_two_after(at, ':', (unsigned)(seconds % 60));
    return put_fraction(at, nanos);
}

static char *put_offset(char *at, int32_t east, enum time_style style) {
    unsigned seconds = (unsigned)(east < 0 ? -east : east);
    at = put_two_after(at, east < 0 ? '-' : '+', seconds / 3600);
    if (seconds % 3600 != 0 || style == TIME_STYLE_ISO)
        at = put_two_after(at, ':', seconds / 60 % 60);
    return seconds % 60 != 0 ? put_two_after(at, ':', seconds % 60) : at;
}

static char *put_date(char *at, struct date date, enum time_style style) {
    if (style == TIME_STYLE_POSTGRES && date.year < 1)
        date.year = 1 - date.year;
    else if (style == TIME_STYLE_ISO && (date.year < 0 || date.year > 9999))
        *at++ = date.year < 0 ? '-' : '+';
    at = put_padded(at, (uint64_t)(date.year < 0 ? -date.year : date.year), 4);
    at = put_two_after(at, '-', (unsigned)date.month);
    return put_two_after(at, '-', (unsigned)date.day);
}

char *put_moment(char *at, struct moment moment, enum type_id id, enum time_style style) {
    if (type_is_time_of_day(id)) {
        at = put_clock(at, (uint64_t)moment.seconds, moment.nanos);
        return id == TYPE_TIMETZ ? put_offset(at, moment.seconds_east, style) : at;
    }
    if (moment.infinite)
        return put_text(at, moment.infinite < 0 ? "-infinity" : "infinity");
    moment.seconds += moment.seconds_east;
    struct date date = date_of(divide_down(moment.seconds, SECONDS_PER_DAY));
    at = put_date(at, date, style);
    if (id != TYPE_DATE) {
        *at++ = style == TIME_STYLE_ISO ? 'T' : ' ';
        at = put_clock(at, (uint64_t)remainder_up(moment.seconds, SECONDS_PER_DAY), moment.nanos);
    }
    if (id == TYPE_TIMESTAMPTZ)
        at = put_offset(at, moment.seconds_east, style);
    return style == TIME_STYLE_POSTGRES && date.year < 1 ? put_text(at, " BC") : at;
}
