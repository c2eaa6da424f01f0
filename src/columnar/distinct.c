/* A hash table with linear probing, whose slots hold entries' numbers. An empty slot holds 0 too,
 * so the first entry's slot is remembered apart.
 *
 * A mispredicted branch costs more than a whole lookup. So values go through in strides: one loop
 * without branches compares each with the entry in its first slot, and only the misses are probed
 * in earnest. That loop compares strings by their keys: a fixed number of words that hold the bytes
 * inverted and then zeros. As UTF-8 never has a byte 0xff, equal keys mean equal text. */
#include "columnar/distinct.h"

#include <xxhash.h>

#include "base/kernel.h"

enum {
    STRIDE = 64, /* a bit for each in one word */
    MAX_WORDS = 8,
    SHORT_STRING = 8 * MAX_WORDS,
    KEY_OF_NOTHING = 0xff00, /* for an entry too long for a key: no text goes on after its end */
    READ_AHEAD = 2048,       /* the hardware's prefetching stops at the end of each page */
    MIN_CAPACITY = 32,
    GROWTH = 8,
    MAX_PROBES = 256, /* values that collide too often end the dictionary instead of slowing it */
};

static const uint64_t multipliers[MAX_WORDS] = {
    0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93,
    0xc2b2ae3d27d4eb4f, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53, 0x9fb21c651e98df25,
};

/* Read from SHORT_STRING - n bytes in, it keeps the first n bytes of a string. */
static const uint64_t prefix_masks[2 * MAX_WORDS] = {
    UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
};

KERNEL_INLINE uint64_t load(const uint8_t *at, size_t width) {
    uint64_t value = 0;
    memcpy(&value, at, width);
    return value;
}

/* Reads whole words, so possibly past the string's end. */
KERNEL_INLINE void make_key(uint64_t *key, const uint8_t *string, size_t size, size_t words) {
    const uint8_t *mask = (const uint8_t *)prefix_masks + SHORT_STRING - size;
    for (size_t w = 0; w < words; w++)
        key[w] = ~load(string + 8 * w, 8) & load(mask + 8 * w, 8);
}

/* Slots are chosen by the top bits. */
KERNEL_INLINE uint64_t hash_number(uint64_t value) {
    return (value ^ value >> 29) * multipliers[0];
}

/* Words of zero add nothing, so a string's hash does not depend on the length of its key. */
KERNEL_INLINE uint64_t hash_key(const uint64_t *key, size_t words) {
    uint64_t sum = key[0];
    for (size_t w = 1; w < words; w++)
        sum += key[w] * multipliers[w];
    return hash_number(sum);
}

/* At least SHORT_STRING bytes can be read from `string`. */
static uint64_t hash_short_string(const uint8_t *string, size_t size) {
    uint64_t key[MAX_WORDS];
    make_key(key, string, size, MAX_WORDS);
    return hash_key(key, MAX_WORDS);
}

static bool is_near_end(const struct dense *values, size_t i) {
    return values->offsets[values->count] - values->offsets[i] < SHORT_STRING;
}

static uint64_t hash_string(const struct dense *values, size_t i) {
    struct bytes string = dense_string(values, i);
    if (string.size > SHORT_STRING)
        return XXH3_64bits(string.data, string.size);
    if (!is_near_end(values, i))
        return hash_short_string(string.data, string.size);
    uint8_t padded[SHORT_STRING] = {0};
    return hash_short_string(memcpy(padded, string.data, string.size), string.size);
}

KERNEL_INLINE uint64_t hash_value(const struct dense *values, size_t i) {
    if (values->offsets)
        return hash_string(values, i);
    return hash_number(values->width == 4 ? load(values->data + i * 4, 4)
                                          : load(values->data + i * 8, 8));
}

static uint32_t *slots_of(const struct distinct *d) {
    return (uint32_t *)d->slots->data;
}

static int32_t *offsets_of(const struct distinct *d) {
    return d->offsets ? (int32_t *)d->offsets->data : NULL;
}

struct dense distinct_entries(const struct distinct *d, size_t count, size_t width) {
    return (struct dense){count, width, d->data->data, offsets_of(d)};
}

size_t distinct_overhead(const struct distinct *d) {
    return (d->slots ? d->slots->capacity : 0) + (d->keys ? d->keys->capacity : 0);
}

void distinct_close(struct distinct *d) {
    block_release(d->slots);
    block_release(d->keys);
    d->slots = d->keys = NULL;
    d->limit = 0;
}

void distinct_free(struct distinct *d) {
    distinct_close(d);
    block_release(d->data);
    block_release(d->offsets);
    *d = (struct distinct){0};
}

static bool enlarge(struct block **block, size_t used, size_t size) {
    if (*block && (*block)->capacity >= size)
        return true;
    struct block *larger = block_create((size_t)2 << (63 - __builtin_clzll(size - 1)));
    if (!larger)
        return false;
    if (*block)
        memcpy(larger->data, (*block)->data, used);
    block_release(*block);
    *block = larger;
    return true;
}

