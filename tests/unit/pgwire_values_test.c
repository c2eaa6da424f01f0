#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/quote.h"
#include "columnar/text.h"
#include "protocols/pgwire/encode.h"
#include "protocols/pgwire/parameters.h"
#include "sql/pg/types.h"

/* Each value's two forms, as PostgreSQL 15 sent them. */
static const struct sample {
    uint32_t oid;
    const char *text, *hex;
} SAMPLES[] = {
    {16, "t", "01"},
    {16, "f", "00"},
    {21, "-32768", "8000"},
    {23, "-2", "fffffffe"},
    {20, "9223372036854775807", "7fffffffffffffff"},
    {700, "1.5", "3fc00000"},
    {700, "-Infinity", "ff800000"},
    {701, "1e-07", "3e7ad7f29abcaf48"},
    {701, "NaN", "7ff8000000000000"},
    {1700, "0", "0000000000000000"},
    {1700, "0.00", "0000000000000002"},
    {1700, "1", "00010000000000000001"},
    {1700, "10000", "00010001000000000001"},
    {1700, "-12345.678", "0003000140000003000109291a7c"},
    {1700, "0.0001", "0001ffff000000040001"},
    {1700, "0.00001230", "0001fffe0000000804ce"},
    {1700, "100000000.0000", "00010002000000040001"},
    {1700, "99999999999999999999999999999999999999",
     "000a0009000000000063270f270f270f270f270f270f270f270f270f"},
    {1700, "-0.00000000000000000000000000000000000001", "0001fff6400000260064"},
    {1082, "2000-01-01", "00000000"},
    {1082, "1969-12-31", "ffffd532"},
    {1082, "0044-03-15 BC", "fff49d7b"},
    {1082, "infinity", "7fffffff"},
    {1082, "-infinity", "80000000"},
    {1083, "24:00:00", "000000141dd76000"},
    {1083, "01:02:03.5", "00000000ddf019e0"},
    {1266, "01:02:03+05:30", "00000000dde878c0ffffb2a8"},
    {1114, "1999-12-31 23:59:59.999999", "ffffffffffffffff"},
    {1114, "infinity", "7fffffffffffffff"},
    {1114, "-infinity", "8000000000000000"},
    {1184, "2026-01-01 00:00:00+00", "0002ea470ae86000"},
    {1186, "1 year 2 mons -3 days +04:05:06.7", "000000036c966ee0fffffffd0000000e"},
    {2950, "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc999c0b4ef8bb6d6bb9bd380a11"},
    {17, "\\x00ff", "00ff"},
    {25, "", ""},
    {25, "né", "6ec3a9"},
    {114, "{\"a\": [1]}", "7b2261223a205b315d7d"},
    {1007, "{}", "000000000000000000000017"},
    {1007, "{1,NULL}", "00000001000000010000001700000002000000010000000400000001ffffffff"},
    {1000, "{t,f}", "000000010000000000000010000000020000000100000001010000000100"},
    {1231, "{1.50,-0.25}",
     "0000000100000000000006a400000002000000010000000c0002000000000002000113880000000a"
     "0001ffff4000000209c4"},
    {1009, "{\"\",\"NULL\",NULL,\"a b\",\"\\\"\\\\\",c}",
     "000000010000000100000019000000060000000100000000000000044e554c4cffffffff00000003"
     "61206200000002225c0000000163"},
    {1001, "{\"\\\\x01\"}", "00000001000000000000001100000001000000010000000101"},
    {1115, "{\"2000-01-01 00:00:01\"}",
     "00000001000000000000045a00000001000000010000000800000000000f4240"},
};

static struct buffer input, output;
static struct batch *decoded;
static struct error err;

static int free_all(void **state) {
    (void)state;
    buffer_free(&input);
    buffer_free(&output);
    batch_release(decoded);
    decoded = NULL;
    return 0;
}

