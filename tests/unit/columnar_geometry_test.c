#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "columnar/geometry.h"

static const char everything[] =
    "GEOMETRYCOLLECTION Z (POINT Z (1 2 3), MULTIPOINT Z (EMPTY, 4 -5 6), LINESTRING Z EMPTY, "
    "MULTIPOLYGON Z (((0 0 0, 7 0 99, 0 0 0), EMPTY), EMPTY), MULTILINESTRING Z ((1 1 1, 2 2 2)))";

static void input_cut_at_any_byte_is_refused_and_adds_nothing(void **state) {
    (void)state;
    struct buffer whole = {0}, out = {0};
    assert_int_equal(geometry_from_wkt(&whole, bytes_of_string(everything)), STATUS_OK);
    for (size_t size = 0; size < strlen(everything); size++)
        assert_int_equal(geometry_from_wkt(&out, bytes_of(everything, size)), STATUS_BAD_VALUE);
    for (size_t size = 0; size < whole.size; size++) {
        assert_int_equal(geometry_from_wkb(&out, bytes_of(whole.data, size)), STATUS_BAD_VALUE);
        assert_false(geometry_is_valid(bytes_of(whole.data, size)));
    }
    assert_int_equal(out.size, 0);
    geometry_to_wkt(&out, buffer_bytes(&whole));
    assert_string_equal(buffer_string(&out), everything);
    buffer_free(&whole);
    buffer_free(&out);
}

static void extend(struct geometry_extent *extent, const char *text) {
    struct buffer value = {0};
    assert_int_equal(geometry_from_wkt(&value, bytes_of_string(text)), STATUS_OK);
    geometry_extend(extent, buffer_bytes(&value));
    buffer_free(&value);
}

static void an_extent_covers_x_and_y_and_notices_gaps(void **state) {
    (void)state;
    struct geometry_extent extent = {0};
    extend(&extent, "LINESTRING M (3 -5 100, 7 -4 -100)");
    extend(&extent, "POINT (2 -6)");
    assert_false(extent.has_gaps);
    assert_memory_equal(extent.low, ((double[]){2, -6}), sizeof extent.low);
    assert_memory_equal(extent.high, ((double[]){7, -4}), sizeof extent.high);
    static const char *const gaps[] = {"POINT EMPTY", "POLYGON (EMPTY)", "POINT (1 NaN)"};
    for (size_t i = 0; i < COUNT_OF(gaps); i++) {
        struct geometry_extent wider = extent;
        extend(&wider, gaps[i]);
        assert_true(wider.has_gaps);
    }
}

static void nesting_is_limited(void **state) {
    (void)state;
    for (size_t depth = GEOMETRY_MAX_DEPTH; depth <= GEOMETRY_MAX_DEPTH + 1; depth++) {
        struct buffer wkb = {0}, text = {0}, out = {0};
        for (size_t i = 1; i <= depth; i++) {
            geometry_add_header(&wkb, (struct geometry_shape){GEOMETRY_COLLECTION});
            buffer_add_le(&wkb, i < depth, 4);
            buffer_add_string(&text, i < depth ? "GEOMETRYCOLLECTION(" : "POINT EMPTY");
        }
        for (size_t i = 1; i < depth; i++)
            buffer_add_byte(&text, ')');
        enum status expected = depth > GEOMETRY_MAX_DEPTH ? STATUS_BAD_VALUE : STATUS_OK;
        assert_int_equal(geometry_from_wkb(&out, buffer_bytes(&wkb)), expected);
        assert_int_equal(geometry_from_wkt(&out, buffer_bytes(&text)), expected);
        buffer_free(&wkb);
        buffer_free(&text);
        buffer_free(&out);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(input_cut_at_any_byte_is_refused_and_adds_nothing),
        cmocka_unit_test(an_extent_covers_x_and_y_and_notices_gaps),
        cmocka_unit_test(nesting_is_limited),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
