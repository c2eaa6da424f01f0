#pragma once

#include <stdbool.h>

enum copy_format {
    COPY_TEXT,
    COPY_CSV,
    COPY_BINARY
};
enum copy_header {
    COPY_NO_HEADER,
    COPY_HEADER,
    COPY_HEADER_MATCH
};

/* The options of COPY ... FROM STDIN or TO STDOUT, checked, with PostgreSQL's defaults filled in.
 */
struct copy_options {
    enum copy_format format;
    enum copy_header header;
    char delimiter, quote, escape;
    const char *null;
    /* For CSV: a flag for each column copied, or NULL if none is set. */
    const bool *force_quote, *force_not_null, *force_null;
};
