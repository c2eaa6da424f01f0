/* Failures and limits. What the files say is checked by real readers, in tests/e2e. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdio.h>

#include "columnar/builder.h"
#include "formats/parquet/row_group.h"
#include "support/alloc_faults.h"

static struct error err;

struct output {
    struct buffer bytes;
    size_t writes_until_fault; /* 0 for never */
};

static enum status collect(void *context, const struct iovec *parts, size_t count,
                           struct error *out_err) {
    struct output *output = context;
    if (output->writes_until_fault > 0 && --output->writes_until_fault == 0)
        return error_set(out_err, STATUS_DISK_FULL, "no room");
    for (size_t i = 0; i < count; i++)
        buffer_add(&output->bytes, parts[i].iov_base, parts[i].iov_len);
    return buffer_check(&output->bytes, out_err);
}

static struct batch *make_batch(const struct field *fields, size_t count, size_t rows,
                                void (*add_row)(struct builder *columns, size_t row)) {
    struct schema *schema = NULL;
    struct batch *batch = NULL;
    struct batch_builder builder;
    assert_int_equal(schema_create(fields, count, &schema, &err), STATUS_OK);
    assert_int_equal(batch_builder_init(&builder, schema, &err), STATUS_OK);
    for (size_t row = 0; row < rows; row++)
        add_row(builder.columns, row);
    assert_int_equal(batch_builder_finish(&builder, rows, &batch, &err), STATUS_OK);
    batch_builder_free(&builder);
    schema_release(schema);
    return batch;
}

static void add_mixed_row(struct builder *columns, size_t row) {
    char text[32];
    builder_add_fixed(&columns[0], &(int64_t){(int64_t)row});
    snprintf(text, sizeof text, "%0*zu", (int)(1 + row / 20), row % 5);
    builder_add_string(&columns[1], bytes_of_string(text));
    snprintf(text, sizeof text, "unique %zu", row);
    builder_add_string(&columns[2], bytes_of_string(text));
    for (size_t i = 0; i < row % 4; i++) {
        if (i == 1)
            builder_add_null(&columns[3].children[0]);
        else
            builder_add_fixed(&columns[3].children[0], &(int128){(int128)row % 7});
    }
    builder_close_value(&columns[3]);
}

static struct batch *make_mixed_batch(void) {
    static const struct field element = {"element", {TYPE_DECIMAL, 30, 2}};
    static const struct field fields[] = {
        {"id", {TYPE_INT64}, .id = 1},
        {"few", {TYPE_VARCHAR}, .id = 2},
        {"many", {TYPE_BLOB}, .id = 3},
        {"list", {TYPE_LIST, .child_count = 1, .children = &element}, .id = 4},
    };
    return make_batch(fields, COUNT_OF(fields), 300, add_mixed_row);
}

/* Two row groups, each of the batch. */
static enum status write_file(const struct batch *batch, struct output *output) {
    struct parquet_encoder *encoder = NULL;
    struct parquet_file *file = NULL;
    struct parquet_sink sink = {collect, output};
    enum status status = parquet_encoder_create(batch->schema, &encoder, &err);
    if (!status)
        status = parquet_file_create(batch->schema, sink, &file, &err);
    for (int i = 0; !status && i < 2; i++) {
        struct parquet_row_group *group = NULL;
        if (!(status = parquet_encoder_add(encoder, batch, &err)) &&
            !(status = parquet_encoder_finish(encoder, &group, &err)))
            status = parquet_file_add(file, group, &err);
        parquet_row_group_destroy(group);
    }
    if (!status)
        status = parquet_file_finish(file, &err);
    if (!status && parquet_file_size(file) != output->bytes.size)
        status = STATUS_INTERNAL;
    parquet_file_destroy(file);
    parquet_encoder_destroy(encoder);
    return status;
}

static void every_failed_allocation_is_reported_or_harmless(void **state) {
    (void)state;
    struct batch *batch = make_mixed_batch();
    struct output good = {0};
    assert_int_equal(write_file(batch, &good), STATUS_OK);
    size_t refusals = 0;
    for (size_t n = 1, met = true; met; n++) {
        struct output output = {0};
        alloc_fault_arm(n);
        enum status status = write_file(batch, &output);
        met = alloc_fault_disarm();
        if (status)
            assert_true(met && status == STATUS_NO_MEMORY);
        else
            assert_true(bytes_equal(buffer_bytes(&output.bytes), buffer_bytes(&good.bytes)));
        refusals += status != STATUS_OK;
        buffer_free(&output.bytes);
    }
    assert_true(refusals > 50);
    buffer_free(&good.bytes);
    batch_release(batch);
}

