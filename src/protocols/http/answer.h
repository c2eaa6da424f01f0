/* The formats in which a query is answered. Failure sticks in `out`. Any thread. */
#pragma once

#include "columnar/batch.h"

enum answer_format {
    ANSWER_JSON,
    ANSWER_NDJSON,
    ANSWER_CSV,
    ANSWER_ARROW
};

/* By an Accept header, which may be NULL. False if it allows none. */
MUST_CHECK bool answer_choose(const char *accept, enum answer_format *out);
const char *answer_content_type(enum answer_format format);

void answer_open(struct buffer *out, enum answer_format format, const struct schema *columns);
MUST_CHECK enum status answer_add(struct buffer *out, enum answer_format format,
                                  const struct batch *batch, bool first, struct error *err);
void answer_close(struct buffer *out, enum answer_format format);
/* Instead of answer_close: names the error and leaves the document unparsable, for the reader of a
 * file or a pipe who never sees that the transfer failed. */
void answer_spoil(struct buffer *out, enum answer_format format, const struct error *err);

/* The whole answer to a statement that returns no rows. */
void answer_command(struct buffer *out, enum answer_format format, const char *command,
                    uint64_t rows);
