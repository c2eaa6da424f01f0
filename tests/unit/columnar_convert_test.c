#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "columnar/conform.h"
#include "columnar/convert.h"
#include "support/alloc_faults.h"
#include "support/columns.h"

#define BAD "<bad_value>"
#define BAD_TYPE "<bad_type>"
#define INEXACT "<inexact>"

static const struct conversion {
    const char *from, *value, *to, *result;
} conversions[] = {
    {"BIGINT", "-2147483648", "INTEGER", "-2147483648"},
    {"BIGINT", "2147483648", "INTEGER", INEXACT},
    {"INTEGER", "-7", "BIGINT", "-7"},
    {"TINYINT", "-1", "UBIGINT", INEXACT},
    {"UBIGINT", "9223372036854775808", "BIGINT", INEXACT},
    {"BIGINT", "9007199254740993", "DOUBLE", INEXACT},
    {"BIGINT", "9007199254740994", "DOUBLE", "9.007199254740994e+15"},
    {"BIGINT", "9223372036854775807", "DOUBLE", INEXACT},
    {"INTEGER", "16777217", "FLOAT", INEXACT},
    {"HUGEINT", "-170141183460469231731687303715884105728", "FLOAT", "-1.7014118e+38"},
    {"HUGEINT", "1e38", "DECIMAL(38,0)", INEXACT},
    {"INTEGER", "999", "DECIMAL(5,2)", "999.00"},
    {"INTEGER", "1", "BOOLEAN", "true"},
    {"INTEGER", "2", "BOOLEAN", INEXACT},
    {"BOOLEAN", "true", "BIGINT", "1"},
    {"DOUBLE", "3", "BIGINT", "3"},
    {"DOUBLE", "3.5", "BIGINT", INEXACT},
    {"DOUBLE", "NaN", "BIGINT", INEXACT},
    {"DOUBLE", "-9223372036854775808", "BIGINT", "-9223372036854775808"},
    {"DOUBLE", "9223372036854775808", "BIGINT", INEXACT},
    {"DOUBLE", "1e300", "HUGEINT", INEXACT},
    {"DOUBLE", "19.99", "DECIMAL(5,2)", "19.99"},
    {"DOUBLE", "0.30000000000000004", "DECIMAL(5,2)", INEXACT},
    {"DOUBLE", "1e23", "DECIMAL(38,0)", "100000000000000000000000"},
    {"DOUBLE", "0.1", "FLOAT", "0.1"},
    {"DOUBLE", "0.123456789", "FLOAT", INEXACT},
    {"DOUBLE", "1e39", "FLOAT", INEXACT},
    {"DOUBLE", "1e-50", "FLOAT", INEXACT},
    {"DOUBLE", "-Infinity", "FLOAT", "-Infinity"},
    {"FLOAT", "0.1", "DOUBLE", "0.10000000149011612"},
    {"FLOAT", "0.1", "DECIMAL(5,2)", "0.10"},
    {"DECIMAL(38,30)", "0.1", "DOUBLE", "0.1"},
    {"DECIMAL(38,30)", "0.1000000000000000000001", "DOUBLE", INEXACT},
    {"DECIMAL(5,2)", "1.50", "DECIMAL(2,1)", "1.5"},
    {"DECIMAL(5,2)", "1.55", "DECIMAL(9,1)", INEXACT},
    {"DECIMAL(5,2)", "100", "DECIMAL(4,2)", INEXACT},
    {"DECIMAL(5,2)", "100", "TINYINT", "100"},
    {"BIGINT", "1767225600", "TIMESTAMP", BAD_TYPE},
    {"INTEGER", "NULL", "TIMESTAMP", "NULL"},
    {"NULL", "NULL", "STRUCT<a LIST<UUID>,b HUGEINT>", "NULL"},
    {"TIMESTAMP_NS", "1969-12-31 23:59:59.999999", "TIMESTAMPTZ", "1969-12-31 23:59:59.999999+00"},
    {"TIMESTAMP_NS", "2026-01-01 00:00:00.000000001", "TIMESTAMP", INEXACT},
    {"TIMESTAMP_MS", "-infinity", "TIMESTAMP", "-infinity"},
    {"TIMESTAMP_MS", "300000-01-01", "TIMESTAMP", INEXACT},
    {"TIMESTAMP", "1600-01-01", "TIMESTAMP_NS", INEXACT},
    {"TIMESTAMP", "1969-12-31", "DATE", "1969-12-31"},
    {"TIMESTAMP", "1969-12-31 12:00", "DATE", INEXACT},
    {"DATE", "infinity", "TIMESTAMP_S", "infinity"},
    {"BLOB", "\\x000000000200000000", "GEOMETRY", "LINESTRING EMPTY"},
    {"BLOB", "POINT(1 2)", "GEOMETRY", BAD},
    {"JSON", "\"POINT(1 2)\"", "GEOMETRY", "POINT (1 2)"},
    {"JSON", "{\"type\":\"Point\"}", "GEOMETRY", BAD},
    {"GEOMETRY", "LINESTRING EMPTY", "BLOB", "\\x010200000000000000"},
    {"GEOMETRY", "POINT(1 2)", "VARCHAR", "POINT (1 2)"},
    {"GEOMETRY", "POINT(1 2)", "JSON", "\"POINT (1 2)\""},
    {"GEOMETRY", "POINT(1 2)", "UUID", BAD_TYPE},
    {"TIME", "12:00", "TIMETZ", "12:00:00+00"},
    {"TIMETZ", "12:00+01", "TIME", INEXACT},
    {"TIME_NS", "12:00:00.000000001", "TIME", INEXACT},
    {"TIME", "12:00", "TIMESTAMP", BAD_TYPE},
    {"BLOB", "\\xc3a9", "VARCHAR", "é"},
    {"BLOB", "\\xc3", "VARCHAR", BAD},
    {"BLOB", "0123456789abcdef", "UUID", "30313233-3435-3637-3839-616263646566"},
    {"BLOB", "short", "UUID", BAD},
    {"BLOB", "1", "INTEGER", BAD_TYPE},
    {"UUID", "30313233-3435-3637-3839-616263646566", "BLOB", "\\x30313233343536373839616263646566"},
    {"VARCHAR", "{\"a\": 1}", "JSON", "{\"a\": 1}"},
    {"VARCHAR", "{a}", "JSON", BAD},
    {"VARCHAR", "[1, 2]", "LIST<DOUBLE>", "[1,2]"},
    {"JSON", "\"2026-01-01\"", "DATE", "2026-01-01"},
    {"JSON", "null", "INTEGER", "NULL"},
    {"JSON", "\"a\"", "VARCHAR", "\"a\""},
    {"DOUBLE", "1e100", "VARCHAR", "1e+100"},
    {"DATE", "2026-01-01", "JSON", "\"2026-01-01\""},
    {"STRUCT<a LIST<DATE>>", "{a: [2026-01-01]}", "JSON", "{\"a\":[\"2026-01-01\"]}"},
    {"LIST<DOUBLE>", "[1, NULL]", "LIST<TINYINT>", "[1,null]"},
    {"LIST<DOUBLE>", "[1, 1.5]", "LIST<TINYINT>", INEXACT},
    {"LIST<INTEGER>", "[NULL]", "LIST<DATE>", "[null]"},
    {"LIST<INTEGER>", "[1]", "INTEGER", BAD_TYPE},
    {"STRUCT<B INTEGER>", "(1)", "STRUCT<a DATE,b BIGINT>", "{\"a\":null,\"b\":1}"},
    {"STRUCT<c INTEGER>", "(1)", "STRUCT<a DATE,b BIGINT>", BAD_TYPE},
    {"STRUCT<- INTEGER,- INTEGER>", "(1,2)", "STRUCT<a BIGINT,b BIGINT>", "{\"a\":1,\"b\":2}"},
    {"MAP<VARCHAR,INTEGER>", "{1=2}", "MAP<INTEGER,VARCHAR>", "{\"1\":\"2\"}"},
    {"MAP<VARCHAR,INTEGER>", "{1=2,01=3}", "MAP<INTEGER,VARCHAR>", BAD},
    {"MAP<VARCHAR,INTEGER>", "{1=0,2=0,3=0,4=0,5=0,6=0,7=0,8=0,9=0,10=0,11=0,12=0,13=0,05=0}",
     "MAP<INTEGER,VARCHAR>", BAD},
    {"LIST<STRUCT<key DOUBLE,value DATE>>", "[(1,)]", "MAP<DOUBLE,DATE>", "{\"1\":null}"},
    {"LIST<STRUCT<key DOUBLE,value DATE>>", "[(0,),(-0,)]", "MAP<DOUBLE,DATE>", BAD},
    {"LIST<STRUCT<key DOUBLE,value DATE>>", "[NULL]", "MAP<DOUBLE,DATE>", BAD},
};

