/* Scans, pins, the cache and cursors. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "support/log_rig.h"

static struct log_pin *take_pin(struct rig *rig) {
    struct error err;
    struct log_pin *pin = NULL;
    RIG_OK(log_pin(rig->log, &pin, &err));
    return pin;
}

static struct log_scan *open_scan(struct rig *rig, struct log_pin *pin, struct schema *schema,
                                  struct log_write *pending) {
    struct error err;
    struct log_scan *scan = NULL;
    struct log_scan_options options = {
        .schema = schema, .end = log_end(rig->log), .pending = pending};
    RIG_OK(log_scan_open(pin, &options, &scan, &err));
    return scan;
}

static void append_many(struct rig *rig, size_t commits, size_t rows) {
    for (size_t i = 0; i < commits; i++)
        assert_int_equal(rig_append(rig, 0, rows), STATUS_OK);
}

static void check_every_range(struct rig *rig) {
    static const size_t sizes[] = {1, 2, 1, 40, 3, 1, 70, 1, 2};
    struct log_position ends[COUNT_OF(sizes) + 1] = {{0}};
    size_t counts[COUNT_OF(sizes) + 1] = {0};
    rig_open(rig);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        append_many(rig, 1, sizes[i]);
        assert_int_equal(rig_append(rig, 1, 1), STATUS_OK);
        ends[i + 1] = log_end(rig->log);
        counts[i + 1] = counts[i] + sizes[i];
    }
    struct log_pin *pin = take_pin(rig);
    for (size_t i = 0; i < COUNT_OF(ends); i++) {
        struct log_backlog backlog;
        assert_true(log_table_backlog(rig->log, 0, ends[i], &backlog));
        assert_int_equal(backlog.durable.rows, counts[i]);
        assert_in_range(backlog.size, counts[i] * RIG_ROW_SIZE * 9 / 10,
                        counts[i] * RIG_ROW_SIZE * 2);
        assert_true((backlog.oldest_time > 0) == (i > 0));
        for (size_t from = 0; from < counts[i] + 3; from += from < 8 ? 1 : 3)
            rig_expect_rows(rig, pin,
                            (struct log_scan_options){.from_offset = from, .end = ends[i]},
                            MIN(from, counts[i]), counts[i]);
    }
    log_unpin(pin);
}

static void any_range_reads_from_memory(void **state) {
    check_every_range(*state);
}

static void any_range_reads_from_disk(void **state) {
    struct rig *rig = *state;
    rig->config.memory_budget = 0;
    check_every_range(rig);
    assert_int_equal(rig_metric("weir_log_cached_bytes"), 0);
}

static void small_writes_are_coalesced_once_and_never_read_from_disk(void **state) {
    struct rig *rig = *state;
    rig->config.segment_size = MIB;
    rig_open(rig);
    int64_t before = rig_metric("weir_log_coalesced_parts_total");
    for (size_t round = 0; round < 5; round++) {
        append_many(rig, 10, 1);
        rig_check(rig);
        rig_check(rig);
    }
    append_many(rig, 1, 100);
    rig_check(rig);
    assert_int_equal(rig_metric("weir_log_coalesced_parts_total") - before, 49);
    assert_int_equal(memfs_counts(rig->disk).bytes_read, 0);
    rig_publish(rig, 1);
    assert_int_equal(rig_metric("weir_log_cached_bytes"), 0);
}

static void published_rows_are_evicted_first(void **state) {
    struct rig *rig = *state;
    rig->config.segment_size = MIB;
    rig->config.memory_budget = 250 * KIB;
    rig_open(rig);
    struct log_pin *pin = take_pin(rig);
    assert_int_equal(rig_append(rig, 1, 100), STATUS_OK);
    append_many(rig, 1, 100);
    rig_publish(rig, 1);
    assert_int_equal(rig_append(rig, 1, 100), STATUS_OK);
    rig_check(rig);
    assert_int_equal(memfs_counts(rig->disk).bytes_read, 0);
    rig_expect_rows(rig, pin, (struct log_scan_options){.end = log_end(rig->log)}, 0, 100);
    assert_true(memfs_counts(rig->disk).bytes_read > 0);
    log_unpin(pin);
}

static void rows_read_back_are_verified(void **state) {
    struct rig *rig = *state;
    struct error err;
    rig->config.memory_budget = 0;
    rig_open(rig);
    append_many(rig, 3, 1);
    memfs_contents(rig->disk, memfs_path(rig->disk, ".segment", 0))->data[5000] ^= 1;
    struct log_pin *pin = take_pin(rig);
    assert_int_equal(rig_drain(open_scan(rig, pin, rig->schema, NULL), NULL, &err), STATUS_CORRUPT);
    log_unpin(pin);
}

static void each_pin_keeps_what_was_unpublished_when_it_was_taken(void **state) {
    struct rig *rig = *state;
    struct log_pin *pins[6];
    rig->config.memory_budget = 0;
    rig_open(rig);
    for (size_t i = 0; i < COUNT_OF(pins); i++) {
        pins[i] = take_pin(rig);
        append_many(rig, 2, 20);
        rig_publish(rig, 1);
    }
    struct log_scan_options all = {.end = log_end(rig->log)};
    static const size_t order[] = {2, 0, 5, 1, 4, 3};
    for (size_t i = 0; i < COUNT_OF(order); i++) {
        for (size_t k = i; k < COUNT_OF(order); k++)
            rig_expect_rows(rig, pins[order[k]], all, order[k] * 40, 240);
        log_unpin(pins[order[i]]);
    }
    assert_int_equal(rig_metric("weir_log_index_bytes"), 0);
    rig_close(rig);
    assert_int_equal(memfs_file_count(rig->disk, ".segment"), 0);
}

static void a_scan_outlives_its_table(void **state) {
    struct rig *rig = *state;
    struct error err;
    struct buffer ids = {0};
    rig->config.memory_budget = 0;
    rig_open(rig);
    append_many(rig, 2, 100);
    struct log_pin *pin = take_pin(rig);
    struct log_scan *scan = open_scan(rig, pin, rig->schema, NULL);
    log_drop_table(rig->log, 0);
    rig_publish(rig, 0);
    RIG_OK(rig_drain(scan, &ids, &err));
    assert_true(bytes_equal(buffer_bytes(&ids), buffer_bytes(&rig->rows[0])));
    struct log_scan_options options = {.schema = rig->schema};
    assert_int_equal(log_scan_open(pin, &options, &scan, &err), STATUS_NO_TABLE);
    log_unpin(pin);
    rig_close(rig);
    assert_int_equal(memfs_file_count(rig->disk, ".side"), 0);
    buffer_free(&ids);
}

static void pieces_say_where_commits_end(void **state) {
    struct rig *rig = *state;
    rig_open(rig);
    struct rig_write write = rig_begin(rig);
    rig_add(rig, &write, 0, 40);
    rig_add(rig, &write, 0, 40);
    assert_int_equal(rig_commit(rig, &write, ""), STATUS_OK);
    append_many(rig, 3, 1);
    struct log_pin *pin = take_pin(rig);
    struct log_scan *scan = open_scan(rig, pin, rig->schema, NULL);
    assert_int_equal(log_scan_count(scan), 3);
    for (size_t i = 0; i < 3; i++)
        assert_int_equal(log_scan_piece(scan, i).ends_commit, i > 0);
    log_scan_close(scan);
    log_unpin(pin);
}

static void a_scan_keeps_staged_rows_after_their_write_aborts(void **state) {
    struct rig *rig = *state;
    struct error err;
    struct buffer ids = {0}, expected = {0};
    rig_open(rig);
    append_many(rig, 1, 2);
    struct rig_write write = rig_begin(rig);
    for (size_t i = 0; i < 30; i++)
        rig_add(rig, &write, i % 2, i == 2 ? 100 : 1);
    struct log_pin *pin = take_pin(rig);
    struct log_scan *scan = open_scan(rig, pin, rig->schema, write.write);
    buffer_add_bytes(&expected, buffer_bytes(&rig->rows[0]));
    buffer_add_bytes(&expected, buffer_bytes(&write.rows[0]));
    rig_add(rig, &write, 0, 200);
    rig_abort(&write);
    assert_int_equal(log_scan_piece(scan, 1).next_offset, (UINT64_C(1) << 62) + 1);
    RIG_OK(rig_drain(scan, &ids, &err));
    assert_true(bytes_equal(buffer_bytes(&ids), buffer_bytes(&expected)));
    assert_int_equal(memfs_file_count(rig->disk, ".side"), 0);
    log_unpin(pin);
    buffer_free(&ids);
    buffer_free(&expected);
}

static void rows_are_projected_by_column_id(void **state) {
    struct rig *rig = *state;
    struct error err;
    struct schema *changed = NULL, *retyped = NULL;
    struct field fields[] = {{.name = "added", .type = {TYPE_INT64}, .id = 3},
                             {.name = "renamed", .type = {TYPE_VARCHAR}, .id = 2}};
    RIG_OK(schema_create(fields, 2, &changed, &err));
    fields[1].type.id = TYPE_DOUBLE;
    RIG_OK(schema_create(fields, 2, &retyped, &err));
    rig_open(rig);
    append_many(rig, 2, 1);
    schema_release(rig->schema);
    rig->schema = changed;
    append_many(rig, 2, 1);

    struct log_pin *pin = take_pin(rig);
    struct log_scan *scan = open_scan(rig, pin, changed, NULL);
    assert_int_equal(log_scan_count(scan), 2);
    for (size_t i = 0; i < 2; i++) {
        struct log_rows rows;
        RIG_OK(log_scan_read(scan, i, &rows, &err));
        assert_ptr_equal(rows.batch->schema, changed);
        assert_int_equal(rows.run_count, 2);
        assert_int_equal(rows.batch->columns[0].null_count, i == 0 ? 2 : 0);
        assert_int_equal(array_string(&rows.batch->columns[1], 1).data[0], i == 0 ? 'b' : 'd');
        batch_release(rows.batch);
    }
    log_scan_close(scan);
    assert_int_equal(rig_drain(open_scan(rig, pin, retyped, NULL), NULL, &err), STATUS_BAD_VALUE);
    log_unpin(pin);
    schema_release(retyped);
}

/* Reads to the end, appending each table's ids and every note. */
static enum status follow(struct log_cursor *cursor, struct buffer ids[RIG_TABLES],
                          struct buffer *notes) {
    struct error err;
    struct log_commit commit;
    bool found = false;
    enum status status;
    while (!(status = log_cursor_next(cursor, &commit, &found, &err)) && found) {
        buffer_add_bytes(notes, commit.note);
        for (size_t i = 0; i < commit.part_count; i++) {
            uint64_t table = 0;
            struct log_rows rows;
            RIG_OK(log_cursor_read(cursor, i, &table, &rows, &err));
            assert_int_equal(rows.runs[0].first_offset, ids[table].size / sizeof(int64_t));
            rig_take_ids(rows.batch, &ids[table]);
            batch_release(rows.batch);
        }
    }
    return status;
}

