/* The parameters of Parse and Bind. Any thread. */
#pragma once

#include "columnar/batch.h"
#include "columnar/zone.h"

struct pg_parameter {
    uint32_t oid;                /* as the client declared it */
    const struct type *inferred; /* counts where pg_parameter_is_open; may be NULL */
    struct bytes value;
    bool is_null, is_binary;
    struct zone zone; /* of times that name none */
};

/* Whether a declaration leaves the type to the server: none, or one that Weir does not know. */
bool pg_parameter_is_open(uint32_t oid);

/* The declared types, for session_prepare. */
MUST_CHECK enum status pg_parameters_declare(const uint32_t *oids, size_t count,
                                             struct schema **out, struct error *err);

/* One row, for session_execute. A value is read as its declared type, else as the inferred one,
 * else as VARCHAR. A numeric becomes the narrowest DECIMAL that holds it. */
MUST_CHECK enum status pg_parameters_decode(const struct pg_parameter *parameters, size_t count,
                                            struct batch **out, struct error *err);
