/* The encodings, against decoders written plainly from the format's description. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <stdlib.h>

#include "columnar/batch.h"
#include "columnar/distinct.h"
#include "formats/parquet/packing.h"

enum {
    MAX_COUNT = 700
};

static const size_t counts[] = {1, 2, 7, 8, 31, 32, 33, 64, 65, 256, 257, 258, 513, MAX_COUNT};

static uint64_t random_bits(unsigned width) {
    static uint64_t state = 1;
    state ^= state << 13;
    state ^= state >> 7;
    state ^= state << 17;
    return width ? state >> (64 - width) : 0;
}

static uint64_t read_varint(struct reader *r) {
    uint64_t value = 0, byte = 0x80;
    for (unsigned shift = 0; byte & 0x80; shift += 7) {
        byte = read_le(r, 1);
        value |= (byte & 0x7f) << shift;
    }
    return value;
}

static uint64_t read_zigzag(struct reader *r) {
    uint64_t value = read_varint(r);
    return value >> 1 ^ -(value & 1);
}

static uint64_t unpack(struct bytes packed, size_t i, unsigned width) {
    uint64_t value = 0;
    assert_true((i + 1) * width <= packed.size * 8);
    for (unsigned bit = 0; bit < width; bit++)
        value |= (uint64_t)bit_get(packed.data, i * width + bit) << bit;
    return value;
}

static void assert_hybrid(struct buffer *encoded, const uint32_t *values, size_t count,
                          unsigned width) {
    struct reader r = reader_of(buffer_bytes(encoded));
    for (size_t at = 0; at < count;) {
        uint64_t header = read_varint(&r), length = header >> 1;
        bool packed = header & 1;
        assert_true(length > 0 && (packed || length <= count - at));
        struct bytes run = read_bytes(&r, packed ? length * width : (width + 7) / 8);
        for (size_t i = 0; i < (packed ? 8 * length : length) && at < count; i++)
            assert_int_equal(unpack(run, packed ? i : 0, width), values[at++]);
    }
    assert_true(reader_finished(&r));
    buffer_free(encoded);
}

static void hybrid_runs_decode_at_every_width(void **state) {
    (void)state;
    for (unsigned width = 1; width <= 32; width++) {
        for (size_t c = 0; c < COUNT_OF(counts); c++) {
            uint32_t values[MAX_COUNT];
            for (size_t i = 0, repeats = 0; i < counts[c]; i++) {
                values[i] = repeats > 0 ? values[i - 1] : (uint32_t)random_bits(width);
                repeats = repeats > 0 ? repeats - 1 : random_bits(5) ? 0 : random_bits(7);
            }
            struct buffer encoded = {0};
            pq_hybrid(&encoded, values, counts[c], width);
            assert_hybrid(&encoded, values, counts[c], width);
        }
    }
}

static void a_long_repeat_takes_three_bytes(void **state) {
    (void)state;
    uint32_t zeros[MAX_COUNT] = {0};
    struct buffer encoded = {0};
    pq_hybrid(&encoded, zeros, MAX_COUNT, 5);
    assert_int_equal(encoded.size, 3);
    assert_hybrid(&encoded, zeros, MAX_COUNT, 5);
}

static void bitmaps_are_copied_from_any_bit(void **state) {
    (void)state;
    for (size_t start = 0; start < 17; start++) {
        for (size_t count = 1; count < 40; count++) {
            size_t size = (start + count + 7) / 8;
            uint8_t *bits = malloc(size); /* exactly, so that a sanitizer sees an overrun */
            uint32_t values[40];
            for (size_t i = 0; i < size; i++)
                bits[i] = (uint8_t)random_bits(8);
            for (size_t i = 0; i < count; i++)
                values[i] = bit_get(bits, start + i);
            struct buffer encoded = {0};
            pq_hybrid_bitmap(&encoded, bits, start, count);
            assert_hybrid(&encoded, values, count, 1);
            free(bits);
        }
    }
}

static void assert_deltas(const void *values, size_t count, size_t size) {
    struct buffer encoded = {0};
    pq_delta(&encoded, values, count, size);
    struct reader r = reader_of(buffer_bytes(&encoded));
    size_t block = read_varint(&r), miniblocks = read_varint(&r);
    if (miniblocks == 0)
        abort();
    assert_true(block % 128 == 0 && block % (32 * miniblocks) == 0);
    assert_int_equal(read_varint(&r), count);
    uint64_t value = read_zigzag(&r);
    assert_memory_equal(&value, values, size);
    for (size_t at = 1; at < count;) {
        uint64_t least = read_zigzag(&r);
        struct bytes widths = read_bytes(&r, miniblocks);
        for (size_t m = 0; m < miniblocks && at < count; m++) {
            assert_true(widths.data[m] <= 8 * size);
            struct bytes packed = read_bytes(&r, block / miniblocks * widths.data[m] / 8);
            for (size_t i = 0; i < block / miniblocks && at < count; i++) {
                value += least + unpack(packed, i, widths.data[m]);
                assert_memory_equal(&value, (const uint8_t *)values + size * at++, size);
            }
        }
    }
    assert_true(reader_finished(&r));
    buffer_free(&encoded);
}