static void every_failed_write_is_reported(void **state) {
    (void)state;
    struct batch *batch = make_mixed_batch();
    for (size_t n = 1; n <= 4; n++) {
        struct output output = {.writes_until_fault = n};
        assert_int_equal(write_file(batch, &output), n <= 3 ? STATUS_DISK_FULL : STATUS_OK);
        buffer_free(&output.bytes);
    }
    batch_release(batch);
}

static void add_inexact_value(struct builder *columns, size_t row) {
    (void)row;
    if (columns->type->id == TYPE_INTERVAL)
        builder_add_fixed(columns, &(struct interval){.micros = 1});
    else
        builder_add_fixed(columns, &(int64_t){INT64_MAX / 2});
}

static void values_that_would_change_are_refused_for_good(void **state) {
    (void)state;
    static const enum type_id types[] = {TYPE_INTERVAL, TYPE_TIMESTAMP_S};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        struct batch *batch = make_batch(&(struct field){"v", {types[i]}}, 1, 1, add_inexact_value);
        struct parquet_encoder *encoder = NULL;
        struct parquet_row_group *group = NULL;
        assert_int_equal(parquet_encoder_create(batch->schema, &encoder, &err), STATUS_OK);
        assert_int_equal(parquet_encoder_add(encoder, batch, &err), STATUS_OK);
        assert_int_equal(parquet_encoder_finish(encoder, &group, &err), STATUS_INEXACT);
        assert_non_null(strstr(err.message, "column \"v\""));
        assert_int_equal(parquet_encoder_add(encoder, batch, &err), STATUS_INEXACT);
        assert_int_equal(parquet_encoder_finish(encoder, &group, &err), STATUS_INEXACT);
        parquet_encoder_destroy(encoder);
        batch_release(batch);
    }
}

static void types_that_no_table_has_are_refused(void **state) {
    (void)state;
    static const struct field fields[] = {
        {"a", {TYPE_INT128}}, {"b", {TYPE_NULL}}, {"c", {TYPE_TIME_NS}}, {"d", {TYPE_TIMETZ}}};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        struct batch *batch = make_batch(&fields[i], 1, 0, NULL);
        assert_int_equal(write_file(batch, &(struct output){0}), STATUS_UNSUPPORTED);
        batch_release(batch);
    }
}

static void add_kibibyte_of_noise(struct builder *columns, size_t row) {
    static uint64_t noise = 1;
    (void)row;
    for (size_t i = 0; i < KIB / 8; i++) {
        noise = noise * 6364136223846793005u + 1;
        buffer_add_le(&columns->values, noise ^ noise >> 32, 8);
    }
    builder_close_value(columns);
}

static void page_sizes_do_not_follow_batch_sizes(void **state) {
    (void)state;
    enum {
        ROWS = 4096
    };
    for (size_t batch_rows = 1; batch_rows <= ROWS; batch_rows *= 8) {
        struct parquet_encoder *encoder = NULL;
        struct parquet_row_group *group = NULL;
        for (size_t rows = 0; rows < ROWS; rows += batch_rows) {
            struct field field = {"v", {TYPE_BLOB}};
            struct batch *batch = make_batch(&field, 1, batch_rows, add_kibibyte_of_noise);
            if (!encoder)
                assert_int_equal(parquet_encoder_create(batch->schema, &encoder, &err), STATUS_OK);
            assert_int_equal(parquet_encoder_add(encoder, batch, &err), STATUS_OK);
            batch_release(batch);
        }
        assert_int_equal(parquet_encoder_finish(encoder, &group, &err), STATUS_OK);
        assert_int_equal(parquet_row_group_rows(group), ROWS);
        assert_in_range(parquet_row_group_size(group), ROWS * KIB, ROWS * (KIB + 1));
        const struct iovec *pages = (const void *)group->chunks[0].pages.data;
        size_t count = group->chunks[0].pages.size / sizeof *pages;
        for (size_t i = 0; i < count; i++)
            assert_in_range(pages[i].iov_len, i + 1 < count ? 128 * KIB : 1, MIB + KIB);
        parquet_row_group_destroy(group);
        parquet_encoder_destroy(encoder);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_failed_allocation_is_reported_or_harmless),
        cmocka_unit_test(every_failed_write_is_reported),
        cmocka_unit_test(values_that_would_change_are_refused_for_good),
        cmocka_unit_test(types_that_no_table_has_are_refused),
        cmocka_unit_test(page_sizes_do_not_follow_batch_sizes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
