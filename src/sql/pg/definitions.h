/* The catalog's relations and functions, read once from the files of definitions/, whose README.md
 * gives their form. Any thread. */
#pragma once

#include "sql/pg/catalog.h"
#include "sql/pg/objects.h"

enum {
    PG_MAX_DEFINITIONS = 512
};

struct pg_definition {
    struct pg_object object; /* a function has only its kind, schema and name */
    struct bytes text;       /* what follows the name and OID */
};

const struct pg_definition *pg_definitions(size_t *count);
/* NULL if there is none. */
const struct pg_definition *pg_definition_find(enum pg_schema schema, struct bytes name,
                                               bool function);

/* The two halves of the statement that makes it in an engine, once what the body names is there. */
void pg_definition_write_head(struct buffer *sql, const struct pg_definition *definition);
void pg_definition_write_body(struct buffer *sql, const struct pg_definition *definition);
