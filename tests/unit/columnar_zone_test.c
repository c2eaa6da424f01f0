/* Time zone files and rules. The C library reads the same ones, and is the judge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>
#include <time.h>

#include "base/buffer.h"
#include "columnar/calendar.h"
#include "columnar/zone.h"
#include "columnar/zone_rules.h"
#include "support/alloc_faults.h"

enum {
    HOUR = 3600
};

/* A file with two local times, of which the changes take the second, the first, and so on. */
struct recipe {
    const char *footer;
    int32_t offsets[2];
    size_t count, leap_seconds;
    int64_t instants[3];
};

static void add_block(struct buffer *out, const struct recipe *recipe, size_t time_size) {
    buffer_add_string(out, "TZif2");
    buffer_add_zeros(out, 15 + 4 + 4);
    buffer_add_be(out, recipe->leap_seconds, 4);
    buffer_add_be(out, recipe->count, 4);
    buffer_add_be(out, COUNT_OF(recipe->offsets), 4);
    buffer_add_be(out, 1, 4);
    for (size_t i = 0; i < recipe->count; i++)
        buffer_add_be(out, (uint64_t)recipe->instants[i], time_size);
    for (size_t i = 0; i < recipe->count; i++)
        buffer_add_byte(out, i % 2 == 0);
    for (size_t i = 0; i < COUNT_OF(recipe->offsets); i++) {
        buffer_add_be(out, (uint32_t)recipe->offsets[i], 4);
        buffer_add_zeros(out, 2);
    }
    buffer_add_zeros(out, 1 + recipe->leap_seconds * (time_size + 4));
}

static struct buffer file_of(const struct recipe *recipe) {
    struct buffer file = {0};
    add_block(&file, recipe, 4);
    add_block(&file, recipe, 8);
    buffer_printf(&file, "\n%s\n", recipe->footer);
    return file;
}

static enum status read_recipe(struct recipe recipe, struct arena *arena, struct zone_rules *out) {
    struct buffer file = file_of(&recipe);
    struct error err;
    enum status status = zone_rules_parse(buffer_bytes(&file), arena, out, &err);
    buffer_free(&file);
    return status;
}

static struct zone find(const char *name) {
    struct zone zone;
    struct error err;
    if (zone_find(bytes_of_string(name), &zone, &err))
        fail_msg("%s", err.message);
    return zone;
}

static int64_t at(int64_t year, int month, int day, int64_t seconds) {
    return days_of((struct date){year, month, day}) * SECONDS_PER_DAY + seconds;
}

static long offset_in_libc(int64_t utc) {
    struct tm local;
    assert_non_null(localtime_r(&(time_t){utc}, &local));
    return local.tm_gmtoff;
}

static void assert_same_at(struct zone zone, int64_t utc) {
    if (zone_offset_at(zone, utc) != offset_in_libc(utc))
        fail_msg("%s differs at %lld", getenv("TZ"), (long long)utc);
}

/* Week by week, and on both sides of each change. Returns how many of those there were. */
static size_t assert_like_libc(const char *tz, struct zone zone, int first_year, int last_year) {
    const int64_t week = 7 * SECONDS_PER_DAY;
    size_t changes = 0;
    setenv("TZ", tz, 1);
    tzset();
    for (int64_t utc = at(first_year, 1, 1, 0); utc < at(last_year, 12, 1, 0); utc += week) {
        int64_t before = utc, after = utc + week;
        long offset = offset_in_libc(utc);
        assert_same_at(zone, utc);
        if (offset_in_libc(after) == offset)
            continue;
        while (after - before > 1) {
            int64_t middle = before + (after - before) / 2;
            *(offset_in_libc(middle) == offset ? &before : &after) = middle;
        }
        assert_same_at(zone, before);
        assert_same_at(zone, after);
        changes++;
    }
    return changes;
}