/* Makes the keys of the entries from `start` on. */
static bool add_keys(struct distinct *d, size_t start) {
    size_t key_size = 8 * d->key_words;
    if (key_size == 0)
        return true;
    if (!enlarge(&d->keys, start * key_size, d->count * key_size))
        return false;
    struct dense entries = distinct_entries(d, d->count, 0);
    for (size_t i = start; i < d->count; i++) {
        struct bytes entry = dense_string(&entries, i);
        uint64_t *key = (uint64_t *)d->keys->data + i * d->key_words;
        make_key(key, entry.data, MIN(entry.size, key_size), d->key_words);
        if (entry.size > key_size)
            key[0] = KEY_OF_NOTHING;
    }
    return true;
}

KERNEL_INLINE bool is_taken(const struct distinct *d, size_t slot) {
    return slots_of(d)[slot] != 0 || slot == d->first_slot;
}

KERNEL_INLINE void take(struct distinct *d, size_t slot, size_t entry) {
    slots_of(d)[slot] = (uint32_t)entry;
    if (entry == 0)
        d->first_slot = slot;
}

static void fill_slots(struct distinct *d, size_t width) {
    struct dense entries = distinct_entries(d, d->count, width);
    size_t mask = ((size_t)1 << d->slot_bits) - 1;
    memset(slots_of(d), 0, sizeof(uint32_t) << d->slot_bits);
    d->first_slot = SIZE_MAX;
    for (size_t i = 0; i < d->count; i++) {
        size_t slot = hash_value(&entries, i) >> (64 - d->slot_bits);
        while (is_taken(d, slot))
            slot = (slot + 1) & mask;
        take(d, slot, i);
    }
}

/* Small tables are kept sparse, so that nearly every value is in its first slot. */
static bool grow(struct distinct *d, const struct dense *values) {
    size_t capacity = d->capacity ? GROWTH * d->capacity : MIN_CAPACITY;
    unsigned sparseness = capacity <= 256 ? 5 : capacity <= 16384 ? 3 : 2;
    unsigned slot_bits = (unsigned)__builtin_ctzll(capacity) + sparseness;
    size_t data_size = values->offsets ? SHORT_STRING : capacity * values->width;
    if (!enlarge(&d->slots, 0, sizeof(uint32_t) << slot_bits) ||
        !enlarge(&d->data, d->size, data_size))
        return false;
    if (values->offsets) {
        if (!enlarge(&d->offsets, (d->count + 1) * 4, (capacity + 1) * 4))
            return false;
        offsets_of(d)[0] = 0;
    }
    d->capacity = capacity;
    d->slot_bits = slot_bits;
    fill_slots(d, values->width);
    return true;
}

KERNEL_INLINE enum lookup append(struct distinct *d, struct bytes value, bool is_string) {
    if (d->count >= d->limit || value.size > DISTINCT_MAX_SIZE - d->size)
        return LOOKUP_FULL;
    if (is_string) {
        /* The slack lets the last entry be read as whole words. */
        if (!enlarge(&d->data, d->size, d->size + value.size + SHORT_STRING))
            return LOOKUP_NO_MEMORY;
        offsets_of(d)[d->count + 1] = (int32_t)(d->size + value.size);
    }
    memcpy(d->data->data + d->size, value.data, value.size);
    d->size += value.size;
    d->count++;
    return !is_string || add_keys(d, d->count - 1) ? LOOKUP_DONE : LOOKUP_NO_MEMORY;
}

/* Finds or adds one value: a number of `width` bytes, or a string if that is 0. */
KERNEL_INLINE enum lookup probe(struct distinct *d, const struct dense *values, size_t i,
                                uint64_t hash, size_t width, uint32_t *index) {
    if (d->count == d->capacity && d->count < d->limit && !grow(d, values))
        return LOOKUP_NO_MEMORY;
    struct bytes value =
        width ? bytes_of(values->data + i * width, width) : dense_string(values, i);
    struct dense entries = distinct_entries(d, d->count, width);
    size_t slot = hash >> (64 - d->slot_bits), mask = ((size_t)1 << d->slot_bits) - 1;
    for (size_t probes = 0; is_taken(d, slot); slot = (slot + 1) & mask) {
        *index = slots_of(d)[slot];
        if (width ? load(entries.data + *index * width, width) == load(value.data, width)
                  : bytes_equal(dense_string(&entries, *index), value))
            return LOOKUP_DONE;
        if (++probes == MAX_PROBES)
            return LOOKUP_FULL;
    }
    *index = (uint32_t)d->count;
    enum lookup result = append(d, value, width == 0);
    if (result == LOOKUP_DONE)
        take(d, slot, *index);
    return result;
}

static enum lookup probe_value(struct distinct *d, const struct dense *values, size_t i,
                               uint32_t *indices) {
    uint64_t hash = hash_value(values, i);
    if (values->offsets)
        return probe(d, values, i, hash, 0, &indices[i]);
    return values->width == 4 ? probe(d, values, i, hash, 4, &indices[i])
                              : probe(d, values, i, hash, 8, &indices[i]);
}

