/* Values of every type, from DuckDB to batches and back again. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "columnar/builder.h"
#include "support/queries.h"

static char *folder;
static struct engine *engine;
static struct engine_connection *connection;
static struct batch *offered; /* what the test's table functions return */

static int set_up(void **state) {
    (void)state;
    folder = queries_make_folder();
    struct engine_config config = queries_config(folder);
    assert_succeeds(engine_create(&config, &engine, &err));
    assert_succeeds(engine_connect(engine, &offered, &connection, &err));
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    engine_disconnect(connection);
    engine_destroy(engine);
    queries_remove_folder(folder);
    return 0;
}

static struct batch *query(const char *sql) {
    struct batch *batch = NULL;
    assert_succeeds(engine_query(connection, sql, &batch, &err));
    return batch;
}

/* The numbered invariants of batch.h, and zeros under nulls. */
static void assert_well_formed(const struct array *array) {
    enum layout layout = type_layout(array->type->id);
    size_t nulls = 0, width = type_width(array->type->id);
    for (size_t i = 0; array->validity && i < array->length; i++) {
        if (!array_is_null(array, i))
            continue;
        nulls++;
        assert_true(!array->offsets || array->offsets[i] == array->offsets[i + 1]);
        for (size_t b = 0; b < width; b++)
            assert_int_equal(((const uint8_t *)array->values)[i * width + b], 0);
        for (size_t c = 0; layout == LAYOUT_STRUCT && c < array->type->child_count; c++)
            assert_true(array_is_null(&array->children[c], i));
    }
    assert_int_equal(array->null_count, nulls);
    assert_int_equal(array->validity != NULL, nulls > 0);
    if (layout == LAYOUT_STRING || layout == LAYOUT_LIST)
        assert_int_equal(array->offsets[0], 0);
    for (size_t c = 0; c < array->type->child_count; c++) {
        assert_int_equal(array->children[c].length, layout == LAYOUT_LIST
                                                        ? (size_t)array->offsets[array->length]
                                                        : array->length);
        assert_well_formed(&array->children[c]);
    }
}

static const struct {
    const char *type, *values;
} samples[] = {
    {"BOOLEAN", "true, false"},
    {"TINYINT", "-128, 127"},
    {"SMALLINT", "-32768, 32767"},
    {"INTEGER", "-2147483648, 2147483647"},
    {"BIGINT", "-9223372036854775808, 9223372036854775807"},
    {"UTINYINT", "0, 255"},
    {"USMALLINT", "0, 65535"},
    {"UINTEGER", "0, 4294967295"},
    {"UBIGINT", "0, 18446744073709551615"},
    {"HUGEINT", "-1, 170141183460469231731687303715884105727"},
    {"FLOAT", "'nan', '-inf', '1.5'"},
    {"DOUBLE", "'nan', 'inf', '-1e308'"},
    {"DECIMAL(4,1)", "-999.9, 999.9"},
    {"DECIMAL(9,2)", "-9999999.99, 0.01"},
    {"DECIMAL(18,0)", "-999999999999999999, 1"},
    {"DECIMAL(38,10)", "'-9999999999999999999999999999.9999999999', '0.0000000001'"},
    {"DATE", "'0001-01-01', 'infinity', '-infinity'"},
    {"TIME", "'00:00:00', '24:00:00', '12:34:56.789012'"},
    {"TIME_NS", "'12:34:56.789012345'"},
    {"TIMETZ", "'24:00:00-15:59:59', '01:02:03.000004+05:30'"},
    {"TIMESTAMP_S", "'1969-12-31 23:59:59', 'infinity'"},
    {"TIMESTAMP_MS", "'1969-12-31 23:59:59.999', 'infinity'"},
    {"TIMESTAMP", "'1969-12-31 23:59:59.999999', '-infinity'"},
    {"TIMESTAMP_NS", "'2026-01-01 00:00:00.000000001'"},
    {"TIMESTAMPTZ", "'2026-01-01 09:00:00+09'"},
    {"INTERVAL", "'-1 month 2 days -3 microseconds'"},
    {"UUID", "'00112233-4455-6677-8899-aabbccddeeff', 'ffffffff-0000-0000-0000-000000000001'"},
    {"VARCHAR", "'', 'é', 'twelve bytes', 'thirteen byte', 'a' || chr(0) || 'b', repeat('xy', 99)"},
    {"JSON", "'null', '{\"a\": [1, 2, \"a long enough string\"]}'"},
    {"BLOB", "'', '\\x00\\xff', '\\xfe\\xfd and then a good deal more'"},
    {"INTEGER[]", "[], [NULL], [1, NULL, 3], range(37)"},
    {"VARCHAR[][]", "[[]], [NULL, ['a', NULL, 'more than twelve bytes']]"},
    {"JSON[]", "['1', NULL]"},
    {"MAP(VARCHAR, DECIMAL(5,2))", "MAP {}, MAP {'a': 1.25, 'b': NULL}"},
    {"STRUCT(a UUID, \"b c\" STRUCT(d VARCHAR[]))",
     "{a: NULL, 'b c': NULL}, {a: uuid(), 'b c': {d: ['x']}}"},
    {"STRUCT(k MAP(INTEGER, TIMETZ[]))[]",
     "[NULL, {k: NULL}, {k: MAP {1: ['01:00:00+01', NULL]}}]"},
};

