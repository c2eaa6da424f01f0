/* Between names and OIDs, as casts to and from regclass and its kin go. During an execution, on any
 * thread. */
#pragma once

#include "sql/pg/facts.h"

enum pg_class {
    PG_RELATION,
    PG_TYPE,
    PG_FUNCTION,
    PG_NAMESPACE,
    PG_ROLE,
    /* The names of these are not written as in SQL. */
    PG_CLASS_SCHEMA,
    PG_CLASS_DATABASE,
    PG_CLASS_COUNT
};

/* One connection's view of its database. */
struct pg_scope {
    const struct link *link;
    const struct pg_contents *contents;
};

/* The schemas in which bare names are sought, after the temporary one and pg_catalog. NULL past the
 * last. */
const char *pg_search_path(const struct link *link, size_t index);
/* Whether its bare name leads to it. */
bool pg_is_visible(struct pg_scope scope, const struct pg_object *object);

/* By either its name or its OID. For the caller to release; NULL if there is none. */
struct lake *pg_find_database(const struct link *link, struct bytes name, int64_t oid);
/* What `text` names. If there is no such thing
 * *out is 0, and `required` makes that an error. */
MUST_CHECK enum status pg_find_name(struct pg_scope scope, enum pg_class class, struct bytes text,
                                    bool required, uint32_t *out, struct error *err);
/* Appends a name that leads to it. False, with nothing written, if there is no such thing. */
bool pg_write_name(struct buffer *out, struct pg_scope scope, enum pg_class class, int64_t oid);
