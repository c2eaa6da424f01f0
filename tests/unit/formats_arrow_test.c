#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <lz4frame.h>
#include <stdio.h>
#include <zstd.h>

#include "base/fs.h"
#include "formats/arrow/flatbuffer.h"
#include "formats/arrow/format.h"
#include "support/alloc_faults.h"
#include "support/columns.h"
#include "support/streams.h"

/* Streams that pyarrow wrote, and the rows it was given. */
static const struct {
    const char *name, *rows;
} samples[] = {
    {"plain", "1|é|true;NULL|NULL|false;3|aaaaaaaaaaaaaaaaaaaaaaaa|NULL"},
    {"lz4", "1|é|true;NULL|NULL|false;3|aaaaaaaaaaaaaaaaaaaaaaaa|NULL"},
    {"zstd", "1|é|true;NULL|NULL|false;3|aaaaaaaaaaaaaaaaaaaaaaaa|NULL"},
    {"legacy", "1|é|true;NULL|NULL|false;3|aaaaaaaaaaaaaaaaaaaaaaaa|NULL"},
    {"numbers", "1.5|1.5|-1.5|100;-0|NULL|2.0|0"},
    {"times", "1970-01-02|00:00:05|1970-01-01 00:00:00.000001+00|00:00:00.000002|"
              "1 mon 2 days 00:00:00.000003"},
    {"nested", "[{\"a\":1},null]|{\"k\":1,\"j\":null}|[1,2];NULL|NULL|NULL;[]|{}|[3,4]"},
    {"views", "|[\"b\",\"c\"];twelve bytes|[\"a\"];thirteen byte|[];NULL|[\"c\"]"},
    {"runs", "a|NULL;a|NULL;NULL|NULL;b|NULL"},
    {"deltas", "a;NULL;b;a;c;NULL"},
    {"nested_dictionary", "[\"y\",\"x\"];[\"x\"];[\"y\",\"x\"]"},
    {"extensions", "00010203-0405-0607-0809-0a0b0c0d0e0f|{\"a\":[1]}|true|\\x6162"},
};

static struct buffer load_sample(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, WEIR_SOURCE_DIR "/tests/fuzz/seeds/ipc/%s", name);
    struct buffer stream = {0};
    struct error err;
    assert_int_equal(fs_load(fs_system(), path, &stream, &err), STATUS_OK);
    return stream;
}

static void assert_rows(struct bytes stream, size_t split, const char *expected) {
    struct buffer text = {0};
    struct error err;
    if (streams_read(&(struct stream_reading){MIB, split, &text}, stream, &err))
        fail_msg("%s", err.message);
    assert_string_equal(buffer_string(&text), expected);
    buffer_free(&text);
}

/* Leaves the stream empty. */
static void assert_refused(struct buffer *stream, enum status status, const char *phrase) {
    struct error err;
    assert_int_equal(streams_read(&(struct stream_reading){MIB}, buffer_bytes(stream), &err),
                     status);
    if (!strstr(err.message, phrase))
        fail_msg("%s lacks %s", err.message, phrase);
    buffer_free(stream);
}

static void samples_read_the_same_wherever_they_are_split(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer stream = load_sample(samples[i].name);
        for (size_t split = 0; split <= stream.size; split++)
            assert_rows(buffer_bytes(&stream), split, samples[i].rows);
        buffer_free(&stream);
    }
}

static void a_stream_may_stop_only_between_messages(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer stream = load_sample(samples[i].name);
        for (size_t size = 0, boundary = 0; size <= stream.size; size++) {
            struct error err;
            enum status status =
                streams_read(&(struct stream_reading){MIB}, bytes_of(stream.data, size), &err);
            assert_int_equal(status, size == boundary && size > 0 ? STATUS_OK : STATUS_MALFORMED);
            struct ipc_extent next;
            struct bytes rest = bytes_of(stream.data + size, stream.size - size);
            if (size == boundary && ipc_measure(rest, MIB, &next, &err) == STATUS_OK)
                boundary += next.head + next.body;
        }
        buffer_add_byte(&stream, 0);
        assert_refused(&stream, STATUS_MALFORMED, "follow the end");
    }
}

