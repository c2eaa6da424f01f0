/* Parquet's integer encodings. Each appends to a buffer, in which failure sticks. */
#pragma once

#include "base/buffer.h"

static inline unsigned pq_bit_width(uint64_t largest) {
    return largest ? 64 - (unsigned)__builtin_clzll(largest) : 0;
}

/* `width` bits each, lowest first, padded to a multiple of eight values. */
void pq_pack(struct buffer *out, const uint32_t *values, size_t count, unsigned width);

/* The hybrid of repeated and bit-packed runs, without a length in front. */
void pq_hybrid(struct buffer *out, const uint32_t *values, size_t count, unsigned width);
/* One repeated run of the hybrid. */
void pq_hybrid_repeat(struct buffer *out, uint32_t value, size_t count, unsigned width);
/* One bit-packed run of the hybrid, from bits [start, start + count) of a bitmap. */
void pq_hybrid_bitmap(struct buffer *out, const uint8_t *bits, size_t start, size_t count);

/* DELTA_BINARY_PACKED, of at least one integer of `size` bytes: 4 or 8. */
void pq_delta(struct buffer *out, const void *values, size_t count, size_t size);
