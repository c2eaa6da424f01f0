/* The operator's log, on standard error: one line an event, as JSON or as key=value text. Not to
 * be confused with log/, which holds rows. Any thread. Never log a secret. */
#pragma once

#include <stdbool.h>

#include "base/error.h"

enum logging_level {
    LOGGING_DEBUG,
    LOGGING_INFO,
    LOGGING_WARNING,
    LOGGING_ERROR
};

void logging_configure(enum logging_level least, bool json);

/* `event` is a stable snake_case name to filter on; the message is for people. */
void logging_write(enum logging_level level, const char *event, const char *format, ...)
    PRINTF_LIKE(3, 4);

#define logging_debug(...) logging_write(LOGGING_DEBUG, __VA_ARGS__)
#define logging_info(...) logging_write(LOGGING_INFO, __VA_ARGS__)
#define logging_warning(...) logging_write(LOGGING_WARNING, __VA_ARGS__)
#define logging_error(...) logging_write(LOGGING_ERROR, __VA_ARGS__)
