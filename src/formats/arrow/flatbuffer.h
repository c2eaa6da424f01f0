/* As much of FlatBuffers as Arrow's metadata needs. */
#pragma once

#include "base/buffer.h"

/* Every read is checked as it happens. The first failure sticks and later reads yield defaults:
 * look at `failed` before acting on a value. */
struct flat_reader {
    struct bytes bytes;
    bool failed;
};

/* An absent table has `at` 0, and reads as one whose fields are all absent. */
struct flat_table {
    struct flat_reader *reader;
    size_t at, size;
    struct bytes slots; /* of its vtable */
};

struct flat_vector {
    struct flat_reader *reader;
    size_t at, count;
};

enum {
    FLAT_OFFSET_SIZE = 4
};

struct flat_table flat_root(struct flat_reader *reader);
/* A signed integer of 1 to 8 bytes. */
int64_t flat_integer(struct flat_table table, unsigned slot, size_t width, int64_t otherwise);
struct flat_table flat_child(struct flat_table table, unsigned slot);
struct bytes flat_string(struct flat_table table, unsigned slot);
/* Its elements are known to lie inside the buffer. */
struct flat_vector flat_vector(struct flat_table table, unsigned slot, size_t element_size);
struct flat_table flat_table_at(struct flat_vector tables, size_t index);
/* Counts 64-bit words from the start of a vector of them, or of structs of them. */
int64_t flat_word_at(struct flat_vector vector, size_t index);

/* Writes front to back: a parent first, then each thing that it points at. `link` is the position
 * of the offset to point at the new object. Failure sticks in `out`. */
struct flat_writer {
    struct buffer *out;
    size_t start; /* where the root's offset is, and what alignment is relative to */
};

/* A slot's value is a non-negative integer of any width, or one of these. */
#define FLAT_ABSENT INT64_C(-1)
#define FLAT_LINK INT64_C(0)

struct flat_writer flat_start(struct buffer *out);
/* Returns a position to pass to flat_slot. */
size_t flat_write_table(struct flat_writer *w, size_t link, const int64_t *slots, size_t count);
void flat_write_string(struct flat_writer *w, size_t link, const char *text);
/* A vector of `count` links, FLAT_OFFSET_SIZE apart. Returns the first. */
size_t flat_write_links(struct flat_writer *w, size_t link, size_t count);
/* A vector of `count` structs, aligned to 8 bytes. */
void flat_write_structs(struct flat_writer *w, size_t link, size_t count, struct bytes contents);
/* Pads to a multiple of 8 bytes, and returns the size. */
size_t flat_finish(struct flat_writer *w);

/* Every slot takes 8 bytes, which suits any width because the format is little-endian. */
static inline size_t flat_slot(size_t table, size_t slot) {
    return table + sizeof(int64_t) * (slot + 1);
}
