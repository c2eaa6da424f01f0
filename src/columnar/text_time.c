/* Dates, times and timestamps as text, in the proleptic Gregorian calendar. */
#include "columnar/numeral.h"
#include "columnar/scanner.h"
#include "columnar/temporal.h"

enum {
    DAYS_PER_ERA = 146097,  /* 400 years */
    DAYS_TO_EPOCH = 719468, /* from 1 March of the year 0 */
    MAX_OFFSET_HOURS = 15,
    MAX_YEAR_DIGITS = 9,
    NANO_DIGITS = 9,
};

/* The year 0 is 1 BC. */
struct date {
    int64_t year;
    int month, day;
};

/* Both directions count years from March, which puts the leap day last. */
static int64_t days_of(struct date date) {
    int64_t year = date.year - (date.month <= 2), era = divide_down(year, 400);
    unsigned in_era = (unsigned)(year - era * 400), month = (unsigned)(date.month + 9) % 12;
    unsigned days = in_era * 365 + in_era / 4 - in_era / 100 + (153 * month + 2) / 5;
    return era * DAYS_PER_ERA + days + date.day - 1 - DAYS_TO_EPOCH;
}

static struct date date_of(int64_t days) {
    int64_t era = divide_down(days + DAYS_TO_EPOCH, DAYS_PER_ERA);
    unsigned day = (unsigned)(days + DAYS_TO_EPOCH - era * DAYS_PER_ERA);
    unsigned year = (day - day / 1460 + day / 36524 - day / (DAYS_PER_ERA - 1)) / 365;
    day -= year * 365 + year / 4 - year / 100;
    unsigned month = (5 * day + 2) / 153;
    return (struct date){era * 400 + year + (month >= 10), (int)(month + 2) % 12 + 1,
                         (int)(day - (153 * month + 2) / 5) + 1};
}

static bool date_exists(struct date date) {
    static const int lengths[] = {31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31};
    if (date.month < 1 || date.month > 12 || date.day < 1 || date.day > lengths[date.month - 1])
        return false;
    return date.month != 2 || date.day < 29 ||
           (date.year % 4 == 0 && (date.year % 100 != 0 || date.year % 400 == 0));
}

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

/* False if the fraction goes below a nanosecond. */
static bool scan_clock(struct reader *r, struct moment *out) {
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
    r->failed |= minute > 59 || second > 59 || out->seconds + (out->nanos > 0) > SECONDS_PER_DAY;
    return exact;
}

/* Seconds east of UTC; 0 when there is no offset. */
static int32_t scan_offset(struct reader *r) {
    scan_spaces(r);
    if (r->left == 0 || scan_char(r, 'Z') || scan_char(r, 'z'))
        return 0;
    if (scan_peek(r) != '+' && scan_peek(r) != '-') {
        if (!scan_word(r, "UTC"))
            scan_word(r, "GMT");
        return 0;
    }
    bool west = scan_minus(r);
    int64_t hours = scan_digits(r, 1, 2), minutes = 0, seconds = 0;
    if (scan_char(r, ':') || ascii_is_digit(scan_peek(r)))
        minutes = scan_digits(r, 2, 2);
    if (scan_char(r, ':'))
        seconds = scan_digits(r, 2, 2);
    r->failed |= hours > MAX_OFFSET_HOURS || minutes > 59 || seconds > 59;
    return (int32_t)((hours * 60 + minutes) * 60 + seconds) * (west ? -1 : 1);
}

static bool parse_special(struct bytes text, struct moment *out) {
    struct reader r = reader_of(text);
    bool negative = scan_minus(&r);
    if (scan_word(&r, "infinity") && reader_finished(&r))
        out->infinite = negative ? -1 : 1;
    return out->infinite || bytes_is_nocase(text, "epoch");
}

static enum status parse_on_calendar(struct bytes text, enum type_id id, struct moment *out) {
    struct reader r = reader_of(text);
    struct date date = scan_date(&r);
    if (r.failed)
        return parse_special(text, out) ? STATUS_OK : STATUS_BAD_VALUE;
    scan_spaces(&r);
    bool before_era = scan_peek(&r) == '(' && scan_word(&r, "(BC)"); /* where DuckDB puts it */
    scan_spaces(&r);
    bool timed = scan_char(&r, 'T') || scan_char(&r, 't') || ascii_is_digit(scan_peek(&r));
    bool exact = !timed || scan_clock(&r, out);
    int32_t east = scan_offset(&r);
    scan_spaces(&r);
    if (r.left > 0 && !before_era && !scan_word(&r, "AD"))
        before_era = scan_word(&r, "BC");
    if (before_era) {
        r.failed |= date.year < 1;
        date.year = 1 - date.year;
    }
    if (!reader_finished(&r) || !date_exists(date))
        return STATUS_BAD_VALUE;
    /* JDBC sends a date with the client's offset, which does not make it another day. */
    out->seconds += days_of(date) * SECONDS_PER_DAY - (timed || id != TYPE_DATE ? east : 0);
    return exact ? STATUS_OK : STATUS_INEXACT;
}

static enum status parse_time_of_day(struct bytes text, struct moment *out) {
    struct reader r = reader_of(text);
    bool exact = scan_clock(&r, out);
    out->seconds_east = scan_offset(&r);
    if (!reader_finished(&r))
        return STATUS_BAD_VALUE;
    return exact ? STATUS_OK : STATUS_INEXACT;
}

enum status moment_parse(struct bytes text, enum type_id id, void *out) {
    struct moment moment = {0};
    enum status status = type_is_time_of_day(id) ? parse_time_of_day(text, &moment)
                                                 : parse_on_calendar(text, id, &moment);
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
    struct date date = date_of(divide_down(moment.seconds, SECONDS_PER_DAY));
    at = put_date(at, date, style);
    if (id != TYPE_DATE) {
        *at++ = style == TIME_STYLE_ISO ? 'T' : ' ';
        at = put_clock(at, (uint64_t)remainder_up(moment.seconds, SECONDS_PER_DAY), moment.nanos);
    }
    if (id == TYPE_TIMESTAMPTZ)
        at = put_offset(at, 0, style);
    return style == TIME_STYLE_POSTGRES && date.year < 1 ? put_text(at, " BC") : at;
}