static struct bytes unhex(const char *hex) {
    input.size = 0;
    for (; *hex; hex += 2)
        buffer_add_byte(&input, (uint8_t)(hex_digit_value((uint8_t)hex[0]) * 16 +
                                          hex_digit_value((uint8_t)hex[1])));
    return bytes_of(buffer_string(&input), input.size);
}

static enum status decode(struct pg_parameter parameter) {
    batch_release(decoded);
    decoded = NULL;
    return pg_parameters_decode(&parameter, 1, &decoded, &err);
}

static enum status decode_text(uint32_t oid, const char *text) {
    return decode((struct pg_parameter){.oid = oid, .value = bytes_of_string(text)});
}

static enum status decode_binary(uint32_t oid, const char *hex) {
    return decode((struct pg_parameter){.oid = oid, .value = unhex(hex), .is_binary = true});
}

/* The decoded value as a DataRow has it: text, or binary in hexadecimal. */
static const char *encoded(bool binary) {
    struct buffer row = {0};
    assert_int_equal(pg_encode_row(&row, decoded, 0, &binary, (struct zone){0}, &err), STATUS_OK);
    struct reader r = reader_of(buffer_bytes(&row));
    assert_int_equal(read_be(&r, 2), 1);
    struct bytes value = read_bytes(&r, read_be(&r, 4));
    assert_true(reader_finished(&r));
    output.size = 0;
    (binary ? quote_hex : buffer_add_bytes)(&output, value);
    buffer_free(&row);
    return buffer_string(&output);
}

static const char *decoded_type(void) {
    output.size = 0;
    type_write_sql(&output, decoded->columns[0].type);
    return buffer_string(&output);
}

static void both_forms_match_postgresql(void **state) {
    (void)state;
    for (size_t i = 0; i < 2 * COUNT_OF(SAMPLES); i++) {
        const struct sample *s = &SAMPLES[i / 2];
        if (i % 2 ? decode_binary(s->oid, s->hex) : decode_text(s->oid, s->text))
            fail_msg("%s: %s", s->text, err.message);
        assert_int_equal(pg_type_oid(pg_type_of(decoded->columns[0].type)), s->oid);
        assert_string_equal(encoded(false), s->text);
        assert_string_equal(encoded(true), s->hex);
    }
}

static void a_binary_value_of_any_other_length_is_refused(void **state) {
    (void)state;
    for (const struct sample *s = SAMPLES; s < SAMPLES + COUNT_OF(SAMPLES); s++) {
        if (s->oid == OID_TEXT || s->oid == OID_BYTEA || s->oid == OID_JSON)
            continue;
        struct bytes whole = unhex(s->hex);
        for (size_t size = 0; size <= whole.size + 1; size++) {
            struct pg_parameter cut = {s->oid, .value = {whole.data, size}, .is_binary = true};
            assert_int_equal(decode(cut), size == whole.size ? STATUS_OK : STATUS_MALFORMED);
        }
    }
}

static void bad_binary_values_are_refused(void **state) {
    (void)state;
    assert_int_equal(decode_binary(OID_TIME, "000000141dd76001"), STATUS_INEXACT);
    assert_int_equal(decode_binary(OID_TIMETZ, "00000000000000000000e100"), STATUS_INEXACT);
    assert_int_equal(decode_binary(OID_DATE, "7ffffffe"), STATUS_INEXACT);
    assert_int_equal(decode_binary(OID_TIMESTAMP, "7ffffffffffffffe"), STATUS_INEXACT);
    assert_int_equal(decode_binary(OID_NUMERIC, "00010000000000002710"), STATUS_MALFORMED);
    assert_int_equal(decode_binary(OID_NUMERIC, "00017fff000000000001"), STATUS_INEXACT);
    assert_int_equal(decode_binary(OID_TEXT, "c3"), STATUS_BAD_ENCODING);
    assert_int_equal(decode_binary(OID_JSONB, "0231"), STATUS_MALFORMED);
    assert_int_equal(decode_binary(OID_JSONB, "017b"), STATUS_BAD_VALUE);
    assert_int_equal(decode_binary(869, "00"), STATUS_UNSUPPORTED);
    assert_non_null(strstr(err.message, "parameter $1: type 869"));
    /* Two billion elements are promised, and none follows. */
    assert_int_equal(decode_binary(1007, "0000000100000000000000177fffffff00000001"),
                     STATUS_MALFORMED);
}

