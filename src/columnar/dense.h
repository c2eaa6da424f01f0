/* A borrowed run of numbers or strings, without a type or nulls: what encoders work on. */
#pragma once

#include <assert.h>

#include "base/bytes.h"

struct dense {
    size_t count;
    size_t width; /* of a number */
    const uint8_t *data;
    const int32_t *offsets; /* count + 1, from any start; NULL for numbers */
};

/* All of their bytes. */
static inline struct bytes dense_bytes(const struct dense *v) {
    if (!v->offsets)
        return bytes_of(v->data, v->count * v->width);
    return bytes_of(v->data + v->offsets[0], (size_t)(v->offsets[v->count] - v->offsets[0]));
}

static inline struct bytes dense_string(const struct dense *v, size_t i) {
    assert(v->offsets);
    return bytes_of(v->data + v->offsets[i], (size_t)(v->offsets[i + 1] - v->offsets[i]));
}