static void a_damaged_byte_gives_an_error_or_sound_rows(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer stream = load_sample(samples[i].name), text = {0};
        for (size_t at = 0; at < 2 * stream.size; at++, text.size = 0) {
            struct error err;
            stream.data[at / 2] ^= at % 2 ? 0x80 : 0x01;
            if (streams_read(&(struct stream_reading){MIB, 0, &text}, buffer_bytes(&stream), &err))
                assert_in_range(err.status, STATUS_MALFORMED, STATUS_TOO_LARGE);
            stream.data[at / 2] ^= at % 2 ? 0x80 : 0x01;
        }
        buffer_free(&stream);
        buffer_free(&text);
    }
}

static void every_allocation_may_fail(void **state) {
    (void)state;
    for (size_t i = 0; i < COUNT_OF(samples); i++) {
        struct buffer stream = load_sample(samples[i].name);
        for (size_t n = 1, met = true; met; n++) {
            struct buffer written = {0};
            struct error err;
            alloc_fault_arm(n);
            enum status status = streams_read(&(struct stream_reading){MIB, 0, NULL, &written},
                                              buffer_bytes(&stream), &err);
            met = alloc_fault_disarm();
            assert_int_equal(status, met ? STATUS_NO_MEMORY : STATUS_OK);
            buffer_free(&written);
        }
        buffer_free(&stream);
    }
}

/* Messages made by hand, for what no writer at hand will write. */

struct records {
    int64_t rows;
    int64_t nodes[4][2]; /* each a length and a null count, up to the first empty one */
    size_t buffer_count;
    struct bytes buffers[5];
    bool compressed;
    int64_t codec;
};

#define BYTES(type, ...) \
    { (const uint8_t *)(const type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__}) }
#define TEXT(literal) \
    { (const uint8_t *)(literal), sizeof(literal) - 1 }

static void add_records(struct buffer *out, const struct records *r) {
    struct buffer body = {0}, pairs = {0};
    for (size_t i = 0; i < r->buffer_count; i++) {
        buffer_add(&pairs, (size_t[]){body.size, r->buffers[i].size}, ARROW_PAIR_SIZE);
        buffer_add_bytes(&body, r->buffers[i]);
        buffer_add_zeros(&body, align_up(body.size, ARROW_ALIGNMENT) - body.size);
    }
    size_t nodes = 0;
    while (r->nodes[nodes][0] != 0)
        nodes++;
    ipc_write_end(out);
    struct flat_writer w = flat_start(out);
    size_t message = flat_write_table(
        &w, w.start, (int64_t[]){ARROW_V5, ARROW_RECORD_BATCH, FLAT_LINK, (int64_t)body.size}, 4);
    size_t table = flat_write_table(&w, flat_slot(message, MESSAGE_HEADER),
                                    (int64_t[]){r->rows, 0, 0, 0}, 3 + r->compressed);
    flat_write_structs(&w, flat_slot(table, RECORDS_NODES), nodes,
                       bytes_of(r->nodes, nodes * ARROW_PAIR_SIZE));
    flat_write_structs(&w, flat_slot(table, RECORDS_BUFFERS), r->buffer_count,
                       buffer_bytes(&pairs));
    if (r->compressed)
        flat_write_table(&w, flat_slot(table, RECORDS_COMPRESSION), &r->codec, 1);
    buffer_set_le(out, w.start - ARROW_LENGTH_SIZE, flat_finish(&w), ARROW_LENGTH_SIZE);
    buffer_add_bytes(out, buffer_bytes(&body));
    buffer_free(&body);
    buffer_free(&pairs);
}

static struct buffer stream_of(const char *type, const struct records *records) {
    struct buffer stream = {0};
    struct schema *schema = columns_schema_of(type);
    ipc_write_schema(&stream, schema);
    schema_release(schema);
    add_records(&stream, records);
    return stream;
}

