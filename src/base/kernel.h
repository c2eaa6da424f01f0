/* Attributes for inner loops. */
#pragma once

/* For a loop that its callers specialise by passing constants. */
#define KERNEL_INLINE static inline __attribute__((always_inline))

/* Compiles a function twice and picks one at start-up. That choice runs before a sanitizer's
 * runtime is ready, so sanitized builds take, and thereby test, the portable one. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12 && \
    !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define KERNEL_VECTORISED __attribute__((target_clones("arch=x86-64-v3", "default")))
#else
#define KERNEL_VECTORISED
#endif
