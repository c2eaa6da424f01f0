#pragma once

#include <stddef.h>

enum {
    UUID_TEXT_SIZE = 37
};

/* From the kernel: fit for keys and nonces. */
void random_fill(void *out, size_t size);
/* A version 4 UUID in lower case, terminated. */
void random_uuid(char out[UUID_TEXT_SIZE]);