static enum status convert_by_value(const struct array *source, struct batch *batch,
                                    struct error *err) {
    struct builder b;
    enum status status = builder_init(&b, batch->columns->type, err);
    for (size_t row = 0; !status && row < source->length; row++) {
        status = convert_value(&b, source, row, err);
        assert_int_equal(b.length, row + (status == STATUS_OK));
    }
    if (!status)
        status = builder_finish(&b, batch, batch->columns, err);
    builder_free(&b);
    return status;
}

static void check_conversion(const struct conversion *c, bool by_value) {
    char declaration[100], rows[100];
    snprintf(declaration, sizeof declaration, "v %s", c->from);
    snprintf(rows, sizeof rows, "NULL;%s", c->value);
    struct batch *source = columns_batch(declaration, rows), *batch = NULL;
    struct schema *target = columns_schema_of(c->to);
    struct buffer text = {0};
    struct error err;
    size_t bad_row = 1;
    assert_int_equal(batch_create(target, 2, &batch, &err), STATUS_OK);
    if (by_value ? convert_by_value(source->columns, batch, &err)
                 : convert_array(source->columns, &target->fields->type, batch, batch->columns,
                                 &bad_row, &err)) {
        assert_true(bad_row == 1 || err.status == STATUS_BAD_TYPE);
        buffer_printf(&text, "NULL;<%s>", status_name(err.status));
    } else {
        columns_verify(batch);
        columns_format(&text, batch);
    }
    snprintf(rows, sizeof rows, "NULL;%s", c->result);
    if (strcmp(buffer_string(&text), rows) != 0)
        fail_msg("%s %s as %s gave %s", c->from, c->value, c->to, buffer_string(&text));
    buffer_free(&text);
    schema_release(target);
    batch_release(batch);
    batch_release(source);
}

