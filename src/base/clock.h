#pragma once

#include <stdint.h>

#define MICROS_PER_MILLI INT64_C(1000)
#define MICROS_PER_SECOND INT64_C(1000000)
#define MICROS_PER_DAY (86400 * MICROS_PER_SECOND)

/* Microseconds since the Unix epoch. May step backwards. */
int64_t clock_now(void);
/* Microseconds since an arbitrary moment, for measuring intervals. */
int64_t clock_steady(void);
