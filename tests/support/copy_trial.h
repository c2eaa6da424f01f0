/* Reads COPY data and writes the rows out again, so that outcomes can be compared as bytes. */
#pragma once

#include "protocols/pgwire/copy_reader.h"

struct copy_trial {
    struct schema *columns;
    struct copy_options from, to;
    size_t max_row_size, batch_size;
};

/* PostgreSQL's defaults. */
struct copy_options copy_trial_options(enum copy_format format);

/* Feeds the first `first` bytes, then pieces of `step`. Replaces the contents of `out`. */
MUST_CHECK enum status copy_trial_run(const struct copy_trial *trial, struct bytes input,
                                      size_t first, size_t step, struct buffer *out,
                                      struct error *err);

/* For fuzzers: aborts if splitting the input changes the outcome, or if what was read does not
 * survive being written and read again. The first two bytes choose columns and options. */
void copy_trial_fuzz(enum copy_format format, struct bytes input);