/* The guess_ functions fill in a stride's likely indices, and return a bit for each wrong one,
 * the highest for the first value. */

KERNEL_INLINE uint64_t guess_numbers_of_width(const struct distinct *d, const uint8_t *numbers,
                                              uint32_t *restrict indices, size_t width) {
    const uint8_t *entries = d->data->data;
    const uint32_t *slots = slots_of(d);
    unsigned shift = 64 - d->slot_bits;
    uint64_t misses = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        indices[i] = (uint32_t)(hash_number(load(numbers + i * width, width)) >> shift);
        __builtin_prefetch(slots + indices[i]);
    }
    for (size_t at = 0; at < STRIDE * width; at += 64)
        __builtin_prefetch((const void *)((uintptr_t)numbers + at + READ_AHEAD));
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        indices[i] = slots[indices[i]];
        __builtin_prefetch(entries + indices[i] * width);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++)
        misses = 2 * misses +
                 (load(entries + indices[i] * width, width) != load(numbers + i * width, width));
    return misses;
}

KERNEL_VECTORISED static uint64_t guess_numbers(const struct distinct *d,
                                                const struct dense *values, size_t start,
                                                uint32_t *indices) {
    return values->width == 4 ? guess_numbers_of_width(d, values->data + start * 4, indices, 4)
                              : guess_numbers_of_width(d, values->data + start * 8, indices, 8);
}

KERNEL_INLINE uint64_t guess_strings_of_words(const struct distinct *d, const uint8_t *strings,
                                              const int32_t *offsets, uint32_t *restrict indices,
                                              size_t words) {
    const uint64_t *entries = (const uint64_t *)d->keys->data;
    const uint32_t *slots = slots_of(d);
    unsigned shift = 64 - d->slot_bits;
    uint64_t keys[STRIDE * MAX_WORDS], misses = 0;
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        uint64_t *key = keys + i * words;
        if (words > 1)
            __builtin_prefetch((const void *)((uintptr_t)strings + offsets[i] + READ_AHEAD));
        make_key(key, strings + offsets[i], (size_t)offsets[i + 1] - (size_t)offsets[i], words);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        indices[i] = (uint32_t)(hash_key(keys + i * words, words) >> shift);
        __builtin_prefetch(slots + indices[i]);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        indices[i] = slots[indices[i]];
        __builtin_prefetch(entries + indices[i] * words);
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < STRIDE; i++) {
        uint64_t differences = 0;
        for (size_t w = 0; w < words; w++)
            differences |= keys[i * words + w] ^ entries[indices[i] * words + w];
        misses = 2 * misses + (differences != 0);
    }
    return misses;
}

KERNEL_VECTORISED static uint64_t guess_strings(const struct distinct *d, const uint8_t *strings,
                                                const int32_t *offsets, uint32_t *indices) {
    switch (d->key_words) {
    case 1:
        return guess_strings_of_words(d, strings, offsets, indices, 1);
    case 2:
        return guess_strings_of_words(d, strings, offsets, indices, 2);
    case 4:
        return guess_strings_of_words(d, strings, offsets, indices, 4);
    default:
        return guess_strings_of_words(d, strings, offsets, indices, MAX_WORDS);
    }
}

KERNEL_VECTORISED static size_t longest_in_stride(const int32_t *offsets) {
    int32_t longest = 0;
    for (size_t i = 0; i < STRIDE; i++)
        longest = MAX(longest, offsets[i + 1] - offsets[i]);
    return (size_t)longest;
}

/* Leaves *misses alone where it cannot guess. False when memory is exhausted. */
static bool guess(struct distinct *d, const struct dense *values, size_t start, uint32_t *indices,
                  uint64_t *misses) {
    if (!values->offsets) {
        *misses = guess_numbers(d, values, start, indices + start);
        return true;
    }
    const int32_t *offsets = values->offsets + start;
    size_t longest = MAX(longest_in_stride(offsets), 1);
    if (d->holds_blobs || longest > SHORT_STRING || is_near_end(values, start + STRIDE - 1))
        return true;
    if (longest > 8 * d->key_words) {
        for (d->key_words = 1; longest > 8 * d->key_words;)
            d->key_words *= 2;
        if (!add_keys(d, 0))
            return false;
    }
    *misses = guess_strings(d, values->data, offsets, indices + start);
    return true;
}

enum lookup distinct_lookup(struct distinct *d, const struct dense *values, size_t start,
                            size_t end, uint32_t *indices) {
    for (; start < end; start += STRIDE) {
        size_t count = MIN(STRIDE, end - start);
        uint64_t misses = UINT64_MAX << (STRIDE - count);
        if (count == STRIDE && d->count > 0 && !guess(d, values, start, indices, &misses))
            return LOOKUP_NO_MEMORY;
        while (misses) {
            unsigned i = (unsigned)__builtin_clzll(misses);
            misses ^= (uint64_t)1 << (STRIDE - 1 - i);
            enum lookup result = probe_value(d, values, start + i, indices);
            if (result != LOOKUP_DONE)
                return result;
        }
    }
    return LOOKUP_DONE;
}
