#include <errno.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/quote.h"
#include "base/utf8.h"

static void a_reader_stays_failed_after_reading_past_the_end(void **state) {
    (void)state;
    struct reader r = reader_of(bytes_of("\x01\x02\x03\x04name\0x", 10));
    assert_int_equal(read_be(&r, 2), 0x0102);
    assert_int_equal(read_le(&r, 2), 0x0403);
    assert_string_equal(read_string(&r), "name");
    assert_false(reader_finished(&r));
    assert_string_equal(read_string(&r), "");
    assert_int_equal(read_le(&r, 1), 0);
    assert_true(r.failed);
}

static void a_buffer_stays_failed_after_an_impossible_request(void **state) {
    (void)state;
    struct buffer b = {0};
    struct error err;
    buffer_printf(&b, "%0100d", 7);
    buffer_consume(&b, 98);
    buffer_add_be(&b, 0, 2);
    buffer_set_be(&b, 2, 0x4142, 2);
    assert_string_equal(buffer_string(&b), "07AB");
    assert_null(buffer_reserve(&b, SIZE_MAX - 1));
    buffer_add_byte(&b, 'x');
    assert_int_equal(b.size, 4);
    assert_int_equal(buffer_check(&b, &err), STATUS_NO_MEMORY);
    buffer_free(&b);
}

static void every_scalar_value_is_valid_utf8_and_nothing_else(void **state) {
    (void)state;
    struct buffer b = {0};
    for (uint32_t code = 0; code < 0x120000; code++) {
        b.size = 0;
        utf8_encode(&b, code);
        bool scalar = code <= 0x10FFFF && (code < 0xD800 || code > 0xDFFF);
        assert_int_equal(utf8_is_valid(buffer_bytes(&b)), scalar);
        assert_int_equal(utf8_valid_prefix(bytes_of(b.data, b.size - 1)), 0);
    }
    const char *overlong[] = {"\xC0\x80", "\xC1\xBF", "\xE0\x9F\xBF", "\xF0\x8F\xBF\xBF"};
    for (size_t i = 0; i < COUNT_OF(overlong); i++)
        assert_false(utf8_is_valid(bytes_of_string(overlong[i])));
    for (size_t at = 0; at < 200; at++) {
        b.size = 0;
        buffer_add_zeros(&b, 200);
        b.data[at] = 0x80;
        assert_int_equal(utf8_valid_prefix(buffer_bytes(&b)), at);
    }
    buffer_free(&b);
}

static void quoted_text_stays_text(void **state) {
    (void)state;
    struct buffer b = {0};
    quote_sql_name(&b, "a\"; DROP");
    quote_sql_string(&b, "'' --");
    quote_json(&b, bytes_of("\"\\\n\0é\xFF", 7));
    quote_hex(&b, bytes_of("\x0A\xF0", 2));
    assert_string_equal(buffer_string(&b),
                        "\"a\"\"; DROP\"''''' --'\"\\\"\\\\\\n\\u0000é\uFFFD\"0af0");
    buffer_free(&b);
}

static void errors_gain_context_and_stay_utf8(void **state) {
    (void)state;
    struct error err;
    assert_int_equal(error_errno(&err, ENOSPC, "writing %s", "\xFF"), STATUS_DISK_FULL);
    assert_int_equal(error_prefix(&err, "row %d", 3), STATUS_DISK_FULL);
    assert_string_equal(err.message, "row 3: writing ?: No space left on device");
    error_format(&err, STATUS_INVALID, "%*s", ERROR_MESSAGE_SIZE, "é");
    assert_true(utf8_is_valid(bytes_of_string(err.message)));
    for (enum status status = STATUS_OK; status <= STATUS_INTERNAL; status++)
        assert_non_null(status_name(status));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_reader_stays_failed_after_reading_past_the_end),
        cmocka_unit_test(a_buffer_stays_failed_after_an_impossible_request),
        cmocka_unit_test(every_scalar_value_is_valid_utf8_and_nothing_else),
        cmocka_unit_test(quoted_text_stays_text),
        cmocka_unit_test(errors_gain_context_and_stay_utf8),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
