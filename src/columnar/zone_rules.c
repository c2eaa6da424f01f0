#include "columnar/zone_rules.h"

#include "columnar/calendar.h"
#include "columnar/scanner.h"

enum {
    SECONDS_PER_HOUR = 3600,
    MAX_OFFSET = 16 * SECONDS_PER_HOUR - 1, /* the most that a timestamp's text may carry */
    MAX_CLOCK_HOURS = 167,
    LOCAL_TYPE_SIZE = 6,
    THURSDAY = 4, /* 1 January 1970 */
};

/* ---- POSIX's notation: "CET-1CEST,M3.5.0,M10.5.0/3". ---- */

static bool is_letter(uint8_t c) {
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static void skip_abbreviation(struct reader *r) {
    if (scan_char(r, '<')) {
        while (!r->failed && !scan_char(r, '>'))
            read_bytes(r, 1);
        return;
    }
    while (!r->failed && is_letter(scan_peek(r)))
        read_bytes(r, 1);
}

static int32_t scan_clock(struct reader *r) {
    bool negative = scan_minus(r);
    int64_t hours = scan_digits(r, 1, 3), minutes = 0, seconds = 0;
    if (scan_char(r, ':'))
        minutes = scan_digits(r, 1, 2);
    if (scan_char(r, ':'))
        seconds = scan_digits(r, 1, 2);
    r->failed |= hours > MAX_CLOCK_HOURS || minutes > 59 || seconds > 59;
    return (int32_t)((hours * 60 + minutes) * 60 + seconds) * (negative ? -1 : 1);
}

static int32_t checked_offset(struct reader *r, int32_t east) {
    r->failed |= east > MAX_OFFSET || east < -MAX_OFFSET;
    return east;
}

static int scan_within(struct reader *r, int least, int most) {
    int value = (int)scan_digits(r, 1, 3);
    r->failed |= value < least || value > most;
    return value;
}

static struct zone_change scan_change(struct reader *r) {
    struct zone_change change = {.kind = CHANGE_ON_WEEKDAY, .clock = 2 * SECONDS_PER_HOUR};
    r->failed |= !scan_char(r, ',');
    if (scan_char(r, 'M')) {
        change.month = scan_within(r, 1, 12);
        r->failed |= !scan_char(r, '.');
        change.week = scan_within(r, 1, 5);
        r->failed |= !scan_char(r, '.');
        change.day = scan_within(r, 0, 6);
    } else {
        change.kind = scan_char(r, 'J') ? CHANGE_ON_FIXED_DAY : CHANGE_ON_DAY;
        change.day = scan_within(r, change.kind == CHANGE_ON_FIXED_DAY, 365);
    }
    if (scan_char(r, '/'))
        change.clock = scan_clock(r);
    return change;
}

static int32_t scan_standard(struct reader *r) {
    skip_abbreviation(r);
    return checked_offset(r, -scan_clock(r));
}

bool zone_parse_fixed(struct bytes text, int32_t *seconds_east) {
    struct reader r = reader_of(text);
    *seconds_east = scan_standard(&r);
    return reader_finished(&r);
}

/* An empty footer leaves the last offset in force. */
static void read_footer(struct reader *r, struct zone_rules *rules) {
    r->failed |= !scan_char(r, '\n');
    rules->winter_east = scan_peek(r) == '\n' ? rules->offsets[rules->count] : scan_standard(r);
    rules->has_summer = scan_peek(r) != '\n';
    if (rules->has_summer) {
        skip_abbreviation(r);
        rules->summer_east = checked_offset(
            r, scan_peek(r) == ',' ? rules->winter_east + SECONDS_PER_HOUR : -scan_clock(r));
        rules->summer_start = scan_change(r);
        rules->summer_end = scan_change(r);
    }
    r->failed |= !scan_char(r, '\n');
}

/* ---- The file. ---- */

/* It holds its data twice: with 32-bit times for old readers, then with 64-bit ones. */
struct block {
    size_t count, leap_seconds;
    struct bytes instants, type_indexes, types;
};

static struct block read_block(struct reader *r, size_t time_size) {
    bool known = bytes_is(read_bytes(r, 4), "TZif") && read_be(r, 1) >= '2';
    r->failed |= !known;
    read_bytes(r, 15);
    size_t flags = read_be(r, 4);
    flags += read_be(r, 4);
    struct block block = {.leap_seconds = read_be(r, 4)};
    block.count = read_be(r, 4);
    size_t types = read_be(r, 4), letters = read_be(r, 4);
    block.instants = read_bytes(r, block.count * time_size);
    block.type_indexes = read_bytes(r, block.count);
    block.types = read_bytes(r, types * LOCAL_TYPE_SIZE);
    read_bytes(r, letters + block.leap_seconds * (time_size + 4) + flags);
    return block;
}

static int32_t offset_of_type(struct reader *r, const struct block *block, size_t index) {
    struct reader types = reader_of(block->types);
    read_bytes(&types, index * LOCAL_TYPE_SIZE);
    int32_t east = (int32_t)read_be(&types, 4);
    r->failed |= types.failed;
    return checked_offset(r, east);
}

static enum status not_a_zone(struct error *err) {
    return error_set(err, STATUS_MALFORMED, "not a TZif file of version 2 or later");
}

enum status zone_rules_parse(struct bytes tzif, struct arena *arena, struct zone_rules *out,
                             struct error *err) {
    struct reader r = reader_of(tzif);
    read_block(&r, 4);
    struct block block = read_block(&r, 8);
    if (r.failed)
        return not_a_zone(err);
    if (block.leap_seconds > 0)
        return error_set(err, STATUS_MALFORMED, "it counts leap seconds");
    int64_t *instants = arena_alloc(arena, block.count + 1, sizeof *instants);
    int32_t *offsets = arena_alloc(arena, block.count + 1, sizeof *offsets);
    if (!instants || !offsets)
        return error_no_memory(err);
    struct reader times = reader_of(block.instants);
    offsets[0] = offset_of_type(&r, &block, 0);
    for (size_t i = 0; i < block.count; i++) {
        instants[i] = (int64_t)read_be(&times, 8);
        offsets[i + 1] = offset_of_type(&r, &block, block.type_indexes.data[i]);
        r.failed |= i > 0 && instants[i] <= instants[i - 1];
    }
    *out = (struct zone_rules){.count = block.count, .instants = instants, .offsets = offsets};
    read_footer(&r, out);
    return reader_finished(&r) ? STATUS_OK : not_a_zone(err);
}

/* ---- Looking up. ---- */

static int64_t day_of_change(struct zone_change change, int64_t year) {
    if (change.kind != CHANGE_ON_WEEKDAY) {
        bool before_leap_day = change.day < 60 || !date_exists((struct date){year, 2, 29});
        bool one_less = change.kind == CHANGE_ON_FIXED_DAY && before_leap_day;
        return days_of((struct date){year, 1, 1}) + change.day - one_less;
    }
    int64_t first = days_of((struct date){year, change.month, 1});
    int day = 1 + (int)remainder_up(change.day - first - THURSDAY, 7) + 7 * (change.week - 1);
    return first + day - 1 - (date_exists((struct date){year, change.month, day}) ? 0 : 7);
}

static int64_t instant_of_change(struct zone_change change, int64_t year, int32_t east_before) {
    return day_of_change(change, year) * SECONDS_PER_DAY + change.clock - east_before;
}

static int32_t yearly_offset(const struct zone_rules *rules, int64_t utc) {
    if (!rules->has_summer)
        return rules->winter_east;
    utc = remainder_up(utc, DAYS_PER_ERA * SECONDS_PER_DAY); /* weekdays repeat with the era */
    int64_t year = date_of(divide_down(utc + rules->winter_east, SECONDS_PER_DAY)).year;
    int64_t start = instant_of_change(rules->summer_start, year, rules->winter_east);
    int64_t end = instant_of_change(rules->summer_end, year, rules->summer_east);
    bool summer = start < end ? utc >= start && utc < end : utc >= start || utc < end;
    return summer ? rules->summer_east : rules->winter_east;
}

int32_t zone_rules_offset(const struct zone_rules *rules, int64_t utc) {
    size_t low = 0, high = rules->count;
    if (high == 0 || utc >= rules->instants[high - 1])
        return yearly_offset(rules, utc);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (rules->instants[middle] <= utc)
            low = middle + 1;
        else
            high = middle;
    }
    return rules->offsets[low];
}