static void values_and_arrays_convert_alike(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(conversions); i++) {
        check_conversion(&conversions[i], true);
        check_conversion(&conversions[i], false);
    }
}

/* Each default is its own text, in every row. */
static enum status evaluate(void *context, const struct field *column, size_t rows,
                            struct batch **out, struct error *err) {
    (void)context;
    struct buffer text = {0};
    for (size_t i = 0; i < rows; i++)
        buffer_printf(&text, "%s;", column->default_sql);
    *out = columns_batch("v VARCHAR", buffer_string(&text));
    enum status status = buffer_check(&text, err);
    buffer_free(&text);
    return status;
}

/* `expected` is the rows, or the status and the message. Ten rows came before. */
static void assert_conforms(const char *input, const char *rows, const char *table,
                            const char *expected) {
    struct batch *source = columns_batch(input, rows), *batch = NULL;
    struct schema *schema = columns_schema(table);
    struct buffer text = {0};
    struct error err;
    enum status status =
        conform_batch(source, schema, 10, &(struct defaults){evaluate, NULL}, &batch, &err);
    batch_release(source);
    if (status) {
        buffer_printf(&text, "%s: %s", status_name(status), err.message);
    } else {
        assert_ptr_equal(batch->schema, schema);
        columns_verify(batch);
        columns_format(&text, batch);
    }
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
    batch_release(batch);
    schema_release(schema);
}

static void columns_match_by_name_and_missing_ones_are_filled(void **state) {
    (void)state;
    assert_conforms("C VARCHAR, a INTEGER", "x|1;NULL|NULL",
                    "a BIGINT=5, b DATE!=2026-01-01, c VARCHAR, d MAP<DATE,DATE>",
                    "1|2026-01-01|x|NULL;NULL|2026-01-01|NULL|NULL");
    assert_conforms("x INTEGER", "1", "a BIGINT", "no_column: the table has no column \"x\"");
    assert_conforms("a INTEGER, A INTEGER", "1|2", "a BIGINT",
                    "invalid: column \"A\" is given twice");
    assert_conforms(
        "a INTEGER", "1;NULL", "a BIGINT!",
        "not_null: row 12, column \"a\": the value is NULL, and the column is NOT NULL");
    assert_conforms(
        "a INTEGER", "1", "a BIGINT, b DATE!",
        "not_null: row 11, column \"b\": no value is given, and the column is NOT NULL");
}

static void a_refusal_names_row_column_path_and_value(void **state) {
    (void)state;
    assert_conforms("a DATE", "NULL;2026-01-01", "a UUID",
                    "bad_type: row 12, column \"a\": DATE does not convert to UUID");
    assert_conforms("a LIST<STRUCT<x DOUBLE>>", "[(1)];[];NULL;[(2),(2.5)]",
                    "a LIST<STRUCT<x INTEGER>>",
                    "inexact: row 14, column \"a\": element 2: member \"x\": 2.5 cannot be held "
                    "exactly by INTEGER");
    assert_conforms(
        "a VARCHAR", "{k: [1, z]}", "a MAP<VARCHAR,LIST<INTEGER>>",
        "bad_value: row 11, column \"a\": entry 1: element 2: \"z\" is not a valid INTEGER");
}

