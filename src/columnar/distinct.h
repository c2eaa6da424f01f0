/* A dictionary: the distinct values of a column, numbered in order of arrival. */
#pragma once

#include "base/block.h"
#include "columnar/dense.h"

enum {
    DISTINCT_MAX_ENTRIES = 1 << 17
};
#define DISTINCT_MAX_SIZE (2 * MIB)

/* Zero-initialise it. Its memory comes from blocks, so a new one touches no fresh pages. */
struct distinct {
    /* The caller sets these before the first lookup. */
    size_t limit;     /* on entries: 1 to DISTINCT_MAX_ENTRIES */
    bool holds_blobs; /* strings that are neither UTF-8 nor all of one size */

    size_t count, size; /* entries, and the bytes of their values */
    size_t capacity, first_slot, key_words;
    unsigned slot_bits;
    struct block *slots, *data, *offsets, *keys;
};

enum lookup {
    LOOKUP_DONE,
    LOOKUP_FULL,
    LOOKUP_NO_MEMORY,
};

/* Leaves an empty, usable dictionary. */
void distinct_free(struct distinct *dictionary);
/* Keeps the entries but ends lookups, which frees the overhead and sets the limit to 0. */
void distinct_close(struct distinct *dictionary);
/* The bytes that serve only lookups. */
size_t distinct_overhead(const struct distinct *dictionary);
/* Sets indices[i] for each i in [start, end), adding entries as needed. */
enum lookup distinct_lookup(struct distinct *dictionary, const struct dense *values, size_t start,
                            size_t end, uint32_t *indices);
/* The first `count` entries, of that width, until the next lookup. */
struct dense distinct_entries(const struct distinct *dictionary, size_t count, size_t width);
