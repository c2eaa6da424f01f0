/* Borrowed bytes, and the bounds-checked reader that every parser goes through. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "Weir runs on little-endian machines");

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

__extension__ typedef __int128 int128;
__extension__ typedef unsigned __int128 uint128;

/* alignment is a power of two. */
static inline size_t align_up(size_t size, size_t alignment) {
    return (size + alignment - 1) & ~(alignment - 1);
}

static inline bool ascii_is_space(uint8_t c) {
    return c == ' ' || (c >= '\t' && c <= '\r');
}
static inline bool ascii_is_digit(uint8_t c) {
    return c >= '0' && c <= '9';
}

struct bytes {
    const uint8_t *data;
    size_t size;
};

/* The arguments of a "%.*s". */
#define BYTES_ARG(b) (int)(b).size, (b).data ? (const char *)(b).data : ""

static inline struct bytes bytes_of(const void *data, size_t size) {
    return (struct bytes){data, size};
}
static inline struct bytes bytes_of_string(const char *string) {
    return bytes_of(string, strlen(string));
}
static inline bool bytes_equal(struct bytes a, struct bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}
static inline bool bytes_is(struct bytes a, const char *string) {
    return bytes_equal(a, bytes_of_string(string));
}
/* Folds ASCII only, as DuckDB does with names. */
bool bytes_is_nocase(struct bytes a, const char *string);
/* Without leading and trailing ASCII white space. */
struct bytes bytes_trim(struct bytes text);
/* A NUL-terminated copy for the caller to free, or NULL. */
char *bytes_to_string(struct bytes text);

/* The first failure sticks and later reads yield zero: check `failed` before acting on a value. */
struct reader {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline struct reader reader_of(struct bytes input) {
    return (struct reader){.at = input.data, .left = input.size};
}

static inline struct bytes read_bytes(struct reader *r, size_t size) {
    r->failed |= size > r->left;
    if (r->failed || size == 0)
        return (struct bytes){r->at, 0};
    struct bytes taken = {r->at, size};
    r->at += size;
    r->left -= size;
    return taken;
}

/* An unsigned integer of 1 to 8 bytes. */
static inline uint64_t read_le(struct reader *r, size_t width) {
    uint64_t value = 0;
    struct bytes taken = read_bytes(r, width);
    if (!r->failed)
        memcpy(&value, taken.data, width);
    return value;
}
static inline uint64_t read_be(struct reader *r, size_t width) {
    return __builtin_bswap64(read_le(r, width)) >> (64 - 8 * width);
}

/* A NUL-terminated string inside the input; "" on failure. */
const char *read_string(struct reader *r);

/* Whether every read succeeded and nothing is left over. */
static inline bool reader_finished(const struct reader *r) {
    return !r->failed && r->left == 0;
}
