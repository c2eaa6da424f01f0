#include "formats/parquet/packing.h"

#include "base/kernel.h"
#include "formats/parquet/thrift.h"

enum {
    GROUP = 32, /* values that are packed at once; they fill whole bytes at any width */
    MINIBLOCK = 64,
    MINIBLOCKS = 4,
    BLOCK = MINIBLOCK * MINIBLOCKS,
};

/* With a constant width this unrolls into shifts by constants and no branches. */
KERNEL_INLINE void pack_groups_of_width(uint8_t *restrict out, const uint32_t *restrict values,
                                        size_t groups, unsigned width) {
    for (; groups > 0; groups--, values += GROUP) {
        uint64_t word = 0;
        unsigned filled = 0;
#pragma GCC unroll 32
        for (size_t i = 0; i < GROUP; i++) {
            word |= (uint64_t)values[i] << filled;
            filled += width;
            if (filled >= 64) {
                memcpy(out, &word, 8);
                out += 8;
                filled -= 64;
                word = (uint64_t)values[i] >> (width - filled);
            }
        }
        memcpy(out, &word, filled / 8);
        out += filled / 8;
    }
}

#define WIDTH(n)                                      \
    case n:                                           \
        pack_groups_of_width(out, values, groups, n); \
        break
#define FOUR_WIDTHS(n) \
    WIDTH(n);          \
    WIDTH((n) + 1);    \
    WIDTH((n) + 2);    \
    WIDTH((n) + 3)

static uint8_t *pack_groups(uint8_t *out, const uint32_t *values, size_t groups, unsigned width) {
    switch (width) {
        FOUR_WIDTHS(1);
        FOUR_WIDTHS(5);
        FOUR_WIDTHS(9);
        FOUR_WIDTHS(13);
        FOUR_WIDTHS(17);
        FOUR_WIDTHS(21);
        FOUR_WIDTHS(25);
        FOUR_WIDTHS(29);
    default:
        break;
    }
    return out + groups * width * GROUP / 8;
}

void pq_pack(struct buffer *out, const uint32_t *values, size_t count, unsigned width) {
    size_t groups = count / GROUP;
    uint8_t *at = buffer_reserve(out, (groups + 1) * width * GROUP / 8);
    if (!at)
        return;
    uint32_t rest[GROUP] = {0};
    memcpy(rest, values + groups * GROUP, count % GROUP * sizeof *rest);
    pack_groups(pack_groups(at, values, groups, width), rest, 1, width);
    out->size += (count + 7) / 8 * width;
}

static void begin_run(struct buffer *out, size_t length, bool packed) {
    uint8_t header[VARINT_MAX_SIZE];
    buffer_add(out, header, (size_t)(varint_put(header, length << 1 | packed) - header));
}

void pq_hybrid_repeat(struct buffer *out, uint32_t value, size_t count, unsigned width) {
    begin_run(out, count, false);
    buffer_add(out, &value, (width + 7) / 8);
}

static void hybrid_pack(struct buffer *out, const uint32_t *values, size_t count, unsigned width) {
    if (count == 0)
        return;
    begin_run(out, (count + 7) / 8, true);
    pq_pack(out, values, count, width);
}

/* `count` is a multiple of eight. Nothing branches on the values, which would often be
 * mispredicted. */
KERNEL_INLINE bool all_equal(const uint32_t *values, size_t count) {
    uint64_t pair = values[0] * UINT64_C(0x100000001), differences = 0;
    for (size_t i = 0; i < count; i += 2) {
        uint64_t next;
        memcpy(&next, values + i, sizeof next);
        differences |= next ^ pair;
    }
    return differences == 0;
}

KERNEL_INLINE void hybrid(struct buffer *out, const uint32_t *values, size_t count, unsigned width,
                          size_t shortest_repeat) {
    size_t written = 0;
    for (size_t at = 0; at + shortest_repeat <= count;) {
        size_t end = at + shortest_repeat;
        if (all_equal(values + at, shortest_repeat)) {
            while (end < count && values[end] == values[at])
                end++;
            hybrid_pack(out, values + written, at - written, width);
            pq_hybrid_repeat(out, values[at], end - at, width);
            written = end;
        }
        at = end;
    }
    hybrid_pack(out, values + written, count - written, width);
}

