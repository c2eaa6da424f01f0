/* Many rows at once, as pg_encode_row writes one: each column's writer is chosen once, and the
 * common types have writers of their own. Any thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"
#include "protocols/pgwire/message.h"

struct pg_rows {
    const struct batch *batch;
    const bool *binary; /* a flag for each column */
    struct zone zone;
    enum server_message message; /* that each row is the body of */
    size_t next, end;            /* the rows to write */
};

/* Advances rows->next, to the end or until `out` holds `enough` bytes. After a failure `out` still
 * ends in a whole message. */
MUST_CHECK enum status pg_encode_rows(struct buffer *out, struct pg_rows *rows, size_t enough,
                                      struct error *err);
