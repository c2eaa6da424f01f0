/* Intervals as text: PostgreSQL's "1 year 2 mons 04:05:06" and ISO 8601's "P1Y2MT4H5M6S". */
#include "base/clock.h"
#include "columnar/numeral.h"
#include "columnar/scanner.h"
#include "columnar/temporal.h"

#define MICROS_PER_MINUTE (60 * MICROS_PER_SECOND)
#define MICROS_PER_HOUR (60 * MICROS_PER_MINUTE)

enum part {
    MONTHS,
    DAYS,
    MICROS,
    PART_COUNT
};

struct unit {
    enum part part;
    int64_t size;
    const char *names[5]; /* each also with an "s" */
};

static const struct unit units[] = {
    {MONTHS, 12000, {"millennium", "millennia", "mil"}},
    {MONTHS, 1200, {"century", "centuries"}},
    {MONTHS, 120, {"decade", "dec"}},
    {MONTHS, 12, {"year", "yr", "y"}},
    {MONTHS, 3, {"quarter"}},
    {MONTHS, 1, {"month", "mon"}},
    {DAYS, 7, {"week", "w"}},
    {DAYS, 1, {"day", "d"}},
    {MICROS, MICROS_PER_HOUR, {"hour", "hr", "h"}},
    {MICROS, MICROS_PER_MILLI, {"millisecond", "msec", "ms"}}, /* before the plural of "m" */
    {MICROS, MICROS_PER_MINUTE, {"minute", "min", "m"}},
    {MICROS, MICROS_PER_SECOND, {"second", "sec", "s"}},
    {MICROS, 1, {"microsecond", "usec", "us"}},
};

struct sum {
    int128 parts[PART_COUNT];
    bool inexact;
};

static const struct unit *find_unit(struct bytes word) {
    for (size_t i = 0; i < COUNT_OF(units); i++)
        for (const char *const *name = units[i].names; *name; name++) {
            struct reader r = reader_of(word);
            if (scan_word(&r, *name) && (r.left == 0 || (r.left == 1 && scan_word(&r, "s"))))
                return &units[i];
        }
    return NULL;
}

/* As in PostgreSQL, part of a month is days (of 30), and part of a day is hours (of 24). */
static void add_amount(struct sum *sum, struct numeral amount, enum part part, int64_t size) {
    uint128 billionths;
    if (!numeral_scale(&amount, 9, &billionths) || billionths > (uint128)1 << 94) {
        sum->inexact = true;
        return;
    }
    int128 rest = (int128)billionths * (amount.negative ? -size : size);
    bool spills = part != MONTHS || size == 1;
    for (; part < PART_COUNT && !sum->inexact; part++) {
        sum->parts[part] += rest / NANOS_PER_SECOND;
        rest %= NANOS_PER_SECOND;
        sum->inexact = rest != 0 && (part == MICROS || !spills);
        rest *= part == MONTHS ? 30 : MICROS_PER_DAY;
    }
}

static struct numeral scan_amount(struct reader *r) {
    const uint8_t *start = r->at;
    scan_minus(r);
    while (!r->failed && (ascii_is_digit(scan_peek(r)) || scan_peek(r) == '.'))
        read_bytes(r, 1);
    struct numeral amount = {0};
    r->failed |= numeral_parse(bytes_of(start, (size_t)(r->at - start)), &amount) != STATUS_OK;
    return amount;
}

static struct bytes scan_letters(struct reader *r) {
    size_t size = 0;
    while (size < r->left && (r->at[size] | 0x20) >= 'a' && (r->at[size] | 0x20) <= 'z')
        size++;
    return read_bytes(r, size);
}

/* What follows "hours:", which takes the hours' sign. */
static void scan_clock_rest(struct reader *r, struct sum *sum, struct numeral hours) {
    struct numeral minutes = numeral_of(scan_digits(r, 1, 2), 0), seconds = {0};
    if (scan_char(r, ':')) {
        struct reader ahead = *r;
        r->failed |= scan_digits(&ahead, 1, 3) > 59 || ahead.failed;
        seconds = scan_amount(r);
    }
    r->failed |= minutes.digits > 59 || hours.exponent != 0;
    /* Else the end of "1:02.5" would pass for another amount. */
    r->failed |= ascii_is_digit(scan_peek(r)) || scan_peek(r) == '.';
    minutes.negative = seconds.negative = hours.negative;
    add_amount(sum, hours, MICROS, MICROS_PER_HOUR);
    add_amount(sum, minutes, MICROS, MICROS_PER_MINUTE);
    add_amount(sum, seconds, MICROS, MICROS_PER_SECOND);
}

