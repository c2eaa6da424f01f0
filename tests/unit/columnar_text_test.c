#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "columnar/conform.h"
#include "columnar/json.h"
#include "columnar/numeral.h"
#include "columnar/text.h"
#include "support/columns.h"

#define BAD "<bad_value>"
#define INEXACT "<inexact>"

struct spelling {
    const char *type, *input, *text;
    const char *json; /* checked when given */
};

/* Where PostgreSQL 15 has the type, the text is what it prints. */
static const struct spelling spellings[] = {
    {"BOOLEAN", " T ", "true", "true"},
    {"BOOLEAN", "off", "false"},
    {"BOOLEAN", "2", BAD},
    {"TINYINT", "-128", "-128"},
    {"TINYINT", "128", INEXACT},
    {"INTEGER", "+1.50e2", "150"},
    {"INTEGER", "1.5", INEXACT},
    {"INTEGER", "", BAD},
    {"INTEGER", "1 2", BAD},
    {"INTEGER", "1e", BAD},
    {"INTEGER", "0e99999999999999999999", "0"},
    {"INTEGER", "000000000000000000000000000000000000000000007.0000000000000000000000", "7"},
    {"BIGINT", "-9223372036854775808", "-9223372036854775808", "-9223372036854775808"},
    {"BIGINT", "9223372036854775808", INEXACT},
    {"UBIGINT", "18446744073709551615", "18446744073709551615"},
    {"UBIGINT", "18446744073709551616", INEXACT},
    {"UBIGINT", "-1", INEXACT},
    {"HUGEINT", "-170141183460469231731687303715884105728",
     "-170141183460469231731687303715884105728"},
    {"HUGEINT", "170141183460469231731687303715884105728", INEXACT},
    {"DECIMAL(5,2)", "-.5", "-0.50", "-0.50"},
    {"DECIMAL(5,2)", "1000", INEXACT},
    {"DECIMAL(5,2)", "0.001", INEXACT},
    {"DECIMAL(5,2)", "NaN", BAD},
    {"DECIMAL(38,38)", "2e-18", "0.00000000000000000200000000000000000000"},
    {"DOUBLE", "0.1", "0.1"},
    {"DOUBLE", "0.10000000000000001", "0.1"},
    {"DOUBLE", "1.000000000000000056e-01", "0.1"},
    {"DOUBLE", "0.10000000000000002", "0.10000000000000002"},
    {"DOUBLE", "0.100000000000000001", INEXACT},
    {"DOUBLE", "9007199254740993", INEXACT},
    {"DOUBLE", "1e23", "9.999999999999999e+22"},
    {"DOUBLE", "100000000000000", "100000000000000"},
    {"DOUBLE", "1000000000000000", "1e+15"},
    {"DOUBLE", "0.0001", "0.0001"},
    {"DOUBLE", "0.00001", "1e-05"},
    {"DOUBLE", "-0", "-0"},
    {"DOUBLE", "5e-324", "5e-324"},
    {"DOUBLE", "1e-400", INEXACT},
    {"DOUBLE", "1e309", INEXACT},
    {"DOUBLE", "-inf", "-Infinity", "\"-Infinity\""},
    {"DOUBLE", "nan", "NaN"},
    {"DOUBLE", "0x10", BAD},
    {"FLOAT", "0.10000000149011612", "0.1"},
    {"FLOAT", "1000000", "1e+06"},
    {"FLOAT", "7.038531e-26", "7.038531e-26"}, /* goes wrong if rounded through a double */
    {"FLOAT", "16777217", INEXACT},
    {"DATE", "2024-2-29", "2024-02-29", "\"2024-02-29\""},
    {"DATE", "1900-02-29", BAD},
    {"DATE", "0044-03-15 BC", "0044-03-15 BC", "\"-0043-03-15\""},
    {"DATE", "0044-03-15 (BC)", "0044-03-15 BC"},
    {"DATE", "2026-01-01 +09", "2026-01-01"},
    {"DATE", "2026-01-01 00:00:01", INEXACT},
    {"DATE", "-infinity", "-infinity"},
    {"DATE", "9999999-01-01", INEXACT},
    {"TIME", "1:02:03.50", "01:02:03.5"},
    {"TIME", "24:00", "24:00:00"},
    {"TIME", "24:00:01", BAD},
    {"TIME", "00:00:00.0000001", INEXACT},
    {"TIME", "12:00+01", INEXACT},
    {"GEOMETRY", " point(1 -0.0) ", "POINT (1 -0)", "\"POINT (1 -0)\""},
    {"GEOMETRY", "SRID=0;MULTIPOINTZM((1 2 3 nan),empty)", "MULTIPOINT ZM (1 2 3 NaN, EMPTY)"},
    {"GEOMETRY", "00000000013FF00000000000004000000000000000", "POINT (1 2)"},
    {"GEOMETRY", "\\x01020000c000000000", "LINESTRING ZM EMPTY"},
    {"GEOMETRY", "010700000001000000000000000200000000", "GEOMETRYCOLLECTION (LINESTRING EMPTY)"},
    {"GEOMETRY", "010400000001000000010200000000000000", BAD},
    {"GEOMETRY", "0102000000ffffffff", BAD},
    {"GEOMETRY", "01020000000000000000", BAD},
    {"GEOMETRY", "010800000000000000", BAD},
    {"GEOMETRY", "POINT(1 2 3)", BAD},
    {"GEOMETRY", "GEOMETRYCOLLECTION(POINT Z(1 2 3))", BAD},
    {"GEOMETRY", "POINT(3.14159265358979323846 0)", INEXACT},
    {"TIME_NS", "00:00:00.0000000010", "00:00:00.000000001"},
    {"TIME_NS", "00:00:00.0000000001", INEXACT},
    {"TIMETZ", "12:00-0530", "12:00:00-05:30"},
    {"TIMESTAMPTZ", "2026-01-01T09:00:00+09:00", "2026-01-01 00:00:00+00",
     "\"2026-01-01T00:00:00+00:00\""},
    {"TIMESTAMP", "2026-01-01T09:00:00+09:00", "2026-01-01 00:00:00"},
    {"TIMESTAMP", "1969-12-31 23:59:59.999999Z", "1969-12-31 23:59:59.999999"},
    {"TIMESTAMP", "1767225600", BAD},
    {"TIMESTAMP", "2026-01-01 00:00:00 Europe/Paris", BAD},
    {"TIMESTAMP", "2016-12-31 23:59:60", BAD},
    {"TIMESTAMP_S", "2026-01-01 00:00:00.5", INEXACT},
    {"TIMESTAMP_NS", "2263-01-01", INEXACT},
    {"INTERVAL", "14 months 3 days 4:05:06.5", "1 year 2 mons 3 days 04:05:06.5",
     "\"P1Y2M3DT4H5M6.5S\""},
    {"INTERVAL", "-1 day 2 h", "-1 days +02:00:00"},
    {"INTERVAL", "@ 1.5 days ago", "-1 days -12:00:00"},
    {"INTERVAL", "PT-0.5S", "-00:00:00.5", "\"PT-0.5S\""},
    {"INTERVAL", "5 ms", "00:00:00.005"},
    {"INTERVAL", "0", "00:00:00", "\"PT0S\""},
    {"INTERVAL", "0.5 us", INEXACT},
    {"INTERVAL", "3000000000 days", INEXACT},
    {"INTERVAL", "1 fortnight", BAD},
    {"INTERVAL", "1:02.5", BAD}, /* minutes and seconds to PostgreSQL */
    {"INTERVAL", "1:234 s", BAD},
    {"INTERVAL", "1:02:03-04", BAD},
    {"INTERVAL", "1:02:03 04", BAD},
    {"UUID", "{A0EEBC999C0B4EF8BB6D6BB9BD380A11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"},
    {"UUID", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a1", BAD},
    {"VARCHAR", " \"é\" ", " \"é\" ", "\" \\\"é\\\" \""},
    {"VARCHAR", "\xC3", BAD},
    {"BLOB", "\\x00fF", "\\x00ff", "\"\\\\x00ff\""},
    {"BLOB", "a\\000\\\\\\x41", "\\x61005c41"},
    {"BLOB", "\\400", BAD},
    {"BLOB", "\\xdeadbee", BAD},
    {"JSON", "{\"a\":\n[1e5,\"\\ud83d\\ude00\"]}", "{\"a\":\n[1e5,\"\\ud83d\\ude00\"]}",
     "{\"a\": [1e5,\"\\ud83d\\ude00\"]}"},
    {"JSON", "[1,]", BAD},
    {"JSON", "01", BAD},
    {"JSON", "NaN", BAD},
    {"JSON", "\"\\ud83d\"", BAD},
    {"JSON", "{\"a\":1} x", BAD},
    {"LIST<INTEGER>", "{ 1, NULL,\"3\"}", "[1,null,3]"},
    {"LIST<INTEGER>", "[1,,2]", BAD},
    {"LIST<INTEGER>", "[1.5]", INEXACT},
    {"LIST<INTEGER>", "null", BAD},
    {"LIST<INTEGER>", "(1)", BAD},
    {"LIST<LIST<INTEGER>>", "[(1)]", BAD},
    {"LIST<LIST<INTEGER>>", "{{1},{}}", "[[1],[]]"},
    {"LIST<VARCHAR>", "[a b, 'it\\'s', \"\\u00e9\", 'NULL', NULL]",
     "[\"a b\",\"it's\",\"é\",\"NULL\",null]"},
    {"LIST<VARCHAR>", "{it's,\"\\n\\\"\"}", "[\"it's\",\"n\\\"\"]"},
    {"LIST<VARCHAR>", "{ a\\,b , \\NULL,c\\  }", "[\"a,b\",\"NULL\",\"c \"]"},
    {"LIST<VARCHAR>", "{a\\", BAD},
    {"LIST<LIST<INTEGER>>", "[0:0][-2:-1]={{1,2}}", "[[1,2]]"},
    {"LIST<VARCHAR>", "[0:1]", "[\"0:1\"]"},
    {"LIST<INTEGER>", "[0:1]=[1,2]", BAD},
    {"LIST<JSON>", "[{\"a\": 1},\"x\",2]", "[{\"a\": 1},\"x\",2]"},
    {"MAP<INTEGER,DATE>", "{1=2026-01-01, \"2\": null}", "{\"1\":\"2026-01-01\",\"2\":null}"},
    {"MAP<INTEGER,DATE>", "{1=NULL, 01=NULL}", BAD},
    {"MAP<INTEGER,DATE>", "{NULL=NULL}", BAD},
    {"STRUCT<a INTEGER,b VARCHAR>", "{'B': x}", "{\"a\":null,\"b\":\"x\"}"},
    {"STRUCT<a INTEGER,b VARCHAR>", "(,\"x\"\"\")", "{\"a\":null,\"b\":\"x\\\"\"}"},
    {"STRUCT<a INTEGER,b VARCHAR>", "{\"c\":1}", BAD},
    {"STRUCT<a INTEGER,b VARCHAR>", "{\"a\":1,\"a\":1}", BAD},
};

/* The text is copied to memory of its own size, so that a read past its end is caught. */
static void respell(const struct type *type, struct bytes input, struct buffer *text,
                    struct buffer *json) {
    struct builder b;
    struct arena arena = {0};
    struct array array;
    struct error err;
    uint8_t *copy = malloc(MAX(input.size, 1));
    memcpy(copy, input.data, input.size);
    assert_int_equal(builder_init(&b, type, &err), STATUS_OK);
    text->size = json->size = 0;
    if (text_parse(&b, bytes_of(copy, input.size), &err)) {
        assert_int_equal(b.length + b.values.size + (b.children ? b.children->length : 0), 0);
        buffer_printf(text, "<%s>", status_name(err.status));
    } else {
        assert_int_equal(builder_peek(&b, &arena, &array, &err), STATUS_OK);
        assert_int_equal(array.length, 1);
        text_format(text, &array, 0);
        text_format_json(json, &array, 0);
        assert_true(json_is_valid(buffer_bytes(json)));
    }
    free(copy);
    arena_free(&arena);
    builder_free(&b);
}

static void reads_and_writes_each_spelling_and_survives_its_prefixes(void **state) {
    (void)state;
    struct buffer text = {0}, json = {0};
    for (const struct spelling *s = spellings; s < spellings + COUNT_OF(spellings); s++) {
        struct schema *schema = columns_schema_of(s->type);
        for (size_t size = 0; size <= strlen(s->input); size++)
            respell(&schema->fields->type, bytes_of(s->input, size), &text, &json);
        if (strcmp(buffer_string(&text), s->text) != 0)
            fail_msg("%s %s gave %s, not %s", s->type, s->input, buffer_string(&text), s->text);
        if (s->json)
            assert_string_equal(buffer_string(&json), s->json);
        schema_release(schema);
    }
    buffer_free(&text);
    buffer_free(&json);
}

static double read_back(const char *text, enum type_id id) {
    return id == TYPE_FLOAT ? strtof(text, NULL) : strtod(text, NULL);
}

static void check_against_the_c_library(double value, enum type_id id) {
    char text[NUMERAL_TEXT_SIZE] = {0};
    put_real(text, value, id);
    assert_true(read_back(text, id) == value);
    int places = -1;
    do
        snprintf(text, sizeof text, "%.*e", ++places, value);
    while (read_back(text, id) != value);
    struct numeral shortest = numeral_shortest(value, id, SHORTEST_ANY), parsed;
    assert_true(shortest.digits < power_of_ten((unsigned)places + 1));
    assert_true(numeral_nearest(&shortest, id) == value);
    snprintf(text, sizeof text, "%.*e", (int)(shortest.digits % 19), value);
    assert_int_equal(numeral_parse(bytes_of_string(text), &parsed), STATUS_OK);
    assert_true(numeral_nearest(&parsed, id) == read_back(text, id));
}

static void floats_agree_with_the_c_library(void **state) {
    (void)state;
    unsigned short seed[3] = {1, 2, 3};
    for (int exponent = -1074; exponent <= 1023; exponent++) {
        check_against_the_c_library(ldexp(1, exponent), TYPE_DOUBLE);
        check_against_the_c_library(ldexp(1 + erand48(seed), exponent), TYPE_DOUBLE);
        check_against_the_c_library((float)ldexp(1, abs(exponent) % 277 - 149), TYPE_FLOAT);
        check_against_the_c_library((float)ldexp(1 + erand48(seed), exponent % 127), TYPE_FLOAT);
    }
}

static void timestamps_agree_with_the_c_library(void **state) {
    (void)state;
    const struct type type = {.id = TYPE_TIMESTAMP_S};
    struct buffer text = {0}, json = {0};
    for (int64_t seconds = -30000000000; seconds < 250000000000; seconds += 40000001) {
        char expected[32];
        struct tm parts;
        strftime(expected, sizeof expected, "%F %T", gmtime_r(&(time_t){seconds}, &parts));
        text.size = 0;
        text_format(&text, &(struct array){.type = &type, .length = 1, .values = &seconds}, 0);
        assert_string_equal(buffer_string(&text), expected);
        respell(&type, bytes_of_string(expected), &text, &json);
        assert_string_equal(buffer_string(&text), expected);
    }
    buffer_free(&text);
    buffer_free(&json);
}

static void json_nests_only_so_deep(void **state) {
    (void)state;
    char text[2 * (JSON_MAX_DEPTH + 1)];
    memset(text, '[', sizeof text / 2);
    memset(text + sizeof text / 2, ']', sizeof text / 2);
    assert_false(json_is_valid(bytes_of(text, sizeof text)));
    assert_true(json_is_valid(bytes_of(text + 1, sizeof text - 2)));
}

static void members_left_out_count_towards_the_size_of_a_batch(void **state) {
    (void)state;
    struct error err;
    struct builder b;
    struct schema *schema = columns_schema_of("LIST<STRUCT<a UUID>>");
    assert_int_equal(builder_init(&b, &schema->fields->type, &err), STATUS_OK);
    struct buffer text = {0}, *values = &b.children->children->values;
    for (size_t i = 0; i < 1000; i++)
        buffer_add_string(&text, i == 0 ? "[{}" : ",{}");
    buffer_add_byte(&text, ']');
    assert_non_null(buffer_reserve(values, CONFORM_MAX_BATCH_SIZE + MIB));
    values->size = CONFORM_MAX_BATCH_SIZE - 8 * KIB; /* nearly full, with no page touched */
    assert_int_equal(text_parse(&b, buffer_bytes(&text), &err), STATUS_TOO_LARGE);
    assert_int_equal(text_parse(&b, buffer_bytes(&text), &err), STATUS_OK); /* emptied by that */
    buffer_free(&text);
    builder_free(&b);
    schema_release(schema);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_writes_each_spelling_and_survives_its_prefixes),
        cmocka_unit_test(floats_agree_with_the_c_library),
        cmocka_unit_test(timestamps_agree_with_the_c_library),
        cmocka_unit_test(json_nests_only_so_deep),
        cmocka_unit_test(members_left_out_count_towards_the_size_of_a_batch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
