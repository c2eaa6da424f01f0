/* A hash table with linear probing, whose slots hold entries' numbers plus one.
 *
 * A mispredicted branch costs more than a whole lookup. So values go through in strides: one loop
 * without branches tries each value's first slot and lists the misses, and only those are probed
 * in earnest. Short strings are hashed and compared as a fixed number of masked words. */
#include "formats/parquet/dictionary.h"

#include <xxhash.h>

#include "formats/parquet/kernel.h"

enum {
    STRIDE = 256,
    MAX_WORDS = 8,
    SHORT_STRING = 8 * MAX_WORDS,
    MIN_CAPACITY = 64,
    MAX_PROBES = 256, /* values chosen to collide end the dictionary instead of slowing it */
};

static const uint64_t multipliers[MAX_WORDS] = {
    0x9e3779b97f4a7c15, 0xbf58476d1ce4e5b9, 0x94d049bb133111eb, 0xd6e8feb86659fd93,
    0xc2b2ae3d27d4eb4f, 0xff51afd7ed558ccd, 0xc4ceb9fe1a85ec53, 0x9fb21c651e98df25,
};

/* Read from SHORT_STRING - n bytes in, it keeps the first n bytes of a string. */
static const uint64_t prefix_masks[2 * MAX_WORDS] = {
    UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX,
};

PQ_INLINE uint64_t load(const uint8_t *at, size_t width) {
    uint64_t value = 0;
    memcpy(&value, at, width);
    return value;
}

PQ_INLINE uint64_t word_mask(size_t size, size_t word) {
    return load((const uint8_t *)prefix_masks + SHORT_STRING - size + 8 * word, 8);
}