/* A repeat costs about three bytes, so narrow values need a longer one to gain by it. */
void pq_hybrid(struct buffer *out, const uint32_t *values, size_t count, unsigned width) {
    if (width < 5)
        hybrid(out, values, count, width, 32);
    else
        hybrid(out, values, count, width, 8);
}

void pq_hybrid_bitmap(struct buffer *out, const uint8_t *bits, size_t start, size_t count) {
    size_t size = (count + 7) / 8, shift = start % 8;
    begin_run(out, size, true);
    uint8_t *at = buffer_reserve(out, size);
    if (!at)
        return;
    bits += start / 8;
    for (size_t i = 0; i + 1 < size; i++)
        at[i] = (uint8_t)((bits[i] | bits[i + 1] << 8) >> shift);
    unsigned last = bits[size - 1] | bits[(shift + count - 1) / 8] << 8;
    at[size - 1] = (uint8_t)(last >> shift & 0xffu >> (8 * size - count));
    out->size += size;
}

static uint8_t *pack_wide_miniblock(uint8_t *out, const int64_t *deltas, int64_t least,
                                    unsigned width) {
    uint128 pending = 0;
    unsigned filled = 0;
    for (size_t i = 0; i < MINIBLOCK; i++) {
        pending |= (uint128)((uint64_t)deltas[i] - (uint64_t)least) << filled;
        filled += width;
        if (filled >= 64) {
            uint64_t word = (uint64_t)pending;
            memcpy(out, &word, 8);
            out += 8;
            pending >>= 64;
            filled -= 64;
        }
    }
    return out;
}

/* values[i + 1] - values[i], wrapping in the values' own size as the format asks. */
KERNEL_INLINE int64_t delta_at(const void *values, size_t i, size_t size) {
    if (size == 4)
        return (int32_t)(((const uint32_t *)values)[i + 1] - ((const uint32_t *)values)[i]);
    return (int64_t)(((const uint64_t *)values)[i + 1] - ((const uint64_t *)values)[i]);
}

/* The `count` deltas between count + 1 values. */
KERNEL_INLINE uint8_t *delta_block(uint8_t *out, const void *values, size_t count, size_t size) {
    int64_t deltas[BLOCK], least = delta_at(values, 0, size), differences = 0;
    for (size_t i = 0; i < count; i++) {
        deltas[i] = delta_at(values, i, size);
        differences |= deltas[i] ^ least;
    }
    if (differences != 0) {
        for (size_t i = 0; i < count; i++)
            least = MIN(least, deltas[i]);
    }
    uint8_t *widths = zigzag_put(out, least);
    memset(widths, 0, MINIBLOCKS);
    out = widths + MINIBLOCKS;
    if (differences == 0)
        return out;

    for (size_t i = count; i < BLOCK; i++)
        deltas[i] = least;
    for (size_t start = 0; start < count; start += MINIBLOCK) {
        uint32_t narrow[MINIBLOCK];
        uint64_t bits = 0;
        for (size_t i = 0; i < MINIBLOCK; i++) {
            uint64_t excess = (uint64_t)deltas[start + i] - (uint64_t)least;
            narrow[i] = (uint32_t)excess;
            bits |= excess;
        }
        unsigned width = pq_bit_width(bits);
        *widths++ = (uint8_t)width;
        out = width <= 32 ? pack_groups(out, narrow, MINIBLOCK / GROUP, width)
                          : pack_wide_miniblock(out, deltas + start, least, width);
    }
    return out;
}

KERNEL_VECTORISED static uint8_t *delta_blocks(uint8_t *out, const uint8_t *values, size_t deltas,
                                               size_t size) {
    for (size_t at = 0; at < deltas; at += BLOCK) {
        size_t count = MIN(BLOCK, deltas - at);
        out = size == 4 ? delta_block(out, values + at * 4, count, 4)
                        : delta_block(out, values + at * 8, count, 8);
    }
    return out;
}

void pq_delta(struct buffer *out, const void *values, size_t count, size_t size) {
    size_t block_bound = VARINT_MAX_SIZE + MINIBLOCKS + BLOCK * size;
    uint8_t *at = buffer_reserve(out, 4 * VARINT_MAX_SIZE + (count / BLOCK + 1) * block_bound);
    if (!at)
        return;
    at = varint_put(varint_put(varint_put(at, BLOCK), MINIBLOCKS), count);
    at = zigzag_put(at, size == 4 ? *(const int32_t *)values : *(const int64_t *)values);
    out->size = (size_t)(delta_blocks(at, values, count - 1, size) - out->data);
}