static void a_cursor_follows_every_commit_across_segments_and_restarts(void **state) {
    struct rig *rig = *state;
    struct error err;
    struct buffer ids[RIG_TABLES] = {{0}}, notes = {0};
    struct log_position after = {0};
    rig->config.replay_size = GIB;
    for (size_t round = 0; round < 2; round++) {
        struct log_cursor *cursor = NULL;
        rig_open(rig);
        RIG_OK(log_cursor_open(rig->log, after, &cursor, &err));
        for (size_t i = 0; i < 8; i++) {
            struct rig_write write = rig_begin(rig);
            rig_add(rig, &write, 0, i * 12);
            rig_add(rig, &write, 1, i % 2);
            assert_int_equal(rig_commit(rig, &write, (char[]){(char)('a' + i), 0}), STATUS_OK);
            rig_publish(rig, 7);
            if (i % 3 != 0)
                continue;
            assert_int_equal(follow(cursor, ids, &notes), STATUS_OK);
            after = log_end(rig->log);
        }
        if (round == 1)
            assert_int_equal(follow(cursor, ids, &notes), STATUS_OK);
        log_cursor_close(cursor);
        rig_kill(rig);
    }
    assert_string_equal(buffer_string(&notes), "abcdefghabcdefgh");
    for (size_t i = 0; i < RIG_TABLES; i++) {
        assert_true(bytes_equal(buffer_bytes(&ids[i]), buffer_bytes(&rig->rows[i])));
        buffer_free(&ids[i]);
    }
    buffer_free(&notes);
}