static enum status offer(void *context, struct schema *schema, struct batch **out,
                         struct error *err) {
    (void)schema, (void)err;
    *out = batch_retain(*(struct batch **)context);
    return STATUS_OK;
}

/* Makes the table `sample(i, v)`, of several chunks, in which the values and NULL take turns. */
static void make_sample(size_t index) {
    struct buffer sql = {0};
    buffer_printf(&sql,
                  "CREATE OR REPLACE TABLE sample AS SELECT i, list[1 + i %% (len(list) + 1)] AS v "
                  "FROM range(4500) r(i), (SELECT [%s]::%s[] AS list) ORDER BY i",
                  samples[index].values, samples[index].type);
    assert_succeeds(engine_run(connection, buffer_string(&sql), &err));
    buffer_free(&sql);
}

static void assert_scans_back(size_t index) {
    static struct engine_function functions[COUNT_OF(samples)];
    static char names[COUNT_OF(samples)][16];
    snprintf(names[index], sizeof names[index], "offer_%zu", index);
    functions[index] = (struct engine_function){names[index], offered->schema->fields, 2, offer};
    assert_succeeds(engine_add_function(engine, &functions[index], &err));
    char sql[256];
    snprintf(sql, sizeof sql,
             "SELECT count(*) FROM sample a JOIN %s() b USING (i) WHERE typeof(a.v) = typeof(b.v) "
             "AND a.v IS NOT DISTINCT FROM b.v AND a.v::VARCHAR IS NOT DISTINCT FROM b.v::VARCHAR",
             names[index]);
    assert_answer(connection, sql, "4500");
}

static void assert_binds_back(size_t row) {
    struct batch *parameters = NULL;
    struct buffer text = {0};
    assert_succeeds(batch_slice(offered, row, 1, &parameters, &err));
    assert_succeeds(queries_text(connection,
                                 "SELECT v::VARCHAR IS NOT DISTINCT FROM $2::VARCHAR AND "
                                 "(v IS NULL OR typeof(v) IN (typeof($2), 'JSON')) "
                                 "FROM sample WHERE i = $1",
                                 parameters, &text, &err));
    assert_string_equal(buffer_string(&text), "true");
    buffer_free(&text);
    batch_release(parameters);
}

static void every_type_makes_the_round_trip(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        make_sample(i);
        /* One chunk as it was gathered, from lists that sorting has scattered. */
        struct batch *chunk = query("SELECT v FROM sample WHERE i < 2000 ORDER BY hash(i)");
        assert_well_formed(chunk->columns);
        batch_release(chunk);
        offered = query("FROM sample");
        assert_scans_back(i);
        for (size_t row = 0; row < 7; row++)
            assert_binds_back(row);
        batch_release(offered);
    }
}

/* A round trip would hide a mistake that is made in both directions. */
static void values_have_our_layout(void **state) {
    (void)state;
    struct batch *batch = query("SELECT '00112233-4455-6677-8899-aabbccddeeff'::UUID, "
                                "'00:00:01+05:30'::TIMETZ, -1.5::DECIMAL(3,1), "
                                "INTERVAL '1 month 2 days 3 microseconds', MAP {'k': 1}");
    for (size_t i = 0; i < 16; i++)
        assert_int_equal(((const uint8_t *)batch->columns[0].values)[i], 0x11 * i);
    assert_memory_equal(batch->columns[1].values, (&(struct timetz){1000000, 19800}), 16);
    assert_true(*(const int128 *)batch->columns[2].values == -15);
    assert_memory_equal(batch->columns[3].values, (&(struct interval){1, 2, 3}), 16);
    const struct field *entry = batch->schema->fields[4].type.children;
    assert_true(entry->not_null && entry->type.children[0].not_null);
    assert_string_equal(entry->type.children[0].name, "key");
    assert_string_equal(entry->type.children[1].name, "value");
    batch_release(batch);
}

