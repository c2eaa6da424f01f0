/* The quick writers against the general ones, byte for byte. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <math.h>

#include "base/clock.h"
#include "columnar/numeral.h"
#include "protocols/pgwire/encode.h"
#include "protocols/pgwire/rows.h"
#include "support/columns.h"

enum {
    RANDOM_ROWS = 50000,
    MAX_COLUMNS = 16
};

static uint64_t next_random(void) {
    static uint64_t state = 88172645463325252;
    state ^= state << 13;
    state ^= state >> 7;
    return state ^= state << 17;
}

/* Of any magnitude, and often beside a power of ten. */
static int64_t random_integer(void) {
    int64_t near = (int64_t)power_of_ten(next_random() % 19) + (int64_t)(next_random() % 3) - 1;
    int64_t size = next_random() % 4 ? (int64_t)(next_random() >> (1 + next_random() % 63)) : near;
    return next_random() % 2 ? size : -size;
}

/* A decimal of any length, or its neighbour. */
static double random_double(void) {
    double value = (double)random_integer() / (double)power_of_ten(next_random() % 12);
    return next_random() % 4 ? value : nextafter(value, next_random() % 2 ? INFINITY : -INFINITY);
}

static void compare_in(const struct batch *batch, bool is_binary, struct zone zone) {
    bool binary[MAX_COLUMNS];
    memset(binary, is_binary, sizeof binary);
    struct error err;
    struct buffer quick = {0}, general = {0};
    for (size_t row = 0; row < batch->rows; row++) {
        size_t start = message_begin(&general, SERVER_DATA_ROW);
        assert_int_equal(pg_encode_row(&general, batch, row, binary, zone, &err), STATUS_OK);
        message_end(&general, start);
    }
    struct pg_rows rows = {batch, binary, zone, SERVER_DATA_ROW, 0, batch->rows};
    while (rows.next < rows.end)
        assert_int_equal(pg_encode_rows(&quick, &rows, quick.size + 4096, &err), STATUS_OK);
    assert_int_equal(quick.size, general.size);
    assert_memory_equal(quick.data, general.data, general.size);
    buffer_free(&quick);
    buffer_free(&general);
}

static void compare(struct batch *batch) {
    compare_in(batch, false, (struct zone){0});
    compare_in(batch, false, (struct zone){.seconds_east = 19800});
    compare_in(batch, true, (struct zone){0});
    batch_release(batch);
}

static void edges_and_nulls_match(void **state) {
    (void)state;
    compare(columns_batch("a INTEGER, b BIGINT, c FLOAT, d SMALLINT, e JSON",
                          "0|0|0|0|0;NULL|NULL|NULL|NULL|NULL;"
                          "-2147483648|-9223372036854775808|-1.5|-1|[];"
                          "2147483647|9223372036854775807|NaN|1|{}"));
    compare(columns_batch("v DOUBLE", "0;-0;NaN;Infinity;-Infinity;0.0001;0.00009;0.000101;1e9;"
                                      "999999999.999999;0.1;-0.3;1e15;5e-324;NULL"));
    const char *moments = "0001-01-01 00:00:00;0001-12-31 23:59:59.999999 BC;1970-01-01 00:00:00;"
                          "1969-12-31 23:59:59.999999;9999-12-31 23:59:59.000001;NULL;"
                          "10000-01-01 00:00:00;infinity;-infinity;2024-02-29 09:08:07.06";
    compare(columns_batch("v DATE", "0001-01-01;0001-12-31 BC;9999-12-31;10000-01-01;2024-02-29;"
                                    "infinity;-infinity;NULL"));
    compare(columns_batch("v BOOLEAN", "true;false;NULL"));
    compare(columns_batch("v DECIMAL(38,2)", "0;-0.01;92233720368547758.07;92233720368547758.08;"
                                             "-92233720368547758.08;-92233720368547758.09;NULL"));
    compare(columns_batch("v TIMESTAMP", moments));
    compare(columns_batch("v TIMESTAMPTZ", moments));
}

static void random_values_match(void **state) {
    (void)state;
    static const char letters[] =
        "Strings of every length, on both sides of the short ones' limit, "
        "and of the room that is made for any field at all";
    struct schema *schema = columns_schema(
        "a INTEGER, b BIGINT, c DOUBLE, d TIMESTAMP, e TIMESTAMPTZ, f VARCHAR, g SMALLINT, h DATE, "
        "i DECIMAL(38,0), j DECIMAL(38,2), k DECIMAL(38,8), l DECIMAL(38,9)");
    struct batch_builder b;
    struct batch *batch = NULL;
    struct error err;
    assert_int_equal(batch_builder_init(&b, schema, &err), STATUS_OK);
    for (int64_t row = 0; row < RANDOM_ROWS; row++) {
        builder_add_fixed(&b.columns[0], &(int32_t){(int32_t)random_integer()});
        builder_add_fixed(&b.columns[1], &(int64_t){random_integer()});
        builder_add_fixed(&b.columns[2], &(double){random_double()});
        builder_add_fixed(&b.columns[3], &(int64_t){random_integer() / 16});
        builder_add_fixed(&b.columns[4], &(int64_t){row * 12345678 - 2 * MICROS_PER_DAY});
        builder_add_string(&b.columns[5], bytes_of(letters, next_random() % sizeof letters));
        builder_add_fixed(&b.columns[6], &(int16_t){(int16_t)random_integer()});
        builder_add_fixed(&b.columns[7], &(int32_t){(int32_t)(random_integer() % 3000000)});
        for (size_t i = 8; i < schema->count; i++)
            builder_add_fixed(&b.columns[i], &(int128){random_integer()});
    }
    assert_int_equal(batch_builder_finish(&b, RANDOM_ROWS, &batch, &err), STATUS_OK);
    compare(batch);
    batch_builder_free(&b);
    schema_release(schema);
}

static void a_refused_row_leaves_whole_messages(void **state) {
    (void)state;
    struct batch *batch = columns_batch("a INTEGER, b DATE", "1|2000-01-01;2|2000-01-01");
    ((int32_t *)batch->columns[1].values)[1] = INT32_MIN + 2; /* too early for the binary form */
    struct pg_rows rows = {batch, (bool[]){true, true}, {0}, SERVER_DATA_ROW, 0, 2};
    struct buffer out = {0};
    struct error err;
    assert_int_equal(pg_encode_rows(&out, &rows, SIZE_MAX, &err), STATUS_INEXACT);
    assert_int_equal(rows.next, 1);
    assert_int_equal(out.size, MESSAGE_HEADER_SIZE + 2 + 8 + 8);
    buffer_free(&out);
    batch_release(batch);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_and_nulls_match),
        cmocka_unit_test(random_values_match),
        cmocka_unit_test(a_refused_row_leaves_whole_messages),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
