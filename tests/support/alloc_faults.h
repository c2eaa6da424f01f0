/* Makes one allocation fail. It replaces malloc, so include it in one file of a test program, and
 * use it from one thread. Sanitizers still see every allocation. */
#pragma once

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

static size_t allocations_until_fault;

/* The nth allocation from now fails, counting from 1. */
static inline void alloc_fault_arm(size_t n) {
    allocations_until_fault = n;
}

/* Returns whether the fault was met. */
static inline bool alloc_fault_disarm(void) {
    bool met = allocations_until_fault == 0;
    allocations_until_fault = 0;
    return met;
}

/* The loader allocates before a sanitizer is ready, so these must not be instrumented. */
#define UNINSTRUMENTED __attribute__((no_sanitize("address", "thread", "undefined")))

#define WITH_FAULTS(name, libc_name, parameters, arguments)                                 \
    void *__interceptor_##name parameters __attribute__((weak));                            \
    void *libc_name parameters;                                                             \
    UNINSTRUMENTED void *name parameters {                                                  \
        if (allocations_until_fault > 0 && --allocations_until_fault == 0) {                \
            errno = ENOMEM;                                                                 \
            return NULL;                                                                    \
        }                                                                                   \
        return __interceptor_##name ? __interceptor_##name arguments : libc_name arguments; \
    }

WITH_FAULTS(malloc, __libc_malloc, (size_t size), (size))
WITH_FAULTS(calloc, __libc_calloc, (size_t count, size_t size), (count, size))
WITH_FAULTS(realloc, __libc_realloc, (void *old, size_t size), (old, size))
WITH_FAULTS(aligned_alloc, __libc_memalign, (size_t alignment, size_t size), (alignment, size))