static void what_ducklake_would_change_is_refused(void **state) {
    (void)state;
    static const struct {
        const char *column, *stored, *refused;
    } limits[] = {
        {"v INTERVAL", "1193:02:47.295", "1193:02:47.296"},
        {"v INTERVAL", "1 ms", "1001 us"},
        {"v INTERVAL", "0", "-1 day"},
        {"v LIST<INTERVAL>", "[1 month]", "[-1 month]"},
        {"v TIMESTAMP", "290309-12-22 BC", "290309-12-21 23:59:59 BC"},
        {"v TIMESTAMP_NS", "1677-09-22", "1677-09-21 23:59:59"},
        {"v TIMESTAMP_S", "294247-01-10 04:00:54", "294247-01-10 04:00:55"},
        {"v TIMESTAMP_MS", "-infinity", "290309-12-21 23:59:59 BC"},
    };
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        char rows[100];
        snprintf(rows, sizeof rows, "%s;NULL;%s", limits[i].stored, limits[i].refused);
        struct batch *input = columns_batch(limits[i].column, rows), *batch = NULL;
        struct error err;
        assert_int_equal(conform_batch(input, input->schema, 0, NULL, &batch, &err),
                         STATUS_INEXACT);
        assert_non_null(strstr(err.message, "row 3, column \"v\""));
        batch_release(input);
    }
}

static void equal_types_share_their_buffers(void **state) {
    (void)state;
    struct batch *input = columns_batch("t TIMESTAMP, l LIST<VARCHAR>", "2026-01-01|[a]"), *batch;
    struct schema *table = columns_schema("l LIST<VARCHAR>, t TIMESTAMPTZ");
    struct error err;
    assert_int_equal(conform_batch(input, table, 0, NULL, &batch, &err), STATUS_OK);
    assert_ptr_equal(batch->columns[1].values, input->columns[0].values);
    assert_ptr_equal(batch->columns[0].offsets, input->columns[1].offsets);
    assert_ptr_equal(batch->columns[0].children->values, input->columns[1].children->values);
    batch_release(batch);
    batch_release(input);
    schema_release(table);
}

static void a_wide_table_matches_in_any_order_and_bounds_its_nulls(void **state) {
    (void)state;
    struct buffer forward = {0}, backward = {0};
    for (int i = 0; i < 150; i++) {
        buffer_printf(&forward, "%sc%d UUID", i ? "," : "", i);
        buffer_printf(&backward, "%sC%d VARCHAR", i ? "," : "", 149 - i);
    }
    struct schema *table = columns_schema(buffer_string(&forward));
    struct schema *input = columns_schema(buffer_string(&backward));
    struct schema *narrow = columns_schema("c7 NULL"), *wrong = columns_schema("c150 UUID");
    struct batch *tall = NULL, *batch = NULL;
    struct error err;
    assert_int_equal(conform_check(input, table, &err), STATUS_OK);
    assert_int_equal(conform_check(wrong, table, &err), STATUS_NO_COLUMN);
    assert_int_equal(batch_create(narrow, 1 << 18, &tall, &err), STATUS_OK);
    assert_int_equal(conform_batch(tall, table, 0, NULL, &batch, &err), STATUS_TOO_LARGE);
    batch_release(tall);
    schema_release(table);
    schema_release(input);
    schema_release(narrow);
    schema_release(wrong);
    buffer_free(&forward);
    buffer_free(&backward);
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    struct batch *input =
        columns_batch("a VARCHAR, b LIST<STRUCT<x INTEGER>>, c MAP<BLOB,DATE>",
                      "{'k': {a: ['\\\\x00']}, j: NULL}|[(1)]|{k=epoch};NULL|[]|{}");
    struct schema *table = columns_schema("a MAP<VARCHAR,STRUCT<a LIST<BLOB>,b DATE>>, b "
                                          "LIST<STRUCT<x DOUBLE,y JSON>>, c JSON, d UUID");
    for (size_t n = 1, met = true; met; n++) {
        struct batch *batch = NULL;
        struct error err;
        alloc_fault_arm(n);
        enum status status = conform_batch(input, table, 0, NULL, &batch, &err);
        met = alloc_fault_disarm();
        assert_int_equal(status, met ? STATUS_NO_MEMORY : STATUS_OK);
        batch_release(batch);
    }
    batch_release(input);
    schema_release(table);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(values_and_arrays_convert_alike),
        cmocka_unit_test(columns_match_by_name_and_missing_ones_are_filled),
        cmocka_unit_test(a_refusal_names_row_column_path_and_value),
        cmocka_unit_test(what_ducklake_would_change_is_refused),
        cmocka_unit_test(equal_types_share_their_buffers),
        cmocka_unit_test(a_wide_table_matches_in_any_order_and_bounds_its_nulls),
        cmocka_unit_test(every_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
