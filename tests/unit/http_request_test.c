#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "auth/credentials.h"
#include "protocols/http/answer.h"
#include "protocols/http/fields.h"
#include "protocols/http/intake.h"
#include "sql/shares/quota.h"

#include "columnar/builder.h"
#include "formats/arrow/ipc.h"

static struct error err;

static void test_tables_in_paths(void **state) {
    (void)state;
    static const struct {
        const char *target, *expected;
    } cases[] = {
        {"/v1/ingest/c/t", "c||t"},
        {"/v1/ingest/c/s.t?x=/", "c|s|t"},
        {"http://host:1/v1/ingest/c/t", "c||t"},
        {"/v1/ingest/a%2fb/c%2Ed+%C3%A9", "a/b||c.d+\xc3\xa9"},
        {"/v1/ingest/c/s.t.u", "c|s|t.u"},
        {"/v1/ingest/c", "not_found"},
        {"/v1/ingest//t", "not_found"},
        {"/v1/ingest/c/t/", "not_found"},
        {"/v1/ingest/c/.t", "not_found"},
        {"/v1/ingest/c/s.", "not_found"},
        {"/v1/ingest/c/t%", "malformed"},
        {"/v1/ingest/c/t%4", "malformed"},
        {"/v1/ingest/c/t%00", "malformed"},
        {"/v1/ingest/%ff/t", "malformed"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct arena arena = {0};
        struct buffer found = {0};
        struct ingest_target t;
        if (target_table(target_split(cases[i].target).path, &arena, &t, &err))
            buffer_add_string(&found, status_name(err.status));
        else
            buffer_printf(&found, "%s|%s|%s", t.catalog, t.schema ? t.schema : "", t.table);
        assert_string_equal(buffer_string(&found), cases[i].expected);
        buffer_free(&found);
        arena_free(&arena);
    }
}

static void test_parameters(void **state) {
    (void)state;
    static const char *const names[] = {"a", "b"};
    const char *values[2];
    struct arena arena = {0};
#define PARSE(text) target_parameters(bytes_of_string(text), names, values, 2, &arena, &err)
    assert_int_equal(PARSE("&b=x+y%26=&"), STATUS_OK);
    assert_null(values[0]);
    assert_string_equal(values[1], "x y&=");
    assert_int_equal(PARSE("a=1&a=2"), STATUS_INVALID);
    assert_int_equal(PARSE("c=1"), STATUS_INVALID);
    assert_int_equal(PARSE("a=%zz"), STATUS_MALFORMED);
    arena_free(&arena);
}

static void test_credentials(void **state) {
    (void)state;
    struct credentials given = {0};
    assert_int_equal(credentials_parse("bAsIc  YTpiOmM=", &given, &err), STATUS_OK);
    assert_true(bytes_is(given.name, "a") && bytes_is(given.password, "b:c"));
    credentials_free(&given);
    static const char *const bad[] = {NULL, "", "Basic", "Basic YQ==", "Basic !!!!", "Bearer YTpi"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(credentials_parse(bad[i], &given, &err), STATUS_UNAUTHENTICATED);
        credentials_free(&given);
    }
}

static void test_accept(void **state) {
    (void)state;
    static const struct {
        const char *header;
        int expected;
    } cases[] = {
        {NULL, ANSWER_JSON},
        {"*/*", ANSWER_JSON},
        {"text/*", ANSWER_CSV},
        {"*/*, Text/CSV; charset=utf-8", ANSWER_CSV},
        {"text/csv;q=0.25, application/x-ndjson ; Q=0.3", ANSWER_NDJSON},
        {"application/json;q=0, */*;q=0.001", ANSWER_NDJSON},
        {"text/html, " MEDIA_ARROW ";q=1.0", ANSWER_ARROW},
        {"text/html", -1},
        {"text/csv;q=0.000", -1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        enum answer_format format;
        assert_int_equal(answer_choose(cases[i].header, &format) ? (int)format : -1,
                         cases[i].expected);
    }
}

static struct metric gauge;

static void count_grant(void *context, const struct error *failure) {
    assert_null(failure);
    ++*(int *)context;
}

static void test_waiters_are_served_in_order(void **state) {
    (void)state;
    struct quota quota;
    int grants = 0;
    struct completion done = {count_grant, &grants};
    struct holding only = {0};
    struct quota_waiter first = {6, &only, done}, huge = {99, &only, done};
    struct quota_waiter small = {1, &only, done}, late = {99, &only, done};
    quota_init(&quota, 10, (struct quota_gauges){&gauge, &gauge});
    assert_true(quota_take_or_wait(&quota, &first));
    assert_false(quota_take_or_wait(&quota, &huge));
    assert_false(quota_take_or_wait(&quota, &small)); /* it would fit, but must not overtake */
    assert_false(quota_take_or_wait(&quota, &late));
    assert_true(quota_stop_waiting(&quota, &huge));
    assert_int_equal(grants, 1);
    assert_false(quota_stop_waiting(&quota, &small));
    quota_give(&quota, &only, 6);
    assert_true(quota_is_wanted(&quota, &only));
    quota_give(&quota, &only, 1);
    assert_int_equal(grants, 2);
    quota_give(&quota, &only, 99);
    quota_free(&quota);
}

static void test_a_tenant_with_its_share_is_passed_over(void **state) {
    (void)state;
    struct quota quota;
    int grants = 0;
    struct completion done = {count_grant, &grants};
    struct holding greedy = {.contended = true}, modest = {.contended = true};
    struct quota_waiter first = {3, &greedy, done}, second = {4, &greedy, done};
    struct quota_waiter tiny = {1, &greedy, done}, other = {5, &modest, done};
    quota_init(&quota, 10, (struct quota_gauges){&gauge, &gauge});
    assert_true(quota_take_or_wait(&quota, &first));
    assert_false(quota_take_or_wait(&quota, &second));
    assert_false(quota_take_or_wait(&quota, &tiny)); /* a tenant's own go in order */
    assert_true(quota_take_or_wait(&quota, &other));
    assert_true(quota_is_wanted(&quota, &greedy));
    assert_false(quota_is_wanted(&quota, &modest));
    quota_give(&quota, &greedy, 3);
    assert_int_equal(grants, 1);
    quota_give(&quota, &modest, 5);
    assert_int_equal(grants, 2);
    quota_give(&quota, &greedy, 5);
    quota_free(&quota);
}

static void test_a_tenants_many_small_requests_leave_half(void **state) {
    (void)state;
    struct quota quota;
    struct holding greedy = {.contended = true}, modest = {.contended = true};
    quota_init(&quota, MIB, (struct quota_gauges){&gauge, &gauge});
    for (int i = 0; i < 16; i++)
        assert_true(quota_take(&quota, &greedy, QUOTA_FREE_SHARE, 0));
    assert_false(quota_take(&quota, &greedy, 1, QUOTA_FREE_SHARE));
    assert_true(quota_take(&quota, &modest, MIB / 2, 0));
    quota_give(&quota, &greedy, 16 * QUOTA_FREE_SHARE);
    quota_give(&quota, &modest, MIB / 2);
    quota_free(&quota);
}

static void test_one_large_holder_shuts_out_only_large_ones(void **state) {
    (void)state;
    struct quota quota;
    struct holding only = {0};
    quota_init(&quota, MIB, (struct quota_gauges){&gauge, &gauge});
    assert_true(quota_take(&quota, &only, 2 * MIB, 0));
    assert_true(quota_take(&quota, &only, QUOTA_FREE_SHARE, 0));
    assert_false(quota_take(&quota, &only, 1, QUOTA_FREE_SHARE));
    assert_true(quota_take(&quota, &only, MIB, 2 * MIB));
    quota_give(&quota, &only, 3 * MIB + QUOTA_FREE_SHARE);
    quota_free(&quota);
}

static void write_rows(struct buffer *out, struct schema *schema, size_t rows) {
    struct batch_builder builder;
    struct batch *batch;
    assert_int_equal(batch_builder_init(&builder, schema, &err), STATUS_OK);
    for (int64_t i = 0; i < (int64_t)rows; i++)
        builder_add_fixed(&builder.columns[0], &i);
    assert_int_equal(batch_builder_finish(&builder, rows, &batch, &err), STATUS_OK);
    assert_int_equal(ipc_write_batch(out, batch, &err), STATUS_OK);
    batch_release(batch);
    batch_builder_free(&builder);
}

/* Adds the parcel's bytes to `seen`, and frees it. Returns the number of blocks. */
static size_t unpack(struct parcel parcel, struct buffer *seen) {
    size_t blocks = parcel.block != NULL;
    buffer_add_bytes(seen, buffer_bytes(&parcel.messages));
    buffer_add_bytes(seen, buffer_bytes(&parcel.head));
    if (parcel.block)
        buffer_add(seen, parcel.block->data, parcel.body_size);
    parcel_free(&parcel);
    return blocks;
}

static size_t feed(struct intake *intake, struct bytes input, struct buffer *seen) {
    size_t blocks = 0;
    while (input.size > 0) {
        assert_int_equal(intake_feed(intake, &input, &err), STATUS_OK);
        if (intake->stage == INTAKE_NEEDS_BLOCK)
            assert_int_equal(intake_allocate(intake, &err), STATUS_OK);
        if (intake->stage == INTAKE_FULL || input.size == 0)
            blocks += unpack(intake_cut(intake), seen);
    }
    return blocks;
}

static void test_parcels_hold_the_stream_wherever_it_is_split_or_cut(void **state) {
    (void)state;
    struct schema *schema;
    struct field field = {.name = "a", .type.id = TYPE_INT64};
    assert_int_equal(schema_create(&field, 1, &schema, &err), STATUS_OK);
    struct buffer stream = {0}, seen = {0};
    ipc_write_schema(&stream, schema);
    write_rows(&stream, schema, 3);
    write_rows(&stream, schema, INTAKE_LARGE_BODY / sizeof(int64_t));
    write_rows(&stream, schema, 1);
    ipc_write_end(&stream);

    /* Every byte but the middle of the large body, which is all alike. */
    for (size_t at = 0; at <= stream.size; at = at == KIB ? stream.size - KIB : at + 1) {
        struct intake intake = {.max_message_size = MIB};
        seen.size = 0;
        size_t blocks = feed(&intake, bytes_of(stream.data, at), &seen);
        blocks += feed(&intake, bytes_of(stream.data + at, stream.size - at), &seen);
        assert_int_equal(blocks, 1);
        assert_int_equal(seen.size, stream.size);
        assert_memory_equal(seen.data, stream.data, seen.size);
        parcel_free(&intake.parcel);

        intake = (struct intake){.max_message_size = MIB};
        seen.size = 0;
        feed(&intake, bytes_of(stream.data, at), &seen);
        struct parcel last = intake_end(&intake);
        size_t dropped = last.missing > 0 ? INTAKE_LARGE_BODY - last.missing : 0;
        assert_int_equal(unpack(last, &seen), 0);
        assert_int_equal(seen.size, at - dropped);
        assert_memory_equal(seen.data, stream.data, seen.size);
    }
    buffer_free(&stream);
    buffer_free(&seen);
    schema_release(schema);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_tables_in_paths),
        cmocka_unit_test(test_parameters),
        cmocka_unit_test(test_credentials),
        cmocka_unit_test(test_accept),
        cmocka_unit_test(test_waiters_are_served_in_order),
        cmocka_unit_test(test_a_tenant_with_its_share_is_passed_over),
        cmocka_unit_test(test_a_tenants_many_small_requests_leave_half),
        cmocka_unit_test(test_one_large_holder_shuts_out_only_large_ones),
        cmocka_unit_test(test_parcels_hold_the_stream_wherever_it_is_split_or_cut),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