static void loose_layouts_are_normalised(void **state) {
    (void)state;
    const struct {
        const char *type, *rows;
        struct records records;
    } cases[] = {
        {"VARCHAR", "bc;d", {2, {{2}}, 3, {{0}, BYTES(int32_t, 1, 3, 4), TEXT("abcde")}}},
        {"VARCHAR",
         "a;NULL;c",
         {3, {{3, 1}}, 3, {TEXT("\5"), BYTES(int32_t, 0, 1, 2, 3), TEXT("a\377c")}}},
        {"LIST<TINYINT>",
         "NULL;[3]",
         {2, {{2, 1}, {4}}, 4, {TEXT("\2"), BYTES(int32_t, 0, 2, 3), {0}, TEXT("\1\2\3\4")}}},
        {"STRUCT<a VARCHAR>",
         "NULL;{\"a\":\"y\"}",
         {2, {{2, 1}, {3}}, 4, {TEXT("\2"), {0}, BYTES(int32_t, 0, 1, 2, 3), TEXT("xyz")}}},
        {"DECIMAL(3,1)", "NULL;0.5", {2, {{2, 1}}, 2, {TEXT("\2"), BYTES(int128, 99999, 5)}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer stream = stream_of(cases[i].type, &cases[i].records);
        assert_rows(buffer_bytes(&stream), 0, cases[i].rows);
        buffer_free(&stream);
    }
}

static void each_kind_of_fault_is_named(void **state) {
    (void)state;
    const struct {
        const char *type, *phrase;
        struct records records;
    } cases[] = {
        {"INTEGER", "has 4 bytes and needs 8", {2, {{2}}, 2, {{0}, BYTES(int32_t, 1)}}},
        {"TINYINT", "declares 1 nulls and has 2", {2, {{2, 1}}, 2, {TEXT("\0"), TEXT("ab")}}},
        {"TINYINT", "2 rows in a batch of 1", {1, {{2}}, 2, {{0}, TEXT("ab")}}},
        {"TINYINT", "too few buffers", {1, {{1}}, 1}},
        {"TINYINT", "more arrays or buffers", {1, {{1}}, 3, {{0}, TEXT("a")}}},
        {"BLOB", "negative or fall", {2, {{2}}, 3, {{0}, BYTES(int32_t, 0, 2, 1), TEXT("ab")}}},
        {"BLOB", "run past the end", {1, {{1}}, 3, {{0}, BYTES(int32_t, 0, 3), TEXT("ab")}}},
        {"VARCHAR",
         "row 2, column \"v\"",
         {3, {{3}}, 3, {{0}, BYTES(int32_t, 0, 1, 2, 3), TEXT("aé")}}},
        {"JSON", "{ is not a valid JSON", {1, {{1}}, 3, {{0}, BYTES(int32_t, 0, 1), TEXT("{")}}},
        {"DECIMAL(3,1)", "100.0 is not a valid", {1, {{1}}, 2, {{0}, BYTES(int128, 1000)}}},
        {"TIME", "not a time of day", {1, {{1}}, 2, {{0}, BYTES(int64_t, -1)}}},
        {"STRUCT<a TINYINT>", "length", {2, {{2}, {1}}, 3, {{0}, {0}, TEXT("a")}}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer stream = stream_of(cases[i].type, &cases[i].records);
        assert_refused(&stream, STATUS_MALFORMED, cases[i].phrase);
    }
}

/* Java gives a buffer that did not shrink the size -1, and an empty one the size 0. */
static void compressed_bodies_mix_every_form_of_buffer(void **state) {
    (void)state;
    for (int64_t codec = ARROW_LZ4_FRAME; codec <= ARROW_ZSTD; codec++) {
        int64_t packed[32] = {6};
        size_t room = sizeof packed - 8;
        size_t size = codec == ARROW_ZSTD ? ZSTD_compress(packed + 1, room, "abcdef", 6, 1)
                                          : LZ4F_compressFrame(packed + 1, room, "abcdef", 6, NULL);
        struct records records = {
            2,
            {{2}, {2}},
            4,
            {{0}, BYTES(int64_t, 0), BYTES(int32_t, -1, -1, 0, 2, 6), bytes_of(packed, 8 + size)},
            true,
            codec};
        struct buffer stream = stream_of("STRUCT<a VARCHAR>", &records);
        assert_rows(buffer_bytes(&stream), 0, "{\"a\":\"ab\"};{\"a\":\"cdef\"}");
        buffer_free(&stream);
        const int64_t false_sizes[] = {5, 7, -2, INT64_MAX};
        for (size_t i = 0; i < COUNT_OF(false_sizes); i++) {
            packed[0] = false_sizes[i];
            stream = stream_of("STRUCT<a VARCHAR>", &records);
            assert_refused(&stream, packed[0] == INT64_MAX ? STATUS_TOO_LARGE : STATUS_MALFORMED,
                           "buffer");
        }
    }
}

static void rows_that_take_no_bytes_are_sliced_and_bounded(void **state) {
    (void)state;
    int64_t rows = 3 * IPC_SLICE_ROWS + 1;
    struct buffer stream = stream_of("NULL", &(struct records){rows, {{rows, rows}}});
    struct stream_reading reading = {.max_message_size = IPC_SLICE_ROWS / 2};
    struct error err;
    assert_int_equal(streams_read(&reading, buffer_bytes(&stream), &err), STATUS_OK);
    assert_int_equal(reading.rows, rows);
    assert_int_equal(reading.batches, 7);
    buffer_free(&stream);

    rows = IPC_MAX_BATCH_ROWS;
    stream = stream_of("NULL", &(struct records){rows, {{rows, rows}}});
    assert_refused(&stream, STATUS_TOO_LARGE, "expands past the limit");
    stream = stream_of("NULL", &(struct records){rows + 1, {{rows + 1, rows + 1}}});
    assert_refused(&stream, STATUS_TOO_LARGE, "declares 67108865 rows");
    stream =
        stream_of("LIST<NULL>",
                  &(struct records){1, {{1}, {INT32_MAX}}, 2, {{0}, BYTES(int32_t, 0, INT32_MAX)}});
    assert_refused(&stream, STATUS_TOO_LARGE, "expands past the limit");
}

/* A vector of `count` links to one table. */
static size_t write_shared(struct flat_writer *w, size_t link, size_t count, const int64_t *slots,
                           size_t slot_count) {
    size_t links = flat_write_links(w, link, count);
    size_t table = flat_write_table(w, links, slots, slot_count);
    for (size_t at = links; at < links + count * FLAT_OFFSET_SIZE; at += FLAT_OFFSET_SIZE)
        buffer_set_le(w->out, at, table - at, FLAT_OFFSET_SIZE);
    return table;
}

/* A schema of `depth` structs, each with `fan` members that are all one table. */
struct tree {
    size_t depth, fan;
    size_t name_size, pairs; /* of each field */
    size_t encoded_levels;   /* the outer ones have dictionaries */
    int64_t endianness;
};

static struct buffer shared_tree(struct tree t) {
    char name[IPC_MAX_NAME_SIZE + 1] = {0};
    memset(name, 'n', t.name_size);
    struct buffer out = {0};
    ipc_write_end(&out);
    struct flat_writer w = flat_start(&out);
    size_t table = flat_write_table(&w, w.start, (int64_t[]){ARROW_V5, ARROW_SCHEMA, FLAT_LINK}, 3);
    table = flat_write_table(&w, flat_slot(table, MESSAGE_HEADER), (int64_t[]){t.endianness, 0}, 2);
    size_t children = flat_slot(table, SCHEMA_FIELDS);
    for (size_t level = 0; level <= t.depth; level++) {
        int64_t slots[] = {
            [FIELD_TYPE_TAG] = level < t.depth ? ARROW_STRUCT : ARROW_NULL,
            [FIELD_TYPE] = FLAT_ABSENT,
            [FIELD_DICTIONARY] = level < t.encoded_levels ? FLAT_LINK : FLAT_ABSENT,
            [FIELD_CHILDREN] = level < t.depth ? FLAT_LINK : FLAT_ABSENT,
            [FIELD_METADATA] = t.pairs > 0 ? FLAT_LINK : FLAT_ABSENT,
        };
        table = write_shared(&w, children, t.fan, slots, COUNT_OF(slots));
        flat_write_string(&w, flat_slot(table, FIELD_NAME), name);
        if (t.pairs > 0)
            write_shared(&w, flat_slot(table, FIELD_METADATA), t.pairs, (int64_t[]){FLAT_ABSENT},
                         1);
        if (level < t.encoded_levels)
            flat_write_table(&w, flat_slot(table, FIELD_DICTIONARY), &(int64_t){(int64_t)level}, 1);
        children = flat_slot(table, FIELD_CHILDREN);
    }
    buffer_set_le(&out, w.start - ARROW_LENGTH_SIZE, flat_finish(&w), ARROW_LENGTH_SIZE);
    return out;
}

static void schemas_are_bounded(void **state) {
    (void)state;
    struct buffer stream =
        shared_tree((struct tree){TYPE_MAX_DEPTH - 1, 1, 100, 10, TYPE_MAX_DEPTH});
    assert_rows(buffer_bytes(&stream), 0, "");
    buffer_free(&stream);
    stream = shared_tree((struct tree){5000, 1});
    assert_refused(&stream, STATUS_TOO_LARGE, "deep");
    stream = shared_tree((struct tree){20, 10});
    assert_refused(&stream, STATUS_TOO_LARGE, "fields");
    stream = shared_tree((struct tree){0, 1, .endianness = 1});
    assert_refused(&stream, STATUS_UNSUPPORTED, "big-endian");

    /* A few kilobytes each, and within every other limit. */
    static const struct tree vast[] = {
        {1, 250, .name_size = IPC_MAX_NAME_SIZE},
        {1, 250, .pairs = IPC_MAX_METADATA_PAIRS},
        {1, 250, .encoded_levels = 2},
        {7, 3, .name_size = 1000, .encoded_levels = 4},
    };
    for (size_t i = 0; i < COUNT_OF(vast); i++) {
        stream = shared_tree(vast[i]);
        assert_refused(&stream, STATUS_TOO_LARGE, "schema");
    }
}

static void every_type_survives_the_writer(void **state) {
    (void)state;
    static const char rows[] =
        "true|255|-1|1e+30|0.25|-infinity|23:59:59.999999999|12:00:00+01|2026-01-01 00:00:00+00|"
        "-1 mons +00:00:00.000001|[]|{\"a\":[{\"b\":null}]}|NULL;"
        "NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL";
    struct batch *batch = columns_batch(
        "a BOOLEAN, b UTINYINT, c HUGEINT, d FLOAT, e DECIMAL(2,2), f DATE, g TIME_NS, h TIMETZ,"
        "i TIMESTAMPTZ, j INTERVAL, k JSON, l MAP<VARCHAR,LIST<STRUCT<b BLOB>>>, m NULL",
        rows);
    struct buffer stream = {0};
    struct error err;
    buffer_add_string(&stream, "odd"); /* alignment is relative to the message */
    ipc_write_schema(&stream, batch->schema);
    assert_int_equal(ipc_write_batch(&stream, batch, &err), STATUS_OK);
    assert_rows(bytes_of(stream.data + 3, stream.size - 3), 0, rows);
    batch_release(batch);

    static const char *const beyond[][2] = {
        {"v HUGEINT", "1e38"}, {"v LIST<TIME>", "[24:00]"}, {"v INTERVAL", "3000000 hours"}};
    for (size_t i = 0; i < COUNT_OF(beyond); i++) {
        stream.size = 0;
        batch = columns_batch(beyond[i][0], beyond[i][1]);
        assert_int_equal(ipc_write_batch(&stream, batch, &err), STATUS_INEXACT);
        assert_int_equal(stream.size, 0);
        batch_release(batch);
    }
    buffer_free(&stream);
}

static void a_message_taken_whole_is_not_copied(void **state) {
    (void)state;
    struct buffer stream = load_sample("plain");
    struct block *block = block_create(stream.size);
    struct ipc_reader *reader = NULL;
    struct batch *batch = NULL;
    struct error err;
    assert_int_equal(ipc_reader_create(MIB, &reader, &err), STATUS_OK);
    for (struct reader r = reader_of(buffer_bytes(&stream)); !batch;) {
        struct ipc_extent extent;
        assert_int_equal(ipc_measure(bytes_of(r.at, r.left), MIB, &extent, &err), STATUS_OK);
        struct bytes head = read_bytes(&r, extent.head);
        memcpy(block->data, read_bytes(&r, extent.body).data, extent.body);
        assert_int_equal(
            ipc_reader_take(reader, head, block, bytes_of(block->data, extent.body), &batch, &err),
            STATUS_OK);
    }
    uintptr_t start = (uintptr_t)block->data;
    block_release(block);
    ipc_reader_destroy(reader);
    assert_in_range((uintptr_t)batch->columns[0].values, start, start + stream.size);
    assert_in_range((uintptr_t)batch->columns[1].offsets, start, start + stream.size);
    assert_true(bytes_is(array_string(&batch->columns[1], 0), "é"));
    batch_release(batch);
    buffer_free(&stream);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_read_the_same_wherever_they_are_split),
        cmocka_unit_test(a_stream_may_stop_only_between_messages),
        cmocka_unit_test(a_damaged_byte_gives_an_error_or_sound_rows),
        cmocka_unit_test(every_allocation_may_fail),
        cmocka_unit_test(loose_layouts_are_normalised),
        cmocka_unit_test(each_kind_of_fault_is_named),
        cmocka_unit_test(compressed_bodies_mix_every_form_of_buffer),
        cmocka_unit_test(rows_that_take_no_bytes_are_sliced_and_bounded),
        cmocka_unit_test(schemas_are_bounded),
        cmocka_unit_test(every_type_survives_the_writer),
        cmocka_unit_test(a_message_taken_whole_is_not_copied),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