static void arrays_may_have_several_dimensions(void **state) {
    (void)state;
    assert_int_equal(decode_binary(1005, "000000020000000000000015"
                                         "00000002000000010000000100000001"
                                         "000000020001000000020002"),
                     STATUS_OK);
    assert_string_equal(encoded(false), "[[1],[2]]");
    assert_int_equal(decode_text(1005, "{{1},{2}}"), STATUS_OK);
    assert_string_equal(decoded_type(), "SMALLINT[][]");
}

static void a_numeric_takes_the_narrowest_exact_type(void **state) {
    (void)state;
    const char *const CASES[][2] = {
        {"-012.50", "DECIMAL(4,2)"},
        {"1.5e3", "DECIMAL(4,0)"},
        {"15E-3", "DECIMAL(3,3)"},
        {"1.0000000000000000000000000000000000000000", "DECIMAL(38,37)"},
        {"1e38", "VARCHAR"},
        {"NaN", "DOUBLE"},
        {"-Infinity", "DOUBLE"},
    };
    for (size_t i = 0; i < COUNT_OF(CASES); i++) {
        assert_int_equal(decode_text(OID_NUMERIC, CASES[i][0]), STATUS_OK);
        assert_string_equal(decoded_type(), CASES[i][1]);
    }
    assert_int_equal(decode_text(OID_NUMERIC, "1.2.3"), STATUS_BAD_VALUE);
    assert_int_equal(decode_text(OID_NUMERIC, "1e99 bottles"), STATUS_BAD_VALUE);
}

static void decode_inferred(enum type_id id, const char *text) {
    struct type type = {.id = id};
    assert_int_equal(
        decode((struct pg_parameter){.inferred = &type, .value = bytes_of_string(text)}),
        STATUS_OK);
}

static void types_that_postgresql_lacks_take_the_next_one(void **state) {
    (void)state;
    decode_inferred(TYPE_NULL, "1");
    assert_string_equal(decoded_type(), "VARCHAR");
    decode_inferred(TYPE_INT8, "-1");
    assert_string_equal(encoded(true), "ffff");
    decode_inferred(TYPE_UINT32, "4294967295");
    assert_string_equal(encoded(true), "00000000ffffffff");
    decode_inferred(TYPE_INT128, "-170141183460469231731687303715884105728");
    assert_string_equal(encoded(true), "000a00094000000000aa0583209a01d5090d0c601c871bf620da1660");

    decode_inferred(TYPE_TIMESTAMP_NS, "1969-12-31 23:59:59.999999999");
    assert_non_null(pg_find_nanoseconds(decoded));
    assert_string_equal(encoded(false), "1969-12-31 23:59:59.999999");
    decode_inferred(TYPE_TIMESTAMP_NS, "2000-01-01 00:00:00.000001");
    assert_null(pg_find_nanoseconds(decoded));
    assert_string_equal(encoded(true), "0000000000000001");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_forms_match_postgresql),
        cmocka_unit_test(a_binary_value_of_any_other_length_is_refused),
        cmocka_unit_test(bad_binary_values_are_refused),
        cmocka_unit_test(arrays_may_have_several_dimensions),
        cmocka_unit_test(a_numeric_takes_the_narrowest_exact_type),
        cmocka_unit_test(types_that_postgresql_lacks_take_the_next_one),
    };
    return cmocka_run_group_tests(tests, NULL, free_all);
}