static void lists_that_overlap_are_spelled_out(void **state) {
    (void)state;
    assert_answer(connection,
                  "SELECT CASE WHEN i <> 1 THEN l[1 + i % 2:] END "
                  "FROM (SELECT [1, 2, 3] AS l), range(4) r(i)",
                  "[1,2,3];NULL;[1,2,3];[2,3]");
}

static void types_that_we_lack_arrive_exactly(void **state) {
    (void)state;
    assert_answer(connection, "SELECT unnest(['b', NULL, '']::ENUM('', 'b')[])", "b;NULL;");
    assert_answer(connection, "SELECT '1'::BIT, '0101100111'::BIT", "1,0101100111");
    assert_answer(connection, "SELECT '340282366920938463463374607431768211455'::UHUGEINT",
                  "340282366920938463463374607431768211455");
    assert_answer(
        connection,
        "SELECT unnest(['0', '-258', '9876543210987654321098765432109876543210']::BIGNUM[])",
        "0;-258;9876543210987654321098765432109876543210");
    assert_answer(connection,
                  "SELECT unnest([7::UNION(n INTEGER, s VARCHAR), union_value(s := 'x'), NULL])",
                  "7;x;NULL");
    assert_answer(connection, "SELECT unnest([[1, 2], NULL, [3, NULL]]::INTEGER[2][])",
                  "[1,2];NULL;[3,null]");
    assert_answer(connection, "SELECT row(1, 'a'), NULL, [NULL]",
                  "{\"f1\":1,\"f2\":\"a\"},NULL,[null]");
    assert_refused(connection, "SELECT 1::VARIANT AS v", STATUS_UNSUPPORTED, "cast it to JSON");
}

static void text_that_is_not_utf8_is_refused(void **state) {
    (void)state;
    assert_refused(connection, "SELECT [printf('%c', 255 + range)] FROM range(1)", STATUS_BAD_VALUE,
                   "UTF-8");
    /* Two halves of one character. */
    assert_refused(connection, "SELECT printf('%c', 195 - 26 * range) FROM range(2)",
                   STATUS_BAD_VALUE, "UTF-8");
    assert_answer(connection, "SELECT encode(printf('%c', 255 + range)) FROM range(1)", "\\xff");
}

static void json_that_only_duckdb_takes_is_refused(void **state) {
    (void)state;
    assert_refused(connection, "SELECT ['[1,]'::JSON]", STATUS_BAD_VALUE, "[1,]");
    assert_refused(connection, "SELECT to_json('nan'::DOUBLE)", STATUS_BAD_VALUE, "NaN");
}

static void all_of_duckdbs_test_values_come_out(void **state) {
    (void)state;
    struct batch *batch = query("FROM test_all_types()");
    assert_int_equal(batch->rows, 3);
    for (size_t i = 0; i < batch->schema->count; i++)
        assert_well_formed(&batch->columns[i]);
    batch_release(batch);
}

static void nesting_is_limited(void **state) {
    (void)state;
    struct buffer sql = {0};
    buffer_add_string(&sql, "SELECT NULL::INTEGER");
    for (int i = 0; i <= TYPE_MAX_DEPTH; i++)
        buffer_add_string(&sql, "[]");
    assert_refused(connection, buffer_string(&sql), STATUS_TOO_LARGE, "deep");
    buffer_free(&sql);
}

static void a_varchar_parameter_is_a_quoted_literal(void **state) {
    (void)state;
    struct batch *parameters = query("SELECT '9', '2026-01-02', '[1,2]', 'it''s'");
    struct buffer text = {0};
    assert_succeeds(queries_text(connection,
                                 "SELECT 10 > $1, DATE '2026-01-10' > $2, [1, 2] = $3, $4 "
                                 "FROM range(20) WHERE range = $1 LIMIT $1",
                                 parameters, &text, &err));
    assert_string_equal(buffer_string(&text), "true,true,true,it's");
    buffer_free(&text);
    batch_release(parameters);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_type_makes_the_round_trip),
        cmocka_unit_test(values_have_our_layout),
        cmocka_unit_test(lists_that_overlap_are_spelled_out),
        cmocka_unit_test(types_that_we_lack_arrive_exactly),
        cmocka_unit_test(text_that_is_not_utf8_is_refused),
        cmocka_unit_test(json_that_only_duckdb_takes_is_refused),
        cmocka_unit_test(all_of_duckdbs_test_values_come_out),
        cmocka_unit_test(nesting_is_limited),
        cmocka_unit_test(a_varchar_parameter_is_a_quoted_literal),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