static void real_zones_have_their_history_and_their_future(void **state) {
    (void)state;
    static const char *const names[] = {
        "America/New_York",  "Europe/Dublin", "Australia/Lord_Howe", "Pacific/Apia",
        "Africa/Casablanca", "America/Nuuk",  "Asia/Jerusalem",      "Asia/Kathmandu",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        assert_true(assert_like_libc(names[i], find(names[i]), 1850, 2110) > 0);
}

static void yearly_rules_take_every_notation(void **state) {
    (void)state;
    static const char *const footers[] = {
        "CET-1CEST,M3.5.0,M10.5.0/3",      "AEST-10AEDT,M10.1.0,M4.1.0/3",
        "<-02>2<-01>,M3.5.0/-1,M10.5.0/0", "IST-1GMT0,M10.5.0,M3.5.0/1",
        "IST-2IDT,M3.4.4/26,M10.5.0",      "AAA-3:30BBB-4:45:10,J59/0:30,J60/167",
        "AAA3BBB,59,300/1:02:03",          "AAA3BBB,M2.5.1,M11.5.6",
    };
    for (size_t i = 0; i < COUNT_OF(footers); i++) {
        struct arena arena = {0};
        struct zone_rules rules;
        assert_int_equal(read_recipe((struct recipe){footers[i]}, &arena, &rules), STATUS_OK);
        assert_true(assert_like_libc(footers[i], (struct zone){&rules}, 2090, 2110) > 20);
        arena_free(&arena);
    }
}

static void an_empty_footer_keeps_the_last_offset(void **state) {
    (void)state;
    struct arena arena = {0};
    struct zone_rules rules;
    struct recipe recipe = {"", {10, -20}, .count = 3, .instants = {-5, 0, INT64_C(1) << 40}};
    assert_int_equal(read_recipe(recipe, &arena, &rules), STATUS_OK);
    const int64_t expected[][2] = {{INT64_MIN, 10}, {-6, 10}, {-5, -20},
                                   {-1, -20},       {0, 10},  {INT64_MAX, -20}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(zone_rules_offset(&rules, expected[i][0]), expected[i][1]);
    arena_free(&arena);
}

static void damaged_files_are_refused(void **state) {
    (void)state;
    static const struct recipe damaged[] = {
        {"UTC0", .leap_seconds = 1},
        {"UTC0", .count = 2, .instants = {7, 7}},
        {"UTC0", {16 * HOUR}},
        {"UTC"},
        {"UTC16"},
        {"<UTC0"},
        {"AAA3BBB"},
        {"AAA3BBB,M3.5.0"},
        {"AAA3BBB,M13.1.0,M1.1.0"},
        {"AAA3BBB,M3.6.0,M1.1.0"},
        {"AAA3BBB,M3.1.7,M1.1.0"},
        {"AAA3BBB,J0,J9"},
        {"AAA3BBB,1/168,9"},
        {"UTC0\n"},
    };
    struct arena arena = {0};
    struct zone_rules rules;
    struct error err;
    for (size_t i = 0; i < COUNT_OF(damaged); i++)
        assert_int_equal(read_recipe(damaged[i], &arena, &rules), STATUS_MALFORMED);
    struct buffer file = file_of(&(struct recipe){"AAA3BBB,1,9", .count = 1});
    for (size_t size = 0; size <= file.size; size++)
        assert_int_equal(zone_rules_parse(bytes_of(file.data, size), &arena, &rules, &err),
                         size < file.size ? STATUS_MALFORMED : STATUS_OK);
    buffer_free(&file);
    arena_free(&arena);
}

static void skipped_and_repeated_readings_are_standard_time(void **state) {
    (void)state;
    struct zone zone = find("America/New_York");
    const int64_t expected[][2] = {
        {at(2026, 3, 8, 2 * HOUR - 1), -5}, {at(2026, 3, 8, 3 * HOUR - 1), -5},
        {at(2026, 3, 8, 3 * HOUR), -4},     {at(2026, 11, 1, HOUR - 1), -4},
        {at(2026, 11, 1, HOUR), -5},        {at(2026, 11, 1, 2 * HOUR), -5},
    };
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal(zone_offset_of_local(zone, expected[i][0]), expected[i][1] * HOUR);
}

static void names_ignore_case_and_offsets_count_westwards(void **state) {
    (void)state;
    assert_string_equal(zone_name(find("eUROPE/berlin")), "Europe/Berlin");
    assert_ptr_equal(find("EUROPE/BERLIN").rules, find("Europe/Berlin").rules);
    assert_true(zone_is_utc(find("utc")));
    assert_int_equal(zone_offset_at(find("UTC+3"), 0), -3 * HOUR);
    assert_int_equal(zone_offset_at(find("<+05:30>-05:30"), 0), 5 * HOUR + HOUR / 2);
    assert_int_equal(zone_offset_at(find("Etc/GMT-14"), 0), 14 * HOUR);
}

static void only_the_zones_of_the_database_are_names(void **state) {
    (void)state;
    static const char *const names[] = {
        "",         "No/Where", "Europe",          "Europe/",           "/UTC",
        "./UTC",    "UTC+16",   "Europe/../Japan", "../zoneinfo/Japan", "Europe//Berlin",
        "zone.tab", "Japan/x",
    };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        struct zone zone;
        struct error err;
        assert_int_equal(zone_find(bytes_of_string(names[i]), &zone, &err), STATUS_INVALID);
    }
}

static void a_zone_that_ran_out_of_memory_loads_later(void **state) {
    (void)state;
    struct zone zone;
    struct error err;
    enum status status = STATUS_NO_MEMORY;
    for (size_t n = 1; status != STATUS_OK; n++) {
        alloc_fault_arm(n);
        status = zone_find(bytes_of_string("Asia/Seoul"), &zone, &err);
        bool met = alloc_fault_disarm();
        assert_true(status == STATUS_OK || (met && status == STATUS_NO_MEMORY));
    }
    assert_int_equal(zone_offset_at(zone, at(2026, 1, 1, 0)), 9 * HOUR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_zones_have_their_history_and_their_future),
        cmocka_unit_test(yearly_rules_take_every_notation),
        cmocka_unit_test(an_empty_footer_keeps_the_last_offset),
        cmocka_unit_test(damaged_files_are_refused),
        cmocka_unit_test(skipped_and_repeated_readings_are_standard_time),
        cmocka_unit_test(names_ignore_case_and_offsets_count_westwards),
        cmocka_unit_test(only_the_zones_of_the_database_are_names),
        cmocka_unit_test(a_zone_that_ran_out_of_memory_loads_later),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