static void a_cursor_that_falls_behind_is_told_so(void **state) {
    struct rig *rig = *state;
    struct error err;
    struct log_cursor *cursor = NULL, *late = NULL;
    struct log_commit commit;
    struct log_rows rows;
    uint64_t table;
    bool found = false;
    rig_open(rig);
    append_many(rig, 2, 100);
    RIG_OK(log_cursor_open(rig->log, (struct log_position){0}, &cursor, &err));
    RIG_OK(log_cursor_next(cursor, &commit, &found, &err));
    rig_publish(rig, 1);
    append_many(rig, 1, 1);
    assert_int_equal(log_cursor_read(cursor, 0, &table, &rows, &err), STATUS_NOT_FOUND);
    assert_int_equal(log_cursor_next(cursor, &commit, &found, &err), STATUS_NOT_FOUND);
    assert_int_equal(log_cursor_open(rig->log, commit.position, &late, &err), STATUS_NOT_FOUND);
    log_cursor_close(cursor);

    RIG_OK(log_cursor_open(rig->log, rig->notes, &late, &err));
    RIG_OK(log_cursor_next(late, &commit, &found, &err));
    assert_true(found && commit.position.sequence == 3);
    log_cursor_close(late);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RIG_TEST(any_range_reads_from_memory),
        RIG_TEST(any_range_reads_from_disk),
        RIG_TEST(small_writes_are_coalesced_once_and_never_read_from_disk),
        RIG_TEST(published_rows_are_evicted_first),
        RIG_TEST(rows_read_back_are_verified),
        RIG_TEST(each_pin_keeps_what_was_unpublished_when_it_was_taken),
        RIG_TEST(a_scan_outlives_its_table),
        RIG_TEST(pieces_say_where_commits_end),
        RIG_TEST(a_scan_keeps_staged_rows_after_their_write_aborts),
        RIG_TEST(rows_are_projected_by_column_id),
        RIG_TEST(a_cursor_follows_every_commit_across_segments_and_restarts),
        RIG_TEST(a_cursor_that_falls_behind_is_told_so),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