/* Returns whether it ended in "ago". */
static bool scan_postgres(struct reader *r, struct sum *sum) {
    scan_char(r, '@');
    scan_spaces(r);
    const char *last_unit = "s"; /* if it is left out */
    do {
        struct numeral amount = scan_amount(r);
        if (scan_char(r, ':')) {
            scan_clock_rest(r, sum, amount);
            last_unit = "";
        } else {
            scan_spaces(r);
            const struct unit *unit =
                find_unit(r->left ? scan_letters(r) : bytes_of_string(last_unit));
            r->failed |= !unit;
            if (unit)
                add_amount(sum, amount, unit->part, unit->size);
        }
        scan_char(r, ',');
        scan_spaces(r);
        if (scan_word(r, "ago"))
            return true;
    } while (r->left > 0 && !r->failed);
    return false;
}

static void scan_iso(struct reader *r, struct sum *sum) {
    bool timed = false;
    do {
        timed = timed || scan_char(r, 'T');
        struct numeral amount = scan_amount(r);
        struct bytes letter = read_bytes(r, 1);
        const struct unit *unit =
            find_unit(!timed && bytes_is(letter, "M") ? bytes_of_string("month") : letter);
        r->failed |= !unit || timed != (unit->part == MICROS);
        if (!r->failed)
            add_amount(sum, amount, unit->part, unit->size);
    } while (r->left > 0 && !r->failed);
}

enum status interval_parse(struct bytes text, struct interval *out) {
    if (text.size == 0)
        return STATUS_BAD_DATETIME;
    struct reader r = reader_of(text);
    struct sum sum = {0};
    bool negative = scan_word(&r, "-P");
    if (negative || scan_char(&r, 'P'))
        scan_iso(&r, &sum);
    else
        negative = scan_postgres(&r, &sum);
    if (!reader_finished(&r))
        return STATUS_BAD_DATETIME;
    for (size_t i = 0; negative && i < PART_COUNT; i++)
        sum.parts[i] = -sum.parts[i];
    *out = (struct interval){(int32_t)sum.parts[MONTHS], (int32_t)sum.parts[DAYS],
                             (int64_t)sum.parts[MICROS]};
    bool fits = out->months == sum.parts[MONTHS] && out->days == sum.parts[DAYS] &&
                out->micros == sum.parts[MICROS];
    return fits && !sum.inexact ? STATUS_OK : STATUS_INEXACT;
}

static uint64_t whole_seconds(int64_t micros) {
    return (uint64_t)numeral_of(micros / MICROS_PER_SECOND, 0).digits;
}

static int32_t fraction_nanos(int64_t micros) {
    return (int32_t)(numeral_of(micros % MICROS_PER_SECOND, 0).digits * NANOS_PER_MICRO);
}

static char *put_postgres(char *at, struct interval interval) {
    const int32_t amounts[] = {interval.months / 12, interval.months % 12, interval.days};
    const char *const names[] = {" year", " mon", " day"};
    const char *separator = ""; /* after a negative part, a positive one shows its sign */
    for (size_t i = 0; i < COUNT_OF(amounts); i++) {
        if (amounts[i] == 0)
            continue;
        at = put_text(at, *separator && amounts[i] < 0 ? " " : separator);
        at = put_text(put_decimal(at, amounts[i], 0), names[i]);
        if (amounts[i] != 1)
            *at++ = 's';
        separator = amounts[i] < 0 ? " +" : " ";
    }
    if (interval.micros == 0 && *separator)
        return at;
    if (interval.micros < 0)
        separator = *separator ? " -" : "-";
    return put_clock(put_text(at, separator), whole_seconds(interval.micros),
                     fraction_nanos(interval.micros));
}

static char *put_iso_part(char *at, int64_t amount, const char *letter) {
    return amount == 0 ? at : put_text(put_decimal(at, amount, 0), letter);
}

static char *put_iso(char *at, struct interval interval) {
    *at++ = 'P';
    at = put_iso_part(at, interval.months / 12, "Y");
    at = put_iso_part(at, interval.months % 12, "M");
    at = put_iso_part(at, interval.days, "D");
    if (interval.micros == 0)
        return interval.months || interval.days ? at : put_text(at, "T0S");
    *at++ = 'T';
    at = put_iso_part(at, interval.micros / MICROS_PER_HOUR, "H");
    at = put_iso_part(at, interval.micros / MICROS_PER_MINUTE % 60, "M");
    int64_t micros = interval.micros % MICROS_PER_MINUTE;
    if (micros == 0)
        return at;
    at = put_padded(put_text(at, micros < 0 ? "-" : ""), whole_seconds(micros), 1);
    return put_text(put_fraction(at, fraction_nanos(micros)), "S");
}

char *put_interval(char *at, struct interval interval, enum time_style style) {
    return style == TIME_STYLE_ISO ? put_iso(at, interval) : put_postgres(at, interval);
}
