/* The distinct values of a column chunk, numbered in order of arrival. */
#pragma once

#include "formats/parquet/values.h"

enum {
    PQ_DICTIONARY_MAX_ENTRIES = 1 << 17
};
#define PQ_DICTIONARY_MAX_SIZE (2 * MIB)

/* Zero-initialise it. Its memory comes from blocks, so a new one touches no fresh pages. */
struct pq_dictionary {
    /* The caller sets these before the first lookup. */
    size_t limit;     /* on entries: 1 to PQ_DICTIONARY_MAX_ENTRIES */
    bool holds_blobs; /* strings that are neither UTF-8 nor all of one size */

    size_t count, size; /* entries, and the bytes of their values */
    size_t capacity, first_slot, key_words;
    unsigned slot_bits;
    struct block *slots, *data, *offsets, *keys;
};

enum pq_lookup {
    PQ_LOOKUP_DONE,
    PQ_LOOKUP_FULL,
    PQ_LOOKUP_NO_MEMORY,
};

/* Leaves an empty, usable dictionary. */
void pq_dictionary_free(struct pq_dictionary *dictionary);
/* Keeps the entries but ends lookups, which frees the overhead and sets the limit to 0. */
void pq_dictionary_close(struct pq_dictionary *dictionary);
/* The bytes that serve only lookups. */
size_t pq_dictionary_overhead(const struct pq_dictionary *dictionary);
/* Sets indices[i] for each i in [start, end), adding entries as needed. */
enum pq_lookup pq_dictionary_lookup(struct pq_dictionary *dictionary,
                                    const struct pq_values *values, size_t start, size_t end,
                                    uint32_t *indices);
/* The first `count` entries, of the leaf's width, until the next lookup. */
struct pq_values pq_dictionary_entries(const struct pq_dictionary *dictionary, size_t count,
                                       size_t width);