static void deltas_decode_at_every_width(void **state) {
    (void)state;
    for (unsigned width = 0; width <= 64; width++) {
        for (size_t c = 0; c < COUNT_OF(counts); c++) {
            uint64_t wide[MAX_COUNT], value = random_bits(64), step = random_bits(64);
            uint32_t narrow[MAX_COUNT];
            for (size_t i = 0; i < counts[c]; i++) {
                wide[i] = value += step + random_bits(width);
                narrow[i] = (uint32_t)value;
            }
            assert_deltas(wide, counts[c], 8);
            assert_deltas(narrow, counts[c], 4);
        }
    }
}

static struct bytes value_at(const struct dense *values, size_t i) {
    return values->offsets ? dense_string(values, i)
                           : bytes_of(values->data + i * values->width, values->width);
}

/* Returns the count of entries. */
static size_t assert_indices(struct distinct dictionary, const struct dense *values) {
    uint32_t *indices = calloc(values->count, sizeof *indices);
    assert_int_equal(distinct_lookup(&dictionary, values, 0, values->count, indices), LOOKUP_DONE);
    struct dense entries = distinct_entries(&dictionary, dictionary.count, values->width);
    for (size_t i = 0; i < values->count; i++) {
        assert_true(indices[i] < entries.count);
        assert_true(bytes_equal(value_at(&entries, indices[i]), value_at(values, i)));
    }
    distinct_free(&dictionary);
    free(indices);
    return entries.count;
}

static void each_number_gets_one_entry(void **state) {
    (void)state;
    enum {
        DISTINCT = DISTINCT_MAX_ENTRIES,
        COUNT = DISTINCT + 5000
    };
    uint64_t *numbers = calloc(COUNT, sizeof *numbers);
    for (size_t width = 4; width <= 8; width += 4) {
        for (unsigned shift = 0; shift + 17 <= 8 * width; shift += 15) {
            for (size_t i = 0; i < COUNT; i++)
                memcpy((uint8_t *)numbers + i * width, &(uint64_t){i % DISTINCT << shift}, width);
            struct dense values = {COUNT, width, (const uint8_t *)numbers};
            struct distinct dictionary = {.limit = DISTINCT};
            assert_int_equal(assert_indices(dictionary, &values), DISTINCT);
        }
    }
    free(numbers);
}

/* Strings of one repeated byte differ only in length, and their lengths rise past each key size. */
static void strings_that_are_prefixes_of_each_other_stay_apart(void **state) {
    (void)state;
    enum {
        COUNT = 20000,
        LONGEST = 80
    };
    int32_t *offsets = calloc(COUNT + 1, sizeof *offsets);
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t size = i == 0 ? LONGEST : random_bits(20) % (1 + i * 2 * LONGEST / COUNT);
        offsets[i + 1] = offsets[i] + (int32_t)MIN(size, LONGEST);
    }
    uint8_t *data = malloc((size_t)offsets[COUNT]);
    for (int byte = 0; byte <= 0xff; byte += 0x55) {
        memset(data, byte, (size_t)offsets[COUNT]);
        struct distinct dictionary = {.limit = 1000, .holds_blobs = byte == 0xff};
        struct dense values = {COUNT, 0, data, offsets};
        assert_int_equal(assert_indices(dictionary, &values), LONGEST + 1);
    }
    free(data);
    free(offsets);
}

static void a_dictionary_fills_by_count_or_by_size(void **state) {
    (void)state;
    uint32_t indices[4], numbers[] = {7, 8, 7, 9};
    struct distinct dictionary = {.limit = 2};
    struct dense values = {4, 4, (const uint8_t *)numbers};
    assert_int_equal(distinct_lookup(&dictionary, &values, 0, 3, indices), LOOKUP_DONE);
    assert_int_equal(distinct_lookup(&dictionary, &values, 3, 4, indices), LOOKUP_FULL);
    distinct_free(&dictionary);

    uint8_t *zeros = calloc(DISTINCT_MAX_SIZE + 1, 1);
    int32_t offsets[] = {0, DISTINCT_MAX_SIZE, DISTINCT_MAX_SIZE + 1};
    values = (struct dense){2, 0, zeros, offsets};
    dictionary.limit = 2;
    assert_int_equal(distinct_lookup(&dictionary, &values, 0, 1, indices), LOOKUP_DONE);
    assert_int_equal(distinct_lookup(&dictionary, &values, 1, 2, indices), LOOKUP_FULL);
    distinct_free(&dictionary);
    free(zeros);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hybrid_runs_decode_at_every_width),
        cmocka_unit_test(a_long_repeat_takes_three_bytes),
        cmocka_unit_test(bitmaps_are_copied_from_any_bit),
        cmocka_unit_test(deltas_decode_at_every_width),
        cmocka_unit_test(each_number_gets_one_entry),
        cmocka_unit_test(strings_that_are_prefixes_of_each_other_stay_apart),
        cmocka_unit_test(a_dictionary_fills_by_count_or_by_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
