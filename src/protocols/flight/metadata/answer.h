/* The rows that answer a metadata command, in the schema that Flight SQL lays down for it. Clients
 * compare that exactly, down to which columns may be null. */
#pragma once

#include "columnar/builder.h"
#include "protocols/flight/request.h"

enum {
    ANSWER_MAX_COLUMNS = 19
};

struct answer_shape {
    const struct field *fields;
    size_t count;
    bool ends_in_union;
};

#define ANSWER_SHAPE(fields) ((struct answer_shape){fields, COUNT_OF(fields)})

/* For VERB_DESCRIBE. The ticket holds the command itself, so the rows are as of its DoGet. */
MUST_CHECK enum status answer_describe(const struct request *request, struct answer_shape shape,
                                       struct error *err);
/* For VERB_GET: the schema, and then any batches. */
MUST_CHECK enum status answer_send_schema(struct call *call, struct answer_shape shape,
                                          struct error *err);
MUST_CHECK enum status answer_send_batch(struct call *call, struct batch *batch, struct error *err);

/* Or else these, to gather the rows. Zeroed, it is safe to free. */
struct answer {
    struct call *call;
    struct batch_builder rows; /* add a value to each of its columns */
};

MUST_CHECK enum status answer_start(struct answer *answer, struct call *call,
                                    struct answer_shape shape, struct error *err);
/* Whether it is time for answer_flush. */
bool answer_is_full(const struct answer *answer);
MUST_CHECK enum status answer_flush(struct answer *answer, struct error *err);
void answer_free(struct answer *answer);

static inline void builder_add_int32(struct builder *b, int32_t value) {
    builder_add_fixed(b, &value);
}