PQ_INLINE uint64_t fold(uint64_t value, uint64_t multiplier) {
    uint128 product = (uint128)value * multiplier;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* Slots are chosen by the top bits. */
PQ_INLINE uint32_t hash_number(uint64_t value) {
    return (uint32_t)(fold(value, multipliers[0]) * multipliers[1] >> 32);
}

/* Reads whole words. Those past the string add nothing, so any count that covers it will do. */
PQ_INLINE uint32_t hash_words(const uint8_t *string, size_t size, size_t words) {
    uint64_t sum = size;
    for (size_t w = 0; w < words; w++)
        sum += fold(load(string + 8 * w, 8) & word_mask(size, w), multipliers[w]);
    return (uint32_t)(sum * multipliers[1] >> 32);
}

static uint32_t hash_string(struct bytes string) {
    if (string.size > SHORT_STRING)
        return (uint32_t)XXH3_64bits(string.data, string.size);
    uint8_t padded[SHORT_STRING] = {0};
    memcpy(padded, string.data, string.size);
    return hash_words(padded, string.size, MAX_WORDS);
}

static uint32_t *slots_of(const struct pq_dictionary *d) {
    return (uint32_t *)d->slots->data;
}

static int32_t *offsets_of(const struct pq_dictionary *d) {
    return d->offsets ? (int32_t *)d->offsets->data : NULL;
}

struct pq_values pq_dictionary_entries(const struct pq_dictionary *d, size_t count, size_t width) {
    return (struct pq_values){count, width, d->data->data, offsets_of(d)};
}

void pq_dictionary_free(struct pq_dictionary *d) {
    block_release(d->slots);
    block_release(d->data);
    block_release(d->offsets);
    *d = (struct pq_dictionary){0};
}

static bool enlarge(struct block **block, size_t used, size_t size) {
    if (*block && (*block)->capacity >= size)
        return true;
    struct block *larger = block_create(MAX(size, 2 * used));
    if (!larger)
        return false;
    if (*block)
        memcpy(larger->data, (*block)->data, used);
    block_release(*block);
    *block = larger;
    return true;
}

static void fill_slots(struct pq_dictionary *d, size_t width) {
    uint32_t *slots = slots_of(d), mask = (1u << d->slot_bits) - 1;
    struct pq_values entries = pq_dictionary_entries(d, d->count, width);
    memset(slots, 0, sizeof *slots << d->slot_bits);
    for (size_t i = 0; i < d->count; i++) {
        uint32_t hash = entries.offsets ? hash_string(pq_values_string(&entries, i))
                        : width == 4    ? hash_number(load(entries.data + i * 4, 4))
                                        : hash_number(load(entries.data + i * 8, 8));
        uint32_t slot = hash >> (32 - d->slot_bits);
        while (slots[slot])
            slot = (slot + 1) & mask;
        slots[slot] = (uint32_t)i + 1;
    }
}

/* Small tables are kept sparse, so that nearly every value is in its first slot. */
static bool grow(struct pq_dictionary *d, const struct pq_values *values) {
    size_t capacity = d->capacity ? MIN(4 * d->capacity, PQ_DICTIONARY_MAX_ENTRIES) : MIN_CAPACITY;
    unsigned sparseness = capacity <= 1024 ? 5 : capacity <= 16384 ? 3 : 2;
    unsigned slot_bits = (unsigned)__builtin_ctzll(capacity) + sparseness;
    if (!enlarge(&d->slots, 0, sizeof(uint32_t) << slot_bits) ||
        !enlarge(&d->data, d->size, capacity * values->width + SHORT_STRING))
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

PQ_INLINE enum pq_lookup append(struct pq_dictionary *d, struct bytes value, bool is_string) {
    if (d->count >= d->limit || value.size > PQ_DICTIONARY_MAX_SIZE - d->size)
        return PQ_LOOKUP_FULL;
    if (is_string) {
        /* The slack lets the last entry be read as whole words. */
        if (!enlarge(&d->data, d->size, d->size + value.size + SHORT_STRING))
            return PQ_LOOKUP_NO_MEMORY;
        offsets_of(d)[d->count + 1] = (int32_t)(d->size + value.size);
    }
    memcpy(d->data->data + d->size, value.data, value.size);
    d->size += value.size;
    d->count++;
    return PQ_LOOKUP_DONE;
}

/* Finds or adds one value: a number of `width` bytes, or a string if that is 0. */
PQ_INLINE enum pq_lookup probe(struct pq_dictionary *d, const struct pq_values *values, size_t i,
                               uint32_t hash, size_t width, uint32_t *index) {
    if (d->count == d->capacity && d->count < d->limit && !grow(d, values))
        return PQ_LOOKUP_NO_MEMORY;
    struct bytes value =
        width ? bytes_of(values->data + i * width, width) : pq_values_string(values, i);
    struct pq_values entries = pq_dictionary_entries(d, d->count, width);
    uint32_t *slots = slots_of(d), mask = (1u << d->slot_bits) - 1;
    uint32_t slot = hash >> (32 - d->slot_bits);
    for (size_t probes = 0; slots[slot]; slot = (slot + 1) & mask) {
        *index = slots[slot] - 1;
        if (width ? load(entries.data + *index * width, width) == load(value.data, width)
                  : bytes_equal(pq_values_string(&entries, *index), value))
            return PQ_LOOKUP_DONE;
        if (++probes == MAX_PROBES)
            return PQ_LOOKUP_FULL;
    }
    *index = (uint32_t)d->count;
    enum pq_lookup result = append(d, value, width == 0);
    if (result == PQ_LOOKUP_DONE)
        slots[slot] = *index + 1;
    return result;
}

/* The entry in a hash's first slot. An empty slot gives entry 0, which then fails to match. */
PQ_INLINE uint32_t first_candidate(const uint32_t *slots, uint32_t hash, unsigned shift) {
    uint32_t held = slots[hash >> shift];
    return held - (held != 0);
}

PQ_INLINE enum pq_lookup lookup_numbers(struct pq_dictionary *d, const struct pq_values *values,
                                        size_t start, size_t end, uint32_t *restrict indices,
                                        size_t width) {
    const uint8_t *numbers = values->data, *entries = d->data->data;
    const uint32_t *slots = slots_of(d);
    unsigned shift = 32 - d->slot_bits;
    uint32_t misses[STRIDE];
    size_t missed = 0;
    for (size_t i = start; i < end; i++)
        indices[i] = first_candidate(slots, hash_number(load(numbers + i * width, width)), shift);
    for (size_t i = start; i < end; i++) {
        misses[missed] = (uint32_t)i;
        missed += load(entries + indices[i] * width, width) != load(numbers + i * width, width);
    }
    enum pq_lookup result = PQ_LOOKUP_DONE;
    for (size_t m = 0; m < missed && result == PQ_LOOKUP_DONE; m++) {
        size_t i = misses[m];
        uint32_t hash = hash_number(load(numbers + i * width, width));
        result = probe(d, values, i, hash, width, &indices[i]);
    }
    return result;
}

static enum pq_lookup probe_string(struct pq_dictionary *d, const struct pq_values *values,
                                   size_t i, uint32_t hash, uint32_t *index) {
    return probe(d, values, i, hash, 0, index);
}

/* No string is longer than `words`, and that many can be read from the start of each. */
PQ_INLINE enum pq_lookup lookup_short_strings(struct pq_dictionary *d,
                                              const struct pq_values *values, size_t start,
                                              size_t end, uint32_t *restrict indices,
                                              size_t words) {
    const uint8_t *strings = values->data, *entries = d->data->data;
    const int32_t *offsets = values->offsets, *entry_offsets = offsets_of(d);
    const uint32_t *slots = slots_of(d);
    unsigned shift = 32 - d->slot_bits;
    uint32_t hashes[STRIDE], misses[STRIDE];
    size_t missed = 0;
    for (size_t i = start; i < end; i++) {
        size_t size = (size_t)(offsets[i + 1] - offsets[i]);
        hashes[i - start] = hash_words(strings + offsets[i], size, words);
        indices[i] = first_candidate(slots, hashes[i - start], shift);
    }
    for (size_t i = start; i < end; i++) {
        const int32_t *entry = entry_offsets + indices[i];
        size_t size = (size_t)(offsets[i + 1] - offsets[i]);
        uint64_t differences = size ^ (size_t)(entry[1] - entry[0]);
        for (size_t w = 0; w < words; w++)
            differences |= word_mask(size, w) & (load(strings + offsets[i] + 8 * w, 8) ^
                                                 load(entries + entry[0] + 8 * w, 8));
        misses[missed] = (uint32_t)i;
        missed += differences != 0;
    }
    enum pq_lookup result = PQ_LOOKUP_DONE;
    for (size_t m = 0; m < missed && result == PQ_LOOKUP_DONE; m++)
        result = probe_string(d, values, misses[m], hashes[misses[m] - start], &indices[misses[m]]);
    return result;
}

static enum pq_lookup lookup_any_strings(struct pq_dictionary *d, const struct pq_values *values,
                                         size_t start, size_t end, uint32_t *indices) {
    enum pq_lookup result = PQ_LOOKUP_DONE;
    for (size_t i = start; i < end && result == PQ_LOOKUP_DONE; i++)
        result = probe_string(d, values, i, hash_string(pq_values_string(values, i)), &indices[i]);
    return result;
}

PQ_INLINE enum pq_lookup lookup_strings(struct pq_dictionary *d, const struct pq_values *values,
                                        size_t start, size_t end, uint32_t *indices) {
    const int32_t *offsets = values->offsets;
    int32_t longest = 0;
    for (size_t i = start; i < end; i++)
        longest = MAX(longest, offsets[i + 1] - offsets[i]);
    size_t safe = longest > SHORT_STRING ? start : end;
    while (safe > start && offsets[values->count] - offsets[safe - 1] < SHORT_STRING)
        safe--;
    enum pq_lookup result =
        longest <= 8    ? lookup_short_strings(d, values, start, safe, indices, 1)
        : longest <= 16 ? lookup_short_strings(d, values, start, safe, indices, 2)
        : longest <= 32 ? lookup_short_strings(d, values, start, safe, indices, 4)
                        : lookup_short_strings(d, values, start, safe, indices, 8);
    return result == PQ_LOOKUP_DONE ? lookup_any_strings(d, values, safe, end, indices) : result;
}

PQ_VECTORISED static enum pq_lookup lookup_stride(struct pq_dictionary *d,
                                                  const struct pq_values *values, size_t start,
                                                  size_t end, uint32_t *indices) {
    if (values->offsets)
        return lookup_strings(d, values, start, end, indices);
    return values->width == 4 ? lookup_numbers(d, values, start, end, indices, 4)
                              : lookup_numbers(d, values, start, end, indices, 8);
}

/* The loops without branches need an entry 0 to compare with. */
static enum pq_lookup add_first(struct pq_dictionary *d, const struct pq_values *values, size_t i,
                                uint32_t *indices) {
    if (values->offsets)
        return lookup_any_strings(d, values, i, i + 1, indices);
    uint32_t hash = hash_number(load(values->data + i * values->width, values->width));
    return probe(d, values, i, hash, values->width, &indices[i]);
}

enum pq_lookup pq_dictionary_lookup(struct pq_dictionary *d, const struct pq_values *values,
                                    size_t start, size_t end, uint32_t *indices) {
    enum pq_lookup result = PQ_LOOKUP_DONE;
    if (d->count == 0 && start < end)
        result = add_first(d, values, start, indices);
    for (; start < end && result == PQ_LOOKUP_DONE; start += STRIDE)
        result = lookup_stride(d, values, start, MIN(start + STRIDE, end), indices);
    return result;
}
